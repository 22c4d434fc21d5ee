//! What the browser shows, apart from how it is drawn.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use pmc_profile::{Cost, Costs, FunctionId, Group, Profile, Table, Task};

use super::tree::Tree;
use crate::inputs::Inputs;
use crate::render::labels;

#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub function: FunctionId,
    pub cost: Cost<u64>,
    pub nesting: Option<Nesting>,
}

/// Where an entry lies in the call tree.
#[derive(Clone, Copy, Debug)]
pub struct Nesting {
    pub node: usize,
    pub depth: usize,
    /// `None` if it has no callees.
    pub is_open: Option<bool>,
}

pub struct Model<'a> {
    pub profile: &'a Profile,
    pub labels: Table<FunctionId, String>,
    /// Each with what its results are of.
    pub events: Vec<(&'a str, Vec<String>)>,
    pub event: usize,
    /// The busiest first, after `None` for all.
    pub threads: Vec<Option<&'a Task>>,
    pub thread: usize,
    /// The functions that a stack must have.
    pub zoom: Vec<FunctionId>,
    pub search: String,
    pub sorts_by_total: bool,
    pub costs: Costs<'a, u64>,
    /// The functions, or the lines of the call tree while there is one.
    pub table: Vec<Entry>,
    pub tree: Option<Tree>,
}

impl<'a> Model<'a> {
    pub fn new(profile: &'a Profile, inputs: &'a Inputs<'_>) -> Self {
        let mut samples = BTreeMap::<_, u64>::new();
        for row in profile.rows() {
            if let Some(thread) = &profile[row.group].thread {
                *samples.entry(thread).or_default() += row.samples;
            }
        }
        let mut threads: Vec<_> = samples.keys().copied().collect();
        threads.sort_by_key(|thread| Reverse(samples[thread]));
        let events = inputs.events_of(profile).into_iter();
        let mut model = Self {
            profile,
            labels: labels::of_functions(profile),
            events: events.map(|event| (event, inputs.notes(event))).collect(),
            event: 0,
            threads: [None].into_iter().chain(threads.into_iter().map(Some)).collect(),
            thread: 0,
            zoom: Vec::new(),
            search: String::new(),
            sorts_by_total: false,
            costs: Costs::of(profile),
            table: Vec::new(),
            tree: None,
        };
        model.refresh();
        model
    }

    pub fn event(&self) -> &'a str {
        self.events[self.event].0
    }

    /// Whether it is of the chosen event and thread.
    pub fn shows(&self, group: &Group) -> bool {
        *group.event == *self.event()
            && self.threads[self.thread].is_none_or(|thread| group.thread.as_ref() == Some(thread))
    }

    pub fn refresh(&mut self) {
        let profile = self.profile;
        let is_shown = profile.groups().map(|group| self.shows(group));
        let zoomed: Vec<_> = self
            .zoom
            .iter()
            .map(|&wanted| profile.stacks_with(|at| at.function == wanted))
            .collect();
        self.costs = Costs::new(profile, |row| {
            let is_shown = is_shown[row.group] && zoomed.iter().all(|has| has[row.stack]);
            if is_shown { profile.amount(row) } else { 0 }
        });
        if let Some(tree) = &mut self.tree {
            *tree = Tree::new(&self.costs);
            self.table = tree.entries(profile);
            return;
        }
        let wanted = self.search.trim().to_lowercase();
        let mut table = by_total(self.costs.functions().entries().map(|(id, cost)| (id, *cost)));
        table.retain(|entry| self.labels[entry.function].to_lowercase().contains(&wanted));
        if !self.sorts_by_total {
            table.sort_by_key(|entry| Reverse(entry.cost.own));
        }
        self.table = table;
    }

    pub fn set_open(&mut self, node: usize, is_open: bool) {
        if let Some(tree) = &mut self.tree {
            tree.set_open(node, is_open);
            self.table = tree.entries(self.profile);
        }
    }

    /// The callers of `function`, and its callees.
    pub fn neighbours(&self, function: FunctionId) -> [Vec<Entry>; 2] {
        [self.costs.callers(function), self.costs.callees(function)].map(by_total)
    }
}

fn by_total(costs: impl IntoIterator<Item = (FunctionId, Cost<u64>)>) -> Vec<Entry> {
    let costs = costs.into_iter().filter(|(_, cost)| cost.total > 0);
    let mut entries: Vec<_> =
        costs.map(|(function, cost)| Entry { function, cost, nesting: None }).collect();
    entries.sort_by_key(|entry| (Reverse(entry.cost.total), entry.function));
    entries
}
