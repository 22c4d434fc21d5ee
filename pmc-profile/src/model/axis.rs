//! Time, cut into columns.

use std::ops::RangeInclusive;

/// Columns of equal length, in seconds on the inputs' clock.
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    /// Where the first begins.
    pub start: f64,
    /// The length of each.
    pub step: f64,
    /// Their number.
    pub columns: usize,
}

impl Axis {
    /// The columns of that length that cover `seconds`.
    pub fn with_step(seconds: &RangeInclusive<f64>, step: f64) -> Self {
        let start = (seconds.start() / step + 1e-6).floor() * step;
        let columns = (((seconds.end() - start) / step) as usize).saturating_add(1);
        Self { start, step, columns }
    }

    /// At most `most` columns that cover `seconds`, with a round number as their length.
    pub fn fitting(seconds: &RangeInclusive<f64>, most: usize) -> Self {
        let powers = (-6..30).map(|power| 10f64.powi(power));
        let steps = powers.flat_map(|power| [power, 2.0 * power, 5.0 * power]);
        let mut axes = steps.map(|step| Self::with_step(seconds, step));
        axes.find(|axis| axis.columns <= most).unwrap_or(Self { start: 0.0, step: 1.0, columns: 1 })
    }

    /// The column that holds `seconds`, or else the nearest.
    #[inline]
    pub fn column(&self, seconds: f64) -> usize {
        (((seconds - self.start) / self.step + 1e-9) as usize).min(self.columns - 1)
    }

    /// Where a column begins.
    pub fn seconds(&self, column: usize) -> f64 {
        self.start + column as f64 * self.step
    }

    /// The same, with as many digits as the step has.
    pub fn label(&self, column: usize) -> String {
        let is_enough = |&digits: &i32| (self.step * 10f64.powi(digits) + 1e-6).fract() < 1e-5;
        let digits = (0..9).find(is_enough).unwrap_or(9) as usize;
        format!("{:.digits$}", self.seconds(column))
    }
}
