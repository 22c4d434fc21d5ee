//! Derives the layout of the dynamic thread vector by running `__tls_get_addr` on symbols.
//!
//! Each path through it is followed. One that returns `[[TP + a] + b * module + c] + offset` gives
//! the layout; any other result, as from its slow paths, gives nothing.

use std::collections::BTreeMap;

use super::{arm64, x86};
use crate::{ElfAddress, ElfFile, Machine};

const MAX_STEPS_OF_PATH: usize = 200;
const MAX_STEPS: usize = 20_000;
/// Keeps a loop of loads from nesting without end.
const MAX_SIZE: usize = 12;

/// A module's block is at `[[TP + pointer_offset] + entry_size * module + first_offset]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DtvLayout {
    /// From the thread pointer to the vector's address.
    pub pointer_offset: i32,
    /// The bytes for each module.
    pub entry_size: i32,
    /// From the vector's address to the entry that module 0 would have.
    pub first_offset: i32,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Term {
    ThreadPointer,
    Argument,
    Stack,
    Load(Value),
}

/// A constant plus multiples of terms.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Value(i64, BTreeMap<Term, i64>);

impl Value {
    pub fn number(number: i64) -> Self {
        Self(number, BTreeMap::new())
    }

    pub fn of(term: Term) -> Self {
        Self(0, [(term, 1)].into())
    }

    pub fn plus(mut self, other: Self) -> Self {
        for (term, factor) in other.1 {
            let sum = self.1.entry(term).or_default();
            *sum = sum.wrapping_add(factor);
        }
        Self(self.0.wrapping_add(other.0), self.1)
    }

    pub fn offset(self, by: i64) -> Self {
        self.plus(Self::number(by))
    }

    pub fn times(self, by: i64) -> Self {
        Self(
            self.0.wrapping_mul(by),
            self.1.into_iter().map(|(term, factor)| (term, factor.wrapping_mul(by))).collect(),
        )
    }

    fn size(&self) -> usize {
        self.1
            .keys()
            .map(|term| if let Term::Load(address) = term { 1 + address.size() } else { 1 })
            .sum()
    }

    /// Its constant, if the rest is just `term`.
    fn beyond(&self, term: Term) -> Option<i64> {
        (self.1 == Self::of(term).1).then_some(self.0)
    }

    /// The address of its only term, if that is a load.
    fn loaded_from(&self) -> Option<&Self> {
        match Vec::from_iter(&self.1)[..] {
            [(Term::Load(address), 1)] => Some(address),
            _ => None,
        }
    }
}

/// The registers and the stack on one path. `None` is a value that is not understood.
#[derive(Clone)]
pub struct State {
    pub pc: u64,
    pub registers: [Option<Value>; 32],
    stack: BTreeMap<i64, Option<Value>>,
    returns: Vec<u64>,
    steps: usize,
    module: Value,
}

/// What an instruction does to the flow. The program counter is already past it.
pub enum Flow {
    Next,
    Jump(u64),
    Either(u64),
    Call(u64),
    Return,
}

impl State {
    pub fn load(&self, address: Option<Value>) -> Option<Value> {
        let address = address.filter(|address| address.size() < MAX_SIZE)?;
        match address.beyond(Term::Stack) {
            Some(offset) => self.stack.get(&offset)?.clone(),
            None => Some(Value::of(Term::Load(address))),
        }
    }

    pub fn store(&mut self, address: Option<Value>, value: Option<Value>) {
        self.stack.extend(
            address.and_then(|address| address.beyond(Term::Stack)).map(|offset| (offset, value)),
        );
    }

    /// A value after its high half was dropped, which only a small number such as a module's id survives.
    pub fn narrowed(&self, value: Option<Value>) -> Option<Value> {
        value.filter(|value| value.1.keys().all(|term| self.module.1.contains_key(term)))
    }
}

pub fn derive(file: &ElfFile, entry: u64) -> Option<DtvLayout> {
    // The registers of the argument, the stack pointer and the result.
    let [argument, stack, result] = match file.machine() {
        Machine::AMD64 => [7, 4, 0],
        Machine::I386 => [0, 4, 0],
        Machine::ARM64 => [0, 31, 0],
        _ => return None,
    };
    let field = |offset| Value::of(Term::Load(Value::of(Term::Argument).offset(offset)));
    let mut start = State {
        pc: entry,
        registers: Default::default(),
        stack: BTreeMap::new(),
        returns: Vec::new(),
        steps: 0,
        module: field(0),
    };
    (start.registers[argument], start.registers[stack]) =
        (Some(Value::of(Term::Argument)), Some(Value::of(Term::Stack)));
    let (mut paths, mut layouts) = (std::collections::VecDeque::from([start]), Vec::new());
    for _ in 0..MAX_STEPS {
        let Some(mut state) = paths.pop_front() else { break };
        state.steps += 1;
        let code = file.code_from(ElfAddress(state.pc)).filter(|_| state.steps < MAX_STEPS_OF_PATH);
        let flow = code.and_then(|code| match file.machine() {
            Machine::ARM64 => arm64::step(&mut state, code),
            _ => x86::step(&mut state, code, file.word_size() as i64),
        });
        match flow {
            None => continue,
            Some(Flow::Next) => {}
            Some(Flow::Jump(target)) => state.pc = target,
            Some(Flow::Either(target)) => paths.push_back(State { pc: target, ..state.clone() }),
            Some(Flow::Call(target)) => {
                state.returns.push(std::mem::replace(&mut state.pc, target))
            }
            Some(Flow::Return) => match state.returns.pop() {
                Some(caller) => state.pc = caller,
                None => {
                    let value = state.registers[result].take();
                    layouts.extend(value.and_then(|value| {
                        layout_in(value, &field(0), field(file.word_size() as i64))
                    }));
                    continue;
                }
            },
        }
        paths.push_back(state);
    }
    layouts.first().copied().filter(|first| layouts.iter().all(|other| other == first))
}

fn layout_in(result: Value, module: &Value, offset: Value) -> Option<DtvLayout> {
    let mut block = result.plus(offset.times(-1));
    block.1.retain(|_, factor| *factor != 0);
    let mut entry = block.loaded_from().filter(|_| block.0 == 0)?.clone();
    let entry_size =
        entry.1.remove(module.1.keys().next()?).filter(|size| (1..=256).contains(size))?;
    let pointer_offset = entry.loaded_from()?.beyond(Term::ThreadPointer)?;
    Some(DtvLayout {
        pointer_offset: pointer_offset.try_into().ok()?,
        entry_size: entry_size as i32,
        first_offset: entry.0.try_into().ok()?,
    })
}
