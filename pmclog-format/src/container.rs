//! The preamble that `pmc record` puts in front of a log.

use nom::bytes::complete::take;
use nom::number::complete::{u8, u16};
use nom::{IResult, Parser};

use crate::{ByteOrder, Error, ErrorKind, Width};

const MAGIC: u32 = 0x504d_434c;
const DONE: u8 = 0;
const SYSTEM_INFO: u8 = 1;

/// The architecture that a container names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Architecture {
    Amd64,
    Arm64,
    PowerPc64,
    RiscV64,
    Arm,
}

impl Architecture {
    pub(crate) fn width(self) -> Width {
        if self == Self::Arm { Width::Bits32 } else { Width::Bits64 }
    }
}

/// One block of a [`Container`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Block {
    /// 1 for [`SystemInfo`], 2 for an event's rate and name, 3 for x86 CPUID leaves.
    pub kind: u8,
    /// The block's content.
    pub payload: Vec<u8>,
}

/// What a container says of the recording machine.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SystemInfo<'a> {
    /// The processor's marketing name.
    pub cpu_model: &'a [u8],
    /// Such as `16.0-CURRENT`.
    pub os_release: &'a [u8],
    /// The kernel's build id, in hexadecimal.
    pub kernel_build_id: &'a [u8],
}

/// The header and information blocks of a file written by `pmc record`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Container {
    bytes: Vec<u8>,
    architecture: u16,
    blocks: Vec<Block>,
}

impl Container {
    /// Parses the container at the start of `bytes`, if there is one.
    pub(crate) fn parse(bytes: &[u8]) -> Result<Option<Self>, Error> {
        let orders = [ByteOrder::Little, ByteOrder::Big];
        let Some(order) = orders.into_iter().find(|order| order.u32_at(bytes, 0) == Some(MAGIC))
        else {
            return Ok(None);
        };
        let order = order.for_nom();
        let cut = |rest: &[u8]| ErrorKind::Truncated.at((bytes.len() - rest.len()) as u64);
        let header: IResult<_, _, ()> = (take(4usize), u16(order), u16(order)).parse(bytes);
        let (mut rest, (_, version, architecture)) = header.map_err(|_| cut(bytes))?;
        if version != 0 {
            return Err(ErrorKind::UnsupportedContainer(version).at(0));
        }
        let block = |input| -> IResult<&[u8], _, ()> {
            let (input, (kind, _, length, _)) = (u8, u8, u16(order), take(4usize)).parse(input)?;
            take(length).map(|payload| (kind, payload)).parse(input)
        };
        let mut blocks = Vec::new();
        loop {
            let (kind, payload);
            (rest, (kind, payload)) = block(rest).map_err(|_| cut(rest))?;
            if kind == DONE {
                let bytes = bytes[..bytes.len() - rest.len()].to_vec();
                return Ok(Some(Self { bytes, architecture, blocks }));
            }
            blocks.push(Block { kind, payload: payload.to_vec() });
        }
    }

    /// The container as it is in the file. Write it before the records to keep it.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The architecture; `None` for any other than these, i386 among them.
    pub fn architecture(&self) -> Option<Architecture> {
        use Architecture::*;
        let index = usize::from(self.architecture).checked_sub(1)?;
        [Amd64, Arm64, PowerPc64, RiscV64, Arm].get(index).copied()
    }

    /// Every block but the one that ends the list.
    pub fn blocks(&self) -> &[Block] {
        &self.blocks
    }

    /// The content of the SYSINFO block.
    pub fn system_info(&self) -> Option<SystemInfo<'_>> {
        let block = self.blocks.iter().find(|block| block.kind == SYSTEM_INFO)?;
        let mut texts = block.payload.chunks(64).flat_map(|field| field.split(|&b| b == 0).next());
        Some(SystemInfo {
            cpu_model: texts.next()?,
            os_release: texts.next()?,
            kernel_build_id: texts.next()?,
        })
    }
}
