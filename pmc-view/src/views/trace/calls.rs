//! A thread's stack of calls, kept up from its branches.

use pmc_trace::Exit;

use crate::IndexSet;

/// Beyond this, calls replace each other, as endless recursion or a wrong image would have it.
const MAX_DEPTH: usize = 2048;

/// Every stack that has been seen: a node is its parent's position plus one, and its function.
pub type Tree = IndexSet<(usize, u32)>;

#[derive(Clone, Copy)]
struct Entry {
    function: u32,
    node: usize,
    /// Where its caller goes on.
    resume: u64,
    is_interrupt: bool,
}

/// How a thread came into a function.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Call,
    Return,
    Jump,
    Interrupt,
}

#[derive(Default)]
pub struct Calls {
    entries: Vec<Entry>,
    /// How the last block ended, and the address after it. An interrupt counts as a far branch.
    pub last: Option<(Exit, u64)>,
}

impl Calls {
    pub fn depth(&self) -> usize {
        self.entries.len()
    }

    pub fn node(&self) -> usize {
        self.entries.last().map_or(0, |top| top.node)
    }

    /// Notes that a block of `function` runs at `address`, which may be the function's start.
    #[inline]
    pub fn enter(
        &mut self,
        function: u32,
        address: u64,
        is_start: bool,
        tree: &mut Tree,
    ) -> Option<Change> {
        let top = self.entries.last().copied();
        let (exit, resume) = self.last.unwrap_or((Exit::Jump, 0));
        let stays = top.is_some_and(|top| top.function == function);
        let returns_here = || self.entries.iter().rposition(|entry| entry.resume == address);
        let (change, kept) = match exit {
            Exit::Call | Exit::IndirectCall => (Change::Call, self.depth()),
            Exit::Far if address == resume => return None,
            Exit::Return | Exit::Far if returns_here().is_some() => {
                (Change::Return, returns_here()?)
            }
            Exit::Far => (Change::Interrupt, self.depth()),
            // A signal handler returns to code that stands in for the interrupted function's callee.
            Exit::Return if !top.is_some_and(|top| top.is_interrupt) => {
                (Change::Return, self.depth().saturating_sub(1))
            }
            _ if stays => return None,
            // longjmp and exceptions land in the middle of a caller.
            _ => match self
                .entries
                .iter()
                .rposition(|entry| entry.function == function)
                .filter(|_| !is_start)
            {
                Some(caller) => (Change::Return, caller + 1),
                None => (Change::Jump, self.depth()),
            },
        };
        self.entries.truncate(kept.min(MAX_DEPTH));
        let mut entry =
            Entry { function, node: 0, resume, is_interrupt: change == Change::Interrupt };
        if matches!(change, Change::Return | Change::Jump) {
            match self.entries.pop_if(|top| top.function != function) {
                None if !self.entries.is_empty() => return Some(change),
                replaced => {
                    entry = Entry { function, ..replaced.unwrap_or(Entry { resume: 0, ..entry }) }
                }
            }
        }
        entry.node = tree.insert_full((self.node(), function)).0 + 1;
        self.entries.push(entry);
        Some(change)
    }
}
