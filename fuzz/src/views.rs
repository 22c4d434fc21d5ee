//! Opens a file as the programs do, checks its totals, and runs one view on it.

use std::io::{self, Write};

use pmc_image::Search;
use pmc_profile::{Detail, Event, Index, Options, Profile, Query, Recording, Source};
use pmc_view::pmcstat::{self, Analysis, Settings};
use pmc_view::{
    By, Error, Format, Style, advice, annotate, archive, callgraph, diff, dump, export, filter,
    flamegraph, folded, html, ibs, info, maps, summary, timeline, top, trace,
};

pub const VIEW_COUNT: u8 = 18;

pub fn run(file: &[u8], choice: u8, search: &Search) {
    let (mut options, mut query, mut style) =
        (Options::default(), Query::default(), Style::default());
    (options.search, options.with_trace) = (search.clone(), true);
    let (view, variant) = (choice % VIEW_COUNT, usize::from(choice / VIEW_COUNT));
    query.detail = [Detail::Address, Detail::Function, Detail::Line][variant % 3];
    (style.format, style.width) =
        ([Format::Text, Format::Json, Format::Csv][variant / 3 % 3], Some(60));
    [By::Thread, By::Cpu, By::Label("tenant".into())].iter().for_each(|by| by.split(&mut query));

    for source in Source::open(&crate::saved("input", file), &options).into_iter().flatten() {
        let profile = source.profile(&query).unwrap();
        assert_eq!(profile.samples(), source.events().iter().map(Event::samples).sum::<u64>());
        let mut out = Vec::new();
        let outcome = match &source {
            Source::Log(log) if view >= OF_PROFILES => {
                of_log(view - OF_PROFILES, log, log.index(&query).unwrap(), &style, &mut out)
            }
            Source::Text(text) if view >= OF_PROFILES => {
                info::write_imported(text, &profile, &style, &mut out).map_err(Error::from)
            }
            _ => of_profile(view, profile, &style, &mut out).map_err(Error::from),
        };
        assert!(matches!(outcome, Ok(()) | Err(Error::Lacking(_))), "{outcome:?}");
        assert!(!out.contains(&0x1b), "an escape sequence got through");
    }
}

const OF_PROFILES: u8 = 7;

fn of_profile(
    view: u8,
    mut profile: Profile,
    style: &Style,
    out: &mut dyn Write,
) -> io::Result<()> {
    let event = profile.rows().first().map_or("".into(), |row| profile.group(row).event.clone());
    let (table, picture) = (top::Options::default(), flamegraph::Options::default());
    match view {
        0 => folded::write(&profile, out).and(summary::write(&profile, None, style, out)),
        1 => {
            profile.weigh_by_period();
            let mut options = callgraph::Options::default();
            callgraph::write(&profile, &event, &options, style, out)?;
            options.callers = true;
            callgraph::write(&profile, &event, &options, style, out)
        }
        2 => {
            let ratio = top::Ratio::new(&profile, [&event, &event]);
            top::write(&profile, &event, Some(&ratio), &table, style, out)?;
            flamegraph::write_ratio(&ratio, &picture, out)
        }
        3 => flamegraph::write(&profile, &event, &picture, out),
        4 => {
            let part = profile.part(|group| group.cpu.is_none_or(|cpu| cpu == 0));
            let comparison =
                diff::Comparison::new([(&profile, &event), (&part, &event)], &By::Function);
            comparison
                .write_table(&table, false, style, out)
                .and(comparison.write_picture(&picture, out))
        }
        5 => export::write_pprof(&profile, &event, Default::default(), &mut io::sink()),
        _ => {
            let mut json = Vec::new();
            export::write_speedscope(&profile, &event, &mut json)?;
            serde_json::from_slice::<serde_json::Value>(&json)?;
            export::write_callgrind(&profile, &event, out)
        }
    }
}

fn of_log(
    view: u8,
    log: &Recording,
    index: Index,
    style: &Style,
    out: &mut dyn Write,
) -> Result<(), Error> {
    let logs = [(log, index)];
    let (index, profile) = (&logs[0].1, logs[0].1.profile());
    match view {
        0 => {
            advice::about_names(profile, log);
            Ok(info::write(log, profile, log.events().first(), true, style, out)?)
        }
        1 => dump::write(log, Some(index), style.format, out).and(pmcstat::dump::write(log, out)),
        2 => timeline::write(&logs, "", &Default::default(), style, out)
            .and(ibs::write(&logs, None, style, out)),
        3 => {
            let mut content = html::Content::default();
            content.logs = &logs;
            html::write(&content, out).and(export::write_firefox(&logs, "", &mut io::sink()))
        }
        4 => {
            let mut names = profile.frames().iter().map(|frame| &frame.name).step_by(5).take(4);
            names.try_for_each(|name| {
                annotate::write(profile, name, &Default::default(), style, out).map(drop)
            })
        }
        5 => filter::write(log, index, &mut io::sink()),
        6 => {
            let mut options = archive::Options::default();
            (options.sources, options.all_images) = (true, true);
            archive::write(log.log(), &[(log, profile)], &options, &mut io::sink()).map(drop)
        }
        7 => log.processes().into_iter().take(3).try_for_each(|(pid, _)| {
            let mappings = maps::of_process(log, pid, None);
            maps::write_ptxed(log, &mappings, None, out)
                .and(maps::write(log, &mappings, style, out))
        }),
        8 => trace::write_perf(log, &Default::default(), &Default::default(), out).map(drop),
        9 => as_pmcstat(log, out),
        _ => follow(log),
    }
}

fn as_pmcstat(log: &Recording, out: &mut dyn Write) -> Result<(), Error> {
    let analysis = Analysis::new(log, Settings::default())?;
    analysis.write_call_graph(out)?;
    analysis
        .write_call_tree(out)
        .and(analysis.write_leaves(out))
        .and(analysis.write_frames(out))?;
    let folder = testkit::Scratch::default();
    // It refuses an image that is too large for the format.
    _ = analysis.write_gprof(&folder.path(""), false, out);
    analysis.write_statistics(true, out)
}

/// Takes the records one by one, as `-T` does.
fn follow(log: &Recording) -> Result<(), Error> {
    let Ok(mut reader) = pmclog_format::Reader::new(log.log().reader()) else { return Ok(()) };
    let mut options = Options::default();
    options.search = log.search().clone();
    let mut board = pmcstat::top::Board::new(reader.preamble(), &options, Settings::default());
    while let Ok(Some(raw)) = reader.next_record() {
        board.push(&raw);
    }
    board.start_frame(false);
    let mut view = pmcstat::top::View::default();
    for call_tree in [false, true] {
        (view.call_tree, view.offsets) = (call_tree, call_tree);
        assert!(board.lines(&view, 80, 24).iter().all(|line| !line.text.contains('\x1b')));
    }
    Ok(())
}
