//! Finds the callers in a copy of a thread's registers and stack, without frame pointers.

mod table;

use gimli::{CfaRule, Encoding, EvaluationResult, Register, RegisterRule, UnwindExpression};
use table::Rule;
pub use table::UnwindTable;
pub(crate) use table::functions;

use crate::{ElfAddress, Machine};

const MAX_EXPRESSION_STEPS: u32 = 256;
/// Above these bits, an arm64 return address may hold a signature.
const USER_ADDRESS: u64 = (1 << 48) - 1;

/// The registers of a thread on x86 or arm64.
#[derive(Clone, Copy, Debug)]
pub struct Registers {
    machine: Machine,
    pc: u64,
    values: [Option<u64>; 32],
}

impl Registers {
    /// `values` are in the order of their DWARF numbers.
    pub fn new(machine: Machine, pc: u64, values: impl IntoIterator<Item = u64>) -> Self {
        let mut values = values.into_iter().fuse();
        Self { machine, pc, values: std::array::from_fn(|_| values.next()) }
    }

    /// The numbers of the stack pointer and the frame pointer, and the size of a word.
    fn conventions(&self) -> (usize, usize, u64) {
        match self.machine {
            Machine::ARM64 => (31, 29, 8),
            Machine::I386 => (4, 5, 4),
            _ => (7, 6, 8),
        }
    }

    fn get(&self, Register(number): Register) -> Option<u64> {
        match (self.machine, number) {
            (Machine::AMD64, 16) | (Machine::I386, 8) | (Machine::ARM64, 32) => Some(self.pc),
            _ => *self.values.get(usize::from(number))?,
        }
    }
}

struct Walk<'a> {
    registers: Registers,
    stack: &'a [u8],
    stack_start: u64,
}

/// Appends the thread's address and its callers' to `frames`, until that holds `limit`. `stack`
/// starts at the stack pointer. Returns whether the outermost frame was reached.
///
/// `locate` gives for a run-time address a position in `tables` and the ELF address; or `None`
/// inside for code without a file, and outside for an address that holds no code.
///
/// All but the first are return addresses. An instruction that a signal interrupted, and the code
/// that a handler returns to, are therefore given one byte too high.
pub fn unwind(
    registers: Registers,
    stack: &[u8],
    tables: &mut [UnwindTable],
    locate: impl Fn(u64) -> Option<Option<(usize, ElfAddress)>>,
    (frames, limit): (&mut Vec<u64>, usize),
) -> bool {
    let (stack_pointer, ..) = registers.conventions();
    let mut walk =
        Walk { registers, stack, stack_start: registers.values[stack_pointer].unwrap_or(0) };
    let (first, mut address) = (frames.len(), registers.pc);
    while frames.len() < limit {
        let place = locate(address);
        if place.is_none() && frames.len() > first {
            return false;
        }
        let found = place.flatten().and_then(|(position, address)| {
            let table = tables.get_mut(position)?;
            // In Linux's 32-bit vDSO, no rule covers the byte before the code that ends a signal.
            let rule = table.rule(address).or_else(|| {
                table
                    .rule(ElfAddress(address.0.wrapping_add(1)))
                    .filter(|rule| rule.is_signal_frame)
            });
            Some((rule?, position))
        });
        let is_signal_frame = found.as_ref().is_some_and(|(rule, _)| rule.is_signal_frame);
        frames.push(if frames.len() == first {
            address
        } else {
            address.saturating_add(1 + u64::from(is_signal_frame))
        });
        let caller = match &found {
            Some((rule, table)) => walk.by_rule(rule, &tables[*table]),
            None => walk.by_frame_pointer(),
        };
        let Some(mut caller) = caller else { return false };
        caller.pc &= USER_ADDRESS;
        let is_stuck = caller.pc == walk.registers.pc
            && caller.values[stack_pointer] <= walk.registers.values[stack_pointer];
        if caller.pc == 0 || is_stuck {
            return caller.pc == 0;
        }
        (walk.registers, address) = (caller, caller.pc - u64::from(!is_signal_frame));
    }
    false
}

