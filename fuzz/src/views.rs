//! Opens a file as the programs do, checks its totals, and runs one view on it.

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use pmc_image::Search;
use pmc_profile::{Detail, Event, Options, Progress, Query, Recording, Role, Source, Split};
use pmc_view::{Console, Error};
use pmcstat_rs::layouts::{self, Analysis, Layout, Settings};

/// Each is followed by the input. `NAME` stands for one of its functions.
const VIEWS: [&str; 29] = [
    "folded --group-by label:tenant --hide NAME",
    "summary",
    "callgraph --weight period",
    "callgraph --callers --root NAME",
    "top --by line --sort total",
    "top --ratio EVENT/EVENT",
    "flamegraph --callers --frames kernel",
    "diff INPUT --by thread",
    "diff INPUT --flamegraph",
    "export --to pprof",
    "export --to speedscope",
    "export --to callgrind",
    "export --to firefox",
    "info -v",
    "dump --no-idle",
    "samples",
    "timeline --by function",
    "ibs",
    "html",
    "filter --cpu 0",
    "maps --ptxed",
    "trace",
    "waits --time 0.001..",
    "timeline --event wall",
    "branches --by line",
    "memory --by cache-line",
    "export --to llvm-sample",
    "export --to bolt",
    "diff INPUT --html",
];
/// Those, and then `annotate`, `archive`, pmcstat's reports and its `-T`.
pub const VIEW_COUNT: u8 = VIEWS.len() as u8 + 4;

pub fn run(file: &[u8], choice: u8, search: &Search) {
    let (view, variant) = (usize::from(choice % VIEW_COUNT), usize::from(choice / VIEW_COUNT));
    let options =
        Options { search: search.clone(), with_records: variant % 2 == 0, ..Options::default() };
    let query = Query {
        detail: [Detail::Address, Detail::Function, Detail::Line][variant % 3],
        split: Split { process: true, thread: true, cpu: true, labels: true, time: None },
        ..Query::default()
    };
    let path = crate::saved("input", file);
    let Ok(sources) = Source::open(&path, &options) else { return };
    let (mut name, mut event) = (String::new(), String::new());
    for source in &sources {
        let profile = source.profile(&query).unwrap();
        let events = source.events().iter().filter(|event| event.role != Role::Wall);
        assert_eq!(profile.samples(), events.map(Event::samples).sum::<u64>());
        name = profile.functions().last().map_or(name, |function| function.name.to_string());
        event = profile.events().next().map_or(event, Into::into);
    }

    let archive = crate::saved("archive", b"");
    let word = |word: &str| match word {
        "INPUT" => path.clone().into(),
        "ARCHIVE" => archive.clone().into(),
        "NAME" => name.clone().into(),
        "EVENT/EVENT" => format!("{event}/{event}").into(),
        word => OsString::from(word),
    };
    let line = match view.checked_sub(VIEWS.len()) {
        None => format!("{} INPUT", VIEWS[view]),
        Some(0) => "annotate INPUT NAME".into(),
        Some(1) => "archive INPUT --sources --all -o ARCHIVE".into(),
        Some(2) => return sources.iter().filter_map(Source::recording).for_each(as_pmcstat),
        Some(_) => return sources.iter().filter_map(Source::recording).for_each(follow),
    };
    let format = ["text", "json", "csv"][variant / 3 % 3];
    let width = (variant % 2 == 1).then_some(60);
    let out = pmc_view(line.split(' ').map(word).collect(), format, width, &search.sysroots[0]);
    if line.contains("speedscope") || line.contains("firefox") {
        assert!(out.is_empty() || serde_json::from_slice::<serde_json::Value>(&out).is_ok());
    }
    assert!(line.contains("pprof") || line.starts_with("filter") || !out.contains(&0x1b));
}

struct Silence;

impl Console for Silence {
    fn report(&self, _: &str, _: &str) {}

    fn for_threads(&self) -> Box<dyn Console + Send + Sync> {
        Box::new(Self)
    }

    fn progress(&self) -> Arc<Progress> {
        Arc::default()
    }

    fn hide_progress(&self) {}
}

/// Runs a view, in `format` if it has that, and returns what it wrote.
pub fn pmc_view(
    mut arguments: Vec<OsString>,
    format: &str,
    width: Option<usize>,
    sysroot: &Path,
) -> Vec<u8> {
    arguments.insert(0, "pmc-view".into());
    arguments.extend(["--sysroot".into(), sysroot.into()]);
    let formatted = arguments.iter().cloned().chain(["--format".into(), format.into()]);
    let mut out = Vec::new();
    // A function's name may be no pattern.
    if let Ok(invocation) = pmc_view::parse(formatted).or_else(|_| pmc_view::parse(arguments)) {
        let outcome = invocation.run(&mut out, width, &Silence);
        assert!(!matches!(outcome, Err(Error::Write(_) | Error::Output(_))), "{outcome:?}");
    }
    out
}

fn as_pmcstat(log: &Recording) {
    let (settings, folder) = (Settings::default(), testkit::Scratch::default());
    let of = |layout| Analysis::new(log, &settings, layout).unwrap();
    let mut text = Vec::new();
    let out: &mut dyn Write = &mut text;
    layouts::dump::write(log, out).unwrap();
    of(Layout::CallGraph).write_call_graph(out).unwrap();
    of(Layout::CallGraph).write_statistics(true, out).unwrap();
    of(Layout::CallTree).write_call_tree(out).unwrap();
    of(Layout::Leaves).write_leaves(out).unwrap();
    of(Layout::Frames).write_frames(out).unwrap();
    // It refuses an image that is too large for the format.
    _ = of(Layout::Gprof).write_gprof(&folder.path(""), false, out);
    assert!(!text.contains(&0x1b), "an escape sequence got through");
}

/// Takes the records one by one, as `-T` does.
fn follow(log: &Recording) {
    let Ok(mut reader) = pmclog_format::Reader::new(log.log().reader()) else { return };
    let options = Options { search: log.search().clone(), ..Options::default() };
    let mut board = layouts::top::Board::new(reader.preamble(), &options, &Settings::default());
    while let Ok(Some(raw)) = reader.next_record() {
        board.push(&raw);
    }
    board.start_frame(false);
    for call_tree in [false, true] {
        let view = layouts::top::View { call_tree, offsets: call_tree, ..Default::default() };
        assert!(board.lines(&view, 80, 24).iter().all(|line| !line.text.contains('\x1b')));
    }
}
