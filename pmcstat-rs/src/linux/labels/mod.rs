//! `--labels` and `--tls`: tells the eBPF program where each process has its variables, and turns
//! what it copies into labels.
//!
//! The program learns of an exec or a new library a few milliseconds late. Records come here in time
//! order, though, so a copy that was made by an outdated recipe is known and dropped.

mod otel;
mod pages;
mod program;

use std::io;
use std::os::unix::fs::MetadataExt;

use foldhash::HashMap;
use kmod_shim::bpf::{Assembler, KernelTypes, Map, MapKind, Program};
use kmod_shim::perf_event::{COMMON_LAYOUT, Counter, Rate, Settings, Source};
use pages::Pages;
use perf_format::{Layout, Raw, Sample, has};
use pmc_image::{CLibrary, ElfFile, Flavour, TlsAccess, TlsVariable};
use pmclog_format::extension::LossCause;
use program::{LabelCode, Maps, Recipe, TaskOffsets, step, way};

use super::code::Mapped;
use super::queues::{Lane, Queues};
use super::{host, procfs};
use crate::cli::{MAX_VARIABLE_SIZE, Options};
use crate::failure::with_cure;
use crate::log::{Journal, Labels};

const MAX_RECIPES: u32 = 16_384;

/// What a variable holds.
pub enum Format {
    /// A pointer to OpenTelemetry's record.
    ThreadContext,
    /// A pointer to Polar Signals' set.
    CustomLabels,
    /// The label itself: its symbol, and its size if the user gave that.
    Plain(String, Option<u32>),
}

impl Format {
    fn find(&self, file: &ElfFile) -> Option<TlsVariable> {
        match self {
            Self::ThreadContext => file.tls_variable("otel_thread_ctx_v1"),
            Self::CustomLabels => (file.tls_variable("custom_labels_current_set"))
                .filter(|_| file.initial_value("custom_labels_abi_version", 4) == Some(1)),
            Self::Plain(symbol, size) => {
                file.tls_variable(symbol).filter(|found| size.is_some() || found.size > 0)
            }
        }
    }
}

/// A variable in a process.
#[derive(Clone)]
struct Binding {
    id: u32,
    variable: TlsVariable,
    bias: u64,
    word_size: usize,
    /// Of the file that it was found in. If other code comes there, that file is gone.
    code: std::ops::Range<u64>,
}

#[derive(Default)]
struct Process {
    library: CLibrary,
    /// By the position of their format.
    bindings: HashMap<usize, Binding>,
    keys: otel::Keys,
}

/// The counter through which the program writes on one CPU.
struct Output {
    id: u64,
    counter: Counter,
    /// Its lost records that have been logged.
    lost: u64,
}

pub struct LabelReader {
    formats: Vec<Format>,
    pub program: Program,
    offsets: TaskOffsets,
    namespace: Option<(u64, u64)>,
    maps: Maps,
    /// By CPU.
    outputs: HashMap<u32, Output>,
    pages: Pages,
    /// What each image has, by its id.
    images: HashMap<u32, (CLibrary, Vec<Option<TlsVariable>>)>,
    processes: HashMap<i32, Process>,
    bindings_made: u32,
    /// For each format, whether any file has had its variable.
    is_found: Vec<bool>,
    /// For each CPU, the labels of the sample that comes next, with its thread.
    pending: HashMap<u32, (u32, Labels)>,
}

fn scratch() -> io::Result<Map> {
    Map::new(MapKind::PerCpuArray, 4, program::SCRATCH_SIZE, 1)
}

impl LabelReader {
    /// The error says what is missing.
    pub fn new(options: &Options, cpus: &[u32], queues: &Queues) -> Result<Self, String> {
        let published =
            [Format::ThreadContext, Format::CustomLabels].into_iter().filter(|_| options.labels);
        let formats: Vec<_> = options
            .variables
            .iter()
            .map(|(symbol, size)| Format::Plain(symbol.clone(), *size))
            .chain(published)
            .collect();
        let explain = |error: io::Error| match error.kind() {
            io::ErrorKind::PermissionDenied => {
                "eBPF needs root, or CAP_BPF and CAP_PERFMON".to_owned()
            }
            _ if error.raw_os_error() == Some(libc::EMFILE) => with_cure(&error),
            _ => format!(
                "the kernel refuses the eBPF program, which needs Linux 5.7 and CONFIG_BPF_EVENTS ({error})"
            ),
        };
        let maps = Maps {
            recipes: Map::new(MapKind::Hash, 8, size_of::<Recipe>(), MAX_RECIPES)
                .map_err(explain)?,
            outputs: Map::new(
                MapKind::Counters,
                4,
                4,
                cpus.iter().max().map_or(1, |last| last + 1),
            )
            .map_err(explain)?,
        };
        let types = KernelTypes::read().map_err(|error| {
            format!(
                "{} cannot be read ({error}); the kernel needs CONFIG_DEBUG_INFO_BTF",
                KernelTypes::PATH
            )
        })?;
        let offsets = TaskOffsets::new(&types)
            .ok_or("the kernel's BTF lacks the thread pointer of amd64 and arm64")?;
        let namespace =
            std::fs::metadata("/proc/self/ns/pid").ok().filter(|_| !procfs::sees_every_process());
        let namespace = namespace.map(|own| {
            (u64::from(libc::major(own.dev()) << 20 | libc::minor(own.dev())), own.ino())
        });
        let mut code = Assembler::default();
        let scratch = scratch().map_err(explain)?;
        let own =
            LabelCode { formats: &formats, maps: &maps, scratch, offsets: &offsets, namespace };
        own.append_to(&mut code);
        code.exit(1);
        let program = Program::load(code).map_err(explain)?;

        let settings = Settings {
            source: Source::PROGRAM_OUTPUT,
            rate: Some(Rate::Period(1)),
            features: host::features(),
            ..Settings::default()
        };
        let output = |&cpu: &u32| {
            let counter = Counter::open(&settings, None, Some(cpu), None)?;
            queues.connect(&counter, Some(cpu), Lane::Samples)?;
            maps.outputs.set_counter(cpu, &counter).and(counter.start())?;
            Ok((cpu, Output { id: counter.id()?, counter, lost: 0 }))
        };
        let outputs = cpus.iter().map(output).collect::<io::Result<_>>().map_err(explain)?;
        let (pages, images, processes, pending) = Default::default();
        Ok(Self {
            is_found: vec![false; formats.len()],
            formats,
            program,
            offsets,
            namespace,
            maps,
            outputs,
            pages,
            images,
            processes,
            bindings_made: 0,
            pending,
        })
    }

