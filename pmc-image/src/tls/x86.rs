//! Runs one x86 instruction on symbols.

use iced_x86::{
    Decoder, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register,
};

use super::dtv::{Flow, State, Term, Value};

const STACK_POINTER: usize = 4;

struct Step<'a> {
    state: &'a mut State,
    instruction: Instruction,
    word: i64,
}

/// `None` ends the path.
pub fn step(state: &mut State, code: &[u8], word: i64) -> Option<Flow> {
    let instruction = Decoder::with_ip(8 * word as u32, code, state.pc, 0).decode();
    state.pc = instruction.next_ip();
    let mut step = Step { state, instruction, word };
    let target = instruction.near_branch_target();
    Some(match instruction.flow_control() {
        FlowControl::Next => {
            step.compute();
            Flow::Next
        }
        FlowControl::UnconditionalBranch => Flow::Jump(target),
        FlowControl::ConditionalBranch => Flow::Either(target),
        // i386 code calls the next instruction to learn its own address.
        FlowControl::Call => {
            step.push(None);
            if target == instruction.next_ip() { Flow::Next } else { Flow::Call(target) }
        }
        FlowControl::Return => {
            step.pop();
            Flow::Return
        }
        _ => return None,
    })
}

fn number(register: Register) -> Option<usize> {
    register.is_gpr().then(|| register.full_register().number())
}

impl Step<'_> {
    fn register(&self, register: Register) -> Option<Value> {
        match register {
            Register::None => Some(Value::number(0)),
            _ => self.sized(self.state.registers[number(register)?].clone(), register.size()),
        }
    }

    fn sized(&self, value: Option<Value>, size: usize) -> Option<Value> {
        match size {
            _ if size as i64 == self.word => value,
            4 => self.state.narrowed(value),
            _ => None,
        }
    }

    fn address(&self) -> Option<Value> {
        let instruction = &self.instruction;
        let displacement = if self.word == 4 {
            instruction.memory_displacement32().cast_signed().into()
        } else {
            instruction.memory_displacement64().cast_signed()
        };
        let index = self
            .register(instruction.memory_index())?
            .times(instruction.memory_index_scale().into());
        let address = self.register(instruction.memory_base())?.plus(index).offset(displacement);
        match instruction.segment_prefix() {
            segment if segment == if self.word == 4 { Register::GS } else { Register::FS } => {
                Some(address.plus(Value::of(Term::ThreadPointer)))
            }
            Register::FS | Register::GS => None,
            _ => Some(address),
        }
    }

    fn read(&self, operand: u32) -> Option<Value> {
        match self.instruction.op_kind(operand) {
            OpKind::Register => self.register(self.instruction.op_register(operand)),
            OpKind::Memory => {
                // The ABI has the thread's first word point to itself.
                let (address, own) = (self.address(), Some(Value::of(Term::ThreadPointer)));
                self.sized(
                    if address == own { own } else { self.state.load(address) },
                    self.instruction.memory_size().size(),
                )
            }
            OpKind::Immediate32 | OpKind::Immediate8to32 => {
                Some(Value::number((self.instruction.immediate(operand) as i32).into()))
            }
            _ => self
                .instruction
                .try_immediate(operand)
                .ok()
                .map(|number| Value::number(number.cast_signed())),
        }
    }

    fn write(&mut self, value: Option<Value>) {
        let register = self.instruction.op0_register();
        match number(register) {
            Some(index) => self.state.registers[index] = self.sized(value, register.size()),
            None if self.instruction.op0_kind() == OpKind::Memory => {
                self.state.store(self.address(), value)
            }
            None => {}
        }
    }

    fn push(&mut self, value: Option<Value>) {
        let top = self.state.registers[STACK_POINTER].take().map(|top| top.offset(-self.word));
        self.state.store(top.clone(), value);
        self.state.registers[STACK_POINTER] = top;
    }

    fn pop(&mut self) -> Option<Value> {
        let top = self.state.registers[STACK_POINTER].take();
        self.state.registers[STACK_POINTER] = top.clone().map(|top| top.offset(self.word));
        self.state.load(top)
    }

    fn compute(&mut self) {
        let sum = |sign| Some(self.read(0)?.plus(self.read(1)?.times(sign)));
        let value = match self.instruction.mnemonic() {
            Mnemonic::Mov | Mnemonic::Movsxd => self.read(1),
            Mnemonic::Lea => self.address(),
            Mnemonic::Add => sum(1),
            Mnemonic::Sub => sum(-1),
            Mnemonic::Inc => self.read(0).map(|value| value.offset(1)),
            Mnemonic::Shl if self.instruction.op1_kind() == OpKind::Immediate8 => {
                self.read(0).map(|value| value.times(1 << (self.instruction.immediate8() & 63)))
            }
            Mnemonic::Push => return self.push(self.read(0)),
            Mnemonic::Pop => self.pop(),
            _ => return self.forget_results(),
        };
        self.write(value);
    }

    fn forget_results(&mut self) {
        let writes = |access| {
            !matches!(
                access,
                OpAccess::None | OpAccess::Read | OpAccess::CondRead | OpAccess::NoMemAccess
            )
        };
        let mut factory = InstructionInfoFactory::new();
        let info = factory.info(&self.instruction);
        if info.used_memory().iter().any(|memory| writes(memory.access())) {
            self.state.store(self.address(), None);
        }
        for index in info
            .used_registers()
            .iter()
            .filter(|used| writes(used.access()))
            .filter_map(|used| number(used.register()))
        {
            self.state.registers[index] = None;
        }
    }
}
