//! Finds the callers in a copy of a thread's registers and stack.
//!
//! Each frame is left by its file's unwind table. Frame pointers serve where there is no table, in
//! Go code, and past the end of the copy, where the kernel has followed them for us.

use gimli::{Encoding, EvaluationResult, Register, RegisterRule, UnwindExpression};

use super::registers::{Conventions, Registers};
use super::rule::{Rule, Unusual};
use super::table::{Reader, UnwindTable};
use super::{Call, FrameKind, Rules};
use crate::{ElfAddress, ElfFile, Machine};

/// A stack that goes on beyond so many frames is taken for a loop.
const MAX_STEPS: usize = 1 << 14;
/// The most that Linux copies of a stack.
const LARGEST_COPY: u64 = 63 << 10;
const MAX_EXPRESSION_STEPS: u32 = 256;
/// Above these bits, an arm64 return address may hold a signature.
const ARM64_ADDRESS: u64 = (1 << 48) - 1;

/// A thread's user side at one moment.
pub struct Thread<'a, M> {
    /// Its instruction set.
    pub machine: Machine,
    /// Its instruction pointer.
    pub pc: u64,
    /// Its other registers, in the order of their DWARF numbers.
    pub registers: &'a [u64],
    /// Gives what was copied of its stack from an address on.
    pub memory: M,
    /// The return addresses that the kernel found by frame pointers, innermost first.
    pub chain: &'a [u64],
    /// Whether that chain ended before the kernel's limit on its length.
    pub has_whole_chain: bool,
}

/// What lies at a run-time address.
#[derive(Clone, Copy, Debug)]
pub enum Located<'a> {
    /// No code.
    Unmapped,
    /// Code that a program generated, or whose file cannot be read.
    Opaque,
    /// A file, its rules, and the address in it.
    InFile(&'a ElfFile, &'a Rules, ElfAddress),
}

/// One entry of an unwound stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// An instruction that was about to run, or the first of a caller that left no return address.
    At(u64),
    /// A return address.
    Return(u64),
    /// Callers are missing here.
    Gap,
}

impl Step {
    /// A return address that stands for it, unless it is a gap.
    pub fn return_address(self, machine: Machine) -> Option<u64> {
        // A reader steps back from every caller's address, and on Arm first clears its low bit.
        let step_back = if matches!(machine, Machine::ARM | Machine::ARM64) { 2 } else { 1 };
        match self {
            Self::Return(address) => Some(address),
            Self::At(address) => Some(address.wrapping_add(step_back)),
            Self::Gap => None,
        }
    }
}

/// Why a walk stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// It reached the first function of the thread.
    Whole,
    /// It needed more of the stack than was copied.
    CopyEnded,
    /// Neither a table nor a frame pointer led on.
    Lost,
}

/// Appends the thread's address and its callers to `steps`.
pub fn unwind<'a, 'f, M: Fn(u64) -> &'a [u8]>(
    thread: &Thread<'a, M>,
    locate: impl Fn(u64) -> Located<'f>,
    steps: &mut Vec<Step>,
) -> Ending {
    steps.push(Step::At(thread.pc));
    let Some(conventions) = Conventions::of(thread.machine) else { return Ending::Lost };
    let mut registers = Registers::UNKNOWN;
    for (&value, number) in thread.registers.iter().zip(0..) {
        registers.set(Register(number), Some(value));
    }
    registers.set(conventions.program_counter, Some(thread.pc));
    let mut walk = Walk {
        thread,
        conventions,
        locate,
        first: registers,
        registers,
        pc: thread.pc,
        is_return: false,
        link: None,
        steps,
    };
    let mut code = (walk.locate)(thread.pc);
    for _ in 0..MAX_STEPS {
        code = match walk.leave(code) {
            Ok(caller) => caller,
            Err(ending) => return ending,
        };
    }
    Ending::Lost
}

struct Walk<'t, 'a, M, L> {
    thread: &'t Thread<'a, M>,
    conventions: Conventions,
    locate: L,
    /// The registers at the sample.
    first: Registers,
    /// Those of the current frame.
    registers: Registers,
    pc: u64,
    is_return: bool,
    /// Past the end of the copy: the position in the kernel's chain of the next return address.
    link: Option<usize>,
    steps: &'t mut Vec<Step>,
}