    pub fn code_for_another_program(&self) -> io::Result<LabelCode<'_>> {
        let Self { formats, maps, offsets, namespace, .. } = self;
        Ok(LabelCode { formats, maps, scratch: scratch()?, offsets, namespace: *namespace })
    }

    /// Takes a sample if it is one of the program's records.
    pub fn note(
        &mut self,
        time: u64,
        cpu: u32,
        raw: &Raw<'_>,
        journal: &mut Journal,
    ) -> Option<()> {
        self.outputs.get(&cpu).filter(|output| Some(output.id) == COMMON_LAYOUT.id(raw))?;
        let layout = Layout { fields: COMMON_LAYOUT.fields | has::RAW, ..COMMON_LAYOUT };
        let sample = layout.sample(raw)?;
        let (id, rest) = sample.output.split_first_chunk()?;
        let (length, data) = rest.split_first_chunk()?;
        let [id, length] = [*id, *length].map(u32::from_ne_bytes);
        let process = self.processes.get_mut(&sample.pid)?;
        let (&position, _) = process.bindings.iter().find(|(_, binding)| binding.id == id)?;
        if length == program::UNREADABLE {
            let [address, size] = data.as_chunks().0.first_chunk()?.map(u64::from_ne_bytes);
            self.pages.bring_in(sample.pid, address, size);
            journal.loss(time, LossCause::LabelReads, 1, Some(cpu));
            return Some(());
        }
        let data = data.get(..length as usize)?;
        let labels = &mut self.pending.entry(cpu).or_insert((sample.tid, Vec::new())).1;
        match &self.formats[position] {
            Format::ThreadContext => process.keys.decode(sample.pid, data, labels),
            Format::CustomLabels => labels
                .extend(pmc_labels::unpack(data).map(|(key, value)| (key.into(), value.into()))),
            Format::Plain(symbol, _) => {
                labels.extend(plain_text(data).map(|text| (symbol.as_bytes().into(), text.into())))
            }
        }
        Some(())
    }

    /// Of `count` records for which a CPU's ring had no room, logs those that were the program's,
    /// and returns the number of the others.
    pub fn note_loss(&mut self, time: u64, cpu: u32, count: u64, journal: &mut Journal) -> u64 {
        self.pending.remove(&cpu);
        let Some(output) = self.outputs.get_mut(&cpu) else { return count };
        // This may include later losses. The next report then has fewer, so the sums are right.
        let so_far = output.counter.read().map_or(0, |reading| reading.lost);
        let own = so_far.saturating_sub(output.lost).min(count);
        output.lost += own;
        journal.loss(time, LossCause::LabelRecords, own, Some(cpu));
        count - own
    }

    /// The labels of `sample`, which the program wrote just before it.
    pub fn take(&mut self, cpu: u32, sample: &Sample<'_>) -> Labels {
        let pending = self.pending.remove(&cpu).filter(|(owner, _)| *owner == sample.tid);
        pending.map_or(Vec::new(), |pending| pending.1)
    }

    /// The symbols of `--tls` that no file has had.
    pub fn unfound(&self) -> impl Iterator<Item = &str> {
        let is_found = |position: usize| self.is_found[position];
        self.formats.iter().enumerate().filter_map(move |(position, format)| match format {
            Format::Plain(symbol, _) if !is_found(position) => Some(&**symbol),
            _ => None,
        })
    }

    /// Brings the program's map in line with what is known of `pid`.
    fn publish(&self, pid: i32) {
        let process = self.processes.get(&pid);
        for (position, format) in self.formats.iter().enumerate() {
            let recipe = process.and_then(|process| {
                recipe(process.bindings.get(&position)?, format, process.library)
            });
            let value = recipe.map(|recipe| recipe.map(i64::to_ne_bytes));
            let key = [pid.to_ne_bytes(), (position as u32).to_ne_bytes()];
            // With a full map, the process goes without labels.
            _ = self
                .maps
                .recipes
                .set(key.as_flattened(), value.as_ref().map(|value| value.as_flattened()));
        }
    }
}

