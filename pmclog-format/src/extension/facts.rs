//! The kinds of extension. Fields travel in the order of their declaration; add only at the end.

use super::wire::{Parsed, Wire, as_number};
use crate::PmcId;

/// Declares structs whose fields travel in order. Fields that a writer lacked read as defaults.
macro_rules! facts {
    ($($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct $name {
            $($(#[$field_doc])* pub $field: $type,)*
        }

        impl Wire for $name {
            fn put(&self, out: &mut Vec<u8>) {
                $(self.$field.put(out);)*
            }

            fn take(mut input: &[u8]) -> Parsed<'_, Self> {
                let mut fact = Self::default();
                $(if !input.is_empty() {
                    (input, fact.$field) = Wire::take(input)?;
                })*
                Ok((input, fact))
            }
        }
    )*};
}

facts! {
    /// The recording and its machine. It follows INITIALIZE.
    Capture {
        /// The recorder and its version.
        recorder: String,
        /// `uname -s`.
        system: String,
        /// `uname -r`.
        release: String,
        /// `uname -m`.
        machine: String,
        /// `uname -n`.
        host: String,
        /// The recorder's command line.
        command: Vec<String>,
        /// The CPUs that were online.
        cpus: Vec<u32>,
        /// The page size in bytes.
        page_size: u64,
        /// The most frames that the kernel puts in a sample; 0 if unknown.
        max_depth: u32,
        /// Whether each sample's spare word is a [`SampleWord`](super::SampleWord).
        sample_words: bool,
        /// Whether every executable mapping has a [`Mapping`], so that MAP_IN records and the
        /// addresses in PROCEXEC add nothing.
        all_mappings: bool,
        /// Whether user stacks were unwound by their files' tables, and not by frame pointers.
        is_unwound: bool,
        /// The bytes of each stack that were copied for that; 0 if unknown.
        stack_copy: u32,
        /// Whether samples do not tell their CPU, as perf's mostly do not. All are then on CPU 0.
        lacks_cpus: bool,
        /// Whether they do not tell their time.
        lacks_times: bool,
        /// Whether they do not tell their process and thread.
        lacks_tasks: bool,
        /// Whether it is unknown if whole CPUs were sampled, whatever the counters' ids say.
        lacks_scope: bool,
        /// How much it tells of waits.
        waits: WaitDetail,
        /// What its start and its end are.
        coverage: Coverage,
    }

    /// The CPU time of all that was sampled. It comes at the end, if an event left out the kernel.
    CpuTime {
        /// The nanoseconds in user space.
        user: u64,
        /// Those in the kernel, without idle time.
        kernel: u64,
    }

    /// Names the event of a counter. It follows the counter's PMCALLOCATE.
    EventInfo {
        /// The counter.
        pmc: PmcId,
        /// What was really measured.
        name: String,
        /// What the user asked for, if that was not available.
        requested: Option<String>,
        /// Samples a second, if the period was left to vary; otherwise 0.
        frequency: u64,
        /// Whether time in the kernel was left out.
        user_only: bool,
        /// The events for each sample; 0 to leave that to the PMCALLOCATE.
        period: u64,
        /// What took the samples, such as `DTrace`, if that is not the system's usual interface.
        sampler: String,
        /// Whether its samples tell their periods, if `frequency` does not imply that.
        has_periods: Option<bool>,
    }

    /// One build of a file, or other code that was mapped. It precedes what refers to it.
    ImageInfo {
        /// The number by which other extensions refer to it.
        id: u32,
        /// What it is.
        kind: ImageKind,
        /// Its path as its processes saw it.
        path: Vec<u8>,
        /// Its GNU build id; empty if it has none.
        build_id: Vec<u8>,
        /// Without a build id: the CRC-32 of its executable sections, in section order.
        checksum: Option<u32>,
        /// A symbol whose address is 0 in this image's [`Mapping`]s and [`Symbols`], for a kernel
        /// whose file was not at hand; empty if they use ELF addresses.
        origin_symbol: String,
        /// For anonymous memory, the process that mapped it.
        pid: i32,
        /// Where the ELF file begins in the file at `path`.
        file_offset: u64,
        /// Whether the file at `path` changed before the recorder could read it.
        was_replaced: bool,
        /// For anonymous memory, the Unix time in nanoseconds before which a perf map is another
        /// process's; or 0.
        generated_since: u64,
    }

    /// An executable mapping, with all that MAP_IN lacks. It replaces whatever it overlaps.
    Mapping {
        /// The process, or [`KERNEL_PID`](crate::KERNEL_PID).
        pid: i32,
        /// The first address.
        start: u64,
        /// The length in bytes; 0 if it is not known.
        length: u64,
        /// Where `start` lies in the file.
        file_offset: u64,
        /// The [`ImageInfo::id`] of what is mapped.
        image: u32,
        /// The ELF address of `start`, if the recorder could read the file.
        elf_address: Option<u64>,
    }

    /// A function in [`Symbols`].
    Symbol {
        /// Its first ELF address.
        address: u64,
        /// Its length in bytes.
        size: u64,
        /// Its name, not demangled. Empty for code that has bounds but no name.
        name: Vec<u8>,
        /// For generated code, the stamp from which it takes the place of whatever it overlaps; or 0.
        since: u64,
    }

    /// Functions that samples touched. An image may have many of these records.
    Symbols {
        /// The [`ImageInfo::id`] of their image.
        image: u32,
        /// The functions, in no order.
        symbols: Vec<Symbol>,
    }

    /// Addresses in [`Frames`] at which a function's frame is of one kind.
    FrameRun {
        /// The first ELF address.
        address: u64,
        /// Their number.
        size: u64,
        /// The kind.
        kind: FrameKind,
    }

    /// A return address in [`Frames`].
    ReturnSite {
        /// Its ELF address.
        address: u64,
        /// What precedes it.
        kind: CallKind,
        /// For a direct call, the ELF address of the function that it calls.
        target: u64,
    }

    /// What an image's unwind table and code say of the addresses in frame-pointer chains, so that
    /// skipped callers can be found without its file. An image may have many of these records.
    Frames {
        /// Its [`ImageInfo::id`].
        image: u32,
        /// In no order.
        runs: Vec<FrameRun>,
        /// In no order.
        returns: Vec<ReturnSite>,
    }

    /// The whole ELF file of an image that exists only in memory, such as the vDSO.
    ImageBytes {
        /// Its [`ImageInfo::id`].
        image: u32,
        /// The file.
        bytes: Vec<u8>,
    }

    /// Something that the log should hold and does not. Counts add up.
    Loss {
        /// What happened.
        cause: LossCause,
        /// How often.
        count: u64,
        /// Where, if known.
        cpu: Option<u32>,
    }

    /// What does not fit in the spare word of the sample that directly follows.
    SampleNote {
        /// The events that the sample stands for; 0 to leave that to its spare word.
        period: u64,
        /// The sample's set of labels; 0 for none.
        label_set: u64,
    }

    /// A label in a [`LabelSet`].
    Label {
        /// What it tells, such as `tenant`.
        key: Vec<u8>,
        /// Its value, in no defined encoding.
        value: Vec<u8>,
    }

    /// The labels that a thread had. It precedes the [`SampleNote`]s that refer to it.
    LabelSet {
        /// The number by which they do so, from 1 on.
        id: u64,
        /// The labels, each key once.
        labels: Vec<Label>,
    }

    /// A stack, as a sample would have it. It precedes the [`Wait`]s that refer to it.
    Stack {
        /// The number by which they do so, from 1 on.
        id: u64,
        /// Innermost first.
        addresses: Vec<u64>,
        /// Whether outer frames are known to be missing.
        is_cut: bool,
        /// Whether they are because the copy of the stack ended.
        has_copy_ended: bool,
    }

    /// A time in which a thread had no CPU, and which ends at the record's stamp.
    Wait {
        /// Its process.
        pid: i32,
        /// Its thread.
        tid: u32,
        /// The CPU that it came back to.
        cpu: u32,
        /// Whether it could have run.
        is_runnable: bool,
        /// In nanoseconds; 0 for a sum of waits whose times are not known.
        length: u64,
        /// The nanoseconds that it stands for, which are more if short waits were thinned.
        weight: u64,
        /// Its [`Stack`]; 0 for none.
        stack: u64,
        /// Its [`LabelSet`]; 0 for none.
        label_set: u64,
        /// The stack of the thread that woke it; 0 for none.
        waker_stack: u64,
        /// That thread's process.
        waker_pid: i32,
        /// That thread.
        waker_tid: u32,
    }
}

/// What a log's start and end are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Coverage {
    /// It does not tell.
    #[default]
    Unknown = 0,
    /// Those of a command.
    Command = 1,
    /// Moments that the user chose, whatever work was done between them.
    Interval = 2,
    /// Those of one segment of a longer recording.
    Segment = 3,
}

