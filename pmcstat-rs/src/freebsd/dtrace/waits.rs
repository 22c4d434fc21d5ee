//! Writes the clauses that time every wait, and record the stacks of those that are kept.
//!
//! A thread's stack does not change while it waits, so it is recorded when the thread is back.
//! [`crate::thinning`] says which are kept.

use super::memory::PageTables;
use super::script::{Script, head, kind};
use super::stacks;
use crate::thinning::{AGE_SHIFT, BURST, DEBT_SHIFT, YOUTH_SHIFT, most_debt};

/// What the recorder says of the looks that follow. It looks at threads by asking the kernel for
/// their usage, which fires a probe with each of them locked.
pub mod phase {
    /// Each is watched from now on.
    pub const START: i32 = 1;
    /// Each that waits is recorded, up to [`super::LOOKS_AT_ONCE`], and no longer watched.
    pub const END: i32 = 2;
}

/// So many of the deepest stacks fit in the smallest buffer.
pub const LOOKS_AT_ONCE: usize = 128;

/// A thread's mark is the time of its last change, shifted, and its state. The mark is never 0, as
/// DTrace would free it, and takes long to use such memory again.
const MARK_SHIFT: u32 = 2;
const RUNNING: u8 = 0;
const BLOCKED: u8 = 1;
const RUNNABLE: u8 = 2;
/// Runnable, after a blocked time that is kept.
const WOKEN: u8 = 3;

const TDF_IDLETD: u32 = 0x20;
/// `P_KPROC` and `P_WEXIT`.
const HAS_NO_USER_STACK: u32 = 0x2004;

pub struct Waits {
    /// A test of whether the process `this->td->td_proc` is recorded.
    pub is_watched: String,
    /// It runs the recorder's own code until its exec.
    pub command: Option<i32>,
    pub cost: u64,
    pub has_user_callers: bool,
    pub depth: usize,
    pub tables: PageTables,
}

fn mark(state: &str) -> String {
    format!("mark[this->id] = this->now << {MARK_SHIFT} | ({state});")
}

/// Sets the clause's variables for `thread`. Another CPU's clock may be ahead of this one's.
fn find(thread: &str) -> String {
    format!(
        "this->td = {thread}; this->id = this->td->td_tid; this->mark = mark[this->id]; \
         this->state = this->mark & 3; this->since = this->mark >> {MARK_SHIFT}; \
         this->now = this->mark && timestamp < this->since ? this->since : timestamp; \
         this->length = this->now - this->since; this->weight = (uint64_t)0; \
         this->user = (struct trapframe *)0; this->frame = (uint64_t)0;"
    )
}

impl Waits {
    pub fn write(&self, script: &mut Script) {
        script.declare(
            "int phase, looks; uint64_t paid[int], mark[lwpid_t], born[lwpid_t], came[lwpid_t], \
             credit[lwpid_t, int], blocked_length[lwpid_t], blocked_weight[lwpid_t];",
        );
        script.clause(
            "syscall::ftruncate:entry",
            &format!("pid == {} && (int)arg0 < -1", std::process::id()),
            &format!("phase = -1 - (int)arg0; looks = {LOOKS_AT_ONCE};"),
        );
        let leave = format!(
            "mark[curthread->td_tid] = timestamp << {MARK_SHIFT} \
             | (curthread->td_inhibitors ? {BLOCKED} : {RUNNABLE});"
        );
        script.clause("sched:::off-cpu", "mark[curthread->td_tid]", &leave);
        // The kernel's clocks and the timer's samples charge a switch to the thread that comes.
        let is_coming = "mark[this->id = ((struct thread *)arg0)->td_tid]";
        script.clause("sched:::off-cpu", is_coming, "came[this->id] = timestamp;");
        self.waking(script);
        self.arrival(script);
        self.look(script);
        script.clause(
            "proc:::lwp-exit",
            "born[this->id = curthread->td_tid]",
            &format!(
                "mark[this->id] = 0; born[this->id] = 0; came[this->id] = 0; \
                 blocked_length[this->id] = 0; blocked_weight[this->id] = 0; \
                 credit[this->id, {BLOCKED}] = 0; credit[this->id, {RUNNABLE}] = 0;"
            ),
        );
    }

    /// A test of whether `this->td` is to be watched from now on.
    fn is_new(&self) -> String {
        format!(
            "!this->mark && phase == {} && {} && !(this->td->td_flags & {TDF_IDLETD}) \
             && this->td->td_proc->p_pid != {}",
            phase::START,
            self.is_watched,
            std::process::id(),
        )
    }

    /// The trap frame of `this->td`, or null.
    fn user(&self) -> String {
        format!(
            "{} && {} && !(this->td->td_proc->p_flag & {HAS_NO_USER_STACK}) \
             ? this->td->td_frame : (struct trapframe *)0",
            u8::from(self.has_user_callers),
            self.is_watched,
        )
    }

