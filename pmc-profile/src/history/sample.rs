//! One sample, and the walk that resolves its addresses.

use std::ops::Range;

use pmc_image::{CodeAddress, ElfAddress, RuntimeAddress};
use pmclog_format::extension::{GAP_ADDRESS, GUEST_ADDRESS};
use pmclog_format::{PmcFlags, PmcId, Words};

use super::context::Context;
use super::events::{Counter, EventId};
use super::images::LoggedImageId;
use super::moment::Moment;
use super::processes::{NameId, State};
use super::space::{Basis, Mapping};
use crate::input::{RawSample, StackEnd};
use crate::model::{Labels, State as ThreadState};

/// An unmapped sample this close after a mapping may be in a longer build of its file.
const NEAR: u64 = 16 << 20;
/// The most mappings between an image's data and its code.
const NEAR_MAPPINGS: usize = 4;

/// A sample with the counter, process and mappings of its own moment.
#[derive(Clone, Copy, Debug)]
pub struct Sample<'a> {
    /// What its input says of it.
    pub raw: RawSample<'a>,
    /// Its event.
    pub event: EventId,
    /// The events that it stands for; 1 if the log does not say.
    pub period: u64,
    moment: Moment,
    pub(crate) process: &'a State,
    pub(crate) kernel: &'a State,
    pub(crate) context: &'a Context,
}

/// Finds the counter and states of samples, remembering the last of each.
pub struct Resolver<'a> {
    context: &'a Context,
    /// With the offset up to which it holds, and whether its samples have call chains.
    counter: Option<(PmcId, Counter, u64, bool)>,
    pid: i32,
    process: (&'a State, Range<Moment>),
    kernel: (&'a State, Range<Moment>),
}

impl<'a> Resolver<'a> {
    pub fn new(context: &'a Context) -> Self {
        let never = (context.history.nothing(), Moment::END..Moment::END);
        Self { context, counter: None, pid: 0, process: never.clone(), kernel: never }
    }

    /// Takes samples in file order.
    #[inline(always)]
    pub fn resolve(&mut self, mut raw: RawSample<'a>, moment: Moment) -> Option<Sample<'a>> {
        let Context { history, events, conventions, .. } = self.context;
        let (_, counter, _, has_chains) = match self.counter {
            Some(known @ (id, _, until, _)) if id == raw.counter && raw.offset < until => known,
            _ => {
                let (counter, until) = events.counter(raw.counter, raw.offset)?;
                let has_chains = events.list[counter.event.0].flags.contains(PmcFlags::CALL_CHAIN);
                *self.counter.insert((raw.counter, counter, until, has_chains))
            }
        };
        if self.pid != raw.pid || !self.process.1.contains(&moment) {
            self.pid = raw.pid;
            self.process = history.state(raw.pid, moment);
        }
        if !self.kernel.1.contains(&moment) {
            self.kernel = history.kernel(moment);
        }
        let mut process = self.process.0;
        // A process that has exited runs no more code of its own: this is another with its pid.
        if process.has_exited && raw.is_user_mode && conventions.is_exit_final {
            process = history.nothing();
        }
        let lacks_chain = !has_chains && raw.callers.is_empty() && raw.end == StackEnd::Unmarked;
        if lacks_chain || raw.leaf == Some(GUEST_ADDRESS) {
            raw.end = StackEnd::NoChain;
        }
        Some(Sample {
            raw,
            event: counter.event,
            period: if raw.period > 0 { raw.period } else { counter.rate.max(1) },
            moment,
            process,
            kernel: self.kernel.0,
            context: self.context,
        })
    }
}

/// What an address turned out to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Code {
    /// It lies in no known mapping.
    Unmapped,
    /// An address in an image. For a caller it lies inside the call instruction.
    At(LoggedImageId, ElfAddress),
    /// The same as an offset from the mapping's start, as the image's file is missing or unfit.
    AtOffset(LoggedImageId, u64),
    /// No address, but a mark that callers are missing here.
    Gap,
    /// No address, but a mark that all outer frames are missing.
    Cut,
    /// It is a virtual machine's.
    Guest,
    /// No address, as a wait was recorded without its stack.
    NoStack,
}

impl Code {
    /// The image, if there is one.
    pub fn image(self) -> Option<LoggedImageId> {
        match self {
            Self::Unmapped | Self::Gap | Self::Cut | Self::Guest | Self::NoStack => None,
            Self::At(image, _) | Self::AtOffset(image, _) => Some(image),
        }
    }
}

/// One entry of a sample's stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    /// The address in the log, less any bits that are not part of it.
    pub logged: CodeAddress,
    /// What lay there.
    pub code: Code,
    /// Whether it is the kernel's.
    pub is_kernel: bool,
}

