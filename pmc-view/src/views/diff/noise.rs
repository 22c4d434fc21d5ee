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
