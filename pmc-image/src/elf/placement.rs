//! Where a file's code lies in memory, given what a log says of it.

use goblin::elf::program_header::ProgramHeader;
use goblin::elf::section_header::*;

use super::{ElfFile, Machine};
use crate::{ElfAddress, FileOffset, PageSize, RuntimeAddress};

/// No real file has more executable segments; a hostile one must not multiply every mapping.
const MAX_SEGMENTS: usize = 16;
const MAX_MODULE_SECTIONS: usize = 4096;
/// The largest page of any supported system.
const LARGEST_PAGE: u64 = 64 << 10;

/// One run of a file's code in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Placement {
    /// The first address.
    pub start: RuntimeAddress,
    /// The length in bytes.
    pub length: u64,
    /// What the file calls `start`.
    pub elf_address: ElfAddress,
    /// Where `start` lies in the file.
    pub file_offset: FileOffset,
}

impl ElfFile {
    /// The executable segments of a file whose ELF addresses were all moved by `bias`.
    pub fn place_at_bias(&self, bias: u64, page: PageSize) -> Vec<Placement> {
        let place = |segment: &ProgramHeader| {
            let first_page = page.round_down(segment.p_vaddr);
            let lead = segment.p_vaddr - first_page;
            Placement {
                start: RuntimeAddress(first_page.wrapping_add(bias)),
                length: segment.p_memsz.saturating_add(lead),
                elf_address: ElfAddress(first_page),
                file_offset: FileOffset(segment.p_offset.saturating_sub(lead)),
            }
        };
        self.code_segments().take(MAX_SEGMENTS).map(place).collect()
    }

    /// The load bias of a program or library whose first executable segment is mapped at `start`.
    ///
    /// Mappings begin on a page, whatever `p_align` says, so the anchor is the segment's address
    /// rounded down to `page`. `None` if this file cannot have been mapped there.
    pub fn bias_from_mapping(&self, start: RuntimeAddress, page: PageSize) -> Option<u64> {
        let first = self.code_segments().next()?;
        if self.is_position_independent() {
            return Some(start.0.wrapping_sub(page.round_down(first.p_vaddr)));
        }
        let slack = LARGEST_PAGE.max(page.bytes());
        let holds_start = |segment: &ProgramHeader| {
            let end = segment.p_vaddr.saturating_add(segment.p_memsz);
            (segment.p_vaddr & !(slack - 1)..end).contains(&start.0)
        };
        self.code_segments().any(holds_start).then_some(0)
    }

    /// The code of a kernel or module whose image begins at `start`; none if it cannot.
    ///
    /// The anchor is the first segment's address rounded down to its `p_align`. A relocatable
    /// module is placed section by section, as FreeBSD's linker does.
    pub fn place_kernel(&self, start: RuntimeAddress) -> Vec<Placement> {
        if self.is_relocatable() {
            return self.place_sections(start);
        }
        let Some(first) = self.loads().next() else { return Vec::new() };
        let anchor = first.p_vaddr - first.p_vaddr % first.p_align.max(1);
        let bias = match self.is_position_independent() {
            true => start.0.wrapping_sub(anchor),
            // Older kernels report the base of kernel memory, a little below their own.
            false if anchor.abs_diff(start.0) <= 16 << 20 => 0,
            false => return Vec::new(),
        };
        self.place_at_bias(bias, PageSize::SMALLEST)
    }

    fn place_sections(&self, start: RuntimeAddress) -> Vec<Placement> {
        let headers = self.sections.iter().map(|section| &section.header);
        let placed = lay_out(headers.clone(), start.0).zip(headers);
        let code = placed.filter(|(_, header)| header.is_executable());
        let place = |(address, header): (Option<u64>, &SectionHeader)| {
            Some(Placement {
                start: RuntimeAddress(address?),
                length: header.sh_size,
                elf_address: ElfAddress(header.sh_addr),
                file_offset: FileOffset(header.sh_offset),
            })
        };
        code.filter_map(place).take(MAX_MODULE_SECTIONS).collect()
    }

