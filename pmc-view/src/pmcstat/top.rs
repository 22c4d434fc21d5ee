//! `-T`: the busiest functions of a log that is still being written, as lines of text.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use pmc_image::demangle;
use pmc_profile::{Code, Live, LoggedStack, Options};
use pmclog_format::{Preamble, RawRecord};

use super::{Counter, Settings, counter};
use crate::printable;
use crate::text::lossy;

/// What `-T` shows, which its keys change.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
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
#[non_exhaustive]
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
    settings: Settings,
    /// Stacks are mended and named when shown, as names may come after samples.
    stacks: Stacks,
    fresh: Stacks,
}

type Stacks = BTreeMap<Counter, HashMap<LoggedStack, u64>>;

/// A function, and the base name of its image.
type Named = (String, String);

impl Board {
    /// Starts before a log's first record.
    pub fn new(preamble: &Preamble, options: &Options, settings: Settings) -> Self {
        Self {
            live: Live::new(preamble, options),
            settings,
            stacks: Stacks::new(),
            fresh: Stacks::new(),
        }
    }

    /// Takes the next record.
    pub fn push(&mut self, raw: &RawRecord<'_>) {
        let Some(sample) =
            self.live.push(raw).filter(|sample| self.settings.selection.takes(sample))
        else {
            return;
        };
        let stack = sample.logged_stack();
        let (event, cpu) = (sample.event, sample.record().cpu());
        let key = counter(self.live.events(), event, cpu);
        *self.fresh.entry(key).or_default().entry(stack).or_default() += 1;
    }

    /// Shows the samples that have come since the last call, and with `accumulate` the older too.
    pub fn start_frame(&mut self, accumulate: bool) {
        self.stacks.values_mut().filter(|_| !accumulate).for_each(HashMap::clear);
        for (key, fresh) in std::mem::take(&mut self.fresh) {
            let shown = self.stacks.entry(key).or_default();
            fresh.into_iter().for_each(|(stack, count)| *shown.entry(stack).or_default() += count);
        }
    }

    /// At most `height` lines of at most `width` characters.
    pub fn lines(&mut self, view: &View, width: usize, height: usize) -> Vec<Line> {
        self.live.refresh_names();
        let merged = |key: &Counter| (key.0, key.1.filter(|_| view.unmerged));
        let mut choices: Vec<_> = self.stacks.keys().map(merged).collect();
        choices.dedup();
        let index = view.index % choices.len().max(1);
        let chosen = self.stacks.iter().filter(|(key, _)| choices.get(index) == Some(&merged(key)));
        let (mut paths, mut samples, mut unresolved) = (BTreeMap::<Vec<Named>, u64>::new(), 0, 0);
        let (mut names, mut mender) = (HashMap::default(), self.live.mender());
        for (stack, &count) in chosen.flat_map(|(_, stacks)| stacks) {
            samples += count;
            let stack = mender.mend(stack);
            unresolved += if stack[0].code == Code::Unmapped { count } else { 0 };
            let path = stack.iter().take(self.settings.depth).enumerate().map(|(depth, place)| {
                let (code, is_leaf) = (place.code, depth == 0);
                names
                    .entry((code, is_leaf))
                    .or_insert_with(|| self.name(code, is_leaf.then_some(view)))
                    .clone()
            });
            *paths.entry(path.collect()).or_default() += count;
        }
        let event = self.live.events().get(choices.get(index).map_or(0, |choice| choice.0.0));
        let event = printable(event.map_or("", |event| &event.name));
        let title = if view.unmerged { format!("{event}.{index}") } else { format!("[{event}]") };
        let all: u64 = self.stacks.values().flat_map(HashMap::values).sum();
        let share = 100.0 * samples as f64 / all.max(1) as f64;
        let table = Table { paths, samples, view, width };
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

    /// A sampled address is named as its `leaf_view` asks.
    fn name(&self, code: Code, leaf_view: Option<&View>) -> Named {
        let (id, address, function) = match code {
            Code::At(id, address) => {
                (id, address.0, self.live.image(id).image.function_at(address).0)
            }
            Code::AtOffset(id, offset) => (id, offset, None),
            _ => return (code.placeholder().into(), "?".into()),
        };
        let name = match (function, leaf_view) {
            (None, _) | (_, Some(View { addresses: true, .. })) => format!("{address:#x}"),
            (Some(function), _) if function.name.is_empty() => format!("{:#x}", function.start.0),
            (Some(function), view) => {
                let offset = view.filter(|view| view.offsets).map(|_| address - function.start.0);
                let offset = offset.map_or(String::new(), |offset| format!("+{offset:#x}"));
                format!("{}{offset}", demangle(&lossy(function.name)))
            }
        };
        let image = lossy(self.live.image(id).image.identity().base_name());
        (printable(&name).into(), printable(&image).into())
    }
}

struct Table<'a> {
    paths: BTreeMap<Vec<Named>, u64>,
    samples: u64,
    view: &'a View,
    width: usize,
}

impl Table<'_> {
    /// The keys whose sum is over the threshold, with their shares, the largest first.
    fn ranked<K: Ord>(&self, counts: impl Iterator<Item = (K, u64)>) -> Vec<(K, f64)> {
        let mut sums = BTreeMap::<K, u64>::new();
        counts.for_each(|(key, count)| *sums.entry(key).or_default() += count);
        let mut sums: Vec<_> = sums.into_iter().collect();
        sums.sort_by_key(|sum| Reverse(sum.1));
        let shares =
            sums.into_iter().map(|(key, sum)| (key, 100.0 * sum as f64 / self.samples as f64));
        shares.filter(|entry| entry.1 > self.view.threshold).collect()
    }

    fn leaves(&self) -> Vec<(&Named, f64)> {
        self.ranked(self.paths.iter().map(|(path, &count)| (&path[0], count)))
    }

    fn by_function(&self) -> Vec<Line> {
        let row = |(leaf, share): (&Named, f64)| {
            let mut text = format!("{share:5.1} {:10.10} {:30.29}", leaf.1, leaf.0);
            let paths =
                self.paths.range(vec![leaf.clone()]..).take_while(|path| path.0[0] == *leaf);
            let callers =
                self.ranked(paths.filter_map(|(path, &count)| Some((path.get(1)?, count))));
            for (caller, share) in &callers {
                let entry = match callers.len() {
                    1 => format!(" {}", caller.0),
                    _ => format!(" {}:{share:.1}", caller.0),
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
                text += &frame.0;
                if image.replace(&frame.1) != Some(&frame.1) {
                    text += &format!("@{}", frame.1);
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
