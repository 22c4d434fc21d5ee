//! Section headers, and section contents with compression and relocations undone.

use std::borrow::Cow;
use std::io;

use bytes::Bytes;
use goblin::container::Ctx;
use goblin::elf::header::{ET_REL, Header};
use goblin::elf::reloc::{self, Reloc, RelocSection};
use goblin::elf::section_header::*;
use goblin::elf::sym::Symtab;

use super::{ElfFile, Machine, placement, until_nul};
use crate::compression::{Compression, read_limited};

const MAX_NAME: usize = 256;
const MAX_EXPANDED_SIZE: u64 = 8 << 30;
/// Real debug data shrinks about tenfold at best.
const MAX_EXPANSION: u64 = 200;

#[derive(Clone, Debug)]
pub struct Section {
    pub name: Bytes,
    /// In a relocatable file, `sh_addr` holds the section's place in a layout from 0.
    pub header: SectionHeader,
}

impl Section {
    pub fn is_code(&self) -> bool {
        self.header.is_executable()
    }

    pub fn end(&self) -> u64 {
        self.header.sh_addr.saturating_add(self.header.sh_size)
    }
}

/// A file whose section table is damaged or cut off can still be placed, so that is no error.
pub(super) fn parse(bytes: &Bytes, header: &Header, context: Ctx) -> Vec<Section> {
    let (at, count) = (header.e_shoff as usize, header.e_shnum.into());
    let mut headers = SectionHeader::parse(bytes, at, count, context).unwrap_or_default();
    if header.e_type == ET_REL {
        let addresses: Vec<_> = placement::lay_out(headers.iter(), 0).collect();
        headers.iter_mut().zip(addresses).for_each(|(h, address)| h.sh_addr = address.unwrap_or(0));
    }
    let names_index = match u32::from(header.e_shstrndx) {
        SHN_XINDEX => headers.first().map_or(0, |first| first.sh_link),
        index => index,
    };
    let names = headers.get(names_index as usize).and_then(|h| bytes.get(h.sh_offset as usize..));
    let name = |header: &SectionHeader| {
        let rest = names?.get(header.sh_name..)?;
        Some(bytes.slice_ref(until_nul(&rest[..rest.len().min(MAX_NAME)])))
    };
    let section = |header| Section { name: name(&header).unwrap_or_default(), header };
    headers.into_iter().map(section).collect()
}

impl ElfFile {
    pub(crate) fn section(&self, name: &str) -> Option<&Section> {
        let has_bytes = |section: &&Section| section.header.sh_type != SHT_NOBITS;
        self.sections.iter().filter(has_bytes).find(|section| section.name == name.as_bytes())
    }

    pub(crate) fn section_of_type(&self, kind: u32) -> Option<&Section> {
        self.sections.iter().find(|section| section.header.sh_type == kind)
    }

    /// The bytes as they are in the file; none if it does not hold them.
    pub(crate) fn stored(&self, section: &Section) -> &[u8] {
        let header = &section.header;
        let bytes = self.slice(header.sh_offset, header.sh_size);
        bytes.filter(|_| header.sh_type != SHT_NOBITS).unwrap_or_default()
    }

    pub(crate) fn linked(&self, section: &Section) -> Option<&Section> {
        self.sections.get(section.header.sh_link as usize)
    }

    /// A symbol table and its strings.
    pub(crate) fn symbols(&self, table: &Section) -> Option<(Symtab<'_>, &[u8])> {
        let bytes = self.stored(table);
        let count = bytes.len() / goblin::elf::Sym::size(self.context.container);
        Some((Symtab::parse(bytes, 0, count, self.context).ok()?, self.stored(self.linked(table)?)))
    }

    pub(crate) fn relocation_tables(&self) -> impl DoubleEndedIterator<Item = &Section> {
        self.sections.iter().filter(|section| matches!(section.header.sh_type, SHT_REL | SHT_RELA))
    }

    /// The entries of a relocation section; none for a section of another type.
    pub(crate) fn relocations(&self, section: &Section) -> Vec<Reloc> {
        let (bytes, kind) = (self.stored(section), section.header.sh_type);
        if kind != SHT_REL && kind != SHT_RELA {
            return Vec::new();
        }
        let size = Reloc::size(kind == SHT_RELA, self.context);
        RelocSection::parse(bytes, 0, bytes.len() / size * size, kind == SHT_RELA, self.context)
            .map_or(Vec::new(), |entries| entries.to_vec())
    }

