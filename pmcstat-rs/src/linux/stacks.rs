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
const CACHE_LINE: usize = 64;
const MAX_FILLED_HOLES: usize = 1 << 14;

/// The most frames that the kernel gives.
pub fn max_depth() -> usize {
    procfs::sysctl("perf_event_max_stack").map_or(127, |depth| depth as usize).min(MAX_FRAMES)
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
                ending = self.unwind(sample, (&state, &registers), settings, space);
            } else {
                self.frames.extend(user);
                ending = self.ending_by_depth();
                self.frames.truncate(MAX_FRAMES);
            }
        }
        if self.frames.is_empty() {
            self.frames.extend(sample.address);
        }
        let word = match ending {
            Ending::Whole => SampleWord::new(period, false),
            Ending::Lost => SampleWord::new(period, true),
            Ending::CopyEnded => SampleWord::new(period, true).with_copy_ended(),
        };
        (&mut self.frames, word)
    }

    fn ending_by_depth(&self) -> Ending {
        if self.frames.len() >= self.max_depth { Ending::Lost } else { Ending::Whole }
    }

    fn unwind(
        &mut self,
        sample: &Sample<'_>,
        (state, registers): (&UserState<'_>, &Registers),
        settings: &Settings,
        space: Option<&Space>,
    ) -> Ending {
        let Registers { pc, stack_pointer, .. } = *registers;
        let locate = |address| space.map_or(Located::Unmapped, |space| space.locate(address));
        // In an exec or an exit, the registers are those of a program that is gone. A process of
        // another namespace has the id 0, and its callers are truly missing.
        if !sample.is_user_mode() && sample.pid != 0 && matches!(locate(pc), Located::Unmapped) {
            return Ending::Whole;
        }
        let missed = Cell::new(None);
        let memory = |address: u64| {
            let offset = address.wrapping_sub(stack_pointer);
            let bytes = usize::try_from(offset).ok().and_then(|offset| state.stack.get(offset..));
            if bytes.is_none_or(<[u8]>::is_empty) && offset < settings.stack_copy.into() {
                missed.set(Some(address));
            }
            bytes.unwrap_or_default()
        };
        let machine = machine_of(FAMILY, state);
        let (registers, chain) = (registers.by_dwarf_number(), &self.chain[..]);
        let has_whole_chain = self.frames.len() + 1 + chain.len() < self.max_depth;
        // The walk would wait for one line of memory after another. These reads overlap.
        let top = state.stack.iter().take(USUAL_STACK).step_by(CACHE_LINE);
        std::hint::black_box(top.fold(0, |all, byte| all | byte));
        self.steps.clear();
        let ending = unwind(
            &Thread { machine, pc, registers, memory, chain, has_whole_chain },
            locate,
            &mut self.steps,
        );

        // The sample's own address is the more precise.
        self.frames.push(sample.address.filter(|_| sample.is_user_mode()).unwrap_or(pc));
        let callers = self.steps[1..].iter().map(|step| step.return_address(machine));
        self.frames.extend(callers.map(|address| address.unwrap_or(GAP_ADDRESS)));
        if self.frames.len() > MAX_FRAMES {
            let middle = MAX_FRAMES - OUTER_FRAMES - 1..self.frames.len() - OUTER_FRAMES;
            self.frames.splice(middle, [GAP_ADDRESS]);
        }
        if let Some(wanted) = missed.get().filter(|_| ending == Ending::CopyEnded) {
            self.fill_hole(sample.pid, stack_pointer + state.stack.len() as u64, wanted);
        }
        ending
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
