//! The rules of `.eh_frame` and `.debug_frame`, read for each address when it is first met.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EndianSlice, Register, RegisterRule,
    RunTimeEndian, UnwindContext, UnwindExpression, UnwindSection,
};

use crate::{ElfAddress, ElfFile, Machine};

/// Forgetting costs only time.
const MAX_REMEMBERED: usize = 1 << 16;

pub type Reader<'a> = EndianSlice<'a, RunTimeEndian>;

/// How to get the caller's registers at one address.
#[derive(Debug)]
pub struct Rule {
    pub frame: CfaRule<usize>,
    pub registers: Vec<(Register, RegisterRule<usize>)>,
    pub return_address: Register,
    pub is_signal_frame: bool,
    is_debug: bool,
}

/// The call frame information of one file.
#[derive(Debug)]
pub struct UnwindTable {
    file: Arc<ElfFile>,
    debug_frame: Vec<u8>,
    /// Each function's addresses, whether `.debug_frame` describes it, and where. In order.
    entries: Option<Vec<(Range<u64>, bool, usize)>>,
    rules: HashMap<u64, Option<Arc<Rule>>>,
}

impl UnwindTable {
    /// The tables are read only once a stack passes through the file.
    pub fn new(file: Arc<ElfFile>) -> Self {
        Self { file, debug_frame: Vec::new(), entries: None, rules: HashMap::new() }
    }

    fn index(&mut self) {
        self.debug_frame = self.file.debug_section(".debug_frame").unwrap_or_default().into_owned();
        let (eh_frame, debug_frame, bases) = self.sections();
        let mut entries: Vec<_> =
            functions(&eh_frame, &bases).map(|(range, at)| (range, false, at)).collect();
        entries.extend(functions(&debug_frame, &bases).map(|(range, at)| (range, true, at)));
        entries.sort_by_key(|entry| entry.0.start);
        self.entries = Some(entries);
    }

    fn bytes(&self, is_debug: bool) -> &[u8] {
        if is_debug {
            &self.debug_frame
        } else {
            self.file.section(".eh_frame").map_or(&[], |section| self.file.stored(section))
        }
    }

    fn sections(&self) -> (EhFrame<Reader<'_>>, DebugFrame<Reader<'_>>, BaseAddresses) {
        let (file, size) = (&self.file, self.file.word_size() as u8);
        let (mut eh_frame, mut debug_frame) = (
            EhFrame::new(self.bytes(false), file.endian()),
            DebugFrame::new(self.bytes(true), file.endian()),
        );
        eh_frame.set_address_size(size);
        debug_frame.set_address_size(size);
        if file.machine() == Machine::ARM64 {
            eh_frame.set_vendor(gimli::Vendor::AArch64);
            debug_frame.set_vendor(gimli::Vendor::AArch64);
        }
        let address = file.section(".eh_frame").map_or(0, |section| section.header.sh_addr);
        (eh_frame, debug_frame, BaseAddresses::default().set_eh_frame(address))
    }

    pub(super) fn rule(&mut self, ElfAddress(address): ElfAddress) -> Option<Arc<Rule>> {
        if let Some(known) = self.rules.get(&address) {
            return known.clone();
        }
        if self.entries.is_none() {
            self.index();
        }
        let entries = self.entries.as_deref()?;
        let entry = entries[..entries.partition_point(|entry| entry.0.start <= address)].last();
        let (eh_frame, debug_frame, bases) = self.sections();
        let rule =
            entry.filter(|entry| entry.0.contains(&address)).and_then(|&(_, is_debug, at)| {
                match is_debug {
                    true => read_rule(&debug_frame, &bases, at, address)
                        .map(|rule| Rule { is_debug, ..rule }),
                    false => read_rule(&eh_frame, &bases, at, address),
                }
            });
        if self.rules.len() == MAX_REMEMBERED {
            self.rules.clear();
        }
        self.rules.entry(address).or_insert(rule.map(Arc::new)).clone()
    }

    pub(super) fn expression(
        &self,
        rule: &Rule,
        place: &UnwindExpression<usize>,
    ) -> Option<Reader<'_>> {
        Some(Reader::new(
            self.bytes(rule.is_debug).get(place.offset..)?.get(..place.length)?,
            self.file.endian(),
        ))
    }
}

/// The addresses of each function that a section describes, and the offset of its entry.
pub fn functions<'a, S: UnwindSection<Reader<'a>>>(
    section: &S,
    bases: &BaseAddresses,
) -> impl Iterator<Item = (Range<u64>, usize)> {
    let mut entries = section.entries(bases);
    std::iter::from_fn(move || entries.next().ok()?).filter_map(|entry| {
        let CieOrFde::Fde(partial) = entry else { return None };
        let entry = partial.parse(S::cie_from_offset).ok()?;
        Some((
            entry.initial_address()..entry.initial_address().saturating_add(entry.len()),
            entry.offset(),
        ))
    })
}

fn read_rule<'a, S: UnwindSection<Reader<'a>>>(
    section: &S,
    bases: &BaseAddresses,
    at: usize,
    address: u64,
) -> Option<Rule> {
    let entry = section.fde_from_offset(bases, at.into(), S::cie_from_offset).ok()?;
    let mut context = UnwindContext::new();
    let row = entry.unwind_info_for_address(section, bases, &mut context, address).ok()?;
    Some(Rule {
        frame: row.cfa().clone(),
        registers: row.registers().cloned().collect(),
        return_address: entry.cie().return_address_register(),
        is_signal_frame: entry.is_signal_trampoline(),
        is_debug: false,
    })
}
