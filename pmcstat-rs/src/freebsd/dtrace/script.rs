//! Writes the D program: a clause for each timer, and those that tell what hwpmc would.
//!
//! It reads the kernel's structures by name, as they are since FreeBSD 14.

use std::fmt::Write;

use kmod_shim::freebsd::System;

use super::memory::PageTables;
use super::waits::Waits;
use super::{Timer, stacks};
use crate::backend::Targets;
use crate::freebsd::{max_depth, number};
use crate::thinning;

/// The first field of each record says which of these it is.
pub mod kind {
    pub const TIME: u64 = 0;
    pub const USER_SAMPLE: u64 = 1;
    pub const KERNEL_SAMPLE: u64 = 2;
    pub const FORK: u64 = 3;
    pub const EXIT: u64 = 4;
    pub const LINKER: u64 = 5;
    pub const EXEC: u64 = 6;
    pub const MAP: u64 = 7;
    pub const UNMAP: u64 = 8;
    pub const MODULES: u64 = 9;
    pub const FAULT: u64 = 10;
    /// These two add to the stack before them.
    pub const USER_STACK: u64 = 11;
    pub const MORE_CALLERS: u64 = 12;
    pub const WAKER: u64 = 13;
    pub const WAIT: u64 = 14;
    /// A wait that has not ended.
    pub const SLEEPER: u64 = 15;
}

/// The most folders in a path. A deeper file is found only while its process lives.
const PATH_DEPTH: usize = 24;

pub fn program(timers: &[Timer], targets: &Targets, system: &dyn System) -> String {
    let (mut script, depth) = (Script::default(), max_depth(system));
    script.clause(
        "syscall::ftruncate:entry",
        &format!("pid == {} && (int)arg0 == -1", std::process::id()),
        &record(kind::TIME, &["arg1"]),
    );
    script.follow(timers, targets);
    for (index, timer) in timers.iter().enumerate() {
        script.timer(index, timer, depth);
        if timer.has_waits {
            let levels = 4 + u32::from(number(system, "vm.pmap.la57") == Some(1));
            let waits = Waits {
                is_watched: is_watched(index, timer, "this->td->td_proc->p_pid"),
                command: targets.command,
                cost: thinning::cost(timer.frequency),
                has_user_callers: timer.has_user_callers,
                depth,
                tables: PageTables { levels, page_size: kmod_shim::os::page_size() },
            };
            waits.write(&mut script);
        }
    }
    let is_whole_machine = timers.iter().any(|timer| timer.request.mode.is_system());
    script.changes(if is_whole_machine { "1" } else { "followed[pid]" });
    script.clause("ERROR", "!this->may_fail", &record(kind::FAULT, &[]));
    script.0
}

fn is_watched(index: usize, timer: &Timer, pid: &str) -> String {
    match timer.request.mode.is_system() {
        true => "1".into(),
        false => format!("(followed[{pid}] & {})", 1u64 << index),
    }
}

fn numbers(values: &[&str]) -> String {
    values.iter().map(|value| format!("trace((uint64_t)({value})); ")).collect()
}

/// The actions that record `kind`, the process and `values`.
fn record(kind: u64, values: &[&str]) -> String {
    numbers(&[&kind.to_string(), "pid"]) + &numbers(values)
}

/// The same for a record that begins a stack of `thread`. `user` is the trap frame of its user
/// stack, or null if that is not wanted.
pub fn head(kind: u64, thread: &str, user: &str, values: &[&str]) -> String {
    let [pid, tid] = ["td_proc->p_pid", "td_tid"].map(|field| format!("{thread}->{field}"));
    let user_pc = format!("this->user ? this->user->{} : 0", stacks::PC);
    format!(
        "this->piece = timestamp; this->user = {user}; {} \
         trace({thread}->td_name); trace({thread}->td_proc->p_comm); {}",
        numbers(&[&kind.to_string(), &pid, &tid, "this->piece", &user_pc]),
        numbers(values),
    )
}

#[derive(Default)]
pub struct Script(String);

impl Script {
    pub fn declare(&mut self, variables: &str) {
        _ = writeln!(self.0, "{variables}");
    }

