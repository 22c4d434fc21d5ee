//! Reads the samples of a perf.data file.

use foldhash::HashMap;
use perf_format::{Family, Header, Mode, Raw, Record, Registers, Sample, kind};
use pmc_image::Machine;
use pmclog_format::extension::{Capture, GUEST_ADDRESS};
use pmclog_format::{PmcId, Words};

use super::events::Counted;
use super::records::{read_range, records_in};
use super::waits::{Ended, Length, Part};
use crate::error::Warning;
use crate::input::file::LogFile;
use crate::input::sample::{RawSample, StackEnd, WAITS, Wait};
use crate::model::State;

/// No processor remembers fewer calls.
const LEAST_CALL_LIMIT: usize = 16;

/// A counter's id, and a thread if each has its own count.
pub type CountKey = (u64, u32);

#[derive(Debug)]
pub struct Decoder {
    pub(super) header: Header,
    pub(super) capture: Capture,
    pub(super) counted: Vec<Counted>,
    /// By chunk: the values that its counts had before it.
    pub(super) counts_before: HashMap<u64, Vec<(CountKey, u64)>>,
    /// The cookie and the offset of each deferred chain, in order.
    pub(super) deferred: Vec<(u64, u64)>,
    /// The most calls in any sample's branches.
    pub(super) most_calls: usize,
    /// By the offset of the sample that has its stack, in order.
    pub(super) waits: Vec<(u64, Ended)>,
    pub(super) last_stamp: u64,
}

/// One record.
pub struct Decoded<'a> {
    /// A sample for each event that it has a value of and for its wait, without a stack.
    pub samples: &'a [(RawSample<'static>, Option<Wait>)],
    /// Innermost first. With a copy, they end where that takes over.
    pub frames: &'a [u64],
    pub end: StackEnd,
    pub copy: Option<StackCopy<'a>>,
}

/// A user stack that has yet to be unwound.
pub struct StackCopy<'a> {
    pub machine: Machine,
    pub registers: Registers,
    pub bytes: &'a [u8],
    /// Whether a larger copy could have had more.
    pub is_full: bool,
}

/// The instruction set of a sampled thread.
pub fn machine_of(family: Family, is_narrow: bool) -> Machine {
    match (family, is_narrow) {
        (Family::Arm64, false) => Machine::ARM64,
        (Family::Arm64, true) => Machine::ARM,
        (Family::X86, false) => Machine::AMD64,
        (Family::X86, true) => Machine::I386,
    }
}

