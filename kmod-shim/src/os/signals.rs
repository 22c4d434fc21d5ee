//! Signals that ask a program to stop, told apart by whether the terminal sent them.

use std::ffi::{c_int, c_void};
use std::io;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use crate::check;

/// `SI_KERNEL`, which the libc crate lacks for FreeBSD.
const FROM_KERNEL: c_int = if cfg!(target_os = "freebsd") { 0x1_0006 } else { 0x80 };

static SENT: AtomicI32 = AtomicI32::new(0);
static TYPED: AtomicI32 = AtomicI32::new(0);

extern "C" fn note(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel passes valid information.
    let is_typed = unsafe { (*info).si_code } == FROM_KERNEL && signal != libc::SIGHUP;
    if is_typed { &TYPED } else { &SENT }.store(signal, Relaxed);
}

/// From now on `signal` only shows in [`take_sent`] or [`take_typed`].
pub fn catch(signal: c_int) -> io::Result<()> {
    // SAFETY: zeros are a valid sigaction, and the handler only stores to atomics.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = note as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
        check(libc::sigaction(signal, &action, std::ptr::null_mut())).map(drop)
    }
}

/// Whether `signal` is ignored, as a hang-up is under nohup.
pub fn is_ignored(signal: c_int) -> bool {
    // SAFETY: zeros are a valid sigaction, and the call only fills it.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

/// The last signal since the previous call that may have come to this process alone.
pub fn take_sent() -> Option<c_int> {
    Some(SENT.swap(0, Relaxed)).filter(|&signal| signal != 0)
}

/// The same for signals from the keyboard, which reach the whole process group.
pub fn take_typed() -> Option<c_int> {
    Some(TYPED.swap(0, Relaxed)).filter(|&signal| signal != 0)
}

/// Sends `signal` to a process.
pub fn send(pid: i32, signal: c_int) {
    // SAFETY: kill takes only numbers.
    unsafe { libc::kill(pid, signal) };
}

/// Whether `pid` is in this process's group.
pub fn shares_group(pid: i32) -> bool {
    // SAFETY: both take and return only numbers.
    unsafe { libc::getpgid(pid) == libc::getpgrp() }
}