    pub fn clause(&mut self, probes: &str, predicate: &str, actions: &str) {
        _ = writeln!(self.0, "{probes} /{predicate}/ {{ {actions} }}");
    }

    /// `followed` has a bit for each timer that samples a process.
    fn follow(&mut self, timers: &[Timer], targets: &Targets) {
        self.declare("uint64_t followed[pid_t];");
        let mut inherited = 0u64;
        for (index, Timer { request, .. }) in timers.iter().enumerate() {
            let pids = targets.command.into_iter().chain(targets.running(request));
            for pid in pids.filter(|_| !request.mode.is_system()) {
                self.clause("BEGIN", "1", &format!("followed[{pid}] |= {};", 1u64 << index));
            }
            inherited |= u64::from(request.toggles.descendants) << index;
        }
        let inherit =
            format!("followed[((struct proc *)arg0)->p_pid] = followed[pid] & {inherited};");
        self.clause("proc:::create", "followed[pid]", &inherit);
    }

    fn timer(&mut self, index: usize, timer: &Timer, depth: usize) {
        let (probe, spec) = (format!("profile-{}ns", timer.period), &timer.request.spec);
        let is_watched = is_watched(index, timer, "pid");
        let head = |kind, user: &str| head(kind, "curthread", user, &[&index.to_string()]);
        let callers = if timer.request.has_call_chains() { depth - 1 } else { 0 };
        self.clause(&probe, "1", "this->user = (struct trapframe *)0; this->frame = (uint64_t)0;");
        if spec.user || !spec.kernel {
            let actions = head(kind::USER_SAMPLE, "curthread->td_intr_frame");
            self.clause(&probe, &format!("!arg0 && arg1 && {is_watched}"), &actions);
        }
        if spec.kernel || !spec.user {
            const P_KPROC: u32 = 4;
            let user = format!(
                "{} && !(curthread->td_proc->p_flag & {P_KPROC}) \
                 ? curthread->td_frame : (struct trapframe *)0",
                u8::from(timer.has_user_callers),
            );
            let (predicate, head) =
                (format!("arg0 && {is_watched}"), head(kind::KERNEL_SAMPLE, &user));
            self.kernel_stack(&probe, &predicate, &head, stacks::interrupted_kernel(callers));
        }
        self.user_stack(&probe, stacks::user(stacks::copy_in, callers));
    }

    pub fn kernel_stack(&mut self, probe: &str, predicate: &str, head: &str, pieces: Vec<String>) {
        let mut pieces = pieces.into_iter();
        self.clause(probe, predicate, &format!("{head}{}", pieces.next().unwrap_or_default()));
        pieces.for_each(|piece| self.piece(probe, "this->frame", kind::MORE_CALLERS, &piece));
    }

    /// A clause that meets a bad address records nothing, so these are apart from the head's.
    pub fn user_stack(&mut self, probe: &str, pieces: Vec<String>) {
        self.clause(probe, "this->user", "this->may_fail = 1; this->frame = 0;");
        let mut pieces = pieces.into_iter();
        self.piece(probe, "this->user", kind::USER_STACK, &pieces.next().unwrap_or_default());
        for piece in pieces {
            self.piece(probe, "this->user && this->frame", kind::MORE_CALLERS, &piece);
        }
        self.clause(probe, "this->user", "this->may_fail = 0;");
    }

    /// Pieces are numbered, so that none is joined to a stack whose previous piece is missing.
    fn piece(&mut self, probe: &str, predicate: &str, kind: u64, actions: &str) {
        self.clause(probe, predicate, &(record(kind, &["++this->piece"]) + actions));
    }

