//! What a log says of itself.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use pmc_image::{Machine, PageSize};
use pmclog_format::extension::{Capture, CpuTime, LossCause};
use pmclog_format::{Architecture, Container, CpuType, Format, Kind, Preamble, Width};

use crate::error::Warning;
use crate::model::Contents;

/// How the page size became known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PageSizeSource {
    /// The log states it.
    Recorded,
    /// The user did.
    Given,
    /// The addresses of the mappings show it.
    Inferred,
    /// Nothing speaks against 4 KiB.
    Assumed,
    /// It is 4 or 16 KiB. Images for which that matters get no names.
    Ambiguous,
}

/// A number that a program wrote into a log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Marker {
    /// When it did.
    pub stamp: u64,
    /// The number.
    pub value: u32,
}

/// What a log says of itself and of its machine.
#[derive(Clone, Debug)]
pub struct Facts {
    /// The layout of its records.
    pub format: Format,
    /// The preamble of `pmc record`, if it has one.
    pub container: Option<Container>,
    /// What pmcstat-rs adds, if it made the log.
    pub capture: Option<Capture>,
    /// The processor family.
    pub cpu_type: CpuType,
    /// Such as `GenuineIntel-6-4D-8`; may be empty.
    pub cpu_id: String,
    /// The Unix time of the first record; zero if the log does not say.
    pub started: Duration,
    /// Where that record lies on a clock that several inputs share.
    pub clock_offset: Duration,
    /// The stamp of the first record.
    pub first_stamp: u64,
    /// Stamps in a second; 0 if the log has no time scale.
    pub stamps_per_second: u64,
    /// The least and greatest stamp of a sample.
    pub sample_stamps: Option<(u64, u64)>,
    /// The stamp of its close record.
    pub closed_at: Option<u64>,
    /// The size of a page.
    pub page_size: PageSize,
    /// How that became known.
    pub page_size_source: PageSizeSource,
    /// Whether it was converted from a perf.data file, which has no hwpmc version of its own.
    pub is_from_perf: bool,
    /// Whether its samples do not tell their CPU, as perf's mostly do not. All are then on CPU 0.
    pub lacks_cpus: bool,
    /// Whether any of its threads had labels.
    pub has_labels: bool,
    /// The CPU time of all that was sampled, if the recorder noted it.
    pub cpu_time: Option<CpuTime>,
    /// The markers that programs wrote into it, in time order.
    pub markers: Vec<Marker>,
    /// The number of records of each type.
    pub records: BTreeMap<Kind, u64>,
    /// The losses that the log reports. Only pmcstat-rs reports any.
    pub losses: BTreeMap<LossCause, u64>,
    /// What was wrong with it.
    pub warnings: Vec<Warning>,
}

impl Facts {
    pub(crate) fn new(preamble: &Preamble) -> Self {
        Self {
            format: preamble.format,
            container: preamble.container.clone(),
            capture: None,
            cpu_type: CpuType::GENERIC,
            cpu_id: String::new(),
            started: Duration::ZERO,
            clock_offset: Duration::ZERO,
            first_stamp: 0,
            stamps_per_second: 0,
            sample_stamps: None,
            closed_at: None,
            page_size: PageSize::SMALLEST,
            page_size_source: PageSizeSource::Assumed,
            is_from_perf: false,
            lacks_cpus: false,
            has_labels: false,
            cpu_time: None,
            markers: Vec::new(),
            records: BTreeMap::new(),
            losses: BTreeMap::new(),
            warnings: Vec::new(),
        }
    }

    pub(super) fn set_page_size(&mut self, size: PageSize, source: PageSizeSource) {
        self.page_size = size;
        self.page_size_source = source;
    }

    /// The seconds of `stamp` on the inputs' clock. A stamp before the first record counts as that.
    #[inline]
    pub fn seconds(&self, stamp: u64) -> Option<f64> {
        let elapsed = stamp.saturating_sub(self.first_stamp) as f64;
        (self.stamps_per_second != 0)
            .then(|| self.clock_offset.as_secs_f64() + elapsed / self.stamps_per_second as f64)
    }

    /// The same in nanoseconds.
    #[inline]
    pub fn nanoseconds(&self, stamp: u64) -> Option<u64> {
        let elapsed = u128::from(stamp.saturating_sub(self.first_stamp)) * 1_000_000_000;
        let elapsed = elapsed.checked_div(self.stamps_per_second.into())?;
        Some((self.clock_offset.as_nanos() + elapsed).try_into().unwrap_or(u64::MAX))
    }

    /// The seconds from its first sample to its last.
    pub fn span(&self) -> Option<RangeInclusive<f64>> {
        let (first, last) = self.sample_stamps?;
        Some(self.seconds(first)?..=self.seconds(last)?)
    }

    /// What it tells of its samples.
    pub fn contents(&self) -> Contents {
        let has_tasks = self.capture.as_ref().is_none_or(|capture| !capture.lacks_tasks);
        Contents {
            samples: true,
            times: self.stamps_per_second > 0,
            processes: has_tasks,
            pids: has_tasks,
            threads: has_tasks,
            cpus: !self.lacks_cpus,
            periods: true,
            lines: true,
        }
    }

    /// Whether it was recorded on Linux.
    pub fn is_linux(&self) -> bool {
        self.capture.as_ref().is_some_and(|capture| capture.system == "Linux")
    }

    /// The records that the log reports as lost.
    pub fn lost(&self) -> u64 {
        let counts_records = |cause| {
            use LossCause::{LabelChanges, LabelReads, LabelRecords, Multiplexed, Throttled};
            !matches!(cause, Throttled | Multiplexed | LabelChanges | LabelReads | LabelRecords)
        };
        let dropped = self.losses.iter().filter(|loss| counts_records(*loss.0));
        let notices = self.records.get(&Kind::DropNotify).copied().unwrap_or(0);
        dropped.fold(notices, |sum, loss| sum.saturating_add(*loss.1))
    }

    /// Whether the recorder got to close the log.
    pub fn is_closed(&self) -> bool {
        self.records.contains_key(&Kind::CloseLog)
    }

    /// The kernel's instruction set, if the log tells.
    pub fn machine(&self) -> Option<Machine> {
        let by_name = self.capture.as_ref().and_then(|capture| match &*capture.machine {
            "amd64" | "x86_64" => Some(Machine::AMD64),
            "arm64" | "aarch64" => Some(Machine::ARM64),
            name if name.starts_with("armv7") => Some(Machine::ARM),
            _ => None,
        });
        let by_container = match self.container.as_ref().and_then(Container::architecture) {
            Some(Architecture::Amd64) => Some(Machine::AMD64),
            Some(Architecture::Arm64) => Some(Machine::ARM64),
            Some(Architecture::PowerPc64) => Some(Machine::POWERPC64),
            Some(Architecture::RiscV64) => Some(Machine::RISCV),
            Some(Architecture::Arm) => Some(Machine::ARM),
            _ => None,
        };
        let is_wide = self.format.width == Width::Bits64;
        let by_cpu = match self.cpu_type {
            cpu if cpu.is_x86() => Some(if is_wide { Machine::AMD64 } else { Machine::I386 }),
            cpu if cpu.is_arm64() => Some(Machine::ARM64),
            cpu if cpu.is_arm32() => Some(Machine::ARM),
            cpu if cpu.is_powerpc() => {
                Some(if is_wide { Machine::POWERPC64 } else { Machine::POWERPC })
            }
            _ => None,
        };
        by_name.or(by_container).or(by_cpu)
    }
}
