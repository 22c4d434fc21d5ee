//! An ELF file that is stored whole inside another file, as in an Android package.

use std::fs::File;

use goblin::elf::header::ELFMAG;

use super::{ElfError, ElfFile};
use crate::{FileOffset, PageSize, mapped};

/// The most that may lie between a file's start and its code.
const MAX_LEAD: u64 = 256 << 20;

impl ElfFile {
    /// Maps the one that begins at `offset` of an open file.
    pub fn from_file_at(file: &File, offset: u64) -> Result<Self, ElfError> {
        let bytes = mapped::map(file)?;
        Self::parse(bytes.slice(offset.min(bytes.len() as u64) as usize..))
    }

    /// Where the one begins whose code is mapped from `offset` of an open file, if that is not 0.
    pub fn start_within(file: &File, FileOffset(offset): FileOffset, length: u64) -> Option<u64> {
        let bytes = mapped::map(file).ok()?;
        let pages = (offset.saturating_sub(MAX_LEAD).max(1)..=offset).rev();
        let has_magic =
            |&start: &u64| bytes.get(start as usize..).is_some_and(|rest| rest.starts_with(ELFMAG));
        let start = pages.step_by(PageSize::SMALLEST.bytes() as usize).find(has_magic)?;
        let inner = Self::parse(bytes.slice(start as usize..)).ok()?;
        inner.address_of_mapping(FileOffset(offset - start), length).map(|_| start)
    }
}
