//! pprof's `profile.proto`, as Go, Pyroscope, Parca and our own export write it.

mod columns;
pub mod messages;
mod tables;

use std::io::Read;

use columns::Column;
use messages::{Sample, ValueType, field};
use prost::Message;
use prost::encoding::{WireType, decode_key, decode_varint};
use tables::Tables;

use super::builder::Builder;
use crate::error::{Cause, Warning};
use crate::input::file::LogFile;
use crate::limits;
use crate::model::{Group, State, Task};

/// A field of the whole profile. They are taken one by one, as a small file could otherwise decode
/// into gigabytes.
#[derive(Clone, Copy)]
struct Field<'a> {
    offset: u64,
    tag: u32,
    number: u64,
    /// `None` for a number.
    bytes: Option<&'a [u8]>,
}

impl Field<'_> {
    fn decode<M: Message + Default>(&self) -> Result<M, Cause> {
        let bytes = self.bytes.ok_or(Cause::BadPprof(self.offset))?;
        limits::PPROF_MESSAGE.check(bytes.len() as u64)?;
        M::decode(bytes).map_err(|_| Cause::BadPprof(self.offset))
    }
}

/// Ends after the first that is cut or damaged, which gives its offset.
fn fields(whole: &[u8]) -> impl Iterator<Item = Result<Field<'_>, u64>> {
    let mut rest = whole;
    std::iter::from_fn(move || {
        let offset = (whole.len() - rest.len()) as u64;
        let mut take = || {
            let (tag, kind) = decode_key(&mut rest).ok()?;
            let number = decode_varint(&mut rest).ok()?;
            let bytes = match kind {
                WireType::Varint => None,
                WireType::LengthDelimited => Some(rest.split_off(..number.try_into().ok()?)?),
                _ => return None,
            };
            Some(Field { offset, tag, number, bytes })
        };
        let field = (offset < whole.len() as u64).then(&mut take)?;
        if field.is_none() {
            rest = &[];
        }
        Some(field.ok_or(offset))
    })
}

/// The format has no mark, so its first fields must all be what a profile has.
pub fn is_pprof(prefix: &[u8]) -> bool {
    let fits = |own: &Field<'_>| match own.tag {
        field::SAMPLE_TYPE | field::PERIOD_TYPE => {
            own.decode::<ValueType>().is_ok_and(|kind| kind.encoded_len() as u64 + 4 >= own.number)
        }
        field::SAMPLE => own.decode::<Sample>().is_ok_and(|sample| !sample.values.is_empty()),
        field::MAPPING..=field::STRING => own.bytes.is_some(),
        tag => tag <= field::LAST && (own.bytes.is_none() || tag == field::COMMENT),
    };
    let first: Vec<_> = fields(prefix).map_while(Result::ok).take(32).collect();
    // Text has no control characters, and the small numbers in a profile are such.
    first.len() >= 3 && first.iter().all(fits) && prefix.iter().take(4096).any(|&byte| byte < 3)
}

pub fn read(file: &LogFile, to: &mut Builder) -> Result<(), Cause> {
    limits::PPROF_BYTES.check(file.size())?;
    let mut whole = Vec::with_capacity(file.size() as usize);
    file.reader().read_to_end(&mut whole)?;
    let mut tables = Tables::read(&whole)?;
    let columns = columns::declare(&tables, to)?;
    let mut negative = 0;
    for own in fields(&whole).flatten().filter(|own| own.tag == field::SAMPLE) {
        let sample: Sample = own.decode()?;
        let is_whole = sample.values.len() == tables.sample_types.len()
            && sample.locations.iter().all(|&id| tables.has_location(id));
        if !is_whole {
            return Err(Cause::BadPprof(own.offset));
        }
        negative += sample.values.iter().filter(|&&value| value < 0).count() as u64;
        add(&sample, &columns, &mut tables, to)?;
    }
    to.warnings.extend((negative > 0).then_some(Warning::NegativeValues(negative)));
    Ok(())
}

fn add(
    sample: &Sample,
    columns: &[Column],
    tables: &mut Tables<'_>,
    to: &mut Builder,
) -> Result<(), Cause> {
    for &id in &sample.locations {
        tables.name_location(id, to)?;
    }
    let stack = to.stack(sample.locations.iter().rev().flat_map(|&id| tables.frames(id)))?;

    let mut labels = tables.labels(sample);
    to.charge_bytes(labels.iter().map(|(key, value)| key.len() + value.len()).sum())?;
    let mut take = |key: &str| {
        let position = labels.iter().position(|label| label.0 == key)?;
        Some(labels.remove(position).1)
    };
    let [process, thread] = [("process", "pid"), ("thread", "tid")].map(|(name, id)| {
        let (name, id) = (take(name), take(id).and_then(|id| id.parse().ok()));
        (name.is_some() || id.is_some())
            .then(|| Task { name: name.unwrap_or_default().into(), id: id.unwrap_or(Task::NO_ID) })
    });
    let state =
        labels.iter().find_map(|(key, value)| State::named(value).filter(|_| key == "state"));
    labels.retain(|(key, _)| state.is_none() || key != "state");
    let labels = to.labels(labels.iter().map(|(key, value)| (&**key, &**value)));
    let shared = Group { process, thread, state, labels, ..Group::default() };
    for column in columns {
        let (samples, weight) = column.counts(&sample.values);
        if samples > 0 {
            let group = to.group(Group { event: column.event.clone(), ..shared.clone() });
            to.add(stack, group, samples, weight)?;
        }
    }
    Ok(())
}
