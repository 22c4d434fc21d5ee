//! What a perf.data file says of its events and its machine, in a file's header or in a pipe's records.

use std::ops::Range;

use foldhash::HashMap;
use pmclog_format::extension::Capture;

use super::file::{Fields, Record, for_each_record, kind, read_range};
use crate::error::{Cause, Warning};
use crate::input::file::LogFile;
use crate::limits;

const FILE_HEADER_SIZE: u64 = 104;
const PIPE_HEADER_SIZE: u64 = 16;
const CLOCK_MONOTONIC: u32 = 1;
const MAX_SECTION: u64 = 64 << 20;

/// The bits of `sample_type`.
pub mod has {
    pub const IP: u64 = 1;
    pub const TID: u64 = 1 << 1;
    pub const TIME: u64 = 1 << 2;
    pub const ADDR: u64 = 1 << 3;
    pub const READ: u64 = 1 << 4;
    pub const CALLCHAIN: u64 = 1 << 5;
    pub const ID: u64 = 1 << 6;
    pub const CPU: u64 = 1 << 7;
    pub const PERIOD: u64 = 1 << 8;
    pub const STREAM_ID: u64 = 1 << 9;
    pub const STACK_USER: u64 = 1 << 13;
    pub const IDENTIFIER: u64 = 1 << 16;
}

#[derive(Clone, Debug, Default)]
pub struct Event {
    pub name: String,
    /// Its PMU and `config`.
    pub source: (u32, u64),
    /// The period, or the frequency.
    pub rate: u64,
    pub has_frequency: bool,
    pub user_only: bool,
    pub fields: u64,
    read_format: u64,
    marks_every_record: bool,
    has_samples: bool,
}

/// The fields that samples begin with and other records end with.
#[derive(Clone, Copy, Debug, Default)]
pub struct Origin {
    pub event: usize,
    pub pid: i32,
    pub tid: u32,
    pub time: u64,
    pub cpu: u32,
    pub address: u64,
    pub period: u64,
}

#[derive(Debug, Default)]
pub struct Header {
    pub data: Range<u64>,
    pub events: Vec<Event>,
    pub capture: Capture,
    pub build_ids: HashMap<Vec<u8>, Vec<u8>>,
    pub first_time: u64,
    /// Whether its stamps are of the clock that jitdumps use.
    pub is_monotonic: bool,
    event_of: HashMap<u64, usize>,
}

pub fn is_perf_data(prefix: &[u8]) -> bool {
    prefix.starts_with(b"PERFILE2") || prefix.starts_with(b"2ELIFREP")
}

impl Header {
    pub fn read(file: &LogFile) -> Result<(Self, Option<Warning>), Cause> {
        let start = read_range(file, 0, FILE_HEADER_SIZE)?;
        let mut fields = Fields(&start);
        if fields.bytes(8) != b"PERFILE2" {
            return Err(Cause::BigEndianPerf);
        }
        let mut header = Self { data: PIPE_HEADER_SIZE..file.size(), ..Self::default() };
        if fields.u64() != PIPE_HEADER_SIZE {
            header.read_sections(file, fields)?;
        }
        let (data, mut first_time) = (header.data.clone(), u64::MAX);
        let warning = for_each_record(file, &data, |mut record| {
            match record.kind {
                kind::ATTR => {
                    let size = Fields(record.fields.0.get(4..).unwrap_or_default()).u32();
                    header.add_event(Fields(record.fields.bytes(size.into())), record.fields.0)?;
                }
                kind::BUILD_ID => header.add_build_id(record.flags, record.fields),
                kind::FEATURE => header.add_feature(record.fields.u64(), record.fields),
                kind if kind::COMPRESSED.contains(&kind) => {
                    return Err(Cause::CompressedPerf);
                }
                kind if kind >= kind::ATTR => {}
                kind => {
                    if let Some(origin) = header.origin(&mut record) {
                        header.events[origin.event].has_samples |= kind == kind::SAMPLE;
                        first_time = first_time.min(origin.time.wrapping_sub(1));
                    }
                }
            }
            Ok(())
        })?;
        // What perf made up for processes that ran before has the time 0, which does not count.
        header.first_time = first_time.wrapping_add(1);
        if header.events.is_empty() {
            return Err(Cause::PerfWithoutEvents);
        }
        Ok((header, warning))
    }

    fn read_sections(&mut self, file: &LogFile, mut fields: Fields<'_>) -> Result<(), Cause> {
        let section =
            |fields: &mut Fields<'_>| read_range(file, fields.u64(), fields.u64().min(MAX_SECTION));
        let entry_size = fields.u64().clamp(32, MAX_SECTION) as usize;
        for entry in section(&mut fields)?.chunks_exact(entry_size) {
            let (attributes, ids) = entry.split_at(entry_size - 16);
            self.add_event(Fields(attributes), &section(&mut Fields(ids))?)?;
        }
        let (start, size) = (fields.u64(), fields.u64());
        // perf writes the size and the features last, so a killed one leaves neither.
        self.data = start..if size == 0 { file.size() } else { start.saturating_add(size) };
        fields.bytes(16);
        let features = fields.u64();
        let table = read_range(file, self.data.end, 16 * 64)?;
        for (feature, place) in
            (0..=12).filter(|bit| features >> bit & 1 != 0).zip(table.chunks(16))
        {
            self.add_feature(feature, Fields(&section(&mut Fields(place))?));
        }
        Ok(())
    }

