//! The numbers that records hold, and what they stand for.

use std::ops::BitOr;

use crate::Version;

/// Names one counter. System-wide sampling has one for each CPU, and ids are reused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PmcId(pub u32);

/// What a counter watches, and whether it samples or counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mode {
    /// Samples one CPU.
    SystemSampling = 0,
    /// Counts on one CPU.
    SystemCounting = 1,
    /// Samples the processes that it is attached to.
    ProcessSampling = 2,
    /// Counts in the processes that it is attached to.
    ProcessCounting = 3,
}

impl Mode {
    /// Whether the counter takes samples.
    pub fn is_sampling(self) -> bool {
        matches!(self, Self::SystemSampling | Self::ProcessSampling)
    }

    /// Whether the counter watches a CPU rather than processes.
    pub fn is_system(self) -> bool {
        matches!(self, Self::SystemSampling | Self::SystemCounting)
    }
}

impl PmcId {
    /// Stands for no counter.
    pub const NONE: Self = Self(u32::MAX);

    /// Where the CPU, mode and class fields begin. The row is always the lowest byte.
    fn shifts(version: Version) -> [u32; 3] {
        match version.major() {
            ..=3 => [24, 16, 8],
            9 => [20, 12, 8],
            _ => [20, 16, 8],
        }
    }

    /// Builds an id as the driver of `version` would. Counters for processes have no CPU.
    pub fn new(version: Version, cpu: Option<u32>, mode: Mode, class: u8, row: u8) -> Self {
        let [cpu_at, mode_at, class_at] = Self::shifts(version);
        let class = u32::from(class) & ((1 << (mode_at - class_at)) - 1);
        let cpu = cpu.unwrap_or(u32::MAX);
        Self(cpu << cpu_at | (mode as u32) << mode_at | class << class_at | u32::from(row))
    }

    /// The CPU of a system-wide counter.
    pub fn cpu(self, version: Version) -> Option<u32> {
        let [cpu_at, ..] = Self::shifts(version);
        Some(self.0 >> cpu_at).filter(|&cpu| cpu != u32::MAX >> cpu_at)
    }

    /// The counter's mode, if the field holds a known one.
    pub fn mode(self, version: Version) -> Option<Mode> {
        let [_, mode_at, _] = Self::shifts(version);
        use Mode::*;
        [SystemSampling, SystemCounting, ProcessSampling, ProcessCounting]
            .get((self.0 >> mode_at & 0xf) as usize)
            .copied()
    }

    /// The class of counter hardware. Major 9 keeps only its lowest four bits.
    pub fn class(self, version: Version) -> u8 {
        let [_, mode_at, class_at] = Self::shifts(version);
        ((self.0 & ((1 << mode_at) - 1)) >> class_at) as u8
    }
}

/// The flags with which a counter was allocated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct PmcFlags(pub u32);

impl PmcFlags {
    /// Follows the target's children.
    pub const DESCENDANTS: Self = Self(0x2);
    /// Logs the count at each context switch.
    pub const LOG_CONTEXT_SWITCH: Self = Self(0x4);
    /// Logs the count when a process exits.
    pub const LOG_EXIT: Self = Self(0x8);
    /// Samples hold the callers too.
    pub const CALL_CHAIN: Self = Self(0x80);
    /// Samples taken in the kernel go on into the user stack.
    pub const USER_CALL_CHAIN: Self = Self(0x100);
    /// The event number is a position in one of libpmc's tables (major 10).
    pub const TABLE_EVENT: Self = Self(0x200);

    /// Whether all of `flags` are set.
    pub fn contains(self, flags: Self) -> bool {
        self.0 & flags.0 == flags.0
    }
}

