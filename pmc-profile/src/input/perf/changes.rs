//! Says how the processes of a perf.data file change, in the records of a log.

use std::io;
use std::ops::Range;
use std::time::{Duration, SystemTime};

use foldhash::{HashMap, HashSet};
use perf_format::{Fields, Header, Raw, Record};
use pmc_image::Search;
use pmclog_format::extension::{Extension, Loss, LossCause};
use pmclog_format::{
    Body, ByteOrder, Exec, ExecAddresses, Fork, Format, KERNEL_PID, PmcId, Preamble, ProcessCreate,
    Records, ThreadCreate, Version, Width,
};

use super::images::UserImages;
use super::kernel::Kernel;
use crate::error::Cause;
use crate::input::outline::Outline;
use crate::limits;

/// The generation of pmclog in whose records all but the samples are expressed.
pub const VERSION: Version = Version::MAJOR_10;
const MAX_NAME: usize = 19;

/// A record that has been set aside, until all are in time order.
pub struct Change {
    pub time: u64,
    pub offset: u64,
    pub kind: u32,
    pub flags: u16,
    /// Its part of the bytes of all.
    pub body: Range<usize>,
}

/// Puts records into an outline, at the time and offset of the one that they stand for.
pub struct Journal {
    pub time: u64,
    pub offset: u64,
    outline: Outline,
    format: Format,
    preamble: Option<Preamble>,
    image_count: u32,
    bytes: Vec<u8>,
}

impl Journal {
    pub fn new(outline: Outline, time: u64) -> Result<Self, Cause> {
        let format = Format::new(VERSION, ByteOrder::Little, Width::Bits64);
        let format = format.map_err(|error| error.kind)?;
        let (preamble, bytes) = Default::default();
        Ok(Self { time, offset: 0, outline, format, preamble, image_count: 0, bytes })
    }

    pub fn record(&mut self, body: Body<'_>) -> io::Result<()> {
        pmclog_format::Record::new(self.time, body).encode(self.format, &mut self.bytes)?;
        self.keep();
        Ok(())
    }

    pub fn extension(&mut self, extension: Extension) -> io::Result<()> {
        extension.encode(self.time, self.format, &mut self.bytes)?;
        self.keep();
        Ok(())
    }

    fn keep(&mut self) {
        if self.preamble.is_none() {
            self.preamble = Preamble::detect(&self.bytes).ok();
        }
        for raw in Records::new(self.format, &self.bytes, 0).flatten() {
            self.outline.add_record(&raw, self.offset);
        }
        self.bytes.clear();
    }

    pub fn new_image_id(&mut self) -> u32 {
        self.image_count += 1;
        self.image_count
    }

    fn loss(&mut self, cause: LossCause, count: u64) -> io::Result<()> {
        let mut loss = Loss::default();
        (loss.cause, loss.count) = (cause, count);
        if count == 0 { Ok(()) } else { self.extension(Extension::Loss(loss)) }
    }

    /// Also gives the start of the log.
    pub fn finish(self) -> Result<(Outline, Preamble), Cause> {
        Ok((self.outline, self.preamble.ok_or(perf_format::Error::Damaged)?))
    }
}

pub struct Changes<'a> {
    header: &'a Header,
    /// A stamp and its date.
    start: Option<(u64, SystemTime)>,
    images: UserImages<'a>,
    kernel: Kernel<'a>,
    thread_names: HashMap<u32, &'a [u8]>,
    /// The losses that the kernel reported, and those that perf read from its counters at the end.
    reported: u64,
    read_at_end: u64,
}

impl<'a> Changes<'a> {
    pub fn new(header: &'a Header, start: Option<(u64, SystemTime)>) -> Self {
        let (images, kernel) = (UserImages::new(header), Kernel::new(header));
        let thread_names = HashMap::default();
        Self { header, start, images, kernel, thread_names, reported: 0, read_at_end: 0 }
    }

