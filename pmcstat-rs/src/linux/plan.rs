//! Decides which counters an event gets, settling for less where the kernel insists.

use std::io;

use kmod_shim::perf_event::{Follow, Rate, Settings, Source};
use pmclog_format::Mode;

use super::events::{self, Part};
use super::host::Host;
use super::open::{Site, explain, permission_cure};
use super::pmus::Scope;
use super::procfs;
use crate::cli::{Options, Request};
use crate::failure::{Result, Warnings};

/// The kernel's timers fire no more often than every so many nanoseconds.
pub const SHORTEST_TIMER: u64 = 10_000;
const HIGHEST_PRECISION: u8 = 3;

/// A request as the kernel will have it.
#[derive(Clone, Debug)]
pub struct Plan {
    pub name: String,
    /// What was asked for, if this is a stand-in.
    pub requested: Option<String>,
    /// What its parts have in common, with the source of the first.
    pub settings: Settings,
    pub parts: Vec<Part>,
}

impl Plan {
    pub fn settings_of(&self, part: &Part) -> Settings {
        Settings { source: part.source, precision: part.precision, ..self.settings.clone() }
    }

    pub fn is_user_only(&self) -> bool {
        self.settings.exclude_kernel && !self.counts_time()
    }

    /// A timer's count is the time that has passed, whichever mode is excluded.
    fn counts_time(&self) -> bool {
        self.settings.rate.is_none() && self.settings.source.is_timer()
    }
}

/// Where `part` needs counters in order to cover `sites`.
pub fn sites_of(part: &Part, sites: &[Site]) -> Vec<Site> {
    let mut own = Vec::new();
    for &site in sites {
        match (site.cpu, &part.scope) {
            (Some(cpu), scope) if !scope.has(cpu) => {}
            (None, Scope::Cores(cpus)) if part.needs_cpu => {
                own.extend(cpus.iter().map(|&cpu| Site { cpu: Some(cpu), ..site }));
            }
            _ => own.push(site),
        }
    }
    own
}

/// Finds the settings with which `request` opens at `sites`, of which there must be one, or says
/// why there are none. `None` if it is optional and the machine lacks it.
pub fn negotiate(
    request: &Request,
    options: &Options,
    host: &Host,
    sites: &[Site],
    warnings: &mut Warnings,
) -> Result<Option<Plan>> {
    let spec = &request.spec;
    let mut wanted = wanted_parts(request, host, sites)?;
    let settings = first_settings(request, host);
    let mut plan = Plan { name: spec.name.clone(), requested: None, settings, parts: Vec::new() };
    let mut denial = None;
    loop {
        plan.settings.source = wanted[0].source;
        if request.mode.is_sampling() {
            plan.settings.rate =
                Some(rate(request, plan.settings.source, options.frequency, host)?);
        }
        let error = match settle_parts(&plan, &wanted, host, sites) {
            Ok(parts) => {
                plan.parts = parts;
                break;
            }
            Err(error) => error,
        };
        let is_cycles =
            spec.common().is_some_and(|event| event.name == "cycles") && !spec.shapes_counting();
        match error.raw_os_error().unwrap_or(0) {
            libc::ENOENT | libc::ENODEV | libc::EOPNOTSUPP
                if is_cycles && !request.is_optional && plan.requested.is_none() =>
            {
                wanted = vec![Part::software(Source::CPU_CLOCK)];
                plan.requested = Some(std::mem::replace(&mut plan.name, "cpu-clock".into()));
            }
            // Without the kernel, most would count nothing.
            libc::EACCES | libc::EPERM if plan.settings.source.is_tracepoint() => {
                return Err(spec.refuse(permission_cure(if request.mode.is_system() {
                    0
                } else {
                    1
                })));
            }
            libc::EACCES | libc::EPERM if !plan.settings.exclude_kernel && !spec.kernel => {
                plan.settings.exclude_kernel = true;
                denial = Some(error);
            }
            code if request.is_optional && code != libc::EMFILE => return Ok(None),
            // Only the cores can tell the kernel from user space.
            libc::EINVAL if denial.is_some() && !wanted[0].is_core && !wanted[0].pmu.is_empty() => {
                let cure = permission_cure(if request.mode.is_system() { 0 } else { 1 });
                return Err(spec.refuse(format!("it cannot leave the kernel out; {cure}")));
            }
            _ => return Err(explain(request, sites[0], &error)),
        }
    }
    if plan.counts_time() && spec.user != spec.kernel {
        let stand_in = if plan.requested.is_some() {
            "this machine has only a timer for it, and "
        } else {
            ""
        };
        return Err(spec.refuse(format!(
            "{stand_in}Linux counts a timer in user space and the kernel alike; \
             leave out usr and os, sample it, or see the user and sys times of --stat"
        )));
    }
    if denial.is_some() && plan.is_user_only() {
        warnings.add(format!("measuring user space only; {}", permission_cure(1)));
    }
    warn_of_limits(request, &plan, host, sites, warnings);
    Ok(Some(plan))
}

fn first_settings(request: &Request, host: &Host) -> Settings {
    let Request { spec, toggles, mode, .. } = request;
    let call_chains = request.has_call_chains();
    Settings {
        call_chains,
        stack_copy: if call_chains { host.budget.stack_copy } else { 0 },
        exclude_user: spec.kernel && !spec.user,
        exclude_kernel: spec.user && !spec.kernel,
        reports_exit_counts: request.logs_counts() && toggles.logs_exits,
        follow: match (mode.is_system(), toggles.descendants) {
            (true, _) => Follow::Nothing,
            (false, false) => Follow::Threads,
            (false, true) => Follow::Descendants,
        },
        features: host.features,
        ..Settings::default()
    }
}

