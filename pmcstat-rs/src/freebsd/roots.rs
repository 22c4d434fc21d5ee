//! The root of each process. hwpmc gives paths from there, and a jail has its own libraries.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::mpsc::Receiver;

use foldhash::HashMap;
use kmod_shim::freebsd::{Exec, System};

/// Stands for a root that was not seen, so that no file of the host is taken for one under it.
const UNKNOWN: &[u8] = b"/[unknown root]";
/// These start their command in another root.
const ROOT_CHANGERS: [&[u8]; 3] = [b"/jail", b"/jexec", b"/chroot"];

#[derive(Clone, Default)]
struct Root {
    /// Empty for the recorder's own.
    path: Vec<u8>,
    is_about_to_change: bool,
}

#[derive(Default)]
pub struct Roots {
    roots: HashMap<i32, Root>,
    execs: Option<Receiver<Exec>>,
    /// Oldest first.
    sightings: VecDeque<Exec>,
    /// The stamps in a second.
    second: u64,
}

impl Roots {
    /// From now on, looks at once at each program that these processes and their children start.
    pub fn watch(&mut self, system: &dyn System, is_watched: impl Fn(i32) -> bool) {
        let mut tasks = system.processes();
        tasks.retain(|task| is_watched(task.pid));
        for task in tasks.iter().filter(|task| task.is_jailed) {
            self.set(task.pid, UNKNOWN);
        }
        self.second = super::stamps_per_second(system);
        self.execs = system.watch_execs(&Vec::from_iter(tasks.iter().map(|task| task.pid)));
    }

    pub fn of(&self, pid: i32) -> &[u8] {
        self.roots.get(&pid).map_or(&[], |root| &root.path)
    }

    pub fn set(&mut self, pid: i32, path: &[u8]) {
        self.roots.entry(pid).or_default().path = path.into();
    }

    pub fn fork(&mut self, parent: i32, child: i32) {
        self.roots.insert(child, self.roots.get(&parent).cloned().unwrap_or_default());
    }

    pub fn forget(&mut self, pid: i32) {
        self.roots.remove(&pid);
    }

    /// Drops the sightings that no exec from `time` on can be of.
    pub fn catch_up(&mut self, time: u64) {
        self.sightings.extend(self.execs.iter().flat_map(Receiver::try_iter));
        // The kernel tells the watcher a little before it stamps its own record.
        let stale = self.sightings.partition_point(|exec| exec.stamp + self.second < time);
        self.sightings.drain(..stale);
    }

    /// Takes execs in time order. `seen` is where the system has since said that `program` is.
    pub fn exec(&mut self, time: u64, pid: i32, program: &[u8], seen: Option<&[u8]>) {
        self.catch_up(time);
        let is_this = |exec: &Exec| exec.pid == pid && exec.path.ends_with(program);
        let found = self.sightings.iter().position(is_this);
        let sighting = found.and_then(|at| self.sightings.remove(at));

        let seen = sighting.as_ref().map(|exec| &exec.path[..]).or(seen);
        let root = self.roots.entry(pid).or_default();
        match seen.and_then(|path| path.strip_suffix(program)) {
            Some(path) => root.path = path.into(),
            None if root.is_about_to_change || !exists(&root.path, program) => {
                root.path = UNKNOWN.into()
            }
            None => {}
        }
        root.is_about_to_change = ROOT_CHANGERS.iter().any(|name| program.ends_with(name));
    }
}

/// Whether the folder of `program` is under `root`. The program itself may have been deleted.
fn exists(root: &[u8], program: &[u8]) -> bool {
    let path = [root, program].concat();
    Path::new(OsStr::from_bytes(&path)).parent().is_none_or(Path::exists)
}
