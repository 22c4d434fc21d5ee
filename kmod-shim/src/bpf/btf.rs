//! The offsets of fields in the running kernel's structures, from its BTF.

use std::io;

const STRUCT: u32 = 4;
const UNION: u32 = 5;
const TYPEDEF: u32 = 8;
const FUNCTION: u32 = 12;

/// The kernel's description of its own types.
#[derive(Debug)]
pub struct KernelTypes {
    words: Vec<u32>,
    /// Where each type starts in `words`. The first has the number 1.
    starts: Vec<usize>,
    strings: Vec<u8>,
}

impl KernelTypes {
    /// Where the kernel offers it.
    pub const PATH: &'static str = "/sys/kernel/btf/vmlinux";

    /// Reads it.
    pub fn read() -> io::Result<Self> {
        Self::parse(&std::fs::read(Self::PATH)?).ok_or(io::ErrorKind::InvalidData.into())
    }

    fn parse(bytes: &[u8]) -> Option<Self> {
        let words = |bytes: &[u8]| {
            Vec::from_iter(bytes.as_chunks().0.iter().map(|&word| u32::from_ne_bytes(word)))
        };
        let header = words(bytes.get(..24)?);
        let section = |index: usize| {
            bytes
                .get(header[1] as usize + header[index] as usize..)?
                .get(..header[index + 1] as usize)
        };
        let mut types =
            Self { words: words(section(2)?), starts: Vec::new(), strings: section(4)?.into() };
        let mut at = 0;
        while let Some(&info) = types.words.get(at + 1) {
            types.starts.push(at);
            let count = (info & 0xffff) as usize;
            at += 3 + match info >> 24 & 0x1f {
                1 | 14 | 17 => 1,
                3 => 3,
                6 | 13 => 2 * count,
                STRUCT | UNION | 15 | 19 => 3 * count,
                _ => 0,
            };
        }
        Some(types)
    }

    fn is_named(&self, offset: u32, name: &str) -> bool {
        crate::until_nul(self.strings.get(offset as usize..).unwrap_or_default()) == name.as_bytes()
    }

    fn number(&self, kind: u32, name: &str) -> Option<u32> {
        let is_it = |&at: &usize| {
            self.words[at + 1] >> 24 & 0x1f == kind && self.is_named(self.words[at], name)
        };
        self.starts.iter().position(is_it).map(|position| position as u32 + 1)
    }

    pub(super) fn function(&self, name: &str) -> Option<u32> {
        self.number(FUNCTION, name)
    }

    pub(super) fn alias(&self, name: &str) -> Option<u32> {
        self.number(TYPEDEF, name)
    }

    /// The offset in bytes of a field of `structure`, reached through the fields in `path`.
    pub fn offset(&self, structure: &str, path: &[&str]) -> Option<u32> {
        let outer = (0, self.number(STRUCT, structure)?);
        path.iter()
            .try_fold(outer, |(offset, kind), name| {
                self.member(kind, name).map(|(own, kind)| (offset + own, kind))
            })
            .map(|found| found.0)
    }

    /// The offset and type of a member, which may be in a nameless structure inside.
    fn member(&self, kind: u32, name: &str) -> Option<(u32, u32)> {
        let at = *self.starts.get(kind.checked_sub(1)? as usize)?;
        let info =
            Some(self.words[at + 1]).filter(|info| matches!(info >> 24 & 0x1f, STRUCT | UNION))?;
        let members = self.words.get(at + 3..)?.as_chunks().0.iter().take((info & 0xffff) as usize);
        members.into_iter().find_map(|&[own_name, kind, bits]| {
            let offset = (bits & 0xff_ffff) / 8;
            match own_name {
                0 => self.member(kind, name).map(|(inner, kind)| (offset + inner, kind)),
                _ => self.is_named(own_name, name).then_some((offset, kind)),
            }
        })
    }
}
