//! The stacks of the threads that still wait when the recording ends.

use std::fs::File;
use std::os::unix::fs::FileExt;

use foldhash::HashSet;
use kmod_shim::perf_event::FAMILY;
use perf_format::Registers;
use pmclog_format::extension::SampleWord;

use super::hooks::Words;
use super::programs::{KERNEL_STACK_SIZE, REGISTERS_SIZE, STATE_SIZE, word};
use crate::linux::stacks::{StackBuilder, Stopped};
use crate::log::Spaces;

const RECORD_SIZE: usize = STATE_SIZE + REGISTERS_SIZE + KERNEL_STACK_SIZE;
/// What is read of a stack that is followed by its frame pointers.
const UNCOPIED_SIZE: u32 = 256 << 10;

pub struct Sleeper {
    pub words: Words,
    kernel: Vec<u64>,
    user: Option<Stopped>,
}

impl Sleeper {
    /// Takes what the last program wrote, and copies each one's stack.
    pub fn read_all(written: &[u8], stack_copy: u32) -> Vec<Self> {
        let words = |bytes: &[u8]| {
            Vec::from_iter(bytes.as_chunks().0.iter().map(|&own| u64::from_ne_bytes(own)))
        };
        let read = |record: &[u8]| {
            let (own, (saved, kernel)) =
                (Words::of(record)?, record[STATE_SIZE..].split_at(REGISTERS_SIZE));
            let kernel = words(kernel).into_iter().take_while(|&address| address != 0).collect();
            let user =
                Registers::saved(FAMILY, &words(saved)).and_then(|(registers, is_narrow)| {
                    let memory = File::open(format!("/proc/{}/mem", own.get(word::TID))).ok()?;
                    let mut stack =
                        vec![0; if stack_copy == 0 { UNCOPIED_SIZE } else { stack_copy } as usize];
                    let length = memory.read_at(&mut stack, registers.stack_pointer).ok()?;
                    stack.truncate(length);
                    stack.shrink_to_fit();
                    Some(Stopped { registers, is_narrow, stack, has_tables: stack_copy > 0 })
                });
            Some(Self { words: own, kernel, user })
        };
        written.chunks_exact(RECORD_SIZE).filter_map(read).collect()
    }

    /// Takes what that program wrote after the copies. One that has run meanwhile has none.
    pub fn drop_changed_stacks(sleepers: &mut [Self], written: &[u8]) {
        let later = written.chunks_exact(RECORD_SIZE).filter_map(Words::of);
        let unchanged: HashSet<_> = later.map(|words| words.key()).collect();
        for sleeper in sleepers.iter_mut().filter(|own| !unchanged.contains(&own.words.key())) {
            sleeper.user.iter_mut().for_each(|user| user.stack.clear());
        }
    }

    pub fn stack<'a>(
        &self,
        builder: &'a mut StackBuilder,
        with_user_callers: bool,
        spaces: &Spaces,
    ) -> (&'a [u64], SampleWord) {
        let space = spaces.of(self.words.get(word::PID) as i32);
        builder.build_stopped(&self.kernel, self.user.as_ref().filter(|_| with_user_callers), space)
    }
}
