//! Gives each of hwpmc's mappings its file, length and offset.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use kmod_shim::freebsd::{Region, System};
use pmc_image::{ElfFile, FileOffset, PageSize, Placement, RuntimeAddress};
use pmclog_format::extension::ImageKind;
use pmclog_format::{Body, Exec, ExecAddresses, KERNEL_PID, MapIn, Record};

use super::number;
use super::roots::Roots;
use crate::log::{Extent, Files, Journal, Opened, Proof, Sought, Space, Spaces};

const KERNEL_FOLDERS: [&[u8]; 2] = [b"/boot/modules/", b"/boot/kernel/"];
/// A record reaches the journal within so many flushes.
const FLUSHES_IN_FLIGHT: usize = 2;

pub struct Code {
    system: Rc<dyn System>,
    page: PageSize,
    stamps_per_second: u64,
    files: Files,
    spaces: Spaces,
    /// For each recent flush the processes that were gone, whose last records may still be coming.
    departed: Vec<Vec<i32>>,
    pub roots: Roots,
}

/// The journal, and the moment and process that a record is about.
struct Subject<'a> {
    journal: &'a mut Journal,
    spaces: &'a mut Spaces,
    time: u64,
    pid: i32,
    /// The process's mappings a little later, or the kernel's files.
    regions: &'a [Region],
}

impl Subject<'_> {
    fn map(&mut self, image: &Rc<Opened>, placements: &[Placement]) {
        for &Placement { start, length, elf_address, file_offset, .. } in placements {
            let extent = Extent {
                start: start.0,
                length,
                file_offset: file_offset.0,
                elf_address: Some(elf_address),
            };
            self.log(image, extent);
        }
    }

    /// Logs a mapping whose file tells nothing.
    fn map_unplaced(&mut self, image: &Rc<Opened>, start: u64, region: Option<&Region>) {
        let (length, file_offset) =
            region.map_or((0, 0), |region| (region.length, region.file_offset));
        self.log(image, Extent { start, length, file_offset, elf_address: None });
    }

    fn log(&mut self, image: &Rc<Opened>, extent: Extent) {
        self.journal.mapping(self.time, self.pid, image.id, extent);
        let end = extent.start.saturating_add(extent.length.max(1));
        self.spaces.map(self.pid, extent.start..end, image, None);
    }
}

impl Code {
    pub fn new(system: Rc<dyn System>) -> Self {
        let page =
            number(&*system, "hw.pagesize").and_then(PageSize::new).unwrap_or(PageSize::SMALLEST);
        let (files, spaces, departed, roots) = Default::default();
        Self {
            stamps_per_second: super::stamps_per_second(&*system),
            system,
            page,
            files,
            spaces,
            departed,
            roots,
        }
    }

    /// Lets go of the files that no process maps any more. Call it after each flush.
    pub fn release_files(&mut self, logs_exits: bool, journal: &mut Journal) {
        let is_gone =
            |&pid: &i32| !logs_exits && pid != KERNEL_PID && self.system.threads(pid).is_empty();
        self.departed.push(self.spaces.pids().filter(is_gone).collect());
        if self.departed.len() > FLUSHES_IN_FLIGHT {
            for pid in self.departed.remove(0).into_iter().filter(is_gone) {
                self.spaces.forget(pid);
                self.roots.forget(pid);
            }
        }
        self.files.release_unused(journal);
    }

    pub fn page_size(&self) -> PageSize {
        self.page
    }

    /// Those of the kernel, and of this process.
    pub fn images_that_the_recorder_runs(&self) -> Vec<u32> {
        let pids = [KERNEL_PID, std::process::id().cast_signed()];
        pids.iter().filter_map(|&pid| self.spaces.of(pid)).flat_map(Space::images).collect()
    }

    /// Logs `record`, and after it the mappings that it stands for.
    pub fn log(&mut self, mut record: Record<'_>, regions: &[Region], journal: &mut Journal) {
        if let Body::MapIn(map) = &mut record.body {
            map.page_shift = self.page.bytes().ilog2() as u8;
        }
        journal.write(&record);
        let mut spaces = std::mem::take(&mut self.spaces);
        let time = record.time;
        let subject = Subject { journal, spaces: &mut spaces, time, pid: KERNEL_PID, regions };
        match &record.body {
            Body::MapIn(map) if map.pid == KERNEL_PID => self.kernel_file(map, subject),
            Body::MapIn(map) => self.user_file(map, Subject { pid: map.pid, ..subject }),
            Body::MapOut(unmap) => spaces.unmap(unmap.pid, unmap.start..unmap.end),
            Body::Exec(exec) => {
                subject.spaces.forget(exec.pid);
                self.exec(exec, Subject { pid: exec.pid, ..subject });
            }
            Body::Fork(fork) => {
                spaces.fork(fork.parent, fork.child);
                self.roots.fork(fork.parent, fork.child);
            }
            Body::SystemExit(pid) => {
                spaces.forget(*pid);
                self.roots.forget(*pid);
            }
            _ => {}
        }
        self.spaces = spaces;
    }

