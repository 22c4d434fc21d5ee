//! Turns what the D program records into the records that hwpmc would have written.

use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;
use kmod_shim::freebsd::{Firing, Region, System};
use pmclog_format::{
    Body, CallChain, Exec, ExecAddresses, Fork, KERNEL_PID, MapIn, MapOut, PmcId, ProcessCreate,
    Record, ThreadCreate,
};

use super::absences::{Absences, Times, Waking};
use super::script::kind;
use super::stacks;
use crate::freebsd::order::Sighting;
use crate::freebsd::transcript::Transcript;
use crate::freebsd::waits::Sighted;
use crate::freebsd::{max_depth, stamps_per_second};

/// A comparison of the clocks can only be late, so the best of so many recent ones counts.
const CLOCK_COMPARISONS: usize = 8;

/// Why a stack was recorded.
enum Purpose {
    Sample { pmc: PmcId, is_user_mode: bool },
    Waker(Waking),
    Wait(Times),
}

struct Sample {
    time: u64,
    pid: i32,
    tid: u32,
    cpu: u16,
    purpose: Purpose,
    /// Its place in [`Translator::addresses`].
    stack: Range<usize>,
    /// The number of the last piece of that.
    piece: u64,
    goes_on: bool,
    /// Where the thread is in user space, until a piece that begins with it has come; or 0.
    user_pc: u64,
}

/// Any other firing. Like a sample, it is kept until its pass is over and the clocks are compared.
enum Happening {
    ThreadName(u32, Vec<u8>),
    /// The name of a process that is not recorded, but has woken one that is.
    Stranger(Vec<u8>),
    Fork(i32),
    Exit,
    Linker(Vec<u8>),
    Exec(ExecAddresses, Vec<u8>),
    Map(Region),
    Unmap(u64, u64),
    Modules,
}

pub struct Translator {
    system: Rc<dyn System>,
    stamps_per_second: u64,
    max_depth: usize,
    /// By timer and CPU.
    counters: HashMap<(usize, Option<u32>), PmcId>,
    samples: Vec<Sample>,
    addresses: Vec<u64>,
    absences: Absences,
    /// What to add to DTrace's time, once that is in stamps.
    clock_offsets: VecDeque<i64>,
    /// With their times and processes.
    happenings: Vec<(u64, i32, Happening)>,
    /// The process and name of each thread, as last logged.
    thread_names: HashMap<u32, (i32, Vec<u8>)>,
    strangers: HashMap<i32, Vec<u8>>,
    /// The run-time linker of each exec that is under way.
    linkers: HashMap<i32, Vec<u8>>,
    kernel_files: Rc<[Region]>,
    /// The records that are missing because their clause met a bad address.
    pub faults: u64,
}

/// The fields of a firing, taken in order.
struct Fields<'a>(std::slice::Iter<'a, &'a [u8]>);

impl<'a> Fields<'a> {
    fn number(&mut self) -> Option<u64> {
        Some(u64::from_ne_bytes(*self.0.next()?.first_chunk()?))
    }

    fn text(&mut self) -> Option<&'a [u8]> {
        self.0.next()?.split(|&byte| byte == 0).next()
    }

    /// A mount point and the path below it.
    fn path(&mut self) -> Option<Vec<u8>> {
        Some(match (self.text()?, self.text()?) {
            (b"", _) => Vec::new(),
            (b"/", path) => path.into(),
            (mount, path) => [mount, path].concat(),
        })
    }

    fn array<const N: usize>(&mut self) -> Option<[u64; N]> {
        let mut numbers = [0; N];
        numbers.iter_mut().try_for_each(|own| self.number().map(|number| *own = number))?;
        Some(numbers)
    }

    /// What `stack()` has recorded.
    fn stack(&mut self) -> impl Iterator<Item = u64> {
        let words = self.0.next().map_or(&[][..], |bytes| bytes.as_chunks().0);
        words.iter().map(|&word| u64::from_ne_bytes(word)).take_while(|&address| address != 0)
    }

    fn numbers(mut self) -> impl Iterator<Item = u64> {
        std::iter::from_fn(move || self.number())
    }
}

