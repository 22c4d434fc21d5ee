//! A fake FreeBSD around the fake driver, and a run on it.

use std::cell::{RefCell, RefMut};
use std::rc::Rc;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use kmod_shim::freebsd::{Exec, Refusal, Region, System, Task, Tracer};
use kmod_shim::hwpmc::{Allocation, Class, Encoding, Errno, Hwpmc, Pmc, Scope};
use pmc_profile::{Recording, Source};
use testkit::Scratch;

use super::driver::{
    AMD, CACHE_CPUS, DOMAIN_CPUS, FABRIC, Fake, INTEL, MESH, Machine, SOFT, STAMPS_PER_SECOND,
    UNCORE,
};
use crate::backend::{Count, Counters, Kernel, Targets};
use crate::failure::{Result, Warnings};
use crate::freebsd::FreeBsd;
use crate::log::{Destination, Journal};

pub const MAJOR_9: u32 = 0x0903_0000;
pub const MAJOR_10: u32 = 0x0a00_0000;
/// The process that stands for the command.
pub const PID: i32 = 700;
pub const MODEL_EVENT: &str = "uops_issued.any";
/// The fake libpmc's table: name, class, selector and subclass.
const MODEL_EVENTS: [(&str, u32, u64, u32); 5] = [
    (MODEL_EVENT, INTEL, 0x010e, 0),
    ("refused_by_the_driver", INTEL, 0x0300, 0),
    ("unc_cbo_cache_lookup.any_es", UNCORE, 0x8634, 0),
    // The real table too has this one as a core's.
    ("l3_request_g1.caching_l3_cache_accesses", AMD, 0x8001, 0),
    ("dram_channel_data_controller_0", AMD, 0x3807, FABRIC),
];
pub const MESH_EVENT: &str = "hnf_cache_miss";

#[derive(Clone, Default)]
pub struct Host {
    pub machine: Rc<RefCell<Machine>>,
    pub is_unloaded: bool,
    pub page_size: u64,
    pub mappings: Vec<Region>,
}

impl Host {
    /// A machine whose CPU 1 is offline, with the software counters and these: class and width.
    pub fn new(version: u32, rows: &[(u32, u32)]) -> Self {
        let machine = Machine {
            version,
            rows: [rows, &[(SOFT, 64); 4]].concat(),
            cpus: vec![true, false, true],
            least_period: 1,
            has_free_buffer: true,
            ..Machine::default()
        };
        Self { machine: Rc::new(machine.into()), page_size: 4096, ..Self::default() }
    }

    pub fn machine(&self) -> RefMut<'_, Machine> {
        self.machine.borrow_mut()
    }

    /// Starts `pmcstat-rs` with the words of `line`.
    pub fn start(&self, line: &str) -> Result<Run> {
        let options = crate::cli::parse(line.split(' ').map(Into::into))?;
        let targets =
            Targets { command: options.command.first().map(|_| PID), ..Targets::default() };
        let (mut warnings, scratch) = (Warnings::default(), Scratch::default());
        let mut counters =
            FreeBsd(Rc::new(self.clone())).open(&options, &targets, &mut warnings)?;
        let mut journal = Journal::new(counters.format());
        counters.start(&mut journal)?;
        if options.logs() {
            journal.write_to(
                "log",
                vec![Box::new(Destination::open(scratch.path("log").as_ref())?)],
                true,
            );
        }
        Ok(Run { counters, journal, warnings: warnings.take().join("\n"), scratch })
    }
}

pub struct Run {
    pub counters: Box<dyn Counters>,
    pub warnings: String,
    journal: Journal,
    scratch: Scratch,
}

impl Run {
    pub fn collect(&mut self) {
        self.counters.collect(Duration::from_millis(20), &mut self.journal).unwrap();
    }

    pub fn stop(&mut self) -> Vec<Count> {
        self.counters.stop(&mut self.journal).unwrap();
        self.counters.counts().unwrap()
    }

    /// Stops, and reads the log with no file at hand.
    pub fn finish(mut self) -> Recording {
        self.stop();
        self.journal.finish().unwrap();
        let mut options = pmc_profile::Options::default();
        options.search.sysroots.push(self.scratch.path("empty"));
        match Source::open(&self.scratch.path("log"), &options).unwrap().remove(0) {
            Source::Log(recording) => *recording,
            Source::Import(import) => panic!("{import:?}"),
        }
    }
}

