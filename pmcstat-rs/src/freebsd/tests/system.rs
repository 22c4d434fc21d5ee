//! A fake FreeBSD around the fake driver, and a run on it.

use std::cell::{RefCell, RefMut};
use std::rc::Rc;
use std::time::Duration;

use kmod_shim::freebsd::{Region, System, Task};
use kmod_shim::hwpmc::{Class, Encoding, Errno, Hwpmc, Scope};
use pmc_profile::{Recording, Source};
use testkit::Scratch;

use super::driver::{Fake, Machine, SOFT};
use crate::backend::{Counters, Kernel, Targets};
use crate::failure::{Result, Warnings};
use crate::freebsd::FreeBsd;
use crate::log::{Destination, Journal};

pub const MAJOR_9: u32 = 0x0903_0000;
pub const MAJOR_10: u32 = 0x0a00_0000;
/// The process that stands for the command.
pub const PID: i32 = 700;
/// The one event of the fake libpmc.
pub const MODEL_EVENT: &str = "uops_issued.any";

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

    /// Stops, and reads the log with no file at hand.
    pub fn finish(mut self) -> Recording {
        self.counters.stop(&mut self.journal).unwrap();
        self.journal.finish().unwrap();
        let mut options = pmc_profile::Options::default();
        options.search.sysroots.push(self.scratch.path("empty"));
        match Source::open(&self.scratch.path("log"), &options).unwrap().remove(0) {
            Source::Log(recording) => *recording,
            Source::Text(text) => panic!("{text:?}"),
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

    fn sysctl(&self, name: &str) -> Option<Vec<u8>> {
        let integers = |values: &[u64]| {
            values.iter().flat_map(|&value| (value as u32).to_ne_bytes()).collect()
        };
        let machine = self.machine();
        Some(match name {
            "hw.pagesize" => integers(&[self.page_size]),
            "kern.clockrate" => integers(&[1000, 1000, 0, 127, 8128]),
            "machdep.tsc_freq" => 2_000_000_000u64.to_ne_bytes().into(),
            "kern.hwpmc.mincount" if machine.version >= MAJOR_10 => {
                integers(&[machine.least_period])
            }
            _ => return None,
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

    fn model_events(&self) -> Vec<(String, String)> {
        vec![(MODEL_EVENT.into(), "Micro-operations issued".into())]
    }

    fn model_event(&self, name: &str, scope: Scope) -> Option<(Encoding, u64)> {
        (name == MODEL_EVENT).then(|| (Encoding::x86(Class::INTEL, 0x010e, 77, scope), 2_000_003))
    }

    fn model_event_index(&self, name: &str) -> Option<u32> {
        (name == "br_inst_retired.all_branches").then_some(42)
    }
}
