//! Folders of segments, and which of those a range of time needs.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use pmc_output::segments;

use crate::error::Error;

/// A segment's name has its start only to the millisecond.
const SLACK: f64 = 0.002;

/// A file to read.
#[derive(Clone, Debug)]
pub struct Listed {
    pub path: PathBuf,
    /// The folder that stands for it, if it was not given by itself.
    pub folder: Option<PathBuf>,
    /// The Unix time at which its name says that it begins, and that of its host's next segment.
    pub start: Option<Duration>,
    pub next: Option<Duration>,
    pub host: Option<String>,
}

impl Listed {
    /// Whether a recorder may still be writing it.
    pub fn is_newest(&self) -> bool {
        self.start.is_some() && self.next.is_none()
    }

    /// Whether it may have samples in one of `ranges`, which count from `origin`.
    pub fn may_touch(&self, ranges: &[Range<f64>], origin: Duration) -> bool {
        let seconds = |time: Duration| time.saturating_sub(origin).as_secs_f64();
        let (start, end) =
            (self.start.map_or(0.0, seconds), self.next.map_or(f64::INFINITY, seconds));
        ranges.iter().any(|range| range.start + SLACK < end && start < range.end)
    }
}

/// Whether it is a folder, but none of `perf record --threads`.
pub fn is_folder_of_logs(path: &Path) -> bool {
    path != Path::new("-") && path.is_dir() && !path.join("data").is_file()
}

/// `paths`, with the logs of each folder in its place.
pub fn expand(paths: &[PathBuf]) -> Result<Vec<Listed>, Error> {
    let mut listed = Vec::new();
    for path in paths {
        let alone = |path| Listed { path, folder: None, start: None, next: None, host: None };
        if !is_folder_of_logs(path) {
            listed.push(alone(path.clone()));
            continue;
        }
        let (segments, mut others) = segments::list(path)
            .map_err(|source| Error::Unreadable { path: path.clone(), source })?;
        // Beside segments, another log is most likely a copy or a part of those.
        others.retain(|other| segments.is_empty() && other.is_file());
        if segments.is_empty() && others.is_empty() {
            return Err(Error::EmptyFolder { path: path.clone() });
        }
        let folder = || Some(path.clone());
        listed.extend(others.into_iter().map(|path| Listed { folder: folder(), ..alone(path) }));
        let in_folder = |own: segments::Segment| Listed {
            path: own.path,
            folder: folder(),
            start: Some(own.start),
            next: own.next,
            host: Some(own.host),
        };
        listed.extend(segments.into_iter().map(in_folder));
    }
    Ok(listed)
}
