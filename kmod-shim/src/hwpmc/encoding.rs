//! What a counter is to count, in the driver's terms.

use super::abi::*;

/// The subclasses of AMD's counters.
const AMD_L3: u32 = 1;
const AMD_DATA_FABRIC: u32 = 2;

/// A kind of counter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Class(pub u32);

impl Class {
    /// The time stamp counter.
    pub const TSC: Self = Self(PMC_CLASS_TSC);
    /// AMD's counters.
    pub const AMD: Self = Self(PMC_CLASS_K8);
    /// Intel's fixed counters.
    pub const INTEL_FIXED: Self = Self(PMC_CLASS_IAF);
    /// Intel's programmable counters.
    pub const INTEL: Self = Self(PMC_CLASS_IAP);
    /// Software events.
    pub const SOFT: Self = Self(PMC_CLASS_SOFT);
    /// ARMv8's counters.
    pub const ARM: Self = Self(PMC_CLASS_ARMV8);
}

/// Which CPUs share one counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    /// Each has its own.
    None,
    /// Those with one last-level cache.
    Cache,
    /// Those of one memory domain.
    Domain,
    /// All.
    Machine,
}

/// What a counter is to count, as the driver takes it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Encoding {
    pub(super) class: Class,
    pub(super) code: u32,
    pub(super) caps: u32,
    pub(super) config: [u64; 4],
    /// Whether the event is in `config`, so that `code` is only a label for the log.
    pub(super) is_in_config: bool,
}

/// The privilege levels at which events count, and whether the counter interrupts.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the names say it all")]
pub struct Scope {
    pub user: bool,
    pub kernel: bool,
    pub samples: bool,
}

impl Scope {
    fn pick(self, [user, kernel, samples]: [u32; 3]) -> u32 {
        (u32::from(self.user) * user)
            | (u32::from(self.kernel) * kernel)
            | (u32::from(self.samples) * samples)
    }

    pub(crate) fn caps(self) -> u32 {
        PMC_CAP_READ | PMC_CAP_WRITE | self.pick([PMC_CAP_USER, PMC_CAP_SYSTEM, PMC_CAP_INTERRUPT])
    }
}

impl Encoding {
    /// The time stamp counter, which only counts, and only on a CPU.
    pub const TSC: Self = Self {
        class: Class::TSC,
        code: PMC_EV_TSC_TSC,
        caps: PMC_CAP_READ,
        config: [0; 4],
        is_in_config: false,
    };

    /// One of [`Hwpmc::soft_events`](super::Hwpmc::soft_events).
    pub fn soft(code: u32) -> Self {
        Self { class: Class::SOFT, code, caps: PMC_CAP_READ | PMC_CAP_WRITE, ..Self::default() }
    }

    /// One of ARMv8's events by its number.
    pub fn arm(number: u16, scope: Scope) -> Self {
        let code = PMC_EV_ARMV8_EVENT_00H + u32::from(number);
        Self { class: Class::ARM, code, caps: scope.caps(), ..Self::default() }
    }

    /// An x86 event by its selector.
    pub fn x86(class: Class, selector: u64, scope: Scope) -> Self {
        // The driver derives none of these bits from the capabilities.
        let config = [selector | u64::from(scope.pick([1 << 16, 1 << 17, 1 << 20])), 0, 0, 0];
        let qualifier = if class == Class::INTEL_FIXED { 0 } else { PMC_CAP_QUALIFIER };
        Self::from_table(class, 0, scope.caps() | qualifier, config)
    }

    /// The same for AMD processors before Zen, whose driver takes only events that it has a name for.
    pub fn before_zen(selector: u64, scope: Scope) -> Option<Self> {
        let code = match selector {
            0x76 => PMC_EV_K8_BU_CPU_CLK_UNHALTED,
            0xc0 => PMC_EV_K8_FR_RETIRED_X86_INSTRUCTIONS,
            0xc2 => PMC_EV_K8_FR_RETIRED_BRANCHES,
            0xc3 => PMC_EV_K8_FR_RETIRED_BRANCHES_MISPREDICTED,
            _ => return None,
        };
        Some(Self { code, is_in_config: false, ..Self::x86(Class::AMD, selector, scope) })
    }

    /// An event from a processor's table, by the fields of the request that libpmc makes of it.
    pub fn from_table(class: Class, index: u32, caps: u32, config: [u64; 4]) -> Self {
        Self { class, code: index, caps, config, is_in_config: true }
    }

    /// The same event code on the L3 counters of an AMD `family`, for all their cores and slices.
    pub fn on_amd_l3(mut self, family: u32) -> Self {
        let all = if family < 0x19 { 0xff << 56 | 0xf << 48 } else { 0x3 << 56 | 0x3 << 46 };
        self.config = [self.config[0] & 0xffff | all, AMD_L3.into(), 0, 0];
        self
    }

    /// What the event itself tells of that. Before FreeBSD 16 the driver does not, for x86.
    pub fn sharing(&self) -> Sharing {
        match (self.class.0, self.config[1] as u32) {
            (PMC_CLASS_K8, AMD_L3) | (PMC_CLASS_UCF | PMC_CLASS_UCP, _) => Sharing::Cache,
            (PMC_CLASS_K8, AMD_DATA_FABRIC) => Sharing::Machine,
            _ => Sharing::None,
        }
    }

    /// Its kind of counter.
    pub fn class(&self) -> Class {
        self.class
    }

    /// The same with more bits in its selector; `None` unless it is for a programmable x86 counter.
    pub fn with_x86_bits(mut self, bits: u64) -> Option<Self> {
        self.config[0] |= bits;
        (bits == 0 || [Class::INTEL, Class::AMD].contains(&self.class)).then_some(self)
    }
}
