//! Says what a perf.data file's capture and events are, in the records of a log.

use std::io;

use foldhash::HashMap;
use indexmap::IndexSet;
use perf_format::{Header, has};
use pmclog_format::extension::{Capture, EventInfo, Extension, Label, LabelSet};
use pmclog_format::{Allocate, Body, CpuType, EventCode, Initialize, Mode, PmcFlags, PmcId};

use super::changes::{Journal, VERSION};
use super::waits::Part;
use crate::input::cores::{self, CORE_LABEL};

/// The kernel's default for `perf_event_max_stack`.
const USUAL_DEPTH: u32 = 127;

/// What the samples of one of perf's events are counted as.
#[derive(Clone, Copy, Debug)]
pub struct Counted {
    pub counter: PmcId,
    /// The set that names its kind of core, or 0.
    pub label_set: u64,
}

pub struct Events<'a> {
    header: &'a Header,
    /// By perf's event.
    pub counted: Vec<Counted>,
    /// The first of perf's events for each of ours, and that one's name.
    own: Vec<(usize, String)>,
    cores: IndexSet<&'a str>,
    pub capture: Capture,
}

/// The counter of the event at this position, until the file has told more of it.
pub fn provisional_counter(event: usize) -> PmcId {
    PmcId(event as u32)
}

impl<'a> Events<'a> {
    /// `is_sampled` says which of them have samples.
    pub fn new(header: &'a Header, is_sampled: &[bool], keeps_cores_apart: bool) -> Self {
        let is_system_wide = header.is_system_wide();
        let mode = match is_system_wide {
            Some(true) => Mode::SystemSampling,
            _ => Mode::ProcessSampling,
        };
        let (mut counted, mut own, mut cores) = (Vec::new(), Vec::new(), IndexSet::new());
        let (mut joined, mut repeats) = (HashMap::default(), HashMap::default());
        for (index, event) in header.events.iter().enumerate() {
            let split = cores::split(&event.name).filter(|_| !keeps_cores_apart);
            let label_set = split.as_ref().map_or(0, |(core, _)| cores.insert_full(*core).0 + 1);
            let name = split.map_or_else(|| event.name.clone(), |(_, name)| name);
            // An event that was asked for twice stays two.
            let repeat = repeats.entry(&event.name).and_modify(|n| *n += 1).or_insert(0);
            let first = *joined.entry((name.clone(), *repeat)).or_insert(index);
            let is_helper = event.attributes.is_dummy() || Part::of(event) == Part::Lengths;
            if first == index && (is_sampled[index] || !is_helper) {
                own.push((index, name));
            }
            let counter = PmcId::new(VERSION, None, mode, 0x0f + (first >> 8) as u8, first as u8);
            counted.push(Counted { counter, label_set: label_set as u64 });
        }
        let mut capture = capture(header, is_sampled);
        capture.lacks_scope = is_system_wide.is_none();
        Self { header, counted, own, cores, capture }
    }

    pub fn label_sets(&self) -> Vec<LabelSet> {
        let set = |(core, id): (&&str, u64)| {
            let (mut set, mut label) = (LabelSet::default(), Label::default());
            (label.key, label.value) = (CORE_LABEL.into(), (*core).into());
            (set.id, set.labels) = (id, vec![label]);
            set
        };
        self.cores.iter().zip(1..).map(set).collect()
    }

    /// Writes the records with which a log begins.
    pub fn describe(&self, journal: &mut Journal) -> io::Result<()> {
        let date = self.header.features.date.and_then(|date| {
            let at = |stamp| std::time::Duration::from_nanos(stamp);
            (date.wall + at(journal.time)).checked_sub(at(date.stamp))
        });
        let date = date.filter(|_| !self.capture.lacks_times).unwrap_or_default();
        let (seconds, nanoseconds) = (date.as_secs(), date.subsec_nanos().into());
        let rate = if self.capture.lacks_times { 0 } else { 1_000_000_000 };
        let start = Initialize::new(VERSION, CpuType::GENERIC, rate, seconds, nanoseconds, b"");
        journal.record(Body::Initialize(start))?;
        journal.extension(Extension::Capture(self.capture.clone()))?;
        for (index, name) in &self.own {
            let attributes = &self.header.events[*index].attributes;
            let flags = match attributes.layout.has(has::CALLCHAIN) {
                true => PmcFlags::CALL_CHAIN | PmcFlags::USER_CALL_CHAIN,
                false => PmcFlags(0),
            };
            let mut info = EventInfo::default();
            (info.pmc, info.name) = (self.counted[*index].counter, name.clone());
            info.user_only = attributes.excludes_kernel;
            info.has_periods = Some(attributes.layout.fields & (has::PERIOD | has::READ) != 0);
            *if attributes.has_frequency { &mut info.frequency } else { &mut info.period } =
                attributes.rate;
            // A rate with a high half would be read as the start of the name.
            let (code, rate) =
                (EventCode(0x2_0000 + *index as u32), info.period.min(u32::MAX.into()));
            let name = Some(&name.as_bytes()[..name.len().min(63)]);
            journal.record(Body::Allocate(Allocate::new(info.pmc, code, flags, rate, name)))?;
            journal.extension(Extension::Event(info))?;
        }
        Ok(())
    }
}

fn capture(header: &Header, is_sampled: &[bool]) -> Capture {
    let sampled = header.events.iter().zip(is_sampled).filter(|(_, is_sampled)| **is_sampled);
    let sampled: Vec<_> = sampled.map(|(event, _)| &event.attributes).collect();
    let lack = |field| sampled.iter().any(|event| !event.layout.has(field));
    let (features, mut capture) = (&header.features, Capture::default());
    capture.recorder = format!("perf {}", features.version).trim_end().into();
    capture.system = "Linux".into();
    capture.release = features.release.clone();
    capture.machine = features.machine.clone();
    capture.host = features.host.clone();
    capture.command = features.command.clone();
    capture.sample_words = true;
    capture.all_mappings = true;
    let depth = sampled.iter().map(|event| event.max_depth.into()).max();
    capture.max_depth = depth.filter(|&depth| depth > 0).unwrap_or(USUAL_DEPTH);
    capture.is_unwound = (sampled.iter())
        .any(|event| event.layout.has_stack_copies() || event.layout.has_call_branches());
    capture.stack_copy = sampled.iter().map(|event| event.stack_copy).max().unwrap_or(0);
    capture.lacks_cpus = lack(has::CPU);
    capture.lacks_times = lack(has::TIME);
    capture.lacks_tasks = lack(has::TID);
    capture
}