impl<'a, 'f, M: Fn(u64) -> &'a [u8], L: Fn(u64) -> Located<'f>> Walk<'_, 'a, M, L> {
    /// Moves from the current frame, which is in `code`, to its caller. Returns where that is.
    fn leave(&mut self, code: Located<'f>) -> Result<Located<'f>, Ending> {
        let (file, rules, address) = match code {
            Located::Unmapped => return Err(Ending::Lost),
            // No larger copy would make generated code keep a frame pointer.
            Located::Opaque => return self.by_frame_pointer(false).or(Err(Ending::Lost)),
            Located::InFile(file, rules, address) => (file, rules, address),
        };
        let table = rules.table(file);
        let Some(rule) = rules.at(file, address) else {
            return self.leave_without_table(table.is_go());
        };
        let rule = &*rule;
        if rule.kind == FrameKind::Outermost {
            return Err(Ending::Whole);
        }
        if rule.is_go {
            return self.leave_go(rule, file, table);
        }
        if rule.is_signal_frame() && self.is_return {
            // No call precedes the address to which a handler returns.
            self.steps.pop();
            self.steps.push(Step::At(self.pc));
        }
        let before = (self.pc, self.stack_pointer());
        match self.by_rule(rule, file, table) {
            Ok(0) => Err(Ending::Whole),
            Ok(pc) if pc == before.0 && self.stack_pointer() <= before.1 => Err(Ending::Lost),
            Ok(pc) => self.enter(pc, !rule.is_signal_frame()),
            Err(ending) if rule.kind != FrameKind::Framed => Err(ending),
            Err(ending) => self.by_frame_pointer(false).or(Err(ending)),
        }
    }

    fn leave_without_table(&mut self, is_go: bool) -> Result<Located<'f>, Ending> {
        // A return address on top of the stack shows that the function has made no frame.
        let top = self.stack_pointer().filter(|_| !self.is_return).and_then(|top| self.read(top));
        let call = top.and_then(|word| self.call_before(word));
        let skips_caller = self.thread.machine != Machine::ARM64
            && matches!(call, Some((Call::Direct(_) | Call::Indirect, _)));
        let skipped_at = self.steps.len();
        let code = self.by_frame_pointer(is_go)?;
        if skips_caller {
            self.steps.insert(skipped_at, Step::Gap);
        }
        Ok(code)
    }

