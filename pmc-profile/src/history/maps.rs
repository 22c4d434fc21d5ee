//! A process's executable mappings at one moment.

use std::ops::Range;

use pmc_image::{ElfAddress, FileOffset};

use super::images::LoggedImageId;
use super::moment::Moment;
use super::recording::Recording;
use super::space::Basis;

/// An executable mapping.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MappedCode {
    /// Its run-time addresses. Without a `file_offset`, their end is a guess.
    pub addresses: Range<u64>,
    /// What is mapped.
    pub image: LoggedImageId,
    /// Where its start lies in the file: as logged, or else from the file's program headers.
    pub file_offset: Option<FileOffset>,
    /// What the file calls its start.
    pub elf_address: Option<ElfAddress>,
}

impl Recording {
    /// The processes that have mappings, with their last names. The kernel is one of them.
    pub fn processes(&self) -> Vec<(i32, &str)> {
        let history = &self.stream.context.history;
        let name = |pid| &**history.name(history.state(pid, Moment::END).0.name);
        history.pids().into_iter().map(|pid| (pid, name(pid))).collect()
    }

    /// The mappings of `pid` at `stamp` by address, and the stamps at which it had just those.
    /// With `u64::MAX` they are its last. Up to major 3 the stamps cannot order them.
    pub fn mappings(&self, pid: i32, stamp: u64) -> (Vec<MappedCode>, Range<u64>) {
        let (state, moments) =
            self.stream.context.history.state(pid, Moment { stamp, ..Moment::END });
        let space = &state.space;
        let first = space.find(0).or_else(|| space.after(0));
        let all = std::iter::successors(first, |mapping| space.after(mapping.start));
        let all = all.map(|mapping| MappedCode {
            addresses: mapping.start..mapping.end,
            image: mapping.image,
            file_offset: (mapping.basis != Basis::OffsetToGuessedEnd)
                .then_some(FileOffset(mapping.start.wrapping_sub(mapping.file_bias))),
            elf_address: (mapping.basis == Basis::Elf)
                .then_some(ElfAddress(mapping.start.wrapping_sub(mapping.bias))),
        });
        (all.collect(), moments.start.stamp..moments.end.stamp)
    }
}
