//! All that a recorder asks of FreeBSD, behind a trait that tests can stand in for.

#[cfg(target_os = "freebsd")]
mod libpmc;
#[cfg(target_os = "freebsd")]
mod native;

#[cfg(target_os = "freebsd")]
pub use native::Native;

use std::time::Duration;

use crate::hwpmc::{Encoding, Errno, Hwpmc, Scope};

/// A process, or one of its threads.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say it all")]
pub struct Task {
    pub pid: i32,
    pub parent: i32,
    pub tid: u32,
    pub process_name: Vec<u8>,
    pub thread_name: Vec<u8>,
    /// Whether its process has exited, and only waits for its parent.
    pub has_exited: bool,
    pub cpu_time: Duration,
    /// That of the children that its process has waited for.
    pub children_time: Duration,
}

/// An executable mapping of a file, or a kernel or module in memory.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Region {
    /// The first address.
    pub start: u64,
    /// The length in bytes.
    pub length: u64,
    /// Where `start` lies in the file.
    pub file_offset: u64,
    /// The file's inode number; 0 for the kernel's files.
    pub inode: u64,
    /// The file as the caller would name it, also if the process is in a jail. It may be empty.
    pub path: Vec<u8>,
}

/// A FreeBSD system. What it cannot tell, or the caller may not know, is empty.
pub trait System {
    /// Connects to hwpmc. [`Errno::ENOENT`] means that it is not loaded.
    fn hwpmc(&self) -> Result<Hwpmc, Errno>;

    /// The bytes of a sysctl.
    fn sysctl(&self, name: &str) -> Option<Vec<u8>>;

    /// Every process, also those that have exited and not been waited for.
    fn processes(&self) -> Vec<Task>;

    /// The threads of a living process.
    fn threads(&self, pid: i32) -> Vec<Task>;

    /// A process's executable mappings.
    fn mappings(&self, pid: i32) -> Vec<Region>;

    /// The kernel and its modules.
    fn kernel_files(&self) -> Vec<Region>;

    /// The names and descriptions of the events that libpmc has for this processor.
    fn model_events(&self) -> Vec<(String, String)>;

    /// One of those events, with its usual period.
    fn model_event(&self, name: &str, scope: Scope) -> Option<(Encoding, u64)>;

    /// That event's position in libpmc's table, by which pmcstat names it.
    fn model_event_index(&self, name: &str) -> Option<u32>;
}
