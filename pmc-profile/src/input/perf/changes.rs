//! Says what a perf.data file's capture is, and how its processes change, in the records of a log.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use foldhash::{HashMap, HashSet};
use pmc_image::{ElfAddress, FunctionTable, Generated, KernelSymbols, PageSize, Role, Search};
use pmclog_format::extension::*;
use pmclog_format::{
    Allocate, Body, ByteOrder, CpuType, EventCode, Exec, ExecAddresses, Fork, Format, Initialize,
    KERNEL_PID, MapOut, PmcFlags, PmcId, ProcessCreate, ThreadCreate, Width,
};

use super::file::{Fields, Record, kind};
use super::header::{Header, has};
use super::samples::{VERSION, counter, is_address};
use crate::error::Cause;
use crate::input::sample::RawSample;
use crate::lossy::text;

const KERNEL: &[u8] = b"[kernel.kallsyms]";
/// On COMM an exec, on FORK that perf made it up, on MMAP that it holds data.
const FLAG_13: u16 = 1 << 13;
const HAS_BUILD_ID: u16 = 1 << 14;

pub struct Changes<'a> {
    header: &'a Header,
    pub format: Format,
    /// The records that have not been taken yet.
    records: Vec<u8>,
    time: u64,
    /// By path, build id and, for anonymous memory, process.
    images: HashMap<(Vec<u8>, Vec<u8>, i32), u32>,
    /// By the address that their own count from: the id, and the module's name.
    kernel_images: BTreeMap<u64, (u32, Vec<u8>)>,
    origin_symbol: String,
    kernel_build_id: Vec<u8>,
    kernel_addresses: HashSet<u64>,
    /// The path of each process's jitdump.
    jitdumps: BTreeMap<i32, Vec<u8>>,
}

impl<'a> Changes<'a> {
    /// Starts with the records that describe the capture.
    pub fn start(header: &'a Header) -> Result<Self, Cause> {
        let format = Format::new(VERSION, ByteOrder::Little, Width::Bits64);
        let mut changes = Self {
            header,
            format: format.map_err(|error| error.kind)?,
            records: Vec::new(),
            time: header.first_time,
            images: HashMap::default(),
            kernel_images: BTreeMap::new(),
            origin_symbol: String::new(),
            kernel_build_id: Vec::new(),
            kernel_addresses: HashSet::default(),
            jitdumps: BTreeMap::new(),
        };
        changes.describe_capture()?;
        Ok(changes)
    }

