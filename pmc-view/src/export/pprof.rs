//! pprof's `profile.proto`, compressed with gzip.

use std::io::{self, Write};
use std::time::Duration;

use pmc_image::PageSize;
use pmc_profile::{Frame, Group, Profile};
use prost::Message;

use crate::text::lossy;
use crate::{IndexMap, IndexSet};

/// Declares messages by their fields' numbers and types. Text is a position in the string table.
macro_rules! messages {
    ($($name:ident { $($tag:literal $field:ident: $type:ty [$($kind:tt)*],)* })*) => {$(
        #[derive(Message)]
        struct $name { $(#[prost($($kind)*, tag = $tag)] $field: $type,)* }
    )*};
}

messages! {
    Whole {
        "1" sample_types: Vec<ValueType> [message, repeated],
        "2" samples: Vec<Sample> [message, repeated],
        "3" mappings: Vec<Mapping> [message, repeated],
        "4" locations: Vec<Location> [message, repeated],
        "5" functions: Vec<Function> [message, repeated],
        "6" strings: Vec<String> [string, repeated],
        "9" started: u64 [uint64],
        "10" duration: u64 [uint64],
        "14" default_type: u64 [uint64],
    }
    ValueType {
        "1" name: u64 [uint64],
        "2" unit: u64 [uint64],
    }
    Sample {
        "1" locations: Vec<u64> [uint64, repeated],
        "2" values: Vec<u64> [uint64, repeated],
        "3" labels: Vec<Label> [message, repeated],
    }
    Label {
        "1" key: u64 [uint64],
        "2" value: u64 [uint64],
    }
    Mapping {
        "1" id: u64 [uint64],
        "2" start: u64 [uint64],
        "3" end: u64 [uint64],
        "4" file_offset: u64 [uint64],
        "5" path: u64 [uint64],
        "6" build_id: u64 [uint64],
        "7" has_functions: bool [bool],
        "8" has_files: bool [bool],
        "9" has_lines: bool [bool],
        "10" has_inlined_frames: bool [bool],
    }
    Location {
        "1" id: u64 [uint64],
        "2" mapping: u64 [uint64],
        "3" address: u64 [uint64],
        "4" lines: Vec<Line> [message, repeated],
    }
    Line {
        "1" function: u64 [uint64],
        "2" line: u64 [uint64],
    }
    Function {
        "1" id: u64 [uint64],
        "2" name: u64 [uint64],
        "4" file: u64 [uint64],
    }
}

#[derive(Default)]
struct Tables<'a> {
    strings: IndexSet<String>,
    mappings: IndexMap<(&'a str, &'a str), Mapping>,
    /// By their frames, outermost first.
    locations: IndexSet<&'a [u32]>,
    functions: IndexSet<(u64, u64)>,
}

impl<'a> Tables<'a> {
    fn text(&mut self, text: &str) -> u64 {
        self.strings.get_index_of(text).unwrap_or_else(|| self.strings.insert_full(text.into()).0)
            as u64
    }

    fn labels(&mut self, group: &Group) -> Vec<Label> {
        let tasks = [("process", "pid", &group.process), ("thread", "tid", &group.thread)];
        let tasks = tasks.into_iter().filter_map(|(name, id, task)| {
            task.as_ref().map(|task| [(name, task.name.to_string()), (id, task.id.to_string())])
        });
        let labels =
            tasks.flatten().chain(group.labels.iter().map(|(key, value)| (key, value.into())));
        labels
            .filter(|label| !label.1.is_empty())
            .map(|(key, value)| Label { key: self.text(key), value: self.text(&value) })
            .collect()
    }

    /// Addresses are the files' own, so each mapping is as if its file had been loaded at 0.
    fn mapping(&mut self, frame: &'a Frame) -> u64 {
        let Some(path) = frame.image.as_deref() else { return 0 };
        let build_id = frame.build_id.as_deref().unwrap_or_default();
        let (id, path_text, id_text) =
            (self.mappings.len() as u64 + 1, self.text(path), self.text(build_id));
        let mapping = self.mappings.entry((path, build_id)).or_insert(Mapping {
            id,
            path: path_text,
            build_id: id_text,
            has_functions: true,
            ..Mapping::default()
        });
        mapping.end = mapping.end.max(frame.address.unwrap_or(0).saturating_add(1));
        mapping.has_lines |= frame.line.is_some();
        (mapping.has_files, mapping.has_inlined_frames) = (mapping.has_lines, mapping.has_lines);
        mapping.id
    }

    fn line(&mut self, frame: &Frame) -> Line {
        let key = (self.text(&frame.name), self.text(frame.file.as_deref().unwrap_or_default()));
        Line {
            function: self.functions.insert_full(key).0 as u64 + 1,
            line: frame.line.unwrap_or(0).into(),
        }
    }
}

/// Writes a profile, best of [`Detail::Address`](pmc_profile::Detail::Address). Each event gives two
/// values: its samples and what they stand for. `event` comes first. `span` is the Unix time of the
/// start, and the length.
pub fn write_pprof(
    profile: &Profile,
    event: &str,
    span: [Duration; 2],
    out: &mut dyn Write,
) -> io::Result<()> {
    let (events, mut tables, mut whole) =
        (super::events(profile, event), Tables::default(), Whole::default());
    tables.text("");
    for (index, event) in events.iter().enumerate() {
        let samples = if index == 0 { "samples".into() } else { format!("samples_{event}") };
        let is_time = event.starts_with("cpu-clock") || event.starts_with("task-clock");
        let weight = if *event == "samples" { "events" } else { event };
        for (name, unit) in
            [(&*samples, "count"), (weight, if is_time { "nanoseconds" } else { "count" })]
        {
            whole.sample_types.push(ValueType { name: tables.text(name), unit: tables.text(unit) });
        }
    }
    whole.default_type = whole.sample_types[0].name;
    [whole.started, whole.duration] = span.map(|time| time.as_nanos() as u64);

    let (frames, mut gzip) =
        (profile.frames(), flate2::write::GzEncoder::new(out, flate2::Compression::fast()));
    // Messages that follow each other are one message, so the samples need not be held.
    for rows in profile.rows().chunks(4096) {
        let sample = |row| {
            let (group, mut values) = (profile.group(row), vec![0; 2 * events.len()]);
            let first = 2 * events.get_index_of(&*group.event).unwrap_or(0);
            (values[first], values[first + 1]) = (row.samples, row.weight.min(i64::MAX as u64));
            let calls =
                profile.frame_indices(row).chunk_by(|_, &inner| frames[inner as usize].is_inlined);
            let locations =
                calls.rev().map(|call| tables.locations.insert_full(call).0 as u64 + 1).collect();
            Sample { locations, values, labels: tables.labels(group) }
        };
        gzip.write_all(
            &Whole { samples: rows.iter().map(sample).collect(), ..Whole::default() }
                .encode_to_vec(),
        )?;
    }
    // pprof takes the first mapping for the main program.
    let mut images: Vec<_> = profile.images().iter().collect();
    images.sort_by_key(|used| std::cmp::Reverse(used.samples));
    let busiest = images.first().map(|used| lossy(&used.image.identity().path));
    frames
        .iter()
        .find(|frame| frame.image.as_deref() == busiest.as_deref())
        .map(|frame| tables.mapping(frame));
    for (call, id) in std::mem::take(&mut tables.locations).into_iter().zip(1..) {
        let outer = &frames[call[0] as usize];
        let lines = call.iter().rev().map(|&frame| tables.line(&frames[frame as usize])).collect();
        whole.locations.push(Location {
            id,
            mapping: tables.mapping(outer),
            address: outer.address.unwrap_or(0),
            lines,
        });
    }
    for used in images {
        let (path, build_id) = (
            lossy(&used.image.identity().path),
            used.image.build_id().map(hex::encode).unwrap_or_default(),
        );
        let mapping = tables.mappings.iter_mut().find(|entry| *entry.0 == (&*path, &*build_id));
        let code = used
            .image
            .file()
            .and_then(|file| file.place_at_bias(0, PageSize::SMALLEST).first().copied());
        if let (Some((_, mapping)), Some(code)) =
            (mapping, code.filter(|_| used.image.identity().origin_symbol.is_empty()))
        {
            (mapping.start, mapping.file_offset) = (code.start.0, code.file_offset.0);
            mapping.end = mapping.end.max(code.start.0.saturating_add(code.length));
        }
    }
    whole.mappings = tables.mappings.into_values().collect();
    whole.functions = tables
        .functions
        .into_iter()
        .zip(1..)
        .map(|((name, file), id)| Function { id, name, file })
        .collect();
    whole.strings = tables.strings.into_iter().collect();
    gzip.write_all(&whole.encode_to_vec())?;
    gzip.finish().map(drop)
}
