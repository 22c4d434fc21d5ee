//! `--unwind dwarf`: turns each sample's copy of a stack into addresses, before it is logged.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use kmod_shim::perf_event::UserState;
use pmc_image::{ElfAddress, ElfFile, Machine, Registers, UnwindTable, unwind};

use super::code::Mapped;
use super::tasks::Follower;

#[derive(Clone, Copy)]
struct Code {
    end: u64,
    /// The position of its table, and its bias.
    file: Option<(usize, u64)>,
}

#[derive(Default)]
pub struct Unwinder {
    /// By start. A child shares its parent's until either maps something.
    spaces: HashMap<i32, Rc<BTreeMap<u64, Code>>>,
    table_of: HashMap<u32, usize>,
    tables: Vec<UnwindTable>,
}

impl Unwinder {
    /// Appends the thread's user frames, up to `limit` in all. False if outer ones are missing.
    pub fn unwind(
        &mut self,
        pid: i32,
        user: UserState<'_>,
        frames: &mut Vec<u64>,
        limit: usize,
    ) -> bool {
        let machine = match (cfg!(target_arch = "aarch64"), user.is_narrow) {
            (true, false) => Machine::ARM64,
            (false, false) => Machine::AMD64,
            (false, true) => Machine::I386,
            (true, true) => {
                frames.push(user.pc);
                return false;
            }
        };
        let space = self.spaces.get(&pid);
        let locate = |address: u64| {
            let (_, code) =
                space?.range(..=address).next_back().filter(|(_, code)| address < code.end)?;
            Some(code.file.map(|(table, bias)| (table, ElfAddress(address.wrapping_sub(bias)))))
        };
        unwind(
            Registers::new(machine, user.pc, user.registers),
            user.stack,
            &mut self.tables,
            locate,
            (frames, limit),
        )
    }

    fn table(&mut self, image: u32, file: &Arc<ElfFile>) -> usize {
        *self.table_of.entry(image).or_insert_with(|| {
            self.tables.push(UnwindTable::new(file.clone()));
            self.tables.len() - 1
        })
    }
}

impl Follower for Unwinder {
    fn map(&mut self, pid: i32, mapped: &Mapped) {
        let file = mapped.file.as_ref().map(|file| self.table(mapped.id, file)).zip(mapped.bias());
        let (start, end) =
            (mapped.extent.start, mapped.extent.start.saturating_add(mapped.extent.length));
        let space = Rc::make_mut(self.spaces.entry(pid).or_default());
        let rest =
            space.range(..end).next_back().map(|(_, &code)| code).filter(|code| code.end > end);
        while let Some((&inside, _)) = space.range(start..end).next() {
            space.remove(&inside);
        }
        space.extend(rest.map(|rest| (end, rest)).into_iter().chain([(start, Code { end, file })]));
    }

    fn fork(&mut self, parent: i32, child: i32) {
        self.spaces.insert(child, self.spaces.get(&parent).cloned().unwrap_or_default());
    }

    fn forget(&mut self, pid: i32) {
        self.spaces.remove(&pid);
    }
}
