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
    /// It is a perf.data file whose header cannot be read.
    #[error(transparent)]
    Perf(#[from] perf_format::Error),
    /// It is the header of a folder of perf's.
    #[error("`perf record --threads` put its samples in data.0 and so on; give the whole folder")]
    PerfWithoutParts,
    /// Another program must unpack it.
    #[error("it is packed with {method}; unpack it with `{command}`, and give the file inside")]
    #[allow(missing_docs, reason = "the message says it all")]
    Packed { method: &'static str, command: &'static str },
    /// It is a tar file with these files, and none of our archives.
    #[error("it is a tar file that holds {0}; unpack it with `tar -xf`, and give the profile")]
    Tar(String),
    /// It is a call graph whose callers cannot be told from its sampled functions.
    #[error(
        "line {0}: this graph has lost its indentation, as in a mail or a web page, so its callers \
         cannot be told apart; give the original file"
    )]
    LostIndentation(u64),
    /// It is DTrace's text, with a histogram at this line.
    #[error(
        "line {0}: this aggregation is a histogram; aggregate the stacks with count() or sum()"
    )]
    Distribution(u64),
    /// It is the text of `perf script`, with nothing that marks where a sample begins.
    #[error("its samples cannot be told apart; run `perf script` again with `-F +time`")]
    UnpartedSamples,
    /// It is a pprof file with a fault at this offset.
    #[error("this pprof file is cut or damaged at offset {0}; copy or fetch it again")]
    BadPprof(u64),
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
            "; give a log of `pmcstat -O` or `pmc record`; pmc-view also reads perf.data (of \
             `--threads` the whole folder), pprof (not its text), folded stacks, and the text of `pmcstat -G`, `perf script` and DTrace"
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
    /// A text ends before the count of the entry that begins at this line.
    CutEntry(u64),
    /// So many lines among a text's stacks are none; the first has this number.
    BadLines(u64, u64),
    /// So many lines were counted as stacks, but look like none; the first has this number.
    OddLines(u64, u64),
    /// So many samples of a call graph have stacks that were cut at so many frames.
    CutStacks(u64, usize),
    /// So many values are below zero.
    NegativeValues(u64),
    /// perf copied the user stacks of a machine that the unwinder does not know.
    StackCopies,
    /// The folder of `perf record --threads` lacks the file with this number.
    MissingPart(usize),
    /// A perf.data file ends before the facts that follow its records.
    CutFeatures,
    /// A perf.data file is read as a log, which has no place for branch stacks or data addresses.
    ExtrasLeftOut,
}

impl Warning {
    /// Whether part of the log is lost.
    pub fn is_damage(&self) -> bool {
        use Warning::{
            CutStacks, ExtrasLeftOut, OddLines, StackCopies, UnknownCpu, UnknownRecords,
        };
        !matches!(
            self,
            UnknownRecords(..)
                | UnknownCpu(_)
                | OddLines(..)
                | CutStacks(..)
                | StackCopies
                | ExtrasLeftOut
        )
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
            Self::SkippedMore(places, bytes) => {
                write!(f, "skipped {bytes} more damaged bytes in {places} place(s)")
            }
            Self::BadRecords(count, offset) => {
                write!(f, "skipped {count} damaged record(s), the first at offset {offset}")
            }
            Self::UnknownRecords(count, number) => {
                write!(f, "skipped {count} record(s) of unknown type, the first of type {number}")
            }
            Self::MissingPart(number) => {
                write!(f, "the folder lacks data.{number} and its samples; copy it again")
            }
            Self::CutFeatures => f.write_str(
                "the file is cut short after its samples, and may lack the names of events and the \
                 build ids; copy it again",
            ),
            Self::CutText(line) => write!(
                f,
                "the graph is cut short at line {line}: later samples are missing, \
                 and the last tree may lack callers"
            ),
            Self::CutEntry(line) => {
                write!(
                    f,
                    "the text is cut short: the stack at line {line} and later ones are missing"
                )
            }
            Self::BadLines(count, line) => {
                write!(f, "skipped {count} line(s) that hold no stack, the first at line {line}")
            }
            Self::OddLines(count, line) => write!(
                f,
                "{count} line(s) look like a command or a comment, but end in a count and so were \
                 read as stacks; the first is line {line}"
            ),
            Self::CutStacks(samples, depth) => write!(
                f,
                "{samples} sample(s) have stacks that end at the graph's limit of {depth} frames, \
                 and hang under [cut]; give the log itself, or raise pmcstat's -z"
            ),
            Self::NegativeValues(count) => write!(
                f,
                "left out {count} value(s) below zero; for a difference, give both profiles to `diff`"
            ),
            Self::ExtrasLeftOut => f.write_str(
                "a log has no place for its branch stacks and data addresses; keep the file itself for \
                 `branches`, `memory` and a compiler's profile",
            ),
            Self::StackCopies => f.write_str(
                "copies of stacks are unwound only for x86 and arm64, so user callers are missing; \
                 record with `perf record -g`",
            ),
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
