//! The eBPF programs that time every wait, and copy the stacks of those that are kept.
//!
//! A thread's stack does not change while it waits. So it is copied when the thread is back, and the
//! length is known. [`crate::thinning`] says which are kept.

use kmod_shim::bpf::Operation::*;
use kmod_shim::bpf::Register::{self, *};
use kmod_shim::bpf::Test::*;
use kmod_shim::bpf::{Assembler, Helper, KernelTypes, Label, Map};

use crate::thinning::{AGE_SHIFT, BURST, DEBT_SHIFT, YOUTH_SHIFT, most_debt};

/// The positions of the words that each watched thread has. Each record starts with them.
pub mod word {
    /// One of [`super::state`].
    pub const STATE: usize = 0;
    /// When that began.
    pub const SINCE: usize = 1;
    /// Of the time that it was last blocked.
    pub const BLOCKED_LENGTH: usize = 2;
    pub const BLOCKED_WEIGHT: usize = 3;
    /// Of the time that it then waited for a CPU.
    pub const RUNNABLE_LENGTH: usize = 4;
    pub const RUNNABLE_WEIGHT: usize = 5;
    /// The kernel's own id for it, by which a waker's record names it.
    pub const ID: usize = 6;
    pub const FIRST_SEEN: usize = 7;
    pub const BLOCKED_CREDIT: usize = 8;
    pub const RUNNABLE_CREDIT: usize = 9;
    /// Two words: in a waker's record, its name.
    pub const WAKER_NAME: usize = 10;
    /// For a thread that still waits at the end: its ids as we see them.
    pub const PID: usize = 12;
    pub const TID: usize = 13;
    pub const COUNT: usize = 14;
}

/// A waker's record has the state [`state::RUNNABLE`], and a wait's [`state::RUNNING`].
pub mod state {
    pub const RUNNING: i32 = 0;
    pub const RUNNABLE: i32 = 1;
    pub const BLOCKED: i32 = 2;
}

pub const STATE_SIZE: usize = 8 * word::COUNT;
/// At the end, a thread's words are followed by its user registers and its kernel stack.
pub const REGISTERS_SIZE: usize = if cfg!(target_arch = "aarch64") { 34 * 8 } else { 21 * 8 };
pub const KERNEL_STACK_SIZE: usize = 127 * 8;

const CONTEXT: Register = R6;
const THREAD: Register = R7;
const NOW: Register = R8;
const TASK: Register = R9;
const CURRENT_CPU: u64 = u32::MAX as u64;
const CLONE_THREAD: i32 = 0x1_0000;
/// That of an entry in a `struct pid` for each namespace.
const PID_ENTRY_SIZE: i32 = 16;

type Place = (Register, i16);
/// The program that reads labels uses the frame above these.
const KEY: Place = (Frame, -200);
const READ: Place = (Frame, -208);
const THRESHOLD: Place = (Frame, -216);
const LEVEL: Place = (Frame, -224);
const SAVED_CONTEXT: Place = (Frame, -232);
/// Each CPU has the time until which its debt runs, and whether the wait that just ended is kept.
pub const CPU_SIZE: usize = 16;
const DEBT: Place = (R0, 0);
const IS_KEPT: Place = (R0, 8);

fn own(position: usize) -> Place {
    (THREAD, 8 * position as i16)
}

/// Where the kernel's structures have what the programs read.
pub struct Offsets {
    state: i16,
    on_cpu: i16,
    id: i16,
    leader: i16,
    thread_pid: i16,
    level: i16,
    numbers: i16,
}

impl Offsets {
    pub fn new(types: &KernelTypes) -> Option<Self> {
        let field = |structure, name| types.offset(structure, &[name])?.try_into().ok();
        Some(Self {
            state: field("task_struct", "__state")?,
            on_cpu: field("task_struct", "on_cpu")?,
            id: field("task_struct", "pid")?,
            leader: field("task_struct", "group_leader")?,
            thread_pid: field("task_struct", "thread_pid")?,
            level: field("pid", "level")?,
            numbers: field("pid", "numbers")?,
        })
    }
}

pub struct Maps {
    pub threads: Map,
    pub cpus: Map,
    /// The processes to watch from the start, or with [`Programs::watches_all`] those not to.
    pub listed: Map,
    pub scratch: Map,
    /// Counters that copy the stack, and others that copy less, for when those have no room.
    pub outputs: [Map; 2],
}

