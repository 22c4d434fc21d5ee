//! The first pass over a log.
//!
//! The log is cut into slices that are scanned at once. Each guesses where its first record
//! starts. A guess holds only if the slice before it ends there; otherwise that slice is redone,
//! so the result is always that of one walk from the start.

use std::ops::Range;

use pmclog_format::{Kind, Preamble};
use rayon::prelude::*;

use super::walk::{Slice, Walk};
use crate::error::{Error, Warning};
use crate::input::file::LogFile;
use crate::input::outline::Outline;
use crate::input::window::Window;

/// Small enough to stay in a core's cache between the read and the walk.
const SLICE: u64 = 256 << 10;
/// What is read beyond a slice: enough for real records, and then enough for any.
const OVERLAPS: [usize; 2] = [9 << 10, 320 << 10];
/// The most slices that are scanned before their results are joined.
const MAX_WAVE: usize = 512;
const MAX_SKIP_WARNINGS: usize = 20;
/// More records than these are kept only once the whole log is known to be within the limits.
const UNCHECKED_BYTES: u64 = 256 << 20;

pub fn scan(log: &LogFile, preamble: &Preamble) -> Result<Outline, Error> {
    let mut whole = scan_keeping(log, preamble, UNCHECKED_BYTES)?;
    if whole.outline.drop_records_over(UNCHECKED_BYTES) {
        whole = scan_keeping(log, preamble, u64::MAX)?;
    }
    whole.outline.warnings = warnings(&whole);
    Ok(whole.outline)
}

fn scan_keeping(log: &LogFile, preamble: &Preamble, most_bytes: u64) -> Result<Slice, Error> {
    let first = preamble.records_start;
    let count = (log.size() - first).div_ceil(SLICE) as usize;
    let bound = |index: usize| log.size().min(first + index as u64 * SLICE);
    let mut whole = Slice { span: first..first, ..Slice::default() };
    let mut window = Window::default();
    let mut is_lost = false;
    let mut wave = 0..0;
    log.begin_pass();
    // Growing waves keep the work that is wasted, if another log begins, below the useful work.
    while wave.end < count {
        wave = wave.end..count.min(wave.end + wave.end.clamp(2, MAX_WAVE));
        let guess = |window: &mut Window, index| {
            log.progress.advance(SLICE);
            scan_slice(log, preamble, window, bound(index)..bound(index + 1), index > 0)
        };
        let guessed: Result<Vec<_>, _> =
            wave.clone().into_par_iter().map_init(Window::default, guess).collect();
        for (index, mut slice) in wave.clone().zip(guessed?) {
            let (position, end) = (whole.span.end, bound(index + 1));
            if position >= end {
                continue;
            }
            if is_lost {
                // The search for a record goes on where it stopped, which is what the guess did.
                whole.skip(position..slice.span.start);
            } else if slice.span.start != position {
                slice = scan_slice(log, preamble, &mut window, position..end, false)?;
            }
            let last_gap = slice.skipped.last();
            is_lost = last_gap.map_or(slice.span.is_empty(), |gap| gap.end == slice.span.end);
            whole.append(slice);
            whole.outline.check_limits().map_err(|cause| Error::new(log.name(), cause))?;
            whole.outline.drop_records_over(most_bytes);
            if whole.outline.next_log.is_some() {
                return Ok(whole);
            }
        }
    }
    Ok(whole)
}

fn scan_slice(
    log: &LogFile,
    preamble: &Preamble,
    window: &mut Window,
    bounds: Range<u64>,
    must_guess: bool,
) -> Result<Slice, Error> {
    let length = (bounds.end - bounds.start) as usize;
    for overlap in OVERLAPS {
        let bytes = window.read(log, bounds.start, length + overlap)?;
        let is_last = bytes.len() < length + overlap || overlap == OVERLAPS[1];
        let walk =
            Walk { preamble, bytes, base: bounds.start, length: length.min(bytes.len()), is_last };
        if let Ok(slice) = walk.run(must_guess) {
            return Ok(slice);
        }
    }
    Ok(Slice::default())
}

fn warnings(whole: &Slice) -> Vec<Warning> {
    let (listed, rest) = whole.skipped.split_at(whole.skipped.len().min(MAX_SKIP_WARNINGS));
    let mut warnings: Vec<_> = listed.iter().cloned().map(Warning::Skipped).collect();
    let more = rest.iter().map(|gap| gap.end - gap.start).sum();
    if more > 0 {
        warnings.push(Warning::SkippedMore(rest.len() as u64, more));
    }
    warnings.extend(whole.cut_at.map(Warning::CutShort));
    let (mut first_unknown, mut unknown) = (None, 0);
    for (kind, count) in &whole.outline.kinds {
        if let Kind::Unknown(number) = *kind {
            first_unknown.get_or_insert(number);
            unknown += count;
        }
    }
    warnings.extend(first_unknown.map(|number| Warning::UnknownRecords(unknown, number)));
    warnings
}