impl Translator {
    pub fn new(system: Rc<dyn System>) -> Self {
        let (counters, clock_offsets, happenings, thread_names, strangers, linkers) =
            Default::default();
        Self {
            stamps_per_second: stamps_per_second(&*system),
            max_depth: max_depth(&*system),
            system,
            counters,
            samples: Vec::new(),
            addresses: Vec::new(),
            absences: Absences::default(),
            clock_offsets,
            happenings,
            thread_names,
            strangers,
            linkers,
            kernel_files: Rc::default(),
            faults: 0,
        }
    }

    pub fn add_counter(&mut self, key: (usize, Option<u32>), pmc: PmcId) {
        self.counters.insert(key, pmc);
    }

    /// Tells what the kernel and these processes, or else all, have mapped by now.
    pub fn describe_running_code(&mut self, pids: Option<&[i32]>, transcript: &mut Transcript) {
        self.describe_kernel(self.system.stamp(), transcript);
        let mut tasks = self.system.processes();
        tasks.retain(|task| !task.has_exited && pids.is_none_or(|pids| pids.contains(&task.pid)));
        for task in tasks {
            let time = self.system.stamp();
            let created = ProcessCreate::new(task.pid, task.flags, &task.process_name);
            transcript.add(&Record::new(time, Body::ProcessCreate(created)), Sighting::Nothing);
            let regions: Rc<[Region]> = self.system.mappings(task.pid).into();
            for region in regions.iter().filter(|region| !region.path.is_empty()) {
                add_mapping(time, task.pid, region, &regions, transcript);
            }
        }
    }

    fn describe_kernel(&mut self, time: u64, transcript: &mut Transcript) {
        let before = std::mem::replace(&mut self.kernel_files, self.system.kernel_files().into());
        let lacks = |files: &[Region], file: &Region| {
            files.iter().all(|other| (other.start, &other.path) != (file.start, &file.path))
        };
        for gone in before.iter().filter(|file| lacks(&self.kernel_files, file)) {
            let unmap = MapOut::new(KERNEL_PID, gone.start, gone.start + gone.length);
            transcript.add(&Record::new(time, Body::MapOut(unmap)), Sighting::Nothing);
        }
        for file in self.kernel_files.iter().filter(|file| lacks(&before, file)) {
            add_mapping(time, KERNEL_PID, file, &self.kernel_files, transcript);
        }
    }

    /// Takes firings in any order.
    pub fn take(&mut self, firing: Firing<'_>) {
        let time = stamps(firing.nanoseconds, self.stamps_per_second);
        self.read(time, firing.cpu, Fields(firing.fields.iter()));
    }

    fn read(&mut self, time: u64, cpu: u16, mut fields: Fields<'_>) -> Option<()> {
        let (kind, pid) = (fields.number()?, fields.number()? as i32);
        let happening = match kind {
            kind::TIME => {
                self.clock_offsets.push_front(fields.number()?.wrapping_sub(time).cast_signed());
                self.clock_offsets.truncate(CLOCK_COMPARISONS);
                return None;
            }
            kind::USER_SAMPLE | kind::KERNEL_SAMPLE | kind::WAKER | kind::WAIT | kind::SLEEPER => {
                return self.read_head((time, pid, cpu), kind, fields);
            }
            kind::USER_STACK | kind::MORE_CALLERS => return self.read_piece(kind, fields),
            kind::FAULT => {
                self.faults += 1;
                return None;
            }
            kind::FORK => Happening::Fork(fields.number()? as i32),
            kind::EXIT => Happening::Exit,
            kind::LINKER => Happening::Linker(fields.path()?),
            kind::EXEC => {
                let (interpreter, program) = (fields.number()?, fields.number()?);
                Happening::Exec(ExecAddresses::Bases { interpreter, program }, fields.path()?)
            }
            kind::MAP => {
                let mut region = Region::default();
                region.start = fields.number()?;
                region.length = fields.number()?;
                region.file_offset = fields.number()?;
                region.path = fields.path()?;
                Happening::Map(region)
            }
            kind::UNMAP => Happening::Unmap(fields.number()?, fields.number()?),
            _ => Happening::Modules,
        };
        self.happenings.push((time, pid, happening));
        Some(())
    }

