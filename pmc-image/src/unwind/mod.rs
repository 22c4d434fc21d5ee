//! What a file's unwind tables say of its frames, and the walk up a copy of a thread's stack.

mod cache;
mod registers;
mod rule;
mod table;
mod walk;

pub use cache::Rules;
pub(crate) use table::{UnwindTable, functions};
pub use walk::{Ending, Located, Step, Thread, unwind};

use crate::ElfAddress;

/// Whether the frame pointer leads to a function's own frame at some address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum FrameKind {
    /// No table covers the address.
    #[default]
    Unknown,
    /// It does, so the next address in a frame-pointer chain lies in the function's caller.
    Framed,
    /// It still leads to the frame of some caller, or is used for something else.
    Frameless,
    /// The function is the first of its thread.
    Outermost,
}

/// What makes an address a return address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Call {
    /// Nothing: the instruction before it is no call.
    Absent,
    /// A call through a pointer or a stub, which does not tell what was called.
    Indirect,
    /// A call of the function that starts at this address.
    Direct(ElfAddress),
    /// It is the start of the code to which a signal handler returns.
    Signal,
}
