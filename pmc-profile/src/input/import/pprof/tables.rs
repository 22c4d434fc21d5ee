//! All of a pprof file but its samples.

use std::borrow::Cow;

use foldhash::HashMap;
use pmc_image::Declaration;

use super::messages::{Function, Line, Location, Mapping, Sample, ValueType, field};
use super::{Field, fields};
use crate::error::Cause;
use crate::input::import::builder::{Builder, NamedFrame};
use crate::limits;
use crate::model::LocationId;

/// No real name or label is longer, and each use of a string copies it.
const MAX_STRING: usize = 16 << 10;
const MAX_LABELS: usize = 64;

#[derive(Default)]
pub struct Tables<'a> {
    pub sample_types: Vec<ValueType>,
    pub default_type: u64,
    pub period_type: Option<ValueType>,
    pub period: u64,
    strings: Vec<&'a [u8]>,
    mappings: HashMap<u64, Mapping>,
    functions: HashMap<u64, Function>,
    locations: HashMap<u64, Field<'a>>,
    /// The frames of each location that a sample has had, outermost first.
    named: HashMap<u64, Vec<LocationId>>,
}

impl<'a> Tables<'a> {
    pub fn read(whole: &'a [u8]) -> Result<Self, Cause> {
        let (mut tables, mut count) = (Self::default(), 0);
        for own in fields(whole) {
            let own = own.map_err(Cause::BadPprof)?;
            count += u64::from(own.tag != field::SAMPLE);
            limits::PPROF_ENTRIES.check(count)?;
            match own.tag {
                field::SAMPLE_TYPE => tables.sample_types.push(own.decode()?),
                field::MAPPING => {
                    let mapping: Mapping = own.decode()?;
                    tables.mappings.insert(mapping.id, mapping);
                }
                field::LOCATION => _ = tables.locations.insert(own.decode::<Location>()?.id, own),
                field::FUNCTION => {
                    let function: Function = own.decode()?;
                    tables.functions.insert(function.id, function);
                }
                field::STRING => tables.strings.push(own.bytes.unwrap_or_default()),
                field::PERIOD_TYPE => tables.period_type = Some(own.decode()?),
                field::PERIOD => tables.period = own.number,
                field::DEFAULT_TYPE => tables.default_type = own.number,
                _ => {}
            }
        }
        limits::COUNTERS.check(tables.sample_types.len() as u64)?;
        // Go writes the strings last, so a file that is cut between two fields lacks some.
        let names = tables.functions.values().map(|function| function.name.max(function.file));
        let last = names.chain(tables.sample_types.iter().map(|kind| kind.name)).max();
        if tables.sample_types.is_empty() || last >= Some(tables.strings.len() as u64) {
            return Err(Cause::BadPprof(whole.len() as u64));
        }
        Ok(tables)
    }

    pub fn string(&self, id: u64) -> Cow<'a, str> {
        let bytes = usize::try_from(id).ok().and_then(|id| self.strings.get(id));
        let bytes = bytes.copied().unwrap_or_default();
        String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_STRING)])
    }

    pub fn labels(&self, sample: &Sample) -> Vec<(Cow<'a, str>, Cow<'a, str>)> {
        let labels = sample.labels.iter().take(MAX_LABELS).map(|label| {
            let value = if label.value == 0 {
                label.number.to_string().into()
            } else {
                self.string(label.value)
            };
            (self.string(label.key), value)
        });
        labels.collect()
    }

    pub fn has_location(&self, id: u64) -> bool {
        self.locations.contains_key(&id)
    }

    /// Those of a location that has been named, outermost first.
    pub fn frames(&self, id: u64) -> impl Iterator<Item = LocationId> {
        self.named.get(&id).into_iter().flatten().copied()
    }

    pub fn name_location(&mut self, id: u64, to: &mut Builder) -> Result<(), Cause> {
        if self.named.contains_key(&id) {
            return Ok(());
        }
        let location: Location = self.locations[&id].decode()?;
        let mapping = self.mappings.get(&location.mapping);
        let path = mapping.map(|own| self.string(own.path)).filter(|path| !path.is_empty());
        let lines =
            location.lines.iter().rev().filter_map(|line| self.frame(line, path.as_deref()));
        let mut frames = Vec::new();
        for frame in lines {
            to.charge(&frame)?;
            frames.push(to.location(NamedFrame { is_inlined: !frames.is_empty(), ..frame }));
        }
        if frames.is_empty() {
            let moved = mapping.map_or(0, |own| own.start.wrapping_sub(own.file_offset));
            let offset = format!("{:#x}", location.address.wrapping_sub(moved));
            let frame = NamedFrame::at(&offset, path.as_deref());
            to.charge(&frame)?;
            frames.push(to.location(frame));
        }
        self.named.insert(id, frames);
        Ok(())
    }

    fn frame(&self, line: &Line, image: Option<&str>) -> Option<NamedFrame> {
        let function = self.functions.get(&line.function)?;
        let [name, symbol, file] =
            [function.name, function.symbol, function.file].map(|id| self.string(id));
        let name = [&name, &symbol].into_iter().find(|name| !name.is_empty())?;
        let mut frame = NamedFrame::new(name, image);
        // Our export tells apart the functions that share a name and an image.
        if let Some(place) = symbol.strip_prefix(&**name).and_then(|rest| rest.strip_prefix("@@@"))
        {
            let (start, declared) = place.split_once(' ').unwrap_or((place, ""));
            frame.function.start = u64::from_str_radix(start, 16).ok();
            frame.function.declaration = (!declared.is_empty() || function.start_line > 0)
                .then(|| Declaration { file: declared.into(), line: function.start_line });
        }
        let line = u32::try_from(line.line).ok().filter(|&line| line > 0 && !file.is_empty());
        frame.source = line.map(|line| (file.into(), line));
        Some(frame)
    }
}
