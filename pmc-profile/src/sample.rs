//! One sample, and the walk that resolves its addresses.

use pmc_image::{CodeAddress, ElfAddress, RuntimeAddress};
use pmclog_format::extension::GAP_ADDRESS;
use pmclog_format::{Body, CallChain, Kind, Part, RawRecord, Words};

use crate::history::{Basis, Mapping, Moment, NameId, State};
use crate::recording::Context;
use crate::{EventId, ImageId, Labels};

/// How the addresses in a log's samples are to be read.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Conventions {
    pub is_kernel_high: bool,
    pub has_signed_pointers: bool,
    pub has_thumb_bit: bool,
    pub has_sample_words: bool,
    /// Whether user stacks were unwound by tables, and not only by frame pointers.
    pub is_unwound: bool,
    pub is_linux: bool,
    /// The most addresses that a sample can have; 0 if the log does not say.
    pub max_depth: usize,
    /// False for major 3, whose samples reach the log a tick late and so may follow their exit.
    pub is_exit_final: bool,
}

impl Conventions {
    /// An address from a log, less the bits that are not part of it.
    #[inline]
    pub fn clean(&self, word: u64) -> u64 {
        // Bit 55 tells the half of the address space; the bits around it hold the signature.
        const SIGNATURE: u64 = 0xffff << 48;
        let word = if self.has_thumb_bit { word & !1 } else { word };
        match self.has_signed_pointers {
            true if word >> 55 & 1 != 0 => word | SIGNATURE,
            true => word & !SIGNATURE,
            false => word,
        }
    }
}

/// A sample as its record has it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Taken<'a> {
    pub chain: CallChain<'a>,
    /// The sampled instruction, unless the record lacks it or marks it invalid.
    pub leaf: Option<u64>,
    pub callers: Words<'a>,
}

impl<'a> Taken<'a> {
    #[inline(always)]
    pub fn from_record(raw: &RawRecord<'a>) -> Option<Self> {
        let Some(chain) = raw.call_chain() else { return Self::from_pc_sample(raw) };
        let (leaf, callers) = chain.addresses().split_at(1);
        let leaf = if chain.is_multipart() { precise_address(&chain) } else { leaf.get(0) };
        Some(Self { chain, leaf, callers })
    }

    #[cold]
    fn from_pc_sample(raw: &RawRecord<'a>) -> Option<Self> {
        let record = (raw.kind() == Kind::PcSample).then(|| raw.decode())?.ok()?;
        let Body::PcSample(sample) = record.body else { return None };
        let cpu = sample.pmc.cpu(raw.format().version).unwrap_or(0) as u16;
        let chain = CallChain::new(sample.pid, 0, sample.pmc, cpu, sample.user_mode != 0, &[]);
        Some(Self { chain, leaf: Some(sample.pc), callers: chain.words })
    }
}

/// IBS names the very instruction; the chain has only where the interrupt landed.
#[cold]
fn precise_address(chain: &CallChain<'_>) -> Option<u64> {
    let precise = chain.parts().find_map(|part| match part {
        Part::IbsFetch(fetch) => Some(fetch.address()),
        Part::IbsOp(op) => Some(op.address()),
        _ => None,
    });
    precise.unwrap_or(chain.addresses().get(0))
}

/// A sample with the counter, process and mappings of its own moment.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Sample<'a> {
    /// Its time stamp; see [`Facts::seconds`](crate::Facts::seconds).
    pub stamp: u64,
    /// Its event.
    pub event: EventId,
    /// The events that it stands for; 1 if the log does not say.
    pub period: u64,
    /// Whether the recorder marked its stack as lacking outer frames.
    pub is_cut: bool,
    /// Whether that is because the recorder's copy of the stack ended.
    pub(crate) has_copy_ended: bool,
    pub(crate) label_set: u64,
    pub(crate) taken: Taken<'a>,
    pub(crate) moment: Moment,
    pub(crate) process: &'a State,
    pub(crate) kernel: &'a State,
    pub(crate) context: &'a Context,
}

/// What an address turned out to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Code {
    /// It lies in no known mapping.
    Unmapped,
    /// An address in an image. For a caller it lies inside the call instruction.
    At(ImageId, ElfAddress),
    /// The same as an offset from the mapping's start, as the image's file is missing or unfit.
    AtOffset(ImageId, u64),
    /// No address, but a mark that callers are missing here.
    Gap,
    /// No address, but a mark that all outer frames are missing.
    Cut,
}

impl Code {
    /// What outputs call code that is in no image.
    pub fn placeholder(self) -> &'static str {
        match self {
            Self::Gap => "[gap]",
            Self::Cut => "[cut]",
            _ => "[unknown]",
        }
    }

    /// The image, if there is one.
    pub fn image(self) -> Option<ImageId> {
        match self {
            Self::Unmapped | Self::Gap | Self::Cut => None,
            Self::At(image, _) | Self::AtOffset(image, _) => Some(image),
        }
    }
}