    /// Opens the file that a process knows as `path`. `region` is a mapping of it.
    fn open(
        &mut self,
        path: &[u8],
        region: Option<&Region>,
        subject: &mut Subject<'_>,
    ) -> Rc<Opened> {
        let root = region.and_then(|region| region.path.strip_suffix(path));
        // The paths of what was mapped before the recording are the recorder's, whatever the root.
        if let Some(root) = root.filter(|root| !root.is_empty()) {
            self.roots.set(subject.pid, root);
        }
        let path = [root.unwrap_or(self.roots.of(subject.pid)), path].concat();
        let inode = region.map(|region| region.inode).filter(|&inode| inode != 0);
        // So that a file is read once, however it came to be known.
        let inode =
            inode.or_else(|| Some(Path::new(OsStr::from_bytes(&path)).metadata().ok()?.ino()));
        let proof = inode.map_or(Proof::None, |inode| Proof::Inode(0, inode));
        let routes = || {
            Vec::from_iter(path.starts_with(b"/").then(|| PathBuf::from(OsStr::from_bytes(&path))))
        };
        let (system, pid) = (&*self.system, subject.pid);
        let age =
            system.stamp().saturating_sub(subject.time) as f64 / self.stamps_per_second as f64;
        let mapped = Duration::try_from_secs_f64(age)
            .ok()
            .and_then(|age| SystemTime::now().checked_sub(age));
        let is_running = || !system.threads(pid).is_empty();
        let mapped = mapped.map(|time| (time, &is_running as _));
        let sought = Sought { path: &path, kind: ImageKind::User, proof, offset: 0, mapped };
        self.files.open(&sought, routes, (subject.journal, subject.time))
    }

    fn user_file(&mut self, map: &MapIn<'_>, mut subject: Subject<'_>) {
        // The system has no path for a file that has since been deleted or replaced.
        let is_same_file = |region: &&Region| {
            region.path.ends_with(map.path) || region.path.is_empty() && region.inode != 0
        };
        let region =
            subject.regions.iter().filter(is_same_file).find(|region| region.start == map.start);
        let image = self.open(map.path, region, &mut subject);
        let place = |file: &ElfFile| {
            let stated = region.and_then(|region| {
                file.address_of_mapping(FileOffset(region.file_offset), region.length)
            });
            let bias = stated.map(|address| map.start.wrapping_sub(address.0));
            Some(file.place_at_bias(
                bias.or(file.bias_from_mapping(RuntimeAddress(map.start), self.page))?,
                self.page,
            ))
        };
        match image.file.as_ref().and_then(place) {
            Some(placements) => subject.map(&image, &placements),
            None => subject.map_unplaced(&image, map.start, region),
        }
    }

    /// Neither a new program nor its run-time linker gets a MAP_IN.
    fn exec(&mut self, exec: &Exec<'_>, mut subject: Subject<'_>) {
        let regions = subject.regions;
        let region_of = |path: &[u8]| regions.iter().find(|region| region.path.ends_with(path));
        let region = region_of(exec.path);
        self.roots.exec(subject.time, exec.pid, exec.path, region.map(|region| &region.path[..]));
        let program = self.open(exec.path, region, &mut subject);
        let Some(file) = program.file.as_ref() else {
            return region
                .into_iter()
                .for_each(|region| subject.map_unplaced(&program, region.start, Some(region)));
        };
        let from_entry = |file: &ElfFile, entry: u64| {
            Some(entry.wrapping_sub(file.entry().0))
                .filter(|bias| bias.is_multiple_of(self.page.bytes()))
        };
        let bias = match exec.addresses {
            _ if !file.is_position_independent() => Some(0),
            ExecAddresses::Bases { program, .. } => Some(program),
            ExecAddresses::Entry(entry) if file.interpreter().is_none() => from_entry(file, entry),
            // Major 9 does not log a random base, so only a process that still runs can tell it.
            _ => match region {
                Some(region) => file.bias_from_mapping(RuntimeAddress(region.start), self.page),
                None => file.fixed_pie_bias(),
            },
        };
        subject.map(&program, &bias.map_or(Vec::new(), |bias| file.place_at_bias(bias, self.page)));
        let (Some(path), page) = (file.interpreter(), self.page) else { return };
        let linker = self.open(path, region_of(path), &mut subject);
        let Some(file) = linker.file.as_ref() else { return };
        let bias = match exec.addresses {
            ExecAddresses::Bases { interpreter, .. } => Some(interpreter),
            ExecAddresses::Entry(entry) => Some(entry.wrapping_sub(file.entry().0)),
            _ => None,
        };
        let bias = bias.filter(|bias| bias.is_multiple_of(page.bytes()));
        subject.map(&linker, &bias.map_or(Vec::new(), |bias| file.place_at_bias(bias, page)));
    }

    fn kernel_file(&mut self, map: &MapIn<'_>, mut subject: Subject<'_>) {
        let found = subject
            .regions
            .iter()
            .position(|file| file.start == map.start && file.path.ends_with(map.path));
        let region = found.map(|index| &subject.regions[index]);
        let path = region.map_or(map.path, |region| &region.path);
        let routes = || {
            let folders = if path.starts_with(b"/") { &[&b""[..]][..] } else { &KERNEL_FOLDERS };
            folders
                .iter()
                .rev()
                .map(|folder| OsStr::from_bytes(&[folder, path].concat()).into())
                .collect()
        };
        // The kernel comes first, and says which build it is: the file may be a newer one.
        let build_id = self.system.sysctl("kern.build_id").filter(|_| found == Some(0));
        let build_id =
            build_id.and_then(|text| hex::decode(text.strip_suffix(b"\0").unwrap_or(&text)).ok());
        let proof = build_id.filter(|id| !id.is_empty()).map_or(Proof::None, Proof::BuildId);
        let image = self.files.open(
            &Sought { path, kind: ImageKind::Kernel, proof, offset: 0, mapped: None },
            routes,
            (subject.journal, subject.time),
        );
        match image.file.as_ref().map(|file| file.place_kernel(RuntimeAddress(map.start))) {
            Some(placements) if !placements.is_empty() => subject.map(&image, &placements),
            _ => subject.map_unplaced(&image, map.start, region),
        }
    }
}
