//! Frames records, and decodes those that are no samples.

use crate::attributes::{Layout, has};
use crate::fields::{Fields, Order, Words};

/// The types of record.
#[allow(missing_docs, reason = "the names are those of PERF_RECORD_*")]
pub mod kind {
    pub const MMAP: u32 = 1;
    pub const LOST: u32 = 2;
    pub const COMM: u32 = 3;
    pub const EXIT: u32 = 4;
    pub const THROTTLE: u32 = 5;
    pub const FORK: u32 = 7;
    pub const READ: u32 = 8;
    pub const SAMPLE: u32 = 9;
    pub const MMAP2: u32 = 10;
    pub const ITRACE_START: u32 = 12;
    pub const LOST_SAMPLES: u32 = 13;
    pub const SWITCH: u32 = 14;
    pub const SWITCH_CPU_WIDE: u32 = 15;
    pub const KSYMBOL: u32 = 17;
    pub const CALLCHAIN_DEFERRED: u32 = 22;
    /// From here on they are perf's own, and not the kernel's.
    pub const ATTR: u32 = 64;
    pub const EVENT_TYPE: u32 = 65;
    pub const TRACING_DATA: u32 = 66;
    pub const BUILD_ID: u32 = 67;
    pub const AUXTRACE_INFO: u32 = 70;
    pub const AUXTRACE: u32 = 71;
    pub const THREAD_MAP: u32 = 73;
    pub const EVENT_UPDATE: u32 = 78;
    pub const FEATURE: u32 = 80;
    pub const COMPRESSED: u32 = 81;
    pub const COMPRESSED2: u32 = 83;
}

const EXECUTABLE: u32 = 4;

/// What the CPU was running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Mode {
    Kernel,
    User,
    Guest,
    /// A hypervisor, or the record does not say.
    Other,
}

impl Mode {
    pub(crate) fn of(flags: u16) -> Self {
        match flags & 7 {
            1 => Self::Kernel,
            2 => Self::User,
            4 | 5 => Self::Guest,
            _ => Self::Other,
        }
    }
}

/// A whole record that has not been decoded.
#[derive(Clone, Copy, Debug)]
pub struct Raw<'a> {
    /// One of [`kind`].
    pub kind: u32,
    /// `misc`.
    pub flags: u16,
    /// All that follows its header.
    pub body: Fields<'a>,
}

/// Where and when a record was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    /// The process and the thread.
    pub task: Option<(i32, u32)>,
    /// The stamp in nanoseconds.
    pub time: Option<u64>,
    /// The CPU.
    pub cpu: Option<u32>,
}

