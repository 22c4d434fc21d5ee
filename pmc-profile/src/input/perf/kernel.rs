//! The kernel of a perf.data file: its modules, its BPF programs and its names.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::{fs, io};

use foldhash::{HashMap, HashSet};
use perf_format::{FileId, Header, Mmap};
use pmc_image::{ElfAddress, FunctionTable, KernelSymbols, PageSize, Search};
use pmclog_format::extension::{Extension, ImageInfo, ImageKind, Mapping};
use pmclog_format::{Body, KERNEL_PID, MapOut};

use super::changes::Journal;
use super::images::log_symbol;
use crate::lossy::text;

const KERNEL: &[u8] = b"[kernel.kallsyms]";

pub struct Kernel<'a> {
    header: &'a Header,
    /// By the address that their own count from: the id, and the module's name.
    images: BTreeMap<u64, (u32, Vec<u8>)>,
    /// By name and length.
    programs: HashMap<(&'a [u8], u64), u32>,
    origin_symbol: String,
    build_id: Vec<u8>,
}

impl<'a> Kernel<'a> {
    pub fn new(header: &'a Header) -> Self {
        let (images, programs, origin_symbol, build_id) = Default::default();
        Self { header, images, programs, origin_symbol, build_id }
    }

    pub fn map(&mut self, mapped: &Mmap<'_>, journal: &mut Journal) -> io::Result<()> {
        let (mut info, mut module) = (ImageInfo::default(), Vec::new());
        let (mut start, mut base) = (mapped.start, mapped.start);
        let mut end = start.saturating_add(mapped.length);
        if let Some(symbol) = mapped.path.strip_prefix(KERNEL) {
            // Old releases start it at 0, or elsewhere among the addresses of programs. Where it has
            // its own half, later code follows it there.
            base = mapped.file_offset;
            start = if start == 0 || start >> 63 < base >> 63 { base } else { start };
            end = if start >> 63 != 0 { u64::MAX } else { end };
            self.origin_symbol = text(symbol);
            self.build_id = match &mapped.file {
                FileId::Build(id) if !id.is_empty() => id.clone(),
                _ => self.listed_build_id(),
            };
            if self.build_id.is_empty() && self.is_running(mapped) {
                self.build_id = KernelSymbols::running_build_id().unwrap_or_default();
            };
            (info.path, info.origin_symbol) = (b"[kernel]".into(), text(symbol));
            info.build_id = self.build_id.clone();
        } else {
            // Linux lays a module out in its own way, so its file would give wrong names.
            let file = text(mapped.path.rsplit(|&byte| byte == b'/').next().unwrap_or_default());
            let name = file.split(".ko").next().unwrap_or_default().trim_matches(['[', ']']);
            let name = name.replace('-', "_");
            (info.path, module) = (format!("[{name}]").into(), name.into());
        }
        // The kernel hid its addresses from perf's user.
        if start == 0 || end <= start {
            return Ok(());
        }
        let id = log_image(info, journal)?;
        self.images.insert(base, (id, module));
        log_mapping(id, (start, end - start), start.wrapping_sub(base), journal)
    }

    /// perf lists it under the path of a `vmlinux`, if it found one.
    fn listed_build_id(&self) -> Vec<u8> {
        let all = &self.header.features.build_ids;
        let is_vmlinux = |path: &&Vec<u8>| {
            path.rsplit(|&byte| byte == b'/')
                .next()
                .is_some_and(|name| name.starts_with(b"vmlinux"))
        };
        let listed = all.get(KERNEL).or_else(|| all.get(all.keys().filter(is_vmlinux).min()?));
        listed.map(|ids| ids[0].clone()).unwrap_or_default()
    }

