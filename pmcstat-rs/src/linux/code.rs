//! Identifies what a process has mapped: a file, the vDSO, or code that it generated.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::PathBuf;
use std::rc::Rc;

use foldhash::HashMap;
use kmod_shim::os;
use kmod_shim::perf_event::{FileId, Mmap};
use pmc_image::{ElfAddress, ElfFile, FileOffset, FunctionTable, Role};
use pmclog_format::extension::{ImageInfo, ImageKind};
use pmclog_format::{Body, MapIn};

use super::procfs;
use crate::log::{Extent, Files, Journal, Lookup, NameSource, Opened, Proof};

const VDSO: &[u8] = b"[vdso]";
/// Keeps a record with a path within what FreeBSD's reader takes.
const MAX_PATH: usize = 980;
const MAX_PERF_MAP: u64 = 1 << 30;
const MAX_VDSO: u64 = 1 << 20;

/// A mapping, ready to be logged.
pub struct Mapped {
    pub image: Rc<Opened>,
    pub extent: Extent,
    pub is_anonymous: bool,
}

impl Mapped {
    /// A run-time address less this is its file's.
    pub fn bias(&self) -> Option<u64> {
        self.extent.elf_address.map(|address| self.extent.start.wrapping_sub(address.0))
    }

    pub fn short_path(&self) -> &[u8] {
        &self.image.path[..self.image.path.len().min(MAX_PATH)]
    }

    pub fn log(&self, time: u64, pid: i32, journal: &mut Journal) {
        let shift = os::page_size().ilog2() as u8;
        journal.record(
            time,
            Body::MapIn(MapIn::new(pid, shift, self.extent.start, self.short_path())),
        );
        journal.mapping(time, pid, self.image.id, self.extent);
    }
}

#[derive(Default)]
pub struct UserCode {
    pub files: Files,
    anonymous: HashMap<i32, Rc<Opened>>,
    /// For 64-bit and for 32-bit processes.
    vdsos: [Option<Rc<Opened>>; 2],
}

impl UserCode {
    /// Logs the image of `mapping` if it is new.
    pub fn image(&mut self, time: u64, mapping: &Mmap<'_>, journal: &mut Journal) -> Mapped {
        let &Mmap { pid, start, length, file_offset, path, .. } = mapping;
        let opened = match path {
            _ if Role::is_anonymous_path(path) => None,
            VDSO => Some(self.vdso(time, mapping, journal)),
            // Memory files hold whole libraries, and JIT code too.
            _ => Some(self.file(time, mapping, journal))
                .filter(|o| o.file.is_some() || !path.starts_with(b"/memfd:")),
        };
        let Some(image) = opened else {
            let image = self.anonymous.entry(pid).or_insert_with(|| {
                let mut info = ImageInfo::default();
                info.kind = ImageKind::Anonymous;
                info.path = Role::ANONYMOUS_PATH.into();
                info.pid = pid;
                let names = PerfMap::new(pid).map(|map| Box::new(map) as _);
                self.files.add_generated(info, names, (journal, time))
            });
            let extent =
                Extent { start, length, file_offset: 0, elf_address: Some(ElfAddress(start)) };
            return Mapped { image: image.clone(), extent, is_anonymous: true };
        };
        let file_offset = if *image.path == *VDSO { 0 } else { file_offset };
        let file = image.file.as_ref();
        let elf_address =
            file.and_then(|file| file.address_of_mapping(FileOffset(file_offset), length));
        let extent = Extent { start, length, file_offset, elf_address };
        Mapped { image, extent, is_anonymous: false }
    }

    /// Notes that the address space of `pid` has ended.
    pub fn forget(&mut self, pid: i32) {
        self.anonymous.remove(&pid);
    }

