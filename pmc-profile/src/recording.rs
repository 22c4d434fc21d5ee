//! A log after its first pass.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use pmc_image::{Machine, PageSize, Search};
use pmclog_format::extension::{Assembler, Extension};
use pmclog_format::{Body, EventCode, Kind, Preamble, RawRecord, Width};
use rayon::slice::ParallelSliceMut;

use crate::events::Events;
use crate::history::{Assumptions, History, Images, Moment};
use crate::input::scan::{Scan, scan};
use crate::sample::Conventions;
use crate::*;

/// Paths that only a FreeBSD system maps.
const FREEBSD_PATHS: [&[u8]; 2] = [b"/libexec/ld-elf.so.1", b"/lib/libc.so.7"];

/// What the user adds to a log.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Where its files are.
    pub search: Search,
    /// The page size, if the log does not record it.
    pub page_size: Option<PageSize>,
    /// Names for events of which the log has only a number.
    pub event_names: Vec<(EventCode, String)>,
    /// Its stamps in a second.
    pub stamps_per_second: Option<u64>,
    /// Whether to read the hardware trace that a perf.data file may hold.
    pub with_trace: bool,
    /// Where to note how far the work has come.
    pub progress: Arc<Progress>,
}

/// All that samples are resolved against.
#[derive(Debug)]
pub(crate) struct Context {
    pub facts: Facts,
    pub events: Events,
    pub images: Images,
    pub history: History,
    pub conventions: Conventions,
    /// The labels of a sample whose thread had none.
    host: Labels,
    label_sets: HashMap<u64, Labels>,
    /// A PMCALLOCATE is held back until it is clear whether its event's name follows.
    allocation: Option<(u64, Vec<u8>)>,
    has_started: bool,
    /// The limit on depth that the samples show, for a log that states none.
    apparent_limit: usize,
}

impl Context {
    pub fn new(preamble: &Preamble, options: &Options, name: &str) -> Self {
        let mut facts = Facts::new(preamble);
        if let Some(size) = options.page_size {
            (facts.page_size, facts.page_size_source) = (size, PageSizeSource::Given);
        }
        facts.stamps_per_second = options.stamps_per_second.unwrap_or(0);
        let mut images = Images::new(options.search.clone());
        let system = preamble.container.as_ref().and_then(|container| container.system_info());
        images.kernel_build_id =
            system.and_then(|system| hex::decode(system.kernel_build_id).ok()).unwrap_or_default();
        let mut events = Events::default();
        events.given_names = options.event_names.clone();
        let history = History::new(Self::assumptions(&facts), &[]);
        let conventions = Conventions::default();
        let (host, label_sets) = (Labels::from_iter([(Labels::HOST, name)]), HashMap::default());
        Self {
            facts,
            events,
            images,
            history,
            conventions,
            host,
            label_sets,
            allocation: None,
            has_started: false,
            apparent_limit: 0,
        }
    }

    pub fn labels(&self, set: u64) -> &Labels {
        self.label_sets.get(&set).unwrap_or(&self.host)
    }

    fn check_limits(&self) -> Result<(), Cause> {
        limits::IMAGES.check(self.images.list.len() as u64)?;
        limits::MAPPINGS.check(self.images.mappings)?;
        limits::COUNTERS.check(self.events.counter_count())
    }

    pub fn assumptions(facts: &Facts) -> Assumptions {
        Assumptions {
            page: facts.page_size,
            page_is_ambiguous: facts.page_size_source == PageSizeSource::Ambiguous,
            pie_biases: HashMap::default(),
        }
    }