    fn changes(&mut self, is_watched: &str) {
        let child = "((struct proc *)arg0)->p_pid";
        let is_child_watched = is_watched.replace("pid", child);
        self.clause("proc:::create", &is_child_watched, &record(kind::FORK, &[child]));
        self.clause("proc:::exit", is_watched, &(record(kind::EXIT, &[]) + "followed[pid] = 0;"));
        let modules = "syscall::kldload:return, syscall::kldunload*:return";
        self.clause(modules, "1", &record(kind::MODULES, &[]));

        // The first file that an exec checks is its program, and the last is its run-time linker.
        self.clause(
            "proc:::exec",
            is_watched,
            "self->in_exec = 1; self->image = (struct image_params *)0;",
        );
        self.clause(
            "fbt::exec_check_permissions:entry",
            "self->in_exec",
            "self->image = self->image ? self->image : (struct image_params *)arg0; \
             self->linker = ((struct image_params *)arg0)->vp;",
        );
        let (done, bases) =
            ("proc:::exec-success", ["self->image->reloc_base", "self->image->et_dyn_addr"]);
        self.with_path((done, "self->image"), "self->linker", &record(kind::LINKER, &[]));
        self.with_path(
            (done, "self->image"),
            "curthread->td_proc->p_textvp",
            &record(kind::EXEC, &bases),
        );
        self.clause(
            "proc:::exec-success, proc:::exec-failure",
            "self->in_exec",
            "self->in_exec = 0; self->image = 0; self->linker = 0;",
        );

        const PROT_EXEC: u32 = 4;
        const MAP_ANON: u32 = 0x1000;
        self.clause(
            "syscall::mmap:entry",
            &format!("(arg2 & {PROT_EXEC}) && !(arg3 & {MAP_ANON}) && {is_watched}"),
            "self->length = arg1; self->descriptor = (int)arg4; self->offset = arg5;",
        );
        let file =
            "curthread->td_proc->p_fd->fd_files->fdt_ofiles[self->descriptor].fde_file->f_vnode";
        // The probe's own argument has only 32 bits.
        let address = "curthread->td_uretoff.tdu_retval[0]";
        let mapped = record(kind::MAP, &[address, "self->length", "self->offset"]);
        self.with_path(("syscall::mmap:return", "self->length && !errno"), file, &mapped);
        self.clause(
            "syscall::mmap:return",
            "self->length",
            "self->length = 0; self->descriptor = 0; self->offset = 0;",
        );
        self.clause("syscall::munmap:entry", is_watched, &record(kind::UNMAP, &["arg0", "arg1"]));
    }

    /// Runs `actions`, and records the path of `vnode` from the host's root; empty if the name
    /// cache lacks a part of it.
    fn with_path(&mut self, (probe, predicate): (&str, &str), vnode: &str, actions: &str) {
        const VV_ROOT: u32 = 1;
        const OBJT_VNODE: u32 = 2;
        let is_walking = format!("{predicate} && this->vnode");
        self.clause(probe, predicate, &format!("this->vnode = {vnode}; this->path = \"\";"));
        // nullfs caches no names, but maps the file below it.
        self.clause(
            probe,
            &format!("{is_walking} && this->vnode->v_bufobj.bo_object && this->vnode->v_bufobj.bo_object->type == {OBJT_VNODE}"),
            "this->vnode = (struct vnode *)this->vnode->v_bufobj.bo_object->handle;",
        );
        // A folder also has an entry for the `..` of each folder in it.
        let is_dots = |entry| format!("{entry} && stringof({entry}->nc_name) == \"..\"");
        let skip_dots = format!(
            "this->entry = {} ? this->entry->nc_dst.tqe_next : this->entry; ",
            is_dots("this->entry")
        );
        let step = format!(
            "this->entry = this->vnode->v_type == VDIR ? this->vnode->v_cache_dd : (struct namecache *)0; \
             this->entry = !this->entry || ({}) ? this->vnode->v_cache_dst.tqh_first : this->entry; {} \
             this->entry = {} ? (struct namecache *)0 : this->entry; \
             this->path = this->entry ? strjoin(\"/\", strjoin(stringof(this->entry->nc_name), this->path)) : \"\"; \
             this->vnode = this->entry ? this->entry->nc_dvp : (struct vnode *)0;",
            is_dots("this->entry"),
            skip_dots.repeat(2),
            is_dots("this->entry"),
        );
        let is_at_root = format!("(this->vnode->v_vflag & {VV_ROOT})");
        for _ in 0..PATH_DEPTH {
            self.clause(probe, &format!("{is_walking} && !{is_at_root}"), &step);
        }
        let mount = format!(
            "this->vnode && {is_at_root} ? stringof(this->vnode->v_mount->mnt_stat.f_mntonname) : \"\""
        );
        self.clause(probe, predicate, &format!("{actions} trace({mount}); trace(this->path);"));
    }
}
