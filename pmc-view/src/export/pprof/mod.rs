//! pprof's `profile.proto`, compressed with gzip.

mod tables;

use std::io::{self, Write};
use std::time::Duration;

use pmc_profile::pprof::{ValueType, Whole, push_sample};
use pmc_profile::{GroupId, Profile, Row, StackId, Table, Unit};
use prost::Message;
use prost::encoding::encode_varint;
use tables::{Calls, Strings};

use crate::IndexSet;
use crate::inputs::Inputs;
use crate::render::gzip::Gzip;

const ROWS_PER_PART: usize = 1 << 14;

/// Each event gives two values: its samples and what they stand for. `profile` should have addresses.
pub fn write(profile: &Profile, inputs: &Inputs<'_>, out: &mut dyn Write) -> io::Result<()> {
    let (events, mut strings, mut whole) =
        (inputs.events_of(profile), Strings::new(), Whole::default());
    let has_whole_counts = |event: &str| {
        (profile.weight_unit(event), profile.unit(event)) == (Unit::Millionths, Unit::Samples)
    };
    for (index, &event) in events.iter().enumerate() {
        let samples = if index == 0 { "samples".into() } else { format!("samples_{event}") };
        let weight = if event == "samples" { "events" } else { event };
        let unit = match profile.weight_unit(event) {
            Unit::Nanoseconds => "nanoseconds",
            Unit::Bytes => "bytes",
            Unit::Millionths if !has_whole_counts(event) => "millionths",
            _ => "count",
        };
        for (name, unit) in [(&*samples, "count"), (weight, unit)] {
            whole.sample_types.push(ValueType { name: strings.id(name), unit: strings.id(unit) });
        }
    }
    let is_weighted = profile.unit(inputs.event()) != Unit::Samples;
    whole.default_type = whole.sample_types[usize::from(is_weighted)].name;
    whole.started = inputs.started().unwrap_or_default().as_nanos() as u64;
    let length = inputs.span().and_then(|span| Duration::try_from_secs_f64(*span.end()).ok());
    whole.duration = length.unwrap_or_default().as_nanos() as u64;
    whole.comments = inputs.notes(inputs.event()).iter().map(|note| strings.id(note)).collect();

    let mut label_sets = IndexSet::default();
    let groups = profile.groups().map(|group| GroupCodes {
        has_whole_counts: has_whole_counts(&group.event),
        column: events.get_index_of(&*group.event).unwrap_or(0),
        labels: label_sets.insert_full(strings.labels(group).encode_to_vec()).0,
    });
    let calls = Calls::new(profile);
    let samples = Samples { calls: &calls, groups, label_sets, columns: events.len() };
    // Messages that follow each other are one message.
    let mut gzip = Gzip::new(out, 1)?;
    gzip.add(&Vec::from_iter(profile.rows().chunks(ROWS_PER_PART)), |rows| samples.encode(rows))?;
    calls.describe(profile, &mut strings, &mut whole);
    whole.strings = strings.into_list();
    gzip.add(&[whole], Message::encode_to_vec)?;
    gzip.finish()
}

struct GroupCodes {
    /// Whether it is of folded stacks without fractions, whose weights would only confuse.
    has_whole_counts: bool,
    column: usize,
    /// A position in [`Samples::label_sets`].
    labels: usize,
}

struct Samples<'a> {
    calls: &'a Calls,
    groups: Table<GroupId, GroupCodes>,
    label_sets: IndexSet<Vec<u8>>,
    columns: usize,
}

impl Samples<'_> {
    /// Rows that differ only in their event are one sample.
    fn encode(&self, rows: &[Row]) -> Vec<u8> {
        let (mut out, mut locations, mut values) = (Vec::new(), Vec::new(), Vec::new());
        let (mut callers, mut last_caller) = (Vec::new(), StackId::EMPTY);
        let (mut sorted, mut sums) = (Vec::new(), vec![[0u64; 2]; self.columns]);
        for same_stack in rows.chunk_by(|a, b| a.stack == b.stack) {
            let (leaf, caller) = self.calls.innermost(same_stack[0].stack);
            if caller != last_caller {
                last_caller = caller;
                callers.clear();
                for id in self.calls.outwards(caller) {
                    encode_varint(id, &mut callers);
                }
            }
            locations.clear();
            encode_varint(leaf, &mut locations);
            locations.extend_from_slice(&callers);

            sorted.clear();
            sorted.extend(same_stack.iter().map(|row| (&self.groups[row.group], row)));
            sorted.sort_by_key(|(group, _)| group.labels);
            for same in sorted.chunk_by(|a, b| a.0.labels == b.0.labels) {
                sums.fill([0; 2]);
                for (group, row) in same {
                    let [samples, weight] = &mut sums[group.column];
                    *samples += row.samples;
                    let own = if group.has_whole_counts { row.samples } else { row.weight };
                    *weight = weight.saturating_add(own).min(i64::MAX as u64);
                }
                values.clear();
                for &sum in sums.as_flattened() {
                    encode_varint(sum, &mut values);
                }
                push_sample(&locations, &values, &self.label_sets[same[0].0.labels], &mut out);
            }
        }
        out
    }
}
