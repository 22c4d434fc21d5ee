//! Reads the samples of a perf.data file.

use pmclog_format::extension::GUEST_ADDRESS;
use pmclog_format::{Mode, PmcId, Version, Words};

use super::file::{Record, kind, records_in};
use super::header::{Header, Origin, has};
use crate::input::sample::{RawSample, StackEnd};

/// The generation of pmclog in whose records the rest of the file is expressed.
pub const VERSION: Version = Version::MAJOR_10;
/// The most that fit in a record of a log.
const MAX_FRAMES: u64 = 8000;
/// A guest's kernel and its programs, in the flags of a record.
const GUEST_MODES: [u16; 2] = [4, 5];
/// Entries of a call chain from here on say whose the following ones are.
const FIRST_CONTEXT: u64 = -4095i64 as u64;

/// Whether an entry of a call chain is an address, and no marker or padding.
#[inline]
pub fn is_address(entry: u64) -> bool {
    entry != 0 && entry < FIRST_CONTEXT
}

pub fn counter(event: usize) -> PmcId {
    PmcId::new(VERSION, None, Mode::ProcessSampling, 0x0f, event as u8)
}

/// `bytes` are whole records, and start at `offset` in their file.
pub fn for_each_sample<'a>(
    header: &Header,
    bytes: &'a [u8],
    offset: u64,
    mut visit: impl FnMut(RawSample<'a>),
) {
    for mut record in records_in(bytes, offset).filter(|record| record.kind == kind::SAMPLE) {
        if let Some(origin) = header.origin(&mut record) {
            visit(sample(header, &origin, &record));
        }
    }
}

/// `record` has been left at its call chain. The callers still have markers among them.
pub fn sample<'a>(header: &Header, origin: &Origin, record: &Record<'a>) -> RawSample<'a> {
    let (present, mut fields) = (header.events[origin.event].fields, record.fields);
    let depth = if present & has::CALLCHAIN != 0 { fields.u64().min(MAX_FRAMES) } else { 0 };
    let chain = Words::little_endian(fields.bytes(8 * depth));
    let markers = chain.iter().take_while(|&entry| !is_address(entry)).count();
    // The chain starts where the interrupt landed, which a precise event improves on.
    let repeats_leaf = chain.get(markers).is_some_and(|first| (first ^ origin.address) >> 63 == 0);
    let sample = RawSample {
        offset: record.offset,
        stamp: origin.time,
        pid: origin.pid,
        tid: origin.tid,
        cpu: origin.cpu as u16,
        is_user_mode: record.flags & 7 == 2,
        counter: counter(origin.event),
        period: origin.period,
        label_set: 0,
        // perf's copies of the user's stack are not unwound.
        end: if present & has::STACK_USER != 0 { StackEnd::Cut } else { StackEnd::Unmarked },
        leaf: Some(origin.address),
        callers: chain.split_at(markers + usize::from(repeats_leaf)).1,
    };
    if GUEST_MODES.contains(&(record.flags & 7)) {
        let (leaf, callers) = (Some(GUEST_ADDRESS), chain.split_at(0).0);
        return RawSample { leaf, callers, is_user_mode: true, ..sample };
    }
    sample
}