as_number!(Coverage, |coverage| coverage as u64, |number| match number {
    1 => Coverage::Command,
    2 => Coverage::Interval,
    3 => Coverage::Segment,
    _ => Coverage::Unknown,
});

/// How much a log tells of waits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum WaitDetail {
    /// Nothing.
    #[default]
    Nothing = 0,
    /// Their lengths. A thread that blocked counts as blocked until it runs.
    Lengths = 1,
    /// Their stacks too.
    Stacks = 2,
    /// Their wakers too, and so the time from the waking to the CPU.
    Wakers = 3,
}

as_number!(WaitDetail, |detail| detail as u64, |number| match number {
    0 => WaitDetail::Nothing,
    1 => WaitDetail::Lengths,
    2 => WaitDetail::Stacks,
    _ => WaitDetail::Wakers,
});

/// What an [`ImageInfo`] describes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ImageKind {
    /// A program or library.
    #[default]
    User = 0,
    /// The kernel or a module.
    Kernel = 1,
    /// Memory of one process with no file behind it, such as JIT code. Its "ELF addresses" are
    /// run-time addresses.
    Anonymous = 2,
}

as_number!(ImageKind, |kind| kind as u64, |number| match number {
    1 => ImageKind::Kernel,
    2 => ImageKind::Anonymous,
    _ => ImageKind::User,
});

