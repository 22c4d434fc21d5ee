use crate::Version;

/// A fault in a log, and the byte offset at which it lies.
#[derive(Debug, thiserror::Error)]
#[error("{kind}")]
#[non_exhaustive]
pub struct Error {
    /// What is wrong.
    pub kind: ErrorKind,
    /// The start of the record at fault, counted from the start of the input.
    pub offset: u64,
}

/// The kinds of [`Error`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The input has no bytes.
    #[error("the file is empty")]
    Empty,
    /// The input starts with neither an INITIALIZE record nor a container.
    #[error("not a pmclog: it starts with the bytes {0:02x?}")]
    NotALog(Vec<u8>),
    /// The driver's major version is none of those that releases have had.
    #[error("hwpmc version {0} is not supported (majors 3, 9 and 10 are)")]
    UnsupportedVersion(Version),
    /// The container is of a later version than 0.
    #[error("`pmc record` container version {0} is not supported (version 0 is)")]
    UnsupportedContainer(u16),
    /// The input ends inside a record.
    #[error("the log ends in the middle of a record")]
    Truncated,
    /// This header word lacks the magic byte or a possible length.
    #[error("{0:#010x} is not a record header")]
    BadHeader(u32),
    /// A record is too short for the fields of its type.
    #[error("{length} bytes are too few for a record of type {number}")]
    ShortRecord {
        /// The type number in the header.
        number: u8,
        /// The length in the header.
        length: usize,
    },
    /// An extension record does not hold what its kind needs.
    #[error("an extension record of kind {0} is damaged")]
    BadExtension(u16),
    /// The input could not be read.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl ErrorKind {
    pub(crate) fn at(self, offset: u64) -> Error {
        Error { kind: self, offset }
    }
}
