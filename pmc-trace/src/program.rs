//! The traced code, cut into blocks that are decoded once.

use foldhash::HashMap;
use iced_x86::{Decoder, DecoderError, DecoderOptions, FlowControl, Instruction, Mnemonic};

const MAX_INSTRUCTIONS: usize = 64;
const NO_LINK: u32 = u32::MAX;

/// What a process had at an address.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Code<'a> {
    /// These bytes, up to the end of their mapping.
    Bytes(&'a [u8]),
    /// A mapping whose bytes are not at hand.
    Missing,
    /// No mapping that is known.
    Unmapped,
}

/// The executable memory of a process.
pub trait Memory {
    /// What lies at `address`.
    fn code_at(&self, address: u64) -> Code<'_>;
}

/// How a block ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Exit {
    /// Without a branch.
    Next,
    Conditional,
    Jump,
    Call,
    IndirectJump,
    IndirectCall,
    Return,
    /// A system call, a software interrupt, or a return from one.
    Far,
}

/// Stands for a block of one [`Program`]. They count from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BlockId(pub usize);

/// Instructions of which only the last may branch.
#[derive(Debug)]
#[non_exhaustive]
pub struct Block {
    /// The address of the first.
    pub start: u64,
    /// The address after the last.
    pub end: u64,
    /// What the last does.
    pub exit: Exit,
    /// 16, 32 or 64.
    pub bits: u32,
    pub(crate) target: u64,
    pub(crate) lengths: Box<[u8]>,
    /// The blocks that last followed it: by its branch, and at its end.
    links: [u32; 2],
    /// Lets a decoder notice a loop that takes no packets.
    pub(crate) last_visit: u64,
}

impl Block {
    /// The number of its instructions.
    pub fn instruction_count(&self) -> usize {
        self.lengths.len()
    }

    /// The address of each instruction.
    pub fn addresses(&self) -> impl Iterator<Item = u64> {
        self.lengths.iter().scan(self.start, |next, &length| {
            Some(std::mem::replace(next, next.wrapping_add(length.into())))
        })
    }
}

pub(crate) enum NoBlock {
    Unmapped,
    Missing,
    Invalid,
}

/// A block, and which of its links leads on.
pub(crate) type Link = (u32, usize);

/// A memory image, with the blocks that have been decoded from it.
#[derive(Debug)]
pub struct Program<M> {
    memory: M,
    pub(crate) blocks: Vec<Block>,
    by_address: HashMap<(u64, u32), u32>,
    /// Advances whenever a decoder takes something from its trace.
    pub(crate) epoch: u64,
}

impl<M: Memory> Program<M> {
    /// The memory must not change. Make another program when it does.
    pub fn new(memory: M) -> Self {
        Self { memory, blocks: Vec::new(), by_address: HashMap::default(), epoch: 1 }
    }

    /// Its memory.
    pub fn memory(&self) -> &M {
        &self.memory
    }

    /// One of its blocks.
    pub fn block(&self, id: BlockId) -> &Block {
        &self.blocks[id.0]
    }

    /// The block at `address`. The link is only a guess, so it may be another program's.
    #[inline]
    pub(crate) fn find(&mut self, address: u64, bits: u32, from: Link) -> Result<usize, NoBlock> {
        let guess =
            self.blocks.get(from.0 as usize).map_or(NO_LINK, |block| block.links[from.1]) as usize;
        match self.blocks.get(guess) {
            Some(block) if block.start == address && block.bits == bits => Ok(guess),
            _ => self.look_up(address, bits, from),
        }
    }

    fn look_up(&mut self, address: u64, bits: u32, from: Link) -> Result<usize, NoBlock> {
        let id = match self.by_address.get(&(address, bits)) {
            Some(&id) => id,
            None => {
                self.blocks.push(self.decode(address, bits)?);
                *self.by_address.entry((address, bits)).or_insert(self.blocks.len() as u32 - 1)
            }
        };
        self.blocks.get_mut(from.0 as usize).into_iter().for_each(|block| block.links[from.1] = id);
        Ok(id as usize)
    }

    #[cold]
    fn decode(&self, start: u64, bits: u32) -> Result<Block, NoBlock> {
        let code = match self.memory.code_at(start) {
            Code::Bytes(code) => code,
            Code::Missing => return Err(NoBlock::Missing),
            Code::Unmapped => return Err(NoBlock::Unmapped),
        };
        let (mut decoder, mut lengths) =
            (Decoder::with_ip(bits, code, start, DecoderOptions::NONE), Vec::new());
        let (mut exit, mut end, mut target) = (Exit::Next, start, 0);
        while exit == Exit::Next && lengths.len() < MAX_INSTRUCTIONS {
            let instruction = decoder.decode();
            match decoder.last_error() {
                DecoderError::None => lengths.push(instruction.len() as u8),
                _ if !lengths.is_empty() => break,
                DecoderError::NoMoreBytes => return Err(NoBlock::Missing),
                _ => return Err(NoBlock::Invalid),
            }
            (exit, end, target) =
                (exit_of(&instruction), instruction.next_ip(), instruction.near_branch_target());
        }
        Ok(Block {
            start,
            end,
            exit,
            bits,
            target,
            lengths: lengths.into(),
            links: [NO_LINK; 2],
            last_visit: 0,
        })
    }
}

fn exit_of(instruction: &Instruction) -> Exit {
    match instruction.flow_control() {
        FlowControl::ConditionalBranch => Exit::Conditional,
        FlowControl::UnconditionalBranch if instruction.is_jmp_short_or_near() => Exit::Jump,
        // A call of the next instruction only learns its address, and the processor does not note it.
        FlowControl::Call
            if instruction.is_call_near()
                && instruction.near_branch_target() == instruction.next_ip() =>
        {
            Exit::Jump
        }
        FlowControl::Call if instruction.is_call_near() => Exit::Call,
        FlowControl::IndirectBranch if instruction.is_jmp_near_indirect() => Exit::IndirectJump,
        FlowControl::IndirectCall if instruction.is_call_near_indirect() => Exit::IndirectCall,
        FlowControl::Return if instruction.mnemonic() == Mnemonic::Ret => Exit::Return,
        FlowControl::Next | FlowControl::XbeginXabortXend | FlowControl::Exception => Exit::Next,
        _ => Exit::Far,
    }
}
