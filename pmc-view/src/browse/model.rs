//! What the browser shows, apart from how it is drawn.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use pmc_profile::{Profile, Row, Task};

use crate::text::base_name;
use crate::{By, top};

/// A function with its samples: its own, and those that have it in their stack.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub function: usize,
    pub own: u64,
    pub total: u64,
}

pub struct Model<'a> {
    profile: &'a Profile,
    /// The name and the image's base name of each function.
    pub functions: Vec<(String, &'a str)>,
    function_of: Vec<usize>,
    pub events: Vec<&'a str>,
    pub event: usize,
    /// The busiest first, after `None` for all.
    pub threads: Vec<Option<&'a Task>>,
    pub thread: usize,
    /// The functions that a stack must have.
    pub zoom: Vec<usize>,
    pub search: String,
    pub sorts_by_total: bool,
    pub samples: u64,
    pub table: Vec<Entry>,
}

impl<'a> Model<'a> {
    pub fn new(profile: &'a Profile, event: &'a str) -> Self {
        let (lines, function_of) = top::lines_of_frames(profile, &By::Function);
        let mut model = Self {
            profile,
            functions: lines
                .into_iter()
                .map(|line| (line.key.name.into(), base_name(line.key.detail.unwrap_or_default())))
                .collect(),
            function_of,
            events: crate::export::events(profile, event).into_iter().collect(),
            event: 0,
            threads: vec![None],
            thread: 0,
            zoom: Vec::new(),
            search: String::new(),
            sorts_by_total: false,
            samples: 0,
            table: Vec::new(),
        };
        let mut threads = BTreeMap::<_, u64>::new();
        for row in profile.rows() {
            profile
                .group(row)
                .thread
                .iter()
                .for_each(|thread| *threads.entry(thread).or_default() += row.samples);
        }
        model.threads.extend(threads.keys().copied().map(Some));
        model.threads[1..].sort_by_key(|thread| Reverse(thread.map(|thread| threads[thread])));
        model.refresh();
        model
    }

    fn stack(&self, row: &Row) -> impl DoubleEndedIterator<Item = usize> + Clone {
        self.profile.frame_indices(row).iter().map(|&frame| self.function_of[frame as usize])
    }

    fn rows(&self) -> impl Iterator<Item = &'a Row> {
        self.profile.rows().iter().filter(|row| {
            let group = self.profile.group(row);
            *group.event == *self.events[self.event]
                && self.threads[self.thread]
                    .is_none_or(|thread| group.thread.as_ref() == Some(thread))
                && self
                    .zoom
                    .iter()
                    .all(|&wanted| self.stack(row).any(|function| function == wanted))
        })
    }

    /// Adds up the functions that `pick` takes from each stack, each once for a sample.
    fn tally<I: Iterator<Item = usize>>(&self, pick: impl Fn(&'a Row) -> I) -> Vec<Entry> {
        let mut entries: Vec<_> = (0..self.functions.len())
            .map(|function| Entry { function, own: 0, total: 0 })
            .collect();
        let mut counted_in = vec![usize::MAX; entries.len()];
        for (index, row) in self.rows().enumerate() {
            let leaf = self.stack(row).next_back();
            for function in pick(row)
                .filter(|&function| std::mem::replace(&mut counted_in[function], index) != index)
            {
                entries[function].total += row.samples;
                entries[function].own += if leaf == Some(function) { row.samples } else { 0 };
            }
        }
        entries.retain(|entry| entry.total > 0);
        entries.sort_by_key(|entry| Reverse(entry.total));
        entries
    }

    pub fn refresh(&mut self) {
        let (mut table, wanted) = (self.tally(|row| self.stack(row)), self.search.to_lowercase());
        table.retain(|entry| self.functions[entry.function].0.to_lowercase().contains(&wanted));
        if !self.sorts_by_total {
            table.sort_by_key(|entry| Reverse(entry.own));
        }
        (self.samples, self.table) = (self.rows().map(|row| row.samples).sum(), table);
    }

    /// The callers of `function`, and its callees.
    pub fn neighbours(&self, function: usize) -> [Vec<Entry>; 2] {
        let calls = |row| self.stack(row).zip(self.stack(row).skip(1));
        [
            self.tally(|row| calls(row).filter(move |call| call.1 == function).map(|call| call.0)),
            self.tally(|row| calls(row).filter(move |call| call.0 == function).map(|call| call.1)),
        ]
    }
}
