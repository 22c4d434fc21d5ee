//! The buffer through which the kernel hands over records.

use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use perf_event_open_sys::bindings::perf_event_mmap_page;
use perf_format::{Order, Raw, kind};

use super::{Counter, Settings, Source};
use crate::os::page_size;

/// One CPU's ring. It belongs to an idle counter on this thread, and so outlives any target.
#[derive(Debug)]
pub struct Ring {
    owner: Counter,
    control: *mut perf_event_mmap_page,
    page: usize,
    size: usize,
    /// The positions, since the start, of the next record and of the end of those that are known.
    tail: u64,
    head: u64,
    /// Holds a record that wraps around the ring's end.
    joined: Vec<u8>,
}

impl Ring {
    /// Maps a ring of `size` bytes, which must be a power of two of pages. [`wait`] ends once it holds
    /// `wake_at` bytes.
    ///
    /// [`io::ErrorKind::OutOfMemory`] means that the user may not lock so much.
    pub fn new(cpu: u32, size: usize, wake_at: usize) -> io::Result<Self> {
        let settings = Settings {
            source: Source::NOTHING,
            exclude_kernel: true,
            wake_at: wake_at as u32,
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
            let control = address.cast();
            return Ok(Self { owner, control, page, size, tail: 0, head: 0, joined: Vec::new() });
        }
        Err(match io::Error::last_os_error() {
            error if error.raw_os_error() == Some(libc::EPERM) => io::ErrorKind::OutOfMemory.into(),
            error => error,
        })
    }

    pub(super) fn descriptor(&self) -> RawFd {
        self.owner.file.as_raw_fd()
    }

    /// Learns of the records that have come, and returns the bytes that are waiting.
    pub fn refresh(&mut self) -> usize {
        // SAFETY: the control page is mapped for as long as `self` lives, and this aligned word is
        // only ever accessed atomically, here and by the kernel.
        let head = unsafe { AtomicU64::from_ptr(&raw mut (*self.control).data_head) };
        self.head = head.load(Ordering::Acquire);
        (self.head - self.tail) as usize
    }

    /// The time stamp of the next record, among those that [`Self::refresh`] has learnt of.
    pub fn next_time(&self) -> Option<u64> {
        // Records are aligned, so no word wraps.
        let word = |at: usize| self.waiting(at, 8).0.try_into().ok();
        let header: [u8; 8] = word(0)?;
        let is_sample = header.starts_with(&kind::SAMPLE.to_ne_bytes());
        // See `COMMON_LAYOUT`.
        let size = Raw::stated_size(&header, Order::NATIVE)?;
        let time_at = if is_sample { 32 } else { size.saturating_sub(16) };
        word(time_at).map(u64::from_ne_bytes)
    }

    /// Visits that record where it lies, as most of a copied stack is never read, and frees its room.
    pub fn take(&mut self, visit: impl FnOnce(Raw<'_>)) {
        let Some(length) = Raw::stated_size(self.waiting(0, 8).0, Order::NATIVE) else { return };
        let mut joined = std::mem::take(&mut self.joined);
        let bytes = match self.waiting(0, length) {
            (whole, []) => whole,
            (first, second) => {
                joined.clear();
                joined.extend_from_slice(first);
                joined.extend_from_slice(second);
                &joined
            }
        };
        if let Some(raw) = Raw::frame(bytes, Order::NATIVE) {
            visit(raw);
        }
        self.joined = joined;
        self.tail = self.head.min(self.tail + length.max(8) as u64);
        // SAFETY: as for the head.
        let tail = unsafe { AtomicU64::from_ptr(&raw mut (*self.control).data_tail) };
        tail.store(self.tail, Ordering::Release);
    }

    /// At most `length` bytes from `skip` past the tail: those before the ring's end, and the rest.
    fn waiting(&self, skip: usize, length: usize) -> (&[u8], &[u8]) {
        let known = ((self.head - self.tail) as usize).min(self.size);
        let length = length.min(known.saturating_sub(skip));
        let offset = (self.tail as usize).wrapping_add(skip) % self.size;
        let before_wrap = length.min(self.size - offset);
        // SAFETY: both ranges lie in the mapping, and the kernel leaves the bytes between tail and
        // head alone until the tail is moved, which takes `&mut self`.
        unsafe {
            let data = self.control.cast::<u8>().add(self.page);
            (
                std::slice::from_raw_parts(data.add(offset), before_wrap),
                std::slice::from_raw_parts(data, length - before_wrap),
            )
        }
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: this is the mapping made in `new`, and nothing borrows from it.
        unsafe { libc::munmap(self.control.cast(), self.page + self.size) };
    }
}

/// Sleeps until a ring is full enough, a signal arrives or `timeout` has passed. Returns whether
/// each ring is.
pub fn wait<'a>(rings: impl Iterator<Item = &'a Ring>, timeout: Duration) -> Vec<bool> {
    let watch =
        |ring: &Ring| libc::pollfd { fd: ring.descriptor(), events: libc::POLLIN, revents: 0 };
    let mut watched: Vec<_> = rings.map(watch).collect();
    let milliseconds = timeout.as_micros().div_ceil(1000).min(i32::MAX as u128) as i32;
    // SAFETY: the pointer and the count describe `watched`.
    unsafe { libc::poll(watched.as_mut_ptr(), watched.len() as libc::nfds_t, milliseconds) };
    watched.iter().map(|ring| ring.revents & libc::POLLIN != 0).collect()
}
