//! FreeBSD's hwpmc(4), as typed requests over one call. It builds everywhere, so that the logic
//! above it can be tested against a fake [`Driver`].

#[cfg_attr(not(target_os = "freebsd"), allow(dead_code, reason = "the real system uses the rest"))]
pub(crate) mod abi;
mod encoding;
mod errno;

use std::os::fd::{AsRawFd, BorrowedFd};

use abi::*;
pub use encoding::{Class, Encoding, Scope, Sharing};
pub use errno::Errno;
use zerocopy::{FromBytes, FromZeros, IntoBytes};

use crate::until_nul;

/// The module's system call.
pub trait Driver {
    /// Runs operation `op`, which reads and writes the structure in `argument`.
    fn call(&self, op: u32, argument: &mut [u8]) -> Result<(), Errno>;
}

/// A request for a counter. `mode` and `flags` are numbered as in the log.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the names say it all")]
pub struct Allocation {
    pub mode: u32,
    pub flags: u32,
    pub cpu: Option<u32>,
    pub period: u64,
}

/// An allocated counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pmc(pub u32);

/// One counter of a CPU, allocated or not.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Row {
    /// Its kind.
    pub class: Class,
    /// The process that has allocated it.
    pub owner: Option<i32>,
    /// The period at which it really samples.
    pub period: u64,
}

/// The driver's counts of what it dropped, for the whole machine. They wrap.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Losses {
    /// Samples for which a CPU's ring had no room.
    pub ring_full: u32,
    /// Records for which no log buffer was free.
    pub buffers_full: u32,
}

/// A connection to the driver. Its counters and log belong to the process.
pub struct Hwpmc {
    driver: Box<dyn Driver>,
    version: u32,
    machine: CpuInfo,
}

impl Hwpmc {
    /// Asks the driver for its version and counters. [`Errno::EPROGMISMATCH`] means a major other
    /// than 9 and 10, whose structures may differ.
    pub fn new(driver: Box<dyn Driver>) -> Result<Self, Errno> {
        let mut hwpmc = Self { driver, version: 0, machine: CpuInfo::new_zeroed() };
        // The driver refuses only callers that claim to be newer than itself.
        hwpmc.version = hwpmc.call(PMC_OP_GETMODULEVERSION, 0)?;
        if !matches!(hwpmc.version >> 24, 9 | 10) {
            return Err(Errno::EPROGMISMATCH);
        }
        hwpmc.machine = hwpmc.call(PMC_OP_GETCPUINFO, hwpmc.machine)?;
        Ok(hwpmc)
    }

    fn call<T: FromBytes + IntoBytes>(&self, op: u32, mut argument: T) -> Result<T, Errno> {
        self.driver.call(op, argument.as_mut_bytes()).map(|()| argument)
    }

    /// The driver's version: major in bits 31-24, minor in 23-16.
    pub fn version(&self) -> u32 {
        self.version
    }

    /// The number that CPU ids stay below. Some of those may be inactive.
    pub fn cpu_limit(&self) -> u32 {
        self.machine.pm_ncpu
    }

    fn class_infos(&self) -> impl Iterator<Item = &ClassInfo> {
        let classes = self.machine.pm_classes.iter().take(self.machine.pm_nclass as usize);
        classes.filter(|info| info.pm_num > 0)
    }

    /// The classes of which the machine has counters.
    pub fn classes(&self) -> impl Iterator<Item = Class> {
        self.class_infos().map(|info| Class(info.pm_class))
    }

    /// The width in bits of the counters of `class`, if the machine has any.
    pub fn width(&self, class: Class) -> Option<u32> {
        self.class_infos().find(|info| info.pm_class == class.0).map(|info| info.pm_width)
    }

    /// What the driver tells of the CPUs that share `pmc`, a counter of `class`.
    pub fn sharing(&self, pmc: Pmc, class: Class) -> Sharing {
        let own = self.call(PMC_OP_GETCAPS, [pmc.0, 0]).ok().map(|[_, caps]| caps);
        let of_class = self.class_infos().find(|info| info.pm_class == class.0);
        match own.or(of_class.map(|info| info.pm_caps)).unwrap_or(0) {
            caps if caps & PMC_CAP_SYSWIDE != 0 => Sharing::Machine,
            caps if caps & PMC_CAP_DOMWIDE != 0 => Sharing::Domain,
            _ => Sharing::None,
        }
    }

    /// The names and codes of the software events.
    pub fn soft_events(&self) -> Result<Vec<(String, u32)>, Errno> {
        let mut request = SoftEvents::new_box_zeroed().map_err(|_| Errno::ENOMEM)?;
        request.pm_class = PMC_CLASS_SOFT;
        self.driver.call(PMC_OP_GETDYNEVENTINFO, request.as_mut_bytes())?;
        let events = request.pm_events.iter().take(request.pm_nevent as usize);
        Ok(events
            .map(|event| {
                (String::from_utf8_lossy(until_nul(&event.pm_ev_name)).into(), event.pm_ev_code)
            })
            .collect())
    }

