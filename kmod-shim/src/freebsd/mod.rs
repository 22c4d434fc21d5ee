//! All that a recorder asks of FreeBSD, behind a trait that tests can stand in for.

mod dtrace;
#[cfg(target_os = "freebsd")]
mod execs;
#[cfg(target_os = "freebsd")]
mod libdtrace;
#[cfg(target_os = "freebsd")]
mod libpmc;
#[cfg(target_os = "freebsd")]
mod library;
#[cfg(target_os = "freebsd")]
mod native;
#[cfg(target_os = "freebsd")]
mod new_threads;
#[cfg(target_os = "freebsd")]
mod process_events;

use std::sync::mpsc::Receiver;
use std::time::Duration;

pub use dtrace::{Drops, Firing, Refusal, Tracer};
#[cfg(target_os = "freebsd")]
pub use native::Native;

use crate::hwpmc::{Allocation, Class, Encoding, Errno, Hwpmc, Pmc, Scope};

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
    /// The `P_` flags of its process.
    pub flags: u32,
    /// Whether its process is in a jail within the caller's.
    pub is_jailed: bool,
    /// The CPU on which it is running now.
    pub cpu: Option<u32>,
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

/// A process that has just started a program.
#[derive(Clone, Debug)]
pub struct Exec {
    /// The process.
    pub pid: i32,
    /// The program as the caller would name it; empty if the process was gone already.
    pub path: Vec<u8>,
    /// When it was seen.
    pub stamp: u64,
}

/// A FreeBSD system. What it cannot tell, or the caller may not know, is empty.
pub trait System {
    /// Connects to hwpmc. [`Errno::ENOENT`] means that it is not loaded.
    fn hwpmc(&self) -> Result<Hwpmc, Errno>;

    /// Compiles a D program, with options as for `dtrace -x`.
    fn dtrace(&self, program: &str, options: &[(&str, String)])
    -> Result<Box<dyn Tracer>, Refusal>;

    /// The present on the clock of hwpmc's records.
    fn stamp(&self) -> u64;

    /// The bytes of a sysctl.
    fn sysctl(&self, name: &str) -> Option<Vec<u8>>;

    /// Every process, also those that have exited and not been waited for.
    fn processes(&self) -> Vec<Task>;

    /// The threads of a living process.
    fn threads(&self, pid: i32) -> Vec<Task>;

    /// A process's executable mappings.
    fn mappings(&self, pid: i32) -> Vec<Region>;

    /// Reports from now on each exec of these processes and of their future descendants.
    fn watch_execs(&self, pids: &[i32]) -> Option<Receiver<Exec>>;

    /// Sees to it from now on that hwpmc counts the new threads of these processes from their start.
    fn watch_threads(&self, pids: &[i32], with_children: bool);

    /// The kernel and its modules.
    fn kernel_files(&self) -> Vec<Region>;

    /// The names and descriptions of the events that libpmc has for this processor.
    fn model_events(&self) -> Vec<(String, String)>;

    /// One of those events.
    fn model_event(&self, name: &str, scope: Scope) -> Option<Encoding>;

    /// Its usual period.
    fn model_period(&self, name: &str) -> Option<u64>;

    /// The names in libpmc's fixed table for a class, such as IBS.
    fn class_events(&self, class: Class) -> Vec<String>;

    /// Has libpmc allocate one of those, as only it can read their qualifiers.
    fn allocate_by_name(&self, spec: &str, wanted: &Allocation) -> Result<Pmc, Errno>;
}
