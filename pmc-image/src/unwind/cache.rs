//! The unwind rules of one file, read as stacks pass through it.

use std::cell::{OnceCell, Ref, RefCell};

use foldhash::HashMap;

use super::rule::Rule;
use super::table::UnwindTable;
use crate::{ElfAddress, ElfFile};

/// Forgetting costs only time.
const MAX_REMEMBERED: usize = 1 << 17;
/// Sampled addresses seldom recur, but mostly one rule holds for all of a block of this size.
const BLOCK: u64 = 128;

/// The unwind rules of one file. They do not keep it open.
#[derive(Debug, Default)]
pub struct Rules {
    table: OnceCell<UnwindTable>,
    known: RefCell<Known>,
}

#[derive(Debug, Default)]
struct Known {
    by_block: HashMap<u64, Rule>,
    by_address: HashMap<u64, Option<Rule>>,
}

impl Known {
    fn len(&self) -> usize {
        self.by_block.len() + self.by_address.len()
    }

    #[inline]
    fn get(&self, address: u64) -> Option<Option<&Rule>> {
        match self.by_block.get(&(address / BLOCK)) {
            Some(rule) => Some(Some(rule)),
            None => self.by_address.get(&address).map(Option::as_ref),
        }
    }
}

impl Rules {
    /// About the bytes that they take.
    pub fn size(&self) -> usize {
        let entry = 2 * size_of::<(u64, Rule)>();
        self.table.get().map_or(0, UnwindTable::size) + entry * self.known.borrow().len()
    }

    pub(super) fn table(&self, file: &ElfFile) -> &UnwindTable {
        self.table.get_or_init(|| UnwindTable::new(file))
    }

    /// The rule at `address`. Drop it before asking for another.
    #[inline]
    pub(super) fn at(&self, file: &ElfFile, address: ElfAddress) -> Option<Ref<'_, Rule>> {
        let find = || Ref::filter_map(self.known.borrow(), |known| known.get(address.0)?);
        match find() {
            Ok(rule) => return Some(rule),
            Err(known) if known.get(address.0).is_some() => return None,
            Err(_) => {}
        }
        self.read(file, address);
        find().ok()
    }

    #[cold]
    fn read(&self, file: &ElfFile, address: ElfAddress) {
        let (table, mut known) = (self.table(file), self.known.borrow_mut());
        if known.len() >= MAX_REMEMBERED {
            *known = Known::default();
        }
        let block = address.0 / BLOCK;
        match table.rule(file, address) {
            Some((rule, holds)) if holds.start <= block * BLOCK && holds.end / BLOCK > block => {
                known.by_block.insert(block, rule);
            }
            found => {
                // In Linux's 32-bit vDSO, no rule covers the byte before the code that ends a signal.
                let after = || table.rule(file, ElfAddress(address.0.wrapping_add(1)));
                let found = found.or_else(|| after().filter(|found| found.0.is_signal_frame()));
                known.by_address.insert(address.0, found.map(|found| found.0));
            }
        }
    }
}
