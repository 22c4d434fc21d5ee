//! For each process, its name and address space at every moment of a log.

use std::ops::Range;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;
use pmc_image::Role;
use pmclog_format::{Body, KERNEL_PID, extension};

use super::images::{Images, LoggedImageId};
use super::moment::Moment;
use super::place::{Assumptions, Placer};
use super::space::Space;
use crate::lossy::text;

/// `P_KPROC | P_SYSTEM` in a process's flags.
const KERNEL_PROCESS: u32 = 0x204;

/// Stands for the name of a process or thread. The default is no name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct NameId(u32);

/// A process between two changes.
#[derive(Clone, Debug, Default)]
pub struct State {
    since: Moment,
    /// Its last fork or exec, before which its threads' names are stale.
    began: Moment,
    pub space: Space,
    /// The same number means the same mappings. 0 means none.
    pub version: u64,
    pub name: NameId,
    /// The image that its `perf-PID.map` describes.
    pub jit: Option<LoggedImageId>,
    /// Its exec, if that did not tell where the program lies: a position in `unplaced_programs`.
    pub unplaced_exec: Option<u32>,
    pub is_idle: bool,
    pub has_exited: bool,
}

#[derive(Clone, Copy, Debug)]
struct ThreadName {
    since: Moment,
    pid: i32,
    name: NameId,
}

#[derive(Debug)]
pub struct History {
    processes: HashMap<i32, Vec<State>>,
    threads: HashMap<u32, Vec<ThreadName>>,
    names: IndexSet<Arc<str>>,
    versions: u64,
    jit_pids: HashSet<i32>,
    nothing: State,
    pub assumptions: Assumptions,
    pub unplaced_programs: Vec<(Moment, LoggedImageId)>,
    /// Whether the recorder's own records give every mapping.
    pub ignores_map_in: bool,
    /// Whether only the latest state of each process is kept.
    pub forgets_past: bool,
}

impl History {
    pub fn new(assumptions: Assumptions, jit_pids: &[i32]) -> Self {
        Self {
            processes: HashMap::default(),
            threads: HashMap::default(),
            names: IndexSet::from_iter(["".into()]),
            versions: 0,
            jit_pids: jit_pids.iter().copied().collect(),
            nothing: State::default(),
            assumptions,
            unplaced_programs: Vec::new(),
            ignores_map_in: false,
            forgets_past: false,
        }
    }

    /// Takes a record that is no earlier than any before it.
    pub fn apply(&mut self, moment: Moment, body: &Body<'_>, images: &mut Images) {
        match *body {
            Body::MapIn(ref map) if !self.ignores_map_in => {
                let mut state = self.living(map.pid, moment);
                self.placer(&mut state, images).map_in(map);
                // A running process lists its program first, and major 3 has no other name for it.
                self.name_if_unnamed(&mut state, map.path);
                self.push(map.pid, moment, state, images);
            }
            Body::MapOut(ref unmap) => {
                let mut state = self.latest(unmap.pid).clone();
                self.placer(&mut state, images).space.unmap(unmap.start..unmap.end);
                self.push(unmap.pid, moment, state, images);
            }
            Body::Exec(ref exec) => {
                let mut state = State { began: moment, ..State::default() };
                self.name_if_unnamed(&mut state, exec.path);
                if !self.ignores_map_in
                    && let Some(program) = self.placer(&mut state, images).exec(moment, exec)
                {
                    state.unplaced_exec = Some(self.unplaced_programs.len() as u32);
                    self.unplaced_programs.push((moment, program));
                }
                self.push(exec.pid, moment, state, images);
            }
            Body::Fork(ref fork) => {
                let parent = self.latest(fork.parent).clone();
                let child = State { began: moment, has_exited: false, is_idle: false, ..parent };
                self.push(fork.child, moment, child, images);
            }
            Body::SystemExit(pid) if self.forgets_past => drop(self.processes.remove(&pid)),
            Body::SystemExit(pid) => {
                let state = State { has_exited: true, ..self.latest(pid).clone() };
                self.push(pid, moment, state, images);
            }
            Body::Attach(ref attach) => {
                let mut state = self.living(attach.pid, moment);
                self.name_if_unnamed(&mut state, attach.path);
                self.push(attach.pid, moment, state, images);
            }
            Body::ProcessCreate(ref process) => {
                let mut state = self.living(process.pid, moment);
                let name = self.intern(process.name);
                let is_idle = process.name == b"idle" && process.flags & KERNEL_PROCESS != 0
                    || process.pid == 0 && process.name.starts_with(b"swapper");
                // Most repeat what a fork or an exec has just told.
                if (name, is_idle) != (state.name, state.is_idle)
                    || self.latest(process.pid).has_exited
                {
                    state.name = name;
                    state.is_idle = is_idle;
                    self.push(process.pid, moment, state, images);
                }
            }
            Body::ThreadCreate(ref thread) => {
                if thread.name.starts_with(b"idle: cpu") && !self.latest(thread.pid).is_idle {
                    let state = State { is_idle: true, ..self.latest(thread.pid).clone() };
                    self.push(thread.pid, moment, state, images);
                }
                let name = self.intern(thread.name);
                let names = self.threads.entry(thread.tid).or_default();
                if self.forgets_past {
                    names.clear();
                }
                names.push(ThreadName { since: moment, pid: thread.pid, name });
            }
            Body::ThreadExit(tid) if self.forgets_past => drop(self.threads.remove(&tid)),
            _ => {}
        }
    }

