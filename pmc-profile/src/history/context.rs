//! All that samples are resolved against.

use std::sync::OnceLock;
use std::time::Duration;

use foldhash::HashMap;
use pmc_image::{Machine, PageSize};
use pmclog_format::extension::{Extension, LabelSet, LossCause, Stack, StackWriter};
use pmclog_format::{Body, Preamble, RawRecord, Width};

use super::event_names::EventNames;
use super::events::Events;
use super::facts::{Facts, Marker, PageSizeSource};
use super::images::Images;
use super::options::Options;
use super::place::Assumptions;
use super::processes::History;
use crate::error::{Cause, Warning};
use crate::input::{RawSample, StackEnd, pmclog};
use crate::limits;
use crate::lossy::text;
use crate::model::Labels;

/// Paths that only a FreeBSD system maps.
const FREEBSD_PATHS: [&[u8]; 2] = [b"/libexec/ld-elf.so.1", b"/lib/libc.so.7"];

/// A wait takes a few bytes, and must not cost far more to count.
const MAX_WAIT_FRAMES: usize = 1024;

/// How the addresses in a log's samples are to be read.
#[derive(Clone, Copy, Debug, Default)]
pub struct Conventions {
    pub is_kernel_high: bool,
    pub has_signed_pointers: bool,
    pub has_thumb_bit: bool,
    /// How far a kernel caller lies before its return address. FreeBSD on arm64 logs the call itself.
    pub kernel_caller_lead: u64,
    /// Whether user stacks were unwound by tables, and not only by frame pointers.
    pub is_unwound: bool,
    pub is_linux: bool,
    /// The most addresses that a sample can have; 0 if the log does not say.
    pub max_depth: usize,
    /// False for major 3, whose samples reach the log a tick late and so may follow their exit.
    pub is_exit_final: bool,
}

impl Conventions {
    /// An address from a log, less the bits that are not part of it.
    #[inline]
    pub fn clean(&self, word: u64) -> u64 {
        // Bit 55 tells the half of the address space; the bits around it hold the signature.
        const SIGNATURE: u64 = 0xffff << 48;
        let word = if self.has_thumb_bit { word & !1 } else { word };
        match self.has_signed_pointers {
            true if word >> 55 & 1 != 0 => word | SIGNATURE,
            true => word & !SIGNATURE,
            false => word,
        }
    }
}

#[derive(Debug)]
pub struct Context {
    pub facts: Facts,
    pub(crate) events: Events,
    pub images: Images,
    pub history: History,
    pub conventions: Conventions,
    /// When samples were dropped for want of their user stack, and how many.
    pub late_samples: Vec<(u64, u64)>,
    /// Those that waits refer to.
    stacks: HashMap<u64, (Vec<u64>, StackEnd)>,
    /// The labels of a sample whose thread had none.
    host: Labels,
    pub(super) label_sets: OnceLock<HashMap<u64, Labels>>,
    /// A PMCALLOCATE is held back until it is clear whether its event's name follows.
    allocation: Option<(u64, Vec<u8>)>,
    has_started: bool,
    /// The limit on depth that the samples show, for a log that states none.
    pub(super) apparent_depth_limit: usize,
}

impl Context {
    pub fn new(preamble: &Preamble, options: &Options, name: &str) -> Self {
        let mut images = Images::new(options.search.clone(), options.cache.clone());
        let system = preamble.container.as_ref().and_then(|container| container.system_info());
        images.kernel_build_id =
            system.and_then(|system| hex::decode(system.kernel_build_id).ok()).unwrap_or_default();
        let mut facts = Facts::new(preamble);
        facts.stamps_per_second = options.stamps_per_second.unwrap_or(0);
        if let Some(size) = options.page_size {
            facts.set_page_size(size, PageSizeSource::Given);
        }
        let events = Events::new(EventNames::new(options));
        Self {
            history: History::new(assumptions(&facts), &[]),
            facts,
            events,
            images,
            conventions: Conventions::default(),
            late_samples: Vec::new(),
            stacks: HashMap::default(),
            host: Labels::from_iter([(Labels::HOST, name)]),
            label_sets: OnceLock::new(),
            allocation: None,
            has_started: false,
            apparent_depth_limit: 0,
        }
    }

    pub fn labels(&self, set: u64) -> &Labels {
        self.label_sets.get().and_then(|sets| sets.get(&set)).unwrap_or(&self.host)
    }

    fn add_stack(&mut self, mut stack: Stack) {
        if self.history.forgets_past {
            self.stacks.remove(&stack.id.wrapping_sub(2 * StackWriter::REMEMBERED));
        }
        let end =
            match (stack.is_cut || stack.addresses.len() > MAX_WAIT_FRAMES, stack.has_copy_ended) {
                (_, true) => StackEnd::CopyEnded,
                (true, _) => StackEnd::Cut,
                _ => StackEnd::Unmarked,
            };
        stack.addresses.truncate(MAX_WAIT_FRAMES);
        self.stacks.insert(stack.id, (stack.addresses, end));
    }

