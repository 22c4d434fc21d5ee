//! The rules of `.eh_frame` and `.debug_frame`, read for each function when it is first met.

use std::ops::Range;
use std::sync::OnceLock;

use gimli::{
    BaseAddresses, CieOrFde, DebugFrame, EhFrame, EndianSlice, RunTimeEndian, UnwindContext,
    UnwindExpression, UnwindSection,
};

use super::rule::{Origin, Rule, Unusual};
use super::{Call, FrameKind};
use crate::{ElfAddress, ElfFile, Machine};

pub type Reader<'a> = EndianSlice<'a, RunTimeEndian>;

/// The call frame information of one file. It does not keep the file, so each call is given it.
#[derive(Debug, Default)]
pub struct UnwindTable {
    debug_frame: Vec<u8>,
    /// In order of address.
    entries: Vec<Entry>,
    is_go: bool,
}

#[derive(Debug)]
struct Entry {
    addresses: Range<u64>,
    in_debug_frame: bool,
    offset: usize,
    /// The addresses at which the kind of its frame changes, in order.
    kinds: OnceLock<Box<[(u64, FrameKind)]>>,
}

impl UnwindTable {
    pub fn new(file: &ElfFile) -> Self {
        let mut table = Self {
            debug_frame: file.debug_section(".debug_frame").unwrap_or_default().into_owned(),
            entries: Vec::new(),
            is_go: [".gopclntab", ".go.buildinfo"].iter().any(|name| file.section(name).is_some()),
        };
        let entry = |in_debug_frame| {
            move |(addresses, offset)| Entry {
                addresses,
                in_debug_frame,
                offset,
                kinds: OnceLock::new(),
            }
        };
        let (eh_frame, debug_frame, bases) = table.sections(file);
        let mut entries: Vec<_> = functions(&eh_frame, &bases).map(entry(false)).collect();
        entries.extend(functions(&debug_frame, &bases).map(entry(true)));
        entries.sort_by_key(|entry| entry.addresses.start);
        table.entries = entries;
        table
    }

    /// Whether the file is a Go program, which may hold C code too.
    pub fn is_go(&self) -> bool {
        self.is_go
    }

    /// About the bytes that it takes.
    pub fn size(&self) -> usize {
        self.debug_frame.len() + size_of_val(&self.entries[..])
    }

    fn bytes<'a>(&'a self, file: &'a ElfFile, in_debug_frame: bool) -> &'a [u8] {
        if in_debug_frame {
            &self.debug_frame
        } else {
            file.section(".eh_frame").map_or(&[], |section| file.stored(section))
        }
    }

