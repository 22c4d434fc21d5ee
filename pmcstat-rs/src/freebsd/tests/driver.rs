//! A fake hwpmc. It reads requests by their byte offsets, so it shares no mistake with kmod-shim's
//! structures, and it refuses and drops what the real driver does.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use kmod_shim::hwpmc::{Driver, Errno};
use pmclog_format::*;

pub const TSC: u32 = 0;
pub const AMD: u32 = 2;
pub const INTEL_FIXED: u32 = 6;
pub const INTEL: u32 = 7;
pub const UNCORE: u32 = 9;
pub const SOFT: u32 = 0x0f;
pub const ARM: u32 = 0x11;
/// A class that only libpmc can encode, as Arm's mesh is. One counter serves a memory domain.
pub const MESH: u32 = 0x17;
/// The subclasses of AMD's counters.
pub const L3: u32 = 1;
pub const FABRIC: u32 = 2;
/// So many neighbouring CPUs share a last-level cache, and so many a memory domain.
pub const CACHE_CPUS: u32 = 16;
pub const DOMAIN_CPUS: u32 = 128;
const USER_CALL_CHAIN: u32 = 0x100;
const EV_PMU: u32 = 0x200;
/// In another order than a real kernel's, as their codes must be looked up.
const SOFT_EVENTS: [&str; 3] = ["PAGE_FAULT.ALL", "CLOCK.PROF", "CLOCK.HARD"];
const FIRST_SOFT_EVENT: u32 = 0x2_0000;
const CYCLES_OF_A_CALL: u64 = 800;
pub const STAMPS_PER_SECOND: u64 = 2_000_000_000;
/// A quarter of a tick.
const STAMPS_BETWEEN_SAMPLES: u64 = STAMPS_PER_SECOND / 4000;

#[derive(Clone, Debug, Default)]
pub struct Pmc {
    pub id: u32,
    pub owner: i32,
    pub class: u32,
    pub event: u32,
    pub caps: u32,
    pub flags: u32,
    pub config: u64,
    pub subclass: u32,
    pub mode: u32,
    pub row: usize,
    pub cpu: Option<u32>,
    pub period: u64,
    pub value: u64,
    pub targets: Vec<i32>,
    pub is_running: bool,
}

impl Pmc {
    /// The row and the first CPU of the register that it counts in, if it is system-wide.
    fn register(&self) -> Option<(usize, u32)> {
        let sharers = match (self.class, self.subclass) {
            (AMD, L3) | (UNCORE, _) => CACHE_CPUS,
            (AMD, FABRIC) => u32::MAX,
            (MESH, _) => DOMAIN_CPUS,
            _ => 1,
        };
        Some((self.row, self.cpu? / sharers * sharers))
    }
}

#[derive(Default)]
pub struct Machine {
    pub version: u32,
    /// The class and width of each row of counters.
    pub rows: Vec<(u32, u32)>,
    /// Whether each CPU is active.
    pub cpus: Vec<bool>,
    pub least_period: u64,
    pub is_unprivileged: bool,
    /// What the next attempts to attach give.
    pub attach_errors: Vec<Errno>,
    pub has_free_buffer: bool,
    pub ring_losses: u32,
    pub late_samples: u64,
    pub pmcs: Vec<Pmc>,
    pub time: u64,
    /// Whether hardware counters stand still, as a virtual AMD's do.
    pub has_dead_counters: bool,
    /// What released counters have left in their registers.
    pub registers: BTreeMap<(usize, u32), u64>,
    /// Each takes every CPU from its thread in turn.
    pub flushes: usize,
    /// Samples that have not reached a buffer: their counter, CPU and record.
    pub(super) ring: Vec<(u32, usize, Vec<u8>)>,
    pub(super) buffers: Vec<Vec<u8>>,
    /// The queue of the kernel's writer, and the flag that makes it discard the rest.
    pub(super) writer: Option<(Sender<Vec<u8>>, Arc<AtomicBool>)>,
    pub(super) is_closed: bool,
}

pub struct Fake(pub Rc<RefCell<Machine>>);

fn word(bytes: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(*bytes[at..].first_chunk().unwrap())
}

fn long(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(*bytes[at..].first_chunk().unwrap())
}

fn put(bytes: &mut [u8], at: usize, words: &[u32]) {
    for (place, word) in bytes[at..][..4 * words.len()].chunks_mut(4).zip(words) {
        place.copy_from_slice(&word.to_le_bytes());
    }
}

fn require(holds: bool, errno: Errno) -> Result<(), Errno> {
    if holds { Ok(()) } else { Err(errno) }
}

