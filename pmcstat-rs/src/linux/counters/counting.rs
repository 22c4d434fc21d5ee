//! The arithmetic that turns perf_event's counts into pmcstat's.

use foldhash::HashMap;
use kmod_shim::perf_event::Reading;

/// A count that makes up for the time in which its event had no hardware counter.
///
/// Each interval is scaled by itself. Scaling the whole anew could make the total fall.
#[derive(Clone, Debug, Default)]
pub struct Scaled {
    /// Where the interval that is still open began.
    settled: Progress,
    latest: Progress,
    total: u64,
}

#[derive(Clone, Copy, Debug, Default)]
struct Progress {
    value: u64,
    /// The nanoseconds with a counter, and those without.
    running: u64,
    missed: u64,
}

impl Scaled {
    pub fn update(&mut self, reading: Reading) {
        let missed = reading.enabled.saturating_sub(reading.running).max(self.latest.missed);
        self.latest = Progress { value: reading.value, running: reading.running, missed };
        let value = u128::from(reading.value.saturating_sub(self.settled.value));
        let running = u128::from(reading.running.saturating_sub(self.settled.running));
        let missed = u128::from(missed - self.settled.missed);
        // An interval without any counting is left open, to be scaled with the next.
        if running > 0 || value > 0 {
            self.total += (value + (value * missed).checked_div(running).unwrap_or(0)) as u64;
            self.settled = self.latest;
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.total += other.total;
        self.settled.running += other.settled.running;
        self.settled.missed += other.settled.missed;
        self.latest.value += other.latest.value;
        self.latest.running += other.latest.running;
        self.latest.missed += other.latest.missed;
    }

    pub fn total(&self) -> u64 {
        self.total
    }

    /// The same, with the time of counters that have not run yet filled in at the others' rate.
    /// Unlike [`Self::total`], it may fall.
    pub fn estimate(&self) -> u64 {
        let unfilled = u128::from(self.latest.missed - self.settled.missed);
        let known = u128::from(self.settled.running + self.settled.missed);
        self.total + (u128::from(self.total) * unfilled).checked_div(known).unwrap_or(0) as u64
    }

    /// What was really counted.
    pub fn unscaled(&self) -> u64 {
        self.latest.value
    }

    /// Scales a share of [`Self::unscaled`] as the whole was.
    pub fn scale(&self, value: u64) -> u64 {
        let scaled =
            (u128::from(value) * u128::from(self.total)).checked_div(self.unscaled().into());
        scaled.map_or(value, |scaled| scaled as u64)
    }

    /// The nanoseconds in which there was something to count, but no counter.
    pub fn missed(&self) -> u64 {
        self.latest.missed
    }

    /// A target that slept throughout has missed nothing.
    pub fn coverage(&self) -> f64 {
        let Progress { running, missed, .. } = self.latest;
        if missed == 0 { 1.0 } else { running as f64 / (running + missed) as f64 }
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

    /// Whether [`Self::take`] would give any.
    pub fn has_due(&self, until: u64, targets: &[i32]) -> bool {
        self.exited.iter().any(|&exit| is_due(exit, until, targets))
    }

    /// The pid, time and total of processes that exited before `until`.
    ///
    /// Threads on which the counters were opened report nothing. Those of `targets` are therefore
    /// given only at the end, the first of them with what `sum` has over all reports.
    pub fn take(&mut self, until: u64, targets: &[i32], sum: &Scaled) -> Vec<(i32, u64, u64)> {
        let due: Vec<_> =
            self.exited.extract_if(.., |exit| is_due(*exit, until, targets)).collect();
        let total = |(pid, time)| {
            let mut value = self.by_pid.remove(&pid).unwrap_or(0);
            if targets.contains(&pid) {
                let rest = sum.unscaled().saturating_sub(self.reported);
                value += rest;
                self.reported += rest;
            }
            (pid, time, sum.scale(value))
        };
        due.into_iter().map(total).collect()
    }
}

fn is_due((pid, time): (i32, u64), until: u64, targets: &[i32]) -> bool {
    until == u64::MAX || time < until && !targets.contains(&pid)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_multiplexed_count_is_scaled_and_never_falls() {
        let mut scaled = Scaled::default();
        let totals = [(1 << 33, 100, 25), (1 << 33, 200, 25), ((1 << 33) + 10, 300, 125)].map(
            |(value, enabled, running)| {
                scaled.update(Reading { value, enabled, running, lost: 0 });
                scaled.total()
            },
        );
        assert_eq!(totals, [1 << 35, 1 << 35, (1 << 35) + 20]);
        assert_eq!(scaled.coverage(), 125.0 / 300.0);
    }

    #[test]
    fn a_counter_that_never_ran_has_no_coverage() {
        let mut scaled = Scaled::default();
        scaled.update(Reading { enabled: 100, ..Reading::default() });
        assert_eq!((scaled.total(), scaled.coverage(), scaled.missed()), (0, 0.0, 100));
    }

    #[test]
    fn the_counts_at_exits_are_scaled_like_their_sum() {
        let mut sum = Scaled::default();
        sum.update(Reading { value: 100, enabled: 40, running: 10, lost: 0 });
        let mut exits = ExitCounts::default();
        exits.add(8, 30);
        exits.note_exit(8, 1);
        exits.note_exit(7, 2);
        assert_eq!(exits.take(u64::MAX, &[7], &sum), [(8, 1, 120), (7, 2, 280)]);
    }
}
