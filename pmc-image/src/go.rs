//! The table by which Go's run time names its own stacks, and which stripping therefore leaves.
//!
//! It is read as Go 1.18 and later write it.

use std::sync::Arc;

use crate::elf::until_nul;
use crate::{Declaration, ElfAddress, ElfFile, Function, SourceFrame};

const MAGIC_1_18: u64 = 0xffff_fff0;
const MAGIC_1_20: u64 = 0xffff_fff1;
/// Which of a function's tables by address, and which of its blocks of data, tell what is inlined.
const INLINE_INDEXES: usize = 2;
const INLINE_TREE: usize = 3;
/// The word of the run time's `moduledata` that says where the code starts.
const TEXT_WORD: usize = 22;
const MAX_CANDIDATES: usize = 16;
const MAX_INLINE_DEPTH: usize = 64;
const MAX_NAME: usize = 4 << 10;
/// The rows of one function's table, which bounds the work for an address.
const MAX_ROWS: usize = 1 << 14;

pub struct GoTable<'a> {
    file: &'a ElfFile,
    is_since_1_20: bool,
    /// Instructions are a multiple of this long.
    quantum: u64,
    text: u64,
    count: usize,
    names: &'a [u8],
    unit_files: &'a [u8],
    file_names: &'a [u8],
    values: &'a [u8],
    /// Each function's start and the place of its record, and then those records.
    functions: &'a [u8],
    /// What the offsets of functions' blocks of data count from.
    data: Option<&'a [u8]>,
}

impl<'a> GoTable<'a> {
    pub fn find(file: &'a ElfFile) -> Option<Self> {
        let named =
            [".gopclntab", ".data.rel.ro.gopclntab"].iter().find_map(|name| file.section(name));
        if let Some(section) = named {
            return Self::at(file, section.header.sh_addr);
        }
        // A C linker merges it into other data.
        file.section(".go.buildinfo")?;
        let headers = file.loaded().flat_map(|(start, bytes)| {
            let is_header = move |&at: &usize| {
                matches!(bytes[at..], [0xf0 | 0xf1, _, _, _, _, _, 1 | 2 | 4, 4 | 8, ..])
            };
            let places = memchr::memmem::find_iter(bytes, b"\xff\xff\xff\0\0")
                .filter_map(|at| at.checked_sub(1));
            places.filter(is_header).map(move |at| start.wrapping_add(at as u64))
        });
        headers
            .take(MAX_CANDIDATES)
            .filter_map(|at| Self::at(file, at))
            .find(|table| table.data.is_some())
    }

    fn at(file: &'a ElfFile, address: u64) -> Option<Self> {
        let (bytes, size) = (file.loaded_from(address)?, file.word_size());
        let magic =
            file.number(bytes, 4).filter(|magic| [MAGIC_1_18, MAGIC_1_20].contains(magic))?;
        let &[0, 0, quantum @ (1 | 2 | 4), word_size] = bytes.get(4..8)? else { return None };
        let word = |index: usize| file.number(bytes.get(8 + index * size..)?, size);
        let part = |index| bytes.get(usize::try_from(word(index)?).ok()?..);
        let (count, functions) = (usize::try_from(word(0)?).ok()?, part(7)?);
        (usize::from(word_size) == size && count < functions.len() / 8).then_some(())?;
        let module = find_module(file, address, address.wrapping_add(word(3)?));
        let of_module = |index: usize| file.number(module?.get(index * size..)?, size);
        let mut table = Self {
            file,
            is_since_1_20: magic == MAGIC_1_20,
            quantum: quantum.into(),
            text: of_module(TEXT_WORD).or(word(2)).filter(|&text| text != 0)?,
            count,
            names: part(3)?,
            unit_files: part(4)?,
            file_names: part(5)?,
            values: part(6)?,
            functions,
            data: None,
        };
        // Its word has moved between releases.
        let mut candidates = (38..=44).filter_map(|index| file.loaded_from(of_module(index)?));
        table.data = candidates.find(|data| table.has_inline_trees(data));
        Some(table)
    }

    fn field(&self, bytes: &[u8], index: usize) -> Option<usize> {
        Some(self.file.number(bytes.get(index.checked_mul(4)?..)?, 4)? as usize)
    }

    fn start(&self, index: usize) -> Option<u64> {
        self.text.checked_add(self.field(self.functions, 2 * index)? as u64)
    }