impl Driver for Fake {
    fn call(&self, op: u32, argument: &mut [u8]) -> Result<(), Errno> {
        let machine = &mut *self.0.borrow_mut();
        let rows = 8 + 104 * machine.rows.len();
        let sizes = [8, 0, 144, 32, 4, rows, 16, 72, 8, 8, 8, 4, 16, 16, 4, 4, 4, 0, 278_536, 8];
        assert_eq!(argument.len(), sizes[op as usize], "the structure of operation {op}");
        match op {
            0 => machine.configure_log(word(argument, 4).cast_signed())?,
            1 => machine.flush()?,
            2 => machine.describe(argument),
            3 => put(argument, 8, &[machine.ring_losses]),
            4 => {
                require(word(argument, 0) >> 16 <= machine.version >> 16, Errno::EPROGMISMATCH)?;
                put(argument, 0, &[machine.version]);
            }
            5 => machine.list_rows(argument)?,
            7 => {
                let id = machine.allocate(argument)?;
                put(argument, 24, &[id]);
            }
            8 => machine.attach(word(argument, 0), word(argument, 4).cast_signed())?,
            11 => {
                let pmc = machine.pmc(word(argument, 0))?.clone();
                machine.registers.extend(pmc.register().map(|register| (register, pmc.value)));
                machine.pmcs.retain(|other| other.id != pmc.id);
            }
            12 => {
                require(word(argument, 0) == 0x20, Errno::EINVAL)?;
                let step = if machine.has_dead_counters { 0 } else { CYCLES_OF_A_CALL };
                let pmc = machine.pmc(word(argument, 4))?;
                pmc.value += step * u64::from(pmc.targets == [pmc.owner]);
                argument[8..].copy_from_slice(&pmc.value.to_le_bytes());
            }
            13 => {
                let period = long(argument, 0).max(machine.least_period);
                let pmc = machine.pmc(word(argument, 8))?;
                require(!pmc.is_running, Errno::EBUSY)?;
                pmc.period = period;
            }
            14 => machine.start(word(argument, 0))?,
            15 => {
                let id = word(argument, 0);
                require(std::mem::take(&mut machine.pmc(id)?.is_running), Errno::EINVAL)?;
                machine.ring.retain(|sample| sample.0 != id);
            }
            16 => {
                require(machine.writer.is_some(), Errno::EINVAL)?;
                require(machine.has_free_buffer && !machine.is_closed, Errno::ENOMEM)?;
                machine.log(0, Body::UserData(UserData::new(word(argument, 0), &[0; 4])));
            }
            17 => {
                require(machine.writer.is_some(), Errno::EINVAL)?;
                if machine.has_free_buffer {
                    machine.log(0, Body::CloseLog);
                }
                machine.is_closed = true;
                (0..machine.cpus.len()).for_each(|cpu| machine.queue(cpu));
            }
            18 => {
                require(word(argument, 0) == SOFT, Errno::EINVAL)?;
                put(argument, 4, &[SOFT_EVENTS.len() as u32]);
                for (index, name) in SOFT_EVENTS.iter().enumerate() {
                    argument[8 + 68 * index..][..name.len()].copy_from_slice(name.as_bytes());
                    put(argument, 8 + 68 * index + 64, &[FIRST_SOFT_EVENT + index as u32]);
                }
            }
            19 if machine.version >> 24 == 10 => {
                let class = machine.pmc(word(argument, 0))?.class;
                put(argument, 4, &[caps(class)]);
            }
            _ => return Err(Errno::EINVAL),
        }
        Ok(())
    }
}

impl Machine {
    /// Adds a record to the buffer of `cpu`.
    pub fn log(&mut self, cpu: usize, body: Body<'_>) {
        let record = self.encode(body);
        if self.writer.is_some() && !self.is_closed {
            self.buffers[cpu].extend(record);
        }
    }

    /// Interrupts `pid` on `cpu` in user space, for each counter that would.
    pub fn sample(&mut self, cpu: usize, pid: i32, stack: &[u64]) {
        self.interrupt(cpu, pid, &[], Some(stack));
    }

