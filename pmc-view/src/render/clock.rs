//! Times as the clock showed them, in the user's time zone.

use std::ops::RangeInclusive;
use std::time::Duration;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, Zoned};
use pmc_profile::Axis;

const DAY: f64 = 86_400.0;
const STEPS: [u32; 17] =
    [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200];

pub struct Clock {
    /// Where the inputs' seconds begin.
    origin: Zoned,
}

impl Clock {
    /// `origin` is a Unix time.
    pub fn new(origin: Duration) -> Option<Self> {
        Some(Self {
            origin: Timestamp::UNIX_EPOCH.checked_add(origin).ok()?.to_zoned(TimeZone::system()),
        })
    }

    /// To the nearest millisecond.
    fn at(&self, seconds: f64) -> Zoned {
        let since = SignedDuration::try_from_secs_f64(seconds).unwrap_or(SignedDuration::MAX);
        let exact = self.origin.saturating_add(since);
        exact.round(jiff::Unit::Millisecond).unwrap_or(exact)
    }

    /// Such as `2026-12-31 10:17:00 CET`.
    pub fn in_full(&self, seconds: f64) -> String {
        self.at(seconds).strftime("%F %T %Z").to_string()
    }

    /// As RFC 3339 has it.
    pub fn stamp(&self, seconds: f64) -> String {
        self.at(seconds).strftime("%FT%T%.f%:z").to_string()
    }

    /// As `--time` takes it.
    pub fn moment(&self, seconds: f64) -> String {
        let at = self.at(seconds);
        let is_round = at.second() == 0 && at.millisecond() == 0;
        let is_repeated = at.time_zone().to_ambiguous_zoned(at.datetime()).is_ambiguous();
        let form =
            [if is_round { "%FT%H:%M" } else { "%FT%T%.f" }, if is_repeated { "%:z" } else { "" }];
        at.strftime(&form.concat()).to_string()
    }

    /// The same for a range, whose end needs no date if it is near.
    pub fn range(&self, from: f64, to: f64) -> String {
        let end = self.moment(to);
        let time = end
            .split_once('T')
            .filter(|(_, time)| to - from < DAY / 2.0 && !time.contains(['+', '-']));
        format!("{}..{}", self.moment(from), time.map_or(&*end, |(_, time)| time))
    }

    /// Where a column begins, in at most nine letters.
    pub fn label(&self, axis: &Axis, column: usize) -> String {
        let form = match axis.step {
            DAY.. => "%b %d",
            step if step * axis.columns as f64 > 1.5 * DAY => "%a %H:%M",
            step if step % 60.0 == 0.0 => "%H:%M",
            0.1.. => "%T",
            _ => "%M:%S%.3f",
        };
        self.at(axis.seconds(column)).strftime(form).to_string()
    }

    /// Columns that begin at round times.
    pub fn axis_with_step(&self, seconds: &RangeInclusive<f64>, step: f64) -> Axis {
        let local = self.at(*seconds.start()).offset().to_datetime(self.origin.timestamp());
        let shift = local.time().duration_since(jiff::civil::Time::midnight()).as_secs_f64();
        let axis = Axis::with_step(&(seconds.start() + shift..=seconds.end() + shift), step);
        Axis { start: axis.start - shift, ..axis }
    }

    /// At most `most` of them.
    pub fn axis_fitting(&self, seconds: &RangeInclusive<f64>, most: usize) -> Axis {
        let days = (0..24).map(|power| DAY * f64::from(1 << power));
        let steps =
            [0.01, 0.02, 0.05, 0.1, 0.2, 0.5].into_iter().chain(STEPS.map(f64::from)).chain(days);
        let mut axes = steps.map(|step| self.axis_with_step(seconds, step));
        axes.find(|axis| axis.columns <= most).unwrap_or_else(|| Axis::fitting(seconds, most))
    }
}
