//! The files in which compilers at run time name their code: perf maps and jitdumps.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, BufRead, Read};

use super::table::MAX_NAME_LENGTH;
use super::{Function, FunctionTable};
use crate::ElfAddress;

/// What is read of a jitdump, with the names.
const MAX_KEPT_BYTES: usize = 1 << 30;

/// A function that was compiled at run time, and holds its addresses until another takes them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Generated {
    /// Its first address in the process.
    pub start: u64,
    /// Its length in bytes.
    pub size: u64,
    /// Empty if it is not known which function is there.
    pub name: Vec<u8>,
    /// The stamp from which it is there; 0 if nothing was there before.
    pub since: u64,
}

impl Generated {
    /// Reads a perf map. It has no times, so `growth` gives its length at several stamps, in order.
    /// Where one function replaced another, there is no name between the two stamps around that.
    pub fn from_perf_map(text: &[u8], growth: &[(u64, u64)]) -> Vec<Self> {
        let (mut all, mut taken, mut seen) = (Vec::new(), Taken::default(), HashSet::new());
        for Function { start: ElfAddress(start), size, name } in lines(text) {
            let offset = (name.as_ptr().addr() - text.as_ptr().addr()) as u64;
            let next = growth.partition_point(|&(_, length)| length <= offset);
            let before = next.checked_sub(1).map(|last| growth[last].0);
            let after = growth.get(next).map_or(u64::MAX, |&(stamp, _)| stamp);
            let mut add =
                |name: &[u8], since| all.push(Self { start, size, name: name.into(), since });
            if !taken.take(start, size) {
                seen.insert((start, size, name));
                add(name, 0);
            } else if !seen.contains(&(start, size, name)) || taken.was_replaced(start, size) {
                taken.replace(start, size);
                if let Some(before) = before {
                    add(b"", before.max(1));
                }
                add(name, if before.is_some() { after } else { 1 });
            }
        }
        all
    }

    /// Those of `all` that need no times, as their addresses never held another function.
    pub fn never_replaced(mut all: Vec<Self>) -> Vec<Self> {
        all.iter_mut().for_each(|one| one.since = 0);
        all.sort();
        all.dedup();
        let mut taken = Taken::default();
        for one in &all {
            if taken.take(one.start, one.size) {
                taken.replace(one.start, one.size);
            }
        }
        all.retain(|one| !taken.was_replaced(one.start, one.size));
        all
    }

    /// Reads a jitdump as far as it is whole. Its stamps are of the monotonic clock.
    pub fn from_jitdump(mut file: impl BufRead) -> Vec<Self> {
        let mut all = Vec::new();
        _ = read_jitdump(&mut file, &mut all);
        all
    }
}

/// The addresses that have had a function, and those that have had several, as ends by starts.
#[derive(Default)]
struct Taken([BTreeMap<u64, u64>; 2]);

impl Taken {
    /// Returns whether any was taken before.
    fn take(&mut self, start: u64, size: u64) -> bool {
        Self::add(&mut self.0[0], start, size)
    }

    fn replace(&mut self, start: u64, size: u64) {
        Self::add(&mut self.0[1], start, size);
    }

    fn was_replaced(&self, start: u64, size: u64) -> bool {
        self.0[1]
            .range(..start.saturating_add(size))
            .next_back()
            .is_some_and(|(_, &end)| end > start)
    }

    fn add(runs: &mut BTreeMap<u64, u64>, mut start: u64, size: u64) -> bool {
        let (mut end, mut overlaps) = (start.saturating_add(size), false);
        while let Some((&first, &last)) = runs.range(..end).next_back().filter(|run| *run.1 > start)
        {
            runs.remove(&first);
            (start, end, overlaps) = (start.min(first), end.max(last), true);
        }
        runs.insert(start, end);
        overlaps
    }
}

impl FunctionTable {
    /// Reads a perf map of which no times are known. Code that replaced other code, or was
    /// replaced, therefore has no name.
    pub fn from_perf_map(text: &[u8]) -> Self {
        let generated = |function: Function<'_>| Generated {
            start: function.start.0,
            size: function.size,
            name: function.name.into(),
            since: 0,
        };
        let functions = Generated::never_replaced(lines(text).map(generated).collect());
        functions
            .iter()
            .map(|one| Function::new(ElfAddress(one.start), one.size, &one.name))
            .collect()
    }
}

