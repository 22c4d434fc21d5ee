//! Functions and variables just as the linker lists them, aliases too.

use goblin::elf::section_header::{SHN_ABS, SHN_UNDEF};
use goblin::elf::sym::{STB_LOCAL, STT_FUNC, STT_GNU_IFUNC, STT_OBJECT};

use super::symbols::{entries, name_of};
use crate::{ElfAddress, ElfFile};

/// An entry of a symbol table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct LinkedSymbol<'a> {
    /// Its address.
    pub start: ElfAddress,
    /// Whether it is known only inside its object file, so that others may have its name.
    pub is_local: bool,
    /// Not demangled.
    pub name: &'a [u8],
    /// Its length in bytes.
    pub size: u64,
    /// Whether it is a variable, and not a function.
    pub is_data: bool,
}

/// In order. Their addresses count from `origin`.
pub fn linked_symbols<'a>(files: &[&'a ElfFile], origin: u64) -> Vec<LinkedSymbol<'a>> {
    let mut symbols = Vec::new();
    for &file in files {
        symbols.extend(entries(file).filter_map(|(symbol, strings)| {
            let is_defined = ![SHN_UNDEF, SHN_ABS].contains(&(symbol.st_shndx as u32));
            let is_typed = [STT_FUNC, STT_GNU_IFUNC, STT_OBJECT].contains(&symbol.st_type());
            let start = file
                .symbol_address(&symbol)
                .checked_sub(origin)
                .filter(|_| is_defined && is_typed)?;
            Some(LinkedSymbol {
                start: ElfAddress(start),
                is_local: symbol.st_bind() == STB_LOCAL,
                name: name_of(&symbol, strings),
                size: symbol.st_size,
                is_data: symbol.st_type() == STT_OBJECT,
            })
        }));
    }
    symbols.sort_unstable();
    symbols.dedup();
    symbols
}