    /// The counters of `cpu`. An allocated one's position is the lowest byte of its [`Pmc`].
    pub fn rows(&self, cpu: u32) -> Result<Vec<Row>, Errno> {
        let mut request = PmcInfoHead { pm_cpu: cpu, _pad: 0 }.as_bytes().to_vec();
        request.resize(request.len() + self.machine.pm_npmc as usize * size_of::<PmcInfo>(), 0);
        self.driver.call(PMC_OP_GETPMCINFO, &mut request)?;
        let rows = request[size_of::<PmcInfoHead>()..].chunks(size_of::<PmcInfo>());
        let row = |info: PmcInfo| Row {
            class: Class(info.pm_class),
            owner: Some(info.pm_ownerpid).filter(|&pid| pid >= 0),
            period: info.pm_reloadcount,
        };
        Ok(rows.flat_map(PmcInfo::read_from_bytes).map(row).collect())
    }

    /// What has been dropped since the module was loaded.
    pub fn losses(&self) -> Result<Losses, Errno> {
        let stats = self.call(PMC_OP_GETDRIVERSTATS, DriverStats::new_zeroed())?;
        Ok(Losses {
            ring_full: stats.pm_intr_bufferfull,
            buffers_full: stats.pm_buffer_requests_failed,
        })
    }

    /// Sends the log to `file`, which must block. `None` ends it, and discards what is unwritten.
    pub fn configure_log(&self, file: Option<BorrowedFd<'_>>) -> Result<(), Errno> {
        let pm_logfd = file.map_or(-1, |file| file.as_raw_fd());
        self.call(PMC_OP_CONFIGURELOG, ConfigureLog { pm_flags: 0, pm_logfd }).map(drop)
    }

    /// Queues every CPU's buffer for writing, without waiting for that.
    pub fn flush_log(&self) -> Result<(), Errno> {
        self.driver.call(PMC_OP_FLUSHLOG, &mut [])
    }

    /// Queues the close record, after which nothing more is logged.
    pub fn close_log(&self) -> Result<(), Errno> {
        self.driver.call(PMC_OP_CLOSELOG, &mut [])
    }

    /// Logs a USERDATA record.
    pub fn write_log(&self, value: u32) -> Result<(), Errno> {
        self.call(PMC_OP_WRITELOG, WriteLog { pm_userdata: value }).map(drop)
    }

    /// Allocates a counter, stopped. Its record is logged only if the log is configured already.
    pub fn allocate(&self, encoding: &Encoding, wanted: &Allocation) -> Result<Pmc, Errno> {
        let Allocation { mode, flags, cpu, period } = *wanted;
        let request = |flags| Allocate {
            pm_caps: encoding.caps,
            pm_cpu: cpu.unwrap_or(u32::MAX),
            pm_class: encoding.class.0,
            pm_ev: encoding.code,
            pm_flags: flags,
            pm_mode: mode,
            pm_count: period,
            pm_md: encoding.config,
            ..Allocate::new_zeroed()
        };
        // Major 9 refuses this flag and major 10 demands it, perhaps but for its first kernels.
        let marked = (encoding.is_in_config && self.version >> 24 >= 10)
            .then(|| self.call(PMC_OP_PMCALLOCATE, request(flags | PMC_F_EV_PMU)));
        let pm_pmcid = match marked {
            None | Some(Err(Errno::EINVAL)) => {
                self.call(PMC_OP_PMCALLOCATE, request(flags))?.pm_pmcid
            }
            Some(outcome) => outcome?.pm_pmcid,
        };
        Ok(Pmc(pm_pmcid))
    }

    /// Sets the period of a stopped counter. Older drivers only log the one that it was allocated with.
    pub fn set_period(&self, pmc: Pmc, period: u64) -> Result<(), Errno> {
        let request = SetCount { pm_count: period, pm_pmcid: pmc.0, _pad: 0 };
        self.call(PMC_OP_PMCSETCOUNT, request).map(drop)
    }

    /// Makes a stopped per-process counter watch `pid`.
    pub fn attach(&self, pmc: Pmc, pid: i32) -> Result<(), Errno> {
        self.call(PMC_OP_PMCATTACH, Attach { pm_pmc: pmc.0, pm_pid: pid }).map(drop)
    }

    /// Starts a counter.
    pub fn start(&self, pmc: Pmc) -> Result<(), Errno> {
        self.call(PMC_OP_PMCSTART, Simple { pm_pmcid: pmc.0 }).map(drop)
    }

    /// Stops a counter. Its samples that are not yet in a log buffer are dropped.
    pub fn stop(&self, pmc: Pmc) -> Result<(), Errno> {
        self.call(PMC_OP_PMCSTOP, Simple { pm_pmcid: pmc.0 }).map(drop)
    }

    /// Gives a counter back.
    pub fn release(&self, pmc: Pmc) -> Result<(), Errno> {
        self.call(PMC_OP_PMCRELEASE, Simple { pm_pmcid: pmc.0 }).map(drop)
    }

    /// A counter's value. That of a system-wide one wraps, and is stale until it has been started.
    pub fn read(&self, pmc: Pmc) -> Result<u64, Errno> {
        let request = ReadWrite { pm_flags: PMC_F_OLDVALUE, pm_pmcid: pmc.0, pm_value: 0 };
        self.call(PMC_OP_PMCRW, request).map(|request| request.pm_value)
    }
}
