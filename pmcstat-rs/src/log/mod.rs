//! Builds the log. A back end fills the [`Journal`]; a thread of its own then adds the names of
//! the sampled functions and writes, so that neither holds up the emptying of the kernel's buffers.

mod destination;
mod file_names;
mod files;
mod labels;
mod scribe;
mod spaces;
mod symbols;
mod waits;

use std::io;
use std::time::{Duration, Instant};

pub use destination::{Destination, is_address, is_compressed};
pub use files::{FILE_CLOCK_LAG, Files, Opened, Proof, Sought, open_regular};
use labels::Labeller;
pub use labels::{Labels, MAX_LABEL_SETS};
use pmc_image::{ElfAddress, ElfFile, Role};
use pmclog_format::extension::{
    Capture, Coverage, EventInfo, Extension, ImageInfo, Loss, LossCause, Mapping, SampleWord,
    StackWriter,
};
use pmclog_format::{Allocate, Body, EventCode, Format, PmcFlags, Record};
use scribe::{Batch, Scribe};
pub use scribe::{Sink, Summary, without_files};
pub use spaces::{Space, Spaces};
pub use symbols::{NameSource, symbols_at};
pub use waits::{Absence, Seen, Stretch};

use crate::failure::Result;
use crate::rotation::{Boundary, Schedule};

/// Records wait for at most this long, so that a killed recorder leaves nearly all.
const BATCH_TIME: Duration = Duration::from_millis(200);
/// Most addresses are new at first, so naming them would weigh on a recording shorter than this.
const SHORT_RECORDING: Duration = Duration::from_secs(12);
const BATCH_SIZE: usize = 256 << 10;

/// The log as a back end sees it.
pub struct Journal {
    format: Format,
    batch: Batch,
    /// The batches before that one, which have not been passed on.
    ended: Vec<Batch>,
    pub coverage: Coverage,
    /// As it was logged, and when.
    capture: Option<(u64, Capture)>,
    /// With `--rotate`.
    pub schedule: Option<Schedule>,
    last_sent: Instant,
    image_count: u32,
    labeller: Labeller,
    stacks: StackWriter,
    scribe: Option<Scribe>,
    /// How long names can wait at first.
    rest: Duration,
    /// What messages call the log.
    name: String,
}

/// A run of an image's code in memory.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extent {
    pub start: u64,
    /// 0 if it is not known.
    pub length: u64,
    pub file_offset: u64,
    pub elf_address: Option<ElfAddress>,
}

impl Journal {
    /// Records are dropped unless [`Self::write_to`] is called.
    pub fn new(format: Format) -> Self {
        let (batch, name, labeller) = Default::default();
        Self {
            format,
            batch,
            ended: Vec::new(),
            coverage: Coverage::Unknown,
            capture: None,
            schedule: None,
            last_sent: Instant::now(),
            image_count: 0,
            labeller,
            stacks: StackWriter::default(),
            scribe: None,
            rest: Duration::ZERO,
            name,
        }
    }

    pub fn write_to(&mut self, name: &str, sinks: Vec<Box<dyn Sink>>, with_symbols: bool) {
        let scribe = Scribe::start(self.format, sinks, with_symbols, Instant::now() + self.rest);
        (self.name, self.scribe) = (name.into(), Some(scribe));
    }

    pub fn record(&mut self, time: u64, body: Body<'_>) {
        self.write(&Record::new(time, body));
    }

    pub fn write(&mut self, record: &Record<'_>) {
        // Only a record over 64 KiB can fail, and no path or stack that a kernel gives is so long.
        if record.encode(self.format, &mut self.batch.bytes).is_err() {
            self.loss(record.time, LossCause::Other, 1, None);
        }
    }

    /// Logs a counter by its event's name, which any release of pmcstat can read.
    pub fn counter(&mut self, time: u64, (code, flags): (EventCode, PmcFlags), info: EventInfo) {
        let counter = Allocate::new(info.pmc, code, flags, 0, None);
        self.write(&Record::named_counter(time, counter, &info.name));
        self.extension(time, &Extension::Event(info));
    }

    /// Adds a sample as a kernel wrote it, but for the stale word in its header.
    pub fn copy_sample(&mut self, bytes: &[u8], word: SampleWord) {
        let start = self.batch.bytes.len();
        self.copy(bytes);
        self.batch.bytes[start + 4..][..4].copy_from_slice(&word.0.to_ne_bytes());
    }

    /// Adds a record that is already in the log's format.
    pub fn copy(&mut self, bytes: &[u8]) {
        self.batch.bytes.extend_from_slice(bytes);
    }

    pub fn extension(&mut self, time: u64, extension: &Extension) {
        _ = extension.encode(time, self.format, &mut self.batch.bytes);
    }

