//! The bounds of functions from `.eh_frame`, which stripping leaves in place.

use gimli::{BaseAddresses, EhFrame};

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

    let functions = crate::unwind::functions(&table, &bases);
    functions
        .map(|(range, _)| Function::new(ElfAddress(range.start), range.end - range.start, b""))
        .collect()
}
