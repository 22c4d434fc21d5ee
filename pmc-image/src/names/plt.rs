//! Names the stubs of the procedure linkage table.
//!
//! Linkers differ in the order and size of stubs, so each is named by the GOT slot that it reads.

use std::collections::HashMap;

use goblin::elf::section_header::SHT_DYNSYM;

use super::Function;
use super::symbols::name_of;
use crate::elf::Section;
use crate::{ElfAddress, ElfFile, Machine};

const STUB_SECTIONS: [&str; 4] = [".plt", ".plt.sec", ".plt.got", ".iplt"];
const MAX_RELOCATION_TABLES: usize = 8;
const MAX_STUBS: usize = 1 << 16;

pub struct Stub {
    pub start: ElfAddress,
    pub size: u64,
    pub name: Vec<u8>,
}

/// The stubs of `file`. `functions`, in address order, name the targets of ifunc stubs.
pub fn stubs(file: &ElfFile, functions: &[Function<'_>]) -> Vec<Stub> {
    let sections = STUB_SECTIONS.iter().filter_map(|name| file.section(name));
    let by_slot = sections.flat_map(|section| match file.machine() {
        Machine::AMD64 | Machine::I386 => x86_stubs(file, section),
        Machine::ARM64 => arm64_stubs(file, section),
        _ => Vec::new(),
    });
    let mut by_slot: HashMap<u64, Stub> = by_slot.take(MAX_STUBS).collect();
    let imports = file.section_of_type(SHT_DYNSYM).and_then(|table| file.symbols(table));

    // The table for `.plt` comes last and is small; the large one is read only if need be.
    let tables = file.relocation_tables().rev();
    let mut stubs = Vec::new();
    for table in tables.take(MAX_RELOCATION_TABLES) {
        if by_slot.is_empty() {
            break;
        }
        let slots = *by_slot.keys().min().unwrap_or(&0)..=*by_slot.keys().max().unwrap_or(&0);
        for entry in file.relocations(table).iter().filter(|e| slots.contains(&e.r_offset)) {
            let Some(stub) = by_slot.remove(&entry.r_offset) else { continue };
            let target = match (entry.r_sym, entry.r_addend, &imports) {
                (0, Some(resolver), _) => functions
                    .binary_search_by_key(&resolver.cast_unsigned(), |function| function.start.0)
                    .ok()
                    .map(|index| functions[index].name),
                (index, _, Some((symbols, strings))) => {
                    symbols.get(index).map(|symbol| name_of(&symbol, strings))
                }
                _ => None,
            };
            if let Some(target) = target.filter(|name| !name.is_empty()) {
                stubs.push(Stub { name: [target, b"@plt"].concat(), ..stub });
            }
        }
    }
    stubs
}

fn unnamed(slot: u64, start: u64, size: usize) -> (u64, Stub) {
    (slot, Stub { start: ElfAddress(start), size: size as u64, name: Vec::new() })
}

fn x86_stubs(file: &ElfFile, section: &Section) -> Vec<(u64, Stub)> {
    let code = file.stored(section);
    // Stubs that are bound at start-up and have no landing pad are a jump and a two-byte no-op.
    let size = if matches!(code, [0xff, _, _, _, _, _, 0x66, 0x90, ..]) { 8 } else { 16 };
    let got = file.section(".got.plt").or(file.section(".got")).map_or(0, |got| got.header.sh_addr);
    let stub = |(index, bytes): (usize, &[u8])| {
        let start = section.header.sh_addr.wrapping_add((index * size) as u64);
        let jump = if bytes.starts_with(b"\xf3\x0f\x1e") { bytes.get(4..)? } else { bytes };
        let jump = jump.strip_prefix(b"\xf2").unwrap_or(jump);
        let operand = i64::from(i32::from_le_bytes(*jump.get(2..)?.first_chunk()?));
        let base = match (file.machine(), jump) {
            (Machine::AMD64, [0xff, 0x25, ..]) => {
                start.wrapping_add((bytes.len() - jump.len() + 6) as u64)
            }
            (Machine::I386, [0xff, 0x25, ..]) => 0,
            (Machine::I386, [0xff, 0xa3, ..]) => got,
            _ => return None,
        };
        Some(unnamed(base.wrapping_add_signed(operand), start, size))
    };
    code.chunks(size).enumerate().filter_map(stub).collect()
}

/// Each stub is `adrp x16; ldr x17, [x16, #n]; ...; br x17`, perhaps after a `bti c`.
fn arm64_stubs(file: &ElfFile, section: &Section) -> Vec<(u64, Stub)> {
    const BTI_C: u32 = 0xd503_245f;
    const BR_X17: u32 = 0xd61f_0220;
    let words = file.stored(section).as_chunks().0.iter();
    let words: Vec<_> = words.map(|&word| u32::from_le_bytes(word)).collect();
    let address = |index: usize| section.header.sh_addr.wrapping_add(4 * index as u64);
    let stub = |(index, pair): (usize, &[u32])| {
        let (adrp, load) = (pair[0], pair[1]);
        if adrp & 0x9f00_001f != 0x9000_0010 || load & 0xffc0_03ff != 0xf940_0211 {
            return None;
        }
        let pages = ((adrp >> 3 & 0x1f_fffc | adrp >> 29 & 3) << 11).cast_signed() >> 11;
        let page = (address(index) & !0xfff).wrapping_add_signed(i64::from(pages) << 12);
        let first = index - usize::from(index > 0 && words[index - 1] == BTI_C);
        let last = index + words[index..].iter().take(6).position(|&word| word == BR_X17)?;
        let slot = page.wrapping_add(u64::from(load >> 10 & 0xfff) * 8);
        Some(unnamed(slot, address(first), 4 * (last + 1 - first)))
    };
    words.windows(2).enumerate().filter_map(stub).collect()
}
