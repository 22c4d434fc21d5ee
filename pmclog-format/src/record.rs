//! Decoded records. Fields that a generation lacks read as zero and are not written.

use crate::{CallChain, CpuType, EventCode, Kind, PmcFlags, PmcId, Version};

/// The process id of the kernel's own mappings.
pub const KERNEL_PID: i32 = -1;

/// A decoded record. Paths and names are bytes without their NUL, in no defined encoding.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Record<'a> {
    /// The recording CPU's cycle counter. Up to major 3: nanoseconds of Unix time, of which the
    /// part below a second wraps at 2^28.
    pub time: u64,
    /// The header's unused word. Kernels leave stale data here; for pmcstat-rs's use of it see
    /// [`SampleWord`](crate::extension::SampleWord).
    pub spare: u32,
    /// The fields.
    pub body: Body<'a>,
    pub(crate) filler: Filler<'a>,
}

/// The bytes of a record that belong to no field, kept so that it can be written back unchanged.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Filler<'a> {
    /// No record has more than one pad between its fields.
    pub pad: [u8; 4],
    /// All that follows the last field, from a string's NUL on. `None` in a new record.
    pub tail: Option<&'a [u8]>,
    /// PMCALLOCATEDYN as FreeBSD's header declares it, unlike what its kernel writes.
    pub omits_rate: bool,
    /// The nanoseconds in an old header, which in a damaged log may amount to seconds.
    pub nanoseconds: u32,
    /// Whether a decoded INITIALIZE had a 32-bit `time_t`.
    pub short_time: Option<bool>,
}

impl<'a> Record<'a> {
    /// A record to be written.
    pub fn new(time: u64, body: Body<'a>) -> Self {
        Self { time, spare: 0, body, filler: Filler::default() }
    }

    /// A named counter without its rate. Kernels put that where FreeBSD's reader expects the name.
    pub fn named_counter(time: u64, mut counter: Allocate<'a>, name: &'a str) -> Self {
        counter.rate = 0;
        counter.name = Some(&name.as_bytes()[..name.len().min(63)]);
        let filler = Filler { omits_rate: true, ..Filler::default() };
        Self { time, spare: 0, body: Body::Allocate(counter), filler }
    }
}

