//! Opens each mapped file while it is still there, makes sure that it is the one that runs, and
//! lets go of it as soon as no process maps it, so that it can be deleted and its disk unmounted.

use std::collections::{BTreeMap, VecDeque};
use std::fs::{File, Metadata};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use pmc_image::{ElfFile, Rules, Search};
use pmclog_format::extension::{ImageInfo, ImageKind};

use super::file_names::{FileNames, Version};
use super::{Journal, NameSource};

const DELETED: &[u8] = b" (deleted)";
/// Programs tend to run again, so this much is remembered of the images that nothing maps.
const MAX_IDLE_IMAGES: usize = 512;
const MAX_IDLE_BYTES: usize = 192 << 20;
const MAX_COPY: usize = 64 << 20;
/// Linux dates a write by the last tick.
pub const FILE_CLOCK_LAG: Duration =
    Duration::from_millis(if cfg!(target_os = "linux") { 10 } else { 1 });

/// What the kernel said that tells the mapped file from another at its path.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Proof {
    BuildId(Vec<u8>),
    /// Device and inode. Only the inode is compared: stacked file systems change the other.
    Inode(u64, u64),
    None,
}

/// A mapped file, as the kernel describes it.
pub struct Sought<'a> {
    pub path: &'a [u8],
    pub kind: ImageKind,
    pub proof: Proof,
    /// Where the ELF file begins in it.
    pub offset: u64,
    /// When it was mapped, and a test of whether its process still runs.
    pub mapped: Option<(SystemTime, &'a dyn Fn() -> bool)>,
}

impl Sought<'_> {
    /// Whether the file that `metadata` and `route` are of has had the same bytes since it was
    /// mapped. An inode alone does not tell: it can be written to, or go to another file.
    fn is_unchanged(&self, metadata: &Metadata, route: &Path) -> bool {
        let Some((mapped, is_running)) =
            self.mapped.filter(|_| !matches!(self.proof, Proof::BuildId(_)))
        else {
            return true;
        };
        let now = route.metadata();
        let metadata =
            now.as_ref().ok().filter(|now| now.ino() == metadata.ino()).unwrap_or(metadata);
        let time = |seconds: i64, nanoseconds: i64| {
            SystemTime::UNIX_EPOCH + Duration::new(seconds.max(0) as u64, nanoseconds as u32)
        };
        let changed = time(metadata.ctime(), metadata.ctime_nsec());
        let is_clock_foreign = changed > SystemTime::now() + FILE_CLOCK_LAG;
        // A running program cannot be written to, but may have been renamed or deleted.
        changed + FILE_CLOCK_LAG <= mapped
            || is_clock_foreign
            || time(metadata.mtime(), metadata.mtime_nsec()) <= mapped && is_running()
    }
}

type Key = (Vec<u8>, Proof, u64);

/// A logged image. It is in use for as long as there is a reference to it outside [`Files`].
pub struct Opened {
    pub id: u32,
    /// Its path in the log.
    pub path: Arc<[u8]>,
    pub file: Option<ElfFile>,
    pub rules: Rc<Rules>,
}

struct Known {
    /// `None` for what cannot be mapped again.
    key: Option<Key>,
    opened: Rc<Opened>,
    version: Option<Arc<Version>>,
    /// Whether only a process in another root leads to the file. The next such process may be gone
    /// before it is seen, so a copy in memory takes the place of a file with a build id.
    needs_copy: bool,
    is_copy: bool,
    is_idle: bool,
}

impl Known {
    fn size(&self) -> usize {
        self.opened.rules.size() + self.opened.file.as_ref().map_or(0, |file| file.bytes().len())
    }

    fn set_file(&mut self, file: Option<ElfFile>, journal: &mut Journal) {
        let Opened { id, path, rules, .. } = &*self.opened;
        journal.set_file(*id, file.clone());
        self.opened = Rc::new(Opened { id: *id, path: path.clone(), file, rules: rules.clone() });
    }
}

#[derive(Default)]
pub struct Files {
    ids: HashMap<Key, u32>,
    known: BTreeMap<u32, Known>,
    /// The images that nothing maps, oldest first.
    idle: VecDeque<u32>,
    search: Arc<Search>,
}

