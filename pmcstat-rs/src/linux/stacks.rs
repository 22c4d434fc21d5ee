//! Turns what the kernel gives of a sample's stack into the addresses that are logged.

use std::cell::Cell;
use std::fs::File;
use std::os::unix::fs::FileExt;

use foldhash::HashSet;
use kmod_shim::os::page_size;
use kmod_shim::perf_event::{FAMILY, Settings};
use perf_format::{Registers, Sample, UserState};
use pmc_image::{Ending, Located, Step, Thread, unwind};
use pmc_profile::machine_of;
use pmclog_format::extension::{GAP_ADDRESS, SampleWord};

use super::procfs;
use crate::log::{Space, Spaces};

/// FreeBSD's reader takes no longer chain.
pub const MAX_FRAMES: usize = 512;
/// Of a deeper stack so many outer frames are kept, above a gap.
const OUTER_FRAMES: usize = 128;
const USUAL_STACK: usize = 3 << 10;
const LARGEST_COPY: u64 = 64 << 10;
const CACHE_LINE: usize = 64;
const MAX_FILLED_HOLES: usize = 1 << 14;

/// The most frames that the kernel gives.
pub fn max_depth() -> usize {
    procfs::sysctl("perf_event_max_stack").map_or(127, |depth| depth as usize).min(MAX_FRAMES)
}

fn locate(space: Option<&Space>, address: u64) -> Located<'_> {
    space.map_or(Located::Unmapped, |space| space.locate(address))
}

fn word_for(ending: Ending, period: u64) -> SampleWord {
    match ending {
        Ending::Whole => SampleWord::new(period, false),
        Ending::Lost => SampleWord::new(period, true),
        Ending::CopyEnded => SampleWord::new(period, true).with_copy_ended(),
    }
}

/// The user side of a thread that is on no CPU.
pub struct Stopped {
    pub registers: Registers,
    pub is_narrow: bool,
    pub stack: Vec<u8>,
    /// Whether it is to be unwound by tables, and not by frame pointers.
    pub has_tables: bool,
}

impl Stopped {
    /// Its address and its callers, as the kernel would find them by frame pointers.
    fn chain(&self) -> impl Iterator<Item = u64> {
        let (size, pointer) = match (cfg!(target_arch = "aarch64"), self.is_narrow) {
            (true, _) => (8, 29),
            (false, false) => (8, 6),
            (false, true) => (4, 5),
        };
        let read = move |address: u64| {
            let offset =
                usize::try_from(address.checked_sub(self.registers.stack_pointer)?).ok()?;
            let bytes = self.stack.get(offset..)?.get(..size)?;
            Some(bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)))
        };
        let first = self.registers.by_dwarf_number().get(pointer).copied();
        let links =
            std::iter::successors(first, move |&link| read(link).filter(|&next| next > link));
        let callers = links.map_while(move |link| read(link.checked_add(size as u64)?));
        [self.registers.pc].into_iter().chain(callers.take_while(|&address| address != 0))
    }
}

pub struct StackBuilder {
    max_depth: usize,
    frames: Vec<u64>,
    chain: Vec<u64>,
    steps: Vec<Step>,
    /// The processes and addresses that [`Self::fill_hole`] has dealt with.
    filled: HashSet<(i32, u64)>,
}

impl Default for StackBuilder {
    fn default() -> Self {
        let (frames, chain, steps, filled) = Default::default();
        Self { max_depth: max_depth(), frames, chain, steps, filled }
    }
}

impl StackBuilder {
    /// The stack of `sample`, innermost first, and the word that says how it ends.
    pub fn build(
        &mut self,
        sample: &Sample<'_>,
        settings: &Settings,
        with_user_callers: bool,
        spaces: &Spaces,
        period: u64,
    ) -> (&mut Vec<u64>, SampleWord) {
        let [kernel, user] = sample.call_chain();
        self.frames.clear();
        self.frames.extend(kernel);
        let mut ending = self.ending_by_depth();
        if ending == Ending::Whole && (sample.is_user_mode() || with_user_callers) {
            if let Some(state) = sample.user
                && let Some(registers) = state.registers(FAMILY)
            {
                self.chain.clear();
                self.chain.extend(user.skip(1));
                let space = spaces.of(sample.pid);
                ending = self.unwind_sample(sample, (&state, &registers), settings, space);
            } else {
                self.frames.extend(user);
                ending = self.ending_by_depth();
                self.frames.truncate(MAX_FRAMES);
            }
        }
        if self.frames.is_empty() {
            self.frames.extend(sample.address);
        }
        (&mut self.frames, word_for(ending, period))
    }

