//! Turns the kernel's records into those of a log.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use foldhash::{HashMap, HashSet};
use pmc_image::{ElfAddress, KernelSymbols, Role, Search};
use pmclog_format::extension::*;
use pmclog_format::{
    Allocate, Body, ByteOrder, CallChain, CpuType, EventCode, Exec, ExecAddresses, Fork, Format,
    Initialize, KERNEL_PID, Mode, PmcFlags, PmcId, ProcessCreate, ThreadCreate, Version, Width,
    Writer,
};

use super::file::{Fields, Record, for_each_record, kind};
use super::header::{Header, Origin, has};
use crate::input::no_room;
use crate::{Cause, LogFile, limits, text};

const VERSION: Version = Version::MAJOR_10;
const KERNEL: &[u8] = b"[kernel.kallsyms]";
const MAX_FRAMES: usize = 8000;
/// Entries of a call chain from here on say whose the following ones are.
const FIRST_CONTEXT: u64 = -4095i64 as u64;
/// On COMM an exec, on FORK that perf made it up, on MMAP that it holds data.
const FLAG_13: u16 = 1 << 13;
const HAS_BUILD_ID: u16 = 1 << 14;

pub fn write_log(
    file: &LogFile,
    header: &Header,
    search: &Search,
    out: &mut dyn Write,
) -> Result<(), Cause> {
    let format =
        Format::new(VERSION, ByteOrder::Little, Width::Bits64).map_err(|error| error.kind)?;
    let mut converter = Converter {
        header,
        log: Writer::new(out, format),
        time: header.first_time,
        images: HashMap::default(),
        kernel_images: BTreeMap::new(),
        origin_symbol: String::new(),
        kernel_build_id: Vec::new(),
        kernel_addresses: HashSet::default(),
        frames: Vec::new(),
    };
    converter.start().map_err(no_room)?;
    for_each_record(file, &header.data, |record| {
        converter.convert(record).map_err(no_room)?;
        limits::IMAGES.check(converter.images.len() as u64)
    })?;
    converter
        .name_kernel(search)
        .and_then(|()| converter.record(Body::CloseLog))
        .map_err(no_room)?;
    Ok(converter.log.into_inner().flush().map_err(no_room)?)
}

struct Converter<'a> {
    header: &'a Header,
    log: Writer<&'a mut dyn Write>,
    time: u64,
    /// By path, build id and, for anonymous memory, process.
    images: HashMap<(Vec<u8>, Vec<u8>, i32), u32>,
    /// By the address that their own count from: the id, and the module's name.
    kernel_images: BTreeMap<u64, (u32, Vec<u8>)>,
    origin_symbol: String,
    kernel_build_id: Vec<u8>,
    kernel_addresses: HashSet<u64>,
    frames: Vec<u64>,
}

fn counter(event: usize) -> PmcId {
    PmcId::new(VERSION, None, Mode::ProcessSampling, 0x0f, event as u8)
}

impl Converter<'_> {
    fn record(&mut self, body: Body<'_>) -> io::Result<()> {
        self.log.write(&pmclog_format::Record::new(self.time, body))
    }

    fn extension(&mut self, extension: Extension) -> io::Result<()> {
        self.log.write_extension(self.time, &extension)
    }

    fn start(&mut self) -> io::Result<()> {
        self.record(Body::Initialize(Initialize::new(
            VERSION,
            CpuType::GENERIC,
            1_000_000_000,
            0,
            0,
            b"",
        )))?;
        let mut capture = self.header.capture.clone();
        (capture.system, capture.sample_words, capture.all_mappings) = ("Linux".into(), true, true);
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

    fn convert(&mut self, mut record: Record<'_>) -> io::Result<()> {
        let origin = (record.kind < kind::ATTR).then(|| self.header.origin(&mut record)).flatten();
        let Some(origin) = origin else { return Ok(()) };
        let (mut fields, is_flagged) = (record.fields, record.flags & FLAG_13 != 0);
        self.time = origin.time;
        match record.kind {
            kind::SAMPLE => self.sample(&origin, record.flags & 7 == 2, fields),
            kind::MMAP | kind::MMAP2 if !is_flagged => self.mapping(&record),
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

    fn sample(
        &mut self,
        origin: &Origin,
        is_user_mode: bool,
        mut fields: Fields<'_>,
    ) -> io::Result<()> {
        let present = self.header.events[origin.event].fields;
        let depth =
            if present & has::CALLCHAIN != 0 { fields.u64().min(MAX_FRAMES as u64) } else { 0 };
        let chain =
            (0..depth).map(|_| fields.u64()).filter(|&entry| entry != 0 && entry < FIRST_CONTEXT);
        let mut chain = chain.peekable();
        // The chain starts where the interrupt landed, which a precise event improves on.
        chain.next_if(|first| (first ^ origin.address) >> 63 == 0);
        self.frames.clear();
        self.frames.extend([origin.address].into_iter().chain(chain));
        let calls = self.frames.iter().zip([0].into_iter().chain(std::iter::repeat(1)));
        self.kernel_addresses
            .extend(calls.filter(|entry| entry.0 >> 63 != 0).map(|(address, back)| address - back));

        if origin.period > SampleWord::MAX_PERIOD {
            let mut note = SampleNote::default();
            note.period = origin.period;
            self.extension(Extension::SampleNote(note))?;
        }
        let chain = CallChain::new(
            origin.pid,
            origin.tid,
            counter(origin.event),
            origin.cpu as u16,
            is_user_mode,
            &self.frames,
        );
        let mut record = pmclog_format::Record::new(self.time, Body::CallChain(chain));
        // perf's copies of the user's stack are not unwound.
        record.spare = SampleWord::new(origin.period, present & has::STACK_USER != 0).0;
        self.log.write(&record)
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
            // In another boot the kernel moves as a whole, but each module by itself.
            let table = symbols.of(module).filter(|_| moved == 0 || module.is_empty());
            let function =
                table.and_then(|table| table.find(ElfAddress(address.wrapping_add(moved))).0);
            functions.extend(function.map(|f| {
                (*image, f.start.0.wrapping_sub(moved).wrapping_sub(base), f.size, f.name)
            }));
        }
        for (image, address, size, name) in functions {
            let (mut symbols, mut symbol) = (Symbols::default(), Symbol::default());
            (symbol.address, symbol.size, symbol.name) = (address, size, name.into());
            (symbols.image, symbols.symbols) = (image, vec![symbol]);
            self.extension(Extension::Symbols(symbols))?;
        }
        Ok(())
    }
}
