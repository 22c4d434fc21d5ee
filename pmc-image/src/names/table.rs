use std::cmp::Reverse;
use std::ops::Range;

use crate::ElfAddress;

pub(crate) const MAX_NAME_LENGTH: usize = 16 << 10;
/// Symbols may share their strings, so a small hostile file could otherwise fill any memory.
const MAX_NAME_BYTES: usize = 1 << 30;

/// The bounds of a function, and its name if it has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Function<'a> {
    /// Its first address.
    pub start: ElfAddress,
    /// Its length in bytes.
    pub size: u64,
    /// Its symbol, not demangled; empty for code that only unwind tables describe.
    pub name: &'a [u8],
}

impl<'a> Function<'a> {
    /// Takes the fields in order.
    pub fn new(start: ElfAddress, size: u64, name: &'a [u8]) -> Self {
        Self { start, size, name }
    }
}

/// Functions by address. Where they overlap, the one that starts later wins; among those that
/// start together, the shortest, and then the last given.
#[derive(Clone, Debug, Default)]
pub struct FunctionTable {
    entries: Vec<Entry>,
    names: Vec<u8>,
    /// Where each stretch with one answer begins, in order, and beside it that answer.
    stretch_starts: Vec<u64>,
    stretch_entries: Vec<u32>,
}

#[derive(Clone, Debug)]
struct Entry {
    start: u64,
    end: u64,
    name: Range<u32>,
}

const GAP: u32 = u32::MAX;

impl<'a> FromIterator<Function<'a>> for FunctionTable {
    fn from_iter<I: IntoIterator<Item = Function<'a>>>(functions: I) -> Self {
        let mut table = Self::default();
        for function in functions.into_iter().filter(|function| function.size > 0) {
            if table.names.len() > MAX_NAME_BYTES {
                break;
            }
            let name_start = table.names.len() as u32;
            table.names.extend(&function.name[..function.name.len().min(MAX_NAME_LENGTH)]);
            table.entries.push(Entry {
                start: function.start.0,
                end: function.start.0.saturating_add(function.size),
                name: name_start..table.names.len() as u32,
            });
        }
        table.entries.sort_by_key(|entry| (entry.start, Reverse(entry.end)));
        table.find_stretches();
        table
    }
}

impl FunctionTable {
    fn find_stretches(&mut self) {
        let mut open: Vec<(u64, u32)> = Vec::new();
        for index in 0..=self.entries.len() {
            let next = self.entries.get(index).map(|entry| (entry.start, entry.end));
            let until = next.map_or(u64::MAX, |(start, _)| start);
            while let Some(&(end, _)) = open.last().filter(|(end, _)| *end <= until) {
                while open.pop_if(|(outer_end, _)| *outer_end <= end).is_some() {}
                self.begin_stretch(end, open.last().map_or(GAP, |outer| outer.1));
            }
            if let Some((start, end)) = next {
                open.push((end, index as u32));
                self.begin_stretch(start, index as u32);
            }
        }
    }

    fn begin_stretch(&mut self, start: u64, entry: u32) {
        if self.stretch_starts.pop_if(|last| *last == start).is_some() {
            self.stretch_entries.pop();
        }
        self.stretch_starts.push(start);
        self.stretch_entries.push(entry);
    }

    /// About the bytes that it takes.
    pub(crate) fn size(&self) -> usize {
        size_of_val(&self.entries[..]) + self.names.len() + 12 * self.stretch_starts.len()
    }

    /// Whether it has no function.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The function at `address`, and the addresses around it that give the same answer.
    pub fn find(&self, address: ElfAddress) -> (Option<Function<'_>>, Range<ElfAddress>) {
        let next = self.stretch_starts.partition_point(|&start| start <= address.0);
        let end = ElfAddress(self.stretch_starts.get(next).copied().unwrap_or(u64::MAX));
        let Some(stretch) = next.checked_sub(1) else { return (None, ElfAddress(0)..end) };
        let entry = self.entries.get(self.stretch_entries[stretch] as usize);
        (entry.map(|entry| self.function(entry)), ElfAddress(self.stretch_starts[stretch])..end)
    }

    /// Every function, by address.
    pub fn iter(&self) -> impl Iterator<Item = Function<'_>> {
        self.entries.iter().map(|entry| self.function(entry))
    }

    fn function(&self, entry: &Entry) -> Function<'_> {
        let name = &self.names[entry.name.start as usize..entry.name.end as usize];
        Function::new(ElfAddress(entry.start), entry.end - entry.start, name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nested_and_overlapping_functions_keep_their_own_bytes() {
        let functions = [(10, 20, "outer"), (14, 2, "inner"), (28, 6, "over"), (40, 2, "last")];
        let table: FunctionTable = (functions.iter())
            .map(|&(start, size, name)| Function::new(ElfAddress(start), size, name.as_bytes()))
            .collect();
        for (range, name) in [
            (0..10, None),
            (10..14, Some("outer")),
            (14..16, Some("inner")),
            (16..28, Some("outer")),
            (28..34, Some("over")),
            (34..40, None),
            (40..42, Some("last")),
        ] {
            for address in range.clone() {
                let (function, same) = table.find(ElfAddress(address));
                assert_eq!(function.map(|f| f.name), name.map(str::as_bytes), "at {address}");
                assert_eq!(same.start.0..same.end.0, range);
            }
        }
    }
}
