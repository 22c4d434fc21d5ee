//! Opens a perf.data file, and writes it as a log for those who want its records.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};

use pmclog_format::extension::{
    self, Extension, LabelSet, SampleNote, SampleWord, Stack, StackWriter,
};
use pmclog_format::{Body, CallChain, Format, Kind, Record};

use super::options::Options;
use super::recording::Recording;
use crate::error::{Cause, Error, Warning};
use crate::input::perf::{self, Scanned};
use crate::input::{Decoder, LogFile, Outline, RawSample, StackEnd, Wait, no_room};
use crate::model::State;

impl Recording {
    /// Makes the first pass over a perf.data file.
    pub(crate) fn of_perf_data(mut file: LogFile, options: &Options) -> Result<Self, Error> {
        let name = file.name().to_owned();
        let refused = |cause| Error::new(&name, cause);
        let mut options = options.clone();
        options.search.add_perf_folders(file.folder.as_deref());
        let Scanned { mut outline, preamble, decoder, label_sets } =
            perf::scan(&mut file, &options.search, options.keeps_cores_apart).map_err(refused)?;
        let trace = options.with_trace.then(|| perf::read_trace(&file, &decoder));
        let trace = trace.transpose().map_err(refused)?.flatten();

        let has_extras = decoder.has_extras();
        let decoder = Some(Decoder::Perf(decoder.into()));
        let mut recording = Self::new(file, decoder, &preamble, &mut outline, &options)?;
        let context = &mut recording.stream.context;
        let sets = label_sets.iter().map(|set| (set.id, context.labels_in(set))).collect();
        context.label_sets.get_or_init(|| sets);
        if options.with_records {
            let log = recording.write_log(&outline, &label_sets)?;
            let log = recording.log().replaced_by(log).map_err(refused)?;
            recording = Self::of_logs(log, &options)?.remove(0);
            recording.stream.context.facts.warnings.extend(outline.warnings);
            recording
                .stream
                .context
                .facts
                .warnings
                .extend(has_extras.then_some(Warning::ExtrasLeftOut));
        }
        recording.stream.context.facts.is_from_perf = true;
        recording.trace = trace;
        Ok(recording)
    }

    /// Into a temporary file. Each change comes before the first sample that is no earlier.
    fn write_log(&self, outline: &Outline, label_sets: &[LabelSet]) -> Result<File, Error> {
        let failed = |error| Error::new(self.log().name(), Cause::from(no_room(error)));
        let (format, first_stamp) = (self.facts().format, self.facts().first_stamp);
        let mut out = BufWriter::new(tempfile::tempfile().map_err(failed)?);
        let (mut changes, mut bytes) = (outline.records(format).peekable(), Vec::new());
        let mut stacks = StackWriter::default();
        let mut label_sets = label_sets.iter().cloned().map(Extension::Labels);
        self.stream.for_each_chunk(|chunk| {
            let mut outcome = Ok(());
            chunk.for_each_sample(|sample| {
                let RawSample { stamp, offset, .. } = sample.raw;
                while let Some(raw) = changes.next_if(|raw| {
                    raw.offset() == 0
                        || (raw.time(), raw.offset()) <= (stamp, offset)
                            && raw.kind() != Kind::CloseLog
                }) {
                    bytes.extend_from_slice(raw.bytes());
                }
                if outcome.is_ok() {
                    outcome = (label_sets.by_ref())
                        .try_for_each(|set| set.encode(first_stamp, format, &mut bytes))
                        .and_then(|()| match sample.raw.wait {
                            Some(wait) => {
                                encode_wait((&sample.raw, wait), &mut stacks, format, &mut bytes)
                            }
                            None => encode(&sample.raw, format, &mut bytes),
                        });
                }
            });
            outcome.and_then(|()| out.write_all(&bytes)).map_err(failed)?;
            bytes.clear();
            Ok::<_, Error>(())
        })?;
        changes.try_for_each(|raw| out.write_all(raw.bytes())).map_err(failed)?;
        let mut log = out.into_inner().map_err(|error| failed(error.into_error()))?;
        log.rewind().map_err(failed)?;
        Ok(log)
    }
}

fn encode(sample: &RawSample<'_>, format: Format, out: &mut Vec<u8>) -> io::Result<()> {
    let RawSample { stamp, pid, tid, cpu, counter, period, label_set, end, .. } = *sample;
    if period > SampleWord::MAX_PERIOD || label_set != 0 {
        let mut note = SampleNote::default();
        (note.period, note.label_set) = (period, label_set);
        Extension::SampleNote(note).encode(stamp, format, out)?;
    }
    let frames: Vec<_> = sample.leaf.into_iter().chain(sample.callers.iter()).collect();
    let chain = CallChain::new(pid, tid, counter, cpu, sample.is_user_mode, &frames);
    let word = SampleWord::new(period, end == StackEnd::Cut);
    let mut record = Record::new(stamp, Body::CallChain(chain));
    record.spare = if end == StackEnd::CopyEnded { word.with_copy_ended() } else { word }.0;
    record.encode(format, out)
}

fn encode_wait(
    (sample, wait): (&RawSample<'_>, &Wait),
    stacks: &mut StackWriter,
    format: Format,
    out: &mut Vec<u8>,
) -> io::Result<()> {
    let (mut stack, mut logged) = (Stack::default(), extension::Wait::default());
    stack.addresses = sample.leaf.into_iter().chain(sample.callers.iter()).collect();
    stack.has_copy_ended = sample.end == StackEnd::CopyEnded;
    stack.is_cut = stack.has_copy_ended || sample.end == StackEnd::Cut;
    logged.stack = stacks.id(stack, sample.stamp, format, out)?;
    (logged.pid, logged.tid, logged.cpu) = (sample.pid, sample.tid, sample.cpu.into());
    (logged.length, logged.weight) = (wait.length, sample.period);
    logged.is_runnable = wait.state == State::Runnable;
    Extension::Wait(logged).encode(sample.stamp, format, out)
}