    fn record(&self, index: usize) -> Option<&'a [u8]> {
        self.functions.get(self.field(self.functions, 2 * index + 1)?..)
    }

    /// `None` unless a name begins at `offset`.
    fn name(&self, offset: usize) -> Option<&'a [u8]> {
        let (before, rest) = self.names.split_at_checked(offset)?;
        before
            .last()
            .is_none_or(|&byte| byte == 0)
            .then(|| until_nul(&rest[..rest.len().min(MAX_NAME)]))
    }

    pub fn functions(&self) -> impl Iterator<Item = Function<'a>> {
        (0..self.count).filter_map(|index| {
            let (start, name) =
                (self.start(index)?, self.name(self.field(self.record(index)?, 1)?)?);
            Some(Function::new(ElfAddress(start), self.start(index + 1)?.checked_sub(start)?, name))
        })
    }

    /// The value at `offset` into a function, in the table that begins at `table`.
    fn value(&self, table: usize, offset: u64) -> Option<usize> {
        let mut bytes = gimli::EndianSlice::new(
            self.values.get(table..).filter(|_| table > 0)?,
            gimli::LittleEndian,
        );
        let mut next = || gimli::leb128::read::unsigned(&mut bytes).ok();
        let (mut value, mut end) = (-1i64, 0u64);
        for row in 0..MAX_ROWS {
            let change = next().filter(|&change| change != 0 || row == 0)?;
            value = value.wrapping_add((change >> 1).cast_signed() ^ -(change & 1).cast_signed());
            end = end.checked_add(next()?.checked_mul(self.quantum)?)?;
            if offset < end {
                return value.try_into().ok();
            }
        }
        None
    }

    /// A function's table of positions in its tree of inlined calls, and where that lies in the data.
    fn inline_tree(&self, record: &[u8]) -> Option<(usize, usize)> {
        let (first, tables) = (10 + usize::from(self.is_since_1_20), self.field(record, 7)?);
        let blocks = usize::from(*record.get(4 * first - 1)?);
        (tables > INLINE_INDEXES && blocks > INLINE_TREE).then_some(())?;
        let tree = self.field(record, tables.checked_add(first + INLINE_TREE)?)?;
        (tree != u32::MAX as usize).then_some((self.field(record, first + INLINE_INDEXES)?, tree))
    }

    /// The name of an inlined function, an offset that lies in its call, and its first line.
    fn inlined_call(&self, tree: &[u8], index: usize) -> Option<(&'a [u8], u64, Option<usize>)> {
        let (fields, name_field) = if self.is_since_1_20 { (4, 1) } else { (5, 3) };
        let call = tree.get(index.checked_mul(4 * fields)?..)?;
        let name = self.name(self.field(call, name_field)?).filter(|name| !name.is_empty())?;
        let line = self.field(call, 3).filter(|_| self.is_since_1_20);
        Some((name, self.field(call, name_field + 1)? as u64, line))
    }

    /// Whether the first trees make sense if they lie in `data`.
    fn has_inline_trees(&self, data: &[u8]) -> bool {
        let trees = (0..self.count)
            .filter_map(|index| Some((index, self.inline_tree(self.record(index)?)?.1)));
        let makes_sense = |(index, tree): (usize, usize)| {
            let (name, call, _) = self.inlined_call(data.get(tree..)?, 0)?;
            let is_inside = self.start(index)?.checked_add(call)? < self.start(index + 1)?;
            (is_inside && name.as_ptr() != self.names.as_ptr()).then_some(())
        };
        trees.take(32).filter_map(makes_sense).count() >= 28
    }

    /// The frames at `address`, innermost first.
    pub fn frames(&self, ElfAddress(address): ElfAddress) -> Option<Vec<SourceFrame>> {
        let entries = &self.functions.as_chunks::<8>().0[..=self.count];
        let offset = usize::try_from(address.checked_sub(self.text)?).ok()?;
        let index =
            entries.partition_point(|entry| self.field(entry, 0) <= Some(offset)).checked_sub(1)?;
        let record = self.record(index).filter(|_| index < self.count)?;
        let (mut offset, mut frames) = (address - self.start(index)?, Vec::new());
        if let Some((indexes, tree)) = self.inline_tree(record) {
            while let Some(index) = self.value(indexes, offset) {
                let tree = self.data?.get(tree..).filter(|_| frames.len() < MAX_INLINE_DEPTH)?;
                let (name, call, first_line) = self.inlined_call(tree, index)?;
                frames.push(self.frame(record, offset, name, first_line));
                offset = call;
            }
        }
        let first_line = self.field(record, 9).filter(|_| self.is_since_1_20);
        frames.push(self.frame(record, offset, self.name(self.field(record, 1)?)?, first_line));
        Some(frames)
    }

    fn frame(
        &self,
        record: &[u8],
        offset: u64,
        name: &[u8],
        first_line: Option<usize>,
    ) -> SourceFrame {
        let text = |bytes: &[u8]| Arc::from(String::from_utf8_lossy(bytes));
        let value = |field| self.value(self.field(record, field)?, offset);
        let file = || {
            let at = self.field(self.unit_files, self.field(record, 8)?.checked_add(value(5)?)?)?;
            let rest = self.file_names.get(at..)?;
            Some(text(until_nul(&rest[..rest.len().min(MAX_NAME)])))
        };
        let file = file();
        let declaration = file
            .clone()
            .zip(first_line)
            .map(|(file, line)| Declaration { file, line: line as u64 });
        SourceFrame {
            name: Some(text(name)),
            file,
            line: value(6).map(|line| line as u32),
            discriminator: 0,
            declaration,
        }
    }
}

/// The run time's `moduledata`, which begins with the addresses of the table and of its names.
fn find_module(file: &ElfFile, table: u64, names: u64) -> Option<&[u8]> {
    let size = file.word_size();
    let bytes = |word: u64| match file.context.is_little_endian() {
        true => word.to_le_bytes()[..size].to_vec(),
        false => word.to_be_bytes()[8 - size..].to_vec(),
    };
    let start = [bytes(table), bytes(names)].concat();
    // It lies in the data, which come last.
    let segments = Vec::from_iter(file.loaded().map(|(_, bytes)| bytes));
    segments
        .into_iter()
        .rev()
        .take(4)
        .find_map(|bytes| Some(&bytes[memchr::memmem::find(bytes, &start)?..]))
}
