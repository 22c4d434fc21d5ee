//! `-T`: the busiest functions of a log that is still being written, as lines of text.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use pmc_output::advice;
use pmc_output::text::printable;
use pmc_profile::{Detail, Frame, Function, FunctionId, Live, LiveCounts, Options, Query};
use pmclog_format::{Preamble, RawRecord};

use super::analysis::{Settings, bare_name};
use super::counters::Counter;

/// What `-T` shows, which its keys change.
#[derive(Clone, Debug, Default)]
pub struct View {
    /// Whole paths instead of functions with their callers.
    pub call_tree: bool,
    /// Which event or counter; it wraps around.
    pub index: usize,
    /// Keep the counters of an event on different CPUs apart.
    pub unmerged: bool,
    /// Show sampled addresses.
    pub addresses: bool,
    /// Show them as `FUNCTION+OFFSET`, unless `addresses` is set.
    pub offsets: bool,
    /// In paths, show callers that are not busy themselves as `.`.
    pub skip_links: bool,
    /// The least percentage to show.
    pub threshold: f64,
}

/// One line of the screen.
#[derive(Clone, Debug)]
pub struct Line {
    /// Its text.
    pub text: String,
    /// The percentage that it starts with, if it is a row of the table.
    pub share: Option<f64>,
}

/// The samples of the frame that is shown, and those that have come since.
#[derive(Debug)]
pub struct Board {
    live: Live,
    query: Query,
    depth: usize,
    /// All that have had samples.
    counters: BTreeSet<Counter>,
    shown: LiveCounts,
    fresh: LiveCounts,
    /// About files that are not the builds that ran.
    pub warnings: BTreeSet<String>,
}

/// A frame as it is shown.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Named {
    name: String,
    /// The base name of its image.
    image: String,
    function: FunctionId,
}

impl Board {
    /// Starts before a log's first record.
    pub fn new(preamble: &Preamble, options: &Options, settings: &Settings) -> Self {
        Self {
            live: Live::new(preamble, options),
            query: Query { no_demangle: false, ..settings.query(Detail::BareAddress) },
            depth: settings.depth,
            counters: BTreeSet::new(),
            shown: LiveCounts::default(),
            fresh: LiveCounts::default(),
            warnings: BTreeSet::new(),
        }
    }

    /// Takes the next record.
    pub fn push(&mut self, raw: &RawRecord<'_>) {
        if let Some(sample) = self.live.push(raw) {
            self.fresh.add(&sample, &self.query);
        }
    }

    /// Shows the samples that have come since the last call, and with `accumulate` the older too.
    pub fn start_frame(&mut self, accumulate: bool) {
        if !accumulate {
            self.shown = LiveCounts::default();
        }
        self.shown.append(std::mem::take(&mut self.fresh));
    }

    /// At most `height` lines of at most `width` characters.
    pub fn lines(&mut self, view: &View, width: usize, height: usize) -> Vec<Line> {
        let profile = self.shown.profile(&mut self.live, &self.query);
        self.warnings.extend(advice::about_builds(&profile));
        let counters = Counter::of_groups(&profile, self.live.events());
        self.counters.extend(counters.iter());
        let merged = |own: &Counter| Counter { cpu: own.cpu.filter(|_| view.unmerged), ..*own };
        let mut choices: Vec<_> = self.counters.iter().map(merged).collect();
        choices.dedup();
        let index = view.index % choices.len().max(1);
        let chosen = choices.get(index).copied();

        let mut paths = BTreeMap::<Vec<Named>, u64>::new();
        let (mut samples, mut unresolved) = (0, 0);
        for row in profile.rows().iter().filter(|row| chosen == Some(merged(&counters[row.group])))
        {
            samples += row.samples;
            if profile.leaf(row.stack).is_some_and(|leaf| leaf.function.is_mark(Function::UNKNOWN))
            {
                unresolved += row.samples;
            }
            let frames = profile.stack(row).rev().take(self.depth).enumerate();
            let path = frames.map(|(depth, frame)| name(frame, (depth == 0).then_some(view)));
            *paths.entry(path.collect()).or_default() += profile.amount(row);
        }
        let event = self.live.events().get(chosen.map_or(0, |counter| counter.event.0));
        let event = printable(event.map_or("", |event| &event.name));
        let title = if view.unmerged { format!("{event}.{index}") } else { format!("[{event}]") };
        let share = 100.0 * samples as f64 / profile.samples().max(1) as f64;
        let table = Table { total: paths.values().sum(), paths, view, width };
        let (heading, rows) = match view.call_tree {
            true => ("%SAMP CALLTREE".into(), table.by_path()),
            false => {
                (format!("%SAMP {:10} {:30} CALLERS", "IMAGE", "FUNCTION"), table.by_function())
            }
        };
        let title =
            format!("PMC: {title} Samples: {samples} ({share:.1}%) , {unresolved} unresolved");
        let head = [title, String::new(), heading].map(|text| Line { text, share: None });
        let cut = |line: Line| Line { text: line.text.chars().take(width).collect(), ..line };
        head.into_iter().chain(rows).take(height).map(cut).collect()
    }
}