    /// The ELF address at which `length` bytes from `offset` begin, if they hold code.
    pub fn address_of_mapping(&self, offset: FileOffset, length: u64) -> Option<ElfAddress> {
        // A page may hold the end of one segment and the start of the next: the larger part wins.
        let overlap = |segment: &&ProgramHeader| {
            let end = segment.p_offset.saturating_add(segment.p_filesz);
            end.min(offset.0.saturating_add(length)).saturating_sub(segment.p_offset.max(offset.0))
        };
        let Some(segment) = self.code_segments().max_by_key(overlap).filter(|it| overlap(it) > 0)
        else {
            return self.address_in_debug_file(offset, length);
        };
        Some(ElfAddress(segment.p_vaddr.wrapping_sub(segment.p_offset).wrapping_add(offset.0)))
    }

    /// A debug file has lost its segments' offsets, so a mapping is known only by its length.
    fn address_in_debug_file(&self, offset: FileOffset, length: u64) -> Option<ElfAddress> {
        let pages = [4 << 10, 16 << 10, LARGEST_PAGE].into_iter().filter_map(PageSize::new);
        let hollow = self.code_segments().filter(|it| it.p_filesz < it.p_memsz).take(MAX_SEGMENTS);
        let mut fitting = hollow.filter_map(|segment| {
            pages.clone().find_map(|page| {
                let start = page.round_down(segment.p_vaddr);
                let end = segment.p_vaddr.checked_add(segment.p_memsz)?;
                let is_whole = end.checked_next_multiple_of(page.bytes())? - start == length;
                (is_whole && offset.0.is_multiple_of(page.bytes())).then_some(ElfAddress(start))
            })
        });
        fitting.next().filter(|_| fitting.next().is_none())
    }

    /// The ELF addresses that the page at `offset` may have, as two segments can share a page.
    pub fn addresses_of_page(
        &self,
        FileOffset(offset): FileOffset,
        page: PageSize,
    ) -> Vec<ElfAddress> {
        let holds = |load: &&ProgramHeader| {
            (page.round_down(load.p_offset)..load.p_offset.saturating_add(load.p_filesz))
                .contains(&offset)
        };
        let address =
            |load: &ProgramHeader| load.p_vaddr.wrapping_sub(load.p_offset).wrapping_add(offset);
        self.loads().filter(holds).take(MAX_SEGMENTS).map(address).map(ElfAddress).collect()
    }

    /// Whether a kernel with such pages can map the file.
    pub fn is_loadable_with(&self, page: PageSize) -> bool {
        self.loads().all(|segment| {
            segment.p_align >= page.bytes()
                && segment.p_vaddr.wrapping_sub(segment.p_offset).is_multiple_of(page.bytes())
        })
    }

    /// The bias that FreeBSD 12 and 13 give a position-independent program without ASLR.
    pub fn fixed_pie_bias(&self) -> Option<u64> {
        match self.machine() {
            Machine::AMD64 => Some(0x102_1000),
            Machine::I386 => Some(0x100_1000),
            Machine::ARM64 => Some(0x10_0000),
            _ => None,
        }
    }
}

/// The address of each section of a relocatable module loaded at `base`, if it takes room.
pub(super) fn lay_out<'a>(
    headers: impl Iterator<Item = &'a SectionHeader>,
    base: u64,
) -> impl Iterator<Item = Option<u64>> {
    let mut cursor = base;
    headers.map(move |header| {
        let is_loaded = matches!(
            header.sh_type,
            SHT_PROGBITS | SHT_NOBITS | SHT_X86_64_UNWIND | SHT_INIT_ARRAY | SHT_FINI_ARRAY
        );
        if !is_loaded || !header.is_alloc() || header.sh_size == 0 {
            return None;
        }
        let address = cursor.checked_next_multiple_of(header.sh_addralign.max(1))?;
        cursor = address.checked_add(header.sh_size)?;
        Some(address)
    })
}