/// Visits each event that a sample of `event` counts for, with its period or else 0.
///
/// Counts that ride in samples are totals, so `replace_count` takes each and gives the one before.
pub fn for_each_value(
    header: &Header,
    (event, sample): (usize, &Sample<'_>),
    mut replace_count: impl FnMut(CountKey, u64) -> u64,
    mut visit: impl FnMut(usize, u64),
) {
    let attributes = &header.events[event].attributes;
    let mut counts =
        sample.counts.iter().filter_map(|count| Some((count.id?, count.value))).peekable();
    // Of a ring that was overwritten, the first count has all that came before it.
    if counts.peek().is_none() || attributes.writes_backward {
        let fixed = if attributes.has_frequency { 0 } else { attributes.rate };
        return visit(event, sample.period.unwrap_or(fixed));
    }
    let is_per_thread = attributes.is_inherited && header.is_system_wide() != Some(true);
    for (id, value) in counts {
        let Some(member) = header.event_with_id(id) else { continue };
        let before = replace_count((id, if is_per_thread { sample.tid } else { 0 }), value);
        // A lower one is that of a new thread with the same id.
        let period = value.checked_sub(before).unwrap_or(value);
        if period > 0 {
            visit(member, period);
        }
    }
}

pub fn without_stack(sample: &Sample<'_>, offset: u64, counter: PmcId) -> RawSample<'static> {
    RawSample {
        offset,
        stamp: sample.time.unwrap_or(0),
        pid: sample.pid,
        tid: sample.tid,
        cpu: sample.cpu.unwrap_or(0) as u16,
        is_user_mode: matches!(sample.mode, Mode::User | Mode::Guest),
        counter,
        period: 0,
        label_set: 0,
        end: StackEnd::Unmarked,
        leaf: None,
        callers: Words::from(&[][..]),
        wait: None,
    }
}

impl Decoder {
    /// `bytes` are a chunk of `file`, and start at `start`.
    pub fn for_each_record(
        &self,
        file: &LogFile,
        (bytes, start): (&[u8], u64),
        mut visit: impl FnMut(Decoded<'_>),
    ) {
        let mut counts: HashMap<_, _> =
            self.counts_before.get(&start).into_iter().flatten().copied().collect();
        let (mut samples, mut frames) = (Vec::new(), Vec::new());
        let records = records_in(bytes, start, self.header.order);
        for (offset, raw) in records.filter(|(_, raw)| raw.kind == kind::SAMPLE) {
            let Some(event) = self.header.event_of(&raw) else { continue };
            let layout = &self.header.events[event].attributes.layout;
            let Some(sample) = layout.sample(&raw) else { continue };
            samples.clear();
            frames.clear();
            if Part::of(&self.header.events[event]) == Part::Lengths {
                let Some(length) = Length::of(&sample, &self.header) else { continue };
                match length.chain {
                    Some(chain) => frames.extend(chain.user_chain()),
                    None => frames
                        .extend(sample.call_chain().into_iter().flatten().filter(|&at| at != 0)),
                }
                let samples = &[self.as_wait(&sample, &length, offset)];
                visit(Decoded { samples, frames: &frames, end: StackEnd::Unmarked, copy: None });
                continue;
            }
            let replace_count = |key, value| counts.insert(key, value).unwrap_or(0);
            for_each_value(&self.header, (event, &sample), replace_count, |event, period| {
                let Counted { counter, label_set } = self.counted[event];
                // Each needs an offset of its own, and has some bytes of the record.
                let own = without_stack(&sample, offset + samples.len() as u64, counter);
                let stamp = if self.capture.lacks_times { 0 } else { own.stamp };
                samples.push((RawSample { period, label_set, stamp, ..own }, None));
            });
            if let Ok(at) = self.waits.binary_search_by_key(&offset, |wait| wait.0) {
                let (wait, stamp) = self.waits[at].1;
                let own = without_stack(&sample, offset + samples.len() as u64, WAITS);
                samples.push((RawSample { stamp, period: wait.length, ..own }, Some(wait)));
            }

            let (mut end, mut copy) = (StackEnd::Unmarked, None);
            let [kernel, mut user] = sample.call_chain();
            frames.extend(kernel);
            if sample.mode == Mode::Guest {
                frames.splice(.., [GUEST_ADDRESS]);
            } else if let Some(state) = sample.user.filter(|_| layout.has_stack_copies()) {
                frames.extend(sample.address.filter(|_| sample.is_user_mode()));
                copy = self.family(layout.user_registers).and_then(|family| {
                    let (machine, registers) =
                        (machine_of(family, state.is_narrow), state.registers(family)?);
                    Some(StackCopy {
                        machine,
                        registers,
                        bytes: state.stack,
                        is_full: state.is_full,
                    })
                });
                end = StackEnd::Cut;
            } else if layout.has_call_branches()
                && let Some(first) = user.next()
            {
                // Each branch is a call. A reader steps back from a caller's address.
                let before = frames.len() + 1;
                frames.push(first);
                frames.extend(sample.branches.iter().map(|call| call.from.wrapping_add(1)));
                if frames.len() - before == self.most_calls.max(LEAST_CALL_LIMIT) {
                    end = StackEnd::Cut;
                }
            } else {
                frames.extend(user);
                let is_whole = sample.deferred_chain().is_none_or(|cookie| {
                    self.add_deferred(cookie, &sample, (file, bytes, start), &mut frames).is_some()
                });
                let is_at_limit = frames.len() >= self.capture.max_depth as usize;
                if !is_whole || is_at_limit && self.capture.is_unwound {
                    end = StackEnd::Cut;
                } else if sample.is_user_mode()
                    && self.header.events[event].attributes.excludes_user_chains
                {
                    end = StackEnd::NoChain;
                }
            }
            visit(Decoded { samples: &samples, frames: &frames, end, copy });
        }
    }

    fn as_wait(
        &self,
        sample: &Sample<'_>,
        length: &Length<'_>,
        offset: u64,
    ) -> (RawSample<'static>, Option<Wait>) {
        let ((pid, tid), period) = (length.task, length.nanoseconds.max(1));
        let stamp = length.end.unwrap_or(self.last_stamp);
        let own = RawSample {
            pid,
            tid,
            period,
            stamp,
            is_user_mode: true,
            ..without_stack(sample, offset, WAITS)
        };
        (own, Some(Wait::new(State::Blocked, if length.end.is_some() { period } else { 0 })))
    }

    fn family(&self, registers: u64) -> Option<Family> {
        match &*self.capture.machine {
            "" => Family::of_registers(registers),
            name => Family::of_machine(name),
        }
    }

    /// Says so if it has copies of stacks from a machine that the unwinder does not know.
    pub(super) fn unwinding_fault(&self) -> Option<Warning> {
        let mut layouts = self.header.events.iter().map(|event| &event.attributes.layout);
        layouts
            .any(|own| own.has_stack_copies() && self.family(own.user_registers).is_none())
            .then_some(Warning::StackCopies)
    }

    /// Adds the user's part of a chain, from a later record that mostly lies in the same chunk.
    fn add_deferred(
        &self,
        cookie: u64,
        sample: &Sample<'_>,
        (file, bytes, start): (&LogFile, &[u8], u64),
        frames: &mut Vec<u64>,
    ) -> Option<()> {
        let first = self.deferred.partition_point(|entry| entry.0 < cookie);
        let &(_, offset) = self.deferred.get(first).filter(|entry| entry.0 == cookie)?;
        let order = self.header.order;
        let near = offset.checked_sub(start).and_then(|at| bytes.get(at.try_into().ok()?..));
        let far;
        let raw = match near.and_then(|bytes| Raw::frame(bytes, order)) {
            Some(raw) => raw,
            None => {
                let size = Raw::stated_size(&read_range(file, offset..offset + 8).ok()?, order)?;
                far = read_range(file, offset..offset + size as u64).ok()?;
                Raw::frame(&far, order)?
            }
        };
        let Record::DeferredChain { chain, .. } = raw.decode()? else { return None };
        frames.extend(chain.user_chain().skip(sample.is_user_mode().into()));
        Some(())
    }
}