    /// With `-z` or a pipe perf lists no build ids, so the host, the release and the extent of the
    /// kernel's text must tell.
    fn is_running(&self, kernel: &Mmap<'_>) -> bool {
        let is_own = |name: &str, value: &str| {
            fs::read_to_string(format!("/proc/sys/kernel/{name}"))
                .is_ok_and(|own| own.trim() == value)
        };
        let has_same_text = |list: Vec<u8>| {
            let ends = [&*self.origin_symbol, "_etext"]
                .map(|name| KernelSymbols::address_of(&list[..], name));
            ends == [Some(kernel.start), kernel.start.checked_add(kernel.length)]
        };
        let features = &self.header.features;
        is_own("hostname", &features.host)
            && is_own("osrelease", &features.release)
            && fs::read("/proc/kallsyms").is_ok_and(has_same_text)
    }

    /// A BPF program or a trampoline has come or gone.
    pub fn change_code(
        &mut self,
        (start, length, name): (u64, u64, &'a [u8]),
        is_gone: bool,
        journal: &mut Journal,
    ) -> io::Result<()> {
        if is_gone {
            let end = start.saturating_add(length);
            return journal.record(Body::MapOut(MapOut::new(KERNEL_PID, start, end)));
        }
        let id = match self.programs.entry((name, length)) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => {
                let mut info = ImageInfo::default();
                info.path = KernelSymbols::BPF_PROGRAMS.into();
                let id = log_image(info, journal)?;
                log_symbol(id, (0, length, name), 0, journal)?;
                *new.insert(id)
            }
        };
        log_mapping(id, (start, length.max(1)), 0, journal)
    }

    /// Adds the functions at `addresses`, if a list of this kernel's symbols is at hand.
    pub fn log_names(
        &self,
        search: &Search,
        addresses: &HashSet<u64>,
        journal: &mut Journal,
    ) -> io::Result<()> {
        let kernel = self.images.iter().find(|image| image.1.1.is_empty()).map(|image| *image.0);
        let found = kernel.filter(|_| !addresses.is_empty()).and_then(|base| {
            let list = search.kallsyms(&self.build_id)?;
            let listed =
                KernelSymbols::address_of(&list[..], &self.origin_symbol).filter(|&at| at != 0)?;
            Some((KernelSymbols::parse(&list), listed.wrapping_sub(base)))
        });
        let Some((symbols, moved)) = found else { return Ok(()) };
        let mut functions = BTreeSet::new();
        for &address in addresses {
            let Some((&base, (image, module))) = self.images.range(..=address).next_back() else {
                continue;
            };
            // In another boot the kernel moves as a whole, but a module moves whenever it is loaded.
            let is_there = |table: &&FunctionTable| {
                let first = table.iter().next().map(|function| function.start.0.wrapping_sub(base));
                moved == 0 && first.is_some_and(|offset| offset < PageSize::SMALLEST.bytes())
            };
            let table = symbols.of(module).filter(|table| module.is_empty() || is_there(table));
            let function =
                table.and_then(|table| table.find(ElfAddress(address.wrapping_add(moved))).0);
            functions.extend(function.map(|f| {
                (*image, f.start.0.wrapping_sub(moved).wrapping_sub(base), f.size, f.name)
            }));
        }
        for (image, address, size, name) in functions {
            log_symbol(image, (address, size, name), 0, journal)?;
        }
        Ok(())
    }
}

fn log_image(mut info: ImageInfo, journal: &mut Journal) -> io::Result<u32> {
    let id = journal.new_image_id();
    (info.id, info.kind) = (id, ImageKind::Kernel);
    journal.extension(Extension::Image(info)).map(|()| id)
}

fn log_mapping(
    image: u32,
    (start, length): (u64, u64),
    elf_address: u64,
    journal: &mut Journal,
) -> io::Result<()> {
    let mut mapping = Mapping::default();
    (mapping.pid, mapping.image, mapping.elf_address) = (KERNEL_PID, image, Some(elf_address));
    (mapping.start, mapping.length) = (start, length);
    journal.extension(Extension::Mapping(mapping))
}
