//! How short waits are thinned, wherever that runs: here, in eBPF or in D.
//!
//! Each stack that is kept adds to a debt, which time pays off. Beyond a burst, the debt sets a
//! threshold, and every wait that is at least so long is kept. Shorter ones use up their thread's
//! credit. The one that exhausts it is kept, and buys about a threshold's worth more, which is its
//! weight. So a wait is chosen in proportion to its length, and each thread's total stays right.

use std::hash::BuildHasher;

/// No wait of so many nanoseconds is ever thinned out.
pub const LONG: u64 = 100_000_000;
/// So many stacks are kept at once before any is thinned out.
pub const BURST: u64 = 128;
/// The threshold is the debt beyond the burst, shifted by so many bits.
pub const DEBT_SHIFT: u32 = 4;
/// It is at most a thread's age shifted by so many, as a total may be off by one threshold.
pub const AGE_SHIFT: u32 = 7;
/// But age lowers it by no more than so many bits, lest many young threads swamp the log.
pub const YOUTH_SHIFT: u32 = 3;

/// The debt for one stack, in nanoseconds, beside samples at this frequency.
pub fn cost(frequency: u64) -> u64 {
    4_000_000_000 / frequency.clamp(50, 2000)
}

/// The debt at which the threshold is [`LONG`].
pub fn most_debt(cost: u64) -> u64 {
    BURST * cost + (LONG << DEBT_SHIFT)
}

/// Thins the waits of one CPU.
#[derive(Debug, Default)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "there DTrace thins them"))]
pub struct Thinner {
    paid_until: u64,
    random: foldhash::quality::FixedState,
}

#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "there DTrace thins them"))]
impl Thinner {
    /// The weight of a wait that ends `now`, or 0. `credit` is its thread's, and starts as 0.
    pub fn weigh(
        &mut self,
        cost: u64,
        now: u64,
        (length, age): (u64, u64),
        credit: &mut u64,
    ) -> u64 {
        let threshold = self.paid_until.saturating_sub(now + BURST * cost) >> DEBT_SHIFT;
        let threshold = threshold.min((age >> AGE_SHIFT).max(threshold >> YOUTH_SHIFT));
        let mut weight = length;
        if length < threshold {
            let random = self.random.hash_one(now);
            if *credit == 0 {
                // Over the mean weight, so that a thread with one wait is not overcounted.
                *credit = 1 + random % (threshold + threshold / 8);
            }
            // An even step could keep pace with a program's own rhythm.
            weight =
                if *credit > length { 0 } else { threshold + (random >> 32) % (threshold / 4 + 1) };
            *credit = *credit + weight - length;
        }
        if weight > 0 {
            self.paid_until = (self.paid_until.max(now) + cost).min(now + most_debt(cost));
        }
        weight
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_that_wait_once_have_their_total() {
        let (mut thinner, cost, length) = (Thinner::default(), cost(1999), 20_000);
        let weigh = |round| thinner.weigh(cost, round * length, (length, length), &mut 0);
        let total: u64 = (1..=2_000_000).map(weigh).sum();
        assert!(total.abs_diff(2_000_000 * length) < total / 50, "{total}");
    }

    #[test]
    fn totals_survive_a_storm_and_long_waits_are_exact() {
        let (mut thinner, mut credit, cost) = (Thinner::default(), 0, cost(1999));
        let lengths = [3_000, 40_000, 7_000];
        let (mut now, mut kept, mut sums) = (0, 0, [0; 3]);
        for round in 0..200_000 {
            for (sum, length) in sums.iter_mut().zip(lengths) {
                now += length;
                let weight = thinner.weigh(cost, now, (length, now), &mut credit);
                *sum += weight;
                kept += u64::from(weight > 0);
            }
            if round % 50_000 == 0 {
                assert_eq!(thinner.weigh(cost, now, (LONG, now), &mut credit), LONG);
            }
        }
        assert!(kept < now / cost + 2 * BURST, "{kept}");
        assert!(sums.iter().sum::<u64>().abs_diff(now) < now / 1000);
        for (sum, length) in sums.into_iter().zip(lengths) {
            assert!(sum.abs_diff(200_000 * length) < now / 50, "{sums:?}");
        }
    }
}
