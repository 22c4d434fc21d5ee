//! Looks for images and their debug files, and keeps a record of where it looked.
//!
//! `docs/finding-files.md` gives the order; `places.rs` is that list.

mod debuginfod;
mod identity;
mod places;
mod root;
mod sources;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
pub use debuginfod::Debuginfod;
pub(crate) use identity::check_build_id;
pub use identity::{Identity, Role};
use places::Place;

use crate::{Archive, ElfFile, Generated, mapped};

/// Where to look for files.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Search {
    /// Folders that stand for the recording machine's `/`. With none, this host's is used.
    pub sysroots: Vec<PathBuf>,
    /// Folders that hold the kernel and its modules.
    pub kernel_dirs: Vec<PathBuf>,
    /// Folders that hold debug files, laid out like `/usr/lib/debug` or flat.
    pub debug_dirs: Vec<PathBuf>,
    /// The folder in which perf keeps a copy of each file that it has sampled.
    pub perf_cache: Option<PathBuf>,
    /// Source files whose path starts with the first are in the second.
    pub source_map: Vec<(String, PathBuf)>,
    /// The archive that the log came in.
    pub archive: Option<Arc<Archive>>,
    /// The servers to ask last.
    pub debuginfod: Option<Arc<Debuginfod>>,
}

/// One place that was tried.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Attempt {
    /// What was sought: `image`, `debug`, `supplement`, `dwp`, `dwo-ID` or `perf-map`.
    pub part: String,
    /// A path, a URL, or a place in the log or archive.
    pub place: String,
    /// What came of it.
    pub outcome: Outcome,
}

/// What came of an [`Attempt`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// The file was taken.
    Used,
    /// Nothing is there.
    Absent,
    /// Something is there, but cannot be used for this reason.
    Refused(String),
}

/// The search for the files of one image.
#[derive(Debug)]
pub(crate) struct Finder {
    pub identity: Identity,
    pub search: Arc<Search>,
    trail: Mutex<Trail>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Trail {
    pub attempts: Vec<Attempt>,
    /// Each part that was found, with its bytes.
    pub used: Vec<(String, Bytes)>,
}

/// A file that passed its test.
#[derive(Debug)]
pub(crate) struct Found {
    pub file: ElfFile,
    /// Where it is, for the paths in it that are relative to that.
    place: Option<Place>,
}

impl From<ElfFile> for Found {
    fn from(file: ElfFile) -> Self {
        Self { file, place: None }
    }
}

type Check<'a> = &'a dyn Fn(&ElfFile, Option<&Place>) -> Result<(), String>;

impl Finder {
    pub fn new(identity: Identity, search: Arc<Search>) -> Self {
        Self { identity, search, trail: Mutex::default() }
    }

    pub fn image(&self) -> Option<Found> {
        let check: Check<'_> =
            &|file, place| self.identity.check(file, place.is_some_and(Place::is_on_host));
        let accept = |bytes: &Bytes, place: Option<&Place>| {
            // What is filed by its build id has been unpacked.
            let inner = bytes.slice(self.identity.file_offset.min(bytes.len() as u64) as usize..);
            admit(if inner.starts_with(b"\x7fELF") { &inner } else { bytes }, place, check)
        };
        self.first_of("image", self.search.image_places(&self.identity), accept).or_else(|| {
            // Its build id shows whether this host still runs the kernel that made the log.
            let may_be_own = self.identity.path == b"[vdso]"
                && self.identity.is_verifiable()
                && self.search.sysroots.is_empty();
            let own = may_be_own.then(ElfFile::own_vdso)??;
            self.judge("image", "this host's vDSO".into(), Ok(own.bytes), |bytes| {
                admit(bytes, None, check)
            })
        })
    }