    /// `sample` with the stack that has this id.
    pub(super) fn with_stack<'a>(&'a self, sample: RawSample<'a>, id: u64) -> RawSample<'a> {
        let Some(([leaf, callers @ ..], end)) = self.stacks.get(&id).map(|own| (&own.0[..], own.1))
        else {
            return RawSample { end: StackEnd::NoChain, ..sample };
        };
        RawSample { leaf: Some(*leaf), callers: callers.into(), end, ..sample }
    }

    pub(super) fn labels_in(&self, set: &LabelSet) -> Labels {
        let own = set.labels.iter().map(|label| (text(&label.key), text(&label.value)));
        self.host.iter().map(|(key, value)| (key.into(), value.into())).chain(own).collect()
    }

    pub(super) fn check_limits(&self) -> Result<(), Cause> {
        limits::IMAGES.check(self.images.list.len() as u64)?;
        limits::MAPPINGS.check(self.images.mappings)?;
        limits::COUNTERS.check(self.events.counter_count())
    }

    pub(super) fn assumptions(&self) -> Assumptions {
        assumptions(&self.facts)
    }

    pub(super) fn pmclog_decoder(&self) -> pmclog::Decoder {
        let has_sample_words = self.facts.capture.as_ref().is_some_and(|own| own.sample_words);
        pmclog::Decoder { format: self.facts.format, has_sample_words }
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
                facts.cpu_type = start.cpu_type;
                facts.cpu_id = text(start.cpu_id);
                facts.first_stamp = raw.time();
                facts.started = match is_old {
                    true => Duration::from_nanos(raw.time()),
                    false => {
                        Duration::new(start.seconds, (start.nanoseconds % 1_000_000_000) as u32)
                    }
                };
                if facts.stamps_per_second == 0 {
                    facts.stamps_per_second =
                        if is_old { 1_000_000_000 } else { start.tsc_frequency };
                }
                if start.cpu_type.name().is_none() {
                    facts.warnings.push(Warning::UnknownCpu(start.cpu_type.0));
                }
                self.images.common.machine = facts.machine();
            }
            (Body::CloseLog, _) => facts.closed_at = Some(raw.time()),
            (Body::Allocate(_), _) => self.allocation = Some((raw.offset(), raw.bytes().to_vec())),
            (Body::MapIn(map), _) => {
                self.images.common.ran_on_freebsd |= FREEBSD_PATHS.contains(&map.path);
                if let Some(size) = PageSize::from_shift(map.page_shift) {
                    facts.set_page_size(size, PageSizeSource::Recorded);
                }
            }
            (_, Some(Extension::Capture(capture))) => {
                if let Some(size) = PageSize::new(capture.page_size) {
                    facts.set_page_size(size, PageSizeSource::Recorded);
                }
                self.history.ignores_map_in = capture.all_mappings;
                self.images.common.ran_on_freebsd = capture.system == "FreeBSD";
                if !capture.host.is_empty() {
                    self.host = Labels::from_iter([(Labels::HOST, &*capture.host)]);
                }
                facts.lacks_cpus = capture.lacks_cpus;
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
            (_, Some(Extension::Stack(stack))) => self.add_stack(stack),
            (_, Some(Extension::CpuTime(time))) => facts.cpu_time = Some(time),
            (Body::UserData(data), None) if !raw.is_extension() && !self.history.forgets_past => {
                facts.markers.push(Marker { stamp: raw.time(), value: data.value });
            }
            (_, Some(Extension::Loss(loss))) => {
                let sum = facts.losses.entry(loss.cause).or_default();
                *sum = sum.saturating_add(loss.count);
                if loss.cause == LossCause::UserStackLate && !self.history.forgets_past {
                    self.late_samples.push((raw.time(), loss.count));
                }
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
            kernel_caller_lead: match machine {
                Some(Machine::ARM64) if !self.facts.is_linux() => 4,
                _ => 0,
            },
            is_unwound: capture.is_some_and(|capture| capture.is_unwound),
            is_linux: self.facts.is_linux(),
            max_depth: capture
                .map_or(self.apparent_depth_limit, |capture| capture.max_depth as usize),
            is_exit_final: !self.facts.format.is_old(),
        };
    }
}

fn assumptions(facts: &Facts) -> Assumptions {
    Assumptions {
        page: facts.page_size,
        page_is_ambiguous: facts.page_size_source == PageSizeSource::Ambiguous,
        pie_biases: HashMap::default(),
    }
}
