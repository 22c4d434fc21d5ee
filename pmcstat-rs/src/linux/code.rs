//! Identifies what a process has mapped: a file, the vDSO, or code that it generated.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use kmod_shim::os;
use perf_format::{FileId, Mmap};
use pmc_image::{ElfAddress, ElfFile, FileOffset, Role};
use pmclog_format::extension::{ImageInfo, ImageKind};
use pmclog_format::{Body, MapIn};

use super::generated::{GeneratedNames, JitDump};
use super::procfs;
use super::roots::{Roots, root_of};
use crate::log::{Extent, Files, Journal, Opened, Proof, Sought, open_regular};

const VDSO: &[u8] = b"[vdso]";
/// Keeps a record with a path within what FreeBSD's reader takes.
const MAX_PATH: usize = 980;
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
    jitdumps: HashMap<i32, Arc<JitDump>>,
    /// The stamp of each process's last fork or exec.
    births: HashMap<i32, u64>,
    roots: Roots,
    /// For 64-bit and for 32-bit processes.
    vdsos: [Option<Rc<Opened>>; 2],
}

impl UserCode {
    /// Logs the image of `mapping` if it is new.
    pub fn image(&mut self, time: u64, mapping: &Mmap<'_>, journal: &mut Journal) -> Mapped {
        let &Mmap { start, length, path, .. } = mapping;
        let opened = match path {
            _ if Role::is_anonymous_path(path) => None,
            VDSO => Some((self.vdso(time, mapping, journal), 0)),
            // Memory files hold whole libraries, and JIT code too.
            _ => Some(self.elf_file(time, mapping, journal))
                .filter(|(opened, _)| opened.file.is_some() || !path.starts_with(b"/memfd:")),
        };
        let Some((image, file_offset)) = opened else {
            let extent =
                Extent { start, length, file_offset: 0, elf_address: Some(ElfAddress(start)) };
            let image = self.anonymous(time, mapping.pid, journal);
            return Mapped { image, extent, is_anonymous: true };
        };
        let file = image.file.as_ref();
        let elf_address =
            file.and_then(|file| file.address_of_mapping(FileOffset(file_offset), length));
        Mapped {
            image,
            extent: Extent { start, length, file_offset, elf_address },
            is_anonymous: false,
        }
    }

    /// Notes that the address space of `pid` has ended.
    pub fn forget(&mut self, pid: i32) {
        self.anonymous.remove(&pid);
        self.jitdumps.remove(&pid);
        self.births.remove(&pid);
    }

    /// Notes that it has a new one.
    pub fn begin(&mut self, time: u64, pid: i32) {
        self.births.insert(pid, time);
    }

    /// A runtime maps its jitdump only so that profilers learn of it.
    pub fn note_jitdump(&mut self, mapping: &Mmap<'_>) {
        if let Some(file) = open_by_inode(&self.roots, mapping) {
            _ = self.jitdumps.entry(mapping.pid).or_default().set(file);
        }
    }

    fn anonymous(&mut self, time: u64, pid: i32, journal: &mut Journal) -> Rc<Opened> {
        let add = || {
            let jitdump = self.jitdumps.entry(pid).or_default().clone();
            let began = self.births.get(&pid).map(|&stamp| procfs::wall_time(stamp));
            let since = began.or_else(|| procfs::start_time(pid));
            let names = GeneratedNames::new(pid, since, jitdump);
            let mut info = ImageInfo::default();
            (info.kind, info.path, info.pid) =
                (ImageKind::Anonymous, Role::ANONYMOUS_PATH.into(), pid);
            info.generated_since = names.unix_nanoseconds();
            self.files.add_generated(info, Some(Box::new(names)), (journal, time))
        };
        self.anonymous.entry(pid).or_insert_with(add).clone()
    }

    /// The mapped file, or the ELF file inside it, and where the mapping starts in that.
    fn elf_file(
        &mut self,
        time: u64,
        mapping: &Mmap<'_>,
        journal: &mut Journal,
    ) -> (Rc<Opened>, u64) {
        let (whole, offset) =
            (self.file(time, mapping, 0, journal), FileOffset(mapping.file_offset));
        let is_code = |file: &ElfFile| file.address_of_mapping(offset, mapping.length).is_some();
        let may_hold_one = offset.0 > 0
            && !mapping.path.starts_with(b"/memfd:")
            && !whole.file.as_ref().is_some_and(is_code);
        let container = may_hold_one.then(|| open_by_inode(&self.roots, mapping)).flatten();
        match container.and_then(|file| ElfFile::start_within(&file, offset, mapping.length)) {
            Some(start) => (self.file(time, mapping, start, journal), offset.0 - start),
            None => (whole, offset.0),
        }
    }

    /// The ELF file that begins at `offset` of the mapped file.
    pub fn file(
        &mut self,
        time: u64,
        mapping: &Mmap<'_>,
        offset: u64,
        journal: &mut Journal,
    ) -> Rc<Opened> {
        let proof = match &mapping.file {
            _ if mapping.path.starts_with(b"[") => Proof::None,
            FileId::Build(id) => Proof::BuildId(id.clone()),
            &FileId::Inode { device: (major, minor), inode, .. } => {
                Proof::Inode(libc::makedev(major, minor), inode)
            }
            FileId::Unknown => Proof::None,
        };
        let is_running = || procfs::has_memory(mapping.pid);
        let mapped = Some((procfs::wall_time(time), &is_running as _));
        let sought = Sought { path: mapping.path, kind: ImageKind::User, proof, offset, mapped };
        self.files.open(&sought, || routes(&self.roots, mapping), (journal, time))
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

/// The ways to a mapped file, of which the plainest comes last.
fn routes(roots: &Roots, mapping: &Mmap<'_>) -> Vec<PathBuf> {
    let &Mmap { pid, start, length, path, .. } = mapping;
    let Some(relative) = path.strip_prefix(b"/").map(OsStr::from_bytes) else { return Vec::new() };
    // The first reaches even a deleted file, but only for root. The second does so for the program.
    let mut routes: Vec<PathBuf> = vec![
        format!("/proc/{pid}/map_files/{start:x}-{:x}", start.saturating_add(length)).into(),
        format!("/proc/{pid}/exe").into(),
    ];
    // Only a build id tells the file from another container's.
    let roots = match mapping.file {
        FileId::Build(_) => roots.possible_for(pid),
        _ => vec![root_of(pid)],
    };
    routes.extend(roots.iter().map(|root| root.join(relative)));
    routes.push(Path::new("/").join(relative));
    routes
}

/// A mapped file that need not be ELF.
fn open_by_inode(roots: &Roots, mapping: &Mmap<'_>) -> Option<File> {
    let is_it = |inode| match mapping.file {
        FileId::Inode { inode: mapped, .. } => mapped == inode,
        _ => true,
    };
    let mut files = routes(roots, mapping).into_iter().filter_map(|route| open_regular(&route));
    files.find(|(_, metadata)| is_it(metadata.ino())).map(|(file, _)| file)
}
