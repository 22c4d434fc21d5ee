//! Finds the parts of a file without section headers, as sstrip leaves it, as the loader does.

use goblin::elf::dynamic::*;
use goblin::elf::program_header::PT_GNU_EH_FRAME;
use goblin::elf::section_header::*;

use super::{ElfFile, Section};

const MAX_CODE_SEGMENTS: usize = 16;
/// The tables that may follow the symbols, whose own size nothing states.
const TABLES: [u64; 9] =
    [DT_STRTAB, DT_HASH, DT_GNU_HASH, DT_VERSYM, DT_VERDEF, DT_VERNEED, DT_REL, DT_RELA, DT_JMPREL];

impl ElfFile {
    pub(super) fn sections_from_segments(&self) -> Vec<Section> {
        let mut sections = vec![Section { name: "".into(), header: SectionHeader::default() }];
        for code in self.code_segments().take(MAX_CODE_SEGMENTS) {
            let mut text = self.section_at(".text", SHT_PROGBITS, code.p_vaddr, code.p_filesz);
            text.iter_mut().for_each(|text| text.header.sh_flags |= u64::from(SHF_EXECINSTR));
            sections.extend(text);
        }
        sections.extend(self.unwind_section());
        if let Some([mut symbols, strings]) = self.symbol_sections() {
            symbols.header.sh_link = sections.len() as u32;
            sections.extend([strings, symbols]);
        }
        sections
    }

    /// It ends with its segment at the latest.
    fn section_at(
        &self,
        name: &'static str,
        kind: u32,
        address: u64,
        size: u64,
    ) -> Option<Section> {
        let bytes = self.loaded_from(address)?;
        let header = SectionHeader {
            sh_type: kind,
            sh_flags: SHF_ALLOC.into(),
            sh_addr: address,
            sh_offset: (bytes.as_ptr().addr() - self.bytes.as_ptr().addr()) as u64,
            sh_size: size.min(bytes.len() as u64),
            ..SectionHeader::default()
        };
        Some(Section { name: name.into(), header })
    }

    fn unwind_section(&self) -> Option<Section> {
        let index = self.segment(PT_GNU_EH_FRAME)?;
        let bases = gimli::BaseAddresses::default().set_eh_frame_hdr(index.p_vaddr);
        let header =
            gimli::EhFrameHdr::new(self.slice(index.p_offset, index.p_filesz)?, self.endian());
        let address = header.parse(&bases, self.word_size() as u8).ok()?.eh_frame_ptr().direct();
        self.section_at(".eh_frame", SHT_PROGBITS, address.ok()?, u64::MAX)
    }

    fn symbol_sections(&self) -> Option<[Section; 2]> {
        let entries = Dynamic::parse(&self.bytes, &self.segments, self.context).ok()??.dyns;
        let value = |tag| Some(entries.iter().find(|entry| entry.d_tag == tag)?.d_val);
        let start = value(DT_SYMTAB)?;
        let end = TABLES.into_iter().filter_map(value).filter(|&table| table > start).min()?;
        Some([
            self.section_at(".dynsym", SHT_DYNSYM, start, end - start)?,
            self.section_at(".dynstr", SHT_STRTAB, value(DT_STRTAB)?, value(DT_STRSZ)?)?,
        ])
    }
}
