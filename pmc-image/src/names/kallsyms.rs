//! The names in Linux's `/proc/kallsyms`.

use std::collections::BTreeMap;
use std::fs;
use std::io::BufRead;

use memchr::{memchr, memchr_iter};

use super::{Function, FunctionTable};
use crate::{ElfAddress, PageSize};

/// Symbols have no sizes. Each reaches to the next, but a greater gap than this is not code.
const MAX_FUNCTION_SIZE: u64 = 256 << 10;

/// The functions of a Linux kernel and of its modules, by their run-time addresses in one boot.
#[derive(Clone, Debug)]
pub struct KernelSymbols(BTreeMap<Vec<u8>, FunctionTable>);

impl KernelSymbols {
    /// Stands for a module of the BPF programs. Each seems to reach to the next, however far.
    pub const BPF_PROGRAMS: &[u8] = b"[bpf]";
    /// Stands for a module of the other code that the kernel generates.
    pub const TRAMPOLINES: &[u8] = b"[trampolines]";

    /// Reads the text of `/proc/kallsyms`.
    pub fn parse(text: &[u8]) -> Self {
        Self(parse_tables(text))
    }

    /// The functions of a module, or for the empty name those of the kernel.
    pub fn of(&self, module: &[u8]) -> Option<&FunctionTable> {
        self.0.get(module)
    }

    /// Reads such a text only as far as `symbol`.
    pub fn address_of(text: impl BufRead, symbol: &str) -> Option<u64> {
        text.split(b'\n').map_while(Result::ok).find_map(|line| {
            parse_line(&line).filter(|line| line.name == symbol.as_bytes()).map(|line| line.address)
        })
    }

    /// The build id of the kernel that this host runs.
    pub fn running_build_id() -> Option<Vec<u8>> {
        let notes = fs::read("/sys/kernel/notes").ok()?;
        let header = [4u32.to_ne_bytes(), 20u32.to_ne_bytes(), 3u32.to_ne_bytes(), *b"GNU\0"];
        let at = notes.windows(16).position(|window| window == header.as_flattened())?;
        Some(notes.get(at + 16..at + 36)?.to_vec())
    }
}

struct Line<'a> {
    address: u64,
    kind: u8,
    name: &'a [u8],
    module: &'a [u8],
}

/// `ADDRESS KIND NAME`, then for a module's symbol a tab and `[MODULE]`.
fn parse_line(line: &[u8]) -> Option<Line<'_>> {
    let (address, rest) = line.split_at(memchr(b' ', line)?);
    let names = rest.get(3..)?;
    let (name, tag) = names.split_at(memchr(b'\t', names).unwrap_or(names.len()));
    Some(Line {
        address: u64::from_str_radix(str::from_utf8(address).ok()?, 16).ok()?,
        kind: rest[1],
        name,
        module: tag.strip_prefix(b"\t[").and_then(|tag| tag.strip_suffix(b"]")).unwrap_or_default(),
    })
}

fn parse_tables(text: &[u8]) -> BTreeMap<Vec<u8>, FunctionTable> {
    let mut start = 0;
    let ends = memchr_iter(b'\n', text).chain([text.len()]);
    let lines = ends.map(|end| &text[std::mem::replace(&mut start, end + 1)..end]);
    let mut lines: Vec<_> = lines.filter_map(parse_line).collect();
    lines.sort_by_key(|line| line.address);
    let mut functions = BTreeMap::<&[u8], Vec<Function<'_>>>::new();
    let mut runs = lines.chunk_by(|a, b| a.address == b.address).peekable();
    while let Some(aliases) = runs.next() {
        let size = runs.peek().map_or(u64::MAX, |next| next[0].address - aliases[0].address);
        let is_function = |line: &&Line<'_>| {
            b"tTwW".contains(&line.kind)
                && !line.name.ends_with(b"text_end")
                && !matches!(line.name, b"_etext" | b"_einittext")
        };
        let rank = |line: &&Line<'_>| {
            let underscores = line.name.iter().take_while(|&&byte| byte == b'_').count();
            let is_secondary = line.name.ends_with(b"text_start")
                || line.name.starts_with(b"__pi_")
                || line.name.starts_with(b"__ia32_");
            (is_secondary, underscores, line.kind != b'T')
        };
        if let Some(line) = aliases.iter().filter(is_function).min_by_key(rank) {
            let module = match line.module {
                b"bpf" if line.name.starts_with(b"bpf_prog_") => KernelSymbols::BPF_PROGRAMS,
                module if module == b"bpf" || module.starts_with(b"__builtin") => {
                    KernelSymbols::TRAMPOLINES
                }
                module => module,
            };
            let size = match module {
                KernelSymbols::BPF_PROGRAMS => size,
                KernelSymbols::TRAMPOLINES => size.min(PageSize::SMALLEST.bytes()),
                _ if size > MAX_FUNCTION_SIZE => PageSize::SMALLEST.bytes(),
                _ => size,
            };
            functions.entry(module).or_default().push(Function::new(
                ElfAddress(line.address),
                size,
                line.name,
            ));
        }
    }
    functions
        .into_iter()
        .map(|(module, functions)| (module.to_vec(), functions.into_iter().collect()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_reach_to_the_next_and_stay_in_their_module() {
        let tables = parse_tables(
            b"1000 T _stext\n1000 T start\n1040 t helper\n1080 T _etext\n2000 D data\n\
              9040 t later\t[nf]\n9000 t filter\t[nf]\n9100 d table\t[nf]\n",
        );
        let name = |module: &[u8], address| {
            tables[module].find(ElfAddress(address)).0.map(|f| f.name.to_vec())
        };
        assert_eq!(name(b"", 0x103f).unwrap(), b"start");
        assert_eq!(name(b"", 0x107f).unwrap(), b"helper");
        assert_eq!(name(b"nf", 0x9001).unwrap(), b"filter");
        assert_eq!([name(b"", 0x1080), name(b"", 0x9001), name(b"nf", 0x9100)], [None, None, None]);
    }
}
