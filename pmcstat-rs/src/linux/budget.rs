//! Shares memory and the recorder's time among the CPUs: the size of their rings, how often they
//! sample, and how much of a stack each sample copies.

use super::events;
use super::plan::SHORTEST_TIMER;
use crate::cli::{Options, Request, Unwind};
use crate::failure::Warnings;

/// Not round numbers, so that sampling does not keep step with the target's own timers.
const FREQUENCY_WITHOUT_COPIES: u64 = 3997;
/// A copy of the stack doubles the cost of a sample, so these start at half that rate.
const FREQUENCIES: [u64; 6] = [1999, 997, 499, 251, 127, 61];
/// Threads that wait often are slowed most by samples, and `--off-cpu` is for those.
const FREQUENCY_WITH_WAITS: u64 = 499;
/// One thread unwinds them all, and this many take about half of its time.
const MOST_SAMPLES_A_SECOND: u64 = 64_500;
/// Where the user asks for more than these, on a CPU or in all, copies would cost samples.
const MOST_ASKED_OF_A_CPU: u64 = 25_000;
const MOST_ASKED: u64 = 4 * MOST_SAMPLES_A_SECOND;
/// For the sake of whole stacks, a small ring lowers the rate as far as this, and then the copy.
const LEAST_FREQUENCY_FOR_RING: u64 = 499;
/// Enough for all but one in a thousand of the stacks of a C++ compiler.
const COPY: u32 = 32 << 10;
const LEAST_COPY: u32 = 8 << 10;
/// A ring must last for so long, as the recorder may have to wait for a CPU or for a file.
const RING_MILLISECONDS: u64 = 30;

/// The size of each CPU's ring of samples, if the user may lock so much.
pub fn ring_size(cpus: usize, copies_stacks: bool) -> u64 {
    let (all, least, most) = if copies_stacks {
        (256 << 20, 1 << 20, 16 << 20)
    } else {
        (128 << 20, 512 << 10, 2 << 20)
    };
    1 << (all / cpus.max(1) as u64).clamp(least, most).ilog2()
}

/// What events get unless the command line says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    pub frequency: u64,
    /// The bytes of the user's stack that a sample copies; 0 to follow only frame pointers.
    pub stack_copy: u32,
}

impl Default for Budget {
    fn default() -> Self {
        Self { frequency: FREQUENCY_WITHOUT_COPIES, stack_copy: 0 }
    }
}

impl Budget {
    /// `ring` is the size of the rings that the user was allowed.
    pub fn new(options: &Options, cpus: usize, ring: u64, warnings: &mut Warnings) -> Self {
        let budget = Self::for_samples(options, cpus, ring, warnings);
        let most = if options.off_cpu { FREQUENCY_WITH_WAITS } else { u64::MAX };
        Self { frequency: budget.frequency.min(most), ..budget }
    }

    fn for_samples(options: &Options, cpus: usize, ring: u64, warnings: &mut Warnings) -> Self {
        if !options.copies_stacks() {
            return Self::default();
        }
        let with_stacks = || options.requests.iter().filter(|request| request.has_call_chains());
        // `rate` is the samples in a second of a busy CPU.
        let fits = |rate: u64, copy: u32| {
            rate.saturating_mul(u64::from(copy) * RING_MILLISECONDS) <= ring * 1000
        };
        let mut stack_copy = options.stack_size.unwrap_or(COPY);
        // A rate that the user chose is no reason to lower that of the other events.
        let unchosen = with_stacks().filter(|request| request.toggles.period.is_none()).count();
        let is_affordable = |&frequency: &u64| {
            let rate = frequency * unchosen as u64;
            rate * cpus as u64 <= MOST_SAMPLES_A_SECOND
                && (frequency <= LEAST_FREQUENCY_FOR_RING || fits(rate, stack_copy))
        };
        let least = FREQUENCIES[FREQUENCIES.len() - 1];
        let frequency = FREQUENCIES.into_iter().find(is_affordable).unwrap_or(least);
        if options.unwind == Unwind::Dwarf || options.stack_size.is_some() {
            return Self { frequency, stack_copy };
        }
        let own = |request| rate_of_period(request).or(options.frequency).unwrap_or(frequency);
        let rate = with_stacks().map(own).fold(0, u64::saturating_add);
        while stack_copy > LEAST_COPY && !fits(rate, stack_copy) {
            stack_copy /= 2;
        }
        if rate > MOST_ASKED_OF_A_CPU || rate * cpus as u64 > MOST_ASKED || !fits(rate, stack_copy)
        {
            warnings.add(
                "following only frame pointers, as copies of stacks could overflow the buffers at \
                 this rate; sample less often, or give --unwind dwarf",
            );
            return Self::default();
        }
        Self { frequency, stack_copy }
    }
}

/// About the samples that `-n` gives in a second of a CPU that has many of these events.
fn rate_of_period(request: &Request) -> Option<u64> {
    let period = request.toggles.period?;
    if let Some(tick) = events::tick(&request.spec).filter(|_| period < SHORTEST_TIMER) {
        return Some(1_000_000_000 / (period * tick));
    }
    let common = request.spec.common();
    let events = match common.map(|event| event.name) {
        Some("cpu-clock" | "task-clock") => 1_000_000_000,
        None if events::tick(&request.spec).is_some() => 1_000_000_000,
        Some("cycles" | "instructions") => 4_000_000_000,
        _ if common.is_some_and(|event| event.is_software()) => 500_000,
        _ => 500_000_000,
    };
    Some(events / period)
}

#[cfg(all(test, any(target_arch = "x86_64", target_arch = "aarch64")))]
mod tests {
    use super::*;

    fn budget(line: &str, cpus: usize, ring: u64) -> (u64, u32) {
        let options = crate::cli::parse(line.split(' ').map(Into::into)).unwrap();
        let budget = Budget::new(&options, cpus, ring, &mut Warnings::default());
        (budget.frequency, budget.stack_copy >> 10)
    }

    #[test]
    fn the_rate_falls_as_cpus_grow() {
        let found = [2, 16, 64, 256].map(|cpus| budget("--all", cpus, ring_size(cpus, true)));
        assert_eq!(found, [(1999, 32), (1999, 32), (997, 32), (251, 32)]);
        assert_eq!(budget("--unwind dwarf -S cycles -n 7 -S faults", 2, 16 << 20), (1999, 32));
        assert_eq!(budget("--unwind fp --all", 256, 512 << 10), (3997, 0));
        assert_eq!(budget("--off-cpu --all", 2, 16 << 20), (499, 32));
    }

    #[test]
    fn a_small_ring_lowers_the_rate_before_the_copy() {
        assert_eq!(budget("--all", 2, 1 << 20), (997, 32));
        assert_eq!(budget("--all", 2, 256 << 10), (499, 16));
        assert_eq!(budget("--freq 4000 --all", 2, 1 << 20).1, 8);
        assert_eq!(budget("--freq 4000 --stack-size 48k --all", 2, 1 << 20).1, 48);
    }

    #[test]
    fn a_rate_that_would_lose_samples_copies_no_stacks_unless_told_to() {
        for (line, copy) in [
            ("-n 1 -S page-faults", 0),
            ("-n 100 -S page-faults", 32),
            ("-n 65536 -S cycles", 0),
            ("-n 1000000 -S cycles", 32),
            ("-n 1 -S CLOCK.HARD", 32),
            ("--freq 20000 -S cycles", 16),
            ("--unwind dwarf -n 1 -S page-faults", 32),
        ] {
            assert_eq!(budget(line, 2, 16 << 20).1, copy, "{line}");
        }
    }
}