    /// The records since the last call.
    pub fn take(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.records)
    }

    pub fn image_count(&self) -> u64 {
        self.images.len() as u64
    }

    /// Ends with the names of the kernel's sampled functions, and of generated code.
    pub fn finish(&mut self, search: &Search) -> io::Result<()> {
        self.name_kernel(search)?;
        self.name_generated_code(search)?;
        self.record(Body::CloseLog)
    }

    pub fn note_sample(&mut self, sample: &RawSample<'_>) {
        self.time = sample.stamp;
        let calls = sample.callers.iter().filter(|&entry| is_address(entry));
        let addresses = sample.leaf.into_iter().chain(calls.map(|address| address - 1));
        self.kernel_addresses.extend(addresses.filter(|address| address >> 63 != 0));
    }

    fn record(&mut self, body: Body<'_>) -> io::Result<()> {
        pmclog_format::Record::new(self.time, body).encode(self.format, &mut self.records)
    }

    fn extension(&mut self, extension: Extension) -> io::Result<()> {
        extension.encode(self.time, self.format, &mut self.records)
    }

    fn describe_capture(&mut self) -> io::Result<()> {
        let start = Initialize::new(VERSION, CpuType::GENERIC, 1_000_000_000, 0, 0, b"");
        self.record(Body::Initialize(start))?;
        let mut capture = self.header.capture.clone();
        capture.system = "Linux".into();
        capture.sample_words = true;
        capture.all_mappings = true;
        // The kernel's default; the file does not say.
        capture.max_depth = 127;
        self.extension(Extension::Capture(capture))?;
        for (index, event) in self.header.events.iter().enumerate() {
            let has_chains = event.fields & has::CALLCHAIN != 0;
            let flags = if has_chains {
                PmcFlags::CALL_CHAIN | PmcFlags::USER_CALL_CHAIN
            } else {
                PmcFlags(0)
            };
            let (rate, frequency) =
                if event.has_frequency { (0, event.rate) } else { (event.rate, 0) };
            let (code, name) = (EventCode(0x2_0000 + index as u32), Some(event.name.as_bytes()));
            // A rate with a high half would be read as the start of the name.
            self.record(Body::Allocate(Allocate::new(
                counter(index),
                code,
                flags,
                rate.min(u32::MAX.into()),
                name,
            )))?;
            let mut info = EventInfo::default();
            (info.pmc, info.name) = (counter(index), event.name.clone());
            (info.frequency, info.user_only) = (frequency, event.user_only);
            self.extension(Extension::Event(info))?;
        }
        Ok(())
    }

    /// Takes one of the kernel's records other than a sample.
    pub fn add(&mut self, record: &Record<'_>, time: u64) -> io::Result<()> {
        let (mut fields, is_flagged) = (record.fields, record.flags & FLAG_13 != 0);
        self.time = time;
        match record.kind {
            kind::MMAP | kind::MMAP2 if !is_flagged => self.mapping(record),
            kind::COMM => {
                let (pid, tid, name) =
                    (fields.pid(), fields.u32(), Fields(fields.bytes(16)).text());
                if is_flagged {
                    let addresses = ExecAddresses::Bases { interpreter: 0, program: 0 };
                    self.record(Body::Exec(Exec::new(pid, PmcId::NONE, addresses, name)))?;
                }
                if tid == pid.cast_unsigned() {
                    self.record(Body::ProcessCreate(ProcessCreate::new(pid, 0, name)))?;
                }
                self.record(Body::ThreadCreate(ThreadCreate::new(tid, pid, 0, name)))
            }
            kind::FORK => match (fields.pid(), fields.pid()) {
                (child, parent) if child != parent && !is_flagged => {
                    self.record(Body::Fork(Fork::new(parent, child)))
                }
                _ => Ok(()),
            },
            kind::KSYMBOL => self.kernel_code(fields),
            kind::LOST | kind::THROTTLE => {
                let mut loss = Loss::default();
                (loss.cause, loss.count) = match (record.kind, fields.u64(), fields.u64()) {
                    (kind::LOST, _, count) => (LossCause::BufferFull, count),
                    _ => (LossCause::Throttled, 1),
                };
                self.extension(Extension::Loss(loss))
            }
            _ => Ok(()),
        }
    }

    fn mapping(&mut self, record: &Record<'_>) -> io::Result<()> {
        let (mut fields, mut mapping, mut info) =
            (record.fields, Mapping::default(), ImageInfo::default());
        (mapping.pid, _) = (fields.pid(), fields.u32());
        [mapping.start, mapping.length, mapping.file_offset] =
            std::array::from_fn(|_| fields.u64());
        if record.kind == kind::MMAP2 {
            let (mut file, access) = (Fields(fields.bytes(24)), fields.u64());
            if access & 4 == 0 && mapping.pid != KERNEL_PID {
                return Ok(());
            } else if record.flags & HAS_BUILD_ID != 0 {
                let length = file.u32() & 0xff;
                info.build_id = file.bytes(length.into()).into();
            }
        }
        let path = fields.text();
        if Role::is_jitdump_path(path) {
            self.jitdumps.insert(mapping.pid, path.into());
            return Ok(());
        }
        let listed =
            self.header.build_ids.get(if path.starts_with(KERNEL) { KERNEL } else { path });
        info.build_id.extend(listed.into_iter().flatten().take(if info.build_id.is_empty() {
            20
        } else {
            0
        }));

        let (mut base, mut module) = (mapping.start, None);
        info.path = path.into();
        if let Some(symbol) = path.strip_prefix(KERNEL) {
            (base, module, self.origin_symbol) =
                (mapping.file_offset, Some(Vec::new()), text(symbol));
            (info.path, info.origin_symbol) = (b"[kernel]".into(), text(symbol));
            mapping.length = u64::MAX - mapping.start;
            self.kernel_build_id.clone_from(&info.build_id);
        } else if mapping.pid == KERNEL_PID {
            // Linux lays a module out in its own way, so its file would give wrong names.
            let file = text(path.rsplit(|&byte| byte == b'/').next().unwrap_or(path));
            let name = file
                .split(".ko")
                .next()
                .unwrap_or(&file)
                .trim_matches(['[', ']'])
                .replace('-', "_");
            (info.path, info.build_id, module) =
                (format!("[{name}]").into(), Vec::new(), Some(name.into()));
        } else if Role::is_anonymous_path(path) {
            (info.kind, info.path, info.pid) =
                (ImageKind::Anonymous, Role::ANONYMOUS_PATH.into(), mapping.pid);
            mapping.elf_address = Some(mapping.start);
        }
        let (next, key) =
            (self.images.len() as u32 + 1, (info.path.clone(), info.build_id.clone(), info.pid));
        info.id = *self.images.entry(key).or_insert(next);
        mapping.image = info.id;
        if let Some(module) = module {
            (info.kind, mapping.file_offset) = (ImageKind::Kernel, 0);
            mapping.elf_address = Some(mapping.start.wrapping_sub(base));
            self.kernel_images.insert(base, (info.id, module));
        }
        if info.id == next {
            self.extension(Extension::Image(info))?;
        }
        self.extension(Extension::Mapping(mapping))
    }

    /// A BPF program or a trampoline has come or gone.
    fn kernel_code(&mut self, mut fields: Fields<'_>) -> io::Result<()> {
        let (start, length, is_gone) =
            (fields.u64(), fields.u32().into(), fields.u32() >> 16 & 1 != 0);
        if is_gone {
            return self.record(Body::MapOut(MapOut::new(
                KERNEL_PID,
                start,
                start.saturating_add(length),
            )));
        }
        let (name, next) = (fields.text(), self.images.len() as u32 + 1);
        let id = *self
            .images
            .entry((name.into(), length.to_le_bytes().into(), KERNEL_PID))
            .or_insert(next);
        if id == next {
            let mut info = ImageInfo::default();
            (info.id, info.kind, info.path) =
                (id, ImageKind::Kernel, KernelSymbols::BPF_PROGRAMS.into());
            self.extension(Extension::Image(info))?;
            self.symbol(id, (0, length, name), 0)?;
        }
        let mut mapping = Mapping::default();
        (mapping.pid, mapping.image, mapping.elf_address) = (KERNEL_PID, id, Some(0));
        (mapping.start, mapping.length) = (start, length);
        self.extension(Extension::Mapping(mapping))
    }

    fn symbol(
        &mut self,
        image: u32,
        (address, size, name): (u64, u64, &[u8]),
        since: u64,
    ) -> io::Result<()> {
        let (mut symbols, mut symbol) = (Symbols::default(), Symbol::default());
        (symbol.address, symbol.size, symbol.name, symbol.since) =
            (address, size, name.into(), since);
        (symbols.image, symbols.symbols) = (image, vec![symbol]);
        self.extension(Extension::Symbols(symbols))
    }

    fn name_generated_code(&mut self, search: &Search) -> io::Result<()> {
        for (pid, path) in std::mem::take(&mut self.jitdumps) {
            let key = (Role::ANONYMOUS_PATH.into(), Vec::new(), pid);
            let Some(&image) = self.images.get(&key) else { continue };
            let mut functions = search.jitdump(&path);
            if !self.header.is_monotonic {
                functions = Generated::never_replaced(functions);
            }
            for Generated { start, size, name, since } in functions {
                self.symbol(image, (start, size, &name), since)?;
            }
        }
        Ok(())
    }

    /// Adds the kernel's sampled functions, if a list of this kernel's symbols is at hand.
    fn name_kernel(&mut self, search: &Search) -> io::Result<()> {
        let kernel =
            self.kernel_images.iter().find(|image| image.1.1.is_empty()).map(|image| *image.0);
        let found = kernel.filter(|_| !self.kernel_addresses.is_empty()).and_then(|base| {
            let list = search.kallsyms(&self.kernel_build_id)?;
            let listed =
                KernelSymbols::address_of(&list[..], &self.origin_symbol).filter(|&at| at != 0)?;
            Some((KernelSymbols::parse(&list), listed.wrapping_sub(base)))
        });
        let Some((symbols, moved)) = found else { return Ok(()) };
        let mut functions = BTreeSet::new();
        for &address in &self.kernel_addresses {
            let Some((&base, (image, module))) = self.kernel_images.range(..=address).next_back()
            else {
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
            self.symbol(image, (address, size, name), 0)?;
        }
        Ok(())
    }
}