impl<'a> Sample<'a> {
    /// Its stack from the sampled instruction outwards. It has at least one entry.
    pub fn addresses(&self) -> impl Iterator<Item = Address> + use<'a> {
        let (leaf, mapping) = self.leaf();
        let mut walk = Walk { last: mapping, ..self.walk() };
        let callers = self.raw.callers.iter().map(move |word| walk.caller(word));
        std::iter::once(leaf).chain(callers)
    }

    /// Its time on the inputs' clock, if the log has a time scale.
    #[inline]
    pub(crate) fn seconds(&self) -> Option<f64> {
        self.context.facts.seconds(self.raw.stamp)
    }

    /// What its thread was doing.
    #[inline]
    pub(crate) fn state(&self) -> ThreadState {
        self.raw.wait.map_or(ThreadState::Running, |wait| wait.state)
    }

    /// The seconds that a wait stands for. A sum of waits is spread over all that precedes it.
    pub(crate) fn seconds_of_wait(&self) -> Option<Range<f64>> {
        let (wait, facts) = (self.raw.wait?, &self.context.facts);
        let (first, end) = (facts.seconds(facts.first_stamp)?, self.seconds()?);
        Some(if wait.length == 0 { first } else { first.max(end - self.period as f64 / 1e9) }..end)
    }

    /// For a wait, a sample of the thread that woke it, at that moment.
    pub fn waker(&self) -> Option<Self> {
        let (pid, tid, stack) = self.raw.wait?.waker?;
        let (leaf, callers) = (None, Words::from(&[][..]));
        let raw = RawSample { pid, tid, label_set: 0, wait: None, leaf, callers, ..self.raw };
        Resolver::new(self.context).resolve(self.context.with_stack(raw, stack), self.moment)
    }

    /// The labels that its thread had, once they have been loaded, and its host.
    pub(crate) fn labels(&self) -> &'a Labels {
        self.context.labels(self.raw.label_set)
    }

    /// Empty if the log has none.
    pub(crate) fn process_name(&self) -> &'a str {
        self.context.history.name(self.process.name)
    }

    /// Its thread's name, or else its process's.
    pub(crate) fn thread_name(&self) -> &'a str {
        self.context.history.name(self.thread_name_id())
    }

    pub(crate) fn thread_name_id(&self) -> NameId {
        self.context.history.thread_name(self.raw.tid, self.raw.pid, self.process, self.moment)
    }

    /// Whether the sampled instruction is the kernel's.
    #[inline]
    pub(crate) fn is_kernel(&self) -> bool {
        match self.raw.leaf {
            Some(leaf) if self.context.conventions.is_kernel_high => leaf >> 63 != 0,
            _ => !self.raw.is_user_mode,
        }
    }

    /// The sampled instruction, and the mapping that it lies in.
    #[inline]
    pub(crate) fn leaf(&self) -> (Address, Option<&'a Mapping>) {
        let mut walk = self.walk();
        let Some(leaf) = self.raw.leaf else {
            let logged = CodeAddress::Sampled(RuntimeAddress(0));
            let code = if self.raw.wait.is_some() { Code::NoStack } else { Code::Unmapped };
            return (Address { logged, code, is_kernel: walk.in_kernel }, None);
        };
        if leaf == GUEST_ADDRESS && self.context.conventions.is_linux {
            let logged = CodeAddress::Sampled(RuntimeAddress(leaf));
            return (Address { logged, code: Code::Guest, is_kernel: false }, None);
        }
        (walk.step(leaf, true), walk.last)
    }

    /// What lay at another address of code at its moment, on either side.
    pub(crate) fn locate(&self, address: u64) -> Address {
        Walk { in_kernel: self.is_kernel_address(address), ..self.walk() }.step(address, true)
    }

    /// The image whose data has this address, and the address in that.
    pub(crate) fn locate_data(&self, address: u64) -> Option<(LoggedImageId, ElfAddress)> {
        let space =
            if self.is_kernel_address(address) { &self.kernel.space } else { &self.process.space };
        // Mostly only an image's code is logged, and its data lies on both sides of that.
        let before = std::iter::successors(space.at_or_before(address), |own| {
            space.at_or_before(own.start.checked_sub(1)?)
        });
        let after = std::iter::successors(space.after(address), |own| space.after(own.start));
        before.take(NEAR_MAPPINGS).chain(after.take(NEAR_MAPPINGS)).find_map(|mapping| {
            let image = &self.context.images[mapping.image].image;
            let file = (mapping.basis == Basis::Elf).then(|| image.file()).flatten()?;
            let own = ElfAddress(address.wrapping_sub(mapping.bias));
            file.is_loaded(image.file_address(own)?).then_some((mapping.image, own))
        })
    }

    pub(crate) fn is_kernel_address(&self, address: u64) -> bool {
        match self.context.conventions.is_kernel_high {
            true => address >> 63 != 0,
            false => self.kernel.space.find(address).is_some(),
        }
    }

    /// The image whose code ends just before `leaf`, if that lies in no mapping.
    #[inline]
    pub(crate) fn overrun(&self, leaf: Address) -> Option<LoggedImageId> {
        if leaf.code != Code::Unmapped {
            return None;
        }
        let pc = leaf.logged.instruction().0;
        let state = if leaf.is_kernel { self.kernel } else { self.process };
        let before = state.space.at_or_before(pc)?;
        (before.basis == Basis::Elf && pc.wrapping_sub(before.end) < NEAR).then_some(before.image)
    }

    /// `near` is the leaf's mapping, in which the first callers often lie too.
    #[inline]
    pub(crate) fn for_each_caller(
        &self,
        near: Option<&'a Mapping>,
        mut visit: impl FnMut(Address),
    ) {
        let mut walk = Walk { last: near, ..self.walk() };
        self.raw.callers.for_each(|word| visit(walk.caller(word)));
    }

    /// A number that differs for samples between which generated code may have been replaced.
    #[inline]
    pub(crate) fn code_version(&self) -> u64 {
        self.context.images.compilations.partition_point(|&stamp| stamp <= self.raw.stamp) as u64
    }

    /// Whether the process's mappings can matter to the stack.
    #[inline]
    pub(crate) fn may_reach_user_code(&self) -> bool {
        if !(self.context.conventions.is_kernel_high && self.is_kernel()) {
            return true;
        }
        let mut common_bits = u64::MAX;
        self.raw.callers.for_each(|word| common_bits &= word);
        common_bits >> 63 == 0
    }

    #[inline]
    fn walk(&self) -> Walk<'a> {
        let (process, kernel, context) = (self.process, self.kernel, self.context);
        let stamp = self.raw.stamp;
        Walk { process, kernel, context, stamp, in_kernel: self.is_kernel(), last: None }
    }
}

