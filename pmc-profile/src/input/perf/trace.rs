//! The hardware trace in a perf.data file, and which thread ran where.

use std::collections::BTreeMap;

use perf_format::{Header, Raw, Record, kind};

use super::records::{for_each_record, read_range};
use super::samples::Decoder;
use crate::error::Cause;
use crate::input::file::LogFile;

/// A processor's trace, as perf recorded it.
#[derive(Clone, Debug, Default)]
pub struct HardwareTrace {
    /// perf's number for its kind; 1 is Intel PT.
    pub kind: u32,
    /// What perf noted of the processor and the clock, in the order for that kind.
    pub parameters: Vec<u64>,
    /// The `config` word of each event, with the number of its PMU.
    pub configs: Vec<(u32, u64)>,
    /// The trace of each CPU, or of each thread.
    pub streams: Vec<TraceStream>,
    /// In time order.
    pub switches: Vec<Switch>,
}

/// The trace of one CPU or thread.
#[derive(Clone, Debug, Default)]
pub struct TraceStream {
    /// Its CPU, unless it is a thread's.
    pub cpu: Option<u32>,
    /// Its thread, or the one that perf started.
    pub tid: Option<u32>,
    /// Its packets.
    pub bytes: Vec<u8>,
}

/// A thread began to run.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the names say it all")]
pub struct Switch {
    pub stamp: u64,
    pub cpu: u32,
    pub pid: i32,
    pub tid: u32,
}

pub fn read(file: &LogFile, decoder: &Decoder) -> Result<Option<HardwareTrace>, Cause> {
    let (mut trace, mut streams) = (HardwareTrace::default(), BTreeMap::<u32, TraceStream>::new());
    let header = &decoder.header;
    for_each_record(file, (header.records.clone(), header.order), |offset, raw| {
        let mut body = raw.body;
        if raw.kind == kind::AUXTRACE_INFO {
            trace.kind = body.part(8).and_then(|mut kind| kind.u32()).unwrap_or(0);
            trace.parameters = body.into_words().iter().collect();
        } else if raw.kind == kind::AUXTRACE && body.part(24).is_some() {
            let [index, tid, cpu] =
                std::array::from_fn(|_| body.u32().filter(|&id| id != u32::MAX));
            let stream = streams.entry(index.unwrap_or(u32::MAX)).or_default();
            (stream.tid, stream.cpu) = (tid, cpu);
            let start = offset + raw.size() as u64;
            stream
                .bytes
                .extend(read_range(file, start..start.saturating_add(raw.attached_size()))?);
        } else {
            trace.switches.extend(switch(header, &raw));
        }
        Ok(())
    })?;
    trace.switches.sort_by_key(|switch| switch.stamp);
    trace.streams = streams.into_values().collect();
    trace.configs =
        header.events.iter().map(|event| (event.attributes.pmu, event.attributes.config)).collect();
    Ok(Some(trace).filter(|trace| trace.kind != 0))
}

fn switch(header: &Header, raw: &Raw<'_>) -> Option<Switch> {
    let origin = header.events[header.event_of(raw)?].attributes.layout.origin(raw)?;
    // Some name the thread that comes; the others are written by it.
    let (pid, tid) = match raw.decode()? {
        Record::TraceStart { pid, tid } => (pid, tid),
        Record::Switch { is_out: true, other, .. } => other?,
        Record::Switch { .. } => origin.task?,
        _ => return None,
    };
    Some(Switch { stamp: origin.time.unwrap_or(0), cpu: origin.cpu.unwrap_or(0), pid, tid })
}
