//! One row of an unwind table, and what it says of the frame pointer.

use gimli::{CfaRule, CommonInformationEntry, Register, RegisterRule, UnwindTableRow};

use super::FrameKind;
use super::registers::Conventions;
use super::table::Reader;
use crate::Machine;

/// How to get the caller's registers at one address.
#[derive(Debug)]
pub struct Rule {
    /// The canonical frame address, which is the caller's stack pointer.
    pub frame: CfaRule<usize>,
    pub registers: Box<[(Register, RegisterRule<usize>)]>,
    pub return_address: Register,
    pub kind: FrameKind,
    pub is_signal_frame: bool,
    /// Go's rules leave out the frame pointer, and are wrong after a switch of stacks.
    pub is_go: bool,
    pub in_debug_frame: bool,
}

impl Rule {
    pub fn new(
        row: &UnwindTableRow<usize>,
        common: &CommonInformationEntry<Reader<'_>>,
        machine: Machine,
        is_go: bool,
    ) -> Self {
        let mut rule = Self {
            frame: row.cfa().clone(),
            registers: row.registers().cloned().collect(),
            return_address: common.return_address_register(),
            kind: FrameKind::Unknown,
            is_signal_frame: common.is_signal_trampoline(),
            is_go,
            in_debug_frame: false,
        };
        rule.kind = rule.find_kind(machine);
        rule
    }

    fn of(&self, register: Register) -> Option<&RegisterRule<usize>> {
        self.registers.iter().find(|entry| entry.0 == register).map(|entry| &entry.1)
    }

    /// Where `register` is saved, from the canonical frame address.
    pub fn offset_of(&self, register: Register) -> Option<i64> {
        match self.of(register)? {
            RegisterRule::Offset(offset) => Some(*offset),
            _ => None,
        }
    }

    fn find_kind(&self, machine: Machine) -> FrameKind {
        if self.of(self.return_address) == Some(&RegisterRule::Undefined) {
            return FrameKind::Outermost;
        }
        let Some(Conventions { frame_pointer, word_size, .. }) = Conventions::of(machine) else {
            return FrameKind::Unknown;
        };
        let is_arm64 = machine == Machine::ARM64;
        let has_frame = match self.frame {
            _ if self.is_signal_frame => false,
            // Every Go function that takes room on the stack links its frame.
            CfaRule::RegisterAndOffset { offset, .. } if self.is_go => {
                offset > if is_arm64 { 0 } else { word_size as i64 }
            }
            CfaRule::RegisterAndOffset { register, .. } if register == frame_pointer => true,
            // There, GCC goes on counting from the stack pointer after it has linked a frame.
            _ if is_arm64 => {
                let link = self.offset_of(frame_pointer).and_then(|offset| offset.checked_add(8));
                link.is_some() && link == self.offset_of(self.return_address)
            }
            // A function that realigns the stack says that the frame pointer leads to its caller's.
            _ => matches!(self.of(frame_pointer), Some(RegisterRule::Expression(_))),
        };
        if has_frame { FrameKind::Framed } else { FrameKind::Frameless }
    }
}