    fn read_head(
        &mut self,
        (time, pid, cpu): (u64, i32, u16),
        kind: u64,
        mut fields: Fields<'_>,
    ) -> Option<()> {
        let [tid, piece, user_pc] = fields.array()?;
        let (tid, name, process_name) = (tid as u32, fields.text()?, fields.text()?);
        let mut named_at = time;
        let purpose = match kind {
            kind::WAKER => {
                let [woken, since, is_watched] = fields.array()?;
                if is_watched == 0 && self.strangers.get(&pid).is_none_or(|own| own != process_name)
                {
                    self.strangers.insert(pid, process_name.into());
                    self.happenings.push((time, pid, Happening::Stranger(process_name.into())));
                }
                Purpose::Waker((woken as u32, since))
            }
            kind::WAIT | kind::SLEEPER => {
                let (since, blocked, runnable) =
                    (fields.number()?, fields.array()?, fields.array()?);
                named_at = stamps(since, self.stamps_per_second);
                Purpose::Wait(Times { since, blocked, runnable })
            }
            _ => {
                let timer = fields.number()? as usize;
                let counter = |cpu| self.counters.get(&(timer, cpu)).copied();
                let pmc = counter(Some(cpu.into())).or_else(|| counter(None))?;
                Purpose::Sample { pmc, is_user_mode: kind == kind::USER_SAMPLE }
            }
        };
        // A thread without a name of its own has its process's, which the log knows at any time.
        let name = if name == process_name { &[] } else { name };
        let is_logged = |(owner, logged): &(i32, Vec<u8>)| *owner == pid && logged == name;
        if !self.thread_names.get(&tid).is_some_and(is_logged) {
            self.thread_names.insert(tid, (pid, name.into()));
            self.happenings.push((named_at, pid, Happening::ThreadName(tid, name.into())));
        }
        let start = self.addresses.len();
        let goes_on = match kind {
            kind::KERNEL_SAMPLE | kind::SLEEPER => {
                stacks::read_start(fields.numbers(), &mut self.addresses)
            }
            _ => {
                self.addresses.extend(fields.stack());
                false
            }
        };
        let stack = start..self.addresses.len();
        self.samples.push(Sample { time, pid, tid, cpu, purpose, stack, piece, goes_on, user_pc });
        Some(())
    }

    fn read_piece(&mut self, kind: u64, mut fields: Fields<'_>) -> Option<()> {
        let piece = fields.number()?;
        let sample = self.samples.last_mut().filter(|sample| sample.piece + 1 == piece)?;
        if kind == kind::MORE_CALLERS {
            sample.goes_on =
                sample.goes_on && stacks::read_callers(fields.numbers(), &mut self.addresses);
        } else {
            sample.user_pc = 0;
            sample.goes_on = stacks::read_start(fields.numbers(), &mut self.addresses);
        }
        (sample.piece, sample.stack.end) = (piece, self.addresses.len());
        Some(())
    }

