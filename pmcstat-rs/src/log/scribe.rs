//! The thread that completes the log and writes it.

use std::io;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use pmc_profile::{Event, Facts, Live, Options, Sample};
use pmclog_format::{Body, Format, Preamble, Record, Records};

use super::symbols::{ImageChanges, Symbolizer};
use crate::rotation::Boundary;

/// Beyond this many batches the back end waits, and the kernel counts what it has to drop.
const QUEUE_LENGTH: usize = 256;
const MOST_BYTES_AT_REST: u64 = 64 << 20;

/// Takes the log, some whole records at a time.
pub trait Sink: Send {
    fn take(&mut self, records: &[u8]) -> io::Result<()>;

    /// Hears that a batch and its names have been given, also if it was empty.
    fn end_batch(&mut self, _retired_images: &[u32], _: Option<Boundary>) {}

    fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[derive(Default)]
pub struct Batch {
    pub bytes: Vec<u8>,
    pub images: ImageChanges,
    /// The start of the segment that follows it.
    pub boundary: Option<Boundary>,
}

/// Options with which a live log's images are not looked for, so that no file is kept open.
pub fn without_files() -> Options {
    let mut options = Options::default();
    options.search.sysroots.push("/dev/null".into());
    options
}

/// What a finished log holds.
#[derive(Debug)]
pub struct Summary {
    pub facts: Facts,
    /// The samples of each sampling event, in the order of the command line.
    pub samples: Vec<(String, u64)>,
    /// The CPU time that the samples stand for, as far as their rates tell it.
    pub sampled_time: Duration,
    pub waits: u64,
    pub bytes: u64,
}

pub struct Scribe {
    batches: Option<SyncSender<Batch>>,
    thread: Option<JoinHandle<io::Result<Summary>>>,
}

impl Scribe {
    /// Until `rests_until`, it writes the records but puts off their names.
    pub fn start(
        format: Format,
        sinks: Vec<Box<dyn Sink>>,
        with_symbols: bool,
        rests_until: Instant,
    ) -> Self {
        let (sender, receiver) = sync_channel(QUEUE_LENGTH);
        let thread = std::thread::spawn(move || {
            let symbolizer = with_symbols.then(Symbolizer::default);
            Writer { format, sinks, symbolizer, offset: 0, latest: 0 }.run(receiver, rests_until)
        });
        Self { batches: Some(sender), thread: Some(thread) }
    }

    pub fn send(&mut self, batch: Batch) -> io::Result<()> {
        match self.batches.as_ref().map(|batches| batches.send(batch)) {
            Some(Ok(())) => Ok(()),
            _ => self.finish().map(drop),
        }
    }

    pub fn finish(&mut self) -> io::Result<Summary> {
        self.batches = None;
        let outcome = self.thread.take().and_then(|thread| thread.join().ok());
        outcome.unwrap_or_else(|| Err(io::Error::other("its writer has stopped")))
    }
}

fn title(event: &Event) -> String {
    let by = event.sampler.as_ref().map_or(String::new(), |sampler| format!(" by {sampler}"));
    format!("{}{by}", event.name)
}

struct Writer {
    format: Format,
    sinks: Vec<Box<dyn Sink>>,
    symbolizer: Option<Symbolizer>,
    offset: u64,
    latest: u64,
}

impl Writer {
    fn run(mut self, batches: Receiver<Batch>, rests_until: Instant) -> io::Result<Summary> {
        let mut batches = batches.iter().skip_while(|batch| batch.bytes.is_empty()).peekable();
        let first = batches.peek().map_or(&[][..], |batch| &batch.bytes);
        let mut preamble = Preamble::detect(first).map_err(io::Error::other)?;
        preamble.format = self.format;
        let mut live = Live::new(&preamble, &without_files());
        // Those that are written but have not been read, with their offsets.
        let mut unread = Vec::new();
        for batch in batches {
            let (offset, is_urgent) = (self.offset, batch.images.are_urgent());
            self.write(&batch.bytes)?;
            let (retired, boundary) = (batch.images.retired.clone(), batch.boundary);
            unread.push((offset, batch));
            let is_resting = Instant::now() < rests_until && self.offset < MOST_BYTES_AT_REST;
            if is_urgent || !is_resting {
                self.add_names(unread.drain(..), &mut live, is_resting)?;
            }
            if boundary.is_some() {
                self.settle_names()?;
            }
            self.sinks.iter_mut().for_each(|sink| sink.end_batch(&retired, boundary));
        }
        self.add_names(unread.into_iter(), &mut live, false)?;
        self.settle_names()?;
        let mut end = Vec::new();
        Record::new(self.latest, Body::CloseLog).encode(self.format, &mut end)?;
        self.write(&end)?;
        self.sinks.iter_mut().try_for_each(|sink| sink.close())?;

        let events = live.events();
        let (counters, waits): (Vec<_>, Vec<_>) =
            events.iter().partition(|event| event.is_sampled());
        let sampling =
            counters.into_iter().filter(|event| event.mode.is_none_or(|mode| mode.is_sampling()));
        let by_frequency = live.events().iter().filter(|event| event.frequency > 0);
        let seconds = by_frequency.map(|event| event.samples() as f64 / event.frequency as f64);
        Ok(Summary {
            sampled_time: Duration::from_secs_f64(seconds.fold(0.0, f64::max)),
            facts: live.facts().clone(),
            samples: sampling.map(|event| (title(event), event.samples())).collect(),
            waits: waits.into_iter().map(Event::samples).sum(),
            bytes: self.offset,
        })
    }

    fn add_names(
        &mut self,
        batches: impl Iterator<Item = (u64, Batch)>,
        live: &mut Live,
        is_resting: bool,
    ) -> io::Result<()> {
        let mut names = Vec::new();
        for (offset, batch) in batches {
            for raw in Records::new(self.format, &batch.bytes, offset).flatten() {
                self.latest = self.latest.max(raw.time());
                let mut note = |sample: &Sample<'_>| {
                    self.symbolizer.iter_mut().for_each(|symbolizer| symbolizer.note(sample));
                };
                if raw.is_wait() {
                    live.push_wait(&raw, note);
                } else {
                    live.push(&raw).iter().for_each(&mut note);
                }
            }
            let retired = batch.images.retired.clone();
            if let Some(symbolizer) = &mut self.symbolizer {
                for extension in symbolizer.new_names(live, batch.images, is_resting) {
                    extension.encode(self.latest, self.format, &mut names)?;
                }
            }
            for image in retired {
                live.forget_image(image);
            }
        }
        self.write(&names)
    }

    /// Writes the names that were put off, as a log or a segment ends.
    fn settle_names(&mut self) -> io::Result<()> {
        let mut names = Vec::new();
        for extension in self.symbolizer.iter_mut().flat_map(Symbolizer::finish) {
            extension.encode(self.latest, self.format, &mut names)?;
        }
        self.write(&names)
    }

    fn write(&mut self, records: &[u8]) -> io::Result<()> {
        if records.is_empty() {
            return Ok(());
        }
        self.offset += records.len() as u64;
        self.sinks.iter_mut().try_for_each(|sink| sink.take(records))
    }
}
