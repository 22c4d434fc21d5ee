//! Linux's `perf_event_open(2)`.

mod ring;

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, FromRawFd};

use perf_event_open_sys::bindings as sys;
use perf_event_open_sys::ioctls;
use perf_format::{Family, Layout, has};
pub use ring::{Ring, wait};

use crate::check;

/// Whose registers this machine's samples hold.
pub const FAMILY: Family = if cfg!(target_arch = "aarch64") { Family::Arm64 } else { Family::X86 };

/// Every sample starts with these fields, and every other record ends with all but the address.
pub const COMMON_LAYOUT: Layout = Layout {
    fields: has::IDENTIFIER | has::IP | has::TID | has::TIME,
    read_format: 0,
    branch_kinds: 0,
    user_registers: 0,
    interrupt_registers: 0,
    marks_every_record: true,
};

/// What a counter counts: a PMU's type number and the three words that configure it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Source {
    /// The PMU, as in `/sys/bus/event_source/devices/*/type`.
    pub kind: u32,
    /// `config`, `config1` and `config2`.
    pub config: [u64; 3],
}

impl Source {
    /// The timer that stands in where there is no PMU.
    pub const CPU_CLOCK: Self = Self::software(0);
    /// Fires when a task leaves its CPU.
    pub const CONTEXT_SWITCHES: Self = Self::software(3);
    /// Counts nothing, and serves to own a ring or to ask for records other than samples.
    pub const NOTHING: Self = Self::software(9);

    /// Takes the records that an eBPF program writes.
    pub const PROGRAM_OUTPUT: Self = Self::software(10);

    /// One of `PERF_COUNT_SW_*`.
    pub const fn software(number: u64) -> Self {
        Self { kind: sys::PERF_TYPE_SOFTWARE, config: [number, 0, 0] }
    }

    /// The tracepoint with this number in tracefs.
    pub const fn tracepoint(id: u64) -> Self {
        Self { kind: sys::PERF_TYPE_TRACEPOINT, config: [id, 0, 0] }
    }

    /// Whether it is one.
    pub fn is_tracepoint(self) -> bool {
        self.kind == sys::PERF_TYPE_TRACEPOINT
    }

    /// Whether the kernel counts it without a PMU, so that it never waits for a counter.
    pub fn is_software(self) -> bool {
        self.kind == sys::PERF_TYPE_SOFTWARE || self.is_tracepoint()
    }

    /// Whether it is cpu-clock or task-clock, which count nanoseconds.
    pub fn is_timer(self) -> bool {
        self.kind == sys::PERF_TYPE_SOFTWARE && self.config[0] <= 1
    }
}

/// How often a counter samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rate {
    /// After so many events.
    Period(u64),
    /// So many times a second. Each sample then states its own period.
    Frequency(u64),
}

/// Which new tasks a counter follows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Follow {
    /// None.
    #[default]
    Nothing,
    /// The threads of its process.
    Threads,
    /// Those, and child processes.
    Descendants,
}

/// What a counter may ask for beyond Linux 4.1. An older kernel refuses a counter that does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Features {
    /// Reports of generated kernel code, since Linux 5.0.
    pub kernel_code: bool,
    /// Build ids in the reports of mappings, since Linux 5.12.
    pub build_ids: bool,
    /// Since Linux 5.13. Without it, [`Follow::Threads`] follows child processes too.
    pub follows_threads_alone: bool,
    /// [`Reading::lost`], since Linux 6.0.
    pub lost_counts: bool,
}

/// The settings of a counter. It is opened stopped.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// What it counts.
    pub source: Source,
    /// How often it samples; `None` if it only counts.
    pub rate: Option<Rate>,
    /// How little skid its samples may have, from 0 for any to 3 for none: `precise_ip`.
    pub precision: u8,
    /// Whether samples hold their callers.
    pub call_chains: bool,
    /// The bytes of the user's stack that samples hold, with its registers.
    pub stack_copy: u32,
    /// Whether samples hold the count of its group's other member.
    pub samples_member: bool,
    /// Leave out user mode.
    pub exclude_user: bool,
    /// Leave out the kernel.
    pub exclude_kernel: bool,
    /// Which new tasks it follows.
    pub follow: Follow,
    /// Start by itself when its task execs.
    pub start_at_exec: bool,
    /// Report mappings, names, forks and exits.
    pub reports_tasks: bool,
    /// Report when a task comes to a CPU and leaves it.
    pub reports_switches: bool,
    /// Report the count of each followed task when that exits.
    pub reports_exit_counts: bool,
    /// Wake [`wait`] when its ring holds so many bytes; 0 for half of it.
    pub wake_at: u32,
    /// What the kernel can be asked for.
    pub features: Features,
}

