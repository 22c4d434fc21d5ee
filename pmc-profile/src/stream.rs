//! The second pass: hands chunks to threads, and gives each sample the state of its own moment.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use pmclog_format::extension::{Assembler, Extension, SampleNote, SampleWord};
use pmclog_format::{PmcId, RawRecord, Records};
use rayon::prelude::*;

use crate::events::Counter;
use crate::history::{Moment, State};
use crate::input::Window;
use crate::recording::Context;
use crate::sample::Taken;
use crate::{Error, Recording, Sample};

/// A run of whole records.
#[derive(Clone, Copy, Debug)]
pub struct Chunk<'a> {
    bytes: &'a [u8],
    offset: u64,
    context: &'a Context,
}

impl<'a> Chunk<'a> {
    /// Its records in file order.
    #[inline]
    pub fn records(&self) -> impl Iterator<Item = RawRecord<'a>> + use<'a> {
        Records::new(self.context.facts.format, self.bytes, self.offset).map_while(Result::ok)
    }

    /// Calls `visit` with each of its samples, in file order.
    #[inline]
    pub fn for_each_sample(&self, mut visit: impl FnMut(&Sample<'a>)) {
        let mut resolver = Resolver::new(self.context);
        for raw in self.records() {
            if let Some(sample) = resolver.resolve(&raw, Moment::of(&raw)) {
                visit(&sample);
            }
        }
    }
}

/// Finds the counter and states of samples, remembering the last of each.
pub(crate) struct Resolver<'a> {
    context: &'a Context,
    counter: Option<(PmcId, Counter, u64)>,
    process: (i32, &'a State, Range<Moment>),
    kernel: (&'a State, Range<Moment>),
    note: SampleNote,
}

impl<'a> Resolver<'a> {
    pub fn new(context: &'a Context) -> Self {
        let (state, _) = context.history.kernel(Moment::END);
        let never = Moment::END..Moment::END;
        let (process, kernel) = ((0, state, never.clone()), (state, never));
        Self { context, counter: None, process, kernel, note: SampleNote::default() }
    }

    /// Takes records in file order, and returns those that are samples.
    #[inline]
    pub fn resolve(&mut self, raw: &RawRecord<'a>, moment: Moment) -> Option<Sample<'a>> {
        let Context { history, events, conventions, .. } = self.context;
        let note = std::mem::take(&mut self.note);
        let Some(taken) = Taken::from_record(raw) else {
            self.note = note_in(raw).unwrap_or_default();
            return None;
        };
        let (pmc, pid) = (taken.chain.pmc, taken.chain.pid);
        let counter = match self.counter {
            Some((last, counter, until)) if last == pmc && raw.offset() < until => counter,
            _ => {
                let (counter, until) = events.counter(pmc, raw.offset())?;
                self.counter = Some((pmc, counter, until));
                counter
            }
        };
        if self.process.0 != pid || !self.process.2.contains(&moment) {
            let (state, moments) = history.state(pid, moment);
            self.process = (pid, state, moments);
        }
        if !self.kernel.1.contains(&moment) {
            self.kernel = history.kernel(moment);
        }
        let mut process = self.process.1;
        // A process that has exited runs no more code of its own: this is another with its pid.
        if process.has_exited && taken.chain.is_user_mode() && conventions.is_exit_final {
            process = history.nothing();
        }
        let word = SampleWord(if conventions.has_sample_words { raw.spare() } else { 0 });
        let period =
            if note.period > 0 { note.period } else { word.period().unwrap_or(counter.rate) };
        Some(Sample {
            stamp: raw.time(),
            event: counter.event,
            period: period.max(1),
            is_cut: word.is_stack_cut(),
            has_copy_ended: word.has_copy_ended(),
            label_set: note.label_set,
            taken,
            moment,
            process,
            kernel: self.kernel.0,
            context: self.context,
        })
    }
}

fn note_in(raw: &RawRecord<'_>) -> Option<SampleNote> {
    match raw.is_sample_note().then(|| Assembler::default().push(raw))? {
        Ok(Some(Extension::SampleNote(note))) => Some(note),
        _ => None,
    }
}

impl Recording {
    /// Gives every chunk to one of a few workers, each made by `start`, and returns the workers.
    pub fn fold_chunks<W: Send>(
        &self,
        start: impl Fn() -> W + Sync,
        work: impl Fn(&mut W, Chunk<'_>) + Sync,
    ) -> Result<Vec<W>, Error> {
        let next = AtomicUsize::new(0);
        self.log.begin_pass();
        let run = |_| {
            let (mut worker, mut window) = (start(), Window::default());
            while let Some(range) = self.chunks.get(next.fetch_add(1, Ordering::Relaxed)) {
                work(&mut worker, self.read(&mut window, range)?);
            }
            Ok(worker)
        };
        (0..self.worker_count()).into_par_iter().with_max_len(1).map(run).collect()
    }

    pub(crate) fn worker_count(&self) -> usize {
        // A worker's start and merge cost more than a few chunks do.
        rayon::current_num_threads().min(self.chunks.len().div_ceil(8)).max(1)
    }

    /// Lets `render` turn chunks into bytes on all threads, and gives those to `emit` in file order.
    pub fn render_chunks<E: From<Error>>(
        &self,
        render: impl Fn(Chunk<'_>, &mut Vec<u8>) + Sync,
        mut emit: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        self.log.begin_pass();
        let batch = 4 * rayon::current_num_threads();
        let mut slots: Vec<(Window, Vec<u8>)> = (0..batch).map(|_| Default::default()).collect();
        for ranges in self.chunks.chunks(batch) {
            slots.par_iter_mut().zip(ranges).try_for_each(|((window, out), range)| {
                out.clear();
                self.read(window, range).map(|chunk| render(chunk, out))
            })?;
            slots[..ranges.len()].iter().try_for_each(|(_, out)| emit(out))?;
        }
        Ok(())
    }

    /// Calls `visit` with each chunk in file order, on this thread.
    pub fn for_each_chunk<E: From<Error>>(
        &self,
        mut visit: impl FnMut(Chunk<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut window = Window::default();
        self.log.begin_pass();
        self.chunks.iter().try_for_each(|range| visit(self.read(&mut window, range)?))
    }

    fn read<'a>(&'a self, window: &'a mut Window, range: &Range<u64>) -> Result<Chunk<'a>, Error> {
        let length = (range.end - range.start) as usize;
        let bytes = window.read(&self.log, range.start, length)?;
        if bytes.len() < length {
            let cause = std::io::Error::other("the file shrank while it was being read");
            return Err(Error::new(self.log.name(), cause));
        }
        self.log.progress.advance(length as u64);
        Ok(Chunk { bytes, offset: range.start, context: &self.context })
    }
}
