//! Whether views count samples, or what the samples stand for.

use super::rows::Row;

/// No real log's weights add up to this, and sums below it cannot overflow.
const MAX_WEIGHT: u64 = 1 << 62;

/// What an amount counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Unit {
    #[default]
    Samples,
    Nanoseconds,
    Events,
    Bytes,
    /// Of the counts of folded stacks, which may have fractions.
    Millionths,
}

impl Unit {
    /// That of the periods of an event with this name.
    pub(crate) fn of_event(name: &str) -> Self {
        let is_timer = ["cpu-clock", "task-clock"].iter().any(|timer| name.starts_with(timer));
        if is_timer { Self::Nanoseconds } else { Self::Events }
    }
}

/// How to choose the unit of each event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Weighting {
    /// Samples where all stand for the same amount, and else that amount.
    #[default]
    Auto,
    /// Samples.
    Samples,
    /// What they stand for, where the input tells that.
    Period,
}

/// Finds out whether the samples of one event all have one weight.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spread {
    first: Option<u64>,
    varies: bool,
    weight: u64,
}

impl Spread {
    /// Waits are shown in time even if all are as long.
    pub fn add(&mut self, row: &Row, has_state: bool) {
        self.varies |= has_state;
        let first = *self.first.get_or_insert_with(|| row.weight / row.samples.max(1));
        let weight = u128::from(first) * u128::from(row.samples);
        self.varies |=
            weight != row.weight.into() || weight.saturating_mul(first.into()) != row.squares;
        self.weight = self.weight.saturating_add(row.weight);
    }

    /// The unit to show, if the weights are in `unit`.
    pub fn choose(&self, weighting: Weighting, unit: Unit) -> Unit {
        let is_wanted = match weighting {
            Weighting::Auto => self.varies || unit == Unit::Bytes,
            Weighting::Samples => false,
            Weighting::Period => true,
        };
        if is_wanted && self.weight < MAX_WEIGHT { unit } else { Unit::Samples }
    }
}