    /// Adds what every system knows alike to `capture`, and logs it.
    pub fn capture(&mut self, time: u64, mut capture: Capture) {
        let names = kmod_shim::os::names();
        capture.recorder = concat!("pmcstat-rs ", env!("CARGO_PKG_VERSION")).into();
        (capture.release, capture.machine, capture.host) =
            (names.release, names.machine, names.host);
        capture.command = std::env::args_os().map(|word| word.to_string_lossy().into()).collect();
        (capture.all_mappings, capture.coverage) = (true, self.coverage);
        self.capture = Some((time, capture.clone()));
        self.extension(time, &Extension::Capture(capture));
    }

    /// Says that the command has ended before `-l` could end the recording.
    pub fn cover_command(&mut self) {
        if let Some((time, mut capture)) =
            self.capture.take().filter(|_| self.coverage == Coverage::Interval)
        {
            capture.coverage = Coverage::Command;
            self.extension(time, &Extension::Capture(capture));
        }
    }

    pub fn loss(&mut self, time: u64, cause: LossCause, count: u64, cpu: Option<u32>) {
        if count > 0 {
            let mut loss = Loss::default();
            (loss.cause, loss.count, loss.cpu) = (cause, count, cpu);
            self.extension(time, &Extension::Loss(loss));
        }
    }

    /// Logs an image, and returns the id that it gave it.
    pub fn image(
        &mut self,
        time: u64,
        mut info: ImageInfo,
        names: Option<Box<dyn NameSource>>,
    ) -> u32 {
        self.image_count += 1;
        info.id = self.image_count;
        self.extension(time, &Extension::Image(info));
        self.batch.images.added.extend(names.map(|names| (self.image_count, names)));
        self.image_count
    }

    pub fn mapping(&mut self, time: u64, pid: i32, image: u32, extent: Extent) {
        let mut mapping = Mapping::default();
        (mapping.pid, mapping.image) = (pid, image);
        (mapping.start, mapping.length, mapping.file_offset) =
            (extent.start, extent.length, extent.file_offset);
        mapping.elf_address = extent.elf_address.map(|address| address.0);
        self.extension(time, &Extension::Mapping(mapping));
    }

    /// Keeps the naming of samples out of a short recording. Call it before [`Self::write_to`].
    pub fn put_off_names(&mut self) {
        if self.schedule.is_none() {
            self.rest = SHORT_RECORDING;
        }
    }

    /// Reads the names of these images now, and not while they are being sampled. It works only
    /// before any record has been passed on.
    pub fn load_names(&mut self, images: &[u32]) {
        for (_, names) in self.batch.images.added.iter_mut().filter(|new| images.contains(&new.0)) {
            names.functions_at(&[], false);
            // The first question has the whole unwind table indexed.
            let image = names.image().filter(|image| image.identity().role == Role::User);
            image.map(|image| image.frame_at(ElfAddress(0)));
        }
    }

    /// Says that `image` will get no more samples, so that its names can be settled.
    pub fn retire(&mut self, image: u32) {
        self.batch.images.retired.push(image);
    }

    /// Gives the names of `image` their file again, or with `None` has them let go of it.
    pub fn set_file(&mut self, image: u32, file: Option<ElfFile>) {
        self.batch.images.files.push((image, file));
    }

    /// Passes the records on if they are many or old enough. Fails if the log cannot be written.
    pub fn pass_on(&mut self) -> Result<()> {
        self.labeller.watcher.iter_mut().for_each(pmc_labels::Watcher::poll);
        let boundary = self.schedule.as_mut().and_then(Schedule::take_overdue);
        if boundary.is_some()
            || self.batch.bytes.len() >= BATCH_SIZE
            || self.last_sent.elapsed() >= BATCH_TIME
            || self.batch.images.are_urgent()
        {
            self.end_batch(boundary);
        }
        let outcome = self.send();
        self.explain(outcome)
    }

    /// A new segment follows it if `boundary` is given.
    fn end_batch(&mut self, boundary: Option<Boundary>) {
        let batch = Batch { boundary, ..std::mem::take(&mut self.batch) };
        self.batch.bytes.reserve(batch.bytes.len() * 5 / 4);
        self.ended.push(batch);
        self.last_sent = Instant::now();
    }

    fn send(&mut self) -> io::Result<()> {
        let mut batches = self.ended.drain(..);
        self.scribe.as_mut().map_or(Ok(()), |scribe| batches.try_for_each(|own| scribe.send(own)))
    }

    /// Writes the rest, and the close record.
    pub fn finish(mut self) -> Result<Option<Summary>> {
        self.end_batch(None);
        let outcome =
            self.send().and_then(|()| self.scribe.as_mut().map(Scribe::finish).transpose());
        self.explain(outcome)
    }

    fn explain<T>(&self, outcome: io::Result<T>) -> Result<T> {
        crate::outputs::explain_write(outcome, &self.name)
    }
}