/// A record other than a sample.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "the fields are those of perf_event_open(2)")]
pub enum Record<'a> {
    /// Executable memory was mapped.
    Mmap(Mmap<'a>),
    /// A thread was named, by itself or by an exec.
    Name { pid: i32, tid: u32, name: &'a [u8], is_exec: bool },
    /// A thread or process started, unless perf made this up for one that ran before it.
    Fork { pid: i32, tid: u32, parent_pid: i32, parent_tid: u32, is_made_up: bool },
    /// A thread ended.
    Exit { pid: i32, tid: u32 },
    /// An exiting thread's count.
    ExitCount { pid: i32, value: u64 },
    /// The ring had no room for so many records.
    Lost(u64),
    /// So many samples were dropped before they came to the ring.
    LostSamples(u64),
    /// The kernel paused a counter that fired too often.
    Throttled,
    /// The kernel gained or lost generated code, such as a BPF program.
    KernelCode { address: u64, length: u64, name: &'a [u8], is_gone: bool },
    /// A thread came to a CPU or left it. `other` went the other way, if the whole CPU is watched.
    Switch { is_out: bool, is_preempted: bool, other: Option<(i32, u32)> },
    /// A hardware trace began in this thread.
    TraceStart { pid: i32, tid: u32 },
    /// The user's call chain for the earlier samples that have this cookie.
    DeferredChain { cookie: u64, chain: Words<'a> },
    /// Any other.
    Other,
}

/// Tells which file was mapped, as its path may since lead to another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum FileId {
    /// Its GNU build id.
    Build(Vec<u8>),
    /// Its place in a file system.
    Inode {
        /// The major and minor number.
        device: (u32, u32),
        /// The inode's number.
        inode: u64,
        /// Tells apart the files that have had that number; 0 if it is not known.
        generation: u64,
    },
    /// Old kernels do not say.
    Unknown,
}

/// An executable mapping.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "the names say it all")]
pub struct Mmap<'a> {
    pub pid: i32,
    pub start: u64,
    pub length: u64,
    pub file_offset: u64,
    pub file: FileId,
    pub path: &'a [u8],
}

impl<'a> Raw<'a> {
    /// The bytes of a record's header.
    pub const HEADER_SIZE: usize = 8;

    /// The size that the record at the start of `bytes` states.
    #[inline]
    pub fn stated_size(bytes: &[u8], order: Order) -> Option<usize> {
        Fields { rest: bytes.get(6..)?, order }.u16().map(Into::into)
    }

    /// The record at the start of `bytes`, if it is whole.
    #[inline]
    pub fn frame(bytes: &'a [u8], order: Order) -> Option<Self> {
        let mut fields = Fields { rest: bytes, order };
        let (kind, flags, size) = (fields.u32()?, fields.u16()?, fields.u16()?);
        let body = fields.part(u64::from(size).checked_sub(Self::HEADER_SIZE as u64)?)?;
        Some(Self { kind, flags, body })
    }

    /// Its size with its header.
    #[inline]
    pub fn size(&self) -> usize {
        Self::HEADER_SIZE + self.body.rest.len()
    }

    /// The bytes that follow it in a file without being part of it.
    #[inline]
    pub fn attached_size(&self) -> u64 {
        let mut body = self.body;
        match self.kind {
            kind::AUXTRACE => body.u64().unwrap_or(0),
            kind::TRACING_DATA => body.u32().unwrap_or(0).into(),
            _ => 0,
        }
    }

    /// Its piece of a zstd stream of further records, if it has one.
    pub fn compressed(&self) -> Option<&'a [u8]> {
        let mut body = self.body;
        match self.kind {
            kind::COMPRESSED => Some(body.rest),
            kind::COMPRESSED2 => body.u64().and_then(|size| body.part(size)).map(|part| part.rest),
            _ => None,
        }
    }

    /// What the CPU was running, or whose mapping it is.
    #[inline]
    pub fn mode(&self) -> Mode {
        Mode::of(self.flags)
    }

    #[inline]
    pub(crate) fn flag(&self, bit: u32) -> bool {
        self.flags >> bit & 1 != 0
    }

    /// Decodes it. A sample is [`Record::Other`].
    pub fn decode(&self) -> Option<Record<'a>> {
        let mut body = self.body;
        Some(match self.kind {
            kind::MMAP | kind::MMAP2 => return self.mapping(),
            kind::COMM => {
                let (pid, tid) = (body.pid()?, body.u32()?);
                Record::Name { pid, tid, name: body.text(), is_exec: self.flag(13) }
            }
            kind::FORK | kind::EXIT => {
                let (pid, parent_pid) = (body.pid()?, body.pid()?);
                let (tid, parent_tid) = (body.u32()?, body.u32()?);
                let is_made_up = self.flag(13) || body.u64()? == 0;
                match self.kind {
                    kind::FORK => Record::Fork { pid, tid, parent_pid, parent_tid, is_made_up },
                    _ => Record::Exit { pid, tid },
                }
            }
            kind::READ => {
                let (pid, _) = (body.pid()?, body.u32()?);
                Record::ExitCount { pid, value: body.u64()? }
            }
            kind::LOST => Record::Lost(body.words(2)?.get(1)?),
            // Those that perf's own filter refused are no loss.
            kind::LOST_SAMPLES if !self.flag(15) => Record::LostSamples(body.u64()?),
            kind::THROTTLE => Record::Throttled,
            kind::KSYMBOL => {
                let (address, length, _) = (body.u64()?, body.u32()?.into(), body.u16()?);
                let is_gone = body.u16()? & 1 != 0;
                Record::KernelCode { address, length, is_gone, name: body.text() }
            }
            kind::SWITCH | kind::SWITCH_CPU_WIDE => Record::Switch {
                is_out: self.flag(13),
                is_preempted: self.flag(14),
                other: body.optional(self.kind == kind::SWITCH_CPU_WIDE, task)?,
            },
            kind::ITRACE_START => Record::TraceStart { pid: body.pid()?, tid: body.u32()? },
            kind::CALLCHAIN_DEFERRED => {
                let (cookie, count) = (body.u64()?, body.u64()?);
                Record::DeferredChain { cookie, chain: body.words(count)? }
            }
            _ => Record::Other,
        })
    }

    fn mapping(&self) -> Option<Record<'a>> {
        let mut body = self.body;
        let (pid, _) = task(&mut body)?;
        let (start, length, file_offset) = (body.u64()?, body.u64()?, body.u64()?);
        let (mut file, mut is_code) = (FileId::Unknown, !self.flag(13));
        if self.kind == kind::MMAP2 {
            let mut id = body.part(24)?;
            file = if self.flag(14) {
                let size = id.part(4)?.rest[0];
                FileId::Build(id.part(size.into())?.rest.into())
            } else {
                let device = (id.u32()?, id.u32()?);
                FileId::Inode { device, inode: id.u64()?, generation: id.u64()? }
            };
            let (access, _) = (body.u32()?, body.u32()?);
            // perf states no access for the kernel's own code.
            is_code &= access & EXECUTABLE != 0 || pid == -1;
        }
        let mapping = Mmap { pid, start, length, file_offset, file, path: body.text() };
        Some(if is_code { Record::Mmap(mapping) } else { Record::Other })
    }
}