    /// The same for a thread that is on no CPU.
    pub fn build_stopped(
        &mut self,
        kernel: &[u64],
        user: Option<&Stopped>,
        space: Option<&Space>,
    ) -> (&[u64], SampleWord) {
        self.frames.splice(.., kernel.iter().copied());
        let is_mapped =
            |own: &&Stopped| !matches!(locate(space, own.registers.pc), Located::Unmapped);
        let ending = match user.filter(is_mapped) {
            Some(thread) if thread.has_tables => {
                self.chain.clear();
                let first = thread.registers.pc;
                self.unwind((&thread.registers, thread.is_narrow), &thread.stack, first, space).0
            }
            Some(thread) => {
                self.frames
                    .extend(thread.chain().take(self.max_depth.saturating_sub(kernel.len())));
                self.ending_by_depth()
            }
            None => Ending::Whole,
        };
        (&self.frames, word_for(ending, 0))
    }

    fn ending_by_depth(&self) -> Ending {
        if self.frames.len() >= self.max_depth { Ending::Lost } else { Ending::Whole }
    }

    fn unwind_sample(
        &mut self,
        sample: &Sample<'_>,
        (state, registers): (&UserState<'_>, &Registers),
        settings: &Settings,
        space: Option<&Space>,
    ) -> Ending {
        let Registers { pc, stack_pointer, .. } = *registers;
        // In an exec or an exit, the registers are those of a program that is gone. A process of
        // another namespace has the id 0, and its callers are truly missing.
        if !sample.is_user_mode()
            && sample.pid != 0
            && matches!(locate(space, pc), Located::Unmapped)
        {
            return Ending::Whole;
        }
        // The sample's own address is the more precise.
        let first = sample.address.filter(|_| sample.is_user_mode()).unwrap_or(pc);
        let (ending, missed) = self.unwind((registers, state.is_narrow), state.stack, first, space);
        let is_hole =
            |&wanted: &u64| wanted.wrapping_sub(stack_pointer) < settings.stack_copy.into();
        if let Some(wanted) = missed.filter(is_hole).filter(|_| ending == Ending::CopyEnded) {
            self.fill_hole(sample.pid, stack_pointer + state.stack.len() as u64, wanted);
        }
        ending
    }

    /// Adds `first` and its callers. Also returns an address that the copy lacked.
    fn unwind(
        &mut self,
        (registers, is_narrow): (&Registers, bool),
        stack: &[u8],
        first: u64,
        space: Option<&Space>,
    ) -> (Ending, Option<u64>) {
        let Registers { pc, stack_pointer, .. } = *registers;
        let missed = Cell::new(None);
        let memory = |address: u64| {
            let offset = address.wrapping_sub(stack_pointer);
            let bytes = usize::try_from(offset).ok().and_then(|offset| stack.get(offset..));
            if bytes.is_none_or(<[u8]>::is_empty) && offset < LARGEST_COPY {
                missed.set(Some(address));
            }
            bytes.unwrap_or_default()
        };
        let machine = machine_of(FAMILY, is_narrow);
        let (registers, chain) = (registers.by_dwarf_number(), &self.chain[..]);
        let has_whole_chain = self.frames.len() + 1 + chain.len() < self.max_depth;
        // The walk would wait for one line of memory after another. These reads overlap.
        let top = stack.iter().take(USUAL_STACK).step_by(CACHE_LINE);
        std::hint::black_box(top.fold(0, |all, byte| all | byte));
        self.steps.clear();
        let thread = Thread { machine, pc, registers, memory, chain, has_whole_chain };
        let ending = unwind(&thread, |address| locate(space, address), &mut self.steps);

        self.frames.push(first);
        let callers = self.steps[1..].iter().map(|step| step.return_address(machine));
        self.frames.extend(callers.map(|address| address.unwrap_or(GAP_ADDRESS)));
        if self.frames.len() > MAX_FRAMES {
            let middle = MAX_FRAMES - OUTER_FRAMES - 1..self.frames.len() - OUTER_FRAMES;
            self.frames.splice(middle, [GAP_ADDRESS]);
        }
        (ending, missed.get())
    }

    /// The kernel's copy stops at a page that the program has never touched, such as the middle of
    /// a large buffer. Reading that page maps zeros there, so that later copies get past it.
    fn fill_hole(&mut self, pid: i32, start: u64, wanted: u64) {
        if self.filled.len() == MAX_FILLED_HOLES {
            self.filled.clear();
        }
        if self.filled.insert((pid, start))
            && let Ok(memory) = File::open(format!("/proc/{pid}/mem"))
        {
            for page in (start..=wanted).step_by(page_size() as usize) {
                _ = memory.read_at(&mut [0], page);
            }
        }
    }
}
