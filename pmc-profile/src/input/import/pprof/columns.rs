//! Makes events of a pprof file's sample types.

use std::sync::Arc;

use super::tables::Tables;
use crate::error::Cause;
use crate::input::import::builder::Builder;
use crate::model::{Unit, Weighting};

/// Where an event's numbers lie among the values of a sample.
pub struct Column {
    pub event: Arc<str>,
    samples: Option<usize>,
    weight: usize,
    /// What a value is multiplied by to be in the event's unit.
    scale: u64,
    /// What one sample stands for, if the file tells that and no number of samples.
    period: Option<u64>,
}

impl Column {
    /// The samples and their weight. An entry is one sample if nothing tells more.
    pub fn counts(&self, values: &[i64]) -> (u64, u64) {
        let value = |position: usize| u64::try_from(values[position]).unwrap_or(0);
        let weight = value(self.weight);
        let told = self.samples.map(value).or(self.period.map(|period| weight / period));
        (told.unwrap_or(0).max((weight > 0).into()), weight.saturating_mul(self.scale))
    }
}

fn unit_and_scale(name: &str) -> (Unit, u64) {
    match name.to_ascii_lowercase().trim_end_matches('s') {
        "nanosecond" | "n" => (Unit::Nanoseconds, 1),
        "microsecond" | "u" => (Unit::Nanoseconds, 1000),
        "millisecond" | "m" => (Unit::Nanoseconds, 1_000_000),
        "second" => (Unit::Nanoseconds, 1_000_000_000),
        "byte" => (Unit::Bytes, 1),
        "kilobyte" => (Unit::Bytes, 1 << 10),
        "millionth" => (Unit::Millionths, 1),
        _ => (Unit::Events, 1),
    }
}

/// A type that is a number of samples makes one event with the next, as `samples` and `cpu` do.
/// The type that pprof would show comes first.
pub fn declare(tables: &Tables<'_>, to: &mut Builder) -> Result<Vec<Column>, Cause> {
    let types = &tables.sample_types;
    let name_of = |position: usize| tables.string(types[position].name);
    let counts_samples = |position| name_of(position).split('_').next() == Some("samples");
    let (mut pairs, mut next) = (Vec::new(), 0);
    while next < types.len() {
        let is_paired = counts_samples(next) && next + 1 < types.len();
        let weight = next + usize::from(is_paired && !counts_samples(next + 1));
        pairs.push((counts_samples(next).then_some(next), weight));
        next = weight + 1;
    }
    let is_default =
        |&at: &usize| tables.default_type != 0 && name_of(at) == tables.string(tables.default_type);
    let default = (0..types.len()).find(is_default).unwrap_or(types.len().saturating_sub(1));
    pairs.sort_by_key(|&(samples, weight)| weight != default && samples != Some(default));

    let mut columns = Vec::new();
    let mut names = foldhash::HashSet::default();
    for (samples, weight) in pairs {
        let (unit, scale) = match samples == Some(weight) {
            true => (Unit::Samples, 1),
            false => unit_and_scale(&tables.string(types[weight].unit)),
        };
        // Our export has no better name for the weights of an event that is called `samples`.
        let alias = samples.map(name_of);
        let own = alias.clone().filter(|_| name_of(weight) == "events").unwrap_or(name_of(weight));
        let is_new = names.insert(own.clone());
        let name = if is_new { own } else { format!("{own}#{}", weight + 1).into() };
        let event = to.event(&name, unit, alias.as_deref())?;
        let period = Some(tables.period)
            .filter(|&period| period > 0 && unit == Unit::Nanoseconds)
            .filter(|_| {
                tables.period_type.as_ref().is_some_and(|kind| {
                    [kind.name, kind.unit].map(|id| tables.string(id))
                        == [types[weight].name, types[weight].unit].map(|id| tables.string(id))
                })
            });
        if samples.is_none() {
            to.profile.weighting = Weighting::Period;
        }
        to.contents.periods |= unit != Unit::Samples;
        columns.push(Column { event, samples, weight, scale, period });
    }
    Ok(columns)
}