#[inline]
pub(crate) fn task(fields: &mut Fields<'_>) -> Option<(i32, u32)> {
    Some((fields.pid()?, fields.u32()?))
}

#[inline]
pub(crate) fn cpu(fields: &mut Fields<'_>) -> Option<u32> {
    fields.part(8)?.u32()
}

impl Layout {
    #[inline]
    fn size_of(&self, fields: u64) -> usize {
        8 * (self.fields & fields).count_ones() as usize
    }

    /// The id of the counter that made a record. Its place is the same for all counters of a file.
    #[inline]
    pub fn id(&self, raw: &Raw<'_>) -> Option<u64> {
        let from_end = |size| raw.body.rest.len().checked_sub(size);
        let at = match raw.kind == kind::SAMPLE {
            true if self.has(has::IDENTIFIER) => 0,
            true if self.has(has::ID) => self.size_of(has::IP | has::TID | has::TIME | has::ADDR),
            false if !self.marks_every_record => return None,
            false if self.has(has::IDENTIFIER) => from_end(8)?,
            false if self.has(has::ID) => {
                from_end(self.size_of(has::ID | has::STREAM_ID | has::CPU))?
            }
            _ => return None,
        };
        Fields { rest: raw.body.rest.get(at..)?, ..raw.body }.u64()
    }

    /// The origin of one of the kernel's records other than a sample.
    pub fn origin(&self, raw: &Raw<'_>) -> Option<Origin> {
        if !self.marks_every_record {
            return Some(Origin::default());
        }
        let ids = has::ID | has::STREAM_ID;
        let size = self.size_of(has::TID | has::TIME | ids | has::CPU | has::IDENTIFIER);
        let mut end = raw.body;
        end.part(end.rest.len().checked_sub(size)? as u64)?;
        let task = end.optional(self.has(has::TID), task)?;
        let time = end.optional(self.has(has::TIME), Fields::u64)?;
        end.part(self.size_of(ids) as u64)?;
        Some(Origin { task, time, cpu: end.optional(self.has(has::CPU), cpu)? })
    }
}
