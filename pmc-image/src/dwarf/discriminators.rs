//! Discriminators, by which a compiler tells apart the blocks of one source line.

use std::collections::{BTreeSet, HashMap};

use gimli::{DwAt, Dwarf};

use super::entries::Entry;
use super::load::Reader;
use crate::ElfAddress;

const DW_AT_GNU_DISCRIMINATOR: DwAt = DwAt(0x2136);

/// That of the call which an inlined copy replaced, or 0.
pub fn of_call(inlined: &Entry<'_, '_>) -> u32 {
    inlined.value(DW_AT_GNU_DISCRIMINATOR).and_then(|own| own.udata_value()).unwrap_or(0) as u32
}

/// Those of `addresses` that have one. addr2line does not keep them, so the line tables are read again.
pub fn of_lines(
    dwarf: &Dwarf<Reader<'_>>,
    addresses: &[ElfAddress],
    has_code_at_zero: bool,
) -> HashMap<ElfAddress, u32> {
    let (mut wanted, mut found) = (BTreeSet::from_iter(addresses.iter().copied()), HashMap::new());
    let mut headers = dwarf.units();
    while let Ok(Some(header)) = headers.next() {
        let Some(program) = dwarf.unit(header).ok().and_then(|unit| unit.line_program) else {
            continue;
        };
        let mut rows = program.rows();
        // The address and the discriminator of the row before, and where their sequence began.
        let (mut last, mut first) = (None, None);
        while let Ok(Some((_, row))) = rows.next_row() {
            let address = ElfAddress(row.address());
            // The linker moves what it has discarded to 0.
            let is_linked = has_code_at_zero || *first.get_or_insert(row.address()) != 0;
            if let Some((start, discriminator @ 1..)) =
                last.filter(|&(start, _)| is_linked && start < address)
            {
                while let Some(&own) = wanted.range(start..address).next() {
                    wanted.remove(&own);
                    found.insert(own, discriminator);
                }
            }
            last = (!row.end_sequence()).then(|| (address, row.discriminator() as u32));
            first = first.filter(|_| !row.end_sequence());
        }
    }
    found
}