    fn file(&mut self, time: u64, mapping: &Mmap<'_>, journal: &mut Journal) -> Rc<Opened> {
        let &Mmap { pid, start, length, path, .. } = mapping;
        let proof = match &mapping.file {
            _ if path.starts_with(b"[") => Proof::None,
            FileId::Build(id) => Proof::BuildId(id.clone()),
            &FileId::Inode(device, inode) => Proof::Inode(device, inode),
        };
        // The first reaches even a deleted file, but only for root. The second does so for the
        // program. The third sees the process's own mounts.
        let routes = || match path.strip_prefix(b"/").map(OsStr::from_bytes) {
            Some(relative) => vec![
                format!("/proc/{pid}/map_files/{start:x}-{:x}", start.saturating_add(length))
                    .into(),
                format!("/proc/{pid}/exe").into(),
                PathBuf::from(format!("/proc/{pid}/root")).join(relative),
                PathBuf::from("/").join(relative),
            ],
            None => Vec::new(),
        };
        self.files.open((path, ImageKind::User, proof), routes, (journal, time))
    }

    fn vdso(&mut self, time: u64, mapping: &Mmap<'_>, journal: &mut Journal) -> Rc<Opened> {
        let is_narrow = cfg!(target_pointer_width = "64") && mapping.start >> 32 == 0;
        let known = &mut self.vdsos[usize::from(is_narrow)];
        if let Some(known) = known.as_ref().filter(|known| known.file.is_some()) {
            return known.clone();
        }
        let of_target = || {
            let mut bytes = vec![0; mapping.length.min(MAX_VDSO) as usize];
            let memory = File::open(format!("/proc/{}/mem", mapping.pid)).ok()?;
            memory.read_exact_at(&mut bytes, mapping.start).ok().map(|()| bytes)
        };
        let bytes = if is_narrow {
            of_target()
        } else {
            ElfFile::own_vdso().map(|file| file.bytes().to_vec())
        };
        match (bytes, &known) {
            (None, Some(known)) => known.clone(),
            (bytes, _) => known
                .insert(self.files.add_in_memory(VDSO, bytes.unwrap_or_default(), (journal, time)))
                .clone(),
        }
    }
}

/// A JIT compiler's `/tmp/perf-PID.map`. It grows as the process runs, so it is read at the end.
struct PerfMap {
    /// The process's own `/tmp`, held open as it may be a container's.
    folder: File,
    name: String,
    /// The process's user; `None` if it had exited before that could be learnt.
    owner: Option<u32>,
    table: FunctionTable,
}

impl PerfMap {
    fn new(pid: i32) -> Option<Self> {
        let open =
            |path: &str| File::options().read(true).custom_flags(libc::O_DIRECTORY).open(path);
        Some(Self {
            folder: open(&format!("/proc/{pid}/root/tmp")).or_else(|_| open("/tmp")).ok()?,
            name: format!("perf-{}.map", procfs::own_pid(pid).unwrap_or(pid)),
            owner: procfs::owner(pid),
            table: FunctionTable::default(),
        })
    }

    /// Anyone can put a file or a link in `/tmp`, so only the process's user's or ours is read.
    fn read(&self) -> Option<Vec<u8>> {
        let path = format!("/proc/self/fd/{}/{}", self.folder.as_raw_fd(), self.name);
        let file = File::options()
            .read(true)
            .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
            .open(path)
            .ok()?;
        let metadata = file.metadata().ok()?;
        let is_trusted = [self.owner, Some(os::user_id())].contains(&Some(metadata.uid()))
            && metadata.nlink() == 1;
        let mut text = Vec::new();
        (metadata.is_file() && is_trusted)
            .then(|| file.take(MAX_PERF_MAP).read_to_end(&mut text))?
            .ok()?;
        Some(text)
    }
}

impl NameSource for PerfMap {
    fn open(&mut self, is_last: bool) -> Option<Lookup<'_>> {
        self.table =
            FunctionTable::from_perf_map(&is_last.then(|| self.read())?.unwrap_or_default());
        Some(Box::new(|address| self.table.find(address).0))
    }
}