    fn add_event(&mut self, mut attributes: Fields<'_>, ids: &[u8]) -> Result<(), Cause> {
        let (source, _, config) = (attributes.u32(), attributes.u32(), attributes.u64());
        let [rate, fields, read_format, flags] = std::array::from_fn(|_| attributes.u64());
        let ids = ids
            .as_chunks()
            .0
            .iter()
            .take(1 << 16)
            .map(|&id| (u64::from_le_bytes(id), self.events.len()));
        self.event_of.extend(ids);
        let [user_only, has_frequency, marks_every_record] =
            [5, 10, 18].map(|bit| flags >> bit & 1 != 0);
        let uses_clock = flags >> 25 & 1 != 0;
        attributes.bytes(44);
        self.is_monotonic = uses_clock && attributes.u32() == CLOCK_MONOTONIC;
        let name = format!("type{source}-{config:#x}");
        self.events.push(Event {
            name,
            source: (source, config),
            rate,
            has_frequency,
            user_only,
            fields,
            read_format,
            marks_every_record,
            has_samples: false,
        });
        limits::PERF_EVENTS.check(self.events.len() as u64)
    }

    fn add_feature(&mut self, feature: u64, mut fields: Fields<'_>) {
        match feature {
            2 => {
                while fields.0.len() > 8 {
                    let rest = (fields.u64() >> 32) as u32;
                    self.add_build_id(
                        rest as u16,
                        Fields(fields.bytes(u64::from(rest >> 16).saturating_sub(8))),
                    );
                }
            }
            3 => self.capture.host = fields.counted_text(),
            4 => self.capture.release = fields.counted_text(),
            5 => self.capture.recorder = format!("perf {}", fields.counted_text()),
            6 => self.capture.machine = fields.counted_text(),
            11 => {
                self.capture.command =
                    (0..fields.u32().min(64)).map(|_| fields.counted_text()).collect()
            }
            12 => {
                let (count, attributes_size) = (fields.u32(), fields.u32());
                for event in self.events.iter_mut().take(count as usize) {
                    fields.bytes(attributes_size.into());
                    let ids = fields.u32();
                    event.name = fields.counted_text();
                    fields.bytes(8 * u64::from(ids));
                }
            }
            _ => {}
        }
    }

    fn add_build_id(&mut self, flags: u16, mut fields: Fields<'_>) {
        let (_, id) = (fields.pid(), fields.bytes(24));
        let length = id.get(20).filter(|_| flags >> 15 != 0).map_or(20, |&length| length.min(20));
        self.build_ids.insert(fields.text().into(), Fields(id).bytes(length.into()).into());
    }

    pub fn has_stack_copies(&self) -> bool {
        self.events.iter().any(|event| event.fields & has::STACK_USER != 0)
    }

    pub fn lacks_cpus(&self) -> bool {
        self.events.iter().any(|event| event.has_samples && event.fields & has::CPU == 0)
    }

    /// Takes those fields from a record of the kernel. A sample is left at its call chain.
    pub fn origin(&self, record: &mut Record<'_>) -> Option<Origin> {
        let (is_sample, bytes) = (record.kind == kind::SAMPLE, record.fields.0);
        let first = self.events.first()?;
        let size = |event: &Event, fields: u64| 8 * (event.fields & fields).count_ones() as usize;
        // perf makes the id's place the same for all events.
        let id_at = match (is_sample, first.fields & has::IDENTIFIER != 0) {
            (true, true) => Some(0),
            (true, false) => Some(size(first, has::IP | has::TID | has::TIME | has::ADDR)),
            (false, true) => bytes.len().checked_sub(8),
            (false, false) => {
                bytes.len().checked_sub(size(first, has::ID | has::STREAM_ID | has::CPU))
            }
        };
        let id = id_at
            .and_then(|at| bytes.get(at..))
            .filter(|_| first.fields & (has::ID | has::IDENTIFIER) != 0);
        let index = id.and_then(|id| self.event_of.get(&Fields(id).u64())).copied().unwrap_or(0);
        let event = &self.events[index];

        let common = has::TID | has::TIME | has::ID | has::STREAM_ID | has::CPU;
        let (mut fields, present) = match (is_sample, event.marks_every_record) {
            (true, _) => (record.fields, event.fields),
            (false, true) => {
                let start = bytes.len().saturating_sub(size(event, common | has::IDENTIFIER));
                (Fields(&bytes[start..]), event.fields & common)
            }
            (false, false) => return Some(Origin { event: index, ..Origin::default() }),
        };
        let order = [
            has::IDENTIFIER,
            has::IP,
            has::TID,
            has::TIME,
            has::ADDR,
            has::ID,
            has::STREAM_ID,
            has::CPU,
            has::PERIOD,
        ];
        let [_, address, task, time, _, _, _, cpu, period] =
            order.map(|field| if present & field != 0 { fields.u64() } else { 0 });
        let (pid, tid) = (task as i32, (task >> 32) as u32);
        let origin = Origin { event: index, pid, tid, time, cpu: cpu as u32, address, period };
        if present & has::READ != 0 {
            let count = |bits: u64| u64::from((event.read_format & bits).count_ones());
            let values = if count(0x8) == 1 { fields.u64().min(1 << 16) } else { 1 };
            fields.bytes(8 * (count(0x3) + values * (1 + count(0x14))));
        }
        if is_sample {
            record.fields = fields;
        }
        Some(origin)
    }
}
