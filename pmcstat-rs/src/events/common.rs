//! The events that need no table of the processor's model.

/// One event, and how each system and processor knows it.
#[derive(Debug)]
pub struct Common {
    pub name: &'static str,
    aliases: &'static [&'static str],
    pub description: &'static str,
    /// perf_event's type and config.
    pub linux: Option<(u32, u64)>,
    /// Unit mask and event of Intel's architectural event, and of AMD's since Zen.
    pub intel: Option<u64>,
    pub amd: Option<u64>,
    /// ARMv8's common event number.
    pub arm: Option<u64>,
    /// hwpmc's software event.
    pub soft: Option<&'static str>,
}

impl Common {
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        [self.name].into_iter().chain(self.aliases.iter().copied())
    }

    pub fn is_software(&self) -> bool {
        self.linux.is_some_and(|(kind, _)| kind == SOFTWARE)
    }

    /// Its line for `-u`.
    pub fn listed(&self) -> super::Listed {
        let also = match self.aliases {
            [] => String::new(),
            aliases => format!(" (also {})", aliases.join(", ")),
        };
        super::Listed { name: self.name.into(), description: format!("{}{also}", self.description) }
    }

    const fn new(
        name: &'static str,
        aliases: &'static [&'static str],
        description: &'static str,
    ) -> Self {
        Self {
            name,
            aliases,
            description,
            linux: None,
            intel: None,
            amd: None,
            arm: None,
            soft: None,
        }
    }

    const fn linux(self, kind: u32, config: u64) -> Self {
        Self { linux: Some((kind, config)), ..self }
    }

    /// A code of 0 stands for none.
    const fn codes(self, intel: u64, amd: u64, arm: u64) -> Self {
        const fn some(code: u64) -> Option<u64> {
            if code == 0 { None } else { Some(code) }
        }
        Self { intel: some(intel), amd: some(amd), arm: some(arm), ..self }
    }

    const fn soft(self, name: &'static str) -> Self {
        Self { soft: Some(name), ..self }
    }
}

const HARDWARE: u32 = 0;
const SOFTWARE: u32 = 1;
const CACHE: u32 = 3;

pub const COMMON: &[Common] = &[
    Common::new(
        "cycles",
        &["unhalted-cycles", "unhalted-core-cycles", "cpu-cycles"],
        "Core cycles while not halted",
    )
    .linux(HARDWARE, 0)
    .codes(0x3c, 0x76, 0x11),
    Common::new("instructions", &["instruction-retired"], "Instructions retired")
        .linux(HARDWARE, 1)
        .codes(0xc0, 0xc0, 0x08),
    Common::new(
        "branches",
        &["branch-instructions", "branch-instruction-retired"],
        "Branches retired",
    )
    .linux(HARDWARE, 4)
    .codes(0xc4, 0xc2, 0x21),
    Common::new(
        "branch-misses",
        &["branch-mispredicts", "branch-misses-retired"],
        "Branches mispredicted",
    )
    .linux(HARDWARE, 5)
    .codes(0xc5, 0xc3, 0x22),
    Common::new(
        "cache-references",
        &["llc-reference"],
        "Requests to the last-level cache; on AMD, to L2",
    )
    .linux(HARDWARE, 2)
    .codes(0x4f2e, 0xff60, 0x36),
    Common::new("cache-misses", &["llc-misses"], "Misses in the last-level cache; on AMD, in L2")
        .linux(HARDWARE, 3)
        .codes(0x412e, 0x0964, 0x37),
    Common::new("dc-misses", &[], "Reads that miss the first-level data cache")
        .linux(CACHE, 0x1_0000)
        .codes(0, 0, 0x03),
    Common::new("ic-misses", &[], "Fetches that miss the instruction cache")
        .linux(CACHE, 0x1_0001)
        .codes(0, 0, 0x01),
    Common::new("page-faults", &["faults", "PAGE_FAULT.ALL"], "Page faults")
        .linux(SOFTWARE, 2)
        .soft("PAGE_FAULT.ALL"),
    Common::new("cpu-clock", &[], "A timer on each CPU").linux(SOFTWARE, 0).soft("CLOCK.PROF"),
    Common::new("task-clock", &[], "A timer while the target runs")
        .linux(SOFTWARE, 1)
        .soft("CLOCK.PROF"),
    Common::new("context-switches", &["cs"], "Switches away from a thread").linux(SOFTWARE, 3),
    Common::new("cpu-migrations", &["migrations"], "Moves of a thread to another CPU")
        .linux(SOFTWARE, 4),
    Common::new("minor-faults", &[], "Page faults without input").linux(SOFTWARE, 5),
    Common::new("major-faults", &[], "Page faults that waited for input").linux(SOFTWARE, 6),
];
