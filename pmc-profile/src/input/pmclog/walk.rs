//! Walks the records of one slice, and finds the next true record after damage.

use std::ops::Range;

use pmclog_format::{ErrorKind, Kind, Preamble};

use super::decode::sample_in;
use super::swallowed::swallowed;
use crate::input::outline::Outline;

/// So many records in a row make a place the start of a record.
const RUN_LENGTH: usize = 3;
/// A chain of 512 frames. A longer record may have swallowed others, and damage with them.
const LONGEST_USUAL: usize = 64 + 512 * 8;
/// Enough of a joined log for its container and first record.
const LOG_START_SIZE: usize = 8 << 10;

/// What a walk over a part of a log has found.
#[derive(Debug, Default)]
pub struct Slice {
    /// Where its first record starts, and where the next slice's must.
    pub span: Range<u64>,
    pub outline: Outline,
    pub skipped: Vec<Range<u64>>,
    pub cut_at: Option<u64>,
}

impl Slice {
    pub fn skip(&mut self, gap: Range<u64>) {
        match self.skipped.last_mut() {
            Some(last) if last.end == gap.start => last.end = gap.end,
            _ => self.skipped.push(gap),
        }
    }

    pub fn append(&mut self, next: Self) {
        self.span.end = next.span.end;
        self.outline.append(next.outline);
        for gap in next.skipped {
            self.skip(gap);
        }
        self.cut_at = self.cut_at.or(next.cut_at);
    }
}

/// The walk ran off the bytes that were read.
pub struct NeedsMore;

pub struct Walk<'a> {
    pub preamble: &'a Preamble,
    pub bytes: &'a [u8],
    pub base: u64,
    /// Records that start before this are the slice's.
    pub length: usize,
    /// Whether no more can be had than `bytes`.
    pub is_last: bool,
}

impl Walk<'_> {
    pub(super) fn run(&self, must_guess: bool) -> Result<Slice, NeedsMore> {
        let format = self.preamble.format;
        let offset = |at: usize| self.base + at as u64;
        let first =
            if must_guess { self.find_start(0..self.length)?.unwrap_or(self.length) } else { 0 };
        let (mut at, mut chunk_start) = (first, first);
        let mut slice = Slice::default();
        let mut without_callers = 0;
        // A sample's note belongs to the same chunk as the sample.
        let mut after_note = false;
        while at < self.length || after_note && at < self.bytes.len() {
            let was_after_note = std::mem::take(&mut after_note);
            let next = match format.frame(&self.bytes[at..], offset(at)) {
                Ok(raw) => {
                    let (end, sample) = (at + raw.bytes().len(), sample_in(&raw));
                    if sample.is_none() && self.starts_log(at) {
                        slice.outline.next_log = Some(offset(at));
                        break;
                    }
                    // A record that ends in no header may have a wrong length, or have been cut.
                    let is_plausible = self.is_followed(end)? && end - at <= LONGEST_USUAL;
                    let inside = match is_plausible {
                        true => swallowed(&raw).map(|first| at + first),
                        false => self.find_start(at + 1..end)?,
                    };
                    if inside.is_none() {
                        match sample {
                            Some(sample) => {
                                slice.outline.add_sample(&sample);
                                without_callers += u64::from(raw.kind() == Kind::PcSample);
                            }
                            None => {
                                after_note = raw.is_sample_note() && !was_after_note;
                                slice.outline.add_record(&raw, raw.offset());
                            }
                        }
                        at = end;
                        continue;
                    }
                    inside
                }
                Err(_) if self.starts_log(at) => {
                    slice.outline.next_log = Some(offset(at));
                    break;
                }
                Err(error) if !matches!(error.kind, ErrorKind::Truncated) => {
                    Some(self.find_start(at + 1..self.length)?.unwrap_or(self.length.max(at + 1)))
                }
                Err(_) if !self.is_last => return Err(NeedsMore),
                Err(_) => self.find_start(at + 1..self.bytes.len())?,
            };
            slice.outline.chunks.push(offset(chunk_start)..offset(at));
            match next {
                Some(next) => slice.skip(offset(at)..offset(next)),
                None => slice.cut_at = Some(offset(at)),
            }
            at = next.unwrap_or(self.bytes.len());
            chunk_start = at;
        }
        slice.outline.chunks.push(offset(chunk_start)..offset(at));
        slice.outline.chunks.retain(|chunk| !chunk.is_empty());
        slice.outline.count(Kind::CallChain, slice.outline.samples() - without_callers);
        slice.outline.count(Kind::PcSample, without_callers);
        slice.span = offset(first)..offset(at);
        Ok(slice)
    }

    /// Whether a header, or the end of the log, is at `at`.
    #[inline]
    fn is_followed(&self, at: usize) -> Result<bool, NeedsMore> {
        match self.preamble.format.frame(&self.bytes[at..], 0).map_err(|error| error.kind) {
            Err(ErrorKind::BadHeader(_)) => Ok(false),
            Err(_) if self.bytes.len() - at < 4 && !self.is_last => Err(NeedsMore),
            _ => Ok(true),
        }
    }

    fn find_start(&self, among: Range<usize>) -> Result<Option<usize>, NeedsMore> {
        for at in among {
            if self.starts_records(at)? || self.starts_log(at) {
                return Ok(Some(at));
            }
        }
        Ok(None)
    }

    fn starts_records(&self, mut at: usize) -> Result<bool, NeedsMore> {
        for index in 0..RUN_LENGTH {
            match self.preamble.format.frame(&self.bytes[at..], 0).map_err(|error| error.kind) {
                Ok(raw) if index == 0 && matches!(raw.kind(), Kind::Unknown(_)) => {
                    return Ok(false);
                }
                Ok(raw) => at += raw.bytes().len(),
                Err(ErrorKind::Truncated) if !self.is_last => return Err(NeedsMore),
                // One header that happens to fit before the end is no proof.
                Err(ErrorKind::Truncated) => {
                    return Ok(index > 1 || index > 0 && at == self.bytes.len());
                }
                Err(_) => return Ok(false),
            }
        }
        Ok(true)
    }

    /// Whether a log other than this one begins at `at`.
    fn starts_log(&self, at: usize) -> bool {
        let rest = &self.bytes[at..self.bytes.len().min(at + LOG_START_SIZE)];
        let may_start = matches!(
            rest,
            [_, 0, 2 | 3, 0xee, ..]
                | [0xee, 2 | 3, 0, ..]
                | [b'L', b'C', b'M', b'P', ..]
                | [b'P', b'M', b'C', b'L', ..]
        );
        may_start
            && self.base + at as u64 > self.preamble.records_start
            && Preamble::detect(rest).is_ok()
    }
}
