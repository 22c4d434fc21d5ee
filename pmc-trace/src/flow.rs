//! Walks the code, and asks the trace at each branch whose outcome the code does not tell.

use crate::program::{BlockId, Exit, Link, Memory, NoBlock, Program};
use crate::steps::{Step, Steps};

/// The processor compresses a return only if its call is among the last so many.
const RETURN_STACK: usize = 64;

/// What happened next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the variants describe their fields")]
pub enum Event {
    /// The first `count` instructions of a block ran. Only an interrupt makes that fewer than all.
    Ran { block: BlockId, count: usize },
    /// Tracing began, or went on after a gap, at this address. Another thread may be running, and
    /// from here on another [`Program`] may be given.
    Resumed(u64),
    /// Tracing was switched off.
    Paused,
    /// An interrupt or exception came before the instruction at this address.
    Interrupted(u64),
    /// The processor lost packets.
    Overflow,
    /// The flow left all known mappings here. What ran there is skipped.
    Unmapped(u64),
    /// Decoding failed, and goes on at the next PSB packet.
    Fault(Fault),
}

/// Why and where decoding failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fault {
    /// Whether the trace or the image is to blame.
    pub kind: FaultKind,
    /// Where in the trace.
    pub offset: usize,
    /// Where in the code, if tracing was on.
    pub address: Option<u64>,
}

/// The kinds of [`Fault`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FaultKind {
    /// The mapping's bytes are not at hand.
    MissingCode,
    /// The code cannot have produced the packet, so it is not the code that ran.
    WrongCode,
    /// The bytes are no packet, or one that cannot come here.
    BadPacket,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Off,
    /// On, in code that cannot be followed.
    Blind,
    At(u64),
}

/// Decodes the trace of one CPU or thread.
#[derive(Debug)]
pub struct Decoder<'a> {
    steps: Steps<'a>,
    /// The step that has been read and not yet used.
    ahead: Option<Step>,
    /// The outcomes that are left, the next in bit `outcome_count - 1`.
    outcomes: u64,
    outcome_count: u32,
    state: State,
    bits: u32,
    link: Link,
    /// Return addresses with their calls' blocks, in a ring.
    returns: [(u64, u32); RETURN_STACK],
    top: usize,
    depth: usize,
    /// Whether calls may have been made unseen, so that a return without its call is no fault.
    has_unseen_calls: bool,
    /// Whether the last branch was one from which the flow comes back with its calls as they were.
    went_far: bool,
    queued: Option<Event>,
}

impl<'a> Decoder<'a> {
    /// Starts at the trace's first PSB packet.
    pub fn new(trace: &'a [u8]) -> Self {
        Self {
            steps: Steps::new(trace),
            ahead: None,
            outcomes: 0,
            outcome_count: 0,
            state: State::Off,
            bits: 64,
            link: (u32::MAX, 0),
            returns: [(0, 0); RETURN_STACK],
            top: 0,
            depth: 0,
            has_unseen_calls: false,
            went_far: false,
            queued: None,
        }
    }

    /// Lets MTC packets advance the time: `frequency` is the trace's MTCFreq, and `ratio` the ticks
    /// of the time stamp counter over those of the crystal.
    pub fn set_crystal(&mut self, frequency: u8, ratio: [u32; 2]) {
        self.steps.clock.crystal = Some(((frequency & 15).into(), ratio));
    }

    /// The time stamp counter at the latest timing packet.
    pub fn time(&self) -> Option<u64> {
        self.steps.clock.now
    }

    /// The next event, or `None` at the trace's end.
    #[inline]
    pub fn next<M: Memory>(&mut self, program: &mut Program<M>) -> Option<Event> {
        loop {
            let event = match self.state {
                _ if self.queued.is_some() => self.queued.take(),
                State::At(address) => self.run(address, program),
                _ => {
                    if self.peek() == Step::End {
                        return None;
                    }
                    program.epoch += 1;
                    self.wait(program)
                }
            };
            if event.is_some() {
                return event;
            }
        }
    }