impl Settings {
    /// The fields of its records.
    pub fn layout(&self) -> Layout {
        let when = |is_wanted: bool, bits: u64| if is_wanted { bits } else { 0 };
        let fields = COMMON_LAYOUT.fields
            // With a fixed period this field would make software events sample every occurrence.
            | when(matches!(self.rate, Some(Rate::Frequency(_))), has::PERIOD)
            | when(self.samples_member, has::READ)
            | when(self.source == Source::PROGRAM_OUTPUT, has::RAW)
            | when(self.call_chains, has::CALLCHAIN)
            | when(self.stack_copy > 0, has::REGS_USER | has::STACK_USER);
        let times = sys::PERF_FORMAT_TOTAL_TIME_ENABLED | sys::PERF_FORMAT_TOTAL_TIME_RUNNING;
        let read_format = match self.samples_member {
            true => sys::PERF_FORMAT_GROUP.into(),
            false => {
                u64::from(times) | when(self.features.lost_counts, sys::PERF_FORMAT_LOST.into())
            }
        };
        let user_registers = when(self.stack_copy > 0, FAMILY.mask());
        Layout { fields, read_format, user_registers, ..COMMON_LAYOUT }
    }
}

/// What a counter has counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// The events.
    pub value: u64,
    /// The nanoseconds for which it was started.
    pub enabled: u64,
    /// The part of that in which it had a hardware counter.
    pub running: u64,
    /// Its records for which the ring had no room.
    pub lost: u64,
}

/// An open counter.
#[derive(Debug)]
pub struct Counter {
    file: File,
}

impl Counter {
    /// Opens a counter for a thread, a CPU, or a thread while it is on a CPU.
    pub fn open(
        settings: &Settings,
        thread: Option<i32>,
        cpu: Option<u32>,
        leader: Option<&Self>,
    ) -> io::Result<Self> {
        let mut attributes = attributes(settings);
        // A member runs whenever its leader does.
        attributes.set_disabled(leader.is_none().into());
        let (thread, cpu) = (thread.unwrap_or(-1), cpu.map_or(-1, u32::cast_signed));
        let leader = leader.map_or(-1, |leader| leader.file.as_raw_fd());
        let flags = sys::PERF_FLAG_FD_CLOEXEC.into();
        // SAFETY: the attributes are initialised and state their own size.
        let descriptor = check(unsafe {
            perf_event_open_sys::perf_event_open(&mut attributes, thread, cpu, leader, flags)
        })?;
        // SAFETY: the descriptor is new, so nothing else owns it.
        Ok(Self { file: unsafe { File::from_raw_fd(descriptor) } })
    }

    /// The number by which records name it, and the copies that its followed tasks get.
    pub fn id(&self) -> io::Result<u64> {
        let mut id = 0;
        // SAFETY: this request writes one u64.
        check(unsafe { ioctls::ID(self.file.as_raw_fd(), &mut id) }).map(|_| id)
    }

    pub(crate) fn descriptor(&self) -> std::os::fd::RawFd {
        self.file.as_raw_fd()
    }

    /// Starts it.
    pub fn start(&self) -> io::Result<()> {
        // SAFETY: this request takes only a number.
        check(unsafe { ioctls::ENABLE(self.file.as_raw_fd(), 0) }).map(drop)
    }

    /// Stops it.
    pub fn stop(&self) -> io::Result<()> {
        // SAFETY: this request takes only a number.
        check(unsafe { ioctls::DISABLE(self.file.as_raw_fd(), 0) }).map(drop)
    }

    /// Sends its records to `ring`, which must be of the same CPU.
    pub fn write_to(&self, ring: &Ring) -> io::Result<()> {
        // SAFETY: this request takes only a number.
        check(unsafe { ioctls::SET_OUTPUT(self.file.as_raw_fd(), ring.descriptor()) }).map(drop)
    }