/// A sampled address is named as its `leaf_view` asks.
fn name(frame: Frame<'_>, leaf_view: Option<&View>) -> Named {
    let start = frame.function.start.filter(|_| frame.function.is_named);
    let name = match (leaf_view, frame.location.address, start) {
        (Some(View { addresses: true, .. }), Some(address), _) => format!("{address:#x}"),
        (Some(View { offsets: true, .. }), Some(address), Some(start)) => {
            format!("{}+{:#x}", frame.name, address.wrapping_sub(start))
        }
        _ => bare_name(frame.function).into(),
    };
    Named {
        name: printable(&name).into(),
        image: printable(frame.image.map_or("?", |image| image.base_name())).into(),
        function: frame.location.function,
    }
}

struct Table<'a> {
    paths: BTreeMap<Vec<Named>, u64>,
    total: u64,
    view: &'a View,
    width: usize,
}

impl Table<'_> {
    /// The keys whose sum is over the threshold, with their shares, the largest first.
    fn ranked<K: Ord>(&self, counts: impl Iterator<Item = (K, u64)>) -> Vec<(K, f64)> {
        let mut sums = BTreeMap::<K, u64>::new();
        for (key, count) in counts {
            *sums.entry(key).or_default() += count;
        }
        let mut sums: Vec<_> = sums.into_iter().collect();
        sums.sort_by_key(|sum| Reverse(sum.1));
        let shares =
            sums.into_iter().map(|(key, sum)| (key, 100.0 * sum as f64 / self.total as f64));
        shares.filter(|entry| entry.1 > self.view.threshold).collect()
    }

    fn leaves(&self) -> Vec<(&Named, f64)> {
        self.ranked(self.paths.iter().map(|(path, &count)| (&path[0], count)))
    }

    fn by_function(&self) -> Vec<Line> {
        let row = |(leaf, share): (&Named, f64)| {
            let mut text = format!("{share:5.1} {:10.10} {:30.29}", leaf.image, leaf.name);
            let paths =
                self.paths.range(vec![leaf.clone()]..).take_while(|path| path.0[0] == *leaf);
            let callers =
                self.ranked(paths.filter_map(|(path, &count)| Some((path.get(1)?, count))));
            for (caller, share) in &callers {
                let entry = match callers.len() {
                    1 => format!(" {}", caller.name),
                    _ => format!(" {}:{share:.1}", caller.name),
                };
                if text.chars().count() + entry.chars().count() + 4 > self.width {
                    text += " ...";
                    break;
                }
                text += &entry;
            }
            Line { text, share: Some(share) }
        };
        self.leaves().into_iter().map(row).collect()
    }

    fn by_path(&self) -> Vec<Line> {
        let busy = self.leaves();
        let row = |(path, share): (&Vec<Named>, f64)| {
            let (mut text, mut image) = (format!("{share:5.1} "), None);
            for frame in path.iter().rev() {
                let own = busy.iter().find(|leaf| leaf.0 == frame);
                if own.is_none() && self.view.skip_links {
                    text += ". ";
                    continue;
                }
                text += &frame.name;
                if image.replace(&frame.image) != Some(&frame.image) {
                    text += &format!("@{}", frame.image);
                }
                text += &own.map_or(" ".into(), |leaf| format!("({:.1}%) ", leaf.1));
            }
            Line { text, share: Some(share) }
        };
        self.ranked(self.paths.iter().map(|(path, &count)| (path, count)))
            .into_iter()
            .map(row)
            .collect()
    }
}