    /// `user` is `None` if the thread stays in the kernel for over a tick.
    pub fn interrupt(&mut self, cpu: usize, pid: i32, kernel: &[u64], user: Option<&[u64]>) {
        self.time += STAMPS_BETWEEN_SAMPLES;
        for pmc in self.pmcs.clone() {
            let interrupts = ![INTEL, AMD].contains(&pmc.class) || pmc.config & 1 << 20 != 0;
            let watches = pmc.cpu == Some(cpu as u32) || pmc.targets.contains(&pid);
            if !(pmc.is_running && pmc.mode.is_multiple_of(2) && interrupts && watches) {
                continue;
            }
            let waits = kernel.is_empty() || pmc.flags & USER_CALL_CHAIN != 0;
            let Some(user) = (if waits { user } else { Some(&[][..]) }) else {
                self.late_samples += 1;
                continue;
            };
            let (tid, stack) = (100_000 + pid.cast_unsigned(), [kernel, user].concat());
            let chain =
                CallChain::new(pid, tid, PmcId(pmc.id), cpu as u16, kernel.is_empty(), &stack);
            let record = self.encode(Body::CallChain(chain));
            self.ring.push((pmc.id, cpu, record));
        }
    }

    /// Hands the buffer of `cpu` to the writer, as when it is full.
    pub fn queue(&mut self, cpu: usize) {
        let buffer = std::mem::take(&mut self.buffers[cpu]);
        self.writer.iter().for_each(|writer| writer.0.send(buffer.clone()).unwrap());
    }

    fn encode(&mut self, body: Body<'_>) -> Vec<u8> {
        let format = Format::new(Version(self.version), ByteOrder::Little, Width::Bits64).unwrap();
        let mut bytes = Vec::new();
        self.time += 1;
        Record::new(self.time, body).encode(format, &mut bytes).unwrap();
        bytes
    }

    fn pmc(&mut self, id: u32) -> Result<&mut Pmc, Errno> {
        self.pmcs.iter_mut().find(|pmc| pmc.id == id).ok_or(Errno::EINVAL)
    }

    fn configure_log(&mut self, descriptor: i32) -> Result<(), Errno> {
        if descriptor < 0 {
            self.writer.take().ok_or(Errno::EINVAL)?.1.store(true, Ordering::SeqCst);
            return Ok(());
        }
        require(self.writer.is_none(), Errno::EBUSY)?;
        let file = File::options().write(true).open(format!("/proc/self/fd/{descriptor}"));
        let (mut file, (sender, queue)) = (file.map_err(|_| Errno::EBADF)?, channel::<Vec<u8>>());
        let discards = Arc::new(AtomicBool::new(false));
        (self.writer, self.buffers) =
            (Some((sender, discards.clone())), vec![vec![]; self.cpus.len()]);
        std::thread::spawn(move || {
            for buffer in queue {
                std::thread::sleep(Duration::from_millis(2));
                if discards.load(Ordering::SeqCst) || file.write_all(&buffer).is_err() {
                    return;
                }
            }
        });
        let start = Initialize::new(Version(self.version), CpuType::GENERIC, 0, 1, 0, b"");
        self.log(0, Body::Initialize(start));
        self.queue(0);
        Ok(())
    }

    fn flush(&mut self) -> Result<(), Errno> {
        require(self.writer.is_some(), Errno::EINVAL)?;
        self.flushes += 1;
        for (_, cpu, record) in std::mem::take(&mut self.ring) {
            self.buffers[cpu].extend(record);
        }
        (0..self.cpus.len()).for_each(|cpu| self.queue(cpu));
        Ok(())
    }

    fn describe(&self, out: &mut [u8]) {
        let classes: Vec<_> = self.rows.chunk_by(|a, b| a == b).collect();
        put(out, 4, &[self.cpus.len(), self.rows.len(), classes.len()].map(|count| count as u32));
        for (index, rows) in classes.iter().enumerate() {
            put(out, 16 + 16 * index, &[rows[0].0, caps(rows[0].0), rows[0].1, rows.len() as u32]);
        }
    }

    fn list_rows(&self, out: &mut [u8]) -> Result<(), Errno> {
        let cpu = word(out, 0);
        require(*self.cpus.get(cpu as usize).ok_or(Errno::EINVAL)?, Errno::ENXIO)?;
        for (row, (class, _)) in self.rows.iter().enumerate() {
            let pmc = self.pmcs.iter().find(|pmc| pmc.row == row && pmc.cpu == Some(cpu));
            put(out, 8 + 104 * row + 64, &[*class, 1, 0, pmc.map_or(-1, |pmc| pmc.owner) as u32]);
            put(out, 8 + 104 * row + 96, &[pmc.map_or(0, |pmc| pmc.period as u32)]);
        }
        Ok(())
    }

