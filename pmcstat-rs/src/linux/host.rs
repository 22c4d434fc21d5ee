//! What the machine and its kernel offer. Tests make up other machines.

use std::io;
use std::sync::OnceLock;

use kmod_shim::perf_event::{Features, Follow, Settings, Source};

use super::budget::Budget;
use super::open::{Site, open_at};
use super::pmus::{self, Pmu};
use super::procfs;

/// Opens a counter and closes it again. False if its thread has exited.
pub type TryOpen = dyn Fn(&Settings, Site) -> io::Result<bool>;

pub struct Host {
    /// Those that are online.
    pub cpus: Vec<u32>,
    pub pmus: Vec<Pmu>,
    pub features: Features,
    /// The kernel's major and minor version, for what no probe tells.
    pub version: (u32, u32),
    pub try_open: Box<TryOpen>,
    /// What sampling can afford here, once the rings are there.
    pub budget: Budget,
}

impl Host {
    pub fn this_machine() -> Self {
        let release = kmod_shim::os::names().release;
        let mut numbers = release.split(['.', '-']).map(|number| number.parse().unwrap_or(0));
        Self {
            cpus: procfs::online_cpus(),
            pmus: pmus::read(pmus::DEVICES.as_ref()),
            features: features(),
            version: (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)),
            try_open: Box::new(try_open),
            budget: Budget::default(),
        }
    }

    /// Whether a precise sample's user registers are all of one moment, as unwinding needs.
    ///
    /// AMD's IBS notes only the instruction pointer, and the rest is the later interrupt's. Intel's
    /// PEBS can note them all, but Linux has it do so only since 6.15.
    pub fn has_precise_registers(&self) -> bool {
        self.version >= (6, 15) && self.pmus.iter().all(|pmu| pmu.name != "ibs_op")
    }
}

fn try_open(settings: &Settings, site: Site) -> io::Result<bool> {
    open_at(settings, site, None).map(|counter| counter.is_some())
}

/// Those of the running kernel.
pub fn features() -> Features {
    static FEATURES: OnceLock<Features> = OnceLock::new();
    *FEATURES.get_or_init(|| probe_features(&try_open))
}

/// Tries each feature by itself, since distributions add some to older kernels.
pub fn probe_features(try_open: &TryOpen) -> Features {
    let has = |features| {
        let settings = Settings {
            source: Source::NOTHING,
            exclude_kernel: true,
            reports_tasks: true,
            follow: Follow::Threads,
            features,
            ..Settings::default()
        };
        let this_thread = Site { task: Some((0, 0)), cpu: None, is_held: false };
        // Any other error will come again with the first real counter, and is explained then.
        !try_open(&settings, this_thread).is_err_and(|e| e.raw_os_error() == Some(libc::EINVAL))
    };
    let none = Features::default();
    Features {
        kernel_code: has(Features { kernel_code: true, ..none }),
        build_ids: has(Features { build_ids: true, ..none }),
        follows_threads_alone: has(Features { follows_threads_alone: true, ..none }),
        lost_counts: has(Features { lost_counts: true, ..none }),
    }
}
