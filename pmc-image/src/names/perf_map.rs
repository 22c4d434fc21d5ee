//! The `perf-PID.map` files in which JIT compilers name their code.

use std::collections::BTreeMap;

use super::{Function, FunctionTable};
use crate::ElfAddress;

impl FunctionTable {
    /// Reads lines of `START SIZE NAME`, with hexadecimal numbers; other lines are passed over.
    ///
    /// The file has no times, so where code was replaced the later line wins.
    pub fn from_perf_map(text: &[u8]) -> Self {
        let text = text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text);
        let mut live = BTreeMap::<u64, Function<'_>>::new();
        for function in text.split(|&byte| byte == b'\n').filter_map(parse_line) {
            let end = function.start.0.saturating_add(function.size);
            while let Some((&start, older)) = live.range(..end).next_back()
                && start.saturating_add(older.size) > function.start.0
            {
                live.remove(&start);
            }
            live.insert(function.start.0, function);
        }
        live.into_values().collect()
    }
}

fn parse_line(mut line: &[u8]) -> Option<Function<'_>> {
    let mut number = || {
        let rest = line.trim_ascii();
        let word;
        (word, line) = rest.split_at(rest.iter().position(u8::is_ascii_whitespace)?);
        u64::from_str_radix(str::from_utf8(word).ok()?.trim_start_matches("0x"), 16).ok()
    };
    let (start, size) = (number()?, number().filter(|&size| size > 0)?);
    Some(Function::new(ElfAddress(start), size, line.trim_ascii()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn later_code_replaces_earlier_code() {
        let text =
            b"\xef\xbb\xbf1000 100 old\r\n\nnoise\n0x1080 0x10  JS:*new file.js:3\r\n2000 8 b";
        let table = FunctionTable::from_perf_map(text);
        let name = |address| table.find(ElfAddress(address)).0.map(|function| function.name);
        assert_eq!(name(0x1000), None);
        assert_eq!(name(0x108f), Some(&b"JS:*new file.js:3"[..]));
        assert_eq!(name(0x2007), Some(&b"b"[..]));
    }
}