    /// Takes, in file order, what a record says that holds for the whole log.
    pub fn learn(&mut self, raw: &RawRecord<'_>, body: &Body<'_>, extension: Option<Extension>) {
        let info = match &extension {
            Some(Extension::Event(info)) => Some(info),
            _ => None,
        };
        // The pieces of a long extension may lie between the two.
        if extension.is_some() || !raw.is_extension() {
            self.finish_allocation(info);
        }
        let facts = &mut self.facts;
        match (body, extension) {
            (Body::Initialize(start), _) if !self.has_started => {
                self.has_started = true;
                let is_old = raw.format().is_old();
                (facts.cpu_type, facts.cpu_id) = (start.cpu_type, text(start.cpu_id));
                facts.first_stamp = raw.time();
                facts.started = if is_old { raw.time() / 1_000_000_000 } else { start.seconds };
                if facts.stamps_per_second == 0 {
                    facts.stamps_per_second =
                        if is_old { 1_000_000_000 } else { start.tsc_frequency };
                }
                if start.cpu_type.name().is_none() {
                    facts.warnings.push(Warning::UnknownCpu(start.cpu_type.0));
                }
                self.images.common.machine = facts.machine();
            }
            (Body::Allocate(_), _) => self.allocation = Some((raw.offset(), raw.bytes().to_vec())),
            (Body::MapIn(map), _) => {
                self.images.common.ran_on_freebsd |= FREEBSD_PATHS.contains(&map.path);
                if let Some(size) = PageSize::from_shift(map.page_shift) {
                    (facts.page_size, facts.page_size_source) = (size, PageSizeSource::Recorded);
                }
            }
            (_, Some(Extension::Capture(capture))) => {
                if let Some(size) = PageSize::new(capture.page_size) {
                    (facts.page_size, facts.page_size_source) = (size, PageSizeSource::Recorded);
                }
                self.history.ignores_map_in = capture.all_mappings;
                self.images.common.ran_on_freebsd = capture.system == "FreeBSD";
                if !capture.host.is_empty() {
                    self.host = Labels::from_iter([(Labels::HOST, &*capture.host)]);
                }
                facts.capture = Some(capture);
                self.images.common.machine = facts.machine();
            }
            // The recorder asks a live log which of its declarations a sample fell in.
            (_, Some(Extension::Image(info))) => {
                self.images.declare(info, !self.history.forgets_past)
            }
            (_, Some(Extension::Symbols(symbols))) => self.images.add_symbols(symbols),
            (_, Some(Extension::Frames(frames))) => self.images.add_frames(frames),
            (_, Some(Extension::ImageBytes(bytes))) => self.images.add_bytes(bytes),
            (_, Some(Extension::Labels(set))) if !self.history.forgets_past => {
                let own = set.labels.iter().map(|label| (text(&label.key), text(&label.value)));
                let host = self.host.iter().map(|(key, value)| (key.into(), value.into()));
                self.label_sets.insert(set.id, host.chain(own).collect());
                facts.has_labels = true;
            }
            (_, Some(Extension::Loss(loss))) => {
                let sum = facts.losses.entry(loss.cause).or_default();
                *sum = sum.saturating_add(loss.count);
            }
            _ => {}
        }
    }

    pub fn finish_allocation(&mut self, info: Option<&pmclog_format::extension::EventInfo>) {
        let Some((offset, bytes)) = self.allocation.take() else { return };
        let format = self.facts.format;
        if let Ok(Body::Allocate(counter)) =
            format.frame(&bytes, offset).and_then(|raw| raw.decode()).map(|record| record.body)
        {
            let info = info.filter(|info| info.pmc == counter.pmc);
            self.events.allocate(offset, &counter, info, (format.version, &self.facts.cpu_id));
        }
    }

    /// Settles how the addresses in samples are to be read.
    pub fn settle_conventions(&mut self) {
        // With software events only, the log does not name its machine, but its files do.
        let of_files = || self.images.list.iter().find_map(|e| Some(e.image.file()?.machine()));
        let machine = self.facts.machine().or_else(of_files);
        let is_wide = self.facts.format.width == Width::Bits64;
        let capture = self.facts.capture.as_ref();
        self.conventions = Conventions {
            is_kernel_high: is_wide && self.history.is_kernel_high(),
            has_signed_pointers: is_wide && machine == Some(Machine::ARM64),
            has_thumb_bit: matches!(machine, Some(Machine::ARM | Machine::ARM64)),
            has_sample_words: capture.is_some_and(|capture| capture.sample_words),
            is_unwound: capture.is_some_and(|capture| capture.is_unwound),
            is_linux: capture.is_some_and(|capture| capture.system == "Linux"),
            max_depth: capture.map_or(self.apparent_limit, |capture| capture.max_depth as usize),
            is_exit_final: !self.facts.format.is_old(),
        };
    }
}

/// A log whose history is known, so that its samples can be resolved in any order.
#[derive(Debug)]
pub struct Recording {
    pub(crate) log: LogFile,
    pub(crate) chunks: Vec<Range<u64>>,
    pub(crate) context: Context,
    pub(crate) trace: Option<HardwareTrace>,
}

impl Recording {
    /// Makes the first pass over a log or a perf.data file. Logs that were joined, as by `cat`,
    /// give a recording each.
    pub fn open(log: LogFile, options: &Options) -> Result<Vec<Self>, Error> {
        if import::perf::is_perf_data(&log.prefix()?) {
            return import::perf::open(&log, options).map(|recording| vec![recording]);
        }
        let (name, mut all, mut next) = (log.name().to_owned(), Vec::new(), Some(log));
        while let Some(log) = next {
            limits::JOINED_LOGS
                .check(all.len() as u64 + 1)
                .map_err(|cause| Error::new(&name, cause))?;
            let recording;
            (recording, next) = Self::open_first(log, options)?;
            all.push(recording);
            next.iter_mut().for_each(|log| log.name = format!("{name} (log {})", all.len() + 1));
        }
        Ok(all)
    }