impl BitOr for PmcFlags {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// An event's number. For most hardware events only the recording machine's libpmc can name it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EventCode(pub u32);

impl EventCode {
    /// The name, for the few numbers that mean the same in every release.
    pub fn fixed_name(self, flags: PmcFlags) -> Option<String> {
        if flags.contains(PmcFlags::TABLE_EVENT) {
            return None;
        }
        Some(match self.0 {
            0x1000 => "TSC".into(),
            0x1_0000 => "INSTR_RETIRED_ANY".into(),
            0x1_0001 => "CPU_CLK_UNHALTED_CORE".into(),
            0x1_0002 => "CPU_CLK_UNHALTED_REF".into(),
            code @ 0x1_4000..=0x1_40ff => format!("ARMV7_EVENT_{:02X}H", code - 0x1_4000),
            code @ 0x1_4100..=0x1_44ff => format!("ARMV8_EVENT_{:02X}H", code - 0x1_4100),
            _ => return None,
        })
    }
}

/// The family of the recording machine's processor, as the driver classes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CpuType(pub u32);

/// Runs of consecutive CPU types: the first number, and the names that libpmc prints.
const CPU_NAMES: [(u32, &str); 11] = [
    (0, "AMD_K7 AMD_K8"),
    (
        0x80,
        "INTEL_P5 INTEL_P6 INTEL_CL INTEL_PII INTEL_PIII INTEL_PM INTEL_PIV INTEL_CORE \
         INTEL_CORE2 INTEL_CORE2EXTREME INTEL_ATOM INTEL_COREI7 INTEL_WESTMERE INTEL_SANDYBRIDGE \
         INTEL_IVYBRIDGE INTEL_SANDYBRIDGE_XEON INTEL_IVYBRIDGE_XEON INTEL_HASWELL \
         INTEL_ATOM_SILVERMONT INTEL_NEHALEM_EX INTEL_WESTMERE_EX INTEL_HASWELL_XEON \
         INTEL_BROADWELL INTEL_BROADWELL_XEON INTEL_SKYLAKE INTEL_SKYLAKE_XEON \
         INTEL_ATOM_GOLDMONT INTEL_ICELAKE INTEL_ICELAKE_XEON INTEL_ALDERLAKE \
         INTEL_ATOM_GOLDMONT_P INTEL_ATOM_TREMONT INTEL_EMERALD_RAPIDS INTEL_ALDERLAKEN \
         INTEL_GRANITE_RAPIDS INTEL_METEOR_LAKE INTEL_SAPPHIRE_RAPIDS",
    ),
    (0x100, "INTEL_XSCALE"),
    (0x200, "MIPS_24K MIPS_OCTEON MIPS_74K MIPS_BERI"),
    (0x300, "PPC_7450"),
    (0x340, "PPC_E500"),
    (0x380, "PPC_970"),
    (0x390, "PPC_POWER8"),
    (0x400, "GENERIC"),
    (
        0x500,
        "ARMV7_CORTEX_A5 ARMV7_CORTEX_A7 ARMV7_CORTEX_A8 ARMV7_CORTEX_A9 ARMV7_CORTEX_A15 \
         ARMV7_CORTEX_A17",
    ),
    (0x600, "ARMV8_CORTEX_A53 ARMV8_CORTEX_A57 ARMV8_CORTEX_A76"),
];

impl CpuType {
    /// Every AMD processor since the Athlon 64.
    pub const AMD_K8: Self = Self(1);
    /// Any architecture, with software events only.
    pub const GENERIC: Self = Self(0x400);

    /// The name that libpmc prints, such as `INTEL_SKYLAKE`.
    pub fn name(self) -> Option<&'static str> {
        let (first, names) = CPU_NAMES.iter().rfind(|run| run.0 <= self.0)?;
        names.split(' ').nth((self.0 - first) as usize)
    }

    /// Whether it is an AMD or Intel x86 processor.
    pub fn is_x86(self) -> bool {
        self.0 < 0x100
    }

    /// Whether it is a 32-bit Arm processor.
    pub fn is_arm32(self) -> bool {
        matches!(self.0, 0x100 | 0x500..=0x5ff)
    }

    /// Whether it is a 64-bit Arm processor.
    pub fn is_arm64(self) -> bool {
        matches!(self.0, 0x600..=0x6ff)
    }

    /// Whether it is a PowerPC processor.
    pub fn is_powerpc(self) -> bool {
        matches!(self.0, 0x300..=0x3ff)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_follow_the_layout_of_their_major() {
        for (version, id) in [
            (Version::MAJOR_3, 0x0501_0702),
            (Version::MAJOR_9, 0x0050_1702),
            (Version::MAJOR_10, 0x0051_0702),
        ] {
            let id = PmcId(id);
            assert_eq!(PmcId::new(version, Some(5), Mode::SystemCounting, 7, 2), id);
            assert_eq!(id.cpu(version), Some(5));
            assert_eq!(id.mode(version), Some(Mode::SystemCounting));
            assert_eq!(id.class(version), 7);
        }
        assert_eq!(PmcId(0xfff0_2f00).cpu(Version::MAJOR_9), None);
    }

    #[test]
    fn cpu_names_keep_their_numbers() {
        assert_eq!(CpuType(0x92).name(), Some("INTEL_ATOM_SILVERMONT"));
        assert_eq!(CpuType(0xa4).name(), Some("INTEL_SAPPHIRE_RAPIDS"));
        assert_eq!(CpuType(0x602).name(), Some("ARMV8_CORTEX_A76"));
        assert_eq!(CpuType(0xa5).name(), None);
    }
}