impl Files {
    /// The image that was mapped from `path`, which is logged if it is new. The file is looked for
    /// at each of `routes`, the ways to reach it from here, of which the plainest comes last.
    pub fn open(
        &mut self,
        sought: &Sought<'_>,
        routes: impl FnOnce() -> Vec<PathBuf>,
        (journal, time): (&mut Journal, u64),
    ) -> Rc<Opened> {
        let &Sought { path, kind, offset, .. } = sought;
        let key = (path.to_vec(), sought.proof.clone(), offset);
        let id = self.ids.get(&key).copied().filter(|id| is_current(&self.known[id], &key.1));
        if let Some(id) = id.filter(|id| self.known[id].opened.file.is_some()) {
            return self.take_into_use(id);
        }
        // A file that was out of reach may be reached through this process.
        let routes = routes();
        let found =
            routes.iter().find_map(|route| Some((route, open_if_proven(route, &key.1, offset)?)));
        if let Some((id, known)) = id.and_then(|id| Some((id, self.known.get_mut(&id)?))) {
            let is_same = |metadata| {
                let version = known.version.as_ref();
                version.is_some_and(|version| {
                    matches!(key.1, Proof::BuildId(_)) || version.is_same_as(metadata)
                })
            };
            match &found {
                // The number of an inode that we have let go of may have gone to another file.
                None if known.version.is_some() && !matches!(key.1, Proof::BuildId(_)) => {}
                None => return self.take_into_use(id),
                Some((_, (file, metadata))) if is_same(metadata) => {
                    known.set_file(Some(file.clone()), journal);
                    return self.take_into_use(id);
                }
                Some(_) => {}
            }
        }

        let mut info = ImageInfo::default();
        info.kind = kind;
        info.path = path.strip_suffix(DELETED).unwrap_or(path).to_vec();
        info.file_offset = offset;
        // The checksum is of the mapped bytes only if the file is still the same afterwards.
        let found = found.filter(|(route, (file, metadata))| {
            identify(file, &mut info);
            sought.is_unchanged(metadata, route)
        });
        let mut known = match found {
            Some((_, (file, metadata))) => {
                // Routes through a process last only as long as it does.
                let path = routes.last().cloned().unwrap_or_default();
                let needs_copy = matches!(key.1, Proof::BuildId(_))
                    && metadata.nlink() > 0
                    && !has_inode(&path, metadata.ino());
                let version = Some(Arc::new(Version { path, metadata }));
                Known { needs_copy, ..self.log_file(info, file, version, (journal, time)) }
            }
            None => {
                (info.build_id, info.checksum) = (Vec::new(), None);
                info.was_replaced = matches!(key.1, Proof::Inode(..));
                match &key.1 {
                    Proof::BuildId(id) => info.build_id = id.clone(),
                    Proof::Inode(_, inode)
                        if !routes.iter().any(|route| has_inode(route, *inode)) =>
                    {
                        info.path.extend(DELETED);
                    }
                    _ => {}
                }
                log(info, None, None, (journal, time))
            }
        };
        self.ids.insert(key.clone(), known.opened.id);
        known.key = Some(key);
        self.add(known)
    }

    /// Logs an image that exists only in memory, as `bytes`.
    pub fn add_in_memory(
        &mut self,
        name: &[u8],
        bytes: Vec<u8>,
        at: (&mut Journal, u64),
    ) -> Rc<Opened> {
        let mut info = ImageInfo::default();
        info.path = name.to_vec();
        let known = match ElfFile::from_bytes(bytes) {
            Ok(file) => {
                identify(&file, &mut info);
                self.log_file(info, file, None, at)
            }
            Err(_) => log(info, None, None, at),
        };
        self.add(known)
    }

    /// Logs the code that a process generates.
    pub fn add_generated(
        &mut self,
        info: ImageInfo,
        names: Option<Box<dyn NameSource>>,
        at: (&mut Journal, u64),
    ) -> Rc<Opened> {
        self.add(log(info, None, names, at))
    }