impl Walk<'_> {
    fn read(&self, address: u64) -> Option<u64> {
        let (mut word, size) = ([0; 8], self.registers.conventions().2 as usize);
        let bytes =
            self.stack.get(usize::try_from(address.checked_sub(self.stack_start)?).ok()?..)?;
        word[..size].copy_from_slice(bytes.get(..size)?);
        Some(u64::from_le_bytes(word))
    }

    /// The caller's registers, with an address of 0 if there is no caller.
    fn by_rule(&self, rule: &Rule, table: &UnwindTable) -> Option<Registers> {
        let evaluate = |place: &UnwindExpression<usize>, first| {
            self.evaluate(table.expression(rule, place)?, first)
        };
        let frame = match &rule.frame {
            CfaRule::RegisterAndOffset { register, offset } => {
                self.registers.get(*register)?.wrapping_add_signed(*offset)
            }
            CfaRule::Expression(place) => evaluate(place, None)?,
        };
        let mut caller = self.registers;
        caller.values[caller.conventions().0] = Some(frame);
        let mut pc = self.registers.get(rule.return_address);
        for (register, how) in &rule.registers {
            let own = self.registers.get(*register);
            // What an epilogue has popped lies below the copy, and is back in its register.
            let saved =
                |address: u64| if address < self.stack_start { own } else { self.read(address) };
            let value = match how {
                RegisterRule::Undefined => Some(0).filter(|_| *register == rule.return_address),
                RegisterRule::SameValue => own,
                RegisterRule::Offset(offset) => saved(frame.wrapping_add_signed(*offset)),
                RegisterRule::ValOffset(offset) => Some(frame.wrapping_add_signed(*offset)),
                RegisterRule::Register(other) => self.registers.get(*other),
                RegisterRule::Expression(place) => evaluate(place, Some(frame)).and_then(saved),
                RegisterRule::ValExpression(place) => evaluate(place, Some(frame)),
                _ => None,
            };
            caller
                .values
                .get_mut(usize::from(register.0))
                .into_iter()
                .for_each(|slot| *slot = value);
            pc = if *register == rule.return_address { value } else { pc };
        }
        Some(Registers { pc: pc?, ..caller })
    }

    fn by_frame_pointer(&self) -> Option<Registers> {
        let (stack_pointer, frame_pointer, word) = self.registers.conventions();
        let frame = self.registers.values[frame_pointer]?;
        let mut caller = Registers { pc: 0, values: [None; 32], ..self.registers };
        if frame != 0 {
            (caller.values[frame_pointer], caller.pc) =
                (Some(self.read(frame)?), self.read(frame + word)?);
            caller.values[stack_pointer] = Some(frame + 2 * word);
        }
        // In the innermost frame a zero is no sign of the outermost.
        (frame != 0 || self.registers.values[stack_pointer] != Some(self.stack_start))
            .then_some(caller)
    }

    fn evaluate(&self, code: table::Reader<'_>, first: Option<u64>) -> Option<u64> {
        let encoding = Encoding {
            address_size: self.registers.conventions().2 as u8,
            format: gimli::Format::Dwarf32,
            version: 4,
        };
        let mut evaluation = gimli::Expression(code).evaluation(encoding);
        evaluation.set_max_iterations(MAX_EXPRESSION_STEPS);
        first.into_iter().for_each(|first| evaluation.set_initial_value(first));
        let mut need = evaluation.evaluate();
        loop {
            need = match need.ok()? {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresMemory { address, .. } => {
                    evaluation.resume_with_memory(gimli::Value::Generic(self.read(address)?))
                }
                EvaluationResult::RequiresRegister { register, .. } => evaluation
                    .resume_with_register(gimli::Value::Generic(self.registers.get(register)?)),
                _ => return None,
            };
        }
        match evaluation.as_result().first()?.location {
            gimli::Location::Address { address } => Some(address),
            _ => None,
        }
    }
}
