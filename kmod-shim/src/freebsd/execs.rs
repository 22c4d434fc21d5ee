//! Looks at each new program at once, as its process may be gone a moment later.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::mpsc::{Receiver, channel};
use std::{io, ptr};

use super::Exec;
use super::native::{program_path, stamp};
use crate::check;

const BATCH: usize = 64;

fn blank() -> libc::kevent {
    // SAFETY: zeros are a valid kevent.
    unsafe { std::mem::zeroed() }
}

pub fn watch(pids: &[i32]) -> io::Result<Receiver<Exec>> {
    // SAFETY: the descriptor is new, and so is ours.
    let queue = unsafe { OwnedFd::from_raw_fd(check(libc::kqueue())?) };
    for &pid in pids {
        let wanted = libc::kevent {
            ident: pid as usize,
            filter: libc::EVFILT_PROC,
            flags: libc::EV_ADD,
            fflags: libc::NOTE_EXEC | libc::NOTE_TRACK,
            ..blank()
        };
        // A process that has gone is passed over.
        // SAFETY: it reads one change and writes nothing.
        unsafe { libc::kevent(queue.as_raw_fd(), &wanted, 1, ptr::null_mut(), 0, ptr::null()) };
    }
    let (sender, receiver) = channel();
    std::thread::Builder::new().spawn(move || {
        let mut events = [blank(); BATCH];
        loop {
            let (queue, place) = (queue.as_raw_fd(), events.as_mut_ptr());
            // SAFETY: it writes at most so many events.
            let count =
                unsafe { libc::kevent(queue, ptr::null(), 0, place, BATCH as _, ptr::null()) };
            let count = match check(count) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => 0,
                Err(_) => return,
                Ok(count) => count as usize,
            };
            for event in events[..count].iter().filter(|event| event.fflags & libc::NOTE_EXEC != 0)
            {
                let pid = event.ident as i32;
                if sender.send(Exec { pid, path: program_path(pid), stamp: stamp() }).is_err() {
                    return;
                }
            }
        }
    })?;
    Ok(receiver)
}
