//! One row of an unwind table, and what it says of the frame pointer.

use gimli::{
    CfaRule, CommonInformationEntry, Register, RegisterRule, UnwindExpression, UnwindTableRow,
};

use super::FrameKind;
use super::registers::{Conventions, Registers};
use super::table::Reader;
use crate::Machine;

/// As many registers as a function on amd64 saves, with its return address.
const INLINE: usize = 7;
/// The unit of [`Rule::saved`].
const SLOT: i64 = 4;

/// How to get the caller's registers at one address. A walk meets a rule in every frame, and waits
/// for memory each time, so the usual ones fit in half a cache line.
#[derive(Debug)]
pub struct Rule {
    /// The canonical frame address, which is the caller's stack pointer, is this far from a register.
    frame_offset: i32,
    frame_register: u8,
    return_address: u8,
    pub kind: FrameKind,
    /// Go's rules leave out the frame pointer, and are wrong after a switch of stacks.
    pub is_go: bool,
    saved_count: u8,
    /// Registers, and where they lie from that address.
    saved: [(u8, i8); INLINE],
    pub unusual: Option<Box<Unusual>>,
}

/// What does not fit in a [`Rule`].
#[derive(Debug, Default)]
pub struct Unusual {
    pub frame: Option<UnwindExpression<usize>>,
    pub registers: Vec<(Register, RegisterRule<usize>)>,
    pub is_signal_frame: bool,
    pub in_debug_frame: bool,
}

/// What holds for all the rows of a function.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    pub common: &'a CommonInformationEntry<Reader<'a>>,
    pub machine: Machine,
    pub is_go: bool,
    pub in_debug_frame: bool,
}

impl Rule {
    pub fn new(row: &UnwindTableRow<usize>, origin: Origin<'_>) -> Self {
        let narrow = |register: Register| u8::try_from(register.0).unwrap_or(u8::MAX);
        let mut rule = Self {
            frame_offset: 0,
            frame_register: u8::MAX,
            return_address: narrow(origin.common.return_address_register()),
            kind: frame_kind(row, origin),
            is_go: origin.is_go,
            saved_count: 0,
            saved: [(0, 0); INLINE],
            unusual: None,
        };
        let mut unusual = Unusual {
            is_signal_frame: origin.common.is_signal_trampoline(),
            in_debug_frame: origin.in_debug_frame,
            ..Unusual::default()
        };
        match *row.cfa() {
            CfaRule::Expression(place) => unusual.frame = Some(place),
            CfaRule::RegisterAndOffset { register, offset } => {
                if let Ok(offset) = offset.try_into() {
                    rule.frame_offset = offset;
                    rule.frame_register = narrow(register);
                }
            }
        }
        for (register, how) in row.registers().filter(|entry| Registers::has(entry.0)) {
            let slot = match *how {
                RegisterRule::Offset(offset) if offset % SLOT == 0 => {
                    i8::try_from(offset / SLOT).ok()
                }
                _ => None,
            };
            match slot.zip(rule.saved.get_mut(usize::from(rule.saved_count))) {
                Some((slot, free)) => {
                    *free = (narrow(*register), slot);
                    rule.saved_count += 1;
                }
                None => unusual.registers.push((*register, how.clone())),
            }
        }
        if unusual.frame.is_some() || unusual.is_signal_frame || !unusual.registers.is_empty() {
            rule.unusual = Some(unusual.into());
        }
        rule
    }

    /// The register and the offset that give the canonical frame address, unless an expression does.
    pub fn frame(&self) -> (Register, i64) {
        (Register(self.frame_register.into()), self.frame_offset.into())
    }

    pub fn return_address(&self) -> Register {
        Register(self.return_address.into())
    }

    pub fn is_signal_frame(&self) -> bool {
        self.unusual.as_ref().is_some_and(|unusual| unusual.is_signal_frame)
    }

    /// The usual saved registers, each with its offset from the canonical frame address.
    pub fn saved(&self) -> impl Iterator<Item = (Register, i64)> {
        let saved = self.saved.iter().take(self.saved_count.into());
        saved.map(|&(register, slot)| (Register(register.into()), i64::from(slot) * SLOT))
    }

    /// Where `register` is saved, from the canonical frame address.
    pub fn offset_of(&self, register: Register) -> Option<i64> {
        let others = self.unusual.iter().flat_map(|unusual| &unusual.registers);
        let others = others.filter_map(|(register, how)| Some((*register, offset(how)?)));
        self.saved().chain(others).find(|entry| entry.0 == register).map(|entry| entry.1)
    }
}

fn offset(how: &RegisterRule<usize>) -> Option<i64> {
    match *how {
        RegisterRule::Offset(offset) => Some(offset),
        _ => None,
    }
}

fn frame_kind(row: &UnwindTableRow<usize>, origin: Origin<'_>) -> FrameKind {
    let of = |register| row.registers().find(|entry| entry.0 == register).map(|entry| &entry.1);
    let return_address = of(origin.common.return_address_register());
    if return_address == Some(&RegisterRule::Undefined) {
        return FrameKind::Outermost;
    }
    let Some(Conventions { frame_pointer, word_size, .. }) = Conventions::of(origin.machine) else {
        return FrameKind::Unknown;
    };
    let is_arm64 = origin.machine == Machine::ARM64;
    let has_frame = match *row.cfa() {
        _ if origin.common.is_signal_trampoline() => false,
        // Every Go function that takes room on the stack links its frame.
        CfaRule::RegisterAndOffset { offset, .. } if origin.is_go => {
            offset > if is_arm64 { 0 } else { word_size as i64 }
        }
        CfaRule::RegisterAndOffset { register, .. } if register == frame_pointer => true,
        // There, GCC goes on counting from the stack pointer after it has linked a frame.
        _ if is_arm64 => {
            let link = of(frame_pointer).and_then(offset).and_then(|link| link.checked_add(8));
            link.is_some() && link == return_address.and_then(offset)
        }
        // A function that realigns the stack says that the frame pointer leads to its caller's.
        _ => matches!(of(frame_pointer), Some(RegisterRule::Expression(_))),
    };
    if has_frame { FrameKind::Framed } else { FrameKind::Frameless }
}
