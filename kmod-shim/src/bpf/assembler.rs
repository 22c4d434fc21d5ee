//! Writes eBPF instructions, so that users need no compiler.

use super::Map;

/// `R0` takes results, `R1` to `R5` arguments, `R6` to `R9` survive calls, and `Frame` is the stack's top.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Register {
    R0,
    R1,
    R2,
    R3,
    R4,
    R5,
    R6,
    R7,
    R8,
    R9,
    Frame,
}

/// The second operand of an instruction.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Operand {
    Register(Register),
    Number(i32),
}

impl From<Register> for Operand {
    fn from(register: Register) -> Self {
        Self::Register(register)
    }
}

impl From<i32> for Operand {
    fn from(number: i32) -> Self {
        Self::Number(number)
    }
}

/// Arithmetic on 64 bits.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Operation {
    Add = 0x07,
    Subtract = 0x17,
    Multiply = 0x27,
    Or = 0x47,
    And = 0x57,
    ShiftLeft = 0x67,
    ShiftRight = 0x77,
    Modulo = 0x97,
    Move = 0xb7,
    /// Keeps only the low 32 bits.
    MoveLow = 0xb4,
}

/// Comparisons, which are unsigned unless they say otherwise.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Test {
    Equal = 0x15,
    Above = 0x25,
    Unequal = 0x55,
    AtMost = 0xb5,
    SignedAtMost = 0xd5,
}

/// The kernel's functions.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
#[allow(missing_docs, reason = "bpf-helpers(7) describes them")]
pub enum Helper {
    MapLookup = 1,
    Time = 5,
    Random = 7,
    CurrentIds = 14,
    CurrentName = 16,
    Output = 25,
    CurrentTask = 35,
    ReadUser = 112,
    ReadKernel = 113,
    CurrentIdsInNamespace = 120,
    Write = 127,
    TaskStack = 141,
    TaskStorage = 156,
    CurrentTypedTask = 158,
    TaskRegisters = 175,
}

/// A place to jump to.
#[derive(Clone, Copy, Debug)]
pub struct Label(usize);

/// A program that is being written, for a little-endian machine.
#[derive(Debug, Default)]
pub struct Assembler {
    code: Vec<u64>,
    places: Vec<usize>,
    jumps: Vec<(usize, Label)>,
}

fn size_bits(size: i16) -> u8 {
    match size {
        1 => 0x10,
        2 => 0x08,
        4 => 0x00,
        _ => 0x18,
    }
}

impl Assembler {
    fn emit(
        &mut self,
        code: u8,
        target: Register,
        source: u8,
        offset: i16,
        number: i32,
    ) -> &mut Self {
        let fields = u64::from(code) | (target as u64) << 8 | u64::from(source) << 12;
        self.code.push(
            fields
                | u64::from(offset.cast_unsigned()) << 16
                | u64::from(number.cast_unsigned()) << 32,
        );
        self
    }

    fn with_operand(&mut self, code: u8, target: Register, operand: Operand) -> &mut Self {
        match operand {
            Operand::Register(source) => self.emit(code | 8, target, source as u8, 0, 0),
            Operand::Number(number) => self.emit(code, target, 0, 0, number),
        }
    }

    /// `target = target OPERATION operand`.
    pub fn apply(
        &mut self,
        operation: Operation,
        target: Register,
        operand: impl Into<Operand>,
    ) -> &mut Self {
        self.with_operand(operation as u8, target, operand.into())
    }

    /// `target = operand`.
    pub fn set(&mut self, target: Register, operand: impl Into<Operand>) -> &mut Self {
        self.apply(Operation::Move, target, operand)
    }

    /// `target = base + offset`.
    pub fn address(&mut self, target: Register, (base, offset): (Register, i16)) -> &mut Self {
        self.set(target, base).apply(Operation::Add, target, i32::from(offset))
    }

    /// `target = number`, of all 64 bits.
    pub fn set_wide(&mut self, target: Register, number: u64) -> &mut Self {
        self.emit(0x18, target, 0, 0, number as i32).emit(
            0,
            Register::R0,
            0,
            0,
            (number >> 32) as i32,
        )
    }

    /// `target = map`.
    pub fn set_map(&mut self, target: Register, map: &Map) -> &mut Self {
        self.emit(0x18, target, 1, 0, map.descriptor().cast_signed()).emit(0, Register::R0, 0, 0, 0)
    }

    /// Loads `size` bytes.
    pub fn load(
        &mut self,
        size: i16,
        target: Register,
        (base, offset): (Register, i16),
    ) -> &mut Self {
        self.emit(0x61 | size_bits(size), target, base as u8, offset, 0)
    }

    /// Stores `size` bytes.
    pub fn store(
        &mut self,
        size: i16,
        (base, offset): (Register, i16),
        value: impl Into<Operand>,
    ) -> &mut Self {
        match value.into() {
            Operand::Register(source) => {
                self.emit(0x63 | size_bits(size), base, source as u8, offset, 0)
            }
            Operand::Number(number) => self.emit(0x62 | size_bits(size), base, 0, offset, number),
        }
    }

    /// Calls the kernel.
    pub fn call(&mut self, helper: Helper) -> &mut Self {
        self.emit(0x85, Register::R0, 0, 0, helper as i32)
    }

    /// A label that is yet to be placed.
    pub fn label(&mut self) -> Label {
        self.places.push(0);
        Label(self.places.len() - 1)
    }

    /// Puts `label` before the next instruction.
    pub fn place(&mut self, label: Label) -> &mut Self {
        self.places[label.0] = self.code.len();
        self
    }

    /// Goes on at `label` if `register TEST operand`.
    pub fn jump_if(
        &mut self,
        register: Register,
        test: Test,
        operand: impl Into<Operand>,
        label: Label,
    ) -> &mut Self {
        self.jumps.push((self.code.len(), label));
        self.with_operand(test as u8, register, operand.into())
    }

    /// Goes on at `label`.
    pub fn jump(&mut self, label: Label) -> &mut Self {
        self.jumps.push((self.code.len(), label));
        self.emit(0x05, Register::R0, 0, 0, 0)
    }

    /// Ends the program with `result`.
    pub fn exit(&mut self, result: i32) -> &mut Self {
        self.set(Register::R0, result).emit(0x95, Register::R0, 0, 0, 0)
    }

    pub(super) fn finish(mut self) -> Vec<u64> {
        for (at, label) in self.jumps {
            self.code[at] |= u64::from(self.places[label.0].wrapping_sub(at + 1) as u16) << 16;
        }
        self.code
    }
}
