//! The names of the shared files, and the removal of those that killed programs have left.

use std::fs::{self, DirEntry, File, TryLockError};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::system;

const PREFIX: &str = "pmc-labels.";

/// The program that a file's name tells of.
#[derive(Clone, Copy, Debug)]
pub struct Name {
    pub pid: i32,
    /// Its pid namespace; 0 if that is not known.
    pub namespace: u64,
}

/// A path for this process's file. Containers that share the folder have the same process ids, so
/// it holds the namespace. The time makes it one that no other file will ever have, so removing a
/// dead file cannot hit a successor.
pub fn new_path(folder: &Path) -> PathBuf {
    let (pid, namespace) = (std::process::id(), system::pid_namespace());
    folder.join(format!("{PREFIX}{pid}.{namespace}.{}", system::now()))
}

/// The regular files in `folder` that are named like shared files.
pub fn list(folder: &Path) -> impl Iterator<Item = (Name, DirEntry)> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|entry| {
        let name = parse(entry.file_name().to_str()?)?;
        entry.file_type().ok()?.is_file().then_some((name, entry))
    })
}

fn parse(name: &str) -> Option<Name> {
    let numbers = name.strip_prefix(PREFIX)?.split('.').map(|number| number.parse().ok());
    match numbers.collect::<Option<Vec<u64>>>()?[..] {
        // Version 1.
        [pid] => Some(Name { pid: pid.try_into().ok()?, namespace: 0 }),
        [pid, namespace, _] => Some(Name { pid: pid.try_into().ok()?, namespace }),
        _ => None,
    }
}

/// Anyone can put a link or a pipe in a file's place.
pub fn open(entry: &DirEntry) -> io::Result<File> {
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    File::options().read(true).write(true).custom_flags(flags).open(entry.path())
}

/// A program holds the lock on its file until it exits or execs. Unlike a process id, that means
/// the same in every namespace.
pub fn is_alive(file: &File) -> bool {
    file.try_lock_shared().and_then(|()| file.unlock().map_err(TryLockError::Error)).is_err()
}

/// Removes the caller's own files whose programs are gone.
pub fn remove_dead(folder: &Path) {
    for (_, entry) in list(folder) {
        _ = remove_if_dead(&entry);
    }
}

fn remove_if_dead(entry: &DirEntry) -> io::Result<()> {
    let found = entry.metadata()?;
    // A new file is locked before it is filled, so an empty one may be about to get its lock.
    if found.uid() != system::user() || found.len() == 0 {
        return Ok(());
    }
    let file = open(entry)?;
    // Version 1 uses a name again.
    let is_same = |now: fs::Metadata| now.ino() == found.ino();
    if is_same(file.metadata()?) && !is_alive(&file) && is_same(entry.metadata()?) {
        fs::remove_file(entry.path())?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_dead_files_are_removed() {
        let folder = tempfile::tempdir().unwrap();
        let make = |name: &str, text: &str| {
            fs::write(folder.path().join(name), text).unwrap();
            File::open(folder.path().join(name)).unwrap()
        };
        make("pmc-labels.1", "dead, though a process has its id");
        make("pmc-labels.1.2.3", "dead");
        make("pmc-labels.4.5.6", "");
        make("pmc-labels.notes", "no shared file");
        let in_other_namespace = make("pmc-labels.2000000000.7.8", "alive");
        in_other_namespace.lock().unwrap();

        remove_dead(folder.path());
        let entries = fs::read_dir(folder.path()).unwrap();
        let mut left: Vec<_> = entries.map(|entry| entry.unwrap().file_name()).collect();
        left.sort();
        assert_eq!(left, ["pmc-labels.2000000000.7.8", "pmc-labels.4.5.6", "pmc-labels.notes"]);
    }
}
