//! The program's side. It takes no lock, so that a fork at any moment leaves the child able to go on.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};

use crate::layout::*;
use crate::{files, system};

const SIZE: usize = VERSION_2.file_size();
const RING_WORDS: usize = VERSION_2.ring_words;

#[repr(C)]
struct Shared {
    entries: [[AtomicU64; WORDS]; FIRST_THREAD + THREADS],
    ring: [AtomicU64; RING_WORDS],
}

const _: () = assert!(size_of::<Shared>() == SIZE);

struct Region {
    shared: &'static Shared,
    is_taken: [AtomicBool; THREADS],
    /// Its lock tells a recorder that this program has neither exited nor exec'd.
    file: File,
    path: PathBuf,
    pid: u32,
}

/// Leaked once set, except in the child of a fork.
static REGION: AtomicPtr<Region> = AtomicPtr::new(std::ptr::null_mut());
/// Whether a thread has begun to make it, and whether it has finished.
static IS_BEGUN: AtomicBool = AtomicBool::new(false);
static IS_SETTLED: AtomicBool = AtomicBool::new(false);

/// A thread's entry: its region, position and thread id.
struct Claim(Cell<Option<(&'static Region, usize, u32)>>);

thread_local! {
    static CLAIM: Claim = const { Claim(Cell::new(None)) };
}

impl Drop for Claim {
    fn drop(&mut self) {
        if let Some((region, position, tid)) = self.0.take() {
            region.publish(position, tid, &[]);
            region.is_taken[position].store(false, Release);
        }
    }
}

pub fn set<'a>(labels: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> bool {
    let (mut text, mut length) = ([0; TEXT_SIZE], 0);
    let fits = labels.flat_map(<[_; 2]>::from).all(|part| {
        let Some([size, room @ ..]) = text.get_mut(length..length + 1 + part.len()) else {
            return false;
        };
        (*size, length) = (part.len() as u8, length + 1 + part.len());
        room.copy_from_slice(part);
        true
    });
    let claimed = CLAIM.try_with(|claim| {
        claim.0.set(claim.0.get().or_else(take_entry));
        claim.0.get()
    });
    let Ok(Some((region, position, tid))) = claimed else { return false };
    region.publish(position, tid, &text[..if fits { length } else { 0 }]);
    fits
}

#[cold]
fn take_entry() -> Option<(&'static Region, usize, u32)> {
    if !IS_BEGUN.swap(true, AcqRel) {
        static HAS_HANDLERS: AtomicBool = AtomicBool::new(false);
        if !HAS_HANDLERS.swap(true, Relaxed) {
            // SAFETY: both handlers may run at any time.
            unsafe {
                (libc::pthread_atfork(None, None, Some(leave_to_parent)), libc::atexit(remove))
            };
        }
        REGION.store(
            Region::create().map_or(std::ptr::null_mut(), |region| Box::into_raw(region.into())),
            Release,
        );
        IS_SETTLED.store(true, Release);
    }
    while !IS_SETTLED.load(Acquire) {
        std::thread::yield_now();
    }
    // SAFETY: it is null, or a leaked box.
    let region = unsafe { REGION.load(Acquire).as_ref() }?;
    let position = region
        .is_taken
        .iter()
        .position(|is_taken| !is_taken.load(Relaxed) && !is_taken.swap(true, Acquire))?;
    region.shared.entries[0][header::THREADS_USED].fetch_max(position as u64 + 1, Relaxed);
    Some((region, position, system::thread_id()))
}

/// Runs in the child of a fork, whose only thread is the caller.
extern "C" fn leave_to_parent() {
    _ = CLAIM.try_with(|claim| claim.0.set(None));
    // SAFETY: the region is a leaked box. With the claim gone nothing uses it, nor drops its file.
    unsafe {
        if let Some(region) = REGION.swap(std::ptr::null_mut(), AcqRel).as_ref() {
            libc::munmap(std::ptr::from_ref(region.shared).cast_mut().cast(), SIZE);
            libc::close(region.file.as_raw_fd());
        }
    }
    IS_SETTLED.store(false, Relaxed);
    IS_BEGUN.store(false, Release);
}

extern "C" fn remove() {
    // SAFETY: it is null, or a leaked box.
    let region = unsafe { REGION.load(Acquire).as_ref() };
    // A child that was made without fork(3) still has its parent's.
    if let Some(region) = region.filter(|region| region.pid == std::process::id()) {
        _ = fs::remove_file(&region.path);
    }
}

impl Region {
    fn create() -> Option<Self> {
        files::remove_dead(FOLDER.as_ref());
        let path = files::new_path(FOLDER.as_ref());
        let mut file =
            File::options().read(true).write(true).create_new(true).mode(0o600).open(&path).ok()?;
        // Writing it now turns a full disk into a failure here, and not into a signal later.
        if file.lock().is_err() || file.write_all(&vec![0; SIZE]).is_err() {
            _ = fs::remove_file(&path);
            return None;
        }
        #[cfg(target_os = "freebsd")]
        let flags = libc::MAP_SHARED | libc::MAP_NOSYNC;
        #[cfg(not(target_os = "freebsd"))]
        let flags = libc::MAP_SHARED;
        // SAFETY: a new mapping disturbs nothing. It has the size of `Shared`, for which any bytes
        // are valid, and it stays for as long as anything can reach it.
        let shared: &Shared = unsafe {
            let address = libc::mmap(
                std::ptr::null_mut(),
                SIZE,
                libc::PROT_READ | libc::PROT_WRITE,
                flags,
                file.as_raw_fd(),
                0,
            );
            &*(address != libc::MAP_FAILED).then_some(address)?.cast()
        };
        shared.entries[0][header::MAGIC].store(VERSION_2.magic, Release);
        let is_taken = [const { AtomicBool::new(false) }; THREADS];
        Some(Self { shared, is_taken, file, path, pid: std::process::id() })
    }

    fn publish(&self, position: usize, tid: u32, text: &[u8]) {
        let Shared { entries, ring } = self.shared;
        let (header, own) = (&entries[0], &entries[FIRST_THREAD + position]);
        // A recorder takes a while to find a new file, so the ring's first lap is always written.
        let is_watched = header[header::IS_WATCHED].load(Relaxed) != 0
            || header[header::WRITTEN].load(Relaxed) < RING_WORDS as u64;
        let mut words = [0; WORDS];
        words[entry::NUMBER] = own[entry::NUMBER].load(Relaxed) + 1;
        words[entry::STAMP] = if is_watched { system::now() } else { 0 };
        words[entry::OWNER] = (text.len() as u64) << 48 | (position as u64) << 32 | u64::from(tid);
        let (whole, rest) = text.as_chunks();
        words[entry::TEXT..]
            .iter_mut()
            .zip(whole)
            .for_each(|(word, bytes)| *word = u64::from_le_bytes(*bytes));
        if !rest.is_empty() {
            words[entry::TEXT + whole.len()] =
                rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
        }
        let used = used_words(words[entry::OWNER]);
        words[entry::CHECKSUM] = checksum(&words[..used]);
        for (slot, &word) in own.iter().zip(&words[..used]) {
            slot.store(word, Relaxed);
        }
        if is_watched {
            let start =
                header[header::WRITTEN].fetch_add(used as u64, Relaxed) as usize % RING_WORDS;
            for (offset, &word) in words[..used].iter().enumerate() {
                ring[(start + offset) % RING_WORDS].store(word, Relaxed);
            }
        }
    }
}
