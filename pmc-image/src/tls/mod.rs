//! Where a thread-local variable lies, and what a C library's files tell of its threads.

mod arm64;
mod dtv;
mod x86;

pub use dtv::DtvLayout;
use goblin::elf::program_header::PT_TLS;
use goblin::elf::reloc::*;
use goblin::elf::section_header::SHT_DYNSYM;
use goblin::elf::sym::STT_TLS;

use crate::names::{entries, name_of};
use crate::{ElfAddress, ElfFile, Machine};

/// How to get from the thread pointer to a variable. A slot is filled in by the run-time linker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TlsAccess {
    /// It is in the program, at the thread pointer plus the addend.
    Fixed,
    /// The slot holds its offset from the thread pointer.
    Offset(ElfAddress),
    /// The slot's second word is that offset, or else points to a module's id and an offset.
    Descriptor(ElfAddress),
    /// The slot holds its module's id, and then its offset in that module's block.
    ModuleAndOffset(ElfAddress),
    /// The slot holds only its module's id.
    Module(ElfAddress),
}

/// A thread-local variable that a file defines or uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TlsVariable {
    /// The way to it.
    pub access: TlsAccess,
    /// What to add at the end of that way.
    pub addend: i64,
    /// Its size in bytes; 0 if another file defines it.
    pub size: u64,
}

impl ElfFile {
    /// Finds the thread-local variable `name`, in any TLS model, on x86 and arm64.
    pub fn tls_variable(&self, name: &str) -> Option<TlsVariable> {
        let is_it = |(symbol, strings): &(goblin::elf::Sym, &[u8])| {
            symbol.st_type() == STT_TLS && name_of(symbol, strings) == name.as_bytes()
        };
        let (symbol, _) = entries(self).find(is_it)?;
        let (value, size, is_defined) =
            (symbol.st_value.cast_signed(), symbol.st_size, symbol.st_shndx != 0);
        if is_defined && self.is_program() {
            return Some(TlsVariable {
                access: TlsAccess::Fixed,
                addend: self.tls_block_offset()?.wrapping_add(value),
                size,
            });
        }
        let [offset, descriptor, module] = match self.machine() {
            Machine::AMD64 => [R_X86_64_TPOFF64, R_X86_64_TLSDESC, R_X86_64_DTPMOD64],
            Machine::ARM64 => [R_AARCH64_TLS_TPREL, R_AARCH64_TLSDESC, R_AARCH64_TLS_DTPMOD],
            Machine::I386 => [R_386_TLS_TPOFF, R_386_TLS_DESC, R_386_TLS_DTPMOD32],
            _ => return None,
        };
        let (symbols, strings) = self.symbols(self.section_of_type(SHT_DYNSYM)?)?;
        let way = |entry: Reloc| {
            let slot = [offset, descriptor, module]
                .contains(&entry.r_type)
                .then_some(ElfAddress(entry.r_offset))?;
            let is_named = is_it(&(symbols.get(entry.r_sym)?, strings));
            // An entry without a symbol leads to some variable of this file, and so to all of them.
            (is_named || entry.r_sym == 0 && is_defined).then_some(())?;
            let (access, addend) = match (entry.r_type == module, is_named) {
                (true, true) => (TlsAccess::ModuleAndOffset(slot), 0),
                (true, false) => (TlsAccess::Module(slot), value),
                (false, _) => (
                    if entry.r_type == offset {
                        TlsAccess::Offset(slot)
                    } else {
                        TlsAccess::Descriptor(slot)
                    },
                    if is_named {
                        entry.r_addend.unwrap_or(0).wrapping_neg()
                    } else {
                        value.wrapping_sub(entry.r_addend?)
                    },
                ),
            };
            Some((!is_named, TlsVariable { access, addend, size }))
        };
        let ways = self
            .relocation_tables()
            .take(8)
            .flat_map(|table| self.relocations(table))
            .filter_map(way);
        ways.min_by_key(|way| way.0).map(|way| way.1)
    }

    /// From the thread pointer to a program's block: below it on x86, after two words on arm64.
    fn tls_block_offset(&self) -> Option<i64> {
        let block = self.segment(PT_TLS)?;
        let padding = |from: u64| from & (block.p_align.max(1) - 1);
        Some(match self.machine() {
            Machine::AMD64 | Machine::I386 => {
                let end = block.p_vaddr.wrapping_add(block.p_memsz);
                block.p_memsz.wrapping_add(padding(end.wrapping_neg())).wrapping_neg().cast_signed()
            }
            Machine::ARM64 => {
                padding(block.p_vaddr.wrapping_sub(16)).wrapping_add(16).cast_signed()
            }
            _ => return None,
        })
    }

    /// What this file tells of its process's C library; nothing, unless it is that or its loader.
    pub fn c_library(&self) -> CLibrary {
        let (mut library, mut entry) = (CLibrary::default(), None);
        let table = self.section_of_type(SHT_DYNSYM).and_then(|table| self.symbols(table));
        for (symbol, strings) in table
            .iter()
            .flat_map(|(symbols, strings)| symbols.iter().map(move |symbol| (symbol, strings)))
        {
            match name_of(&symbol, strings) {
                _ if symbol.st_shndx == 0 => {}
                b"gnu_get_libc_version" => library.flavour = Some(Flavour::Glibc),
                b"__dls3" | b"_dl_debug_addr" => library.flavour = Some(Flavour::Musl),
                // i386 has both, and the one with three underscores takes its argument in a register.
                b"___tls_get_addr" => entry = Some(symbol.st_value),
                b"__tls_get_addr" if self.machine() != Machine::I386 => {
                    entry = Some(symbol.st_value)
                }
                _ => {}
            }
        }
        if entry.is_some() && self.is_for_freebsd() {
            library.flavour = Some(Flavour::FreeBsd);
        }
        library.has_lookup = entry.is_some();
        library.dtv = entry.and_then(|entry| dtv::derive(self, entry));
        library
    }
}

/// A family of C libraries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Flavour {
    Glibc,
    Musl,
    FreeBsd,
}

/// What is known of a process's C library. glibc has one fact in libc and one in its loader.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CLibrary {
    /// Which it is.
    pub flavour: Option<Flavour>,
    /// Whether `__tls_get_addr` was found.
    pub has_lookup: bool,
    /// What that function's instructions show; `None` if they were not understood.
    pub dtv: Option<DtvLayout>,
}

impl CLibrary {
    /// The facts of both.
    pub fn merged(self, other: Self) -> Self {
        Self {
            flavour: self.flavour.or(other.flavour),
            has_lookup: self.has_lookup || other.has_lookup,
            dtv: self.dtv.or(other.dtv),
        }
    }
}
