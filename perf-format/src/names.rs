//! Names for the events that a file only numbers, as perf spells them.

use crate::Attributes;

const HARDWARE: &str = "cycles instructions cache-references cache-misses branches branch-misses \
    bus-cycles stalled-cycles-frontend stalled-cycles-backend ref-cycles";
const SOFTWARE: &str = "cpu-clock task-clock page-faults context-switches cpu-migrations \
    minor-faults major-faults alignment-faults emulation-faults dummy bpf-output cgroup-switches";
const CACHES: &str = "L1-dcache L1-icache LLC dTLB iTLB branch node";
const ACCESSES: &str = "loads stores prefetches";
const MISSES: &str = "load-misses store-misses prefetch-misses";

fn nth(names: &str, index: u64) -> Option<String> {
    names.split(' ').nth(index.try_into().ok()?).map(Into::into)
}

impl Attributes {
    /// Its name by its numbers alone.
    pub fn standard_name(&self) -> String {
        let (config, byte) = (self.config, |index: u32| self.config >> (8 * index) & 0xff);
        let name = match self.pmu {
            0 => nth(HARDWARE, config & 0xffff_ffff),
            1 => nth(SOFTWARE, config),
            2 => Some(format!("tracepoint-{config}")),
            3 => (nth(CACHES, byte(0)))
                .zip(nth(if byte(2) == 0 { ACCESSES } else { MISSES }, byte(1)))
                .map(|(cache, access)| format!("{cache}-{access}")),
            4 => Some(format!("r{config:x}")),
            _ => None,
        };
        let name = name.unwrap_or_else(|| format!("type{}-{config:#x}", self.pmu));
        let name = match (self.excludes_user, self.excludes_kernel) {
            (false, true) => name + ":u",
            (true, false) => name + ":k",
            _ => name,
        };
        // On a hybrid CPU, the high half of a standard event is the PMU of one kind of core.
        match (self.pmu, config >> 32) {
            (0 | 3, core @ 1..) => format!("cpu_type{core}/{name}/"),
            _ => name,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn standard_events_have_the_names_of_perf_list() {
        let name = |pmu, config| Attributes { pmu, config, ..Default::default() }.standard_name();
        assert_eq!(name(0, 5), "branch-misses");
        assert_eq!(name(1, 2), "page-faults");
        assert_eq!(name(3, 0x1_0002), "LLC-load-misses");
        assert_eq!(name(3, 0x103), "dTLB-stores");
        assert_eq!(name(4, 0xc4), "rc4");
        assert_eq!(name(0, 10 << 32), "cpu_type10/cycles/");
        assert_eq!(name(9, 1), "type9-0x1");
    }
}
