//! The thread that completes the log and writes it.

use std::collections::BTreeMap;
use std::io;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::JoinHandle;

use pmc_profile::{Facts, Live, Options};
use pmclog_format::{Body, Format, Preamble, Record, Records};

use super::symbols::{NameSource, Symbolizer};

/// Beyond this many batches the back end waits, and the kernel counts what it has to drop.
const QUEUE_LENGTH: usize = 256;

/// Takes the log, some whole records at a time.
pub trait Sink: Send {
    fn take(&mut self, records: &[u8]) -> io::Result<()>;

    fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[derive(Default)]
pub struct Batch {
    pub bytes: Vec<u8>,
    pub name_sources: Vec<(u32, Box<dyn NameSource>)>,
    pub retired: Vec<u32>,
}

/// What a finished log holds.
#[derive(Debug)]
pub struct Summary {
    pub facts: Facts,
    /// The samples of each sampling event, in the order of the command line.
    pub samples: Vec<(String, u64)>,
    /// The samples in the kernel, on behalf of a program, whose stack stops at the kernel's entry.
    pub without_user_callers: u64,
    pub bytes: u64,
}

pub struct Scribe {
    batches: Option<SyncSender<Batch>>,
    thread: Option<JoinHandle<io::Result<Summary>>>,
}

impl Scribe {
    pub fn start(format: Format, sinks: Vec<Box<dyn Sink>>, with_symbols: bool) -> Self {
        let (sender, receiver) = sync_channel(QUEUE_LENGTH);
        let thread = std::thread::spawn(move || {
            let symbolizer = with_symbols.then(Symbolizer::default);
            Desk { format, sinks, symbolizer, offset: 0, latest: 0, kernel_only: BTreeMap::new() }
                .run(receiver)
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

struct Desk {
    format: Format,
    sinks: Vec<Box<dyn Sink>>,
    symbolizer: Option<Symbolizer>,
    offset: u64,
    latest: u64,
    kernel_only: BTreeMap<pmc_profile::EventId, u64>,
}

impl Desk {
    fn run(mut self, batches: Receiver<Batch>) -> io::Result<Summary> {
        let mut batches = batches.iter().filter(|batch| !batch.bytes.is_empty()).peekable();
        let first = batches.peek().map_or(&[][..], |batch| &batch.bytes);
        let mut preamble = Preamble::detect(first).map_err(io::Error::other)?;
        preamble.format = self.format;
        let mut live = Live::new(&preamble, &Options::default());
        for batch in batches {
            self.complete(batch, &mut live)?;
        }
        let mut end = Vec::new();
        if let Some(symbolizer) = &mut self.symbolizer {
            symbolizer
                .finish()
                .iter()
                .try_for_each(|e| e.encode(self.latest, self.format, &mut end))?;
        }
        Record::new(self.latest, Body::CloseLog).encode(self.format, &mut end)?;
        self.write(&end)?;
        self.sinks.iter_mut().try_for_each(|sink| sink.close())?;

        let events = live.events();
        let lacks_user_stacks = |event: &pmc_profile::Event| {
            use pmclog_format::PmcFlags as Flags;
            event.flags.contains(Flags::CALL_CHAIN) && !event.flags.contains(Flags::USER_CALL_CHAIN)
        };
        let kernel_only =
            self.kernel_only.iter().filter(|(id, _)| lacks_user_stacks(&events[id.0]));
        let sampling =
            events.iter().filter(|event| event.mode.is_none_or(|mode| mode.is_sampling()));
        Ok(Summary {
            facts: live.facts().clone(),
            samples: sampling.map(|event| (event.name.clone(), event.samples())).collect(),
            without_user_callers: kernel_only.map(|(_, samples)| samples).sum(),
            bytes: self.offset,
        })
    }

    fn complete(&mut self, mut batch: Batch, live: &mut Live) -> io::Result<()> {
        for raw in Records::new(self.format, &batch.bytes, self.offset).flatten() {
            self.latest = self.latest.max(raw.time());
            let Some(sample) = live.push(&raw) else { continue };
            if sample.is_kernel() && sample.has_user_mappings() {
                *self.kernel_only.entry(sample.event).or_default() += 1;
            }
            self.symbolizer.iter_mut().for_each(|symbolizer| symbolizer.note(&sample));
        }
        if let Some(symbolizer) = &mut self.symbolizer {
            for extension in symbolizer.new_names(live, batch.name_sources, &batch.retired) {
                extension.encode(self.latest, self.format, &mut batch.bytes)?;
            }
        }
        self.write(&batch.bytes)
    }

    fn write(&mut self, records: &[u8]) -> io::Result<()> {
        self.offset += records.len() as u64;
        self.sinks.iter_mut().try_for_each(|sink| sink.take(records))
    }
}
