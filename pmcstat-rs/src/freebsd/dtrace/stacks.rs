//! Follows frame pointers in D, and reads what that records.
//!
//! Of DTrace's own actions, `stack()` serves only in the scheduler. It passes over a fixed number of
//! frames to leave out its own, and with most timers loses the nearest callers. `ustack()` drops the
//! whole sample at a junk frame pointer, and on arm64 finds nothing from an interrupt.

/// The instruction pointer, the frame pointer and the stack pointer in a trap frame.
const REGISTERS: [&str; 3] = if cfg!(target_arch = "aarch64") {
    ["tf_elr", "tf_x[29]", "tf_sp"]
} else {
    ["tf_rip", "tf_rbp", "tf_rsp"]
};
/// The same where a thread that leaves a CPU saves them.
const SAVED_REGISTERS: [&str; 3] = if cfg!(target_arch = "aarch64") {
    ["pcb_x[11]", "pcb_x[10]", "pcb_sp"]
} else {
    ["pcb_rip", "pcb_rbp", "pcb_rsp"]
};
pub const PC: &str = REGISTERS[0];
/// D has no loops. A stack is recorded in pieces that end at these depths, so that a shallow one
/// takes few steps.
const PIECE_ENDS: [usize; 3] = [16, 48, usize::MAX];
/// A frame pointer that leads further than this is junk, and would most likely fault.
const LARGEST_USER_FRAME: u64 = 16 << 20;

/// The actions of each piece of the interrupted kernel's stack. Another piece is needed if
/// `this->frame` is not 0 after one.
pub fn interrupted_kernel(callers: usize) -> Vec<String> {
    let [_, frame_pointer, stack_pointer] = REGISTERS
        .map(|name| format!("(curthread->td_intr_frame ? curthread->td_intr_frame->{name} : 0)"));
    kernel("curthread", ["arg0".into(), frame_pointer, stack_pointer], callers)
}

/// The same for `this->td`, which has no CPU.
pub fn stopped_kernel(callers: usize) -> Vec<String> {
    kernel("this->td", SAVED_REGISTERS.map(|name| format!("this->td->td_pcb->{name}")), callers)
}

fn kernel(thread: &str, registers: [String; 3], callers: usize) -> Vec<String> {
    let [pc, frame_pointer, stack_pointer] = registers;
    let page = kmod_shim::os::page_size();
    let start = format!(
        "this->top = (uint64_t){thread}->td_kstack + {thread}->td_kstack_pages * {page} - 16; \
         this->sp = (uint64_t){stack_pointer}; \
         this->sp = this->sp >= (uint64_t){thread}->td_kstack && this->sp <= this->top ? this->sp : 0; \
         this->next = this->sp ? (uint64_t){frame_pointer} : 0; \
         this->pc = (uint64_t){pc};"
    );
    let read = |address: &str| format!("*(uint64_t *)({address})");
    pieces(start, read, |_| "this->next <= this->top".into(), callers)
}

/// The same for the user stack of the trap frame `this->user`.
pub fn user(read: impl Fn(&str) -> String, callers: usize) -> Vec<String> {
    let [pc, frame_pointer, stack_pointer] = REGISTERS;
    let start = format!(
        "this->pc = (uint64_t)this->user->{pc}; this->sp = (uint64_t)this->user->{stack_pointer}; \
         this->next = (uint64_t)this->user->{frame_pointer};"
    );
    pieces(start, read, |below| format!("this->next - {below} < {LARGEST_USER_FRAME}"), callers)
}

/// An expression for a word of the running process.
pub fn copy_in(address: &str) -> String {
    format!("*(uint64_t *)copyin({address}, 8)")
}

/// `is_in_stack` writes a test of `this->next`, which lies above the given address of the stack.
fn pieces(
    mut start: String,
    read: impl Fn(&str) -> String,
    is_in_stack: impl Fn(&str) -> String,
    callers: usize,
) -> Vec<String> {
    start += "trace(this->pc);";
    if cfg!(target_arch = "x86_64") {
        for address in ["this->pc", "this->sp", "this->sp + 8"] {
            let is_wanted = format!("this->sp && {callers}");
            start += &format!("trace({is_wanted} ? {} : 0);", read(address));
        }
    }
    let is_frame = format!("this->next >= this->sp && {}", is_in_stack("this->sp"));
    start += &format!("this->frame = {is_frame} ? this->next : 0;");
    let step = format!(
        "trace(this->frame ? {} : 0); \
         this->frame = this->frame && (this->next = {}) > this->frame && {} ? this->next : 0;",
        read("this->frame + 8"),
        read("this->frame"),
        is_in_stack("this->frame"),
    );
    let ends = PIECE_ENDS.map(|end| end.min(callers));
    let later = ends.windows(2).filter(|ends| ends[0] < ends[1]);
    let later = later.map(|ends| step.repeat(ends[1] - ends[0]));
    [start + &step.repeat(ends[0])].into_iter().chain(later).collect()
}

/// Adds the addresses of a stack's first piece to `stack`, as hwpmc would give them. False if
/// the stack has ended, or led to junk.
pub fn read_start(mut words: impl Iterator<Item = u64>, stack: &mut Vec<u64>) -> bool {
    const PUSH_RBP: u8 = 0x55;
    const RET: u8 = 0xc3;
    stack.extend(words.next());
    let mut skipped = None;
    if cfg!(target_arch = "x86_64") {
        let [code, top, second] = [(); 3].map(|()| words.next().unwrap_or(0));
        // At these instructions the function's frame is not there yet, or gone.
        skipped = match code.to_le_bytes() {
            [PUSH_RBP, 0x48, 0x89, 0xe5, ..] | [RET, ..] => Some(top),
            // jb cerror, after a system call
            [0x72, _, RET, ..] | [0x0f, 0x82, _, _, _, _, RET, _] => Some(top),
            // mov %rsp, %rbp
            [0x48, 0x89, 0xe5, ..] => Some(second),
            _ => None,
        };
    }
    read_callers(skipped.into_iter().chain(words), stack)
}

/// The same for a later piece.
pub fn read_callers(words: impl Iterator<Item = u64>, stack: &mut Vec<u64>) -> bool {
    const SIGNATURE: u64 = 0xffff << 48;
    let half = stack.last().map(|address| address >> 63);
    let mut callers = words.map(|word| match word >> 55 & 1 {
        _ if !cfg!(target_arch = "aarch64") => word,
        // hwpmc gives the kernel's calls themselves.
        1 => (word | SIGNATURE) - 4,
        _ => word & !SIGNATURE,
    });
    callers.all(|address| {
        let is_caller = address != 0 && Some(address >> 63) == half;
        stack.extend(is_caller.then_some(address));
        is_caller
    })
}
