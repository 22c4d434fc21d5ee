//! Ranges of time as the user gives them: in seconds, or by the clock.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, Zoned};

use super::values;

const FORMS: &str = "give seconds from the log's start, such as 1.5..4, 10.. or ..2; or clock \
                     times, such as 10:17..10:30 or 2026-12-30T23:50..00:10";

#[derive(Clone, Copy, Debug)]
pub enum Moment {
    Daily(Time),
    Dated(DateTime),
    /// With its offset from UTC.
    Exact(Timestamp),
}

#[derive(Clone, Debug)]
pub enum Times {
    Seconds(Range<f64>),
    /// With the text that gave them.
    Clock([Option<Moment>; 2], String),
}

impl Times {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let (from, to) = text.split_once("..").ok_or(FORMS)?;
        let bound = |text: &str, open| {
            if text.is_empty() { Some(open) } else { values::seconds(text).ok() }
        };
        if let Some((from, to)) = bound(from, 0.0).zip(bound(to, f64::INFINITY)) {
            return if from < to { Ok(Self::Seconds(from..to)) } else { Err(FORMS) };
        }
        let moment = |text: &str| match text.trim() {
            "" => Ok(None),
            text => Moment::parse(text).map(Some).ok_or(FORMS),
        };
        match [moment(from)?, moment(to)?] {
            [Some(Moment::Dated(from)), Some(Moment::Dated(to))] if from >= to => {
                Err("the range ends before it begins")
            }
            moments => Ok(Self::Clock(moments, text.into())),
        }
    }

    /// In seconds after the Unix time `origin`, for an input that ends `end` seconds after that.
    pub fn in_seconds(
        &self,
        origin: Option<Duration>,
        end: f64,
        zone: impl Fn() -> TimeZone,
    ) -> Option<Range<f64>> {
        let [from, to] = match self {
            Self::Seconds(range) => return Some(range.clone()),
            Self::Clock(moments, _) => *moments,
        };
        let origin = Timestamp::UNIX_EPOCH.checked_add(origin?).ok()?;
        let end =
            origin.checked_add(SignedDuration::try_from_secs_f64(end).ok()?).ok()?.to_zoned(zone());
        let dated_end = match to {
            Some(to @ (Moment::Dated(_) | Moment::Exact(_))) => to.latest(&end),
            _ => None,
        };
        let from = from
            .map(|from| from.latest(dated_end.as_ref().unwrap_or(&end)).ok_or(()))
            .transpose()
            .ok()?;
        let to = to.map(|to| {
            from.as_ref().map_or_else(|| to.latest(&end), |from| to.next(from)).ok_or(())
        });
        let seconds = |at: Zoned| at.timestamp().duration_since(origin).as_secs_f64();
        Some(from.clone().map_or(0.0, seconds)..to.transpose().ok()?.map_or(f64::INFINITY, seconds))
    }
}

impl Moment {
    fn parse(text: &str) -> Option<Self> {
        // The parsers of local times would drop an offset without a word.
        if text[text.find(':').unwrap_or(text.len())..].contains(['Z', 'z', '+', '-', '[']) {
            return text.parse().ok().map(Self::Exact);
        }
        match text.find(':') {
            Some(1) => format!("0{text}").parse().ok().map(Self::Daily),
            Some(2) => text.parse().ok().map(Self::Daily),
            _ => text.parse().ok().map(Self::Dated),
        }
    }

    /// In order, the times around `near` at which the clock shows it. When summer time ends, it
    /// does so twice in one night.
    fn around(self, near: &Zoned) -> Vec<Zoned> {
        let (zone, today) = (near.time_zone(), near.date());
        let local = match self {
            Self::Exact(at) => return vec![at.to_zoned(zone.clone())],
            Self::Dated(at) => vec![at],
            Self::Daily(time) => {
                let days = [today.yesterday().ok(), Some(today), today.tomorrow().ok()];
                days.into_iter().flatten().map(|day| day.to_datetime(time)).collect()
            }
        };
        let both = |at| {
            let at = zone.to_ambiguous_zoned(at);
            [at.clone().compatible(), at.later()]
        };
        local.into_iter().flat_map(both).flatten().collect()
    }

    /// The last time that the clock showed it, up to `end`.
    fn latest(self, end: &Zoned) -> Option<Zoned> {
        let all = self.around(end);
        all.iter().rfind(|at| *at <= end).or(all.first()).cloned()
    }

    /// The first time after `start`.
    fn next(self, start: &Zoned) -> Option<Zoned> {
        let all = self.around(start);
        all.iter().find(|at| *at > start).or(all.last()).cloned()
    }
}

impl fmt::Display for Times {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Seconds(Range { start, end }) if end.is_finite() => write!(f, "{start}..{end}"),
            Self::Seconds(range) => write!(f, "{}..", range.start),
            Self::Clock(_, text) => f.write_str(text),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clock_time_is_the_last_that_the_input_has_reached() {
        // From noon on 30 December to 10:20 on the next day, an hour east of Greenwich.
        let origin =
            "2026-12-30T11:00Z".parse::<Timestamp>().unwrap().as_duration().try_into().ok();
        let zone = || TimeZone::fixed(jiff::tz::offset(1));
        for (text, hours) in [
            ("10:00..10:30", 22.0..22.5),
            ("23:30..0:30", 11.5..12.5),
            ("13:00..", 1.0..f64::INFINITY),
            ("..3:00", 0.0..15.0),
            ("2026-12-30 12:30..13:00", 0.5..1.0),
            ("2026-12-31..2026-12-31T01:00:00", 12.0..13.0),
        ] {
            let found =
                Times::parse(text).unwrap().in_seconds(origin, 22.0 * 3600.0 + 1200.0, zone);
            assert_eq!(found, Some(hours.start * 3600.0..hours.end * 3600.0), "{text}");
        }
        // That night the clock goes back from 03:00 to 02:00.
        let zone = || TimeZone::posix("AAA0BBB,J1/0,J365/3").unwrap();
        for (text, hours) in
            [("2:15..2:45", 15.25..15.75), ("2026-12-31T02:30+01:00..2:00", 14.5..15.0)]
        {
            let found = Times::parse(text).unwrap().in_seconds(origin, 20.0 * 3600.0, zone);
            assert_eq!(found, Some(hours.start * 3600.0..hours.end * 3600.0), "{text}");
        }
        for text in ["10:00Z..11:00", "25:00..", "5..10:00", "2026-12-31..2026-12-30"] {
            assert!(Times::parse(text).is_err(), "{text}");
        }
    }
}