    /// A file with the symbols or DWARF that `image` lacks, or that stands in for it.
    pub fn debug_file(&self, image: Option<&Found>) -> Option<Found> {
        let build_id = image.and_then(|image| image.file.build_id());
        let build_id = build_id.unwrap_or(&self.identity.build_id);
        let check: Check<'_> = &|file, place| match image {
            Some(image) => identity::check_debug_file(&image.file, file),
            None => self.identity.check(file, place.is_some_and(Place::is_on_host)),
        };
        let places = self.search.debug_places(&self.identity, build_id, image);
        (self.first("debug", places, check))
            .or_else(|| {
                let embedded = image?.file.mini_debug_info()?;
                self.note("debug", "the image's MiniDebugInfo".into(), Outcome::Used);
                Some(embedded.into())
            })
            .or_else(|| self.download("debug", build_id, check))
    }

    /// The file into which dwz moved part of `debug`'s DWARF.
    pub fn supplement(&self, debug: &Found) -> Option<Found> {
        let (path, id) = debug.file.supplement_link()?;
        let check: Check<'_> =
            &|file, _| check_build_id(id, file.supplement_id(), "the debug file");
        let places = self.search.linked_places(&self.identity, path, id, debug);
        self.first("supplement", places, check).or_else(|| self.download("supplement", id, check))
    }

    /// The package of the image's split DWARF. Its units are matched by their ids later.
    pub fn dwarf_package(&self, debug: &Found) -> Option<Found> {
        let name = [self.identity.base_name(), b".dwp"].concat();
        let mut places = self.search.linked_places(&self.identity, &name, &[], debug);
        let beside_image = [&self.identity.path[..], b".dwp"].concat();
        places.splice(0..0, self.search.in_roots(&self.identity, &beside_image));
        self.first("dwp", places, &|_, _| Ok(()))
    }

    /// The split DWARF of one unit.
    pub fn dwarf_object(
        &self,
        path: &[u8],
        id: u64,
        debug: &Found,
        check: &dyn Fn(&ElfFile) -> Result<(), String>,
    ) -> Option<Found> {
        let places = self.search.linked_places(&self.identity, path, &[], debug);
        self.first(&format!("dwo-{id:016x}"), places, &|file, _| check(file))
    }

    /// The names that a JIT compiler wrote for process `pid`.
    pub fn perf_map(&self, pid: i32) -> Option<Bytes> {
        let path = format!("/tmp/perf-{pid}.map");
        let places = self.search.in_roots(&self.identity, path.as_bytes());
        self.first_of("perf-map", places, |bytes, place| {
            let written = place.and_then(|place| place.resolve().metadata().ok()?.modified().ok());
            match written.zip(self.identity.generated_since) {
                Some((written, since)) if written < since => {
                    Err("it is older than the process".into())
                }
                _ => Ok(bytes.clone()),
            }
        })
    }

    fn first(&self, part: &str, places: Vec<Place>, check: Check<'_>) -> Option<Found> {
        self.first_of(part, places, |bytes, place| admit(bytes, place, check))
    }

    /// Tries the archive and then each place, until `accept` takes a file.
    fn first_of<T>(
        &self,
        part: &str,
        places: Vec<Place>,
        accept: impl Fn(&Bytes, Option<&Place>) -> Result<T, String>,
    ) -> Option<T> {
        if let Some(archive) = &self.search.archive {
            let bytes = archive.part(&self.identity, part).ok_or(io::ErrorKind::NotFound.into());
            if let Some(found) = self.judge(part, "the archive".into(), bytes, |b| accept(b, None))
            {
                return Some(found);
            }
        }
        let mut tried = Vec::new();
        places.iter().find_map(|place| {
            let path = place.resolve();
            if tried.contains(&path) {
                return None;
            }
            let (name, bytes) = (path.display().to_string(), mapped::map_path(&path));
            tried.push(path);
            self.judge(part, name, bytes, |bytes| accept(bytes, Some(place)))
        })
    }

    fn download(&self, part: &str, build_id: &[u8], check: Check<'_>) -> Option<Found> {
        let servers = self.search.debuginfod.as_ref().filter(|_| !build_id.is_empty())?;
        servers.find(build_id, |place, bytes| {
            self.judge(part, place, bytes, |bytes| admit(bytes, None, check))
        })
    }

