//! Logs the births, names, execs and exits of processes and threads.

use std::collections::BTreeSet;

use foldhash::HashMap;
use perf_format::{Mmap, Record};
use pmc_image::{FileOffset, PageSize, Role};
use pmclog_format::{Body, Exec, ExecAddresses, Fork, PmcId, ProcessCreate, ThreadCreate};

use super::code::{Mapped, UserCode};
use super::labels::LabelReader;
use super::{moved_text, procfs};
use crate::log::{Journal, Spaces};

const MAX_STRANGERS: usize = 1 << 16;

#[derive(Default)]
struct Process {
    /// The names of its living threads.
    threads: HashMap<u32, Vec<u8>>,
    /// Whether it has exec'd a program whose path the next mapping will tell.
    is_in_exec: bool,
}

/// The processes whose changes the kernel reports.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Scope {
    #[default]
    Targets,
    Descendants,
    Machine,
}

#[derive(Default)]
pub struct Tasks {
    processes: HashMap<i32, Process>,
    /// The names that have been logged of threads outside the targets.
    strangers: HashMap<u32, Vec<u8>>,
    code: UserCode,
    pub spaces: Spaces,
    pub scope: Scope,
    /// The programs whose counters the kernel dropped, as they run with other privileges.
    pub unmeasured: BTreeSet<String>,
    pub labels: Option<LabelReader>,
}

impl Tasks {
    /// Logs what `/proc` says of `pids`, or with `None` of every process.
    pub fn log_running(&mut self, time: u64, pids: Option<&[i32]>, journal: &mut Journal) {
        if pids.is_none() {
            let name: &[u8] =
                if procfs::sees_every_process() { b"swapper" } else { b"[idle or outside]" };
            journal.record(time, Body::ProcessCreate(ProcessCreate::new(0, 0, name)));
        }
        for pid in pids.map_or_else(procfs::pids, <[i32]>::to_vec) {
            for tid in procfs::threads(pid) {
                if let Some(name) = procfs::thread_name(pid, tid) {
                    self.name(time, pid, tid.cast_unsigned(), &name, journal);
                }
            }
            let maps = procfs::maps(pid);
            let all: Vec<_> = procfs::mappings(pid, &maps).collect();
            for (index, (mapping, _)) in all.iter().enumerate().filter(|(_, (_, is_code))| *is_code)
            {
                let around = all[index.saturating_sub(1)..all.len().min(index + 2)].iter();
                let copy = around.filter(|_| has_no_file(mapping)).find_map(|(neighbour, _)| {
                    self.copied_from(neighbour, (time, mapping), journal)
                });
                self.map(time, mapping, copy, journal);
            }
        }
    }

