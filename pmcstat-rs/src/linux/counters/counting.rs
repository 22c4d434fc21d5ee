//! The arithmetic that turns perf_event's counts into pmcstat's.

use foldhash::HashMap;
use kmod_shim::perf_event::Reading;

/// A count that makes up for the time in which its event had no hardware counter.
///
/// Each interval is scaled by itself. Scaling the whole anew could make the total fall.
#[derive(Clone, Debug, Default)]
pub struct Scaled {
    last: Reading,
    total: u64,
}

impl Scaled {
    pub fn update(&mut self, mut now: Reading, may_scale: bool) {
        if !may_scale {
            now.enabled = now.running;
        }
        let value = u128::from(now.value.saturating_sub(self.last.value));
        let enabled = u128::from(now.enabled.saturating_sub(self.last.enabled));
        let running = u128::from(now.running.saturating_sub(self.last.running));
        // An interval without any counting is left open, to be scaled with the next.
        if running > 0 || value > 0 {
            self.total += (value * enabled.max(running).max(1) / running.max(1)) as u64;
            self.last = now;
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.total += other.total;
        self.last.enabled += other.last.enabled;
        self.last.running += other.last.running;
    }

    pub fn total(&self) -> u64 {
        self.total
    }

    pub fn coverage(&self) -> f64 {
        if self.last.enabled == 0 {
            1.0
        } else {
            self.last.running as f64 / self.last.enabled as f64
        }
    }
}

/// For `-W`: each thread's count on each CPU at its last context switch.
#[derive(Default)]
pub struct SwitchCounts(HashMap<u32, HashMap<u32, u64>>);

impl SwitchCounts {
    pub fn since_last(&mut self, tid: u32, cpu: u32, count: u64) -> u64 {
        count.saturating_sub(self.0.entry(tid).or_default().insert(cpu, count).unwrap_or(0))
    }

    pub fn forget(&mut self, tid: u32) {
        self.0.remove(&tid);
    }
}

/// For `-E`: the counts that exiting threads reported, by process.
#[derive(Default)]
pub struct ExitCounts {
    by_pid: HashMap<i32, u64>,
    reported: u64,
    exited: Vec<(i32, u64)>,
}

impl ExitCounts {
    pub fn add(&mut self, pid: i32, value: u64) {
        *self.by_pid.entry(pid).or_default() += value;
        self.reported += value;
    }

    pub fn note_exit(&mut self, pid: i32, time: u64) {
        self.exited.push((pid, time));
    }

    /// The pid, time and total of processes that exited before `until`.
    ///
    /// Threads on which the counters were opened report nothing. Those of `targets` are therefore
    /// given only at the end, the first of them with what `sum` has over all reports.
    pub fn take(
        &mut self,
        until: u64,
        targets: &[i32],
        sum: impl Fn() -> u64,
    ) -> Vec<(i32, u64, u64)> {
        let is_due = |&mut (pid, time): &mut (i32, u64)| {
            until == u64::MAX || time < until && !targets.contains(&pid)
        };
        let due: Vec<_> = self.exited.extract_if(.., is_due).collect();
        let total = |(pid, time)| {
            let mut value = self.by_pid.remove(&pid).unwrap_or(0);
            if targets.contains(&pid) {
                let rest = sum().saturating_sub(self.reported);
                (value, self.reported) = (value + rest, self.reported + rest);
            }
            (pid, time, value)
        };
        due.into_iter().map(total).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_multiplexed_count_is_scaled_and_never_falls() {
        let mut scaled = Scaled::default();
        let totals = [(1 << 33, 100, 25), (1 << 33, 200, 25), ((1 << 33) + 10, 300, 125)].map(
            |(value, enabled, running)| {
                let mut reading = Reading::default();
                (reading.value, reading.enabled, reading.running) = (value, enabled, running);
                scaled.update(reading, true);
                scaled.total()
            },
        );
        assert_eq!(totals, [1 << 35, 1 << 35, (1 << 35) + 20]);
        assert_eq!(scaled.coverage(), 125.0 / 300.0);
    }
}
