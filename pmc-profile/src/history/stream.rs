//! The second pass: hands chunks to threads, and gives each sample the state of its own moment.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use pmclog_format::{RawRecord, Records};
use rayon::prelude::*;

use super::batch::Batch;
use super::context::Context;
use super::moment::Moment;
use super::sample::{Resolver, Sample};
use crate::error::{Cause, Error};
use crate::input::perf::Decoded;
use crate::input::{Decoder, LogFile, RawSample, Window};

/// A run of whole records.
#[derive(Clone, Copy, Debug)]
pub struct Chunk<'a> {
    pub(super) bytes: &'a [u8],
    offset: u64,
    /// Its samples, unless they can be read where they lie.
    batch: &'a Batch,
    pub(super) stream: &'a Stream,
}

/// The memory in which a thread holds one chunk after another.
#[derive(Default)]
struct Holder {
    window: Window,
    batch: Batch,
}

impl<'a> Chunk<'a> {
    /// Its records in file order. Those of a perf.data file need
    /// [`Options::with_records`](crate::Options::with_records).
    #[inline]
    pub fn records(&self) -> impl Iterator<Item = RawRecord<'a>> + use<'a> {
        let bytes =
            if matches!(self.stream.decoder, Decoder::Pmclog(_)) { self.bytes } else { &[] };
        Records::new(self.stream.context.facts.format, bytes, self.offset).map_while(Result::ok)
    }

    /// Calls `visit` with each of its samples, in file order.
    #[inline]
    pub fn for_each_sample(&self, mut visit: impl FnMut(&Sample<'a>)) {
        let context = &self.stream.context;
        let mut resolver = Resolver::new(context);
        let mut resolve = std::convert::identity(
            #[inline(always)]
            |raw: RawSample<'a>| {
                let moment = Moment::new(context.facts.format, raw.stamp, raw.offset);
                if let Some(sample) = resolver.resolve(raw, moment) {
                    visit(&sample);
                }
            },
        );
        match self.stream.decoder {
            Decoder::Pmclog(decoder) if !self.stream.has_waits => {
                decoder.for_each_sample(self.bytes, self.offset, &mut resolve)
            }
            _ => self.batch.samples(context).for_each(resolve),
        }
    }

    /// Where it starts in its file.
    pub fn offset(&self) -> u64 {
        self.offset
    }
}

/// An input's samples, which can be read in any order and as often as needed.
#[derive(Debug)]
pub struct Stream {
    pub(crate) log: LogFile,
    pub(crate) decoder: Decoder,
    pub(crate) chunks: Vec<Range<u64>>,
    pub(crate) context: Context,
    pub(crate) has_waits: bool,
}

impl Stream {
    /// Gives every chunk to one of a few workers, each made by `start`, and returns the workers.
    pub fn fold_chunks<W: Send>(
        &self,
        start: impl Fn() -> W + Sync,
        work: impl Fn(&mut W, Chunk<'_>) + Sync,
    ) -> Result<Vec<W>, Error> {
        self.fold_and_finish(start, work, |worker| worker)
    }

    /// The same, with each worker turned into its result on its own thread.
    pub(crate) fn fold_and_finish<W, R: Send>(
        &self,
        start: impl Fn() -> W + Sync,
        work: impl Fn(&mut W, Chunk<'_>) + Sync,
        finish: impl Fn(W) -> R + Sync,
    ) -> Result<Vec<R>, Error> {
        let next = AtomicUsize::new(0);
        self.log.begin_pass();
        let run = |_| {
            let (mut worker, mut holder) = (start(), Holder::default());
            while let Some(range) = self.chunks.get(next.fetch_add(1, Ordering::Relaxed)) {
                work(&mut worker, self.read(&mut holder, range)?);
            }
            Ok(finish(worker))
        };
        (0..self.worker_count()).into_par_iter().with_max_len(1).map(run).collect()
    }

    pub(crate) fn worker_count(&self) -> usize {
        // A worker's start and merge cost more than a few chunks do.
        rayon::current_num_threads().min(self.chunks.len().div_ceil(8)).max(1)
    }

    /// Lets `render` fill a buffer from each chunk on all threads, and gives the buffers to `emit`
    /// in file order. They are used again, so `render` starts by clearing its own.
    pub fn render_chunks<B: Default + Send, E: From<Error>>(
        &self,
        render: impl Fn(Chunk<'_>, &mut B) + Sync,
        mut emit: impl FnMut(&B) -> Result<(), E>,
    ) -> Result<(), E> {
        self.log.begin_pass();
        let batch = 4 * rayon::current_num_threads();
        let mut slots: Vec<(Holder, B)> = (0..batch).map(|_| Default::default()).collect();
        for ranges in self.chunks.chunks(batch) {
            slots.par_iter_mut().zip(ranges).try_for_each(|((holder, buffer), range)| {
                self.read(holder, range).map(|chunk| render(chunk, buffer))
            })?;
            slots[..ranges.len()].iter().try_for_each(|(_, buffer)| emit(buffer))?;
        }
        Ok(())
    }

    /// Calls `visit` with each chunk in file order, on this thread.
    pub fn for_each_chunk<E: From<Error>>(
        &self,
        mut visit: impl FnMut(Chunk<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut holder = Holder::default();
        self.log.begin_pass();
        self.chunks.iter().try_for_each(|range| visit(self.read(&mut holder, range)?))
    }

    fn read<'a>(&'a self, holder: &'a mut Holder, range: &Range<u64>) -> Result<Chunk<'a>, Error> {
        let length = (range.end - range.start) as usize;
        let Holder { window, batch } = holder;
        let bytes = window.read(&self.log, range.start, length)?;
        if bytes.len() < length {
            return Err(Error::new(self.log.name(), Cause::Shrank));
        }
        self.log.progress.advance(length as u64);
        batch.clear();
        match &self.decoder {
            Decoder::Perf(decoder) => {
                let add = |record: Decoded<'_>| batch.add(&record, &self.context);
                decoder.for_each_record(&self.log, (bytes, range.start), add);
            }
            &Decoder::Pmclog(decoder) if self.has_waits => {
                batch.add_records(decoder, bytes, range.start)
            }
            Decoder::Pmclog(_) => {}
        }
        Ok(Chunk { bytes, offset: range.start, batch, stream: self })
    }
}