    /// Its count, with those of the tasks that it follows. Not for a counter that samples a member.
    pub fn read(&self) -> io::Result<Reading> {
        let mut words = [[0; 8]; 4];
        let length = (&self.file).read(words.as_flattened_mut())?;
        let [value, enabled, running, lost] = words.map(u64::from_ne_bytes);
        (length >= 24)
            .then_some(Reading { value, enabled, running, lost })
            .ok_or(io::ErrorKind::UnexpectedEof.into())
    }
}

fn attributes(settings: &Settings) -> sys::perf_event_attr {
    let Source { kind, config } = settings.source;
    let features = settings.features;
    let mut attr = sys::perf_event_attr {
        type_: kind,
        size: size_of::<sys::perf_event_attr>() as u32,
        config: config[0],
        clockid: libc::CLOCK_MONOTONIC,
        ..Default::default()
    };
    (attr.__bindgen_anon_3.config1, attr.__bindgen_anon_4.config2) = (config[1], config[2]);
    attr.__bindgen_anon_2.wakeup_watermark = settings.wake_at;
    attr.__bindgen_anon_1.sample_period = match settings.rate {
        Some(Rate::Period(number) | Rate::Frequency(number)) => number,
        None => 0,
    };
    let has_frequency = matches!(settings.rate, Some(Rate::Frequency(_)));
    let layout = settings.layout();
    (attr.sample_type, attr.read_format) = (layout.fields, layout.read_format);
    (attr.sample_regs_user, attr.sample_stack_user) = (layout.user_registers, settings.stack_copy);
    attr.set_freq(has_frequency.into());
    attr.set_precise_ip(settings.precision.into());
    attr.set_use_clockid(1);
    attr.set_sample_id_all(1);
    attr.set_watermark(1);
    attr.set_exclude_user(settings.exclude_user.into());
    attr.set_exclude_kernel(settings.exclude_kernel.into());
    // Newer kernels refuse an ordinary user's call chains without this.
    attr.set_exclude_callchain_kernel(settings.exclude_kernel.into());
    attr.set_exclude_hv((settings.exclude_kernel || settings.exclude_user).into());
    attr.set_inherit((settings.follow != Follow::Nothing).into());
    let threads_alone = settings.follow == Follow::Threads && features.follows_threads_alone;
    attr.set_inherit_thread(threads_alone.into());
    attr.set_inherit_stat(settings.reports_exit_counts.into());
    attr.set_enable_on_exec(settings.start_at_exec.into());
    attr.set_context_switch(settings.reports_switches.into());
    if settings.reports_tasks {
        attr.set_mmap(1);
        attr.set_mmap2(1);
        attr.set_comm(1);
        attr.set_comm_exec(1);
        attr.set_task(1);
        attr.set_build_id(features.build_ids.into());
        attr.set_ksymbol(features.kernel_code.into());
    }
    attr
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_feature_sets_its_own_attribute_and_no_other() {
        let asked = |features| {
            let follow = Follow::Threads;
            let attr = attributes(&Settings {
                reports_tasks: true,
                follow,
                features,
                ..Settings::default()
            });
            [attr.ksymbol(), attr.build_id(), attr.inherit_thread(), attr.read_format >> 4]
        };
        let none = Features::default();
        assert_eq!(asked(none), [0, 0, 0, 0]);
        assert_eq!(asked(Features { kernel_code: true, ..none }), [1, 0, 0, 0]);
        assert_eq!(asked(Features { build_ids: true, ..none }), [0, 1, 0, 0]);
        assert_eq!(asked(Features { follows_threads_alone: true, ..none }), [0, 0, 1, 0]);
        assert_eq!(asked(Features { lost_counts: true, ..none }), [0, 0, 0, 1]);
    }

    #[test]
    fn a_precise_counter_leaves_guests_in_as_ibs_demands() {
        let attr = attributes(&Settings { precision: 2, ..Settings::default() });
        assert_eq!([attr.precise_ip(), attr.exclude_guest(), attr.exclude_hv()], [2, 0, 0]);
    }
}
