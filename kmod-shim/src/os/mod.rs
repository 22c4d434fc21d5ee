//! Calls that are the same on FreeBSD and Linux.

mod child;
#[cfg(target_os = "linux")]
mod mount;
#[cfg(target_os = "linux")]
mod priority;
pub mod signals;

use std::ffi::c_char;
use std::mem::zeroed;
use std::time::Duration;

pub use child::{Child, Usage, has_exited};
#[cfg(target_os = "linux")]
pub use mount::PrivateMount;
#[cfg(target_os = "linux")]
pub use priority::Urgency;
use zerocopy::IntoBytes;

/// What `uname` prints.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say it all")]
pub struct Names {
    pub system: String,
    pub host: String,
    pub release: String,
    pub machine: String,
}

/// The names of this machine and its kernel.
pub fn names() -> Names {
    // SAFETY: the structure is arrays of characters, for which zeros are valid, and uname fills it.
    let names = unsafe {
        let mut names: libc::utsname = zeroed();
        libc::uname(&mut names);
        names
    };
    let text =
        |field: &[c_char]| String::from_utf8_lossy(crate::until_nul(field.as_bytes())).into_owned();
    Names {
        system: text(&names.sysname),
        host: text(&names.nodename),
        release: text(&names.release),
        machine: text(&names.machine),
    }
}

/// The size of this machine's pages.
pub fn page_size() -> u64 {
    // SAFETY: sysconf only returns a number.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as u64 }
}

/// The user whose rights this process has.
pub fn user_id() -> u32 {
    // SAFETY: geteuid only returns a number.
    unsafe { libc::geteuid() }
}

/// The group whose rights this process has.
pub fn group_id() -> u32 {
    // SAFETY: getegid only returns a number.
    unsafe { libc::getegid() }
}

/// The units of a second in which Linux's `/proc` counts CPU time.
pub fn clock_ticks() -> u32 {
    // SAFETY: sysconf only returns a number.
    unsafe { libc::sysconf(libc::_SC_CLK_TCK) as u32 }
}

/// Nanoseconds on the clock that perf events are stamped with.
pub fn monotonic_nanoseconds() -> u64 {
    read_clock(libc::CLOCK_MONOTONIC).as_nanos() as u64
}

/// The CPU time that this process has used.
pub fn cpu_time() -> Duration {
    read_clock(libc::CLOCK_PROCESS_CPUTIME_ID)
}

fn read_clock(clock: libc::clockid_t) -> Duration {
    // SAFETY: zeros are a valid timespec, and clock_gettime writes one.
    let now = unsafe {
        let mut now: libc::timespec = zeroed();
        libc::clock_gettime(clock, &mut now);
        now
    };
    Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
}

/// Allows as many open files as the hard limit does: a counter on each CPU for each thread.
pub fn raise_file_limit() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls use only the structure that they are given.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0 {
            limit.rlim_cur = limit.rlim_max;
            libc::setrlimit(libc::RLIMIT_NOFILE, &limit);
        }
    }
}

/// Sleeps for `timeout`, or less if a signal is caught.
pub fn sleep_until_signal(timeout: Duration) {
    let milliseconds = timeout.as_micros().div_ceil(1000).min(i32::MAX as u128) as i32;
    // SAFETY: with a count of 0, poll reads no descriptors.
    unsafe { libc::poll(std::ptr::null_mut(), 0, milliseconds) };
}
