//! Runs one arm64 instruction on symbols. It knows the few that a lookup in a table needs.

use super::dtv::{Flow, State, Term, Value};

/// The stack pointer in addresses and in additions of constants, and zero elsewhere.
const LAST: usize = 31;

#[derive(Clone, Copy)]
struct Word(u32);

impl Word {
    fn is(self, mask: u32, pattern: u32) -> bool {
        self.0 & mask == pattern
    }

    fn bits(self, low: u32, count: u32) -> i64 {
        (self.0 >> low & ((1 << count) - 1)).into()
    }

    fn signed(self, low: u32, count: u32) -> i64 {
        self.bits(low, count) << (64 - count) >> (64 - count)
    }

    /// The registers at bits 0, 5, 10 and 16.
    fn registers(self) -> [usize; 4] {
        [0, 5, 10, 16].map(|low| self.bits(low, 5) as usize)
    }
}

/// `None` ends the path.
pub fn step(state: &mut State, code: &[u8]) -> Option<Flow> {
    let (word, pc) = (Word(u32::from_le_bytes(*code.first_chunk()?)), state.pc);
    state.pc = pc.wrapping_add(4);
    let target = |low, count| pc.wrapping_add_signed(4 * word.signed(low, count));
    Some(match () {
        _ if word.is(0xfc00_0000, 0x1400_0000) => Flow::Jump(target(0, 26)),
        _ if word.is(0xfc00_0000, 0x9400_0000) => Flow::Call(target(0, 26)),
        _ if word.is(0xff00_0000, 0x5400_0000) || word.is(0x7e00_0000, 0x3400_0000) => {
            Flow::Either(target(5, 19))
        }
        _ if word.is(0x7e00_0000, 0x3600_0000) => Flow::Either(target(5, 14)),
        _ if word.is(0xffff_f000, 0xd65f_0000) => Flow::Return,
        // Hints, which include landing pads and pointer authentication, and barriers.
        _ if word.is(0xffff_e01f, 0xd503_201f) => Flow::Next,
        _ if word.is(0x0e00_0000, 0x0800_0000) => transfer(state, word).map(|()| Flow::Next)?,
        _ => compute(state, word).map(|()| Flow::Next)?,
    })
}

fn read(state: &State, register: usize) -> Option<Value> {
    if register == LAST { Some(Value::number(0)) } else { state.registers[register].clone() }
}

fn write(state: &mut State, register: usize, value: Option<Value>, is_wide: bool) {
    if register != LAST {
        state.registers[register] = if is_wide { value } else { state.narrowed(value) };
    }
}

fn compute(state: &mut State, word: Word) -> Option<()> {
    let ([result, first, _, second], is_wide) = (word.registers(), word.bits(31, 1) == 1);
    let (sign, shift) = (1 - 2 * word.bits(30, 1), word.bits(10, 6));
    let value = match () {
        _ if word.is(0xffff_ffe0, 0xd53b_d040) => Some(Value::of(Term::ThreadPointer)),
        // ADD and SUB of a constant.
        _ if word.is(0x1f80_0000, 0x1100_0000) => {
            let sum = state.registers[first]
                .clone()
                .map(|value| value.offset((sign * word.bits(10, 12)) << (12 * word.bits(22, 1))));
            if result == LAST && word.bits(29, 1) == 0 {
                state.registers[LAST] = sum.clone();
            }
            sum
        }
        // ADD and SUB of a register: shifted left, or extended from 32 bits.
        _ if word.is(0x1fe0_0000, 0x0b00_0000) => {
            read(state, first).zip(read(state, second)).map(|(a, b)| a.plus(b.times(sign << shift)))
        }
        _ if word.is(0x1fe0_6000, 0x0b20_4000) && result != LAST => state.registers[first]
            .clone()
            .zip(state.narrowed(read(state, second)))
            .map(|(a, b)| a.plus(b.times(sign << (shift & 7)))),
        // MOV.
        _ if word.is(0x7fe0_ffe0, 0x2a00_03e0) => read(state, second),
        // LSL, SXTW, SBFIZ and UBFIZ, which leave a small number whole.
        _ if word.is(0xbfc0_0000, 0x9340_0000)
            && shift >= 31
            && (word.bits(16, 6) == 0 || shift < word.bits(16, 6)) =>
        {
            state
                .narrowed(read(state, first))
                .map(|value| value.times(1 << (-word.bits(16, 6) & 63)))
        }
        // Conditional comparisons have flags where others have their result.
        _ if word.is(0x1fe0_0000, 0x1a40_0000) => return Some(()),
        // All other arithmetic writes only that register.
        _ if word.is(0x1c00_0000, 0x1000_0000) || word.is(0x0e00_0000, 0x0a00_0000) => None,
        _ => return None,
    };
    write(state, result, value, is_wide);
    Some(())
}

/// Loads and stores of general registers.
fn transfer(state: &mut State, word: Word) -> Option<()> {
    let [first, base, second, index] = word.registers();
    let (size, is_pair) = (word.bits(30, 2), word.is(0xfe00_0000, 0xa800_0000));
    let constant = |number| Some(Value::number(number));
    // With mode 1 the base moves after the access, with 3 before it.
    let (offset, mode) = match () {
        _ if is_pair => (constant(8 * word.signed(15, 7)), word.bits(23, 2)),
        _ if size < 2 || word.is(0xc0c0_0000, 0xc080_0000) => return None,
        _ if word.is(0x3fff_fc00, 0x08df_fc00) => (constant(0), 0),
        _ if word.is(0x3f00_0000, 0x3900_0000) => (constant(word.bits(10, 12) << size), 0),
        _ if word.is(0x3f20_0000, 0x3800_0000) => (constant(word.signed(12, 9)), word.bits(10, 2)),
        _ if word.is(0x3f20_0c00, 0x3820_0800) => {
            let index = if word.bits(13, 1) == 1 {
                read(state, index)
            } else {
                state.narrowed(read(state, index))
            };
            (index.map(|index| index.times(1 << (size * word.bits(12, 1)))), 0)
        }
        _ => return None,
    };
    let moved = state.registers[base].clone().zip(offset).map(|(base, offset)| base.plus(offset));
    let address = if mode == 1 { state.registers[base].clone() } else { moved.clone() };
    if mode & 1 == 1 {
        state.registers[base] = moved;
    }
    let (is_load, is_wide) =
        (word.bits(22, if is_pair { 1 } else { 2 }) != 0, is_pair || size == 3);
    for (register, offset) in [(first, 0), (second, 8)].into_iter().take(1 + usize::from(is_pair)) {
        let address = address.clone().map(|address| address.offset(offset));
        match is_load {
            true => write(state, register, state.load(address), is_wide),
            false => state.store(address, read(state, register)),
        }
    }
    Some(())
}
