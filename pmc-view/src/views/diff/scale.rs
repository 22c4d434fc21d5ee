//! What is compared: shares, or amounts and what they are divided by.

use pmc_output::text::number;
use pmc_profile::Unit;

/// The value of `--per`.
#[derive(Clone, Debug, PartialEq)]
pub enum Per {
    Second,
    /// One for all runs, one for each side, or one for each run.
    Counts(Vec<f64>),
}

impl Per {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        if ["s", "second", "seconds"].contains(&text) {
            return Ok(Self::Second);
        }
        let count = |text: &str| text.trim().parse().ok().filter(|own| (1e-9..1e19).contains(own));
        let counts = text.split(',').map(count).collect::<Option<_>>();
        counts.map(Self::Counts).ok_or("give `second`, or counts of work such as 1e6 or 950000,1e6")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scale {
    Shares,
    Amounts,
    PerSecond,
    PerWork,
}

impl Scale {
    pub fn name(self) -> &'static str {
        ["shares", "amounts", "per_second", "per_work"][self as usize]
    }

    /// What follows an amount.
    pub fn words(self) -> &'static str {
        ["", "", " a second", " for each unit of work"][self as usize]
    }
}

/// An amount that may have a fraction, as a mean or a quotient has.
pub fn fraction(amount: f64, unit: Unit) -> String {
    if amount >= 100.0 || amount.fract() == 0.0 || unit == Unit::Millionths {
        return number(amount.round() as u64, unit);
    }
    let decimals = (2.0 - amount.log10().floor()).min(12.0) as usize;
    format!("{amount:.decimals$}{}", if unit == Unit::Nanoseconds { " ns" } else { "" })
}

pub fn signed(amount: f64, unit: Unit) -> String {
    format!("{}{}", if amount < 0.0 { '-' } else { '+' }, fraction(amount.abs(), unit))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quotient_keeps_three_digits() {
        assert_eq!(fraction(0.012_345, Unit::Events), "0.0123");
        assert_eq!(signed(-12.34, Unit::Nanoseconds), "-12.3 ns");
        assert_eq!(signed(1234.5, Unit::Nanoseconds), "+1.24 µs");
    }
}
