//! Gives each view of samples the profile or the indexes that it needs.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use pmc_profile::{Detail, Profile, Query, Source, Task};
use pmc_view::top::Ratio;
use pmc_view::{By, Format, Style};
use pmc_view::{
    annotate, browse, callgraph, dump, export, filter, flamegraph, folded, html, ibs, info,
    privacy, summary, timeline, top,
};

use crate::args::{Common, Listing, Pruning, SampleView, Target};
use crate::session::{Session, require_log, require_times};
use crate::{Failure, Sink, compare, console, report};

const TEXT_MIN_PERCENT: f64 = 0.5;

pub fn show(view: &SampleView, sink: &mut Sink<'_>) -> Result<(), Failure> {
    if let SampleView::Diff(arguments) = view {
        return compare::write(arguments, sink);
    }
    let Common { logs, choice, files, .. } = view.common();
    let mut session = Session::open(logs, choice, files)?;
    match view {
        SampleView::Top { ratio: Some(ratio), .. }
        | SampleView::Flamegraph { ratio: Some(ratio), .. } => {
            session.events = session.find_ratio(ratio)?;
        }
        _ if !view.takes_all_events() => {
            session.choose_one_event(!matches!(view, SampleView::Info { .. }))
        }
        _ => {}
    }
    write(view, &session, &sink.style, sink.out)?;
    sink.flaw = session.flaw.take();
    sink.is_private = match view {
        SampleView::Dump(_) => true,
        SampleView::Summary { .. } | SampleView::Timeline { .. } => false,
        SampleView::Top { by, .. } if !shows_frames(by) => false,
        _ => session.has_kernel_addresses.get(),
    };
    // Freeing a large history piece by piece takes longer than the process's end does.
    std::mem::forget(session);
    Ok(())
}

/// Whether the rows of such a table are named after frames.
pub fn shows_frames(by: &By) -> bool {
    matches!(by, By::Function | By::Line)
}