    /// `changes` are in time order, and their bodies in `bytes`.
    pub fn log(
        &mut self,
        changes: &[Change],
        bytes: &'a [u8],
        journal: &mut Journal,
    ) -> Result<(), Cause> {
        let order = self.header.order;
        let records = changes.iter().filter_map(|change| {
            let body = Fields { rest: &bytes[change.body.clone()], order };
            Some((change, Raw { kind: change.kind, flags: change.flags, body }.decode()?))
        });
        for (_, record) in records.clone() {
            if let Record::Mmap(mapping) = record {
                self.images.foresee(&mapping);
            }
        }
        for (change, record) in records {
            (journal.time, journal.offset) = (change.time, change.offset);
            self.add(record, journal)?;
            limits::IMAGES.check(journal.image_count.into())?;
            journal.outline.check_limits()?;
        }
        Ok(())
    }

    fn add(&mut self, record: Record<'a>, journal: &mut Journal) -> io::Result<()> {
        match record {
            Record::Mmap(mapping) if mapping.pid == KERNEL_PID => {
                self.kernel.map(&mapping, journal)
            }
            Record::Mmap(mapping) => self.images.map(&mapping, journal),
            Record::Name { pid: pid @ 0.., tid, name, is_exec } => {
                let name = &name[..name.len().min(MAX_NAME)];
                if is_exec {
                    self.images.begin(pid, self.date_of(journal.time));
                    let addresses = ExecAddresses::Bases { interpreter: 0, program: 0 };
                    journal.record(Body::Exec(Exec::new(pid, PmcId::NONE, addresses, name)))?;
                }
                self.name(pid, tid, name, journal)
            }
            Record::Fork { pid: pid @ 0.., tid, parent_pid, parent_tid, is_made_up: false } => {
                if pid != parent_pid && parent_pid >= 0 {
                    self.images.begin(pid, self.date_of(journal.time));
                    journal.record(Body::Fork(Fork::new(parent_pid, pid)))?;
                }
                match self.thread_names.get(&parent_tid) {
                    Some(name) => self.name(pid, tid, name, journal),
                    None => Ok(()),
                }
            }
            Record::KernelCode { address, length, name, is_gone } => {
                self.kernel.change_code((address, length, name), is_gone, journal)
            }
            Record::Lost(count) => {
                self.reported = self.reported.saturating_add(count);
                journal.loss(LossCause::BufferFull, count)
            }
            Record::LostSamples(count) if journal.time == 0 && self.counts_losses() => {
                self.read_at_end = self.read_at_end.saturating_add(count);
                Ok(())
            }
            Record::LostSamples(count) => journal.loss(LossCause::Discarded, count),
            Record::Throttled => journal.loss(LossCause::Throttled, 1),
            _ => Ok(()),
        }
    }

    fn counts_losses(&self) -> bool {
        self.header.events.iter().any(|event| event.attributes.layout.counts_losses())
    }

    fn date_of(&self, stamp: u64) -> Option<SystemTime> {
        let (first, started) = self.start?;
        started.checked_add(Duration::from_nanos(stamp.checked_sub(first)?))
    }

    fn name(
        &mut self,
        pid: i32,
        tid: u32,
        name: &'a [u8],
        journal: &mut Journal,
    ) -> io::Result<()> {
        self.thread_names.insert(tid, name);
        if tid == pid.cast_unsigned() {
            journal.record(Body::ProcessCreate(ProcessCreate::new(pid, 0, name)))?;
        }
        journal.record(Body::ThreadCreate(ThreadCreate::new(tid, pid, 0, name)))
    }

    /// Ends with the names of the kernel's sampled functions, and of generated code.
    pub fn finish(
        self,
        search: &Search,
        kernel_addresses: &HashSet<u64>,
        journal: &mut Journal,
    ) -> io::Result<()> {
        journal.time = journal.time.max(journal.outline.stamps.map_or(0, |stamps| stamps.1));
        // The two count the same records, but the kernel reports a loss only once there is room.
        journal.loss(LossCause::BufferFull, self.read_at_end.saturating_sub(self.reported))?;
        self.kernel.log_names(search, kernel_addresses, journal)?;
        self.images.log_generated_names(search, journal)?;
        if self.header.is_unfinished { Ok(()) } else { journal.record(Body::CloseLog) }
    }
}

/// Logs the idle task, which perf leaves out.
pub fn log_idle_task(journal: &mut Journal) -> io::Result<()> {
    let time = std::mem::take(&mut journal.time);
    journal.record(Body::ProcessCreate(ProcessCreate::new(0, 0, b"swapper")))?;
    journal.time = time;
    Ok(())
}
