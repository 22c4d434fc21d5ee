//! A thread's registers, as far as they are known in one of its frames.

use gimli::Register;

use crate::Machine;

/// How a machine links its frames.
#[derive(Clone, Copy, Debug)]
pub struct Conventions {
    pub stack_pointer: Register,
    pub frame_pointer: Register,
    pub program_counter: Register,
    pub word_size: u64,
}

impl Conventions {
    pub fn of(machine: Machine) -> Option<Self> {
        let (stack_pointer, frame_pointer, program_counter, word_size) = match machine {
            Machine::AMD64 => (7, 6, 16, 8),
            Machine::I386 => (4, 5, 8, 4),
            Machine::ARM64 => (31, 29, 32, 8),
            _ => return None,
        };
        Some(Self {
            stack_pointer: Register(stack_pointer),
            frame_pointer: Register(frame_pointer),
            program_counter: Register(program_counter),
            word_size,
        })
    }
}

const COUNT: usize = 33;

/// By their DWARF numbers.
#[derive(Clone, Copy, Debug)]
pub struct Registers {
    values: [u64; COUNT],
    /// A bit for each value that holds.
    known: u64,
}

impl Registers {
    pub const UNKNOWN: Self = Self { values: [0; COUNT], known: 0 };

    pub fn forget(&mut self) {
        self.known = 0;
    }

    /// Whether a walk can need this register, as it cannot those for floating point.
    pub fn has(Register(number): Register) -> bool {
        usize::from(number) < COUNT
    }

    #[inline]
    pub fn get(&self, Register(number): Register) -> Option<u64> {
        let value = *self.values.get(usize::from(number))?;
        (self.known >> number & 1 != 0).then_some(value)
    }

    #[inline]
    pub fn set(&mut self, Register(number): Register, value: Option<u64>) {
        if let Some(slot) = self.values.get_mut(usize::from(number)) {
            *slot = value.unwrap_or(0);
            self.known = self.known & !(1 << number) | u64::from(value.is_some()) << number;
        }
    }
}
