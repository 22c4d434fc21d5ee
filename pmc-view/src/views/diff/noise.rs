//! Whether a difference between two sets of runs is more than chance.

use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

/// How often chance may make the total seem to have changed, and how often any of the rows.
pub const TOTAL_RISK: f64 = 0.003;
pub const ROWS_RISK: f64 = 0.005;

/// One quantity over the runs of one side.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    runs: f64,
    pub mean: f64,
    /// The sum of the squares of their distances from the mean.
    scatter: f64,
    /// The sum of the variances that their own samples suggest.
    sampling: f64,
    /// The sum of what a typical sample adds in each.
    grain: f64,
}

impl Tally {
    pub fn add(&mut self, value: f64, variance: f64, grain: f64) {
        let distance = value - self.mean;
        self.runs += 1.0;
        self.mean += distance / self.runs;
        self.scatter += distance * (value - self.mean);
        self.sampling += variance;
        self.grain += grain;
    }
}

/// The standard errors of the difference between two means.
pub struct Noise {
    sampling: f64,
    /// With its degrees of freedom, if a side has several runs.
    of_runs: Option<(f64, f64)>,
}

impl Noise {
    /// `are_shares` says that the values are parts of 1.
    pub fn new(sides: &[Tally; 2], are_shares: bool) -> Self {
        let sum = |of: &dyn Fn(&Tally) -> f64| sides.iter().map(of).sum::<f64>();
        let precision = |side: &Tally| side.runs * side.runs / side.grain;
        let pooled = sum(&|side| side.mean * precision(side)) / sum(&precision);
        let spread = if are_shares { pooled * (1.0 - pooled) } else { pooled };
        // A side with few samples or none does not show how many it might have had.
        let sampling = sum(&|side| side.sampling.max(spread * side.grain) / side.runs.powi(2));
        let freedom = sum(&|side| side.runs - 1.0);
        let of_runs = sum(&|side| side.scatter) / freedom * sum(&|side| 1.0 / side.runs);
        Self {
            sampling: sampling.sqrt(),
            of_runs: (freedom > 0.0).then(|| (of_runs.sqrt(), freedom)),
        }
    }

    fn of_runs(&self) -> Option<(f64, StudentsT)> {
        let (error, freedom) = self.of_runs?;
        Some((error, StudentsT::new(0.0, 1.0, freedom).ok()?))
    }

    /// Whether chance would give such a difference at least as often as `risk`.
    pub fn explains(&self, difference: f64, risk: f64) -> bool {
        let errors = difference / self.sampling;
        if errors.is_nan() || difference <= 0.0 || 2.0 * Normal::standard().sf(errors) >= risk {
            return true;
        }
        self.of_runs().is_some_and(|(error, spread)| 2.0 * spread.sf(difference / error) >= risk)
    }

    /// The greatest difference that it explains.
    pub fn margin(&self, risk: f64) -> f64 {
        let level = 1.0 - risk / 2.0;
        let of_runs =
            self.of_runs().map_or(0.0, |(error, spread)| error * spread.inverse_cdf(level));
        of_runs.max(self.sampling * Normal::standard().inverse_cdf(level))
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::SmallRng;
    use rand_distr::{Distribution, LogNormal, Poisson};

    use super::*;

    const ROWS: usize = 100;
    const COMPARISONS: usize = 2000;

    /// Runs of a program whose functions' times fall as 1, 1/2, 1/3 and so on.
    #[derive(Clone, Copy)]
    struct Setting {
        runs: usize,
        /// What a sample stands for on each side, in a run of about 5,000.
        periods: [f64; 2],
        /// How much a whole run varies, and each function besides.
        spread: f64,
        /// Whether some samples stand for ten times as much as others.
        is_weighted: bool,
    }

    /// Whether the total or any row seems to have changed, and whether the first row does.
    fn compare(setting: Setting, growth: f64, random: &mut SmallRng) -> [bool; 2] {
        let (mut rows, mut total) = ([[Tally::default(); 2]; ROWS], [Tally::default(); 2]);
        let luck = LogNormal::new(0.0, setting.spread).unwrap();
        for side in (0..2 * setting.runs).map(|run| run % 2) {
            let speed = luck.sample(random);
            let parts: [[f64; 2]; ROWS] = std::array::from_fn(|row| {
                let work = if (row, side) == (0, 1) { growth } else { 1.0 };
                let time = 1000.0 / (row + 1) as f64 * work * speed * luck.sample(random);
                let weight = setting.periods[side]
                    * if setting.is_weighted && row % 3 == 1 { 10.0 } else { 1.0 };
                let samples = Poisson::new(time / weight).unwrap().sample(random);
                [samples * weight, samples * weight * weight]
            });
            let [sum, squares] = [0, 1].map(|at| parts.iter().map(|part| part[at]).sum::<f64>());
            total[side].add(sum, squares, squares / sum);
            for (row, [amount, own_squares]) in rows.iter_mut().zip(parts) {
                row[side].add(amount, own_squares, squares / sum);
            }
        }
        let size = |sides: &[Tally; 2]| sides[0].mean + sides[1].mean;
        let is_real = |sides: &[Tally; 2], risk| {
            !Noise::new(sides, false).explains((sides[1].mean - sides[0].mean).abs(), risk)
        };
        let is_row_real = |row: &[Tally; 2]| is_real(row, ROWS_RISK * size(row) / size(&total));
        [is_real(&total, TOTAL_RISK) || rows.iter().any(is_row_real), is_row_real(&rows[0])]
    }

    #[test]
    fn an_unchanged_program_raises_an_alarm_in_under_one_comparison_in_a_hundred() {
        let plain = Setting { runs: 1, periods: [1.0; 2], spread: 0.0, is_weighted: false };
        let random = &mut SmallRng::seed_from_u64(1);
        for (index, setting) in [
            plain,
            Setting { periods: [1.0, 4.0], is_weighted: true, ..plain },
            Setting { runs: 2, spread: 0.1, ..plain },
            Setting { runs: 5, spread: 0.1, ..plain },
        ]
        .into_iter()
        .enumerate()
        {
            let alarms = (0..COMPARISONS).filter(|_| compare(setting, 1.0, random)[0]).count();
            assert!(alarms < COMPARISONS / 100, "{alarms} in setting {index}");
        }
    }

    #[test]
    fn a_tenth_more_work_is_found_in_quiet_runs() {
        let setting = Setting { runs: 5, periods: [0.2; 2], spread: 0.005, is_weighted: false };
        let random = &mut SmallRng::seed_from_u64(2);
        let found = (0..100).filter(|_| compare(setting, 1.1, random)[1]).count();
        assert!(found >= 95, "{found}");
    }
}
