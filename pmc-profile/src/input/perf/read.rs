//! Goes through a perf.data file, to outline it or to write it as a log.

use std::fs::File;
use std::io::{BufWriter, Seek, Write};

use pmc_image::Search;
use pmclog_format::extension::{Extension, SampleNote, SampleWord};
use pmclog_format::{Body, CallChain, Format, Kind, Preamble, Record, Records};

use super::changes::Changes;
use super::file::{for_each_record, kind};
use super::header::Header;
use super::samples::{is_address, sample};
use crate::error::Cause;
use crate::input::file::{LogFile, no_room};
use crate::input::outline::Outline;
use crate::input::sample::{RawSample, StackEnd};
use crate::limits;

const CHUNK_SIZE: u64 = 256 << 10;

enum Item<'a> {
    /// Records of a log that say the same as the record at this offset.
    Records(&'a [u8], u64),
    /// A sample, and where its record ends.
    Sample(RawSample<'a>, u64),
}

fn read(
    file: &LogFile,
    header: &Header,
    search: &Search,
    mut visit: impl FnMut(Item<'_>, Format) -> Result<(), Cause>,
) -> Result<(), Cause> {
    let mut changes = Changes::start(header)?;
    let format = changes.format;
    visit(Item::Records(&changes.take(), 0), format)?;
    for_each_record(file, &header.data, |mut record| {
        let origin = (record.kind < kind::ATTR).then(|| header.origin(&mut record)).flatten();
        let Some(origin) = origin else { return Ok(()) };
        if record.kind == kind::SAMPLE {
            let sample = sample(header, &origin, &record);
            changes.note_sample(&sample);
            return visit(Item::Sample(sample, record.attached.start), format);
        }
        changes.add(&record, origin.time)?;
        limits::IMAGES.check(changes.image_count())?;
        visit(Item::Records(&changes.take(), record.offset), format)
    })?;
    changes.finish(search)?;
    visit(Item::Records(&changes.take(), file.size()), format)
}

/// Also gives the start of the log in whose records the outline speaks.
pub fn outline(
    file: &LogFile,
    header: &Header,
    search: &Search,
) -> Result<(Outline, Preamble), Cause> {
    let mut outline = Outline::default();
    let mut preamble = None;
    read(file, header, search, |item, format| {
        match item {
            Item::Records(bytes, offset) => {
                preamble.get_or_insert_with(|| Preamble::detect(bytes));
                for raw in Records::new(format, bytes, 0).flatten() {
                    outline.add_record(&raw, offset);
                }
                return outline.check_limits();
            }
            Item::Sample(sample, end) => {
                outline.add_sample(&sample);
                match outline.chunks.last_mut() {
                    Some(last) if end - last.start <= CHUNK_SIZE => last.end = end,
                    _ => outline.chunks.push(sample.offset..end),
                }
            }
        }
        Ok(())
    })?;
    outline.count(Kind::CallChain, outline.samples());
    let preamble = preamble.unwrap_or_else(|| Preamble::detect(&[]));
    Ok((outline, preamble.map_err(|error| error.kind)?))
}

/// Writes it as a log, into a temporary file.
pub fn to_pmclog(file: &LogFile, header: &Header, search: &Search) -> Result<File, Cause> {
    let mut log = tempfile::tempfile().map_err(no_room)?;
    let mut out = BufWriter::with_capacity(CHUNK_SIZE as usize, &log);
    let mut bytes = Vec::new();
    read(file, header, search, |item, format| {
        bytes.clear();
        match item {
            Item::Records(records, _) => bytes.extend_from_slice(records),
            Item::Sample(sample, _) => encode(&sample, format, &mut bytes)?,
        }
        Ok(out.write_all(&bytes).map_err(no_room)?)
    })?;
    out.flush().map_err(no_room)?;
    drop(out);
    log.rewind()?;
    Ok(log)
}

fn encode(sample: &RawSample<'_>, format: Format, out: &mut Vec<u8>) -> std::io::Result<()> {
    let RawSample { stamp, pid, tid, cpu, counter, period, is_user_mode, .. } = *sample;
    if period > SampleWord::MAX_PERIOD {
        let mut note = SampleNote::default();
        note.period = period;
        Extension::SampleNote(note).encode(stamp, format, out)?;
    }
    let callers = sample.callers.iter().filter(|&entry| is_address(entry));
    let frames: Vec<_> = sample.leaf.into_iter().chain(callers).collect();
    let chain = CallChain::new(pid, tid, counter, cpu, is_user_mode, &frames);
    let mut record = Record::new(stamp, Body::CallChain(chain));
    record.spare = SampleWord::new(period, sample.end == StackEnd::Cut).0;
    record.encode(format, out)
}