    /// Also returns what follows the log in its file.
    pub(crate) fn open_first(
        mut log: LogFile,
        options: &Options,
    ) -> Result<(Self, Option<LogFile>), Error> {
        let (preamble, name) = (log.preamble()?, log.name().to_owned());
        let mut scan = scan(&log, &preamble)?;
        let rest = scan.next_log.map(|offset| log.split_off(offset));
        let mut options = options.clone();
        options.search.archive = log.archive.clone();
        let mut context = Context::new(&preamble, &options, &name);
        let chunks = std::mem::take(&mut scan.chunks);
        let refused = |cause| Error::new(&name, cause);
        let changes = read_facts(&mut context, &scan).map_err(refused)?;
        context.facts.warnings.extend(log.warning.iter().cloned().chain(scan.warnings()));
        infer::page_size(&mut context, &changes);

        let mut recording = Self { log, chunks, context, trace: None };
        recording
            .replay(&changes, Context::assumptions(&recording.context.facts))
            .map_err(refused)?;
        let pie_biases = infer::pie_biases(&mut recording)?;
        if !pie_biases.is_empty() {
            let assumptions = Context::assumptions(&recording.context.facts);
            recording
                .replay(&changes, Assumptions { pie_biases, ..assumptions })
                .map_err(refused)?;
        }
        Ok((recording, rest))
    }

    fn replay(&mut self, changes: &[RawRecord<'_>], assumptions: Assumptions) -> Result<(), Cause> {
        let Context { history, images, facts, .. } = &mut self.context;
        let ignores_map_in = history.ignores_map_in;
        // Linux reports anonymous memory as mappings of its own.
        let lists_anonymous = facts.capture.as_ref().is_some_and(|c| c.system == "Linux");
        let jit_pids = if lists_anonymous { Vec::new() } else { images.search.perf_map_pids() };
        *history = History::new(assumptions, &jit_pids);
        history.ignores_map_in = ignores_map_in;
        images.mappings = 0;
        let mut assembler = Assembler::default();
        for raw in changes {
            self.context.check_limits()?;
            let Context { history, images, .. } = &mut self.context;
            if let Ok(Some(Extension::Mapping(mapping))) = assembler.push(raw) {
                history.apply_mapping(Moment::of(raw), &mapping, images);
            } else if let Ok(record) = raw.decode() {
                history.apply(Moment::of(raw), &record.body, images);
            }
        }
        self.context.settle_conventions();
        Ok(())
    }

    /// The log itself.
    pub fn log(&self) -> &LogFile {
        &self.log
    }

    /// What the log says of itself.
    pub fn facts(&self) -> &Facts {
        &self.context.facts
    }

    /// Its events, in the order of their allocation.
    pub fn events(&self) -> &[Event] {
        &self.context.events.list
    }

    /// Every image that it names.
    pub fn images(&self) -> &[LoggedImage] {
        &self.context.images.list
    }

    /// One of [`Self::images`].
    pub fn image(&self, id: ImageId) -> &LoggedImage {
        &self.context.images[id]
    }

    /// The hardware trace of a perf.data file, if [`Options::with_trace`] asked for it.
    pub fn trace(&self) -> Option<&HardwareTrace> {
        self.trace.as_ref()
    }

    /// Where its files are looked for.
    pub fn search(&self) -> &Search {
        &self.context.images.search
    }
}

/// Reads what holds for the whole log, and returns the changes to processes in time order.
fn read_facts<'a>(context: &mut Context, scan: &'a Scan) -> Result<Vec<RawRecord<'a>>, Cause> {
    let format = context.facts.format;
    let (mut assembler, mut changes, mut bad) = (Assembler::default(), Vec::new(), Vec::new());
    for raw in scan.kept(format) {
        let (Ok(record), Ok(extension)) = (raw.decode(), assembler.push(&raw)) else {
            bad.push(raw.offset());
            continue;
        };
        let is_change = match raw.kind() {
            Kind::UserData => matches!(extension, Some(Extension::Mapping(_))),
            Kind::MapIn => !context.history.ignores_map_in,
            _ => true,
        };
        if is_change {
            changes.push(raw);
        }
        context.learn(&raw, &record.body, extension);
        context.check_limits()?;
    }
    context.finish_allocation(None);
    context.images.refresh();
    for tally in &scan.tallies {
        let events = &mut context.events;
        events.count(tally.pmc, tally.first_offset, tally.cpu, tally.samples, format.version);
        context.check_limits()?;
    }
    let samples = scan.tallies.iter().map(|tally| tally.samples).sum();
    context.apparent_limit =
        mend::apparent_limit(scan.deepest.depth, scan.deepest.samples, samples);
    let facts = &mut context.facts;
    (facts.records, facts.sample_stamps) = (scan.kinds.clone(), scan.times);
    facts.warnings.extend(bad.first().map(|&first| Warning::BadRecords(bad.len() as u64, first)));
    changes.par_sort_by_cached_key(Moment::of);
    Ok(changes)
}