/// Where the frame pointer leads during a [`FrameRun`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum FrameKind {
    /// A kind that this version does not know.
    #[default]
    Unknown = 0,
    /// To the function's own frame.
    Framed = 1,
    /// To the frame of some caller, or anywhere.
    Frameless = 2,
    /// The function is the first of its thread.
    Outermost = 3,
}

as_number!(FrameKind, |kind| kind as u64, |number| match number {
    1 => FrameKind::Framed,
    2 => FrameKind::Frameless,
    3 => FrameKind::Outermost,
    _ => FrameKind::Unknown,
});

/// What precedes a [`ReturnSite`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum CallKind {
    /// A call that does not tell its target.
    #[default]
    Indirect = 0,
    /// A call that does.
    Direct = 1,
    /// No call.
    Absent = 2,
    /// No call, but signal handlers return there.
    Signal = 3,
}

as_number!(CallKind, |kind| kind as u64, |number| match number {
    1 => CallKind::Direct,
    2 => CallKind::Absent,
    3 => CallKind::Signal,
    _ => CallKind::Indirect,
});

/// The reason for a [`Loss`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum LossCause {
    /// Records were dropped because no log buffer had room.
    #[default]
    BufferFull = 0,
    /// The kernel paused sampling. This counts pauses, not samples.
    Throttled = 1,
    /// Samples were dropped because hwpmc's ring of a CPU was full.
    RingFull = 2,
    /// Samples were dropped while they waited for their user stack.
    UserStackLate = 3,
    /// Linux counted samples as lost while its buffer had room.
    Discarded = 4,
    /// Records of mappings, forks, exits and names found their own buffer full.
    TaskRecords = 5,
    /// An event waited for a hardware counter. This counts milliseconds of CPU time, not samples.
    Multiplexed = 6,
    /// Samples lack the labels of `pmc-labels`, whose changes were not read in time. The samples
    /// themselves are in the log.
    LabelChanges = 7,
    /// Reads of a thread's labels failed in the sampling interrupt. The samples are in the log.
    LabelReads = 8,
    /// Copies of a thread's labels found the buffer full.
    LabelRecords = 9,
    /// Samples, or records of mappings and forks, found DTrace's buffer full.
    DtraceBufferFull = 10,
    /// Records of waits found their buffer full.
    Waits = 11,
    /// Samples before this segment could not be written, as when the disk was full.
    Unwritten = 12,
    /// Records were dropped for a reason that this version does not know.
    Other = 255,
}

as_number!(LossCause, |cause| cause as u64, |number| match number {
    0 => LossCause::BufferFull,
    1 => LossCause::Throttled,
    2 => LossCause::RingFull,
    3 => LossCause::UserStackLate,
    4 => LossCause::Discarded,
    5 => LossCause::TaskRecords,
    6 => LossCause::Multiplexed,
    7 => LossCause::LabelChanges,
    8 => LossCause::LabelReads,
    9 => LossCause::LabelRecords,
    10 => LossCause::DtraceBufferFull,
    11 => LossCause::Waits,
    12 => LossCause::Unwritten,
    _ => LossCause::Other,
});

pub(super) const SAMPLE_NOTE: u16 = 8;
pub(super) const LABELS: u16 = 9;
pub(super) const WAIT: u16 = 13;

macro_rules! kinds {
    ($($number:literal => $variant:ident($type:ident),)*) => {
        /// One fact added to a log.
        #[derive(Clone, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Extension {
            $(#[doc = concat!("See [`", stringify!($type), "`].")] $variant($type),)*
            /// A kind from a later version: its number and its payload.
            Unknown(u16, Vec<u8>),
        }

        impl Extension {
            pub(super) fn to_payload(&self) -> (u16, Vec<u8>) {
                let mut payload = Vec::new();
                let kind = match self {
                    $(Self::$variant(fact) => {
                        fact.put(&mut payload);
                        $number
                    })*
                    Self::Unknown(kind, payload) => return (*kind, payload.clone()),
                };
                (kind, payload)
            }

            pub(super) fn from_payload(kind: u16, payload: &[u8]) -> Option<Self> {
                Some(match kind {
                    $($number => Self::$variant(Wire::take(payload).ok()?.1),)*
                    _ => Self::Unknown(kind, payload.to_vec()),
                })
            }
        }
    };
}

kinds! {
    1 => Capture(Capture),
    2 => Event(EventInfo),
    3 => Image(ImageInfo),
    4 => Mapping(Mapping),
    5 => Symbols(Symbols),
    6 => ImageBytes(ImageBytes),
    7 => Loss(Loss),
    8 => SampleNote(SampleNote),
    9 => Labels(LabelSet),
    10 => Frames(Frames),
    11 => CpuTime(CpuTime),
    12 => Stack(Stack),
    13 => Wait(Wait),
}
