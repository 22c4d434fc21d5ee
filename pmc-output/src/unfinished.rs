//! The files that must not outlive a run that ends early.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

static PATHS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn paths() -> MutexGuard<'static, Vec<PathBuf>> {
    PATHS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Removes every staged file, and every new [`LiveFile`](crate::LiveFile) that is still empty.
///
/// Call it just before the process ends without unwinding. It takes a lock, so call it from a
/// thread and not from inside a signal handler.
pub fn remove_staged_files() {
    remove_all_and(|| {});
}

/// No other thread can make a new file until `end` returns.
pub fn remove_all_and(end: impl FnOnce()) {
    let mut paths = paths();
    for path in paths.drain(..) {
        _ = fs::remove_file(path);
    }
    end();
}

/// A file that is removed when this is dropped, unless it was kept.
#[derive(Debug)]
pub struct Unfinished(Option<PathBuf>);

impl Unfinished {
    /// `create` runs under the lock, so that a signal cannot come between it and the listing.
    pub fn create(
        create: impl FnOnce() -> io::Result<(File, PathBuf)>,
    ) -> io::Result<(File, Self)> {
        let mut paths = paths();
        let (file, path) = create()?;
        paths.push(path.clone());
        Ok((file, Self(Some(path))))
    }

    pub fn keep(mut self) {
        let own = self.0.take();
        paths().retain(|path| Some(path) != own.as_ref());
    }

    pub fn rename(self, to: &Path) -> io::Result<()> {
        if let Some(path) = &self.0 {
            let _paths = paths();
            fs::rename(path, to)?;
        }
        self.keep();
        Ok(())
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        let mut paths = paths();
        if let Some(index) = paths.iter().position(|path| Some(path) == self.0.as_ref()) {
            _ = fs::remove_file(paths.swap_remove(index));
        }
    }
}