fn write(
    view: &SampleView,
    session: &Session<'_>,
    style: &Style,
    out: &mut dyn Write,
) -> Result<(), Failure> {
    let (event, mut query, is_text) =
        (session.event(), session.choice.query(), style.format == Format::Text);
    let ratio_in =
        |profile: &Profile| Ratio::new(profile, [&session.events[0], &session.events[1]]);
    match view {
        SampleView::Info { verbose, .. } => {
            let texts = describe(session, *verbose, style)?;
            out.write_all(texts.join(if is_text { "\n" } else { "" }).as_bytes())?;
        }
        SampleView::Dump(_) if !session.choice.filters() && session.events.is_empty() => {
            for source in &session.sources {
                dump::write(require_log(source)?, None, style.format, out)?;
            }
        }
        SampleView::Dump(_) | SampleView::Filter(_) => {
            query.detail = Detail::NoStacks;
            for (recording, index) in session.indexes(&query)? {
                match view {
                    SampleView::Filter(_) => {
                        if recording.search().archive.is_some() {
                            report(
                                "note",
                                "the result is a log alone; the archive's files are not in it",
                            );
                        }
                        if session.choice.filters() || !session.events.is_empty() {
                            filter::write(recording, &index, out)?;
                        } else {
                            filter::write_whole(recording, out)?;
                        }
                    }
                    _ => dump::write(recording, Some(&index), style.format, out)?,
                }
            }
        }
        SampleView::Callgraph { callers, pruning, .. } => {
            let mut options = callgraph::Options::default();
            (options.callers, options.depth) = (*callers, pruning.depth.map(Into::into));
            options.min_percent =
                pruning.min_percent.unwrap_or(if is_text { TEXT_MIN_PERCENT } else { 0.0 });
            let profile = session.merged(&query)?;
            if !is_text || profile.samples() > 0 {
                callgraph::write(&profile, event, &options, style, out)?;
            }
        }
        SampleView::Top { by, ratio, min_percent, limit, .. } => {
            by.prepare(&mut query);
            let mut options = top::Options::default();
            (options.by, options.limit, options.min_percent) =
                (by.clone(), limit.rows(style.format), min_percent.unwrap_or(0.0));
            let profile = session.counted(&query, |_| {})?;
            let ratio = ratio.as_ref().map(|_| ratio_in(&profile));
            let profile = session.weighed(if ratio.is_some() {
                profile.part(|group| *group.event == *event)
            } else {
                profile
            })?;
            if !is_text || profile.samples() > 0 {
                top::write(&profile, event, ratio.as_ref(), &options, style, out)?;
            }
        }
        SampleView::Summary { limit, .. } => {
            By::Comm.prepare(&mut query);
            summary::write(&session.merged(&query)?, limit.rows(style.format), style, out)?;
        }
        SampleView::Folded(_) => folded::write(&session.merged(&query)?, out)?,
        SampleView::Flamegraph { title, ratio: None, pruning, .. } => {
            flamegraph::write(&session.merged(&query)?, event, &picture(title, pruning), out)?;
        }
        SampleView::Flamegraph { title, pruning, .. } => {
            flamegraph::write_ratio(
                &ratio_in(&session.counted(&query, |_| {})?),
                &picture(title, pruning),
                out,
            )?;
        }
        SampleView::Annotate { function, listing, .. } => {
            session.sources.iter().try_for_each(|source| require_log(source).map(drop))?;
            query.detail = Detail::Address;
            let profile = session.merged(&query)?;
            session.has_kernel_addresses.set(annotate::lists_kernel_code(&profile, function));
            let warnings =
                annotate::write(&profile, function, &annotation(session, listing), style, out)?;
            warnings.iter().for_each(|warning| report("warning", warning));
        }
        SampleView::Timeline { by, step, limit, .. } => {
            let mut logs = session.sources.iter().filter_map(Source::recording);
            logs.clone().try_for_each(require_times)?;
            let default = if logs.any(|log| log.facts().lacks_cpus) { By::Thread } else { By::Cpu };
            let mut options = timeline::Options::default();
            options.by =
                by.as_ref().or(session.choice.group_by.first()).cloned().unwrap_or(default);
            (options.step, options.limit) = (*step, limit.rows(style.format));
            let ranges = session
                .choice
                .time
                .iter()
                .filter(|_| !session.choice.invert)
                .map(|range| (range.start, range.end));
            options.range = ranges.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
            options.by.prepare(&mut query);
            timeline::write(&session.indexes(&query)?, event, &options, style, out)?;
        }
        SampleView::Ibs { by, limit, .. } => {
            query.detail = if by == "address" { Detail::Address } else { Detail::Function };
            ibs::write(&session.indexes(&query)?, limit.rows(style.format), style, out)?;
        }
        SampleView::Browse { listing, .. } => run_browser(session, query, listing)?,
        SampleView::Html { title, command_line, .. } => {
            write_page(session, query, title.as_deref(), *command_line, out)?;
        }
        SampleView::Export { to, .. } => write_export(session, query, *to, out)?,
        SampleView::Diff(_) => {}
    }
    Ok(())
}

pub fn picture(title: &str, pruning: &Pruning) -> flamegraph::Options {
    let mut options = flamegraph::Options::default();
    (options.title, options.depth) = (title.into(), pruning.depth.map(Into::into));
    options.min_percent = pruning.min_percent.unwrap_or(0.0);
    options
}

fn annotation(session: &Session<'_>, listing: &Listing) -> annotate::Options {
    let mut options = annotate::Options::default();
    options.intel_syntax = listing.syntax == "intel";
    options.searches = session
        .sources
        .iter()
        .filter_map(|source| Some(source.recording()?.search().clone()))
        .collect();
    options
}

/// What `info` says of each input.
fn describe(session: &Session<'_>, verbose: bool, style: &Style) -> Result<Vec<String>, Failure> {
    let (event, mut query) = (session.event(), session.choice.query());
    query.no_inline |= query.filter.is_empty();
    let profiles = session
        .profiles_of(&[event.into()], &query, |query| query.by_cpu = session.choice.filters())?;
    session.explain_if_empty(&Vec::from_iter(&profiles))?;
    let mut texts = Vec::new();
    for (source, profile) in session.sources.iter().zip(profiles) {
        let out = &mut Vec::new();
        match source {
            Source::Log(log) => info::write(
                log,
                &profile,
                log.events().iter().find(|own| own.name == event),
                verbose,
                style,
                out,
            )?,
            Source::Text(text) => info::write_imported(text, &profile, style, out)?,
            _ => {}
        }
        texts.push(String::from_utf8_lossy(out).into_owned());
    }
    // It shows no frames, but may tell at which address a kernel's file does not fit.
    let has_addresses = texts.iter().any(|text| privacy::mentions_kernel_address(text));
    session.has_kernel_addresses.set(has_addresses);
    Ok(texts)
}

