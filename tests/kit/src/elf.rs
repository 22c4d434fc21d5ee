//! What binutils says of a linked file, so that no test takes the product's word for an address.

use std::collections::HashMap;
use std::ops::Range;

use crate::Scratch;

pub struct Linked {
    symbols: HashMap<String, Range<u64>>,
    /// The address and alignment of each executable segment.
    pub code_segments: Vec<(u64, u64)>,
    pub is_fixed: bool,
}

fn hex(text: &str) -> u64 {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).unwrap()
}

impl Linked {
    pub fn read(scratch: &Scratch, file: &str) -> Self {
        let (symbols, headers) =
            (scratch.sh(&format!("nm -S {file}")), scratch.sh(&format!("readelf -hlW {file}")));
        let symbol = |line: &str| match line.splitn(4, ' ').collect::<Vec<_>>()[..] {
            [start, size, _, name] if size.len() > 1 => {
                Some((name.into(), hex(start)..hex(start) + hex(size)))
            }
            _ => None,
        };
        let segment = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["LOAD", _, address, .., flags, align] if flags.ends_with('E') => {
                Some((hex(address), hex(align)))
            }
            _ => None,
        };
        Self {
            symbols: symbols.lines().filter_map(symbol).collect(),
            code_segments: headers.lines().filter_map(segment).collect(),
            is_fixed: headers.contains("EXEC ("),
        }
    }

    pub fn range(&self, symbol: &str) -> Range<u64> {
        self.symbols[symbol].clone()
    }

    pub fn start(&self, symbol: &str) -> u64 {
        self.symbols[symbol].start
    }

    /// Where a kernel with pages of `2^shift` bytes begins the mapping of its code, before the bias.
    pub fn mapped_at(&self, shift: u8) -> u64 {
        self.code_segments[0].0 >> shift << shift
    }
}

impl Scratch {
    /// Compiles `source` to `file` with no library, so that it links for any layout.
    pub fn link(&self, file: &str, flags: &str, source: &str) -> Linked {
        self.write(file, "");
        self.write("source.c", source);
        self.sh(&format!("cc -nostdlib -fPIC -fno-stack-protector -o {file} source.c {flags}"));
        Linked::read(self, file)
    }
}