    fn judge<T>(
        &self,
        part: &str,
        place: String,
        bytes: io::Result<Bytes>,
        accept: impl FnOnce(&Bytes) -> Result<T, String>,
    ) -> Option<T> {
        use io::ErrorKind::{NotADirectory, NotFound};
        let outcome = match bytes.map(|bytes| (accept(&bytes), bytes)) {
            Ok((Ok(found), bytes)) => {
                self.take(part, place, bytes);
                return Some(found);
            }
            Ok((Err(reason), _)) => Outcome::Refused(reason),
            Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Outcome::Absent,
            Err(error) => Outcome::Refused(error.to_string()),
        };
        self.note(part, place, outcome);
        None
    }

    pub fn take(&self, part: &str, place: String, bytes: Bytes) {
        self.note(part, place, Outcome::Used);
        let used = &mut self.trail().used;
        if !used.iter().any(|(known, _)| known == part) {
            used.push((part.into(), bytes));
        }
    }

    pub fn note(&self, part: &str, place: String, outcome: Outcome) {
        self.trail().attempts.push(Attempt { part: part.into(), place, outcome });
    }

    pub fn trail(&self) -> std::sync::MutexGuard<'_, Trail> {
        self.trail.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn admit(bytes: &Bytes, place: Option<&Place>, check: Check<'_>) -> Result<Found, String> {
    let file = ElfFile::parse(bytes.clone()).map_err(|error| error.to_string())?;
    check(&file, place)?;
    Ok(Found { file, place: place.cloned() })
}

impl Search {
    /// Adds the places where perf keeps files: its cache, and the `folder` of a recording.
    pub fn add_perf_folders(&mut self, folder: Option<&Path>) {
        self.kernel_dirs.extend(folder.map(|own| own.join("kcore_dir")).filter(|own| own.is_dir()));
        if self.sysroots.is_empty() {
            let chosen = std::env::var_os("PERF_BUILDID_DIR").map(PathBuf::from);
            self.perf_cache = chosen.or_else(|| Some(std::env::home_dir()?.join(".debug")));
        }
    }

    /// The processes for which a `perf-PID.map` file is at hand.
    pub fn perf_map_pids(&self) -> Vec<i32> {
        let folders = self.in_roots(&Identity::default(), b"/tmp");
        let entries = folders.iter().flat_map(|place| place.resolve().read_dir()).flatten();
        let pid = |name: &str| name.strip_prefix("perf-")?.strip_suffix(".map")?.parse().ok();
        (entries.filter_map(|entry| pid(entry.ok()?.file_name().to_str()?)))
            .chain(self.archive.iter().flat_map(|archive| archive.perf_map_pids()))
            .collect()
    }

    /// The functions in the jitdump that a process had at `path`.
    pub fn jitdump(&self, path: &[u8]) -> Vec<Generated> {
        let places = self.in_roots(&Identity::default(), path);
        let bytes = places.iter().find_map(|place| mapped::map_path(&place.resolve()).ok());
        Generated::from_jitdump(&bytes.unwrap_or_default()[..])
    }

    /// A copy of `/proc/kallsyms` for the Linux kernel with `build_id`: one in a kernel folder or a
    /// sysroot, this host's own if it runs that very build, or one in perf's cache.
    pub fn kallsyms(&self, build_id: &[u8]) -> Option<Vec<u8>> {
        let in_roots = self.sysroots.iter().map(|root| root::resolve(root, b"/proc/kallsyms"));
        let mut copies = self.kernel_dirs.iter().map(|dir| dir.join("kallsyms")).chain(in_roots);
        let read = |path: PathBuf| Some(mapped::map_path(&path).ok()?.to_vec());
        let own = || {
            let is_own =
                self.sysroots.is_empty() && crate::KernelSymbols::running_build_id()? == build_id;
            std::fs::read(is_own.then_some("/proc/kallsyms")?).ok()
        };
        let cached = || read(self.in_perf_caches(build_id, "/kallsyms").first()?.resolve());
        copies.find_map(read).or_else(own).or_else(cached)
    }
}