/// One entry of a sample's stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Location {
    /// The address in the log, less any bits that are not part of it.
    pub address: CodeAddress,
    /// What lay there.
    pub code: Code,
    /// Whether it is the kernel's.
    pub is_kernel: bool,
}

impl<'a> Sample<'a> {
    /// Its record: process and thread ids, CPU, counter and payloads.
    #[inline]
    pub fn record(&self) -> &CallChain<'a> {
        &self.taken.chain
    }

    /// Where its record starts in the log.
    pub fn offset(&self) -> u64 {
        self.moment.offset
    }

    /// The seconds since the log's first record, if the log has a time scale.
    pub fn seconds(&self) -> Option<f64> {
        self.context.facts.seconds(self.stamp)
    }

    /// The labels that its thread had, and its host.
    pub fn labels(&self) -> &'a Labels {
        self.context.labels(self.label_set)
    }

    /// Its process's name; empty if the log has none.
    pub fn process_name(&self) -> &'a str {
        self.context.history.name(self.process.name)
    }

    /// Its thread's name, or else its process's.
    pub fn thread_name(&self) -> &'a str {
        self.context.history.name(self.thread_name_id())
    }

    pub(crate) fn thread_name_id(&self) -> NameId {
        let chain = self.record();
        self.context.history.thread_name(chain.tid, chain.pid, self.process, self.moment)
    }

    /// Whether the sampled instruction is the kernel's.
    #[inline]
    pub fn is_kernel(&self) -> bool {
        match self.taken.leaf {
            Some(leaf) if self.context.conventions.is_kernel_high => leaf >> 63 != 0,
            _ => !self.record().is_user_mode(),
        }
    }

    /// Whether its process runs a program, as kernel threads do not.
    pub fn has_user_mappings(&self) -> bool {
        self.process.space.after(0).is_some() && self.record().pid != pmclog_format::KERNEL_PID
    }

    /// Its stack from the sampled instruction outwards. It has at least one entry.
    pub fn locations(&self) -> impl Iterator<Item = Location> + use<'a> {
        let (leaf, mapping) = self.leaf();
        std::iter::once(leaf).chain(self.callers(mapping))
    }

    /// The sampled instruction, and the mapping that it lies in.
    #[inline]
    pub(crate) fn leaf(&self) -> (Location, Option<&'a Mapping>) {
        let mut walk = self.walk();
        let Some(leaf) = self.taken.leaf else {
            let address = CodeAddress::Sampled(RuntimeAddress(0));
            return (Location { address, code: Code::Unmapped, is_kernel: walk.in_kernel }, None);
        };
        (walk.step(leaf, true), walk.last)
    }

    /// `near` is the leaf's mapping, in which the first callers often lie too.
    #[inline]
    pub(crate) fn callers(
        &self,
        near: Option<&'a Mapping>,
    ) -> impl Iterator<Item = Location> + use<'a> {
        let mut walk = Walk { last: near, ..self.walk() };
        self.taken.callers.iter().map(move |address| walk.step(address, false))
    }

    /// Whether the process's mappings can matter to the stack.
    #[inline]
    pub(crate) fn may_reach_user_code(&self) -> bool {
        let is_high = |address: u64| address >> 63 != 0;
        !(self.context.conventions.is_kernel_high
            && self.is_kernel()
            && self.taken.callers.iter().fold(true, |all, address| all & is_high(address)))
    }

    #[inline]
    fn walk(&self) -> Walk<'a> {
        let (process, kernel, context) = (self.process, self.kernel, self.context);
        Walk { process, kernel, context, in_kernel: self.is_kernel(), last: None }
    }
}

struct Walk<'a> {
    process: &'a State,
    kernel: &'a State,
    context: &'a Context,
    in_kernel: bool,
    /// The mapping of the previous entry, which is often that of the next.
    last: Option<&'a Mapping>,
}

impl Walk<'_> {
    #[inline]
    fn step(&mut self, word: u64, is_leaf: bool) -> Location {
        let conventions = &self.context.conventions;
        if word == GAP_ADDRESS && conventions.is_unwound && !is_leaf {
            let address = CodeAddress::Sampled(RuntimeAddress(word));
            return Location { address, code: Code::Gap, is_kernel: false };
        }
        let word = conventions.clean(word);
        // A thread's first user entry is where it entered the kernel, not a return address.
        let enters_user_code = self.in_kernel && self.is_user_address(word);
        if enters_user_code {
            (self.in_kernel, self.last) = (false, None);
        }
        let address = match is_leaf || enters_user_code {
            true => CodeAddress::Sampled(RuntimeAddress(word)),
            false => CodeAddress::Return(RuntimeAddress(word)),
        };
        Location { address, code: self.code_at(address.instruction().0), is_kernel: self.in_kernel }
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
                Code::At(m.image, ElfAddress(address.wrapping_sub(m.bias)))
            }
            mapping => {
                // hwpmc does not log anonymous memory, so a JIT's own map is all there is of it.
                let names_it = |&jit: &ImageId| {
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
