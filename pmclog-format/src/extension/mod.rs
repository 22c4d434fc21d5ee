//! The facts that pmcstat-rs adds to a log, in records that FreeBSD's own reader passes over.
//!
//! An extension is a USERDATA record whose value is [`MARKER`] and which is longer than a
//! kernel's. Feed USERDATA records to an [`Assembler`] in file order to get [`Extension`]s.
//! `docs/log-format.md` in the repository gives the bytes.

mod facts;
mod stacks;
mod wire;

use std::io;

pub use facts::{
    CallKind, Capture, Coverage, CpuTime, EventInfo, Extension, FrameKind, FrameRun, Frames,
    ImageBytes, ImageInfo, ImageKind, Label, LabelSet, Loss, LossCause, Mapping, ReturnSite,
    SampleNote, Stack, Symbol, Symbols, Wait, WaitDetail,
};
pub use stacks::StackWriter;

use crate::{Body, Error, ErrorKind, Format, Kind, RawRecord, Record, UserData};

/// The USERDATA value of an extension: "PMCX".
pub const MARKER: u32 = 0x504d_4358;

/// The version that this crate writes. Later versions only add kinds, and fields at the end.
pub const VERSION: u8 = 1;

/// Among the callers in a log whose stacks were unwound, this stands for some that are missing.
pub const GAP_ADDRESS: u64 = 1;

/// As the sampled address in a log from Linux, this stands for the code of a virtual machine.
pub const GUEST_ADDRESS: u64 = 2;

/// FreeBSD's reader copies each record, unchecked, into an area not much larger than 1,024 bytes.
const PIECE_SIZE: usize = 1024 - 28;
const HEADER_SIZE: usize = 8;
const MAX_PAYLOAD: usize = 4 << 20;
const MORE_FOLLOWS: u8 = 0x1;
const CONTINUES: u8 = 0x2;

impl Extension {
    /// Appends the extension to `out`, as one record or as several if it is long.
    pub fn encode(&self, time: u64, format: Format, out: &mut Vec<u8>) -> io::Result<()> {
        let (kind, payload) = self.to_payload();
        if payload.len() > MAX_PAYLOAD {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "an extension is over 4 MiB"));
        }
        let count = payload.len().div_ceil(PIECE_SIZE).max(1);
        for index in 0..count {
            let piece = payload.chunks(PIECE_SIZE).nth(index).unwrap_or_default();
            let more = if index + 1 < count { MORE_FOLLOWS } else { 0 };
            let flags = more | if index > 0 { CONTINUES } else { 0 };
            let length = (piece.len() as u32).to_le_bytes();
            let extra = [&kind.to_le_bytes()[..], &[VERSION, flags], &length, piece].concat();
            Record::new(time, Body::UserData(UserData::new(MARKER, &extra))).encode(format, out)?;
        }
        Ok(())
    }
}

impl RawRecord<'_> {
    /// Whether this is an extension or a piece of one, rather than a program's own marker.
    #[inline]
    pub fn is_extension(&self) -> bool {
        let value_at = self.format.header_len();
        self.kind() == Kind::UserData
            && self.word(value_at) == MARKER
            && self.bytes.len() >= value_at + 4 + HEADER_SIZE
    }

    /// Whether this is a [`SampleNote`], which must stay with the record after it.
    #[inline]
    pub fn is_sample_note(&self) -> bool {
        self.is_extension_of_kind(facts::SAMPLE_NOTE)
    }

    /// Whether this is a [`LabelSet`] or a piece of one.
    #[inline]
    pub fn is_label_set(&self) -> bool {
        self.is_extension_of_kind(facts::LABELS)
    }

    /// Whether this is a [`Wait`], which always fits in one record.
    #[inline]
    pub fn is_wait(&self) -> bool {
        self.is_extension_of_kind(facts::WAIT)
    }

    #[inline]
    fn is_extension_of_kind(&self, kind: u16) -> bool {
        self.is_extension() && self.bytes[self.format.header_len() + 4..][..2] == kind.to_le_bytes()
    }
}

/// Joins the pieces of extensions and decodes them.
#[derive(Debug, Default)]
pub struct Assembler {
    /// The kind of an unfinished extension.
    pending: Option<u16>,
    payload: Vec<u8>,
}

impl Assembler {
    /// Takes the next record, and returns the extension that it completes, if any.
    pub fn push(&mut self, raw: &RawRecord<'_>) -> Result<Option<Extension>, Error> {
        if !raw.is_extension() {
            return Ok(None);
        }
        let (header, rest) = raw.bytes[raw.format.header_len() + 4..].split_at(HEADER_SIZE);
        let (kind, flags) = (u16::from_le_bytes([header[0], header[1]]), header[3]);
        let length = u32::from_le_bytes([header[4], header[5], header[6], header[7]]);
        let damaged = || ErrorKind::BadExtension(kind).at(raw.offset);

        let pending = self.pending.take();
        if flags & CONTINUES == 0 {
            self.payload.clear();
        } else if pending != Some(kind) || self.payload.len() > MAX_PAYLOAD {
            return Err(damaged());
        }
        self.payload.extend_from_slice(rest.get(..length as usize).ok_or_else(damaged)?);
        if flags & MORE_FOLLOWS != 0 {
            self.pending = Some(kind);
            return Ok(None);
        }
        Extension::from_payload(kind, &self.payload).map(Some).ok_or_else(damaged)
    }
}

/// What a sample's spare word means where [`Capture::sample_words`] is set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SampleWord(pub u32);

impl SampleWord {
    const CUT: u32 = 1 << 31;
    const COPY_ENDED: u32 = 1 << 30;

    /// The longest period that fits. A longer one needs a [`SampleNote`].
    pub const MAX_PERIOD: u64 = (1 << 30) - 1;

    /// A word for a sample that stands for `period` events, or with 0 for its counter's rate.
    pub fn new(period: u64, stack_cut: bool) -> Self {
        Self(period.min(Self::MAX_PERIOD) as u32 | if stack_cut { Self::CUT } else { 0 })
    }

    /// The events that the sample stands for, unless that is its counter's rate.
    #[inline]
    pub fn period(self) -> Option<u64> {
        Some(u64::from(self.0) & Self::MAX_PERIOD).filter(|&period| period != 0)
    }

    /// The same word, saying that outer frames are missing because the copy of the stack ended.
    pub fn with_copy_ended(self) -> Self {
        Self(self.0 | Self::CUT | Self::COPY_ENDED)
    }

    /// See [`Self::with_copy_ended`].
    #[inline]
    pub fn has_copy_ended(self) -> bool {
        self.0 & Self::COPY_ENDED != 0
    }

    /// Whether outer frames are known to be missing.
    #[inline]
    pub fn is_stack_cut(self) -> bool {
        self.0 & Self::CUT != 0
    }
}