    /// `mapping` as the code of the file that its `neighbour` maps, if it is a copy of that.
    fn copied_from(
        &mut self,
        neighbour: &Mmap<'_>,
        (time, mapping): (u64, &Mmap<'_>),
        journal: &mut Journal,
    ) -> Option<Mapped> {
        let touches = |a: &Mmap<'_>, b: &Mmap<'_>| a.start + a.length == b.start;
        let is_part =
            !has_no_file(neighbour) && (touches(neighbour, mapping) || touches(mapping, neighbour));
        let image = (is_part && neighbour.path.starts_with(b"/"))
            .then(|| self.code.file(time, neighbour, 0, journal))?;
        let page = PageSize::new(kmod_shim::os::page_size())?;
        let addresses =
            image.file.as_ref()?.addresses_of_page(FileOffset(neighbour.file_offset), page);
        let mut biases =
            addresses.into_iter().map(|address| neighbour.start.wrapping_sub(address.0));
        biases.find_map(|bias| moved_text::copy_of(&image, bias, mapping, false))
    }

    /// The same for the file whose code a new `mapping` replaces.
    fn copied_over(&self, mapping: &Mmap<'_>) -> Option<Mapped> {
        let (image, bias) = self
            .spaces
            .of(mapping.pid)
            .filter(|_| has_no_file(mapping))?
            .image_at(mapping.start)?;
        // No record tells when a library is unloaded, but a program never is.
        moved_text::copy_of(image, bias, mapping, image.file.as_ref()?.is_program())
    }

    /// Logs one of the kernel's records. Returns the process that it ends, if any.
    pub fn log(&mut self, time: u64, record: &Record<'_>, journal: &mut Journal) -> Option<i32> {
        match *record {
            Record::Mmap(ref mapping) if mapping.pid > 0 => {
                self.map(time, mapping, self.copied_over(mapping), journal)
            }
            Record::Name { pid: pid @ 1.., tid, name, is_exec } => {
                if is_exec {
                    self.processes.insert(pid, Process { is_in_exec: true, ..Process::default() });
                    self.forget(pid);
                    self.code.begin(time, pid);
                }
                self.name(time, pid, tid, name, journal);
            }
            Record::Fork { pid: pid @ 1.., tid, parent_pid, parent_tid, .. } => {
                let parent =
                    self.processes.get(&parent_pid).and_then(|p| p.threads.get(&parent_tid));
                let name = parent.cloned().unwrap_or_default();
                if pid != parent_pid {
                    journal.record(time, Body::Fork(Fork::new(parent_pid, pid)));
                    if self.scope == Scope::Targets {
                        return None;
                    }
                    self.processes.remove(&pid);
                    self.code.forget(pid);
                    self.code.begin(time, pid);
                    self.spaces.fork(parent_pid, pid);
                    if let Some(labels) = &mut self.labels {
                        labels.fork(parent_pid, pid);
                    }
                }
                self.name(time, pid, tid, &name, journal);
            }
            Record::Exit { pid, tid } => {
                let Process { threads, is_in_exec } = self.processes.get_mut(&pid)?;
                // An exec that changes privileges ends the process's own counters with an exit.
                if *is_in_exec && let Some(name) = threads.get(&tid) {
                    if self.scope == Scope::Machine {
                        return None;
                    }
                    self.unmeasured.insert(String::from_utf8_lossy(name).into());
                }
                threads.remove(&tid);
                journal.record(time, Body::ThreadExit(tid));
                if threads.is_empty() {
                    self.processes.remove(&pid);
                    self.forget(pid);
                    journal.record(time, Body::SystemExit(pid));
                    return Some(pid);
                }
            }
            _ => {}
        }
        None
    }

    /// Logs the `name` of a thread that is none of the targets', but has woken one.
    pub fn name_stranger(
        &mut self,
        time: u64,
        (pid, tid): (i32, u32),
        name: &[u8],
        journal: &mut Journal,
    ) {
        let name = name.split(|&byte| byte == 0).next().unwrap_or_default();
        if self.processes.contains_key(&pid)
            || self.strangers.get(&tid).is_some_and(|own| own == name)
        {
            return;
        }
        if self.strangers.len() == MAX_STRANGERS {
            self.strangers.clear();
        }
        self.strangers.insert(tid, name.into());
        let of_process = procfs::thread_name(pid, pid).filter(|_| tid != pid.cast_unsigned());
        let of_process = of_process.as_deref().unwrap_or(name);
        // The record of its waking is a moment younger than the end of the wait.
        let time = time.saturating_sub(1_000_000);
        journal.record(
            time,
            Body::ProcessCreate(ProcessCreate::new(
                pid,
                0,
                &of_process[..of_process.len().min(19)],
            )),
        );
        journal.record(time, Body::ThreadCreate(ThreadCreate::new(tid, pid, 0, name)));
    }

    /// Lets go of the files that no process maps any more.
    pub fn release_files(&mut self, journal: &mut Journal) {
        let gone = self.code.files.release_unused(journal);
        if let Some(labels) = &mut self.labels {
            labels.forget_images(&gone);
        }
    }

    /// Forgets the processes that are gone, for when the records of their exits may have been lost.
    pub fn forget_missing(&mut self, time: u64, journal: &mut Journal) {
        let missing: Vec<_> = self.spaces.pids().filter(|&pid| !procfs::is_running(pid)).collect();
        for pid in missing {
            journal.record(time, Body::SystemExit(pid));
            self.forget(pid);
        }
    }

    /// The process has exited or exec'd.
    fn forget(&mut self, pid: i32) {
        self.code.forget(pid);
        self.spaces.forget(pid);
        if let Some(labels) = &mut self.labels {
            labels.forget(pid);
        }
    }

    fn name(&mut self, time: u64, pid: i32, tid: u32, name: &[u8], journal: &mut Journal) {
        self.processes.entry(pid).or_default().threads.insert(tid, name.to_vec());
        // The last byte of the field is for the NUL.
        let name = &name[..name.len().min(19)];
        if tid == pid.cast_unsigned() {
            journal.record(time, Body::ProcessCreate(ProcessCreate::new(pid, 0, name)));
        }
        journal.record(time, Body::ThreadCreate(ThreadCreate::new(tid, pid, 0, name)));
    }

    /// `copy` is what `mapping` is known to hold.
    fn map(&mut self, time: u64, mapping: &Mmap<'_>, copy: Option<Mapped>, journal: &mut Journal) {
        if Role::is_jitdump_path(mapping.path) {
            return self.code.note_jitdump(mapping);
        }
        let image = copy.unwrap_or_else(|| self.code.image(time, mapping, journal));
        let pid = mapping.pid;
        // An executable stack is reported before the program is.
        if let Some(process) = self.processes.get_mut(&pid)
            && mapping.path.starts_with(b"/")
            && !image.is_anonymous
            && std::mem::take(&mut process.is_in_exec)
        {
            let name = process.threads.get(&pid.cast_unsigned()).cloned().unwrap_or_default();
            let bias = image.bias().unwrap_or(0);
            // The run-time linker gets a MAP_IN of its own.
            let addresses = ExecAddresses::Bases { interpreter: 0, program: bias };
            journal.record(
                time,
                Body::Exec(Exec::new(pid, PmcId::NONE, addresses, image.short_path())),
            );
            self.name(time, pid, pid.cast_unsigned(), &name, journal);
        }
        image.log(time, pid, journal);
        let addresses = mapping.start..mapping.start.saturating_add(mapping.length);
        self.spaces.map(pid, addresses, &image.image, image.bias());
        if let Some(labels) = &mut self.labels {
            labels.map(pid, &image);
        }
    }
}

/// Huge pages may come from a file of their own, which is deleted at once.
fn has_no_file(mapping: &Mmap<'_>) -> bool {
    let is_huge = mapping.path.windows(4).any(|word| word == b"huge")
        && mapping.path.ends_with(b" (deleted)");
    Role::is_anonymous_path(mapping.path) || is_huge
}
