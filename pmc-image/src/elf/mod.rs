//! An ELF file's headers. The parts behind them are read by the modules that need them.

mod calls;
mod code;
mod embedded;
mod identify;
mod placement;
mod reach;
mod sectionless;
mod sections;

use std::fs::File;
use std::io::{Read, Seek};
use std::path::Path;
use std::{fmt, io};

use bytes::Bytes;
use goblin::container::Ctx;
use goblin::elf::header::{self, Header};
use goblin::elf::program_header::{PT_INTERP, PT_LOAD, ProgramHeader};

pub use placement::Placement;
pub(crate) use sections::Section;

use crate::{ElfAddress, mapped};

/// Why a file cannot be used as ELF.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ElfError {
    /// It could not be read.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// It does not start as ELF files do.
    #[error("not an ELF file")]
    NotElf,
    /// Its headers are cut short or contradict themselves.
    #[error("damaged ELF headers: {0}")]
    Damaged(String),
}

/// An instruction set, by its ELF `e_machine` number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Machine(pub u16);

#[allow(missing_docs, reason = "the names say it all")]
impl Machine {
    pub const I386: Self = Self(header::EM_386);
    pub const AMD64: Self = Self(header::EM_X86_64);
    pub const ARM: Self = Self(header::EM_ARM);
    pub const ARM64: Self = Self(header::EM_AARCH64);
    pub const POWERPC: Self = Self(header::EM_PPC);
    pub const POWERPC64: Self = Self(header::EM_PPC64);
    pub const RISCV: Self = Self(header::EM_RISCV);

    /// Whether a kernel for this machine runs programs for `program`.
    pub fn runs(self, program: Self) -> bool {
        let narrow = match self {
            Self::AMD64 => Self::I386,
            Self::ARM64 => Self::ARM,
            Self::POWERPC64 => Self::POWERPC,
            same => same,
        };
        program == self || program == narrow
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match *self {
            Self::I386 => "i386",
            Self::AMD64 => "amd64",
            Self::ARM => "arm",
            Self::ARM64 => "arm64",
            Self::POWERPC => "powerpc",
            Self::POWERPC64 => "powerpc64",
            Self::RISCV => "riscv",
            Self(number) => return write!(f, "machine {number}"),
        })
    }
}

/// An ELF file of any class, byte order and machine. Nothing in it is trusted.
#[derive(Clone, Debug)]
pub struct ElfFile {
    pub(crate) bytes: Bytes,
    pub(crate) context: Ctx,
    header: Header,
    segments: Vec<ProgramHeader>,
    pub(crate) sections: Vec<Section>,
}

impl ElfFile {
    /// Maps the regular file at `path`.
    pub fn open(path: &Path) -> Result<Self, ElfError> {
        Self::parse(mapped::map_path(path)?)
    }

    /// Maps an open file.
    pub fn from_file(file: &File) -> Result<Self, ElfError> {
        Self::parse(mapped::map(file)?)
    }

    /// Takes a file that is already in memory.
    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self, ElfError> {
        Self::parse(bytes.into())
    }

    pub(crate) fn parse(bytes: Bytes) -> Result<Self, ElfError> {
        if !bytes.starts_with(header::ELFMAG) {
            return Err(ElfError::NotElf);
        }
        let damaged = |error: goblin::error::Error| ElfError::Damaged(error.to_string());
        let header = goblin::elf::Elf::parse_header(&bytes).map_err(damaged)?;
        let context =
            Ctx::new(header.container().map_err(damaged)?, header.endianness().map_err(damaged)?);
        let (at, count) = (header.e_phoff as usize, header.e_phnum.into());
        let segments = ProgramHeader::parse(&bytes, at, count, context).map_err(damaged)?;
        let sections = sections::parse(&bytes, &header, context);
        let mut file = Self { bytes, context, header, segments, sections };
        if !file.has_section_headers() {
            file.sections = file.sections_from_segments();
        }
        Ok(file)
    }

    /// The vDSO of this very process, on Linux.
    pub fn own_vdso() -> Option<Self> {
        let maps = std::fs::read("/proc/self/maps").ok()?;
        let line = maps.split(|&byte| byte == b'\n').find(|line| line.ends_with(b"[vdso]"))?;
        let mut bounds =
            str::from_utf8(line).ok()?.split(['-', ' ']).map(|n| u64::from_str_radix(n, 16));
        let (start, end) = (bounds.next()?.ok()?, bounds.next()?.ok()?);
        let (mut memory, mut bytes) = (File::open("/proc/self/mem").ok()?, Vec::new());
        memory.seek(io::SeekFrom::Start(start)).ok()?;
        memory.take(end.checked_sub(start)?).read_to_end(&mut bytes).ok()?;
        Self::from_bytes(bytes).ok()
    }

