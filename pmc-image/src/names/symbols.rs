//! Functions from `.symtab` and `.dynsym`, or from a stripped Go program's own table.

use goblin::elf::Sym;
use goblin::elf::section_header::{SHN_LORESERVE, SHN_UNDEF, SHT_DYNSYM, SHT_SYMTAB};
use goblin::elf::sym::{STB_LOCAL, STB_WEAK, STT_FUNC, STT_GNU_IFUNC, STT_NOTYPE};

use super::table::MAX_NAME_LENGTH;
use super::{Function, FunctionTable, from_unwind_tables, plt};
use crate::elf::{Section, until_nul};
use crate::go::GoTable;
use crate::{ElfAddress, ElfFile, Machine};

/// C libraries keep these as aliases of the standard names, and they would win by being short.
const OBSOLETE: [&[u8]; 4] = [b"bcmp", b"cfree", b"index", b"rindex"];

struct Candidate<'a> {
    start: u64,
    size: u64,
    section_end: u64,
    name: &'a [u8],
    binding: u8,
    is_typed: bool,
    is_obsolete: bool,
}

impl Candidate<'_> {
    /// Among aliases the least wins: `read` over `__sys_read`, `free` over `cfree`.
    fn rank(&self) -> impl Ord {
        let underscores = self.name.iter().take_while(|&&byte| byte == b'_').count();
        (
            // An exported name wins, so that a debug file does not change it.
            (self.size == 0, !self.is_typed, self.is_obsolete, self.binding == STB_LOCAL),
            (underscores, self.name.contains(&b'.'), self.binding == STB_WEAK),
            (self.name.len(), self.name),
        )
    }
}

/// What the symbol tables of one build say.
#[derive(Debug, Default)]
pub struct Symbols {
    pub functions: FunctionTable,
    /// The starts of those that have several names, in order.
    pub shared: Vec<ElfAddress>,
    /// Whether only the exported ones are there.
    pub is_stripped: bool,
}

/// The symbols may be spread over `files`: the image itself first, then its debug files.
pub fn from_symbols(files: &[&ElfFile]) -> Symbols {
    let Some(image) = files.first() else { return Symbols::default() };
    let mut candidates: Vec<_> = files.iter().flat_map(|file| candidates(file)).collect();
    let is_stripped = candidates.iter().all(|candidate| candidate.binding != STB_LOCAL);
    candidates.sort_unstable_by(|a, b| a.start.cmp(&b.start).then_with(|| a.rank().cmp(&b.rank())));
    let aliases = candidates.chunk_by(|a, b| a.start == b.start);
    let aliases = aliases.filter(|all| all.iter().any(|other| other.name != all[0].name));
    let shared = aliases.map(|all| ElfAddress(all[0].start)).collect();
    candidates.dedup_by_key(|candidate| candidate.start);

    // With only exported symbols, the next symbol may lie many functions away.
    let needs_bounds = is_stripped && candidates.iter().any(|candidate| candidate.size == 0);
    let unwind_ranges = if needs_bounds { from_unwind_tables(image) } else { Default::default() };

    let mut functions = Vec::with_capacity(candidates.len());
    let mut covered_to = 0;
    for (index, candidate) in candidates.iter().enumerate() {
        let start = ElfAddress(candidate.start);
        if candidate.size > 0 {
            covered_to = covered_to.max(start.0.saturating_add(candidate.size));
            functions.push(Function::new(start, candidate.size, candidate.name));
        } else if start.0 >= covered_to {
            // Hand-written code often states no size.
            let next = candidates.get(index + 1).map_or(u64::MAX, |next| next.start);
            let (described, same) = unwind_ranges.find(start);
            let mut size = next.min(candidate.section_end).min(same.end.0).saturating_sub(start.0);
            if is_stripped && described.is_none() {
                size = image.reach_of_code(start, size);
            }
            functions.push(Function::new(start, size, candidate.name));
        }
    }
    let stubs = plt::stubs(image, &functions);
    let stubs = stubs.iter().map(|stub| Function::new(stub.start, stub.size, &stub.name));
    let go = GoTable::find(image).filter(|_| image.section_of_type(SHT_SYMTAB).is_none());
    let of_go = go.iter().flat_map(GoTable::functions);
    Symbols { functions: of_go.chain(functions).chain(stubs).collect(), shared, is_stripped }
}

/// The value of the symbol called `name`, of any type.
pub fn symbol_value(file: &ElfFile, name: &[u8]) -> Option<u64> {
    entries(file).find(|(symbol, strings)| name_of(symbol, strings) == name).map(|e| e.0.st_value)
}

pub fn name_of<'a>(symbol: &Sym, strings: &'a [u8]) -> &'a [u8] {
    let rest = strings.get(symbol.st_name..).unwrap_or_default();
    until_nul(&rest[..rest.len().min(MAX_NAME_LENGTH)])
}

pub fn entries(file: &ElfFile) -> impl Iterator<Item = (Sym, &[u8])> {
    let tables = [SHT_SYMTAB, SHT_DYNSYM].into_iter();
    let tables = tables.filter_map(|kind| file.symbols(file.section_of_type(kind)?));
    tables.flat_map(|(symbols, strings)| symbols.iter().map(move |symbol| (symbol, strings)))
}

fn candidates(file: &ElfFile) -> impl Iterator<Item = Candidate<'_>> {
    let address_mask = if file.machine() == Machine::ARM { !1 } else { !0 }; // the Thumb bit
    entries(file).filter_map(move |(symbol, strings)| {
        let index = symbol.st_shndx as u32;
        let section = file.sections.get(symbol.st_shndx).filter(|_| index < SHN_LORESERVE);
        // Without section headers, the number means nothing.
        let holds_it =
            |section: &&Section| (section.header.sh_addr..section.end()).contains(&symbol.st_value);
        let section =
            if file.has_section_headers() { section } else { file.sections.iter().find(holds_it) };
        let is_typed = matches!(symbol.st_type(), STT_FUNC | STT_GNU_IFUNC);
        let is_label = symbol.st_type() == STT_NOTYPE && section.is_some_and(|s| s.is_code());
        if index == SHN_UNDEF || !(is_typed || is_label) {
            return None;
        }
        let versioned = name_of(&symbol, strings);
        let (name, version) = versioned
            .split_at(versioned.iter().position(|&b| b == b'@').unwrap_or(versioned.len()));
        if name.is_empty() || is_label && is_marker(name) {
            return None;
        }
        let start = file.symbol_address(&symbol) & address_mask;
        let section = section.filter(|section| section.header.sh_addr <= start);
        Some(Candidate {
            start,
            size: symbol.st_size,
            section_end: section.map_or(start, |section| section.end()),
            name,
            binding: symbol.st_bind(),
            is_typed,
            is_obsolete: !version.is_empty() && !version.starts_with(b"@@")
                || OBSOLETE.contains(&name),
        })
    })
}

/// Whether a label marks a place for the tools and does not begin a piece of code.
fn is_marker(name: &[u8]) -> bool {
    let prefixes: [&[u8]; 5] = [b"$", b".L", b".annobin", b"__start_", b"__stop_"];
    prefixes.iter().any(|prefix| name.starts_with(prefix))
        || name.ends_with(b"_end")
        || name.ends_with(b"etext")
}
