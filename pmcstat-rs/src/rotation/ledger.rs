//! What holds at the present point of the log: its processes with their names and mappings, and
//! the images and label sets that samples may name.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use pmclog_format::extension::{Extension, Mapping};
use pmclog_format::{Body, ExecAddresses};
use rangemap::RangeMap;

use crate::log::MAX_LABEL_SETS;

/// A process is still sampled for a moment after the record of its exit.
const AFTERLIFE: Duration = Duration::from_secs(2);

/// A mapping, of which a range may have only a part left.
#[derive(Debug, PartialEq, Eq)]
pub struct Placed {
    pub mapping: Mapping,
    /// What stock pmcstat needs: the page shift, start and path of its `MAP_IN`.
    pub map_in: Option<(u8, u64, Vec<u8>)>,
}

impl Placed {
    /// Its part in `range`.
    pub fn part(&self, range: &Range<u64>) -> Mapping {
        let (mut part, skipped) = (self.mapping.clone(), range.start - self.mapping.start);
        (part.start, part.file_offset) = (range.start, part.file_offset.wrapping_add(skipped));
        part.elf_address = part.elf_address.map(|address| address.wrapping_add(skipped));
        part.length = if part.length == 0 { 0 } else { range.end - range.start };
        part
    }
}

#[derive(Clone, Default)]
pub struct Process {
    /// A new number for each fork and exec.
    pub life: u64,
    pub flags: u32,
    pub name: Vec<u8>,
    pub exec: Option<Arc<(ExecAddresses, Vec<u8>)>>,
    /// Shared with its parent until either changes.
    pub mappings: Arc<RangeMap<u64, Arc<Placed>>>,
    /// The `MAP_IN` whose mapping comes next.
    map_in: Option<(u8, u64, Vec<u8>)>,
    has_exited: bool,
}

struct Thread {
    life: u64,
    name: Vec<u8>,
}

#[derive(Default)]
pub struct Ledger {
    processes: HashMap<i32, Process>,
    threads: HashMap<u32, Thread>,
    lives: u64,
    /// When each is to be forgotten, with its life.
    exited: VecDeque<(Instant, i32, u64)>,
    /// Each one's description, and its bytes if the log has them.
    pub images: HashMap<u32, Vec<Extension>>,
    pub label_sets: BTreeMap<u64, Extension>,
}

impl Ledger {
    pub fn process(&self, pid: i32) -> Option<&Process> {
        self.processes.get(&pid)
    }

    /// Empty if it has none of its own.
    pub fn thread_name(&self, tid: u32, process: &Process) -> &[u8] {
        self.threads.get(&tid).filter(|own| own.life == process.life).map_or(&[], |own| &own.name)
    }

    /// False if the record is no change to a process.
    pub fn apply(&mut self, body: &Body<'_>) -> bool {
        match body {
            Body::Fork(fork) => {
                let parent = self.processes.get(&fork.parent).cloned().unwrap_or_default();
                self.begin(fork.child, Process { has_exited: false, ..parent });
            }
            Body::Exec(exec) => {
                let exec_of = Some(Arc::new((exec.addresses, exec.path.into())));
                self.begin(exec.pid, Process { exec: exec_of, ..Process::default() });
            }
            Body::ProcessCreate(created) => {
                let process = self.living(created.pid);
                (process.flags, process.name) = (created.flags, created.name.into());
            }
            Body::Attach(attach) => {
                let process = self.living(attach.pid);
                if process.name.is_empty() && process.exec.is_none() {
                    process.name = attach
                        .path
                        .rsplit(|&byte| byte == b'/')
                        .take(1)
                        .flatten()
                        .copied()
                        .collect();
                }
            }
            Body::ThreadCreate(thread) => {
                let life = self.living(thread.pid).life;
                self.threads.insert(thread.tid, Thread { life, name: thread.name.into() });
            }
            Body::ThreadExit(tid) => drop(self.threads.remove(tid)),
            Body::MapIn(map) => {
                self.living(map.pid).map_in = Some((map.page_shift, map.start, map.path.into()));
            }
            Body::MapOut(unmap) if unmap.start < unmap.end => {
                let range = unmap.start..unmap.end;
                let process = self.processes.get_mut(&unmap.pid);
                if let Some(process) = process.filter(|own| own.mappings.overlaps(&range)) {
                    Arc::make_mut(&mut process.mappings).remove(range);
                }
            }
            Body::SystemExit(pid) => self.end(*pid),
            Body::MapOut(_) | Body::Detach(_) => {}
            _ => return false,
        }
        true
    }

    /// Returns its addresses. One of unknown length has only its first.
    pub fn map(&mut self, mapping: Mapping) -> Range<u64> {
        let range = mapping.start..mapping.start.saturating_add(mapping.length.max(1));
        let process = self.living(mapping.pid);
        let placed = Placed { mapping, map_in: process.map_in.take() };
        if !range.is_empty() {
            Arc::make_mut(&mut process.mappings).insert(range.clone(), placed.into());
        }
        range
    }

    pub fn add_label_set(&mut self, id: u64, set: Extension) {
        self.label_sets.insert(id, set);
        if self.label_sets.len() > MAX_LABEL_SETS {
            self.label_sets.pop_first();
        }
    }

    fn begin(&mut self, pid: i32, process: Process) {
        self.lives += 1;
        self.processes.insert(pid, Process { life: self.lives, ..process });
    }

    /// A sign of life after an exit means that the pid was reused.
    fn living(&mut self, pid: i32) -> &mut Process {
        if self.processes.get(&pid).is_none_or(|process| process.has_exited) {
            self.begin(pid, Process::default());
        }
        self.processes.entry(pid).or_default()
    }

    fn end(&mut self, pid: i32) {
        let now = Instant::now();
        if let Some(process) = self.processes.get_mut(&pid) {
            process.has_exited = true;
            self.exited.push_back((now + AFTERLIFE, pid, process.life));
        }
        while let Some(&(_, pid, life)) = self.exited.front().filter(|own| own.0 <= now) {
            self.exited.pop_front();
            if self.processes.get(&pid).is_some_and(|process| process.life == life) {
                self.processes.remove(&pid);
            }
        }
    }

    /// Forgets the threads of which no exit was logged, but whose process is gone.
    pub fn sweep(&mut self) {
        let lives: foldhash::HashSet<_> = self.processes.values().map(|own| own.life).collect();
        self.threads.retain(|_, thread| lives.contains(&thread.life));
    }
}