    #[inline]
    fn peek(&mut self) -> Step {
        *self.ahead.get_or_insert_with(|| self.steps.next())
    }

    #[inline]
    fn take(&mut self) -> Step {
        self.ahead.take().unwrap_or_else(|| self.steps.next())
    }

    fn go(&mut self, target: Option<u64>) {
        (self.state, self.bits) = (target.map_or(State::Blind, State::At), self.steps.bits);
    }

    fn forget(&mut self) {
        (self.state, self.outcome_count, self.depth) = (State::Off, 0, 0);
    }

    #[cold]
    fn fail(&mut self, kind: FaultKind, address: Option<u64>) -> Event {
        let offset = self.steps.offset;
        // A PSB that the code did not lead to is still a place to go on from.
        if !matches!(self.ahead, Some(Step::Checkpoint(_))) {
            self.steps.synchronise(offset + 1);
            self.ahead = None;
        }
        self.forget();
        Event::Fault(Fault { kind, offset, address })
    }

    /// Takes one step while the address is not known.
    fn wait<M: Memory>(&mut self, program: &mut Program<M>) -> Option<Event> {
        let is_blind = self.state == State::Blind;
        let address = match self.take() {
            Step::Enable(address) | Step::Checkpoint(Some(address)) => address,
            Step::Target(Some(address)) if is_blind => address,
            // What follows it says where the flow went.
            Step::At(_) | Step::Outcomes(_) | Step::Target(None) if is_blind => return None,
            Step::Disable(_) | Step::Checkpoint(None) => {
                self.state = State::Off;
                return is_blind.then_some(Event::Paused);
            }
            Step::Overflow => return Some(self.overflow()),
            _ => return Some(self.fail(FaultKind::BadPacket, None)),
        };
        if is_blind && matches!(program.memory().code_at(address), crate::Code::Unmapped) {
            return None;
        }
        self.go(Some(address));
        Some(Event::Resumed(address))
    }

    fn overflow(&mut self) -> Event {
        self.forget();
        if let Step::At(address) = self.peek() {
            (self.ahead, self.queued) = (None, Some(Event::Resumed(address)));
            self.go(Some(address));
        }
        Event::Overflow
    }

    #[inline]
    fn run<M: Memory>(&mut self, address: u64, program: &mut Program<M>) -> Option<Event> {
        let mut stop = None;
        if self.outcome_count == 0 {
            match self.peek() {
                Step::Outcomes(bits) => {
                    (self.ahead, self.outcomes, self.outcome_count) = (None, bits, bits.ilog2())
                }
                Step::At(at) | Step::Checkpoint(Some(at)) if at != address => stop = Some(at),
                Step::Target(_) | Step::Disable(_) => {}
                _ => {
                    program.epoch += 1;
                    return self.interrupt(address);
                }
            }
        }
        let id = match program.find(address, self.bits, self.link) {
            Ok(id) => id,
            Err(reason) => return Some(self.leave(reason, address)),
        };
        let block = &mut program.blocks[id];
        if std::mem::replace(&mut block.last_visit, program.epoch) == program.epoch {
            return Some(self.fail(FaultKind::WrongCode, Some(address)));
        }
        if let Some(at) = stop.filter(|at| (block.start..block.end).contains(at)) {
            let Some(count) = block.addresses().position(|own| own == at) else {
                return Some(self.fail(FaultKind::WrongCode, Some(at)));
            };
            self.state = State::At(at);
            return Some(Event::Ran { block: BlockId(id), count });
        }

        let (exit, end, target, count) = (block.exit, block.end, block.target, block.lengths.len());
        (self.link, self.went_far) = ((id as u32, 0), exit == Exit::Far);
        if matches!(exit, Exit::Call | Exit::IndirectCall) {
            (self.top, self.depth) =
                ((self.top + 1) % RETURN_STACK, RETURN_STACK.min(self.depth + 1));
            self.returns[self.top] = (end, id as u32);
        }
        match exit {
            Exit::Next => self.state = State::At(end),
            Exit::Jump | Exit::Call if self.ahead != Some(Step::Disable(Some(target))) => {
                self.state = State::At(target)
            }
            _ => {
                let last = end.wrapping_sub(block.lengths[count - 1].into());
                program.epoch += 1;
                if !self.branch(exit, end, target) {
                    return Some(self.fail_at_branch(last));
                }
            }
        }
        Some(Event::Ran { block: BlockId(id), count })
    }

