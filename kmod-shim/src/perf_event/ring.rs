//! The buffer through which the kernel hands over records.

use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use perf_event_open_sys::bindings::perf_event_mmap_page;

use super::{Counter, Settings, Source};
use crate::os::page_size;

/// One CPU's ring. It belongs to an idle counter on this thread, and so outlives any target.
#[derive(Debug)]
pub struct Ring {
    owner: Counter,
    control: *mut perf_event_mmap_page,
    page: usize,
    size: usize,
}

impl Ring {
    /// Maps a ring of `size` bytes, which must be a power of two of pages.
    ///
    /// [`io::ErrorKind::OutOfMemory`] means that the user may not lock so much.
    pub fn new(cpu: u32, size: usize) -> io::Result<Self> {
        let settings = Settings {
            source: Source::NOTHING,
            exclude_kernel: true,
            wake_at: (size / 4) as u32,
            ..Settings::default()
        };
        let owner = Counter::open(&settings, Some(0), Some(cpu), None)?;
        let (page, access) = (page_size() as usize, libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
        let address = unsafe {
            let descriptor = owner.file.as_raw_fd();
            libc::mmap(std::ptr::null_mut(), page + size, access, libc::MAP_SHARED, descriptor, 0)
        };
        if address != libc::MAP_FAILED {
            return Ok(Self { owner, control: address.cast(), page, size });
        }
        Err(match io::Error::last_os_error() {
            error if error.raw_os_error() == Some(libc::EPERM) => io::ErrorKind::OutOfMemory.into(),
            error => error,
        })
    }

    pub(super) fn descriptor(&self) -> RawFd {
        self.owner.file.as_raw_fd()
    }

    /// Moves the records that are waiting to the end of `out`. They are whole.
    pub fn drain(&mut self, out: &mut Vec<u8>) {
        // SAFETY: the control page is mapped for as long as `self` lives, and these two aligned
        // words are only ever accessed atomically, here and by the kernel.
        let (head, tail) = unsafe {
            let control = self.control;
            (
                AtomicU64::from_ptr(&raw mut (*control).data_head),
                AtomicU64::from_ptr(&raw mut (*control).data_tail),
            )
        };
        let (end, start) = (head.load(Ordering::Acquire), tail.load(Ordering::Relaxed));
        let (offset, length) =
            (start as usize % self.size, ((end - start) as usize).min(self.size));
        let before_wrap = length.min(self.size - offset);
        for (offset, length) in [(offset, before_wrap), (0, length - before_wrap)] {
            // SAFETY: the range lies in the mapping, and the kernel leaves the bytes between tail
            // and head alone until the tail is moved.
            out.extend_from_slice(unsafe {
                std::slice::from_raw_parts(
                    self.control.cast::<u8>().add(self.page + offset),
                    length,
                )
            });
        }
        tail.store(end, Ordering::Release);
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: this is the mapping made in `new`, and nothing borrows from it.
        unsafe { libc::munmap(self.control.cast(), self.page + self.size) };
    }
}

/// Sleeps until a ring is a quarter full, a signal arrives or `timeout` has passed.
pub fn wait<'a>(rings: impl Iterator<Item = &'a Ring>, timeout: Duration) {
    let watch =
        |ring: &Ring| libc::pollfd { fd: ring.descriptor(), events: libc::POLLIN, revents: 0 };
    let mut watched: Vec<_> = rings.map(watch).collect();
    let milliseconds = timeout.as_micros().div_ceil(1000).min(i32::MAX as u128) as i32;
    // SAFETY: the pointer and the count describe `watched`.
    unsafe { libc::poll(watched.as_mut_ptr(), watched.len() as libc::nfds_t, milliseconds) };
}
