//! Walks the records of a perf.data file.

use std::io::{self, Read};
use std::ops::Range;

use perf_format::{Order, Raw};

use crate::error::{Cause, Warning};
use crate::input::file::LogFile;
use crate::input::window::Window;

/// Small enough to stay in a core's cache, and larger than any record.
const WINDOW_SIZE: u64 = 256 << 10;

pub fn read_range(file: &LogFile, range: Range<u64>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.reader_from(range.start).take(range.end - range.start).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Where the record after `raw`, which lies at `offset`, starts.
fn offset_after(raw: &Raw<'_>, offset: u64) -> u64 {
    (offset + raw.size() as u64).saturating_add(raw.attached_size())
}

/// The whole records in `bytes`, which start at `start` in their file, each with its offset.
pub fn records_in(bytes: &[u8], start: u64, order: Order) -> impl Iterator<Item = (u64, Raw<'_>)> {
    let mut next = start;
    std::iter::from_fn(move || {
        let raw = Raw::frame(bytes.get(usize::try_from(next - start).ok()?..)?, order)?;
        let offset = next;
        next = offset_after(&raw, offset);
        Some((offset, raw))
    })
}

/// Visits the records in `range`, up to the first that is cut or damaged.
pub fn for_each_record(
    file: &LogFile,
    (range, order): (Range<u64>, Order),
    mut visit: impl FnMut(u64, Raw<'_>) -> Result<(), Cause>,
) -> Result<Option<Warning>, Cause> {
    let (mut window, mut next) = (Window::default(), range.start);
    let end = range.end.min(file.size());
    while next < range.end {
        let (start, length) = (next, end.saturating_sub(next).min(WINDOW_SIZE));
        let bytes = window.read(file, start, length as usize).map_err(|error| error.cause)?;
        for (offset, raw) in records_in(bytes, start, order) {
            visit(offset, raw)?;
            next = offset_after(&raw, offset);
            if next > end {
                return Ok(Some(Warning::CutShort(offset)));
            }
        }
        // With `2>&1`, perf's last words follow what it wrote to a pipe.
        if next == start && bytes.starts_with(b"[ perf record: ") {
            break;
        } else if next == start {
            let is_damaged = Raw::stated_size(bytes, order).is_some_and(|size| size < 8);
            return Ok(Some(match is_damaged {
                true => Warning::Skipped(start..end),
                false => Warning::CutShort(start),
            }));
        }
        file.progress.advance(next - start);
    }
    Ok(None)
}
