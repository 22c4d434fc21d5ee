//! Logs where the kernel, its modules and its generated code lie, and names them from kallsyms.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::BufReader;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use pmc_image::{ElfAddress, Function, FunctionTable, KernelSymbols};
use pmclog_format::extension::{ImageInfo, ImageKind, Symbol};
use pmclog_format::{Body, KERNEL_PID, MapIn, MapOut};

use crate::failure::Warnings;
use crate::log::{Extent, Journal, NameSource, symbols_at};

const KALLSYMS: &str = "/proc/kallsyms";
/// The start of the kernel's text, which moves at each boot.
const ORIGIN: &str = "_stext";
const MODULE_CHECK_INTERVAL: u64 = 100_000_000;

pub struct KernelCode {
    /// `None` if the user may not see kernel addresses.
    start: Option<u64>,
    with_symbols: bool,
    first_tables: Option<Arc<OnceLock<KernelSymbols>>>,
    first_programs: Vec<Range<u64>>,
    modules: BTreeMap<String, Range<u64>>,
    loaded: Loaded,
    last_check: u64,
}

impl KernelCode {
    pub fn new(with_symbols: bool) -> Self {
        // The file is slow to make, but this symbol is among its first.
        let start = File::open(KALLSYMS)
            .ok()
            .and_then(|file| KernelSymbols::address_of(BufReader::new(file), ORIGIN));
        let start = start.filter(|&address| address != 0);
        let with_symbols = with_symbols && start.is_some();
        let mut code = Self {
            start,
            with_symbols,
            first_tables: None,
            first_programs: kmod_shim::bpf::loaded_code(),
            modules: modules(),
            loaded: Loaded::default(),
            last_check: 0,
        };
        code.first_tables = code.read_in_background();
        code
    }

    pub fn warn_if_hidden(&self, warnings: &mut Warnings) {
        if self.start.is_none() {
            warnings.add(
                "kernel frames will have no names; run as root, or `sysctl kernel.kptr_restrict=0`",
            );
        }
    }

    /// Logs the modules that there were at [`Self::new`], and leaves others to [`Self::log_changes`].
    pub fn log_start(&mut self, time: u64, journal: &mut Journal) {
        let (tables, modules) = (self.first_tables.take(), std::mem::take(&mut self.modules));
        let start = self.start.unwrap_or(1 << (usize::BITS - 1));
        let mut info = kernel_image(b"[kernel]");
        if self.start.is_some() {
            (info.build_id, info.origin_symbol) =
                (KernelSymbols::running_build_id().unwrap_or_default(), ORIGIN.into());
        }
        let names = tables.clone().map(|tables| ModuleNames { tables, module: Vec::new(), start });
        self.loaded.add(
            time,
            info,
            start..u64::MAX,
            names.map(|names| Box::new(names) as _),
            journal,
        );
        // kallsyms does not tell where a BPF program ends, and unnamed code may lie behind it.
        for range in std::mem::take(&mut self.first_programs) {
            let module = KernelSymbols::BPF_PROGRAMS.to_vec();
            let info = kernel_image(&module);
            let names =
                tables.clone().map(|tables| ModuleNames { tables, module, start: range.start });
            self.loaded.add(time, info, range, names.map(|names| Box::new(names) as _), journal);
        }
        self.last_check = time;
        self.log_modules(modules, tables, journal);
    }

    /// The kernel has no record for a module's loading, so its list is read now and then.
    pub fn log_changes(&mut self, now: u64, journal: &mut Journal) {
        if now - self.last_check < MODULE_CHECK_INTERVAL || self.start.is_none() {
            return;
        }
        let modules = modules();
        let is_new = |(name, range): (&String, &Range<u64>)| {
            self.modules.get(name).is_none_or(|old| old.start != range.start)
        };
        let tables = modules.iter().any(is_new).then(|| self.read_in_background()).flatten();
        self.log_modules(modules, tables, journal);
        self.last_check = now;
    }

    /// Changes are dated to the last check, as they may have come right after it.
    fn log_modules(
        &mut self,
        modules: BTreeMap<String, Range<u64>>,
        tables: Option<Arc<OnceLock<KernelSymbols>>>,
        journal: &mut Journal,
    ) {
        let (time, old) = (self.last_check, std::mem::replace(&mut self.modules, modules));
        let is_in = |all: &BTreeMap<String, Range<u64>>, name: &str, start| {
            all.get(name).is_some_and(|r| r.start == start)
        };
        for (_, range) in
            old.iter().filter(|(name, range)| !is_in(&self.modules, name, range.start))
        {
            self.loaded.remove(time, range, journal);
        }
        for (name, range) in
            self.modules.iter().filter(|(name, range)| !is_in(&old, name, range.start))
        {
            let names = tables.clone().map(|tables| ModuleNames {
                tables,
                module: name.as_bytes().into(),
                start: range.start,
            });
            let info = kernel_image(format!("[{name}]").as_bytes());
            self.loaded.add(
                time,
                info,
                range.clone(),
                names.map(|names| Box::new(names) as _),
                journal,
            );
        }
    }

