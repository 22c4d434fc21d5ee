//! An input after its first pass.

use std::time::Duration;

use pmc_image::Search;
use pmclog_format::Preamble;
use pmclog_format::extension::{Assembler, Extension};

use super::context::Context;
use super::events::Event;
use super::facts::Facts;
use super::images::{LoggedImage, LoggedImageId};
use super::infer;
use super::options::Options;
use super::place::Assumptions;
use super::stream::Stream;
use crate::error::Error;
use crate::input::perf::HardwareTrace;
use crate::input::{Decoder, LogFile, Outline, pmclog};
use crate::limits;

/// An input whose history is known, so that its samples can be resolved in any order.
#[derive(Debug)]
pub struct Recording {
    pub(crate) stream: Stream,
    pub(super) trace: Option<HardwareTrace>,
}

impl Recording {
    /// Makes the first pass over a log. Logs that were joined, as by `cat`, give a recording each.
    pub(crate) fn of_logs(mut log: LogFile, options: &Options) -> Result<Vec<Self>, Error> {
        let name = log.name().to_owned();
        let mut all = Vec::new();
        loop {
            let preamble = log.preamble()?;
            let mut outline = pmclog::scan(&log, &preamble)?;
            let rest = outline.next_log.map(|offset| log.split_off(offset));
            all.push(Self::new(log, None, &preamble, &mut outline, options)?);
            let Some(rest) = rest else { return Ok(all) };
            let number = all.len() as u64 + 1;
            limits::JOINED_LOGS.check(number).map_err(|cause| Error::new(&name, cause))?;
            log = rest;
            log.name = format!("{name} (log {number})");
        }
    }

    /// Without a `decoder`, the input is a log.
    pub(super) fn new(
        log: LogFile,
        decoder: Option<Decoder>,
        preamble: &Preamble,
        outline: &mut Outline,
        options: &Options,
    ) -> Result<Self, Error> {
        let name = log.name().to_owned();
        let refused = |cause| Error::new(&name, cause);
        let mut options = options.clone();
        options.search.archive = log.archive.clone();
        let mut context = Context::new(preamble, &options, &name);
        let chunks = std::mem::take(&mut outline.chunks);
        let changes = context.read_facts(outline).map_err(refused)?;
        context.facts.warnings.extend(log.warning.iter().chain(&outline.warnings).cloned());
        infer::page_size(&mut context, &changes);
        context.replay(&changes, context.assumptions()).map_err(refused)?;

        let decoder = decoder.unwrap_or(Decoder::Pmclog(context.pmclog_decoder()));
        let mut stream = Stream { log, decoder, chunks, context, has_waits: outline.has_waits };
        let pie_biases = infer::pie_biases(&mut stream)?;
        if !pie_biases.is_empty() {
            let assumptions = Assumptions { pie_biases, ..stream.context.assumptions() };
            stream.context.replay(&changes, assumptions).map_err(refused)?;
        }
        Ok(Self { stream, trace: None })
    }

    /// Reads the sets of labels, which can be as many as the samples and so wait until needed.
    pub(crate) fn load_labels(&self) -> Result<(), Error> {
        let context = &self.stream.context;
        if !context.facts.has_labels || context.label_sets.get().is_some() {
            return Ok(());
        }
        let mut assembler = Assembler::default();
        let mut sets = foldhash::HashMap::default();
        self.stream.for_each_chunk(|chunk| {
            for raw in chunk.records().filter(|raw| raw.is_label_set()) {
                if let Ok(Some(Extension::Labels(set))) = assembler.push(&raw) {
                    sets.insert(set.id, context.labels_in(&set));
                }
            }
            Ok::<_, Error>(())
        })?;
        context.label_sets.get_or_init(|| sets);
        Ok(())
    }

    /// Puts its first record so long after the start of a clock that it shares with other inputs.
    pub fn set_clock_offset(&mut self, offset: Duration) {
        self.stream.context.facts.clock_offset = offset;
    }

    /// Its samples and records.
    pub fn stream(&self) -> &Stream {
        &self.stream
    }

    /// Its file.
    pub fn log(&self) -> &LogFile {
        &self.stream.log
    }

    /// What it says of itself.
    pub fn facts(&self) -> &Facts {
        &self.stream.context.facts
    }

    /// Its events, in the order of their allocation.
    pub fn events(&self) -> &[Event] {
        &self.stream.context.events.list
    }

    /// Every image that it names.
    pub fn images(&self) -> &[LoggedImage] {
        &self.stream.context.images.list
    }

    /// One of [`Self::images`].
    pub fn image(&self, id: LoggedImageId) -> &LoggedImage {
        &self.stream.context.images[id]
    }

    /// The hardware trace of a perf.data file, if [`Options::with_trace`] asked for it.
    pub fn trace(&self) -> Option<&HardwareTrace> {
        self.trace.as_ref()
    }

    /// Where its files are looked for.
    pub fn search(&self) -> &Search {
        &self.stream.context.images.search
    }
}