    /// The whole file.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The instruction set.
    pub fn machine(&self) -> Machine {
        Machine(self.header.e_machine)
    }

    /// Whether it can be loaded at any address.
    pub fn is_position_independent(&self) -> bool {
        self.header.e_type == header::ET_DYN
    }

    pub(crate) fn has_section_headers(&self) -> bool {
        self.header.e_shoff != 0
    }

    pub(crate) fn is_relocatable(&self) -> bool {
        self.header.e_type == header::ET_REL
    }

    /// The first instruction that it runs.
    pub fn entry(&self) -> ElfAddress {
        ElfAddress(self.header.e_entry)
    }

    /// The path of its run-time linker.
    pub fn interpreter(&self) -> Option<&[u8]> {
        let segment = self.segment(PT_INTERP)?;
        self.slice(segment.p_offset, segment.p_filesz)
            .map(until_nul)
            .filter(|path| !path.is_empty())
    }

    /// The size of its addresses in bytes.
    pub fn word_size(&self) -> usize {
        self.context.size()
    }

    /// Whether it is a program, and no library.
    pub fn is_program(&self) -> bool {
        let dynamic =
            goblin::elf::Dynamic::parse(&self.bytes, &self.segments, self.context).ok().flatten();
        let (flags, name) =
            dynamic.map_or((0, 0), |dynamic| (dynamic.info.flags_1, dynamic.info.soname));
        !self.is_position_independent()
            || flags & goblin::elf::dynamic::DF_1_PIE != 0
            || self.interpreter().is_some() && name == 0
    }

    pub(crate) fn segment(&self, kind: u32) -> Option<&ProgramHeader> {
        self.segments.iter().find(|segment| segment.p_type == kind)
    }

    /// The number of `size` bytes that the variable `symbol` starts with, before the program runs.
    pub fn initial_value(&self, symbol: &str, size: usize) -> Option<u64> {
        self.number(
            self.loaded_from(crate::names::symbol_value(self, symbol.as_bytes())?)?,
            size.min(8),
        )
    }

    /// The bytes from `address` to the end of its segment.
    pub(crate) fn loaded_from(&self, address: u64) -> Option<&[u8]> {
        self.loads().find_map(|segment| {
            let bytes = self.slice(segment.p_offset, segment.p_filesz)?;
            let rest = bytes.get(usize::try_from(address.checked_sub(segment.p_vaddr)?).ok()?..);
            rest.filter(|rest| !rest.is_empty())
        })
    }

    /// The address and bytes of each segment.
    pub(crate) fn loaded(&self) -> impl Iterator<Item = (u64, &[u8])> {
        self.loads()
            .filter_map(|load| Some((load.p_vaddr, self.slice(load.p_offset, load.p_filesz)?)))
    }

    /// Whether a segment has this address, also as one that is only filled with zeros.
    pub fn is_loaded(&self, address: ElfAddress) -> bool {
        self.loads().any(|load| address.0.wrapping_sub(load.p_vaddr) < load.p_memsz)
    }

    fn loads(&self) -> impl Iterator<Item = &ProgramHeader> {
        self.segments.iter().filter(|segment| segment.p_type == PT_LOAD)
    }

    fn code_segments(&self) -> impl Iterator<Item = &ProgramHeader> {
        self.loads().filter(|segment| segment.is_executable() && segment.p_memsz > 0)
    }

    fn slice(&self, offset: u64, length: u64) -> Option<&[u8]> {
        self.bytes.get(usize::try_from(offset).ok()?..)?.get(..usize::try_from(length).ok()?)
    }

    /// The number in the first `size` bytes, in the file's byte order.
    pub(crate) fn number(&self, bytes: &[u8], size: usize) -> Option<u64> {
        let bytes = bytes.get(..size)?.iter();
        let append = |value: u64, &byte: &u8| value << 8 | u64::from(byte);
        Some(match self.context.is_little_endian() {
            true => bytes.rfold(0, append),
            false => bytes.fold(0, append),
        })
    }

    pub(crate) fn endian(&self) -> gimli::RunTimeEndian {
        match self.context.is_little_endian() {
            true => gimli::RunTimeEndian::Little,
            false => gimli::RunTimeEndian::Big,
        }
    }
}

pub(crate) fn until_nul(bytes: &[u8]) -> &[u8] {
    std::ffi::CStr::from_bytes_until_nul(bytes).map_or(bytes, |text| text.to_bytes())
}