fn recipe(binding: &Binding, format: &Format, library: CLibrary) -> Option<Recipe> {
    let (Binding { variable, .. }, mut recipe) = (binding, Recipe::default());
    let (way, slot) = match variable.access {
        TlsAccess::Fixed => (way::FIXED, 0),
        TlsAccess::Offset(slot) => (way::OFFSET, slot.0),
        TlsAccess::Descriptor(slot) => (way::DESCRIPTOR, slot.0),
        TlsAccess::ModuleAndOffset(slot) => (way::MODULE_AND_OFFSET, slot.0),
        TlsAccess::Module(slot) => (way::MODULE, slot.0),
        _ => return None,
    };
    (recipe[step::ID], recipe[step::WORD_SIZE]) = (binding.id.into(), binding.word_size as i64);
    (recipe[step::WAY], recipe[step::SLOT]) =
        (way.into(), slot.wrapping_add(binding.bias).cast_signed());
    recipe[step::ADDEND] = variable.addend;
    if let Format::Plain(_, size) = format {
        recipe[step::SIZE] =
            size.map_or(variable.size.min(MAX_VARIABLE_SIZE.into()) as i64, i64::from);
    }
    if let (Some(vector), Some(flavour)) = (library.dtv, library.flavour) {
        [recipe[step::VECTOR], recipe[step::ENTRY_SIZE], recipe[step::FIRST_ENTRY]] =
            [vector.pointer_offset, vector.entry_size, vector.first_offset].map(i64::from);
        recipe[step::LENGTH] =
            if flavour == Flavour::Glibc { -recipe[step::ENTRY_SIZE] } else { 0 };
        recipe[step::HAS_GENERATION] = (flavour == Flavour::Glibc).into();
    }
    Some(recipe)
}

/// A number, or else text up to its NUL, or else hexadecimal. Empty text is no label.
fn plain_text(data: &[u8]) -> Option<String> {
    if matches!(data.len(), 1 | 2 | 4 | 8) {
        return Some(
            data.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)).to_string(),
        );
    }
    match str::from_utf8(data.split(|&byte| byte == 0).next()?) {
        Ok(text) if !text.contains(char::is_control) => (!text.is_empty()).then(|| text.into()),
        _ => Some(hex::encode(data)),
    }
}

/// Following each process's code.
impl LabelReader {
    pub fn map(&mut self, pid: i32, mapped: &Mapped) {
        let code = mapped.extent.start..mapped.extent.start.saturating_add(mapped.extent.length);
        let process = self.processes.entry(pid).or_default();
        let had_bindings = !process.bindings.is_empty();
        process.bindings.retain(|_, binding| {
            binding.variable.access == TlsAccess::Fixed
                || binding.code.end <= code.start
                || code.end <= binding.code.start
        });
        if let Some((file, bias)) = mapped.image.file.as_ref().zip(mapped.bias()) {
            let study = || {
                (file.c_library(), self.formats.iter().map(|format| format.find(file)).collect())
            };
            let (library, variables) = self.images.entry(mapped.image.id).or_insert_with(study);
            process.library = process.library.merged(*library);
            for (position, variable) in variables
                .iter()
                .enumerate()
                .filter_map(|(position, found)| Some((position, (*found)?)))
            {
                self.is_found[position] = true;
                // The program's own stays; of libraries the latest counts, as the earlier may be gone.
                if process
                    .bindings
                    .get(&position)
                    .is_none_or(|known| known.variable.access != TlsAccess::Fixed)
                {
                    self.bindings_made += 1;
                    process.bindings.insert(
                        position,
                        Binding {
                            id: self.bindings_made,
                            variable,
                            bias,
                            word_size: file.word_size(),
                            code: code.clone(),
                        },
                    );
                }
            }
        }
        if had_bindings || !process.bindings.is_empty() {
            self.publish(pid);
        }
    }

    pub fn fork(&mut self, parent: i32, child: i32) {
        self.forget(child);
        if let Some(Process { library, bindings, .. }) = self.processes.get(&parent) {
            let has_bindings = !bindings.is_empty();
            self.processes.insert(
                child,
                Process {
                    library: *library,
                    bindings: bindings.clone(),
                    keys: otel::Keys::default(),
                },
            );
            has_bindings.then(|| self.publish(child));
        }
    }

    pub fn forget_images(&mut self, gone: &[u32]) {
        for id in gone {
            self.images.remove(id);
        }
    }

    /// The process has exited or exec'd.
    pub fn forget(&mut self, pid: i32) {
        if self.processes.remove(&pid).is_some_and(|process| !process.bindings.is_empty()) {
            self.publish(pid);
        }
    }
}