/// Those of `START SIZE NAME`, with hexadecimal numbers.
fn lines(text: &[u8]) -> impl Iterator<Item = Function<'_>> {
    let text = text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text);
    text.split(|&byte| byte == b'\n').filter_map(|mut line| {
        let mut number = || {
            let rest = line.trim_ascii();
            let word;
            (word, line) = rest.split_at(rest.iter().position(u8::is_ascii_whitespace)?);
            u64::from_str_radix(str::from_utf8(word).ok()?.trim_start_matches("0x"), 16).ok()
        };
        let (start, size) = (number()?, number().filter(|&size| size > 0)?);
        Some(Function::new(ElfAddress(start), size, line.trim_ascii()))
    })
}

fn read_jitdump(file: &mut impl BufRead, all: &mut Vec<Generated>) -> Option<()> {
    const LOAD: u64 = 0;
    const MOVE: u64 = 1;
    const HEADER_SIZE: u64 = 40;
    const HAS_PROCESSOR_STAMPS: u64 = 1;
    let mut magic = [0; 4];
    file.read_exact(&mut magic).ok()?;
    let is_little = [b"JiTD", b"DTiJ"].iter().position(|known| **known == magic)? == 1;
    let number = |file: &mut dyn Read, size: usize| {
        let mut bytes = [0; 8];
        file.read_exact(&mut bytes[..size]).ok()?;
        Some(if is_little {
            u64::from_le_bytes(bytes)
        } else {
            u64::from_be_bytes(bytes) >> (64 - 8 * size)
        })
    };
    let skip = |file: &mut dyn Read| io::copy(file, &mut io::sink()).ok();
    let [_, size, _, _, _, _, flags] = [4, 4, 4, 4, 4, 8, 8].map(|size| number(file, size));
    (flags? & HAS_PROCESSOR_STAMPS == 0).then_some(())?;
    skip(&mut file.take(size?.checked_sub(HEADER_SIZE)?))?;

    let (mut by_index, mut kept) = (BTreeMap::new(), 0);
    while kept < MAX_KEPT_BYTES {
        let (kind, size, since) = (number(file, 4)?, number(file, 4)?, number(file, 8)?.max(1));
        let mut record = file.take(size.checked_sub(16)?);
        if kind == LOAD {
            let [_, _, start, size, index] = [(); 5].map(|()| number(&mut record, 8));
            let mut name = Vec::new();
            (&mut record).take(MAX_NAME_LENGTH as u64).read_until(0, &mut name).ok()?;
            name.pop();
            by_index.insert(index?, all.len());
            kept += size_of::<Generated>() + name.len();
            all.push(Generated { start: start?, size: size?, name, since });
        } else if kind == MOVE {
            let [_, _, _, start, size, index] = [(); 6].map(|()| number(&mut record, 8));
            let name = by_index.get(&index?).map_or(Vec::new(), |&at| all[at].name.clone());
            kept += size_of::<Generated>() + name.len();
            all.push(Generated { start: start?, size: size?, name, since });
        }
        skip(&mut record)?;
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const MAP: &[u8] =
        b"\xef\xbb\xbf1000 100 old\r\n\nnoise\n2000 8 b\n2000 8 b\n0x1080 0x10  JS:*new file.js:3\r\n";

    #[test]
    fn without_times_replaced_code_has_no_name() {
        let table = FunctionTable::from_perf_map(MAP);
        let name = |address| table.find(ElfAddress(address)).0.map(|function| function.name);
        assert_eq!([0x1000, 0x108f, 0x2007].map(name), [None, None, Some(&b"b"[..])]);
    }

    #[test]
    fn with_times_it_has_none_only_while_it_may_be_either() {
        let read = |growth| {
            let all = Generated::from_perf_map(MAP, growth).into_iter();
            Vec::from_iter(all.map(|one| format!("{} {}", one.since, one.name.escape_ascii())))
        };
        assert_eq!(
            read(&[(5, 0), (6, 40), (7, 99)]),
            ["0 old", "0 b", "6 ", "7 JS:*new file.js:3"]
        );
        assert_eq!(read(&[(5, 99)]), ["0 old", "0 b", "1 JS:*new file.js:3"]);
    }
}