    fn sections<'a>(
        &'a self,
        file: &'a ElfFile,
    ) -> (EhFrame<Reader<'a>>, DebugFrame<Reader<'a>>, BaseAddresses) {
        let mut eh_frame = EhFrame::new(self.bytes(file, false), file.endian());
        let mut debug_frame = DebugFrame::new(self.bytes(file, true), file.endian());
        eh_frame.set_address_size(file.word_size() as u8);
        debug_frame.set_address_size(file.word_size() as u8);
        if file.machine() == Machine::ARM64 {
            eh_frame.set_vendor(gimli::Vendor::AArch64);
            debug_frame.set_vendor(gimli::Vendor::AArch64);
        }
        let address = file.section(".eh_frame").map_or(0, |section| section.header.sh_addr);
        (eh_frame, debug_frame, BaseAddresses::default().set_eh_frame(address))
    }

    /// The entry that covers `address`, or else the addresses around it that none covers.
    fn entry(&self, address: u64) -> Result<&Entry, Range<u64>> {
        let next = self.entries.partition_point(|entry| entry.addresses.start <= address);
        match self.entries[..next].last() {
            Some(entry) if address < entry.addresses.end => Ok(entry),
            before => Err(before.map_or(0, |entry| entry.addresses.end)
                ..self.entries.get(next).map_or(u64::MAX, |entry| entry.addresses.start)),
        }
    }

    /// The start of the function that covers `address`.
    pub fn function_at(&self, address: ElfAddress) -> Option<ElfAddress> {
        self.entry(address.0).ok().map(|entry| ElfAddress(entry.addresses.start))
    }

    /// Visits the rules of a function that hold for some of `wanted`, each with its addresses.
    fn for_each_rule(
        &self,
        file: &ElfFile,
        entry: &Entry,
        wanted: Range<u64>,
        visit: impl FnMut(Range<u64>, Rule),
    ) {
        let (eh_frame, debug_frame, bases) = self.sections(file);
        let reader = RuleReader { file, entry, bases, wanted, is_go: self.is_go };
        if entry.in_debug_frame {
            reader.read(&debug_frame, visit);
        } else {
            reader.read(&eh_frame, visit);
        }
    }

    /// The rule at `address`, and all the addresses at which it holds.
    pub(super) fn rule(
        &self,
        file: &ElfFile,
        ElfAddress(address): ElfAddress,
    ) -> Option<(Rule, Range<u64>)> {
        let entry = self.entry(address).ok()?;
        let mut found = None;
        self.for_each_rule(file, entry, address..address + 1, |holds, rule| {
            found = Some((rule, holds))
        });
        found
    }

    pub(super) fn expression<'a>(
        &'a self,
        file: &'a ElfFile,
        rule: &Unusual,
        place: &UnwindExpression<usize>,
    ) -> Option<Reader<'a>> {
        let bytes = self.bytes(file, rule.in_debug_frame).get(place.offset..)?;
        Some(Reader::new(bytes.get(..place.length)?, file.endian()))
    }

    /// The kind of frame at `address`, and the addresses around it that give the same answer.
    pub fn frame_at(
        &self,
        file: &ElfFile,
        ElfAddress(address): ElfAddress,
    ) -> (FrameKind, Range<ElfAddress>) {
        let entry = match self.entry(address) {
            Ok(entry) => entry,
            Err(gap) => return (FrameKind::Unknown, ElfAddress(gap.start)..ElfAddress(gap.end)),
        };
        let kinds = entry.kinds.get_or_init(|| {
            let mut kinds = Vec::new();
            let all = entry.addresses.clone();
            self.for_each_rule(file, entry, all, |holds, rule| {
                kinds.push((holds.start, rule.kind))
            });
            kinds.dedup_by_key(|change| change.1);
            kinds.into()
        });
        let next = kinds.partition_point(|change| change.0 <= address);
        let unknown = (entry.addresses.start, FrameKind::Unknown);
        let (start, kind) = kinds[..next].last().copied().unwrap_or(unknown);
        let end = kinds.get(next).map_or(entry.addresses.end, |change| change.0);
        (kind, ElfAddress(start)..ElfAddress(end))
    }

    /// What makes `address` a return address; `None` if the file does not tell.
    pub fn call_before(&self, file: &ElfFile, address: ElfAddress) -> Option<Call> {
        if !file.follows_call(address)? {
            let ends_signal =
                self.rule(file, address).is_some_and(|found| found.0.is_signal_frame());
            return Some(if ends_signal { Call::Signal } else { Call::Absent });
        }
        // A stub only leads to the function, which the run-time linker chooses.
        let is_function = |target: &ElfAddress| {
            self.function_at(*target) == Some(*target) && !file.is_in_stubs(*target)
        };
        Some(file.call_target(address).filter(is_function).map_or(Call::Indirect, Call::Direct))
    }
}

