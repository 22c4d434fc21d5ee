//! The records of a perf.data file, and the fields in them.

use std::io::{self, BufReader, Read};
use std::ops::Range;

use crate::error::{Cause, Warning};
use crate::input::file::LogFile;
use crate::lossy::text;

pub mod kind {
    pub const MMAP: u32 = 1;
    pub const LOST: u32 = 2;
    pub const COMM: u32 = 3;
    pub const THROTTLE: u32 = 5;
    pub const FORK: u32 = 7;
    pub const SAMPLE: u32 = 9;
    pub const MMAP2: u32 = 10;
    pub const ITRACE_START: u32 = 12;
    pub const SWITCH: u32 = 14;
    pub const SWITCH_CPU_WIDE: u32 = 15;
    pub const KSYMBOL: u32 = 17;
    /// From here on they are perf's own, and not the kernel's.
    pub const ATTR: u32 = 64;
    pub const TRACING_DATA: u32 = 66;
    pub const BUILD_ID: u32 = 67;
    pub const AUXTRACE_INFO: u32 = 70;
    pub const AUXTRACE: u32 = 71;
    pub const FEATURE: u32 = 80;
    pub const COMPRESSED: [u32; 2] = [81, 83];
}

/// Little-endian fields, taken from the front. Those that are missing read as zero.
#[derive(Clone, Copy, Debug)]
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    pub fn bytes(&mut self, length: u64) -> &'a [u8] {
        let taken;
        (taken, self.0) = self.0.split_at(length.min(self.0.len() as u64) as usize);
        taken
    }

    pub fn u32(&mut self) -> u32 {
        self.bytes(4).try_into().map_or(0, u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> u64 {
        self.bytes(8).try_into().map_or(0, u64::from_le_bytes)
    }

    pub fn pid(&mut self) -> i32 {
        self.u32().cast_signed()
    }

    pub fn text(&self) -> &'a [u8] {
        self.0.split(|&byte| byte == 0).next().unwrap_or_default()
    }

    /// Text behind its length.
    pub fn counted_text(&mut self) -> String {
        let length = self.u32();
        text(Fields(self.bytes(length.into())).text())
    }
}

pub struct Record<'a> {
    pub offset: u64,
    pub kind: u32,
    pub flags: u16,
    pub fields: Fields<'a>,
    /// Where the data lies that follows some kinds.
    pub attached: Range<u64>,
}

pub fn read_range(file: &LogFile, offset: u64, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.reader_from(offset).take(length).read_to_end(&mut bytes).map(|_| bytes)
}

/// The bytes that follow a record without being part of it.
fn attached_size(kind: u32, body: &[u8]) -> u64 {
    match kind {
        kind::AUXTRACE => Fields(body).u64(),
        kind::TRACING_DATA => Fields(body).u32().into(),
        _ => 0,
    }
}

/// The records in `bytes`, which start at `offset` in their file.
pub fn records_in(bytes: &[u8], offset: u64) -> impl Iterator<Item = Record<'_>> {
    let mut rest = Fields(bytes);
    std::iter::from_fn(move || {
        let start = offset + (bytes.len() - rest.0.len()) as u64;
        let (kind, word) = (rest.u32(), rest.u32());
        let body = rest.bytes(u64::from(word >> 16).checked_sub(8)?);
        let end = start + 8 + body.len() as u64;
        let attached = end..end + rest.bytes(attached_size(kind, body)).len() as u64;
        Some(Record { offset: start, kind, flags: word as u16, fields: Fields(body), attached })
    })
}

/// Visits the records in `range`, up to the first that is cut or damaged.
pub fn for_each_record(
    file: &LogFile,
    range: &Range<u64>,
    mut visit: impl FnMut(Record<'_>) -> Result<(), Cause>,
) -> Result<Option<Warning>, Cause> {
    let mut reader = BufReader::with_capacity(256 << 10, file.reader_from(range.start));
    let (mut offset, mut body, end) = (range.start, Vec::new(), range.end.min(file.size()));
    file.begin_pass();
    while offset < range.end {
        let mut header = [0; 8];
        if end.saturating_sub(offset) < 8 {
            return Ok(Some(Warning::CutShort(offset)));
        }
        reader.read_exact(&mut header)?;
        let mut header = Fields(&header);
        let (kind, rest) = (header.u32(), header.u32());
        let length = u64::from(rest >> 16);
        match length {
            ..8 => return Ok(Some(Warning::Skipped(offset..end))),
            _ if length > end - offset => return Ok(Some(Warning::CutShort(offset))),
            _ => body.resize(length as usize - 8, 0),
        }
        reader.read_exact(&mut body)?;
        let attached = attached_size(kind, &body);
        let next = (offset + length).saturating_add(attached);
        visit(Record {
            offset,
            kind,
            flags: rest as u16,
            fields: Fields(&body),
            attached: offset + length..next.min(end),
        })?;
        if next > end {
            return Ok(Some(Warning::CutShort(offset)));
        } else if attached > 0 {
            reader = BufReader::new(file.reader_from(next));
        }
        file.progress.advance(next - offset);
        offset = next;
    }
    Ok(None)
}
