//! The bounds of functions from `.eh_frame`, which stripping leaves in place.

use gimli::{BaseAddresses, CieOrFde, EhFrame, UnwindSection};

use super::{Function, FunctionTable};
use crate::{ElfAddress, ElfFile};

pub fn from_unwind_tables(file: &ElfFile) -> FunctionTable {
    // A module's entries hold no addresses until they are relocated.
    let Some(section) = file.section(".eh_frame").filter(|_| !file.is_relocatable()) else {
        return FunctionTable::default();
    };
    let mut table = EhFrame::new(file.stored(section), file.endian());
    table.set_address_size(file.context.size() as u8);
    let bases = BaseAddresses::default().set_eh_frame(section.header.sh_addr);

    let mut functions = Vec::new();
    let mut entries = table.entries(&bases);
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(partial) = entry
            && let Ok(entry) = partial.parse(EhFrame::cie_from_offset)
        {
            functions.push(Function::new(ElfAddress(entry.initial_address()), entry.len(), b""));
        }
    }
    functions.into_iter().collect()
}
