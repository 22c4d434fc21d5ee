//! Tells `pmcstat-rs --labels` whose work a thread is doing, on FreeBSD and Linux.
//!
//! ```
//! pmc_labels::set(&[("tenant", "acme"), ("route", "/search")]);
//! // Samples taken here have those labels.
//! pmc_labels::set(&[]);
//! ```
//!
//! Each change is noted in shared memory. While a recorder watches, it also gets a stamp on the
//! log's own clock and goes into a ring, so that samples are joined to labels exactly.
//! C programs use `include/pmc_labels.h` and the static library.

#![cfg(unix)]
#![allow(unsafe_code, reason = "shared memory, clocks and the C interface need it")]

mod files;
mod layout;
mod publish;
mod reader;
mod system;

use std::ffi::{CStr, c_char, c_int};

pub use reader::{Lost, Watcher, unpack};

/// Replaces the calling thread's labels. False if they cannot be published, and then it has none.
///
/// They must fit in 224 bytes, of which each takes two besides its key and value. At most 1,024
/// threads can have labels at a time. The child of a fork starts with none.
pub fn set(labels: &[(&str, &str)]) -> bool {
    publish::set(labels.iter().map(|(key, value)| (key.as_bytes(), value.as_bytes())))
}

/// [`set`] for C.
///
/// # Safety
///
/// `labels` points to `count` pairs of pointers to C strings.
#[unsafe(no_mangle)]
unsafe extern "C" fn pmc_labels_set(labels: *const [*const c_char; 2], count: usize) -> c_int {
    let label = |index| {
        // SAFETY: the caller promises that.
        let [key, value] =
            unsafe { labels.add(index).read().map(|text| CStr::from_ptr(text).to_bytes()) };
        (key, value)
    };
    if publish::set((0..count).map(label)) { 0 } else { -1 }
}
