//! The files and the generated code that a perf.data file's processes map.

use std::collections::BTreeMap;
use std::io;
use std::time::SystemTime;

use foldhash::HashMap;
use perf_format::{FileId, Header, Mmap};
use pmc_image::{Generated, Role, Search};
use pmclog_format::extension::{Extension, ImageInfo, ImageKind, Mapping, Symbol, Symbols};

use super::changes::Journal;

/// One address space.
#[derive(Default)]
struct Process<'a> {
    began: Option<SystemTime>,
    /// The image of its anonymous memory.
    generated: Option<u32>,
    jitdump: Option<&'a [u8]>,
}

/// A path on a device.
type Home<'a> = (&'a [u8], (u32, u32));

pub struct UserImages<'a> {
    header: &'a Header,
    /// By path, build id, and whether the file was replaced.
    files: HashMap<(&'a [u8], Vec<u8>, bool), u32>,
    /// The inode and generation that each had when it was last mapped.
    last_files: HashMap<Home<'a>, (u64, u64)>,
    processes: HashMap<i32, Process<'a>>,
    /// By image of anonymous memory.
    jitdumps: BTreeMap<u32, &'a [u8]>,
}

impl<'a> UserImages<'a> {
    pub fn new(header: &'a Header) -> Self {
        let (files, last_files, processes, jitdumps) = Default::default();
        Self { header, files, last_files, processes, jitdumps }
    }

    /// Takes every mapping in time order, before [`Self::map`] takes any.
    pub fn foresee(&mut self, mapping: &Mmap<'a>) {
        if let FileId::Inode { device, inode: inode @ 1.., generation } = mapping.file {
            self.last_files.insert((mapping.path, device), (inode, generation));
        }
    }

    /// Notes that `pid` has a new address space.
    pub fn begin(&mut self, pid: i32, began: Option<SystemTime>) {
        self.processes.insert(pid, Process { began, ..Process::default() });
    }

    pub fn map(&mut self, mapped: &Mmap<'a>, journal: &mut Journal) -> io::Result<()> {
        let &Mmap { pid, start, length, file_offset, path, .. } = mapped;
        let mut mapping = Mapping::default();
        (mapping.pid, mapping.start, mapping.length) = (pid, start, length);
        if Role::is_jitdump_path(path) {
            self.processes.entry(pid).or_default().jitdump = Some(path);
        } else if Role::is_anonymous_path(path) {
            (mapping.image, mapping.elf_address) = (self.generated(pid, journal)?, Some(start));
        } else {
            (mapping.image, mapping.file_offset) = (self.file(mapped, journal)?, file_offset);
        }
        if let Some(&Process { generated: Some(image), jitdump: Some(path), .. }) =
            self.processes.get(&pid)
        {
            self.jitdumps.insert(image, path);
        }
        let is_mapped = mapping.image != 0 && length > 0;
        if is_mapped { journal.extension(Extension::Mapping(mapping)) } else { Ok(()) }
    }

    fn generated(&mut self, pid: i32, journal: &mut Journal) -> io::Result<u32> {
        let process = self.processes.entry(pid).or_default();
        if let Some(id) = process.generated {
            return Ok(id);
        }
        let (id, mut info) =
            (*process.generated.insert(journal.new_image_id()), ImageInfo::default());
        (info.id, info.kind, info.pid) = (id, ImageKind::Anonymous, pid);
        info.path = Role::ANONYMOUS_PATH.into();
        let since =
            process.began.and_then(|began| began.duration_since(SystemTime::UNIX_EPOCH).ok());
        info.generated_since = since.unwrap_or_default().as_nanos() as u64;
        journal.extension(Extension::Image(info)).map(|()| id)
    }

    fn file(&mut self, mapping: &Mmap<'a>, journal: &mut Journal) -> io::Result<u32> {
        // perf reads the build ids as it ends, so they are those of the last file at each path.
        let listed =
            self.header.features.build_ids.get(mapping.path).map_or(&[][..], Vec::as_slice);
        let (build_id, was_replaced) = match (&mapping.file, listed) {
            (FileId::Build(id), _) if !id.is_empty() => (id.clone(), false),
            _ if listed.len() > 1 || self.is_replaced(mapping) => (Vec::new(), true),
            _ => (listed.concat(), false),
        };
        let key = (mapping.path, build_id, was_replaced);
        if let Some(&id) = self.files.get(&key) {
            return Ok(id);
        }
        let (id, mut info) = (journal.new_image_id(), ImageInfo::default());
        (info.id, info.path, info.build_id) = (id, mapping.path.into(), key.1.clone());
        info.was_replaced = was_replaced;
        self.files.insert(key, id);
        journal.extension(Extension::Image(info)).map(|()| id)
    }

    fn is_replaced(&self, mapping: &Mmap<'a>) -> bool {
        let FileId::Inode { device, inode: inode @ 1.., generation } = mapping.file else {
            return false;
        };
        let (last, last_generation) = self.last_files[&(mapping.path, device)];
        inode != last || generation != last_generation && generation.min(last_generation) != 0
    }

    pub fn log_generated_names(self, search: &Search, journal: &mut Journal) -> io::Result<()> {
        let is_monotonic = self.header.events.iter().any(|event| event.attributes.is_monotonic);
        for (image, path) in self.jitdumps {
            let mut functions = search.jitdump(path);
            if !is_monotonic {
                functions = Generated::never_replaced(functions);
            }
            for Generated { start, size, name, since } in functions {
                log_symbol(image, (start, size, &name), since, journal)?;
            }
        }
        Ok(())
    }
}

pub fn log_symbol(
    image: u32,
    (address, size, name): (u64, u64, &[u8]),
    since: u64,
    journal: &mut Journal,
) -> io::Result<()> {
    let (mut symbols, mut symbol) = (Symbols::default(), Symbol::default());
    (symbol.address, symbol.size, symbol.name, symbol.since) = (address, size, name.into(), since);
    (symbols.image, symbols.symbols) = (image, vec![symbol]);
    journal.extension(Extension::Symbols(symbols))
}
