//! The samples of one chunk, where they are more than its bytes: waits, and perf's stacks, which
//! are pieced together or unwound here.

use std::cell::OnceCell;
use std::ops::Range;

use pmc_image::{ElfAddress, Ending, Located, Role, Rules, Step, Thread, unwind};
use pmclog_format::Records;
use pmclog_format::extension::{GAP_ADDRESS, SampleNote};

use super::context::Context;
use super::moment::Moment;
use super::space::Basis;
use crate::input::perf::{Decoded, StackCopy};
use crate::input::{RawSample, StackEnd, Wait, pmclog};

/// The most that fit in a record of a log.
const MAX_FRAMES: usize = 8000;

#[derive(Debug, Default)]
pub struct Batch {
    /// Each with its part of `frames`.
    samples: Vec<(RawSample<'static>, Range<usize>, Option<Wait>)>,
    frames: Vec<u64>,
    steps: Vec<Step>,
    /// By image. They last from one chunk to the next.
    rules: Vec<OnceCell<Box<Rules>>>,
}

impl Batch {
    pub fn clear(&mut self) {
        self.samples.clear();
        self.frames.clear();
    }

    pub fn add(&mut self, record: &Decoded<'_>, context: &Context) {
        let Some((first, _)) = record.samples.first() else { return };
        let start = self.frames.len();
        self.frames.extend_from_slice(record.frames);
        let mut end = match &record.copy {
            Some(copy) => self.unwind(first, copy, context),
            None => record.end,
        };
        if self.frames.len() > start + MAX_FRAMES {
            self.frames.truncate(start + MAX_FRAMES);
            end = StackEnd::Cut;
        }
        let leaf = self.frames.get(start).copied();
        let callers = self.frames.len().min(start + 1)..self.frames.len();
        let with_stack =
            |&(sample, wait)| (RawSample { leaf, end, ..sample }, callers.clone(), wait);
        self.samples.extend(record.samples.iter().map(with_stack));
    }

    /// Adds the samples and the waits in a chunk of a log.
    pub fn add_records(&mut self, decoder: pmclog::Decoder, bytes: &[u8], offset: u64) {
        let mut note = SampleNote::default();
        for raw in Records::new(decoder.format, bytes, offset).map_while(Result::ok) {
            let start = self.frames.len();
            if let Some(sample) = decoder.decode(&raw, &mut note) {
                self.frames.extend(sample.callers.iter());
                self.samples.push((sample.without_callers(), start..self.frames.len(), None));
            } else if let Some((sample, wait)) = Wait::in_record(&raw) {
                self.samples.push((sample, start..start, Some(wait)));
            }
        }
    }

    #[inline]
    pub fn samples<'a>(&'a self, context: &'a Context) -> impl Iterator<Item = RawSample<'a>> {
        self.samples.iter().map(|(sample, part, wait)| {
            let (callers, wait) = (self.frames[part.clone()].into(), wait.as_ref());
            let sample = RawSample { callers, wait, ..*sample };
            match wait.filter(|_| sample.leaf.is_none()) {
                Some(wait) => context.with_stack(sample, wait.stack),
                None => sample,
            }
        })
    }

    /// Adds the user's frames, from the mappings of the sample's own moment.
    fn unwind(
        &mut self,
        sample: &RawSample<'_>,
        copy: &StackCopy<'_>,
        context: &Context,
    ) -> StackEnd {
        let moment = Moment::new(context.facts.format, sample.stamp, sample.offset);
        let space = &context.history.state(sample.pid, moment).0.space;
        self.rules.resize_with(context.images.list.len(), OnceCell::new);
        let locate = |address| {
            let Some(mapping) = space.find(address) else { return Located::Unmapped };
            let image = &context.images[mapping.image].image;
            let is_placed = mapping.basis == Basis::Elf && image.identity().role == Role::User;
            image.file().filter(|_| is_placed).map_or(Located::Opaque, |file| {
                let rules = self.rules[mapping.image.0 as usize].get_or_init(Box::default);
                Located::InFile(file, rules, ElfAddress(address.wrapping_sub(mapping.bias)))
            })
        };
        let (pc, top) = (copy.registers.pc, copy.registers.stack_pointer);
        if !sample.is_user_mode {
            // In an exec or an exit, the registers are those of a program that is gone.
            if space.find(pc).is_none() {
                return StackEnd::Unmarked;
            }
            self.frames.push(pc);
        }
        let memory = |address: u64| {
            let offset = usize::try_from(address.wrapping_sub(top)).ok();
            offset.and_then(|offset| copy.bytes.get(offset..)).unwrap_or_default()
        };
        let (machine, registers) = (copy.machine, copy.registers.by_dwarf_number());
        let thread = Thread { machine, pc, registers, memory, chain: &[], has_whole_chain: false };
        self.steps.clear();
        let ending = unwind(&thread, locate, &mut self.steps);
        let callers = self.steps[1..].iter().map(|step| step.return_address(machine));
        self.frames.extend(callers.map(|address| address.unwrap_or(GAP_ADDRESS)));
        match ending {
            Ending::Whole => StackEnd::Unmarked,
            Ending::CopyEnded if copy.is_full => StackEnd::CopyEnded,
            _ => StackEnd::Cut,
        }
    }
}