    /// Unlike `wakeup`, this probe also fires for a new thread, an interrupt's, and one that was
    /// stopped.
    fn waking(&self, script: &mut Script) {
        let probe = "sched:::enqueue";
        script.clause(probe, "1", &find("(struct thread *)arg0"));
        let watch = format!("born[this->id] = this->now; {}", mark(&RUNNABLE.to_string()));
        script.clause(probe, &self.is_new(), &watch);
        let is_woken = format!("this->state == {BLOCKED}");
        self.thin(script, (probe, &is_woken), BLOCKED);
        script.clause(probe, &is_woken, &mark(&format!("this->weight ? {WOKEN} : {RUNNABLE}")));
        let keep = "blocked_length[this->id] = this->length; \
                    blocked_weight[this->id] = this->weight; this->td = curthread;";
        script.clause(probe, "this->weight", keep);
        self.record(script, probe, kind::WAKER, &["this->id", "this->now", &self.is_watched]);
    }

    fn arrival(&self, script: &mut Script) {
        let probe = "sched:::on-cpu";
        script.clause(probe, "1", &find("curthread"));
        // A thread that exits makes way without that probe.
        let back_date = "this->now = came[this->id] < this->since ? this->now : came[this->id]; \
                         this->length = this->now - this->since;";
        script.clause(probe, "this->state", &format!("{back_date} {}", mark(&RUNNING.to_string())));
        self.thin(script, (probe, &format!("this->state == {RUNNABLE}")), RUNNABLE);
        // If its stack is recorded anyway, this part may as well be exact.
        let exact = "this->weight = this->length ? this->length : 1;";
        script.clause(probe, &format!("this->state == {WOKEN}"), exact);
        self.record(script, probe, kind::WAIT, &times().each_ref().map(String::as_str));
    }

    fn look(&self, script: &mut Script) {
        let probe = "fbt::rufetchtd:entry";
        let is_ours = format!("pid == {}", std::process::id());
        script.clause(probe, "1", &find("(struct thread *)arg0"));
        let state = format!(
            "this->td->td_oncpu >= 0 ? {RUNNING} : this->td->td_inhibitors ? {BLOCKED} : {RUNNABLE}"
        );
        let is_command = format!("this->td->td_proc->p_pid == {}", self.command.unwrap_or(-1));
        script.clause(
            probe,
            &format!("{is_ours} && {} && !({is_command})", self.is_new()),
            &format!("born[this->id] = this->now; {}", mark(&state)),
        );
        script.clause(
            probe,
            &format!("{is_ours} && phase == {} && this->mark && looks", phase::END),
            "looks--; mark[this->id] = 0; this->weight = this->state ? this->length : 0;",
        );
        let times = times();
        let head =
            head(kind::SLEEPER, "this->td", &self.user(), &times.each_ref().map(String::as_str));
        script.kernel_stack(probe, "this->weight", &head, stacks::stopped_kernel(self.depth - 1));
        script.clause(probe, "this->user", &self.tables.choose("this->td"));
        script.user_stack(probe, stacks::user(|at| self.tables.read(at), self.depth - 1));
    }

    /// Sets `this->weight`, as [`crate::thinning::Thinner::weigh`] would, where `predicate` holds.
    fn thin(&self, script: &mut Script, (probe, predicate): (&str, &str), state: u8) {
        let free = format!("(this->now + {})", BURST * self.cost);
        let start = format!(
            "this->weight = this->length; this->debt = paid[cpu]; \
             this->bar = this->debt > {free} ? (this->debt - {free}) >> {DEBT_SHIFT} : 0;"
        );
        script.clause(probe, predicate, &start);
        let is_short = format!("{predicate} && this->length < this->bar");
        let spare_the_young = format!(
            "this->cap = (this->now - born[this->id]) >> {AGE_SHIFT}; \
             this->low = this->bar >> {YOUTH_SHIFT}; \
             this->bar = this->cap < this->low ? this->low : this->cap < this->bar ? this->cap : this->bar;"
        );
        script.clause(probe, &is_short, &spare_the_young);
        let draw = format!(
            "this->credit = credit[this->id, {state}]; \
             this->credit = this->credit ? this->credit : 1 + (uint32_t)rand() % (this->bar + this->bar / 8); \
             this->weight = this->credit > this->length ? 0 : this->bar + (uint32_t)rand() % (this->bar / 4 + 1); \
             credit[this->id, {state}] = this->credit + this->weight - this->length;"
        );
        script.clause(probe, &is_short, &draw);
        let most = format!("this->now + {}", most_debt(self.cost));
        let pay = format!(
            "this->debt = (this->debt > this->now ? this->debt : this->now) + {}; \
             paid[cpu] = this->debt < {most} ? this->debt : {most};",
            self.cost
        );
        script.clause(probe, "this->weight", &pay);
    }

    /// Records the running thread's stacks if `this->weight` is not 0.
    fn record(&self, script: &mut Script, probe: &str, kind: u64, values: &[&str]) {
        let head = head(kind, "curthread", &self.user(), values);
        script.clause(probe, "this->weight", &format!("{head} stack({});", self.depth));
        script.user_stack(probe, stacks::user(stacks::copy_in, self.depth - 1));
    }
}

/// When the thread became runnable, and the length and weight of the times before and after.
fn times() -> [String; 5] {
    let blocked = |so_far, kept| {
        format!(
            "this->state == {BLOCKED} ? {so_far} : this->state == {WOKEN} ? {kept}[this->id] : 0"
        )
    };
    let runnable = |value| format!("this->state == {BLOCKED} ? 0 : {value}");
    [
        format!("this->state == {BLOCKED} ? this->now : this->since"),
        blocked("this->length", "blocked_length"),
        blocked("this->weight", "blocked_weight"),
        runnable("this->length"),
        runnable("this->weight"),
    ]
}
