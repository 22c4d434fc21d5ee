//! Version 1 of the shared file: entries of 32 words in the host's byte order. The first is the
//! header, the next hold each thread's current labels, and the rest are the ring of changes.

pub const MAGIC: u64 = u64::from_le_bytes(*b"PMCLABL\x01");
pub const PREFIX: &str = "pmc-labels.";
pub const FOLDER: &str = if cfg!(target_os = "linux") { "/dev/shm" } else { "/tmp" };

pub const WORDS: usize = 32;
pub const THREADS: usize = 1024;
pub const RING: usize = 8192;
pub const FIRST_THREAD: usize = 1;
pub const FIRST_CHANGE: usize = FIRST_THREAD + THREADS;
pub const ENTRY_SIZE: usize = 8 * WORDS;
pub const SIZE: usize = (FIRST_CHANGE + RING) * ENTRY_SIZE;

/// The words of the header.
pub mod header {
    pub const MAGIC: usize = 0;
    /// Set by a recorder.
    pub const IS_WATCHED: usize = 1;
    /// The entries for threads that have ever been taken.
    pub const THREADS_USED: usize = 2;
    /// The changes that have gone into the ring. It has a cache line of its own.
    pub const CHANGES: usize = 16;
}

/// The words of the other entries.
pub mod entry {
    /// Of the words from `NUMBER` to the end of the text, so that a torn entry is noticed.
    pub const CHECKSUM: usize = 0;
    /// Counts the changes made through one of the threads' entries, so that a lost one is noticed.
    pub const NUMBER: usize = 1;
    /// When the change was made; 0 if nobody watched.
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
    words[entry::NUMBER..].iter().fold(MAGIC, mix)
}