    /// Passes on what has been taken.
    pub fn pass_on(&mut self, transcript: &mut Transcript) {
        let offset = self.clock_offsets.iter().copied().max().unwrap_or(0);
        for (time, pid, happening) in std::mem::take(&mut self.happenings) {
            let time = time.wrapping_add_signed(offset);
            let mut add = |body| transcript.add(&Record::new(time, body), Sighting::Nothing);
            match &happening {
                Happening::ThreadName(tid, name) => {
                    add(Body::ThreadCreate(ThreadCreate::new(*tid, pid, 0, name)));
                }
                Happening::Stranger(name) => {
                    add(Body::ProcessCreate(ProcessCreate::new(pid, 0, name)))
                }
                Happening::Fork(child) => add(Body::Fork(Fork::new(pid, *child))),
                Happening::Exit => add(Body::SystemExit(pid)),
                Happening::Unmap(start, length) => {
                    add(Body::MapOut(MapOut::new(pid, *start, start.saturating_add(*length))));
                }
                Happening::Linker(path) => drop(self.linkers.insert(pid, path.clone())),
                Happening::Exec(addresses, path) => {
                    self.exec((time, pid), *addresses, path, transcript)
                }
                Happening::Map(region) if region.path.is_empty() => {
                    let regions: Rc<[Region]> = self.system.mappings(pid).into();
                    let is_it =
                        |seen: &&Region| seen.start == region.start && !seen.path.is_empty();
                    if let Some(seen) = regions.iter().find(is_it) {
                        add_mapping(time, pid, seen, &regions, transcript);
                    }
                }
                Happening::Map(region) => {
                    add_mapping(time, pid, region, &Rc::from([region.clone()]), transcript);
                }
                Happening::Modules => self.describe_kernel(time, transcript),
            }
        }
        self.pass_on_samples(offset, transcript);
    }

    fn pass_on_samples(&mut self, offset: i64, transcript: &mut Transcript) {
        let mut bytes = Vec::with_capacity(self.addresses.len() * 16);
        let mut stack = Vec::new();
        for sample in self.samples.drain(..) {
            let Sample { time, pid, tid, cpu, user_pc, .. } = sample;
            stack.clear();
            stack.extend_from_slice(&self.addresses[sample.stack]);
            stack.extend(Some(user_pc).filter(|&pc| pc != 0));
            let is_cut = user_pc != 0 || stack.len() >= self.max_depth;
            stack.truncate(self.max_depth);
            let sighted = || Sighted { pid, tid, stack: stack.clone(), is_cut };
            match sample.purpose {
                Purpose::Sample { pmc, is_user_mode } => {
                    let chain = CallChain::new(pid, tid, pmc, cpu, is_user_mode, &stack);
                    let record =
                        Record::new(time.wrapping_add_signed(offset), Body::CallChain(chain));
                    self.faults += u64::from(record.encode(transcript.format, &mut bytes).is_err());
                }
                Purpose::Waker(waking) => self.absences.add_waker(waking, sighted()),
                Purpose::Wait(times) => {
                    let stamp = |at| stamps(at, self.stamps_per_second).wrapping_add_signed(offset);
                    self.absences.add_wait(sighted(), cpu, times, stamp);
                }
            }
        }
        self.addresses.clear();
        transcript.add_samples(bytes);
        self.absences.take().for_each(|wait| transcript.add_wait(wait));
    }

    fn exec(
        &mut self,
        (time, pid): (u64, i32),
        addresses: ExecAddresses,
        path: &[u8],
        transcript: &mut Transcript,
    ) {
        let linker = self.linkers.remove(&pid).unwrap_or_default();
        let mut regions = Vec::from([path.into(), linker].map(|path| {
            let mut region = Region::default();
            region.path = path;
            region
        }));
        if regions.iter().any(|region| region.path.is_empty()) {
            regions = self.system.mappings(pid);
        }
        // A program is mapped below its libraries.
        let program =
            if path.is_empty() { regions.first().map_or(path, |first| &first.path) } else { path };
        let exec = Exec::new(pid, PmcId::NONE, addresses, program);
        transcript
            .add(&Record::new(time, Body::Exec(exec)), Sighting::Mappings(regions[..].into()));
    }
}

fn stamps(nanoseconds: u64, stamps_per_second: u64) -> u64 {
    (u128::from(nanoseconds) * u128::from(stamps_per_second) / 1_000_000_000) as u64
}

fn add_mapping(
    time: u64,
    pid: i32,
    region: &Region,
    all: &Rc<[Region]>,
    transcript: &mut Transcript,
) {
    let map = MapIn::new(pid, 0, region.start, &region.path);
    transcript.add(&Record::new(time, Body::MapIn(map)), Sighting::Mappings(all.clone()));
}