    pub(crate) fn has_dwarf(&self) -> bool {
        self.section(".debug_info").or(self.section(".zdebug_info")).is_some()
    }

    /// A DWARF section, ready to parse; empty if there is none.
    pub(crate) fn debug_section(&self, name: &str) -> io::Result<Cow<'_, [u8]>> {
        let Some(section) =
            self.section(name).or_else(|| self.section(&name.replacen('.', ".z", 1)))
        else {
            return Ok(Cow::Borrowed(&[]));
        };
        let mut bytes =
            self.expanded(section).map_err(|e| io::Error::other(format!("{name}: {e}")))?;
        if self.is_relocatable() {
            self.relocate(section, &mut bytes);
        }
        Ok(bytes)
    }

    fn expanded(&self, section: &Section) -> io::Result<Cow<'_, [u8]>> {
        const ZLIB: Option<u64> = Some(1);
        const ZSTD: Option<u64> = Some(2);
        let stored = self.stored(section);
        let (method, header_size) = if section.header.sh_flags & u64::from(SHF_COMPRESSED) != 0 {
            (self.number(stored, 4), if self.context.is_big() { 24 } else { 12 })
        } else if section.name.starts_with(b".zdebug") && stored.starts_with(b"ZLIB") {
            (ZLIB, 12)
        } else {
            return Ok(Cow::Borrowed(stored));
        };
        let packed = stored.get(header_size..).unwrap_or_default();
        let limit = expansion_limit(packed.len());
        match method {
            ZLIB => read_limited(flate2::bufread::ZlibDecoder::new(packed), limit),
            ZSTD => read_limited(Compression::Zstd.reader(packed), limit),
            _ => Err(io::Error::other("compressed by an unknown method")),
        }
        .map(Cow::Owned)
    }

    /// The symbols-only file that MiniDebugInfo embeds.
    pub(crate) fn mini_debug_info(&self) -> Option<Self> {
        let packed = self.stored(self.section(".gnu_debugdata")?);
        let bytes = read_limited(Compression::Xz.reader(packed), expansion_limit(packed.len()));
        Self::from_bytes(bytes.ok()?).ok()
    }

    /// Applies the absolute relocations, which are all that addresses and offsets in DWARF use.
    fn relocate(&self, target: &Section, bytes: &mut Cow<'_, [u8]>) {
        let applies = |table: &&Section| {
            let named = self.sections.get(table.header.sh_info as usize);
            matches!(table.header.sh_type, SHT_REL | SHT_RELA)
                && named.is_some_and(|named| std::ptr::eq(named, target))
        };
        let Some(table) = self.sections.iter().find(applies) else { return };
        let Some((symbols, _)) = self.linked(table).and_then(|linked| self.symbols(linked)) else {
            return;
        };
        let bytes = bytes.to_mut();
        for entry in self.relocations(table) {
            let size = match (self.machine(), entry.r_type) {
                (Machine::AMD64, reloc::R_X86_64_64) | (Machine::ARM64, reloc::R_AARCH64_ABS64) => {
                    8
                }
                (Machine::AMD64, reloc::R_X86_64_32 | reloc::R_X86_64_32S)
                | (Machine::ARM64, reloc::R_AARCH64_ABS32)
                | (Machine::I386, reloc::R_386_32) => 4,
                _ => continue,
            };
            let place = bytes.get_mut(entry.r_offset as usize..).and_then(|b| b.get_mut(..size));
            let (Some(place), Some(symbol)) = (place, symbols.get(entry.r_sym)) else { continue };
            let addend = entry.r_addend.map(i64::cast_unsigned).or(self.number(place, size));
            let value = self.symbol_address(&symbol).wrapping_add(addend.unwrap_or(0));
            place.copy_from_slice(&value.to_le_bytes()[..size]);
        }
    }

    pub(crate) fn symbol_address(&self, symbol: &goblin::elf::Sym) -> u64 {
        let section = self.sections.get(symbol.st_shndx).filter(|_| self.is_relocatable());
        symbol.st_value.wrapping_add(section.map_or(0, |section| section.header.sh_addr))
    }
}

fn expansion_limit(packed: usize) -> u64 {
    (packed as u64).saturating_mul(MAX_EXPANSION).clamp(16 << 20, MAX_EXPANDED_SIZE)
}