/// The parts of the event that count at any of `sites`. There is at least one.
fn wanted_parts(request: &Request, host: &Host, sites: &[Site]) -> Result<Vec<Part>> {
    let mut parts = events::parts(&request.spec, host)?;
    let is_shared = matches!(parts[0].scope, Scope::Shared(_));
    if is_shared && !request.mode.is_system() {
        return Err(request
            .spec
            .refuse("it counts for several CPUs at once, not for a process; use -s"));
    }
    let has_counter = |cpu: &&u32| parts.iter().any(|part| part.scope.has(**cpu));
    let cpus: Vec<_> = host.cpus.iter().filter(has_counter).map(u32::to_string).collect();
    parts.retain(|part| !sites_of(part, sites).is_empty());
    if parts.is_empty() {
        let reason = format!("-c names none of the CPUs that count it: {}", cpus.join(","));
        return Err(request.spec.refuse(reason));
    }
    Ok(parts)
}

/// The parts as they open. A kind of core that lacks the event is left out, unless all do.
fn settle_parts(
    plan: &Plan,
    wanted: &[Part],
    host: &Host,
    sites: &[Site],
) -> io::Result<Vec<Part>> {
    let mut parts = Vec::new();
    let mut lack = None;
    for part in wanted {
        let mut outcome = most_precise(plan, part.clone(), host, sites);
        // Arm's driver takes a PMU in a generic event only since Linux 6.6.
        if let Some(source) = part.plain_source
            && outcome.as_ref().is_err_and(is_lacking)
        {
            outcome =
                most_precise(plan, Part { source, needs_cpu: true, ..part.clone() }, host, sites);
        }
        match outcome {
            Ok(part) => parts.push(part),
            Err(error) if part.is_core && is_lacking(&error) => lack = lack.or(Some(error)),
            Err(error) => return Err(error),
        }
    }
    match lack {
        Some(error) if parts.is_empty() => Err(error),
        _ => Ok(parts),
    }
}

fn is_lacking(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ENOENT | libc::EINVAL | libc::EOPNOTSUPP))
}

/// Tries each precision from the highest down. sysfs's `max_precise` is no guide: it is 0 on AMD,
/// where the kernel hands precise cycles to IBS.
fn most_precise(plan: &Plan, mut part: Part, host: &Host, sites: &[Site]) -> io::Result<Part> {
    let keeps_stacks_whole = plan.settings.stack_copy == 0 || host.has_precise_registers();
    if part.is_core && plan.settings.rate.is_some() && keeps_stacks_whole {
        part.precision = HIGHEST_PRECISION;
    }
    let sites = sites_of(&part, sites);
    loop {
        let settings = plan.settings_of(&part);
        let mut tries = sites.iter().map(|&site| (host.try_open)(&settings, site));
        // A thread that has exited tells nothing.
        match tries.find(|outcome| !matches!(outcome, Ok(false))) {
            Some(Err(_)) if part.precision > 0 => part.precision -= 1,
            Some(Err(error)) => return Err(error),
            _ => return Ok(part),
        }
    }
}

fn warn_of_limits(
    request: &Request,
    plan: &Plan,
    host: &Host,
    sites: &[Site],
    warnings: &mut Warnings,
) {
    let Request { spec, toggles, mode, .. } = request;
    if let Some(requested) = plan.requested.as_ref().filter(|_| !request.is_default) {
        warnings.add(format!(
            "this machine has no counter for {requested}; using the cpu-clock timer instead"
        ));
    }
    let is_on_some_cores = matches!(plan.parts[0].scope, Scope::Cores(_));
    if is_on_some_cores && !spec.name.contains('/') {
        for pmu in host.pmus.iter().filter(|pmu| pmu.is_core) {
            let is_watched = sites.iter().any(|site| site.cpu.is_none_or(|cpu| pmu.scope.has(cpu)));
            if is_watched && plan.parts.iter().all(|part| part.pmu != pmu.name) {
                warnings.add(format!(
                    "{} leaves out the cores of {}, which lack it",
                    spec.name, pmu.name
                ));
            }
        }
    }
    if !host.features.follows_threads_alone
        && *mode == Mode::ProcessCounting
        && !toggles.descendants
    {
        warnings.add("before Linux 5.13, counts include child processes even without -d");
    }
    if matches!(plan.settings.rate, Some(Rate::Period(period)) if toggles.period.is_some_and(|n| n < period))
        && events::tick(spec).is_none()
    {
        warnings.add(format!("on a timer -n is in nanoseconds, and at least {SHORTEST_TIMER}"));
    }
}

fn rate(request: &Request, source: Source, frequency: Option<u64>, host: &Host) -> Result<Rate> {
    let most = procfs::sysctl("perf_event_max_sample_rate").map_or(u64::MAX, i64::cast_unsigned);
    Ok(match (request.toggles.period, frequency) {
        (Some(period), _) if !source.is_timer() => Rate::Period(period),
        // So short a period cannot mean nanoseconds, and hwpmc's timers count ticks.
        (Some(period @ ..SHORTEST_TIMER), _) => {
            Rate::Period(events::tick(&request.spec).map_or(SHORTEST_TIMER, |tick| period * tick))
        }
        (Some(period), _) => Rate::Period(period),
        (None, Some(frequency)) if frequency > most => {
            return Err(request.spec.refuse(format!(
                "--freq {frequency} is over the limit of {most}; raise kernel.perf_event_max_sample_rate"
            )));
        }
        (None, None) if source.is_tracepoint() => Rate::Period(1),
        (None, frequency) => Rate::Frequency(frequency.unwrap_or(host.budget.frequency.min(most))),
    })
}