pub struct Programs<'a> {
    pub maps: &'a Maps,
    pub offsets: Offsets,
    pub cost: u64,
    pub watches_all: bool,
    pub follows_children: bool,
}

impl Programs<'_> {
    /// Runs at each switch. Its arguments are whether that is forced, who leaves, and who comes.
    pub fn switch(&self) -> Assembler {
        let mut code = Assembler::default();
        let [arrival, runnable, has_time, thinned, weighed, end] = [(); 6].map(|()| code.label());
        code.set(CONTEXT, R1).set(NOW, 0).load(8, TASK, (CONTEXT, 8));
        self.find_thread(&mut code, false, arrival);
        code.call(Helper::Time).set(NOW, R0).store(8, own(word::SINCE), NOW);
        code.store(8, own(word::BLOCKED_LENGTH), 0).store(8, own(word::BLOCKED_WEIGHT), 0);
        code.set(R2, state::RUNNABLE).load(8, R1, (CONTEXT, 0)).jump_if(R1, Unequal, 0, runnable);
        code.load(4, R1, (TASK, self.offsets.state)).jump_if(R1, Equal, 0, runnable);
        code.set(R2, state::BLOCKED).place(runnable).store(8, own(word::STATE), R2);

        code.place(arrival).load(8, TASK, (CONTEXT, 16));
        self.find_thread(&mut code, false, end);
        // One that is still blocked here was woken before it had left, and so was runnable.
        code.load(8, R1, own(word::STATE)).jump_if(R1, Equal, state::RUNNING, end);
        code.store(8, own(word::STATE), state::RUNNING);
        code.jump_if(NOW, Unequal, 0, has_time).call(Helper::Time).set(NOW, R0).place(has_time);
        self.measure(&mut code, word::RUNNABLE_LENGTH);
        // If its stack is copied anyway, this part may as well be exact.
        code.load(8, R1, own(word::BLOCKED_WEIGHT)).jump_if(R1, Equal, 0, thinned);
        code.store(8, own(word::RUNNABLE_WEIGHT), TASK).jump(weighed).place(thinned);
        self.thin(&mut code, (word::RUNNABLE_WEIGHT, word::RUNNABLE_CREDIT), end);
        code.place(weighed);
        self.add_debt(&mut code, end);
        code.store(8, IS_KEPT, 1).place(end).exit(0);
        code
    }

    /// Runs after that, in the thread that came.
    pub fn arrival(&self, read_labels: impl FnOnce(&mut Assembler)) -> Assembler {
        let mut code = Assembler::default();
        let end = code.label();
        code.set(CONTEXT, R1);
        self.find_cpu(&mut code, end);
        code.load(8, R1, IS_KEPT).jump_if(R1, Equal, 0, end).store(8, IS_KEPT, 0);
        code.store(8, SAVED_CONTEXT, CONTEXT).set(R1, CONTEXT);
        read_labels(&mut code);
        code.load(8, CONTEXT, SAVED_CONTEXT).call(Helper::CurrentTypedTask).set(TASK, R0);
        self.find_thread(&mut code, false, end);
        self.send(&mut code, end);
        code.place(end).exit(0);
        code
    }

    /// Runs in whatever wakes the thread that is its argument.
    pub fn waking(&self) -> Assembler {
        let mut code = Assembler::default();
        let end = code.label();
        code.set(CONTEXT, R1).load(8, TASK, (CONTEXT, 0));
        self.find_thread(&mut code, false, end);
        code.load(8, R1, own(word::STATE)).jump_if(R1, Unequal, state::BLOCKED, end);
        code.call(Helper::Time).set(NOW, R0);
        self.measure(&mut code, word::BLOCKED_LENGTH);
        code.store(8, own(word::STATE), state::RUNNABLE).store(8, own(word::SINCE), NOW);
        self.thin(&mut code, (word::BLOCKED_WEIGHT, word::BLOCKED_CREDIT), end);
        self.add_debt(&mut code, end);
        code.address(R1, own(word::WAKER_NAME)).set(R2, 16).call(Helper::CurrentName);
        self.send(&mut code, end);
        code.place(end).exit(0);
        code
    }

    /// Runs in a thread that makes another. Its arguments are that one, and the flags of `clone`.
    pub fn birth(&self) -> Assembler {
        let mut code = Assembler::default();
        let end = code.label();
        code.set(CONTEXT, R1).call(Helper::CurrentTypedTask).set(TASK, R0);
        self.find_thread(&mut code, false, end);
        if !self.watches_all && !self.follows_children {
            code.load(8, R1, (CONTEXT, 8)).apply(And, R1, CLONE_THREAD).jump_if(R1, Equal, 0, end);
        }
        code.load(8, TASK, (CONTEXT, 0));
        self.watch(&mut code, end);
        code.store(8, own(word::STATE), state::RUNNABLE).place(end).exit(0);
        code
    }

    /// Runs once for each thread at the start.
    pub fn start(&self) -> Assembler {
        let mut code = Assembler::default();
        let end = code.label();
        self.take_task(&mut code, end);
        self.local_id(&mut code, true);
        code.store(4, KEY, R0).set_map(R1, &self.maps.listed).address(R2, KEY);
        let is_left_out = if self.watches_all { Unequal } else { Equal };
        code.call(Helper::MapLookup).jump_if(R0, is_left_out, 0, end);
        self.watch(&mut code, end);
        code.store(8, own(word::STATE), state::RUNNING);
        code.load(1, R1, (TASK, self.offsets.on_cpu)).jump_if(R1, Unequal, 0, end);
        code.store(8, own(word::STATE), state::RUNNABLE);
        code.load(4, R1, (TASK, self.offsets.state)).jump_if(R1, Equal, 0, end);
        code.store(8, own(word::STATE), state::BLOCKED).place(end).exit(0);
        code
    }

    /// Runs once for each thread at the end, and writes out those that wait.
    pub fn end(&self) -> Assembler {
        const DEAD: i32 = 0x80;
        let mut code = Assembler::default();
        let end = code.label();
        self.take_task(&mut code, end);
        self.find_thread(&mut code, false, end);
        code.load(8, R1, own(word::STATE)).jump_if(R1, Equal, state::RUNNING, end);
        code.load(4, R1, (TASK, self.offsets.state)).jump_if(R1, Equal, DEAD, end);
        for (position, of_leader) in [(word::PID, true), (word::TID, false)] {
            self.local_id(&mut code, of_leader);
            code.store(8, own(position), R0);
        }
        code.store(4, KEY, 0).set_map(R1, &self.maps.scratch).address(R2, KEY);
        code.call(Helper::MapLookup).jump_if(R0, Equal, 0, end).set(NOW, R0);
        code.set(R1, TASK).call(Helper::TaskRegisters).set(R3, R0);
        code.set(R1, NOW).set(R2, REGISTERS_SIZE as i32).call(Helper::ReadKernel);
        code.set(R1, TASK).address(R2, (NOW, REGISTERS_SIZE as i16));
        code.set(R3, KERNEL_STACK_SIZE as i32).set(R4, 0).call(Helper::TaskStack);
        for (source, size) in [(THREAD, STATE_SIZE), (NOW, REGISTERS_SIZE + KERNEL_STACK_SIZE)] {
            code.load(8, R1, (CONTEXT, 0)).load(8, R1, (R1, 0));
            code.set(R2, source).set(R3, size as i32).call(Helper::Write);
        }
        code.place(end).exit(0);
        code
    }

    /// An iterator's second argument is its task, or nothing after the last.
    fn take_task(&self, code: &mut Assembler, absent: Label) {
        code.set(CONTEXT, R1).load(8, TASK, (CONTEXT, 8)).jump_if(TASK, Equal, 0, absent);
    }

    fn find_thread(&self, code: &mut Assembler, creates: bool, absent: Label) {
        code.set_map(R1, &self.maps.threads).set(R2, TASK).set(R3, 0).set(R4, i32::from(creates));
        code.call(Helper::TaskStorage).jump_if(R0, Equal, 0, absent).set(THREAD, R0);
    }

    fn watch(&self, code: &mut Assembler, failed: Label) {
        self.find_thread(code, true, failed);
        code.call(Helper::Time).store(8, own(word::SINCE), R0).store(8, own(word::FIRST_SEEN), R0);
        code.load(4, R1, (TASK, self.offsets.id)).store(8, own(word::ID), R1);
    }

    /// `R0 = *(R0 + offset)`, of so many bytes.
    fn follow(&self, code: &mut Assembler, offset: i16, size: i32) {
        code.address(R3, (R0, offset)).store(8, READ, 0).address(R1, READ).set(R2, size);
        code.call(Helper::ReadKernel).load(8, R0, READ);
    }

    /// Gives in `R0` the task's or its process's id in the pid namespace of the recorder.
    fn local_id(&self, code: &mut Assembler, of_leader: bool) {
        let Offsets { leader, thread_pid, level, numbers, .. } = self.offsets;
        code.call(Helper::CurrentTask);
        self.follow(code, thread_pid, 8);
        self.follow(code, level, 4);
        code.apply(Multiply, R0, PID_ENTRY_SIZE).store(8, LEVEL, R0).set(R0, TASK);
        if of_leader {
            self.follow(code, leader, 8);
        }
        self.follow(code, thread_pid, 8);
        code.load(8, R1, LEVEL).apply(Add, R0, R1);
        self.follow(code, numbers, 4);
    }

    /// Stores the time since the thread's last change, and leaves it in `TASK`.
    fn measure(&self, code: &mut Assembler, length: usize) {
        let is_later = code.label();
        // Another CPU may have read the clock after us.
        code.load(8, R1, own(word::SINCE)).set(TASK, NOW).jump_if(TASK, Above, R1, is_later);
        code.set(TASK, R1).place(is_later).apply(Subtract, TASK, R1).store(8, own(length), TASK);
    }

    /// Leaves in `R0` the address of this CPU's words.
    fn find_cpu(&self, code: &mut Assembler, failed: Label) {
        code.store(4, KEY, 0).set_map(R1, &self.maps.cpus).address(R2, KEY);
        code.call(Helper::MapLookup).jump_if(R0, Equal, 0, failed);
    }

    /// Stores the weight of the length in `TASK`, and goes to `dropped` if that is 0.
    fn thin(&self, code: &mut Assembler, (weight, credit): (usize, usize), dropped: Label) {
        let [young, old, has_credit, exhausted, kept] = [(); 5].map(|()| code.label());
        code.store(8, own(weight), TASK);
        self.find_cpu(code, dropped);
        code.load(8, R1, DEBT).set_wide(R2, BURST * self.cost).apply(Add, R2, NOW);
        code.jump_if(R1, AtMost, R2, kept).apply(Subtract, R1, R2);
        code.apply(ShiftRight, R1, DEBT_SHIFT as i32).load(8, R3, own(word::FIRST_SEEN));
        code.set(R2, NOW).apply(Subtract, R2, R3).apply(ShiftRight, R2, AGE_SHIFT as i32);
        code.set(R3, R1).apply(ShiftRight, R3, YOUTH_SHIFT as i32);
        code.jump_if(R2, Above, R3, young).set(R2, R3).place(young);
        code.jump_if(R1, AtMost, R2, old).set(R1, R2).place(old);
        code.jump_if(R1, AtMost, TASK, kept).store(8, THRESHOLD, R1).store(8, own(weight), 0);

        code.load(8, R0, own(credit)).jump_if(R0, Unequal, 0, has_credit);
        code.call(Helper::Random).load(8, R1, THRESHOLD).set(R2, R1).apply(ShiftRight, R2, 3);
        code.apply(Add, R1, R2).apply(Modulo, R0, R1).apply(Add, R0, 1);
        code.place(has_credit).apply(Subtract, R0, TASK).store(8, own(credit), R0);
        code.jump_if(R0, SignedAtMost, 0, exhausted).jump(dropped).place(exhausted);
        code.call(Helper::Random).load(8, R1, THRESHOLD).set(R2, R1).apply(ShiftRight, R2, 2);
        code.apply(Add, R2, 1).apply(Modulo, R0, R2).apply(Add, R0, R1).store(8, own(weight), R0);
        code.load(8, R1, own(credit)).apply(Add, R1, R0).store(8, own(credit), R1).place(kept);
    }

    fn add_debt(&self, code: &mut Assembler, failed: Label) {
        let [is_in_debt, is_bearable] = [(); 2].map(|()| code.label());
        self.find_cpu(code, failed);
        code.load(8, R1, DEBT).jump_if(R1, Above, NOW, is_in_debt).set(R1, NOW);
        code.place(is_in_debt).apply(Add, R1, self.cost as i32);
        code.set_wide(R2, most_debt(self.cost)).apply(Add, R2, NOW);
        code.jump_if(R1, AtMost, R2, is_bearable).set(R1, R2);
        code.place(is_bearable).store(8, DEBT, R1);
    }

    /// Writes the thread's words, with the stack of whatever runs.
    fn send(&self, code: &mut Assembler, sent: Label) {
        for output in &self.maps.outputs {
            code.set(R1, CONTEXT).set_map(R2, output).set_wide(R3, CURRENT_CPU).set(R4, THREAD);
            code.set(R5, STATE_SIZE as i32).call(Helper::Output).jump_if(R0, Equal, 0, sent);
        }
    }
}
