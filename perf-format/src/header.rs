//! What a perf.data file says of its events and its machine: in a file's header, or in a pipe's records.

use std::io;
use std::ops::Range;

use foldhash::HashMap;

use crate::attributes::Attributes;
use crate::features::{self, Features};
use crate::fields::{Fields, Order, Words};
use crate::record::{Raw, kind};

const FILE_HEADER_SIZE: u64 = 104;
const PIPE_HEADER_SIZE: u64 = 16;
const MAX_SECTION: u64 = 64 << 20;
const MAX_EVENTS: u64 = 4096;
const MAX_COUNTERS: u64 = 1 << 23;
const TRACEPOINT: u32 = 2;

/// Why a header cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Reading failed.
    #[error(transparent)]
    Read(#[from] io::Error),
    /// It describes no event.
    #[error("the header of this perf.data is cut or damaged; copy or record it again")]
    Damaged,
    /// It has more than so many of something.
    #[error("refused: it has more than {0} {1}")]
    Limit(u64, &'static str),
}

/// An event, which has a counter for each CPU or thread.
#[derive(Clone, Debug)]
pub struct Event {
    /// What the user called it, or else its standard name.
    pub name: String,
    /// Its settings.
    pub attributes: Attributes,
}

/// All of a perf.data file but the kernel's records.
#[derive(Debug, Default)]
pub struct Header {
    /// The order of its numbers.
    pub order: Order,
    /// Where its records lie.
    pub records: Range<u64>,
    /// Whether perf was killed, or still runs.
    pub is_unfinished: bool,
    /// Whether the file ends before the last of its features does.
    pub lacks_features: bool,
    /// Its events.
    pub events: Vec<Event>,
    /// The rest.
    pub features: Features,
    /// By the ids of their counters.
    event_of: HashMap<u64, usize>,
    id_count: u64,
}

/// Whether a file that starts with `prefix` is one.
pub fn is_perf_data(prefix: &[u8]) -> bool {
    prefix.starts_with(b"PERFILE2") || prefix.starts_with(b"2ELIFREP")
}

/// Gives the bytes in a range of a file, or fewer at its end.
type Read<'a> = &'a dyn Fn(Range<u64>) -> io::Result<Vec<u8>>;

impl Header {
    /// Reads that of a file of `size` bytes. A pipe's follows, through [`Self::learn`].
    pub fn read(size: u64, read: Read<'_>) -> Result<Self, Error> {
        let start = read(0..FILE_HEADER_SIZE)?;
        let order = if start.starts_with(b"PERF") { Order::Little } else { Order::Big };
        let words = Fields { rest: &start, order }.into_words();
        let word = |index| words.get(index).ok_or(Error::Damaged);
        let mut header = Self { order, records: PIPE_HEADER_SIZE..size, ..Self::default() };
        if word(1)? == PIPE_HEADER_SIZE {
            return Ok(header);
        }
        let entry_size = word(2)?.clamp(64, MAX_SECTION) as usize;
        for entry in section(word(3)?, word(4)?, read)?.chunks_exact(entry_size) {
            let (attributes, place) = entry.split_at(entry_size - 16);
            let ids = header.section_at(place, read)?;
            header.add_event(attributes, header.fields(&ids).into_words())?;
        }
        for entry in section(word(7)?, word(8)?, read)?.chunks_exact(72).take(MAX_EVENTS as usize) {
            header.name_tracepoint(header.fields(entry));
        }
        // perf writes the size and the features last.
        let (first, length) = (word(5)?, word(6)?);
        header.is_unfinished = length == 0;
        header.records = first..if length == 0 { size } else { first.saturating_add(length) };
        if !header.is_unfinished {
            header.read_features(word(9)?, size, read)?;
        }
        Ok(header)
    }

    fn fields<'a>(&self, rest: &'a [u8]) -> Fields<'a> {
        Fields { rest, order: self.order }
    }

    /// The section whose offset and size are in `place`.
    fn section_at(&self, place: &[u8], read: Read<'_>) -> Result<Vec<u8>, Error> {
        let words = self.fields(place).into_words();
        let (start, size) = words.get(0).zip(words.get(1)).ok_or(Error::Damaged)?;
        Ok(section(start, size, read)?)
    }

    fn read_features(&mut self, mut bits: u64, size: u64, read: Read<'_>) -> Result<(), Error> {
        // The bits are in C longs, which on a 32-bit machine are halves. Every file names its host.
        if self.order == Order::Big && bits >> features::HOST & 1 == 0 {
            bits = bits.rotate_left(32);
        }
        let table = section(self.records.end, 16 * 64, read)?;
        let present = (0..64).filter(|bit| bits >> bit & 1 != 0).zip(table.chunks_exact(16));
        self.lacks_features = table.len() / 16 < bits.count_ones() as usize;
        for (feature, place) in present {
            let words = self.fields(place).into_words();
            let end =
                words.get(0).zip(words.get(1)).and_then(|(start, own)| start.checked_add(own));
            if end.is_none_or(|end| end > size) {
                self.lacks_features = true;
                continue;
            }
            if feature == features::EVENT_NAMES || features::KNOWN.contains(&feature) {
                let bytes = self.section_at(place, read)?;
                self.add_feature(feature, self.fields(&bytes));
            }
        }
        Ok(())
    }

    /// Takes one of perf's own records.
    pub fn learn(&mut self, raw: &Raw<'_>) -> Result<(), Error> {
        let mut body = raw.body;
        match raw.kind {
            kind::ATTR => {
                let size = { body }.part(8).and_then(|mut start| start.u32().and(start.u32()));
                let attributes = size.and_then(|size| body.part(size.into()));
                return self.add_event(attributes.ok_or(Error::Damaged)?.rest, body.into_words());
            }
            kind::EVENT_TYPE => self.name_tracepoint(body),
            kind::BUILD_ID => self.features.add_build_id(raw),
            kind::FEATURE => body.u64().and_then(|feature| self.add_feature(feature, body)),
            kind::EVENT_UPDATE => self.update_event(body),
            kind::THREAD_MAP => body.words(2).map(|words| {
                self.features.follows_all = words.get(1).map(|pid| pid as i32 == -1);
            }),
            _ => None,
        };
        Ok(())
    }

    fn add_event(&mut self, attributes: &[u8], ids: Words<'_>) -> Result<(), Error> {
        self.id_count += ids.len() as u64;
        if self.events.len() as u64 == MAX_EVENTS {
            return Err(Error::Limit(MAX_EVENTS, "events"));
        } else if self.id_count > MAX_COUNTERS {
            return Err(Error::Limit(MAX_COUNTERS, "counters"));
        }
        let attributes = Attributes::parse(attributes, self.order).ok_or(Error::Damaged)?;
        self.event_of.extend(ids.iter().map(|id| (id, self.events.len())));
        self.events.push(Event { name: attributes.standard_name(), attributes });
        Ok(())
    }

    fn add_feature(&mut self, feature: u64, mut fields: Fields<'_>) -> Option<()> {
        if feature != features::EVENT_NAMES {
            return self.features.add(feature, fields);
        }
        let (count, attributes_size) = (fields.u32()?, fields.u32()?);
        for position in 0..self.events.len().min(count as usize) {
            fields.part(attributes_size.into())?;
            let (id_count, name) = (fields.u32()?, fields.counted_text()?);
            let id = fields.words(id_count.into())?.get(0);
            let index = id.and_then(|id| self.event_with_id(id)).unwrap_or(position);
            self.rename(index, name);
        }
        Some(())
    }

    fn update_event(&mut self, mut fields: Fields<'_>) -> Option<()> {
        const NAME: u64 = 2;
        let (what, id) = (fields.u64()?, fields.u64()?);
        let index = self.event_with_id(id).filter(|_| what == NAME)?;
        self.rename(index, String::from_utf8_lossy(fields.text()).into());
        Some(())
    }

    /// Before Linux 3.11, this was all that named a tracepoint.
    fn name_tracepoint(&mut self, mut fields: Fields<'_>) -> Option<()> {
        let source = (TRACEPOINT, fields.u64()?);
        let is_it = |event: &Event| (event.attributes.pmu, event.attributes.config) == source;
        let index = self.events.iter().position(is_it)?;
        self.rename(index, String::from_utf8_lossy(fields.text()).into());
        Some(())
    }

    fn rename(&mut self, index: usize, name: String) {
        if !name.is_empty() {
            self.events[index].name = name;
        }
    }

    /// The position of the event that has a counter with this id.
    #[inline]
    pub fn event_with_id(&self, id: u64) -> Option<usize> {
        self.event_of.get(&id).copied()
    }

    /// The position of the event whose layout one of the kernel's records has.
    #[inline]
    pub fn event_of(&self, raw: &Raw<'_>) -> Option<usize> {
        match self.events.first()?.attributes.layout.id(raw) {
            // What perf made up has the id 0.
            Some(id @ 1..) if self.events.len() > 1 => {
                self.event_with_id(id).or((raw.kind != kind::SAMPLE).then_some(0))
            }
            _ => Some(0),
        }
    }

    /// Whether whole CPUs were sampled, and not some processes, if the file tells.
    pub fn is_system_wide(&self) -> Option<bool> {
        let follows_command = self.events.iter().any(|event| event.attributes.starts_at_exec);
        (self.features.follows_all)
            .or(follows_command.then_some(false))
            .or_else(|| self.features.asks_for_cpus())
    }
}

fn section(start: u64, size: u64, read: Read<'_>) -> io::Result<Vec<u8>> {
    read(start..start.saturating_add(size.min(MAX_SECTION)))
}
