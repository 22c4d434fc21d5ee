//! Finds where records begin and end, without decoding them.

use crate::{ByteOrder, Error, ErrorKind, Format};

pub(crate) const MAGIC: u32 = 0xee;
pub(crate) const NANOS_PER_SECOND: u64 = 1_000_000_000;

/// The type of a record, whatever number its generation gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is documented on the `Body` variant that it decodes to")]
pub enum Kind {
    CloseLog,
    DropNotify,
    Initialize,
    PcSample,
    Allocate,
    Attach,
    Detach,
    ContextSwitch,
    Exec,
    ProcessExit,
    Fork,
    SystemExit,
    UserData,
    MapIn,
    MapOut,
    CallChain,
    AllocateDynamic,
    ThreadCreate,
    ThreadExit,
    ProcessCreate,
    Unknown(u8),
}

/// Each kind with its name in FreeBSD's headers, and its number up to major 3 and after it.
const KINDS: [(Kind, &str, Option<u8>, Option<u8>); 20] = [
    (Kind::CallChain, "CALLCHAIN", Some(16), Some(16)),
    (Kind::CloseLog, "CLOSELOG", Some(0), Some(1)),
    (Kind::DropNotify, "DROPNOTIFY", Some(1), Some(2)),
    (Kind::Initialize, "INITIALIZE", Some(2), Some(3)),
    (Kind::PcSample, "PCSAMPLE", Some(4), None),
    (Kind::Allocate, "PMCALLOCATE", Some(5), Some(5)),
    (Kind::Attach, "PMCATTACH", Some(6), Some(6)),
    (Kind::Detach, "PMCDETACH", Some(7), Some(7)),
    (Kind::ContextSwitch, "PROCCSW", Some(8), Some(8)),
    (Kind::Exec, "PROCEXEC", Some(9), Some(9)),
    (Kind::ProcessExit, "PROCEXIT", Some(10), Some(10)),
    (Kind::Fork, "PROCFORK", Some(11), Some(11)),
    (Kind::SystemExit, "SYSEXIT", Some(12), Some(12)),
    (Kind::UserData, "USERDATA", Some(13), Some(13)),
    (Kind::MapIn, "MAP_IN", Some(14), Some(14)),
    (Kind::MapOut, "MAP_OUT", Some(15), Some(15)),
    (Kind::AllocateDynamic, "PMCALLOCATEDYN", Some(17), Some(17)),
    (Kind::ThreadCreate, "THR_CREATE", None, Some(18)),
    (Kind::ThreadExit, "THR_EXIT", None, Some(19)),
    (Kind::ProcessCreate, "PROC_CREATE", None, Some(20)),
];

/// The kind of every number, up to major 3 and after it.
static BY_NUMBER: [[Kind; 256]; 2] = {
    let (mut tables, mut index) = ([[Kind::CloseLog; 256]; 2], 0);
    while index < 256 {
        tables[0][index] = Kind::Unknown(index as u8);
        tables[1][index] = Kind::Unknown(index as u8);
        index += 1;
    }
    index = 0;
    while index < KINDS.len() {
        let (kind, _, old, new) = KINDS[index];
        if let Some(number) = old {
            tables[0][number as usize] = kind;
        }
        if let Some(number) = new {
            tables[1][number as usize] = kind;
        }
        index += 1;
    }
    tables
};

impl Kind {
    #[inline]
    fn from_number(number: u8, format: Format) -> Self {
        BY_NUMBER[usize::from(!format.is_old())][usize::from(number)]
    }

    /// The type number in `format`, or `None` if that generation has no such record.
    pub fn number(self, format: Format) -> Option<u8> {
        if let Self::Unknown(number) = self {
            return Some(number);
        }
        let &(_, _, old, new) = KINDS.iter().find(|row| row.0 == self)?;
        if format.is_old() { old } else { new }
    }

    /// The name in FreeBSD's headers, such as `MAP_IN`.
    pub fn name(self) -> &'static str {
        KINDS.iter().find(|row| row.0 == self).map_or("UNKNOWN", |row| row.1)
    }
}

/// One whole record, header included, not yet decoded.
#[derive(Clone, Copy, Debug)]
pub struct RawRecord<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) format: Format,
    pub(crate) offset: u64,
}

impl Format {
    /// Frames the record at the start of `bytes`, which lies at `offset` in its log.
    ///
    /// [`ErrorKind::Truncated`] means that more bytes are needed.
    #[inline]
    pub fn frame(self, bytes: &[u8], offset: u64) -> Result<RawRecord<'_>, Error> {
        let Some(word) = self.byte_order.u32_at(bytes, 0) else {
            return Err(ErrorKind::Truncated.at(offset));
        };
        let length = (word & 0xffff) as usize;
        if word >> 24 != MAGIC || length < self.header_len() || !length.is_multiple_of(4) {
            return Err(ErrorKind::BadHeader(word).at(offset));
        }
        match bytes.get(..length) {
            Some(bytes) => Ok(RawRecord { bytes, format: self, offset }),
            None => Err(ErrorKind::Truncated.at(offset)),
        }
    }
}

impl<'a> RawRecord<'a> {
    /// The record as it is in the log.
    #[inline]
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// Where the record starts in its log.
    #[inline]
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// The format of its log.
    #[inline]
    pub fn format(&self) -> Format {
        self.format
    }

    /// The record's type.
    #[inline]
    pub fn kind(&self) -> Kind {
        Kind::from_number(self.number(), self.format)
    }

    /// See [`Record::time`](crate::Record::time).
    #[inline]
    pub fn time(&self) -> u64 {
        let word = |at| u64::from(self.word(at));
        match (self.format.is_old(), self.format.byte_order) {
            (true, _) => word(4) * NANOS_PER_SECOND + word(8),
            (false, ByteOrder::Little) => word(8) | word(12) << 32,
            (false, ByteOrder::Big) => word(8) << 32 | word(12),
        }
    }

    /// See [`Record::spare`](crate::Record::spare).
    #[inline]
    pub fn spare(&self) -> u32 {
        if self.format.is_old() { 0 } else { self.word(4) }
    }

    #[inline]
    pub(crate) fn number(&self) -> u8 {
        (self.word(0) >> 16) as u8
    }

    #[inline]
    pub(crate) fn word(&self, at: usize) -> u32 {
        self.format.byte_order.u32_at(self.bytes, at).unwrap_or(0)
    }
}
