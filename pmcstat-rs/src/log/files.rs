//! Opens each mapped file while it is still there, and makes sure that it is the one that runs.

use std::fs::{File, Metadata};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use pmc_image::{ElfFile, Identity, Image, Role, Search};
use pmclog_format::extension::{ImageInfo, ImageKind};

use super::{Journal, Lookup, NameSource};

const DELETED: &[u8] = b" (deleted)";

/// What the kernel said that tells the mapped file from another at its path.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Proof {
    BuildId(Vec<u8>),
    /// Device and inode. Only the inode is compared: stacked file systems change the other.
    Inode(u64, u64),
    None,
}

/// A logged image.
#[derive(Clone)]
pub struct Opened {
    pub id: u32,
    /// Its path in the log.
    pub path: Arc<[u8]>,
    pub file: Option<Arc<ElfFile>>,
    version: Option<Arc<Version>>,
}

/// Where a file was opened, and how it looked then.
struct Version {
    path: PathBuf,
    metadata: Metadata,
}

impl Version {
    /// Whether the very same file has been written to, so that its mapping cannot be trusted.
    fn is_overwritten(&self) -> bool {
        let stamp = |m: &Metadata| (m.len(), m.mtime(), m.mtime_nsec());
        let is_same_file =
            |now: &Metadata| (now.dev(), now.ino()) == (self.metadata.dev(), self.metadata.ino());
        self.path
            .metadata()
            .is_ok_and(|now| is_same_file(&now) && stamp(&now) != stamp(&self.metadata))
    }

    fn is_replaced(&self) -> bool {
        self.path.metadata().is_ok_and(|now| now.ino() != self.metadata.ino())
    }
}

#[derive(Default)]
pub struct Files {
    known: HashMap<(Vec<u8>, Proof), Opened>,
    search: Arc<Search>,
}

impl Files {
    /// The image that was mapped from `path`, which is logged if it is new. The file is looked for
    /// at each of `routes`, the ways to reach it from here.
    pub fn open(
        &mut self,
        (path, kind, proof): (&[u8], ImageKind, Proof),
        routes: impl FnOnce() -> Vec<PathBuf>,
        (journal, time): (&mut Journal, u64),
    ) -> Opened {
        let key = (path.to_vec(), proof);
        let is_current = |known: &&Opened| match (&known.version, &key.1) {
            (None, _) | (_, Proof::BuildId(_)) => true,
            (Some(version), Proof::Inode(..)) => !version.is_overwritten(),
            (Some(version), Proof::None) => !version.is_overwritten() && !version.is_replaced(),
        };
        let known = self.known.get(&key).filter(is_current).cloned();
        if let Some(known) = known.as_ref().filter(|known| known.file.is_some()) {
            return known.clone();
        }
        // A file that was out of reach may be reached through this process.
        let routes = routes();
        let found = routes.iter().find_map(|route| open_if_proven(route, &key.1));
        if let Some(known) = known.filter(|_| found.is_none()) {
            return known;
        }
        let mut info = ImageInfo::default();
        (info.kind, info.path) = (kind, path.strip_suffix(DELETED).unwrap_or(path).to_vec());
        let opened = match (found, &key.1) {
            (Some((file, metadata)), _) => {
                // Routes through a process last only as long as it does, so the plainest is kept.
                let version =
                    Version { path: routes.last().cloned().unwrap_or_default(), metadata };
                self.log(info, Some(file), Some(version), (journal, time))
            }
            (None, proof) => {
                match proof {
                    Proof::BuildId(id) => info.build_id = id.clone(),
                    // With nothing to check it by, whatever is at the path must not be taken for it.
                    Proof::Inode(_, inode)
                        if !routes.iter().any(|route| has_inode(route, *inode)) =>
                    {
                        info.path.extend(DELETED);
                    }
                    _ => {}
                }
                self.log(info, None, None, (journal, time))
            }
        };
        self.known.insert(key, opened.clone());
        opened
    }

    /// Logs an image that exists only in memory, as `bytes`.
    pub fn add_in_memory(
        &mut self,
        name: &[u8],
        bytes: Vec<u8>,
        log: (&mut Journal, u64),
    ) -> Opened {
        let mut info = ImageInfo::default();
        info.path = name.to_vec();
        self.log(info, ElfFile::from_bytes(bytes).ok(), None, log)
    }

    fn log(
        &self,
        mut info: ImageInfo,
        file: Option<ElfFile>,
        version: Option<Version>,
        (journal, time): (&mut Journal, u64),
    ) -> Opened {
        let version = version.map(Arc::new);
        let names = file.as_ref().map(|file| {
            info.build_id = file.build_id().unwrap_or_default().to_vec();
            info.checksum = info.build_id.is_empty().then(|| file.code_checksum()).flatten();
            let role = if info.kind == ImageKind::Kernel { Role::Kernel } else { Role::User };
            let mut image = Image::new(Identity::new(&info.path, role), self.search.clone());
            image.set_file(file.clone(), "the process");
            let bytes = version.is_none().then(|| file.bytes().to_vec());
            Box::new(FileNames { image, version: version.clone(), is_usable: None, bytes }) as _
        });
        let path = info.path.as_slice().into();
        Opened { id: journal.image(time, info, names), path, file: file.map(Arc::new), version }
    }
}

fn has_inode(route: &Path, inode: u64) -> bool {
    route.metadata().is_ok_and(|metadata| metadata.ino() == inode)
}

fn open_if_proven(route: &Path, proof: &Proof) -> Option<(ElfFile, Metadata)> {
    // The target chose the path, and opening a device or a FIFO could block or do harm.
    route.metadata().ok().filter(Metadata::is_file)?;
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(route).ok()?;
    let metadata = file.metadata().ok().filter(Metadata::is_file)?;
    let elf = ElfFile::from_file(&file).ok()?;
    let is_proven = match proof {
        Proof::BuildId(id) => elf.build_id() == Some(id),
        Proof::Inode(_, inode) => metadata.ino() == *inode,
        Proof::None => true,
    };
    is_proven.then_some((elf, metadata))
}

struct FileNames {
    image: Image,
    version: Option<Arc<Version>>,
    /// Settled when the first name is needed.
    is_usable: Option<bool>,
    bytes: Option<Vec<u8>>,
}

impl NameSource for FileNames {
    fn open(&mut self, _: bool) -> Option<Lookup<'_>> {
        let is_overwritten =
            || self.version.as_ref().is_some_and(|version| version.is_overwritten());
        let is_usable = *self.is_usable.get_or_insert_with(|| {
            // What was read while the file changed may be of either build.
            !is_overwritten() && {
                self.image.load_functions();
                !is_overwritten()
            }
        });
        let image = is_usable.then_some(&self.image);
        Some(Box::new(move |address| image?.function_at(address).0))
    }

    fn take_bytes(&mut self) -> Option<Vec<u8>> {
        self.bytes.take()
    }
}
