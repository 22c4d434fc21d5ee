//! Made-up machines: their sysfs trees, and the rules by which their kernels open a counter.

use std::fs;
use std::io;

use kmod_shim::perf_event::{Features, Settings};
use tempfile::TempDir;

use crate::cli;
use crate::failure::{Result, Warnings};
use crate::linux::budget::Budget;
use crate::linux::host::Host;
use crate::linux::open::Site;
use crate::linux::plan::{self, Plan};
use crate::linux::pmus;

pub const ALL_FEATURES: Features =
    Features { kernel_code: true, build_ids: true, follows_threads_alone: true, lost_counts: true };

pub struct Machine {
    pub host: Host,
    _devices: TempDir,
}

/// A request as a machine will have it.
pub struct Planned {
    pub plan: Plan,
    /// The position of its part, and the site, of each counter.
    pub counters: Vec<(usize, Site)>,
    pub warnings: Vec<String>,
}

impl Machine {
    /// It has four CPUs. Each line of `files` is a path and its text, and `refusal` gives an errno.
    pub fn new(files: &str, refusal: impl Fn(&Settings, Site) -> Option<i32> + 'static) -> Self {
        let devices = tempfile::tempdir().unwrap();
        for line in files.lines() {
            let (path, text) = line.trim().split_once(' ').unwrap_or((line.trim(), ""));
            let path = devices.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n")).unwrap();
        }
        let host = Host {
            cpus: vec![0, 1, 2, 3],
            pmus: pmus::read(devices.path()),
            features: ALL_FEATURES,
            version: (6, 15),
            budget: Budget::default(),
            try_open: Box::new(move |settings, site| match refusal(settings, site) {
                Some(errno) => Err(io::Error::from_raw_os_error(errno)),
                None => Ok(true),
            }),
        };
        Self { host, _devices: devices }
    }

    /// Plans the first event of a command line. A target has one thread.
    pub fn plan(&self, line: &str) -> Result<Planned> {
        let options = cli::parse(format!("{line} true").split(' ').map(Into::into))?;
        let request = &options.requests[0];
        let task = (!request.mode.is_system()).then_some((7, 7));
        let site = |cpu| Site { task, cpu, is_held: false };
        let sites = if task.is_some() && !request.logs() {
            vec![site(None)]
        } else {
            let cpus = request.toggles.cpus.as_ref().unwrap_or(&self.host.cpus);
            cpus.iter().map(|&cpu| site(Some(cpu))).collect()
        };
        let mut warnings = Warnings::default();
        let plan = plan::negotiate(request, &options, &self.host, &sites, &mut warnings)?.unwrap();
        let mut counters = Vec::new();
        for (index, part) in plan.parts.iter().enumerate() {
            counters.extend(plan::sites_of(part, &sites).into_iter().map(|site| (index, site)));
        }
        Ok(Planned { plan, counters, warnings: warnings.take() })
    }

    /// Each counter that would be opened, as `TYPE:CONFIG`, then `@CPU` and a `p` for each level
    /// of precision.
    pub fn opens(&self, line: &str) -> String {
        let Planned { plan, counters, .. } = self.plan(line).unwrap();
        let describe = |(part, site): (usize, Site)| {
            let Settings { source, precision, .. } = plan.settings_of(&plan.parts[part]);
            let cpu = site.cpu.map_or(String::new(), |cpu| format!("@{cpu}"));
            format!("{}:{:#x}{cpu}{}", source.kind, source.config[0], "p".repeat(precision.into()))
        };
        counters.into_iter().map(describe).collect::<Vec<_>>().join(" ")
    }

    pub fn refusal(&self, line: &str) -> String {
        self.plan(line).err().expect("it was not refused").message
    }
}

/// The PMU that a counter names: in a generic event's high bits, or else by its type.
fn named_pmu(settings: &Settings) -> Option<u64> {
    match settings.source.kind {
        0 | 3 => Some(settings.source.config[0] >> 32).filter(|&pmu| pmu != 0),
        kind => Some(kind.into()),
    }
}

