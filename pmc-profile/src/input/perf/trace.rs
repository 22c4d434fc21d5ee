//! The hardware trace in a perf.data file, and which thread ran where.

use std::collections::BTreeMap;

use super::file::{for_each_record, kind, read_range};
use super::header::Header;
use crate::error::Cause;
use crate::input::file::LogFile;

const SWITCHES_OUT: u16 = 1 << 13;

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

pub fn read(file: &LogFile, header: &Header) -> Result<Option<HardwareTrace>, Cause> {
    let (mut trace, mut streams) = (HardwareTrace::default(), BTreeMap::<u32, TraceStream>::new());
    for_each_record(file, &header.data, |mut record| {
        let mut fields = record.fields;
        match record.kind {
            kind::AUXTRACE_INFO => {
                trace.kind = fields.u64() as u32;
                trace.parameters = (0..fields.0.len() / 8).map(|_| fields.u64()).collect();
            }
            kind::AUXTRACE => {
                fields.bytes(24);
                let stream = streams.entry(fields.u32()).or_default();
                [stream.tid, stream.cpu] =
                    std::array::from_fn(|_| Some(fields.u32()).filter(|&id| id != u32::MAX));
                let place = record.attached;
                stream.bytes.extend(read_range(file, place.start, place.end - place.start)?);
            }
            kind::ITRACE_START | kind::SWITCH | kind::SWITCH_CPU_WIDE => {
                let origin = header.origin(&mut record).unwrap_or_default();
                // These name the thread that comes; the others are written by it.
                let (pid, tid) = match (record.kind, record.flags & SWITCHES_OUT != 0) {
                    (kind::ITRACE_START, _) | (kind::SWITCH_CPU_WIDE, true) => {
                        (fields.pid(), fields.u32())
                    }
                    (_, false) => (origin.pid, origin.tid),
                    (_, true) => return Ok(()),
                };
                trace.switches.push(Switch { stamp: origin.time, cpu: origin.cpu, pid, tid });
            }
            _ => {}
        }
        Ok(())
    })?;
    trace.switches.sort_by_key(|switch| switch.stamp);
    trace.streams = streams.into_values().collect();
    trace.configs = header.events.iter().map(|event| event.source).collect();
    Ok(Some(trace).filter(|trace| trace.kind != 0))
}
