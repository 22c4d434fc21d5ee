//! A kqueue of what happens to processes.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::time::Duration;
use std::{io, ptr};

use crate::check;

const BATCH: usize = 64;

pub struct ProcessEvents(OwnedFd);

fn blank() -> libc::kevent {
    // SAFETY: zeros are a valid kevent.
    unsafe { std::mem::zeroed() }
}

impl ProcessEvents {
    /// `notes` are as for `EVFILT_PROC`. A process that has gone is passed over.
    pub fn new(pids: &[i32], notes: u32) -> io::Result<Self> {
        // SAFETY: the descriptor is new, and so is ours.
        let queue = unsafe { OwnedFd::from_raw_fd(check(libc::kqueue())?) };
        for &pid in pids {
            let (ident, filter, flags) = (pid as usize, libc::EVFILT_PROC, libc::EV_ADD);
            let wanted = libc::kevent { ident, filter, flags, fflags: notes, ..blank() };
            // SAFETY: it reads one change and writes nothing.
            unsafe { libc::kevent(queue.as_raw_fd(), &wanted, 1, ptr::null_mut(), 0, ptr::null()) };
        }
        Ok(Self(queue))
    }

    /// The next processes with their notes; none after `timeout` or a signal.
    pub fn wait(&self, timeout: Option<Duration>) -> io::Result<Vec<(i32, u32)>> {
        let timeout = timeout.map(|time| libc::timespec {
            tv_sec: time.as_secs() as _,
            tv_nsec: time.subsec_nanos() as _,
        });
        let (mut events, limit) =
            ([blank(); BATCH], timeout.as_ref().map_or(ptr::null(), ptr::from_ref));
        let (queue, place) = (self.0.as_raw_fd(), events.as_mut_ptr());
        // SAFETY: it writes at most so many events.
        let count =
            match check(unsafe { libc::kevent(queue, ptr::null(), 0, place, BATCH as _, limit) }) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => 0,
                outcome => outcome? as usize,
            };
        Ok(events[..count].iter().map(|event| (event.ident as i32, event.fflags)).collect())
    }
}