    /// Go links every frame that takes room, also across its switches of stacks.
    fn leave_go(
        &mut self,
        rule: &Rule,
        file: &ElfFile,
        table: &UnwindTable,
    ) -> Result<Located<'f>, Ending> {
        if rule.kind == FrameKind::Framed {
            return self.by_frame_pointer(true);
        }
        if !self.is_return {
            let registers = self.registers;
            // After a switch of stacks, the word on top is that of another function.
            let is_own = |walk: &Self, pc| match walk.call_before(pc) {
                Some((Call::Direct(target), bias)) => {
                    table.function_at(ElfAddress(walk.pc.wrapping_sub(bias))) == Some(target)
                }
                call => matches!(call, Some((Call::Indirect, _))),
            };
            match self.by_rule(rule, file, table) {
                Ok(pc) if is_own(self, pc) => return self.enter(pc, true),
                _ => self.registers = registers,
            }
        }
        // The frame pointer is still the caller's, so the next address lies in the caller's caller.
        let skipped_at = self.steps.len();
        let code = self.by_frame_pointer(true)?;
        let skipped = match self.call_before(self.pc) {
            Some((Call::Direct(target), bias)) => Step::At(target.0.wrapping_add(bias)),
            _ => Step::Gap,
        };
        self.steps.insert(skipped_at, skipped);
        Ok(code)
    }

    /// Makes the frame at `pc` the current one.
    fn enter(&mut self, pc: u64, is_return: bool) -> Result<Located<'f>, Ending> {
        let code = (self.locate)(pc.wrapping_sub(is_return.into()));
        if matches!(code, Located::Unmapped) {
            return Err(Ending::Lost);
        }
        self.steps.push(if is_return { Step::Return(pc) } else { Step::At(pc) });
        self.registers.set(self.conventions.program_counter, Some(pc));
        self.pc = pc;
        self.is_return = is_return;
        Ok(code)
    }

    /// The call before a run-time address, and what to add to its file's addresses.
    fn call_before(&self, pc: u64) -> Option<(Call, u64)> {
        let Located::InFile(file, rules, inside) = (self.locate)(pc.checked_sub(1)?) else {
            return None;
        };
        let address = ElfAddress(inside.0.wrapping_add(1));
        let call = rules.table(file).call_before(file, address)?;
        Some((call, pc.wrapping_sub(address.0)))
    }

    fn stack_pointer(&self) -> Option<u64> {
        self.registers.get(self.conventions.stack_pointer)
    }

    #[inline]
    fn read(&self, address: u64) -> Option<u64> {
        let bytes = (self.thread.memory)(address);
        if self.conventions.word_size == 4 {
            bytes.first_chunk().map(|&word| u32::from_le_bytes(word).into())
        } else {
            bytes.first_chunk().map(|&word| u64::from_le_bytes(word))
        }
    }

    fn without_signature(&self, address: u64) -> u64 {
        if self.thread.machine == Machine::ARM64 { address & ARM64_ADDRESS } else { address }
    }

    /// Restores the caller's registers, and returns its address. On failure they are unchanged.
    fn by_rule(&mut self, rule: &Rule, file: &ElfFile, table: &UnwindTable) -> Result<u64, Ending> {
        if self.link.is_some() {
            return Err(Ending::CopyEnded);
        }
        if let Some(unusual) = &rule.unusual {
            return self.by_unusual_rule(rule, unusual, file, table);
        }
        let frame = self.frame_address(rule).ok_or(Ending::Lost)?;
        let pc = match rule.offset_of(rule.return_address()) {
            Some(offset) => self.saved(rule.return_address(), frame.wrapping_add_signed(offset)),
            None => self.registers.get(rule.return_address()),
        };
        let pc = pc.ok_or(Ending::CopyEnded)?;
        for (register, offset) in rule.saved() {
            self.registers.set(register, self.saved(register, frame.wrapping_add_signed(offset)));
        }
        self.registers.set(self.conventions.stack_pointer, Some(frame));
        Ok(self.without_signature(pc))
    }

    #[cold]
    fn by_unusual_rule(
        &mut self,
        rule: &Rule,
        unusual: &Unusual,
        file: &ElfFile,
        table: &UnwindTable,
    ) -> Result<u64, Ending> {
        let evaluate = |place: &UnwindExpression<usize>, first| {
            self.evaluate(table.expression(file, unusual, place)?, first)
        };
        let frame = match &unusual.frame {
            Some(place) => evaluate(place, None).ok_or(Ending::CopyEnded)?,
            None => self.frame_address(rule).ok_or(Ending::Lost)?,
        };
        let mut caller = self.registers;
        caller.set(self.conventions.stack_pointer, Some(frame));
        let usual = rule.saved().map(|(register, offset)| (register, RegisterRule::Offset(offset)));
        for (register, how) in usual.chain(unusual.registers.iter().cloned()) {
            let saved = |address| self.saved(register, address);
            let value = match how {
                RegisterRule::Offset(offset) => saved(frame.wrapping_add_signed(offset)),
                RegisterRule::SameValue => self.registers.get(register),
                RegisterRule::ValOffset(offset) => Some(frame.wrapping_add_signed(offset)),
                RegisterRule::Register(other) => self.registers.get(other),
                RegisterRule::Expression(place) => evaluate(&place, Some(frame)).and_then(saved),
                RegisterRule::ValExpression(place) => evaluate(&place, Some(frame)),
                _ => None,
            };
            caller.set(register, value);
        }
        let pc = caller.get(rule.return_address()).ok_or(Ending::CopyEnded)?;
        self.registers = caller;
        Ok(self.without_signature(pc))
    }

    /// The caller's value of a register that was saved at `address`.
    #[inline]
    fn saved(&self, register: Register, address: u64) -> Option<u64> {
        self.read(address).or_else(|| {
            // What an epilogue has popped lies below the copy, and is back in its register.
            let is_popped = address < self.first.get(self.conventions.stack_pointer)?;
            self.registers
                .get(register)
                .filter(|_| is_popped && register != self.conventions.program_counter)
        })
    }

    #[inline]
    fn frame_address(&self, rule: &Rule) -> Option<u64> {
        let (register, offset) = rule.frame();
        let by_base = self.registers.get(register).map(|base| base.wrapping_add_signed(offset));
        by_base.or_else(|| self.frame_from_link(rule))
    }

    /// The canonical frame address by the frame pointer, for want of the stack pointer.
    fn frame_from_link(&self, rule: &Rule) -> Option<u64> {
        let frame_pointer = self.conventions.frame_pointer;
        let offset = rule.offset_of(frame_pointer).filter(|_| rule.kind == FrameKind::Framed)?;
        Some(self.registers.get(frame_pointer)?.wrapping_sub(offset.cast_unsigned()))
    }

    fn by_frame_pointer(&mut self, is_go: bool) -> Result<Located<'f>, Ending> {
        let Conventions { stack_pointer, frame_pointer, word_size, .. } = self.conventions;
        // The caller's frame pointer and stack pointer.
        let (mut caller_frame, mut caller_top) = (None, None);
        let mut pc = None;
        if self.link.is_none() {
            let frame = self.registers.get(frame_pointer).ok_or(Ending::Lost)?;
            if frame == 0 {
                // Other code may keep anything in the frame pointer, and that includes zero.
                return Err(if is_go { Ending::Whole } else { Ending::Lost });
            }
            if !is_go && self.stack_pointer().is_some_and(|top| frame < top) {
                return Err(Ending::Lost);
            }
            caller_frame = self.read(frame);
            pc = self.read(frame.wrapping_add(word_size)).filter(|_| caller_frame.is_some());
            if pc.is_none() {
                let top = self.first.get(stack_pointer).unwrap_or(0);
                let could_be_copied = is_go && frame.wrapping_sub(top) < LARGEST_COPY;
                let lost = if could_be_copied { Ending::CopyEnded } else { Ending::Lost };
                self.link = Some(self.position_in_chain(frame).ok_or(lost)?);
            }
            // On arm64 a function's variables may lie above its link.
            if self.thread.machine != Machine::ARM64 {
                caller_top = Some(frame.wrapping_add(2 * word_size));
            }
        }
        if let Some(link) = &mut self.link {
            pc = self.thread.chain.get(*link).copied();
            *link += 1;
        }
        // Only Go's chains can be trusted to end for no other reason than that the stack does.
        let is_end = is_go && self.thread.has_whole_chain;
        let pc = pc.ok_or(if is_end { Ending::Whole } else { Ending::CopyEnded })?;
        let pc = self.without_signature(pc);
        // Go makes up return addresses, for a goroutine's start and for preemption.
        if !is_go && matches!(self.call_before(pc), Some((Call::Absent, _))) {
            return Err(Ending::Lost);
        }
        self.registers.forget();
        self.registers.set(frame_pointer, caller_frame);
        self.registers.set(stack_pointer, caller_top);
        self.enter(pc, true)
    }

    /// Which of the kernel's return addresses it took from the link at `frame`, if it came there.
    fn position_in_chain(&self, frame: u64) -> Option<usize> {
        let first = self.first.get(self.conventions.frame_pointer);
        let links = std::iter::successors(first, |&link| self.read(link));
        links.take(self.thread.chain.len() + 1).position(|link| link == frame)
    }

    fn evaluate(&self, code: Reader<'_>, first: Option<u64>) -> Option<u64> {
        let encoding = Encoding {
            address_size: self.conventions.word_size as u8,
            format: gimli::Format::Dwarf32,
            version: 4,
        };
        let mut evaluation = gimli::Expression(code).evaluation(encoding);
        evaluation.set_max_iterations(MAX_EXPRESSION_STEPS);
        if let Some(first) = first {
            evaluation.set_initial_value(first);
        }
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
