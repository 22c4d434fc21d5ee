//! How far a function reaches whose size nothing states.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Mnemonic};

use super::{ElfFile, Machine};
use crate::ElfAddress;

/// No function that is written by hand is longer.
const MAX_SIZE: u64 = 64 << 10;

/// An instruction, by offsets from the function's start.
struct Step {
    end: u64,
    /// Where it may branch to, if it has a condition.
    target: Option<u64>,
    may_go_on: bool,
}

impl ElfFile {
    /// The bytes from `start` on, up to `limit`, that surely belong to the function there: those
    /// before the first jump or return that no earlier branch leads past.
    pub(crate) fn reach_of_code(&self, start: ElfAddress, limit: u64) -> u64 {
        let code = self.code_from(start).unwrap_or_default();
        let code = &code[..code.len().min(limit.min(MAX_SIZE) as usize)];
        match self.machine() {
            Machine::AMD64 => reach(x86_steps(code, 64), code.len()),
            Machine::I386 => reach(x86_steps(code, 32), code.len()),
            Machine::ARM64 => reach(arm64_steps(code), code.len()),
            _ => 0,
        }
    }
}

fn reach(steps: impl Iterator<Item = Step>, length: usize) -> u64 {
    let mut furthest = 0;
    for Step { end, target, may_go_on } in steps {
        furthest = furthest.max(target.filter(|&target| target < length as u64).unwrap_or(0));
        if !may_go_on && furthest < end {
            return end;
        }
    }
    length as u64
}

fn x86_steps(code: &[u8], bits: u32) -> impl Iterator<Item = Step> {
    Decoder::new(bits, code, DecoderOptions::NONE).into_iter().map(|instruction| {
        use FlowControl::*;
        let flow = instruction.flow_control();
        Step {
            end: instruction.next_ip(),
            target: (flow == ConditionalBranch).then(|| instruction.near_branch_target()),
            may_go_on: !matches!(flow, Return | UnconditionalBranch | IndirectBranch | Exception)
                && !matches!(instruction.mnemonic(), Mnemonic::Hlt | Mnemonic::Int3),
        }
    })
}

fn arm64_steps(code: &[u8]) -> impl Iterator<Item = Step> {
    code.as_chunks().0.iter().zip((0u64..).step_by(4)).map(|(&bytes, at)| {
        let word = u32::from_le_bytes(bytes);
        let forward = |bits: u32| {
            let words = word >> 5 & ((1 << bits) - 1);
            (words >> (bits - 1) == 0).then(|| at + 4 * u64::from(words))
        };
        let target = match word >> 24 {
            // b.cond, cbz and cbnz; tbz and tbnz
            0x54 | 0x34 | 0x35 | 0xb4 | 0xb5 => forward(19),
            0x36 | 0x37 | 0xb6 | 0xb7 => forward(14),
            _ => None,
        };
        // b; br and ret; brk
        let ends = word >> 26 == 5 || matches!(word >> 16, 0xd61f | 0xd65f) || word >> 21 == 0x6a1;
        Step { end: at + 4, target, may_go_on: !ends }
    })
}