impl System for Host {
    fn hwpmc(&self) -> Result<Hwpmc, Errno> {
        if self.is_unloaded {
            Err(Errno::ENOENT)
        } else {
            Hwpmc::new(Box::new(Fake(self.machine.clone())))
        }
    }

    /// A fake would prove nothing of a D program, so DTrace is tested only on real kernels.
    fn dtrace(&self, _: &str, _: &[(&str, String)]) -> Result<Box<dyn Tracer>, Refusal> {
        Err(Refusal::NotPermitted)
    }

    fn stamp(&self) -> u64 {
        self.machine().time
    }

    fn sysctl(&self, name: &str) -> Option<Vec<u8>> {
        let integers = |values: &[u64]| {
            values.iter().flat_map(|&value| (value as u32).to_ne_bytes()).collect()
        };
        let machine = self.machine();
        Some(match name {
            "hw.pagesize" => integers(&[self.page_size]),
            "kern.clockrate" => integers(&[1000, 1000, 0, 127, 8128]),
            "machdep.tsc_freq" => STAMPS_PER_SECOND.to_ne_bytes().into(),
            "kern.hwpmc.stats.overwrites" => machine.late_samples.to_ne_bytes().into(),
            "kern.hwpmc.cpuid" => "AuthenticAMD-23-31-0\0".into(),
            "kern.sched.topology_spec" => topology(machine.cpus.len() as u32).into(),
            "kern.hwpmc.mincount" if machine.version >= MAJOR_10 => {
                integers(&[machine.least_period])
            }
            _ => {
                let cpu: u32 =
                    name.strip_prefix("dev.cpu.")?.strip_suffix(".%domain")?.parse().ok()?;
                integers(&[(cpu / DOMAIN_CPUS).into()])
            }
        })
    }

    fn processes(&self) -> Vec<Task> {
        self.threads(PID)
    }

    fn threads(&self, pid: i32) -> Vec<Task> {
        let mut task = Task::default();
        (task.pid, task.parent, task.tid) = (pid, 1, 100_000 + pid.cast_unsigned());
        (task.process_name, task.thread_name) = ("app".into(), "worker".into());
        vec![task]
    }

    fn mappings(&self, _: i32) -> Vec<Region> {
        self.mappings.clone()
    }

    fn kernel_files(&self) -> Vec<Region> {
        Vec::new()
    }

    fn watch_execs(&self, _: &[i32]) -> Option<Receiver<Exec>> {
        None
    }

    fn watch_threads(&self, _: &[i32], _: bool) {}

    fn model_events(&self) -> Vec<(String, String)> {
        let has_class = |class| self.machine().rows.iter().any(|row| row.0 == class);
        let events = MODEL_EVENTS.iter().filter(|event| has_class(event.1));
        events.map(|event| (event.0.into(), String::new())).collect()
    }

    fn model_event(&self, name: &str, scope: Scope) -> Option<Encoding> {
        let &(_, class, selector, subclass) = MODEL_EVENTS.iter().find(|event| event.0 == name)?;
        Some(match class {
            INTEL => Encoding::x86(Class::INTEL, selector, scope),
            _ => Encoding::from_table(Class(class), 77, 0x160, [selector, subclass.into(), 0, 0]),
        })
    }

    fn model_period(&self, _: &str) -> Option<u64> {
        Some(2_000_003)
    }

    fn class_events(&self, class: Class) -> Vec<String> {
        Vec::from_iter((class.0 == MESH).then(|| MESH_EVENT.into()))
    }

    fn allocate_by_name(&self, spec: &str, wanted: &Allocation) -> Result<Pmc, Errno> {
        let node = spec.split_once(",nodeid=").and_then(|(_, node)| node.parse().ok());
        let config = [node.ok_or(Errno::EINVAL)?, 0, 0, 0];
        self.hwpmc()?.allocate(&Encoding::from_table(Class(MESH), 0, 0x60, config), wanted)
    }
}

/// As the scheduler prints it.
fn topology(cpus: u32) -> String {
    let group = |level, cpus: std::ops::Range<u32>| {
        let list = Vec::from_iter(cpus.clone().map(|cpu| cpu.to_string())).join(", ");
        let count = cpus.len();
        format!(
            "<group level=\"2\" cache-level=\"{level}\">\n <cpu count=\"{count}\" mask=\"0\">{list}</cpu>\n"
        )
    };
    let caches =
        (0..cpus).step_by(CACHE_CPUS as usize).map(|first| group(3, first..first + CACHE_CPUS));
    group(0, 0..cpus) + &String::from_iter(caches)
}
