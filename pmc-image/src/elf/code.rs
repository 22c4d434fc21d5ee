//! A file's instructions, and the names that its relocations give their operands.

use std::collections::BTreeMap;

use super::ElfFile;
use crate::ElfAddress;
use crate::names::name_of;

const MAX_RELOCATION_TABLES: usize = 4096;

impl ElfFile {
    /// The code from `address` to the end of its section; `None` if the file does not hold it.
    pub fn code_from(&self, address: ElfAddress) -> Option<&[u8]> {
        let in_sections = self.sections.iter().filter(|section| section.is_code());
        let in_sections = in_sections.map(|section| (section.header.sh_addr, self.stored(section)));
        let in_segments = self.code_segments().filter(|_| self.sections.is_empty());
        let in_segments =
            in_segments.filter_map(|s| Some((s.p_vaddr, self.slice(s.p_offset, s.p_filesz)?)));
        in_sections.chain(in_segments).find_map(|(start, code)| {
            code.get(usize::try_from(address.0.checked_sub(start)?).ok()?..)
                .filter(|rest| !rest.is_empty())
        })
    }

    /// The symbol that the linker will put at each address: in a module's code, or else in the GOT.
    pub fn relocated_names(&self) -> BTreeMap<ElfAddress, &[u8]> {
        let mut names = BTreeMap::new();
        for table in self.relocation_tables().take(MAX_RELOCATION_TABLES) {
            let target =
                self.sections.get(table.header.sh_info as usize).filter(|_| self.is_relocatable());
            let symbols = self.linked(table).and_then(|linked| self.symbols(linked));
            let Some((symbols, strings)) = symbols.filter(|_| target.is_none_or(|s| s.is_code()))
            else {
                continue;
            };
            let base = target.map_or(0, |section| section.header.sh_addr);
            names.extend(self.relocations(table).iter().filter_map(|entry| {
                Some((
                    ElfAddress(base.wrapping_add(entry.r_offset)),
                    name_of(&symbols.get(entry.r_sym)?, strings),
                ))
            }));
        }
        names
    }
}
