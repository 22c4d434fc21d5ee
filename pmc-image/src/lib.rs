//! Finds the right ELF file for a mapping, works out where it was loaded, and names its code.
//!
//! An [`Identity`] says what a log knows of a file. An [`Image`] looks for that file by the rules
//! of a [`Search`], refuses other builds, and reads symbols and DWARF only when asked for them.
//! The crate knows nothing of logs, and never uses the analysing host's page size.

mod address;
mod archive;
mod compression;
mod dwarf;
mod elf;
mod frames;
mod go;
mod image;
mod mapped;
mod names;
mod search;
mod tls;
mod unwind;

pub use address::{CodeAddress, ElfAddress, FileOffset, PageSize, RuntimeAddress};
pub use archive::{Archive, ArchiveWriter};
pub use compression::Compression;
pub use dwarf::{Declaration, SourceFrame};
pub use elf::{ElfError, ElfFile, Machine, Placement};
pub use frames::LoggedFrames;
pub use image::{Image, ImageCache};
pub use mapped::survive_truncation;
pub use names::{Function, FunctionTable, Generated, KernelSymbols, LinkedSymbol, demangle};
pub use search::{Attempt, Debuginfod, Identity, Outcome, Role, Search};
pub use tls::{CLibrary, DtvLayout, Flavour, TlsAccess, TlsVariable};
pub use unwind::{Call, Ending, FrameKind, Located, Rules, Step, Thread, unwind};
