//! Who ended the time that was blocked in each stack, group and column.

use foldhash::HashMap;
use pmc_output::names::shorten_name;
use pmc_output::privacy;
use pmc_output::text::printable;
use pmc_profile::{Axis, Id, Profile, Query, Source, State, TimedSample};
use serde_json::{Value, json};

use super::numbers::Cell;
use crate::IndexSet;
use crate::error::Error;
use crate::options::By;
use crate::waits::{Waker, query_for_wakers};

const FRAMES_SHOWN: usize = 4;
const MAX_NAME_WIDTH: usize = 48;

#[derive(Default)]
pub struct Wakings {
    /// Each with the title of its thread.
    wakers: IndexSet<(String, Waker)>,
    /// For each sample of all inputs in turn, its position among those.
    of_samples: Vec<Option<u32>>,
    pub has_kernel_addresses: bool,
}

impl Wakings {
    /// `profile` is the input's answer to `query`.
    pub fn add_input(
        &mut self,
        source: &Source,
        profile: &Profile,
        query: &Query,
    ) -> Result<(), Error> {
        if profile.timed_samples().is_empty() {
            return Ok(());
        }
        let wakers = source.profile(&query_for_wakers(query))?;
        self.has_kernel_addresses |= privacy::has_kernel_addresses(&wakers);
        let mut known = HashMap::default();
        for sample in profile.timed_samples() {
            let is_blocked = profile[sample.group].state == Some(State::Blocked);
            let position = wakers.sample_at(sample.offset).filter(|_| is_blocked).map(|own| {
                *known.entry((own.stack, own.group)).or_insert_with(|| {
                    let waker = Waker::of(&wakers, own);
                    let title = match waker.is_interrupt() {
                        true => waker.thread.clone(),
                        false => By::Thread.title(&wakers[own.group]),
                    };
                    self.wakers.insert_full((title, waker)).0 as u32
                })
            });
            self.of_samples.push(position);
        }
        Ok(())
    }

    pub(super) fn table(&self) -> Value {
        let joined = |names: &mut dyn Iterator<Item = &str>| {
            let names =
                names.map(|name| shorten_name(&printable(name), Some(MAX_NAME_WIDTH)).into_owned());
            Vec::from_iter(names).join(" ‹ ")
        };
        Value::from_iter(self.wakers.iter().map(|(title, Waker { stack, .. })| {
            json!({
                "thread": printable(title),
                "place": joined(&mut stack.telling_frames().take(FRAMES_SHOWN)),
                "stack": joined(&mut stack.names.iter().rev().map(|name| &**name)),
            })
        }))
    }

    /// In order, with wakers as their tags. `profile` is the sum of the inputs.
    pub(super) fn cells(&self, profile: &Profile, axis: Option<Axis>) -> Vec<Cell> {
        let mut amounts = HashMap::<Cell, u64>::default();
        for (sample, waker) in profile.timed_samples().iter().zip(&self.of_samples) {
            let Some(tag) = *waker else { continue };
            let (stack, group) = (sample.stack.index() as u32, sample.group.index() as u32);
            for (column, part) in by_column(sample, profile.amount_of_sample(sample), axis) {
                let sum = amounts.entry(Cell { stack, group, column, tag, amount: 0 }).or_default();
                *sum = sum.saturating_add(part);
            }
        }
        let mut cells =
            Vec::from_iter(amounts.into_iter().map(|(key, amount)| Cell { amount, ..key }));
        cells.sort_unstable();
        cells
    }
}

/// The part of a wait's amount in each column that it touches.
fn by_column(wait: &TimedSample, amount: u64, axis: Option<Axis>) -> Vec<(u32, u64)> {
    let Some(axis) = axis else { return vec![(0, amount)] };
    let (start, length) = (wait.nanoseconds as f64 / 1e9, wait.length as f64 / 1e9);
    let (first, last) = (axis.column(start), axis.column(start + length));
    let before = |column: usize| match column {
        _ if column <= first => 0,
        _ if column > last => amount,
        _ => ((amount as f64 * (axis.seconds(column) - start) / length) as u64).min(amount),
    };
    (first..=last).map(|column| (column as u32, before(column + 1) - before(column))).collect()
}