    pub fn apply_mapping(&mut self, moment: Moment, map: &extension::Mapping, images: &mut Images) {
        let mut state = self.living(map.pid, moment);
        self.placer(&mut state, images).logged(map);
        self.push(map.pid, moment, state, images);
    }

    fn placer<'a>(&'a mut self, state: &'a mut State, images: &'a mut Images) -> Placer<'a> {
        self.versions += 1;
        state.version = self.versions;
        Placer { images, assumptions: &self.assumptions, space: &mut state.space }
    }

    fn latest(&self, pid: i32) -> &State {
        self.processes.get(&pid).and_then(|states| states.last()).unwrap_or(&self.nothing)
    }

    /// A sign of life after an exit means that the pid was reused and the fork not logged.
    fn living(&self, pid: i32, moment: Moment) -> State {
        match self.latest(pid) {
            state if state.has_exited => State { began: moment, ..State::default() },
            state => state.clone(),
        }
    }

    fn push(&mut self, pid: i32, moment: Moment, mut state: State, images: &mut Images) {
        state.since = moment;
        if self.jit_pids.contains(&pid) {
            state.jit = Some(images.by_path(Role::ANONYMOUS_PATH, Role::Anonymous(pid)));
            self.versions += 1;
            state.version = self.versions;
        }
        let states = self.processes.entry(pid).or_default();
        if self.forgets_past {
            states.clear();
        }
        states.push(state);
    }

    fn name_if_unnamed(&mut self, state: &mut State, path: &[u8]) {
        if state.name == NameId::default() {
            state.name = self.intern(path.rsplit(|&byte| byte == b'/').next().unwrap_or(path));
        }
    }

    fn intern(&mut self, name: &[u8]) -> NameId {
        let name = text(name);
        let known = self.names.get_index_of(&*name);
        NameId(known.unwrap_or_else(|| self.names.insert_full(name.into()).0) as u32)
    }

    /// The state of `pid` at `moment`, and the moments that share it.
    pub fn state(&self, pid: i32, moment: Moment) -> (&State, Range<Moment>) {
        let states = self.processes.get(&pid).map_or(&[][..], Vec::as_slice);
        let (before, after) = states.split_at(states.partition_point(|s| s.since <= moment));
        let state = before.last().unwrap_or(&self.nothing);
        (state, state.since..after.first().map_or(Moment::END, |next| next.since))
    }

    /// The ids of the processes that have had mappings, in order.
    pub fn pids(&self) -> Vec<i32> {
        let mapped =
            self.processes.iter().filter(|entry| entry.1.iter().any(|state| state.version > 0));
        let mut pids: Vec<_> = mapped.map(|entry| *entry.0).collect();
        pids.sort_unstable();
        pids
    }

    /// A process of which nothing is known.
    pub fn nothing(&self) -> &State {
        &self.nothing
    }

    pub fn kernel(&self, moment: Moment) -> (&State, Range<Moment>) {
        self.state(KERNEL_PID, moment)
    }

    /// Whether every kernel address has its top bit set, so that the bit tells a frame's side.
    pub fn is_kernel_high(&self) -> bool {
        self.latest(KERNEL_PID).space.at_or_before(u64::MAX >> 1).is_none()
    }

    /// A thread that has no name of its own has its process's.
    pub fn thread_name(&self, tid: u32, pid: i32, process: &State, moment: Moment) -> NameId {
        let names = self.threads.get(&tid).map_or(&[][..], Vec::as_slice);
        let named = names[..names.partition_point(|name| name.since <= moment)].last();
        let named = named.filter(|name| name.pid == pid && name.since >= process.began);
        named.map(|name| name.name).filter(|&name| name != NameId(0)).unwrap_or(process.name)
    }

    pub fn name(&self, id: NameId) -> &Arc<str> {
        &self.names[id.0 as usize]
    }
}
