use std::fmt;

use crate::{Error, ErrorKind};

/// The version of the hwpmc driver: major in bits 31-24, minor in 23-16, patch in 15-0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version(pub u32);

impl Version {
    /// FreeBSD 9 to 11.
    pub const MAJOR_3: Self = Self(0x0301_0000);
    /// FreeBSD 12 and 13.
    pub const MAJOR_9: Self = Self(0x0903_0000);
    /// FreeBSD 14 and 15.
    pub const MAJOR_10: Self = Self(0x0a00_0000);

    /// The part that decides the layout of records.
    pub fn major(self) -> u8 {
        (self.0 >> 24) as u8
    }

    /// The minor number.
    pub fn minor(self) -> u8 {
        (self.0 >> 16) as u8
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{} ({:#010x})", self.major(), self.minor(), self.0)
    }
}

/// The byte order of the recording machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ByteOrder {
    /// Least significant byte first.
    Little,
    /// Most significant byte first.
    Big,
}

impl ByteOrder {
    #[inline]
    pub(crate) fn u32_at(self, bytes: &[u8], at: usize) -> Option<u32> {
        let word = *bytes.get(at..)?.first_chunk()?;
        Some(match self {
            Self::Little => u32::from_le_bytes(word),
            Self::Big => u32::from_be_bytes(word),
        })
    }

    pub(crate) fn u32_bytes(self, value: u32) -> [u8; 4] {
        match self {
            Self::Little => value.to_le_bytes(),
            Self::Big => value.to_be_bytes(),
        }
    }

    pub(crate) fn for_nom(self) -> nom::number::Endianness {
        match self {
            Self::Little => nom::number::Endianness::Little,
            Self::Big => nom::number::Endianness::Big,
        }
    }
}

/// The size of the recording kernel's addresses. 32-bit processes on a 64-bit kernel use 64.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Width {
    /// Four bytes.
    Bits32,
    /// Eight bytes.
    Bits64,
}

impl Width {
    /// The size of an address in bytes.
    #[inline]
    pub fn bytes(self) -> usize {
        match self {
            Self::Bits32 => 4,
            Self::Bits64 => 8,
        }
    }
}

/// All that is needed to frame, decode and encode the records of one log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Format {
    /// The driver's version.
    pub version: Version,
    /// The recording machine's byte order.
    pub byte_order: ByteOrder,
    /// The recording kernel's address size.
    pub width: Width,
}

impl Format {
    /// Fails unless the version's major is 9, 10, or from 1 to 3.
    pub fn new(version: Version, byte_order: ByteOrder, width: Width) -> Result<Self, Error> {
        match version.major() {
            1..=3 | 9 | 10 => Ok(Self { version, byte_order, width }),
            _ => Err(ErrorKind::UnsupportedVersion(version).at(0)),
        }
    }

    /// Whether this is the layout of FreeBSD 11 and earlier: a 12-byte header, no thread ids, and
    /// a wall clock whose nanoseconds wrap at 2^28, so that its stamps cannot order records.
    #[inline]
    pub fn is_old(self) -> bool {
        self.version.major() <= 3
    }

    /// The size of a record's header in bytes.
    #[inline]
    pub fn header_len(self) -> usize {
        if self.is_old() { 12 } else { 16 }
    }
}