struct Walk<'a> {
    process: &'a State,
    kernel: &'a State,
    context: &'a Context,
    stamp: u64,
    in_kernel: bool,
    /// The mapping of the previous entry, which is often that of the next.
    last: Option<&'a Mapping>,
}

impl Walk<'_> {
    #[inline(always)]
    fn caller(&mut self, word: u64) -> Address {
        if word == GAP_ADDRESS && self.context.conventions.is_unwound {
            let logged = CodeAddress::Sampled(RuntimeAddress(word));
            return Address { logged, code: Code::Gap, is_kernel: false };
        }
        self.step(word, false)
    }

    #[inline(always)]
    fn step(&mut self, word: u64, is_leaf: bool) -> Address {
        let word = self.context.conventions.clean(word);
        // A thread's first user entry is where it entered the kernel, not a return address.
        let enters_user_code = self.in_kernel && self.is_user_address(word);
        if enters_user_code {
            self.in_kernel = false;
            self.last = None;
        }
        let logged = match is_leaf || enters_user_code {
            true => CodeAddress::Sampled(RuntimeAddress(word)),
            false if self.in_kernel => {
                let lead = self.context.conventions.kernel_caller_lead;
                CodeAddress::Return(RuntimeAddress(word.wrapping_add(lead)))
            }
            false => CodeAddress::Return(RuntimeAddress(word)),
        };
        Address { logged, code: self.code_at(logged.instruction().0), is_kernel: self.in_kernel }
    }

    #[inline]
    fn is_user_address(&self, address: u64) -> bool {
        if self.context.conventions.is_kernel_high {
            return address >> 63 == 0;
        }
        self.kernel.space.find(address).is_none() && self.process.space.find(address).is_some()
    }

    #[inline]
    fn code_at(&mut self, address: u64) -> Code {
        let state = if self.in_kernel { self.kernel } else { self.process };
        self.last =
            self.last.filter(|last| last.holds(address)).or_else(|| state.space.find(address));
        match self.last {
            Some(m) if m.basis == Basis::Elf => {
                let (images, mut address) = (&self.context.images, address.wrapping_sub(m.bias));
                if !images.compilations.is_empty() {
                    address = images[m.image].timed_code.address_at(address, self.stamp);
                }
                Code::At(m.image, ElfAddress(address))
            }
            mapping => {
                // hwpmc does not log anonymous memory, so a JIT's own map is all there is of it.
                let names_it = |&jit: &LoggedImageId| {
                    self.context.images[jit].image.function_at(ElfAddress(address)).0.is_some()
                };
                if let Some(jit) = state.jit.filter(names_it) {
                    self.last = None;
                    return Code::At(jit, ElfAddress(address));
                }
                mapping.map_or(Code::Unmapped, |m| {
                    Code::AtOffset(m.image, address.wrapping_sub(m.bias))
                })
            }
        }
    }
}