/// Intel's hybrid layout. Here the small cores lack `dc-misses` and the highest precision.
pub fn alder_lake() -> Machine {
    let files = "cpu_core/type 4
        cpu_core/cpus 0-1
        cpu_core/format/event config:0-7
        cpu_core/format/umask config:8-15
        cpu_core/format/ldlat config1:0-15
        cpu_core/events/mem-stores event=0xcd,umask=0x2
        cpu_core/events/slots event=0x00,umask=0x4
        cpu_atom/type 8
        cpu_atom/cpus 2-3
        cpu_atom/format/event config:0-7
        cpu_atom/format/umask config:8-15
        cpu_atom/events/mem-stores event=0xd0,umask=0x6";
    Machine::new(files, |settings, site| {
        let is_small = named_pmu(settings) == Some(8);
        if settings.source.is_software() {
            None
        } else if site.cpu.is_some_and(|cpu| (cpu >= 2) != is_small)
            || is_small && settings.source.kind == 3
        {
            Some(libc::ENOENT)
        } else {
            (is_small && settings.precision > 2).then_some(libc::EOPNOTSUPP)
        }
    })
}

/// Arm's big.LITTLE, with or without a kernel that takes a PMU in a generic event.
pub fn big_little(takes_pmu: bool) -> Machine {
    let files = "armv8_cortex_a53/type 7
        armv8_cortex_a53/cpus 0-2
        armv8_cortex_a53/format/event config:0-15
        armv8_cortex_a53/events/l2d_cache event=0x0016
        armv8_cortex_a72/type 8
        armv8_cortex_a72/cpus 3
        armv8_cortex_a72/format/event config:0-15
        armv8_cortex_a72/events/l2d_cache event=0x0016";
    Machine::new(files, move |settings, _| {
        let names_pmu = settings.source.kind == 0 && named_pmu(settings).is_some();
        (names_pmu && !takes_pmu).then_some(libc::ENOENT)
    })
}

/// Two packages of like cores, each with an energy counter and two memory controllers.
pub fn xeon() -> Machine {
    let mut files = "cpu/type 4
        cpu/format/event config:0-7,32-35
        cpu/format/cmask config:24-31
        cpu/format/ldlat config1:0-15
        cpu/events/mem-loads event=0x1cd,ldlat=3
        power/type 20
        power/cpumask 0,2
        power/format/event config:0-7
        power/events/energy-pkg event=0x02
        power/events/energy-pkg.scale 2.3283064365386962890625e-10
        power/events/energy-pkg.unit Joules"
        .to_owned();
    for unit in 0..2 {
        files += &format!(
            "\nuncore_imc_{unit}/type 1{unit}
            uncore_imc_{unit}/cpumask 0,2
            uncore_imc_{unit}/format/event config:0-7
            uncore_imc_{unit}/format/umask config:8-15
            uncore_imc_{unit}/events/cas_count_read event=0x04,umask=0x03
            uncore_imc_{unit}/events/cas_count_read.scale 6.103515625e-5
            uncore_imc_{unit}/events/cas_count_read.unit MiB"
        );
    }
    Machine::new(&files, |_, _| None)
}

/// Precise cycles go to IBS, which has two levels and cannot leave out a mode.
pub fn zen() -> Machine {
    Machine::new("cpu/type 4\ncpu/caps/max_precise 0\nibs_op/type 11", |settings, _| match settings
        .precision
    {
        0 => None,
        3 => Some(libc::EOPNOTSUPP),
        _ if settings.source.config[0] != 0 => Some(libc::ENOENT),
        _ => settings.exclude_kernel.then_some(libc::EINVAL),
    })
}

/// No PMU, and a user who may not watch the kernel.
pub fn unprivileged_guest() -> Machine {
    Machine::new(
        "msr/type 9\nmsr/format/event config:0-63\nmsr/events/tsc event=0x00",
        |settings, _| match settings.source.kind {
            _ if !settings.exclude_kernel => Some(libc::EACCES),
            1 => None,
            9 => Some(libc::EINVAL),
            _ => Some(libc::ENOENT),
        },
    )
}