    /// Logs a BPF program or trampoline that came or went.
    pub fn log_generated(
        &mut self,
        time: u64,
        range: Range<u64>,
        name: &[u8],
        is_gone: bool,
        journal: &mut Journal,
    ) {
        if is_gone {
            return self.loaded.remove(time, &range, journal);
        }
        let table =
            FunctionTable::from_iter([Function::new(ElfAddress(0), range.end - range.start, name)]);
        self.loaded.add(
            time,
            kernel_image(KernelSymbols::BPF_PROGRAMS),
            range,
            self.with_symbols.then(|| Box::new(table) as _),
            journal,
        );
    }

    /// Reading kallsyms takes the kernel a while, which the command need not wait for.
    fn read_in_background(&self) -> Option<Arc<OnceLock<KernelSymbols>>> {
        let tables = self.with_symbols.then(|| Arc::new(OnceLock::new()))?;
        let shared = tables.clone();
        std::thread::spawn(move || {
            shared.set(KernelSymbols::parse(&fs::read(KALLSYMS).unwrap_or_default()))
        });
        Some(tables)
    }
}

fn kernel_image(name: &[u8]) -> ImageInfo {
    let mut info = ImageInfo::default();
    (info.kind, info.path) = (ImageKind::Kernel, name.to_vec());
    info
}

/// The images of the code that is loaded, by its start.
#[derive(Default)]
struct Loaded(BTreeMap<u64, u32>);

impl Loaded {
    /// These images' addresses count from the start of `range`.
    fn add(
        &mut self,
        time: u64,
        info: ImageInfo,
        range: Range<u64>,
        names: Option<Box<dyn NameSource>>,
        journal: &mut Journal,
    ) {
        let shift = kmod_shim::os::page_size().ilog2() as u8;
        journal.record(time, Body::MapIn(MapIn::new(KERNEL_PID, shift, range.start, &info.path)));
        let id = journal.image(time, info, names);
        let extent = Extent {
            start: range.start,
            length: range.end - range.start,
            file_offset: 0,
            elf_address: Some(ElfAddress(0)),
        };
        journal.mapping(time, KERNEL_PID, id, extent);
        self.0.insert(range.start, id).into_iter().for_each(|old| journal.retire(old));
    }

    fn remove(&mut self, time: u64, range: &Range<u64>, journal: &mut Journal) {
        journal.record(time, Body::MapOut(MapOut::new(KERNEL_PID, range.start, range.end)));
        self.0.remove(&range.start).into_iter().for_each(|image| journal.retire(image));
    }
}

/// A module's size counts its data too, which lies elsewhere, so each stops at the next.
fn modules() -> BTreeMap<String, Range<u64>> {
    let list = fs::read_to_string("/proc/modules").unwrap_or_default();
    let parse = |line: &str| {
        let fields: Vec<_> = line.split(' ').collect();
        let start = u64::from_str_radix(fields.get(5)?.strip_prefix("0x")?, 16)
            .ok()
            .filter(|&start| start != 0)?;
        Some((start, start.checked_add(fields[1].parse().ok()?)?, fields[0].to_owned()))
    };
    let mut modules: Vec<_> = list.lines().filter_map(parse).collect();
    modules.sort();
    let limits: Vec<_> = modules.iter().skip(1).map(|next| next.0).chain([u64::MAX]).collect();
    modules
        .into_iter()
        .zip(limits)
        .map(|((start, end, name), limit)| (name, start..end.min(limit)))
        .collect()
}

struct ModuleNames {
    tables: Arc<OnceLock<KernelSymbols>>,
    module: Vec<u8>,
    start: u64,
}

impl NameSource for ModuleNames {
    fn functions_at(&mut self, addresses: &[ElfAddress], is_last: bool) -> Option<Vec<Symbol>> {
        let tables = if is_last { self.tables.wait() } else { self.tables.get()? };
        // Trampolines lie in no module's range, and so in the kernel's.
        let trampolines = tables.of(KernelSymbols::TRAMPOLINES).filter(|_| self.module.is_empty());
        let (own, start) = (tables.of(&self.module), self.start);
        Some(symbols_at(addresses, |offset| {
            let address = ElfAddress(offset.0.wrapping_add(start));
            let function =
                own.into_iter().chain(trampolines).find_map(|table| table.find(address).0)?;
            let offset = ElfAddress(function.start.0.checked_sub(start)?);
            Some(Function::new(offset, function.size, function.name))
        }))
    }
}

impl NameSource for FunctionTable {
    fn functions_at(&mut self, addresses: &[ElfAddress], _: bool) -> Option<Vec<Symbol>> {
        Some(symbols_at(addresses, |address| self.find(address).0))
    }
}