    fn allocate(&mut self, request: &[u8]) -> Result<u32, Errno> {
        let [wanted, cpu, class, event, flags, mode] =
            [0, 4, 8, 12, 16, 20].map(|at| word(request, at));
        let (is_system, samples, config) = (mode < 2, mode.is_multiple_of(2), long(request, 40));
        require(mode < 4 && is_system != (cpu == u32::MAX), Errno::EINVAL)?;
        let cpu = is_system.then_some(cpu);
        require(cpu.is_none_or(|cpu| self.cpus[cpu as usize]), Errno::ENXIO)?;
        require(!(is_system && self.is_unprivileged), Errno::EPERM)?;

        let is_x86 = [INTEL, INTEL_FIXED, UNCORE, AMD].contains(&class);
        require((flags & EV_PMU != 0) == (is_x86 && self.version >> 24 == 10), Errno::EINVAL)?;
        require(flags & USER_CALL_CHAIN == 0 || samples && flags & 0x80 != 0, Errno::EINVAL)?;
        require(flags & 0xc == 0 || !is_system, Errno::EINVAL)?;
        require((wanted | u32::from(samples)) & !caps(class) == 0, Errno::EOPNOTSUPP)?;
        let name = SOFT_EVENTS.get(event.wrapping_sub(FIRST_SOFT_EVENT) as usize);
        let is_valid = match class {
            SOFT => name.is_some() && wanted != 0,
            TSC => event == 0x1000 && mode == 1,
            ARM => (0x1_4100..0x1_4500).contains(&event),
            INTEL_FIXED => matches!(config & 0xffff, 0x3c | 0xc0),
            INTEL => config & 0xff != 0,
            _ => true,
        };
        require(is_valid, Errno::EINVAL)?;

        // A row serves either CPUs or one per-process counter.
        let blocks =
            |pmc: &Pmc, row| pmc.row == row && (pmc.cpu.zip(cpu).is_none() || pmc.cpu == cpu);
        let is_free = |&row: &usize| {
            self.rows[row].0 == class && !self.pmcs.iter().any(|pmc| blocks(pmc, row))
        };
        let row = (0..self.rows.len()).find(is_free).ok_or(Errno::EINVAL)?;
        let kind = if self.version >> 24 == 9 {
            mode << 12 | (class & 0xf) << 8
        } else {
            mode << 16 | class << 8
        };
        let (id, rate) = (cpu.unwrap_or(0xfff) << 20 | kind | row as u32, long(request, 32));
        let (owner, period) = (std::process::id().cast_signed(), rate.max(self.least_period));
        let subclass = word(request, 48);
        let mut pmc = Pmc { id, owner, class, event, flags, config, subclass, ..Pmc::default() };
        (pmc.caps, pmc.mode, pmc.row, pmc.cpu, pmc.period) = (wanted, mode, row, cpu, period);
        let stale = pmc.register().and_then(|register| self.registers.get(&register));
        pmc.value = stale.copied().unwrap_or(0);
        self.pmcs.push(pmc);
        let name = name.filter(|_| class == SOFT).map(|name| name.as_bytes());
        self.log(
            0,
            Body::Allocate(Allocate::new(PmcId(id), EventCode(event), PmcFlags(flags), rate, name)),
        );
        Ok(id)
    }

    fn attach(&mut self, id: u32, pid: i32) -> Result<(), Errno> {
        self.attach_errors.pop().map_or(Ok(()), Err)?;
        let pmc = self.pmc(id)?;
        require(pmc.cpu.is_none(), Errno::EINVAL)?;
        require(!pmc.is_running, Errno::EBUSY)?;
        require(!pmc.targets.contains(&pid), Errno::EEXIST)?;
        pmc.targets.push(pid);
        Ok(())
    }

    fn start(&mut self, id: u32) -> Result<(), Errno> {
        let (has_log, register) = (self.writer.is_some(), self.pmc(id)?.register());
        let is_in_use = |pmc: &Pmc| pmc.is_running && pmc.register() == register;
        assert!(register.is_none() || !self.pmcs.iter().any(is_in_use), "the kernel panics");
        let pmc = self.pmc(id)?;
        require(has_log || pmc.mode % 2 == 1 && pmc.flags & 0xc == 0, Errno::EDOOFUS)?;
        if pmc.cpu.is_none() && pmc.targets.is_empty() {
            assert!(pmc.mode % 2 == 1, "a sampler that is attached to its owner logs nothing");
            pmc.targets.push(pmc.owner);
        }
        if pmc.class != TSC {
            pmc.value = 0;
        }
        pmc.is_running = true;
        Ok(())
    }
}

fn caps(class: u32) -> u32 {
    match class {
        INTEL => 0x3ff,
        AMD | ARM => 0x1ff,
        // These know no privilege levels.
        UNCORE => 0x1f8,
        MESH => 0x2160,
        TSC => 0x20,
        _ => 0x67,
    }
}
