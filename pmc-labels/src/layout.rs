//! The shared file, in 64-bit words of the host's byte order: a header and each thread's current
//! labels, in entries of 32 words, and then the ring of changes.
//!
//! In version 2 an entry in the ring takes only the words that it uses. In version 1, which
//! programs that were built with it still write, each takes all 32.

pub const FOLDER: &str = if cfg!(target_os = "linux") { "/dev/shm" } else { "/tmp" };

pub const WORDS: usize = 32;
pub const THREADS: usize = 1024;
pub const FIRST_THREAD: usize = 1;
/// The word at which the ring starts.
pub const RING_START: usize = (FIRST_THREAD + THREADS) * WORDS;

/// What differs between the versions of the file.
#[derive(Clone, Copy, Debug)]
pub struct Version {
    pub magic: u64,
    pub ring_words: usize,
    /// The words that one step of [`header::WRITTEN`] stands for, and of which an entry in the ring
    /// takes a multiple.
    pub step: usize,
}

pub const VERSION_1: Version =
    Version { magic: u64::from_le_bytes(*b"PMCLABL\x01"), ring_words: 1 << 18, step: WORDS };
pub const VERSION_2: Version =
    Version { magic: u64::from_le_bytes(*b"PMCLABL\x02"), ring_words: 1 << 19, step: 1 };

impl Version {
    pub const fn file_size(self) -> usize {
        8 * (RING_START + self.ring_words)
    }
}

/// The words of the header.
pub mod header {
    pub const MAGIC: usize = 0;
    /// Set by a recorder.
    pub const IS_WATCHED: usize = 1;
    /// The entries for threads that have ever been taken.
    pub const THREADS_USED: usize = 2;
    /// How much has gone into the ring. It has a cache line of its own.
    pub const WRITTEN: usize = 16;
}

/// The words of the other entries.
pub mod entry {
    /// Of the words from `NUMBER` to the end of the text, so that a torn entry is noticed.
    pub const CHECKSUM: usize = 0;
    /// Counts the changes made through one of the threads' entries, so that a lost one is noticed.
    pub const NUMBER: usize = 1;
    /// When the change was made; 0 if it did not go into the ring.
    pub const STAMP: usize = 2;
    /// The thread's id in bits 0-31, the position of its entry in 32-47, the text's length in 48-63.
    pub const OWNER: usize = 3;
    /// Each key and value behind a byte with its length.
    pub const TEXT: usize = 4;
}

pub const TEXT_SIZE: usize = 8 * (WORDS - entry::TEXT);

/// The words that an entry with this `OWNER` uses.
pub fn used_words(owner: u64) -> usize {
    (entry::TEXT + ((owner >> 48) as usize).div_ceil(8)).min(WORDS)
}

pub fn checksum(words: &[u64]) -> u64 {
    let mix =
        |sum: u64, word: &u64| (sum ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
    words[entry::NUMBER..].iter().fold(VERSION_1.magic, mix)
}