/// The addresses of each function that a section describes, and the offset of its entry.
pub fn functions<'a, S: UnwindSection<Reader<'a>>>(
    section: &S,
    bases: &BaseAddresses,
) -> impl Iterator<Item = (Range<u64>, usize)> {
    let mut entries = section.entries(bases);
    // Neighbours mostly share their common information entry.
    let mut last: Option<gimli::CommonInformationEntry<Reader<'a>>> = None;
    std::iter::from_fn(move || entries.next().ok()?).filter_map(move |entry| {
        let CieOrFde::Fde(partial) = entry else { return None };
        let common = |section: &S, bases: &BaseAddresses, offset: S::Offset| {
            let known =
                last.clone().filter(|cie| cie.offset() == gimli::UnwindOffset::into(offset));
            known.map_or_else(|| section.cie_from_offset(bases, offset), Ok)
        };
        let entry = partial.parse(common).ok()?;
        last = Some(entry.cie().clone());
        let start = entry.initial_address();
        Some((start..start.saturating_add(entry.len()), entry.offset()))
    })
}

struct RuleReader<'a> {
    file: &'a ElfFile,
    entry: &'a Entry,
    bases: BaseAddresses,
    wanted: Range<u64>,
    is_go: bool,
}

impl<'a> RuleReader<'a> {
    fn read<S: UnwindSection<Reader<'a>>>(
        &self,
        section: &S,
        mut visit: impl FnMut(Range<u64>, Rule),
    ) {
        let Self { file, entry, bases, wanted, is_go } = self;
        let Ok(function) = section.fde_from_offset(bases, entry.offset.into(), S::cie_from_offset)
        else {
            return;
        };
        let mut context = UnwindContext::new();
        let Ok(mut rows) = function.rows(section, bases, &mut context) else { return };
        // Go's linker writes only this section, and C compilers the other.
        let origin = Origin {
            common: function.cie(),
            machine: file.machine(),
            is_go: *is_go && entry.in_debug_frame,
            in_debug_frame: entry.in_debug_frame,
        };
        while let Ok(Some(row)) = rows.next_row() {
            if row.start_address() >= wanted.end {
                break;
            }
            let (start, end) = (row.start_address(), row.end_address());
            let linked = if origin.is_go { go_linked_part(file, start..end) } else { start..end };
            for part in [start..linked.start, linked.clone(), linked.end..end] {
                if part.end > wanted.start.max(part.start) && part.start < wanted.end {
                    let mut rule = Rule::new(row, origin);
                    if part != linked {
                        rule.kind = FrameKind::Frameless;
                    }
                    visit(part, rule);
                }
            }
        }
    }
}

/// The part of a row of Go's table in which the frame pointer is the function's own. The table
/// tells only when the stack pointer moves, which is before a prologue links the frame and after an
/// epilogue has unlinked it.
fn go_linked_part(file: &ElfFile, row: Range<u64>) -> Range<u64> {
    let length = row.end.saturating_sub(row.start) as usize;
    let code = file.code_from(ElfAddress(row.start)).and_then(|code| code.get(..=length));
    let Some(code) = code.filter(|_| file.machine() == Machine::AMD64) else { return row };
    let prologue = match code {
        // mov %rsp,%rbp, since Go 1.21.
        [0x48, 0x89, 0xe5, ..] => 3,
        // mov %rbp,N(%rsp); lea N(%rsp),%rbp, with N in no byte, in one and in four.
        [0x48, 0x89, 0x2c, 0x24, 0x48, 0x8d, ..] => 8,
        [0x48, 0x89, 0x6c, 0x24, _, 0x48, 0x8d, ..] => 10,
        [0x48, 0x89, 0xac, 0x24, _, _, _, _, 0x48, 0x8d, ..] => 16,
        _ => 0,
    };
    // add $N,%rsp or sub $-128,%rsp, before the ret.
    let epilogue = match code {
        [.., 0x48, 0x83, 0xc4 | 0xec, _, 0xc3] => 4,
        [.., 0x48, 0x81, 0xc4, _, _, _, _, 0xc3] => 7,
        _ => 0,
    };
    if prologue + epilogue > length as u64 { row } else { row.start + prologue..row.end - epilogue }
}
