//! Decodes a trace against the bytes that its processes had.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashMap;
use pmc_profile::Recording;
use pmc_trace::{Decoder, Event, Fault, FaultKind};

use super::memory::Space;
use super::sink::{Process, Sink};
use super::threads::Threads;
use crate::IndexMap;
use crate::error::Error;

const INTEL_PT: u32 = 1;
const MAX_FAULTS_TOLD: usize = 10;

/// What came of decoding.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// The instructions that were decoded.
    pub instructions: u64,
    /// How often the processor lost packets.
    pub overflows: u64,
    /// How often the flow left all known mappings.
    pub excursions: u64,
    /// How often decoding failed.
    pub faults: u64,
    /// Whether what was written holds kernel addresses.
    pub has_kernel_addresses: bool,
    /// A message for the first failure of each kind in each mapping.
    messages: IndexMap<(FaultKind, String), String>,
}

impl Summary {
    /// What went wrong, where, and the likely cure.
    pub fn messages(&self) -> impl Iterator<Item = &str> {
        self.messages.values().map(String::as_str)
    }

    fn note(&mut self, event: Event, space: &Space) {
        self.overflows += u64::from(event == Event::Overflow);
        self.excursions += u64::from(matches!(event, Event::Unmapped(_)));
        let Event::Fault(Fault { kind, offset, address, .. }) = event else { return };
        self.faults += 1;
        if self.messages.len() == MAX_FAULTS_TOLD {
            return;
        }
        let (mapping, refusal) =
            address.and_then(|address| space.describe(address)).unwrap_or_default();
        let (what, cure) = match kind {
            FaultKind::MissingCode => (
                "this mapping's file is missing or too short",
                "give the file that ran with --sysroot or --elf, or an archive made with --all",
            ),
            FaultKind::WrongCode => (
                "the code here cannot have produced this packet",
                "the file is another build, or the mapping's address or offset is wrong",
            ),
            _ => ("bad packet", "the trace is damaged, or data was lost while it was recorded"),
        };
        let place = address.map_or(String::new(), |address| format!(", address {address:#x}"));
        let (mapping_words, refusal) = (
            if mapping.is_empty() { String::new() } else { format!(", in {mapping}") },
            refusal.map(|reason| format!(" ({reason})")),
        );
        let message = format!(
            "at trace offset {offset:#x}{place}{mapping_words}: {what}{}; {cure}",
            refusal.unwrap_or_default()
        );
        self.messages.entry((kind, mapping)).or_insert(message);
    }
}

/// Decodes until the trace next resumes, and returns whether it does.
fn decode_run(
    decoder: &mut Decoder<'_>,
    process: &mut Process,
    mut sink: Option<&mut Sink<'_>>,
    summary: &mut Summary,
) -> Result<bool, Error> {
    while let Some(event) = decoder.next(&mut process.program) {
        match (event, &mut sink) {
            (Event::Ran { block, count }, Some(sink)) => sink.ran(block, count, process)?,
            (Event::Resumed(_), _) => return Ok(true),
            (_, Some(sink)) => {
                summary.note(event, process.program.memory());
                sink.note(event, process)?;
            }
            (_, None) => {}
        }
    }
    Ok(false)
}

/// Writes the flow in a raw trace of one process.
pub fn write_raw(trace: &[u8], space: Space, mut sink: Sink<'_>) -> Result<Summary, Error> {
    let (mut decoder, mut process) = (Decoder::new(trace), Process::new(space));
    let mut summary = Summary::default();
    while decode_run(&mut decoder, &mut process, Some(&mut sink), &mut summary)? {}
    summary.instructions = sink.instructions;
    summary.has_kernel_addresses = sink.has_kernel_addresses();
    Ok(sink.finish().map(|()| summary)?)
}

/// Writes the flow in a perf.data file that was opened with its trace, in time order. The mappings
/// in `extra` come before each process's own.
pub fn write_perf(
    recording: &Recording,
    extra: &Space,
    only_pid: Option<i32>,
    mut sink: Sink<'_>,
) -> Result<Summary, Error> {
    let trace = recording.trace().filter(|trace| trace.kind == INTEL_PT);
    let trace = trace.ok_or_else(|| Error::NoTrace { input: recording.log().name().into() })?;
    let threads = Threads::new(recording, trace);
    let mut decoders: Vec<_> = trace.streams.iter().map(|stream| threads.decoder(stream)).collect();
    let (mut summary, mut processes) = (Summary::default(), HashMap::default());
    let mut due = BinaryHeap::new();
    for (index, decoder) in decoders.iter_mut().enumerate() {
        if decode_run(decoder, &mut Process::new(Space::default()), Some(&mut sink), &mut summary)?
        {
            due.push(Reverse((threads.stamp(decoder.time()), index)));
        }
    }
    while let Some(Reverse((stamp, index))) = due.pop() {
        let (pid, tid) = threads.task(&trace.streams[index], stamp);
        let is_current = |(stamps, _): &(std::ops::Range<u64>, _)| {
            stamp.is_none_or(|stamp| stamps.contains(&stamp))
        };
        let (stamps, mut process) =
            processes.remove(&pid).filter(is_current).unwrap_or_else(|| {
                let (mut space, stamps) = threads.space(pid, stamp);
                space.add(extra);
                (stamps, Process::new(space))
            });
        let is_wanted = only_pid.is_none_or(|wanted| wanted == pid);
        if is_wanted {
            sink.switch_to(pid, tid)?;
        }
        if decode_run(
            &mut decoders[index],
            &mut process,
            is_wanted.then_some(&mut sink),
            &mut summary,
        )? {
            due.push(Reverse((threads.stamp(decoders[index].time()), index)));
        }
        processes.insert(pid, (stamps, process));
    }
    summary.instructions = sink.instructions;
    summary.has_kernel_addresses = sink.has_kernel_addresses();
    Ok(sink.finish().map(|()| summary)?)
}
