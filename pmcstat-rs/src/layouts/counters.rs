//! pmcstat's reports are by counter, and know only numbers of samples.

use std::collections::BTreeMap;

use pmc_profile::{Event, EventId, GroupId, Profile, Row, Table};
use pmclog_format::Mode;
use rayon::slice::ParallelSliceMut;

/// One of hwpmc's counters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Counter {
    pub event: EventId,
    /// Its CPU, if it is system-wide.
    pub cpu: Option<u16>,
}

impl Counter {
    pub fn new(events: &[Event], event: EventId, cpu: Option<u16>) -> Self {
        Self { event, cpu: cpu.filter(|_| events[event.0].mode.is_some_and(Mode::is_system)) }
    }

    /// That of each group.
    pub fn of_groups(profile: &Profile, events: &[Event]) -> Table<GroupId, Self> {
        let ids: BTreeMap<_, _> = events.iter().map(|event| &*event.name).zip(0..).collect();
        profile.groups().map(|group| Self::new(events, EventId(ids[&*group.event]), group.cpu))
    }
}

/// The counters that have samples, in the order of allocation.
pub struct Counters {
    pub list: Vec<(Counter, Shares)>,
    /// A position in `list` for each group.
    pub of_groups: Table<GroupId, usize>,
}

impl Counters {
    pub fn new(profile: &Profile, events: &[Event]) -> Self {
        let counters = Counter::of_groups(profile, events);
        let mut list: Vec<_> =
            counters.iter().map(|&counter| (counter, Shares::default())).collect();
        list.sort_by_key(|(counter, _)| *counter);
        list.dedup_by_key(|(counter, _)| *counter);
        let of_groups = counters.map(|own| list.partition_point(|(counter, _)| counter < own));
        for row in profile.rows() {
            let (_, shares) = &mut list[of_groups[row.group]];
            shares.samples += row.samples;
            shares.amount += profile.amount(row);
        }
        Self { list, of_groups }
    }

    /// Each row with the position of its counter, and its count.
    pub fn deal<'a>(&self, profile: &'a Profile) -> impl Iterator<Item = (&'a Row, usize, u64)> {
        let mut rows: Vec<_> = profile.rows().iter().collect();
        if self.list.iter().any(|(_, shares)| shares.amount != shares.samples) {
            // Neighbours pass their remainders on, so a function's rows must be together.
            rows.par_sort_by_cached_key(|row| profile.last(row.stack));
        }
        let mut shares: Vec<_> = self.list.iter().map(|(_, shares)| *shares).collect();
        rows.into_iter().map(move |row| {
            let position = self.of_groups[row.group];
            (row, position, shares[position].take(profile.amount(row)))
        })
    }
}

/// Deals out a counter's samples in proportion to amounts.
#[derive(Clone, Copy, Debug, Default)]
pub struct Shares {
    pub samples: u64,
    amount: u64,
    remainder: u128,
}

impl Shares {
    /// The nearest count.
    pub fn of(&self, amount: u64) -> u64 {
        Self { remainder: u128::from(self.amount / 2), ..*self }.take(amount)
    }

    /// The count for the next part of the whole. Each remainder is carried on, so all add up to the
    /// samples, and any run of them is within 1 of its share.
    #[inline]
    pub fn take(&mut self, amount: u64) -> u64 {
        if self.amount == self.samples {
            return amount;
        }
        let due = self.remainder + u128::from(amount) * u128::from(self.samples);
        self.remainder = due % u128::from(self.amount);
        (due / u128::from(self.amount)) as u64
    }
}

#[cfg(test)]
mod tests {
    use super::Shares;

    #[test]
    fn counts_follow_the_amounts_and_add_up_to_the_samples() {
        let mut shares = Shares { samples: 10, amount: 1000, remainder: 0 };
        assert_eq!([900, 25, 25, 25, 25].map(|amount| shares.take(amount)), [9, 0, 0, 0, 1]);
    }
}