    /// Lets go of the files that are no longer in use. Returns the images that are gone for good.
    pub fn release_unused(&mut self, journal: &mut Journal) -> Vec<u32> {
        let (mut gone, idle_before) = (Vec::new(), self.idle.len());
        let in_use = self.known.iter_mut().filter(|(_, known)| !known.is_idle);
        for (&id, known) in in_use.filter(|(_, known)| Rc::strong_count(&known.opened) == 1) {
            known.is_idle = true;
            if known.key.as_ref().is_none_or(|key| self.ids.get(key) != Some(&id)) {
                gone.push(id);
                continue;
            }
            self.idle.push_back(id);
            let Some(file) = known.opened.file.as_ref() else { continue };
            if known.needs_copy && file.bytes().len() <= MAX_COPY {
                let copy = ElfFile::from_bytes(file.bytes().to_vec()).ok();
                known.set_file(copy, journal);
                known.needs_copy = false;
                known.is_copy = true;
            } else if !known.is_copy {
                known.set_file(None, journal);
            }
        }
        if self.idle.len() > idle_before {
            let mut size: usize = self.idle.iter().map(|id| self.known[id].size()).sum();
            while (self.idle.len() > MAX_IDLE_IMAGES || size > MAX_IDLE_BYTES)
                && let Some(id) = self.idle.pop_front()
            {
                size -= self.known[&id].size();
                gone.push(id);
            }
        }
        for &id in &gone {
            let key = self.known.remove(&id).and_then(|known| known.key);
            if let Some(key) = key.filter(|key| self.ids.get(key) == Some(&id)) {
                self.ids.remove(&key);
            }
            journal.retire(id);
        }
        gone
    }

    fn take_into_use(&mut self, id: u32) -> Rc<Opened> {
        if self.known.get_mut(&id).is_some_and(|known| std::mem::take(&mut known.is_idle)) {
            self.idle.retain(|&other| other != id);
        }
        self.known[&id].opened.clone()
    }

    fn add(&mut self, known: Known) -> Rc<Opened> {
        self.known.entry(known.opened.id).or_insert(known).opened.clone()
    }

    fn log_file(
        &self,
        info: ImageInfo,
        file: ElfFile,
        version: Option<Arc<Version>>,
        at: (&mut Journal, u64),
    ) -> Known {
        let names = FileNames::new(&info, file.clone(), version.clone(), self.search.clone());
        Known { version, ..log(info, Some(file), Some(Box::new(names)), at) }
    }
}

fn identify(file: &ElfFile, info: &mut ImageInfo) {
    info.build_id = file.build_id().unwrap_or_default().to_vec();
    info.checksum = info.build_id.is_empty().then(|| file.code_checksum()).flatten();
}

fn log(
    info: ImageInfo,
    file: Option<ElfFile>,
    names: Option<Box<dyn NameSource>>,
    (journal, time): (&mut Journal, u64),
) -> Known {
    let path = info.path.as_slice().into();
    let opened = Opened { id: journal.image(time, info, names), path, file, rules: Rc::default() };
    Known {
        key: None,
        opened: opened.into(),
        version: None,
        needs_copy: false,
        is_copy: false,
        is_idle: false,
    }
}

/// Whether a new mapping with this proof is still of the same bytes.
fn is_current(known: &Known, proof: &Proof) -> bool {
    match (&known.version, proof) {
        (_, Proof::BuildId(_)) | (None, _) => true,
        (Some(version), Proof::Inode(..)) => !version.is_overwritten(),
        (Some(version), Proof::None) => !version.is_overwritten() && !version.is_replaced(),
    }
}

fn has_inode(route: &Path, inode: u64) -> bool {
    route.metadata().is_ok_and(|metadata| metadata.ino() == inode)
}

/// The target chose the path, and opening a device or a FIFO could block or do harm.
pub fn open_regular(route: &Path) -> Option<(File, Metadata)> {
    route.metadata().ok().filter(Metadata::is_file)?;
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(route).ok()?;
    let metadata = file.metadata().ok().filter(Metadata::is_file)?;
    Some((file, metadata))
}

fn open_if_proven(route: &Path, proof: &Proof, offset: u64) -> Option<(ElfFile, Metadata)> {
    let (file, metadata) = open_regular(route)?;
    let elf = ElfFile::from_file_at(&file, offset).ok()?;
    let is_proven = match proof {
        Proof::BuildId(id) if offset > 0 => ElfFile::from_file(&file).ok()?.build_id() == Some(id),
        Proof::BuildId(id) => elf.build_id() == Some(id),
        Proof::Inode(_, inode) => metadata.ino() == *inode,
        Proof::None => true,
    };
    is_proven.then_some((elf, metadata))
}
