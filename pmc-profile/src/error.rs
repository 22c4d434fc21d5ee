//! What can go wrong with a log: errors end the analysis, warnings do not.

use std::fmt;

use pmclog_format::ErrorKind;

/// Why a log cannot be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub struct Error {
    /// The log's name.
    pub log: String,
    /// What is wrong, and where.
    pub cause: Cause,
}

/// What is wrong with an input.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// It cannot be read as a log.
    #[error("{0}{cure}", cure = cure(.0))]
    Log(#[from] ErrorKind),
    /// It is a perf.data file from a big-endian machine.
    #[error("perf.data from a big-endian machine is not supported; give folded stacks")]
    BigEndianPerf,
    /// It is a perf.data file with compressed records.
    #[error("perf compressed its records (-z); record without -z, or give folded stacks")]
    CompressedPerf,
    /// It is a perf.data file without events.
    #[error("this perf.data describes no event; its header is cut or damaged, so record again")]
    PerfWithoutEvents,
    /// It has become shorter since its first pass.
    #[error("the file shrank while it was being read")]
    Shrank,
    /// It has more than so many of something.
    #[error("refused: it has more than {0} {1}; if it is real, record for a shorter time")]
    Limit(u64, &'static str),
}

impl From<std::io::Error> for Cause {
    fn from(error: std::io::Error) -> Self {
        Self::Log(error.into())
    }
}

fn cure(fault: &ErrorKind) -> &'static str {
    match fault {
        ErrorKind::Empty => "; the recorder wrote nothing, so record again",
        ErrorKind::NotALog(_) => {
            "; give a log of `pmcstat -O` or `pmc record`; pmc-view also reads perf.data, \
             the text of `pmcstat -G` and folded stacks"
        }
        ErrorKind::UnsupportedVersion(_) | ErrorKind::UnsupportedContainer(_) => {
            "; if it is newer, look for a later release of this program"
        }
        ErrorKind::Truncated => ", its very first; copy or record it again",
        _ => "",
    }
}

impl Error {
    pub(crate) fn new(log: &str, cause: impl Into<Cause>) -> Self {
        Self { log: log.into(), cause: cause.into() }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.log, self.cause)
    }
}

/// A fault in a log that was read all the same.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Warning {
    /// The log ends inside the record at this offset.
    CutShort(u64),
    /// These offsets hold no records.
    Skipped(std::ops::Range<u64>),
    /// So many further stretches, of so many bytes together, hold no records.
    SkippedMore(u64, u64),
    /// So many records lack fields of their type; the first is at the offset.
    BadRecords(u64, u64),
    /// So many records have a type that is not known; the first has this one.
    UnknownRecords(u64, u8),
    /// The processor has this unknown type number.
    UnknownCpu(u32),
    /// Decompression stopped after so many bytes, for this reason.
    BadCompression(u64, String),
    /// A call graph stops early, at this line.
    CutText(u64),
    /// So many lines among a text's stacks are none; the first has this number.
    BadLines(u64, u64),
    /// perf copied the user stacks, and they are not unwound.
    StackCopies,
}

impl Warning {
    /// Whether part of the log is lost.
    pub fn is_damage(&self) -> bool {
        !matches!(self, Self::UnknownRecords(..) | Self::UnknownCpu(_) | Self::StackCopies)
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CutShort(offset) => write!(
                f,
                "the log is cut short in the record at offset {offset} ({offset:#x}); \
                 every record before it was read"
            ),
            Self::Skipped(range) => write!(
                f,
                "skipped {} damaged bytes at offset {} ({1:#x})",
                range.end - range.start,
                range.start
            ),
            Self::SkippedMore(places, bytes) => write!(f, "skipped {bytes} more damaged bytes in {places} place(s)"),
            Self::BadRecords(count, offset) => {
                write!(f, "skipped {count} damaged record(s), the first at offset {offset}")
            }
            Self::UnknownRecords(count, number) => {
                write!(f, "skipped {count} record(s) of unknown type, the first of type {number}")
            }
            Self::CutText(line) => write!(
                f,
                "the graph is cut short at line {line}: later samples are missing, \
                 and the last tree may lack callers"
            ),
            Self::BadLines(count, line) => {
                write!(f, "skipped {count} line(s) that hold no stack, the first at line {line}")
            }
            Self::StackCopies => f.write_str(
                "the stack copies of --call-graph dwarf are not unwound, so user callers are missing; \
                 record with `perf record -g` or with pmcstat-rs"),
            Self::UnknownCpu(number) => {
                write!(f, "unknown CPU type {number:#x}; the samples are not affected")
            }
            Self::BadCompression(length, reason) => write!(
                f,
                "the compressed data is damaged or cut short ({reason}); \
                 its first {length} bytes were read"
            ),
        }
    }
}
