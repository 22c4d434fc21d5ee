//! A thread's registers and stack in a sample.

use crate::attributes::{Layout, has};
use crate::fields::{Fields, Order, Words};

const ABI_32: u64 = 1;
const ABI_64: u64 = 2;

/// The machines whose registers are known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Family {
    X86,
    Arm64,
}

impl Family {
    /// By `uname -m`.
    pub fn of_machine(name: &str) -> Option<Self> {
        match name {
            "x86_64" | "i386" | "i486" | "i586" | "i686" => Some(Self::X86),
            "aarch64" | "arm64" => Some(Self::Arm64),
            _ => None,
        }
    }

    /// By the registers that perf asks for, in a file that does not name its machine.
    pub fn of_registers(mask: u64) -> Option<Self> {
        match mask {
            0xff_0fff => Some(Self::X86),
            0x1_ffff_ffff | 0x4001_ffff_ffff => Some(Self::Arm64),
            _ => None,
        }
    }

    /// The `sample_regs_user` that unwinding needs.
    pub const fn mask(self) -> u64 {
        match self {
            Self::X86 => 0xff_01ff,
            Self::Arm64 => (1 << 33) - 1,
        }
    }
}

/// A thread's user side at a sample.
#[derive(Clone, Copy, Debug)]
pub struct UserState<'a> {
    /// Whether it runs a 32-bit program.
    pub is_narrow: bool,
    /// The top of its stack.
    pub stack: &'a [u8],
    /// Whether that fills its room, so that a larger copy could have had more.
    pub is_full: bool,
    mask: u64,
    values: Words<'a>,
}

/// The registers that unwinding starts from.
#[derive(Clone, Debug)]
pub struct Registers {
    /// The instruction pointer.
    pub pc: u64,
    /// Where the copy of the stack starts.
    pub stack_pointer: u64,
    values: [u64; 32],
    count: usize,
}

impl Registers {
    /// Those in the kernel's own `pt_regs`, and whether they are a 32-bit program's.
    pub fn saved(family: Family, words: &[u64]) -> Option<(Self, bool)> {
        const X86_NARROW_CODE: u64 = 0x23;
        // For each of perf's numbers, its position there.
        let (order, is_narrow): (&[usize], _) = match family {
            Family::X86 => (
                &[10, 5, 11, 12, 13, 14, 4, 19, 16, 9, 8, 7, 6, 3, 2, 1, 0],
                *words.get(17)? & 0xffff == X86_NARROW_CODE,
            ),
            Family::Arm64 => {
                (&std::array::from_fn::<_, 33, _>(|at| at), *words.get(33)? & 0x10 != 0)
            }
        };
        let bytes = order.iter().map(|&at| words.get(at).map(|word| word.to_ne_bytes()));
        let bytes: Vec<_> = bytes.collect::<Option<_>>()?;
        let values = Fields { rest: bytes.as_flattened(), order: Order::NATIVE }.into_words();
        let state =
            UserState { is_narrow, stack: &[], is_full: false, mask: family.mask(), values };
        Some((state.registers(family)?, is_narrow))
    }

    /// Those but the instruction pointer, in the order of their DWARF numbers.
    pub fn by_dwarf_number(&self) -> &[u64] {
        &self.values[..self.count]
    }
}

impl<'a> UserState<'a> {
    #[inline]
    pub(crate) fn take(fields: &mut Fields<'a>, layout: &Layout) -> Option<Option<Self>> {
        let mask = layout.user_registers;
        let abi = fields.optional(layout.has(has::REGS_USER), Fields::u64)?.unwrap_or(0);
        if abi > ABI_64 {
            // Registers of a later kind follow, whose size is not known.
            fields.rest = &[];
            return Some(None);
        }
        let values = fields.optional(abi != 0, |fields| fields.words(mask.count_ones().into()))?;
        let (mut stack, mut is_full) = (&[][..], false);
        if let Some(size @ 1..) = fields.optional(layout.has(has::STACK_USER), Fields::u64)? {
            let mut copy = fields.part(size)?;
            stack = copy.part(fields.u64()?)?.rest;
            is_full = copy.rest.is_empty();
        }
        Some(values.map(|values| Self { is_narrow: abi == ABI_32, stack, is_full, mask, values }))
    }

    fn register(&self, number: u32) -> Option<u64> {
        let position = (self.mask & ((1 << number) - 1)).count_ones() as usize;
        let value = self.values.get(position).filter(|_| self.mask >> number & 1 != 0)?;
        Some(if self.is_narrow { value & u64::from(u32::MAX) } else { value })
    }

    /// Its registers, if it has the two pointers.
    pub fn registers(&self, family: Family) -> Option<Registers> {
        // perf's numbers for the two pointers, and for each DWARF number.
        let (pc, stack_pointer, order): (_, _, &[u32]) = match family {
            Family::Arm64 => (32, 31, &std::array::from_fn::<_, 32, _>(|number| number as u32)),
            Family::X86 if self.is_narrow => (8, 7, &[0, 2, 3, 1, 7, 6, 4, 5]),
            Family::X86 => (8, 7, &[0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23]),
        };
        // No stack lies at 0, so a frame that depends on a register left out ends the walk.
        let value = |number: usize| order.get(number).and_then(|&own| self.register(own));
        Some(Registers {
            pc: self.register(pc)?,
            stack_pointer: self.register(stack_pointer)?,
            values: std::array::from_fn(|number| value(number).unwrap_or(0)),
            count: order.len(),
        })
    }
}