/// The fields of each type of record.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Body<'a> {
    /// CLOSELOG: the recorder closed the log. Valid records may follow.
    CloseLog,
    /// DROPNOTIFY: records were lost. No known driver writes it.
    DropNotify,
    /// INITIALIZE: the first record.
    Initialize(Initialize<'a>),
    /// PCSAMPLE: a sample without callers, from majors 1 and 2.
    PcSample(PcSample),
    /// PMCALLOCATE, or with a name PMCALLOCATEDYN: a counter and its event.
    Allocate(Allocate<'a>),
    /// PMCATTACH: a counter starts to watch a process.
    Attach(Attach<'a>),
    /// PMCDETACH: it stops.
    Detach(Detach),
    /// PROCCSW: the events counted since a thread was last switched in.
    ContextSwitch(Count),
    /// PROCEXEC: a process replaced all of its mappings by a new program.
    Exec(Exec<'a>),
    /// PROCEXIT: an exiting process's total on a counting PMC.
    ProcessExit(Count),
    /// PROCFORK: a new process, with a copy of its parent's mappings.
    Fork(Fork),
    /// SYSEXIT: the process with this id exited (system-wide sampling only).
    SystemExit(i32),
    /// USERDATA: a marker, or an [extension](crate::extension).
    UserData(UserData<'a>),
    /// MAP_IN: a file was mapped as code.
    MapIn(MapIn<'a>),
    /// MAP_OUT: a range that held code was unmapped.
    MapOut(MapOut),
    /// CALLCHAIN: a sample.
    CallChain(CallChain<'a>),
    /// THR_CREATE: a thread started or was renamed.
    ThreadCreate(ThreadCreate<'a>),
    /// THR_EXIT: the thread with this id exited.
    ThreadExit(u32),
    /// PROC_CREATE: a process and its name.
    ProcessCreate(ProcessCreate<'a>),
    /// A type that this crate does not know: its number, and the bytes after the header.
    Unknown(u8, &'a [u8]),
}

impl Body<'_> {
    /// The type of record that holds these fields.
    pub fn kind(&self) -> Kind {
        match self {
            Self::CloseLog => Kind::CloseLog,
            Self::DropNotify => Kind::DropNotify,
            Self::Initialize(_) => Kind::Initialize,
            Self::PcSample(_) => Kind::PcSample,
            Self::Allocate(Allocate { name: None, .. }) => Kind::Allocate,
            Self::Allocate(_) => Kind::AllocateDynamic,
            Self::Attach(_) => Kind::Attach,
            Self::Detach(_) => Kind::Detach,
            Self::ContextSwitch(_) => Kind::ContextSwitch,
            Self::Exec(_) => Kind::Exec,
            Self::ProcessExit(_) => Kind::ProcessExit,
            Self::Fork(_) => Kind::Fork,
            Self::SystemExit(_) => Kind::SystemExit,
            Self::UserData(_) => Kind::UserData,
            Self::MapIn(_) => Kind::MapIn,
            Self::MapOut(_) => Kind::MapOut,
            Self::CallChain(_) => Kind::CallChain,
            Self::ThreadCreate(_) => Kind::ThreadCreate,
            Self::ThreadExit(_) => Kind::ThreadExit,
            Self::ProcessCreate(_) => Kind::ProcessCreate,
            Self::Unknown(number, _) => Kind::Unknown(*number),
        }
    }
}

/// Declares structs that may gain fields, each with a constructor for those it has today.
macro_rules! fields {
    ($($(#[$doc:meta])* $name:ident$(<$life:lifetime>)? {
        $($(#[$field_doc:meta])* $field:ident: $type:ty,)*
    })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct $name$(<$life>)? {
            $($(#[$field_doc])* pub $field: $type,)*
        }

        impl$(<$life>)? $name$(<$life>)? {
            /// Takes the fields in the order in which they are declared.
            pub fn new($($field: $type),*) -> Self {
                Self { $($field),* }
            }
        }
    )*};
}

fields! {
    /// The fields of INITIALIZE. Up to major 3 it has only the first two.
    Initialize<'a> {
        /// The driver's version.
        version: Version,
        /// The processor family.
        cpu_type: CpuType,
        /// Ticks of [`Record::time`] in a second; zero on everything but x86.
        tsc_frequency: u64,
        /// Unix time of this record: seconds.
        seconds: u64,
        /// Unix time of this record: nanoseconds.
        nanoseconds: u64,
        /// Such as `GenuineIntel-6-4D-8`; may be empty.
        cpu_id: &'a [u8],
    }

    /// The fields of PCSAMPLE.
    PcSample {
        /// The process that was running.
        pid: i32,
        /// The interrupted instruction.
        pc: u64,
        /// The counter that fired.
        pmc: PmcId,
        /// Not zero if the CPU was in user mode.
        user_mode: u32,
    }

    /// The fields of PMCALLOCATE and PMCALLOCATEDYN.
    Allocate<'a> {
        /// The new counter.
        pmc: PmcId,
        /// Its event.
        event: EventCode,
        /// Its flags.
        flags: PmcFlags,
        /// Events for each sample, or a counting PMC's first value.
        rate: u64,
        /// The event's name, which kernels give for software events only.
        name: Option<&'a [u8]>,
    }

    /// The fields of PMCATTACH.
    Attach<'a> {
        /// The counter.
        pmc: PmcId,
        /// Its target.
        pid: i32,
        /// The target's program.
        path: &'a [u8],
    }

    /// The fields of PMCDETACH.
    Detach {
        /// The counter.
        pmc: PmcId,
        /// Its former target.
        pid: i32,
    }

    /// The fields of PROCCSW and PROCEXIT.
    Count {
        /// The counter.
        pmc: PmcId,
        /// The process counted.
        pid: i32,
        /// The thread, in PROCCSW from major 9 on.
        tid: u32,
        /// The number of events.
        value: u64,
    }

    /// The fields of PROCEXEC. It repeats for each counter attached to the process.
    Exec<'a> {
        /// The process.
        pid: i32,
        /// An attached counter, or [`PmcId::NONE`] in system-wide sampling.
        pmc: PmcId,
        /// Where the program and its run-time linker lie. Neither gets a MAP_IN.
        addresses: ExecAddresses,
        /// The new program.
        path: &'a [u8],
    }

    /// The fields of PROCFORK.
    Fork {
        /// The process that forked.
        parent: i32,
        /// The new process.
        child: i32,
    }

    /// The fields of USERDATA.
    UserData<'a> {
        /// The value that the program gave to `pmc_writelog`.
        value: u32,
        /// The rest of the record: a stale word from a kernel, or an extension's content.
        extra: &'a [u8],
    }

    /// The fields of MAP_IN. It has no length and no file offset.
    MapIn<'a> {
        /// The process, or [`KERNEL_PID`].
        pid: i32,
        /// Log2 of the page size, or 0 if the kernel did not record it.
        page_shift: u8,
        /// In a process, the first page of the executable segment. For a kernel or module, the
        /// start of the whole image.
        start: u64,
        /// The file. Up to FreeBSD 13, kernels and modules have bare names.
        path: &'a [u8],
    }

    /// The fields of MAP_OUT. The range may cover several mappings, part of one, or none.
    MapOut {
        /// The process, or [`KERNEL_PID`].
        pid: i32,
        /// The first address.
        start: u64,
        /// The address after the last.
        end: u64,
    }

    /// The fields of THR_CREATE.
    ThreadCreate<'a> {
        /// The thread.
        tid: u32,
        /// Its process.
        pid: i32,
        /// The process's `p_flag`; 0x4 marks a kernel process.
        flags: u32,
        /// The thread's name, of at most 20 bytes.
        name: &'a [u8],
    }

    /// The fields of PROC_CREATE.
    ProcessCreate<'a> {
        /// The process.
        pid: i32,
        /// Its `p_flag`; 0x4 marks a kernel process.
        flags: u32,
        /// Its command name, of at most 20 bytes.
        name: &'a [u8],
    }
}

/// What PROCEXEC tells of the new address space.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ExecAddresses {
    /// Up to major 9: the first instruction run, which is the run-time linker's if there is one.
    Entry(u64),
    /// From major 10 on.
    Bases {
        /// The run-time linker's load bias; equal to `program` if there is none.
        interpreter: u64,
        /// The program's load bias: zero unless it is position-independent.
        program: u64,
    },
}