    /// Follows a branch by the trace. False if the trace does not fit it.
    #[inline]
    fn branch(&mut self, exit: Exit, end: u64, target: u64) -> bool {
        let caller = (exit == Exit::Return && self.depth > 0).then(|| self.returns[self.top]);
        if caller.is_some() {
            (self.top, self.depth) = ((self.top + RETURN_STACK - 1) % RETURN_STACK, self.depth - 1);
        }
        if self.outcome_count > 0 && matches!(exit, Exit::Conditional | Exit::Return) {
            self.outcome_count -= 1;
            let is_taken = self.outcomes >> self.outcome_count & 1 != 0;
            match (exit, is_taken, caller) {
                (Exit::Conditional, ..) => {
                    (self.state, self.link.1) =
                        (State::At(if is_taken { target } else { end }), usize::from(!is_taken))
                }
                (_, true, Some((address, call))) => {
                    (self.state, self.link) = (State::At(address), (call, 1))
                }
                (_, true, None) if self.has_unseen_calls => {
                    (self.state, self.outcome_count) = (State::Blind, 0)
                }
                _ => return false,
            }
            return true;
        }
        // The processor may hold a target back until later outcomes have filled their packet.
        match self.peek() {
            Step::Target(target) if exit != Exit::Conditional => self.go(target),
            Step::Disable(_) if self.outcome_count == 0 => {
                (self.state, self.queued) = (State::Off, Some(Event::Paused))
            }
            _ => return false,
        }
        self.ahead = None;
        true
    }

    #[cold]
    fn fail_at_branch(&mut self, address: u64) -> Event {
        match self.ahead {
            Some(Step::Bad) => self.fail(FaultKind::BadPacket, Some(address)),
            Some(Step::End | Step::Overflow) => {
                self.forget();
                Event::Paused
            }
            _ => self.fail(FaultKind::WrongCode, Some(address)),
        }
    }

    /// Takes a step that applies before the instruction at `address`.
    fn interrupt(&mut self, address: u64) -> Option<Event> {
        match self.take() {
            Step::Checkpoint(Some(_)) => return None,
            Step::Overflow => return Some(self.overflow()),
            Step::End | Step::Checkpoint(None) => {
                self.state = State::Off;
                return Some(Event::Paused);
            }
            Step::At(_) => match self.take() {
                Step::Target(target) => self.go(target),
                Step::Disable(_) | Step::End => {
                    (self.state, self.queued) = (State::Off, Some(Event::Paused))
                }
                Step::Overflow => return Some(self.overflow()),
                // It only marked the place of an event that left the flow alone.
                other => return self.ahead.replace(other).and(None),
            },
            _ => return Some(self.fail(FaultKind::BadPacket, Some(address))),
        }
        self.went_far = true;
        Some(Event::Interrupted(address))
    }

    #[cold]
    fn leave(&mut self, reason: NoBlock, address: u64) -> Event {
        match reason {
            NoBlock::Missing => self.fail(FaultKind::MissingCode, Some(address)),
            NoBlock::Invalid => self.fail(FaultKind::WrongCode, Some(address)),
            NoBlock::Unmapped => {
                (self.state, self.outcome_count, self.has_unseen_calls) = (State::Blind, 0, true);
                self.depth = if self.went_far { self.depth } else { 0 };
                Event::Unmapped(address)
            }
        }
    }
}