fn run_browser(session: &Session<'_>, mut query: Query, listing: &Listing) -> Result<(), Failure> {
    if !io::stdout().is_terminal() {
        return Err(Failure::Other(
            "browse needs a terminal; `top` and `callgraph` write text".into(),
        ));
    }
    let profile = session.weighed(session.counted(&query, |query| By::Thread.split(query))?)?;
    console::show_progress(false);
    query.detail = Detail::Address;
    let (options, mut by_address) = (annotation(session, listing), None);
    let mut annotate = |function: &str, event: &str, thread: Option<&Task>| {
        let count = || {
            session
                .weighed(Profile::merge(session.profiles(&query, |query| By::Thread.split(query))?))
        };
        let all = match by_address.get_or_insert_with(count) {
            Ok(all) => all,
            Err(Failure::Other(message)) => return pmc_view::printable(message).into(),
            Err(Failure::Write(error)) => return error.to_string(),
        };
        let part = all.part(|group| {
            *group.event == *event
                && thread.is_none_or(|thread| group.thread.as_ref() == Some(thread))
        });
        let mut text = Vec::new();
        let notes = annotate::write(&part, function, &options, &Style::default(), &mut text)
            .unwrap_or_else(|error| vec![error.to_string()]);
        format!("{}\n{}", String::from_utf8_lossy(&text), pmc_view::printable(&notes.join("; ")))
    };
    browse::run(&profile, session.event(), &mut annotate)
        .map_err(|error| Failure::Other(format!("the terminal: {error}")))
}

fn write_page(
    session: &Session<'_>,
    mut query: Query,
    title: Option<&str>,
    shows_command_line: bool,
    out: &mut dyn Write,
) -> Result<(), Failure> {
    let mut texts = describe(session, false, &Style::default())?;
    for (text, source) in texts.iter_mut().zip(&session.sources) {
        let capture = source.recording().and_then(|log| log.facts().capture.as_ref());
        if let Some(capture) = capture.filter(|_| !shows_command_line) {
            *text = html::without_arguments(text, &capture.command);
        }
    }
    query.by_labels = true;
    let (logs, untimed) = if session.sources.iter().all(|source| source.recording().is_some()) {
        By::Thread.split(&mut query);
        (session.indexes(&query)?, Vec::new())
    } else {
        (Vec::new(), session.profiles(&query, |query| By::Thread.split(query))?)
    };
    let health = texts.join("\n");
    let mut content = html::Content::default();
    (content.title, content.event, content.health) =
        (title.unwrap_or(session.sources[0].name()), session.event(), &health);
    (content.logs, content.untimed, content.roots) = (&logs, &untimed, &session.choice.group_by);
    Ok(html::write(&content, out)?)
}

fn write_export(
    session: &Session<'_>,
    mut query: Query,
    to: Target,
    out: &mut dyn Write,
) -> Result<(), Failure> {
    let (event, mut logs) = (session.event(), session.sources.iter().filter_map(Source::recording));
    query.by_labels |= matches!(to, Target::Pprof | Target::Parquet);
    let of_logs = |query: &mut Query| {
        query.detail = match to {
            Target::Pprof => Detail::Address,
            Target::Callgrind => Detail::Line,
            _ => Detail::Function,
        };
        if to != Target::Callgrind {
            By::Thread.split(query);
        }
    };
    let profile = || session.weighed(session.counted(&query, of_logs)?);
    let indexes = || {
        let mut query = query.clone();
        of_logs(&mut query);
        session.indexes(&query)
    };
    match to {
        Target::Pprof => {
            let span = logs.next().map(|log| {
                let facts = log.facts();
                let seconds = facts.sample_stamps.and_then(|(_, last)| facts.seconds(last));
                [
                    Duration::from_secs(facts.started),
                    Duration::try_from_secs_f64(seconds.unwrap_or(0.0)).unwrap_or_default(),
                ]
            });
            export::write_pprof(&profile()?, event, span.unwrap_or_default(), out)?;
        }
        Target::Speedscope => export::write_speedscope(&profile()?, event, out)?,
        Target::Callgrind => export::write_callgrind(&profile()?, event, out)?,
        Target::Firefox => {
            logs.try_for_each(require_times)?;
            export::write_firefox(&indexes()?, event, out)?;
        }
        #[cfg(feature = "parquet")]
        Target::Parquet => export::write_parquet(&indexes()?, out)?,
        #[cfg(not(feature = "parquet"))]
        Target::Parquet => {
            return Err(Failure::Other("Parquet needs a build with --features parquet".into()));
        }
    }
    Ok(())
}
