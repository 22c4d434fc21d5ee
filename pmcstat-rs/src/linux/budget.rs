//! Shares memory and the recorder's time among the CPUs: the size of their rings, how often they
//! sample, and how much of a stack each sample copies.

use crate::cli::{Options, Unwind};

/// Not round numbers, so that sampling does not keep step with the target's own timers.
const FREQUENCIES: [u64; 7] = [3997, 1999, 997, 499, 251, 127, 61];
/// One thread unwinds them all, and this many take about a quarter of its time.
const MOST_SAMPLES_A_SECOND: u64 = 64_500;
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

impl Budget {
    /// `ring` is the size of the rings that the user was allowed.
    pub fn new(options: &Options, cpus: usize, ring: u64) -> Self {
        if !options.copies_stacks() {
            return Self { frequency: FREQUENCIES[0], stack_copy: 0 };
        }
        let events = options.requests.iter().filter(|request| request.has_call_chains()).count();
        let fits = |frequency: u64, copy: u32| {
            events as u64 * frequency * u64::from(copy) * RING_MILLISECONDS <= ring * 1000
        };
        let mut stack_copy = options.stack_size.unwrap_or(COPY);
        let is_affordable = |&frequency: &u64| {
            frequency * (cpus * events) as u64 <= MOST_SAMPLES_A_SECOND
                && (frequency <= LEAST_FREQUENCY_FOR_RING || fits(frequency, stack_copy))
        };
        let least = FREQUENCIES[FREQUENCIES.len() - 1];
        let frequency = FREQUENCIES.into_iter().find(is_affordable).unwrap_or(least);
        while options.stack_size.is_none()
            && options.unwind != Unwind::Dwarf
            && stack_copy > LEAST_COPY
            && !fits(options.frequency.unwrap_or(frequency), stack_copy)
        {
            stack_copy /= 2;
        }
        Self { frequency, stack_copy }
    }
}

#[cfg(all(test, any(target_arch = "x86_64", target_arch = "aarch64")))]
mod tests {
    use super::*;

    fn budget(line: &str, cpus: usize, ring: u64) -> (u64, u32) {
        let options = crate::cli::parse(line.split(' ').map(Into::into)).unwrap();
        let budget = Budget::new(&options, cpus, ring);
        (budget.frequency, budget.stack_copy >> 10)
    }

    #[test]
    fn the_rate_falls_as_cpus_grow() {
        let found = [2, 16, 64, 256].map(|cpus| budget("--all", cpus, ring_size(cpus, true)));
        assert_eq!(found, [(3997, 32), (3997, 32), (997, 32), (251, 32)]);
        assert_eq!(budget("--unwind fp --all", 256, 512 << 10), (3997, 0));
    }

    #[test]
    fn a_small_ring_lowers_the_rate_before_the_copy() {
        assert_eq!(budget("--all", 2, 1 << 20), (997, 32));
        assert_eq!(budget("--all", 2, 256 << 10), (499, 16));
        assert_eq!(budget("--freq 4000 --all", 2, 1 << 20).1, 8);
        assert_eq!(budget("--freq 4000 --stack-size 48k --all", 2, 1 << 20).1, 48);
    }
}
