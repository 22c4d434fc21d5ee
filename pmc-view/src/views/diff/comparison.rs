//! All runs as one profile, and how anything in it has changed between the sides.

use std::ops::AddAssign;

use pmc_profile::{Group, GroupId, Measure, Profile, Row, Table, Task, Unit};

use super::builds::Names;
use super::noise::{Noise, TOTAL_RISK, Tally};
use super::runs::Run;
use super::scale::Scale;
use crate::options::By;

/// The parts into which the whole width of a picture is divided.
const PARTS: f64 = 1e12;

/// What some code has in one run.
#[derive(Clone, Copy, Default)]
pub struct Part {
    /// The same for every run: the mean of the sides, in parts of the mean of their totals.
    size: u64,
    amount: f64,
    /// The sum of the squares of its samples' amounts.
    squares: f64,
}

impl Part {
    pub fn divided_by(self, divisor: f64) -> Self {
        Self { amount: self.amount / divisor, squares: self.squares / divisor.powi(2), ..self }
    }
}

impl AddAssign for Part {
    fn add_assign(&mut self, other: Self) {
        self.size += other.size;
        self.amount += other.amount;
        self.squares += other.squares;
    }
}

impl Measure for Part {
    fn size(self) -> u64 {
        self.size
    }
}

/// What some code has in all runs.
#[derive(Clone, Copy, Default)]
pub struct Sides {
    /// The amounts or shares that are compared.
    tallies: [Tally; 2],
    /// The mean amount in a run, divided by nothing.
    pub amounts: [f64; 2],
}

impl Sides {
    pub fn values(&self) -> [f64; 2] {
        self.tallies.map(|side| side.mean)
    }

    pub fn difference(&self) -> f64 {
        self.tallies[1].mean - self.tallies[0].mean
    }

    /// The change in percent of itself.
    pub fn growth(&self) -> Option<f64> {
        let [before, _] = self.values();
        (before > 0.0).then(|| 100.0 * self.difference() / before)
    }

    /// The mean of its values.
    pub fn size(&self) -> f64 {
        self.tallies[0].mean.midpoint(self.tallies[1].mean)
    }
}

/// How a run is counted.
pub struct Counting {
    pub unit: Unit,
    pub divisor: f64,
}

/// A run, with its busy and its idle samples in all.
pub struct Counted {
    pub run: Run,
    pub unit: Unit,
    divisor: f64,
    whole: Part,
    idle: f64,
}

impl Counted {
    pub fn value(&self, part: Part) -> f64 {
        part.amount / self.divisor
    }

    fn part(unit: Unit, row: &Row) -> Part {
        let (amount, squares) = match unit {
            Unit::Samples => (row.samples as f64, row.samples as f64),
            _ => (row.weight as f64, row.squares as f64),
        };
        Part { size: 0, amount, squares }
    }
}

pub struct Comparison {
    pub profile: Profile,
    pub scale: Scale,
    pub runs: Vec<Counted>,
    pub total: Sides,
    run_of: Table<GroupId, usize>,
    /// The number of runs on each side.
    pub counts: [usize; 2],
}

impl Comparison {
    pub fn new(runs: Vec<(Run, Counting)>, profiles: Vec<Profile>, scale: Scale, by: &By) -> Self {
        let counts = [0, 1].map(|side| runs.iter().filter(|own| own.0.side == side).count());
        let count = |((run, Counting { unit, divisor }), profile): ((Run, _), &Profile)| {
            let [mut whole, mut idle] = [Part::default(); 2];
            for row in profile.rows() {
                *(if row.is_idle { &mut idle } else { &mut whole }) += Counted::part(unit, row);
            }
            let divisor = if scale == Scale::Shares { whole.amount.max(1.0) } else { divisor };
            Counted { run, unit, divisor, whole, idle: idle.amount }
        };
        let runs: Vec<_> = runs.into_iter().zip(&profiles).map(count).collect();
        let profile = join(profiles, by);
        let run_of = profile.groups().map(|group| group.event.parse().unwrap_or(0));
        let mut own = Self { profile, scale, runs, total: Sides::default(), run_of, counts };
        let mut total = Sides::default();
        (0..own.runs.len()).for_each(|run| own.add(&mut total, run, own.runs[run].whole));
        own.total = total;
        own
    }

    /// What a row adds to the parts of one run. An idle one adds nothing.
    pub fn measure(&self, run: usize, row: &Row) -> Part {
        let (owner, counted) = (self.run_of[row.group], &self.runs[self.run_of[row.group]]);
        if row.is_idle {
            return Part::default();
        }
        let part = Counted::part(counted.unit, row);
        let value = part.amount / counted.divisor / self.counts[counted.run.side] as f64;
        let size = (value / self.total.size() / 2.0 * PARTS).ceil() as u64;
        Part { size, ..if owner == run { part } else { Part::default() } }
    }

    /// Each run must be added once, also where it has nothing.
    pub fn add(&self, sides: &mut Sides, run: usize, part: Part) {
        let Counted { run: Run { side, .. }, divisor, whole, .. } = self.runs[run];
        let value = part.amount / divisor;
        let squares = match self.scale {
            Scale::Shares => {
                part.squares * (1.0 - value).powi(2)
                    + (whole.squares - part.squares) * value.powi(2)
            }
            _ => part.squares,
        };
        let grain = self.typical_sample(run) / divisor;
        sides.tallies[side].add(value, squares / divisor.powi(2), grain);
        sides.amounts[side] += part.amount / self.counts[side] as f64;
    }

    /// The amount of the sample that a random part of a run belongs to. An empty run borrows one.
    fn typical_sample(&self, run: usize) -> f64 {
        let mut runs = [&self.runs[run]].into_iter().chain(&self.runs);
        let sampled = runs.find(|own| own.whole.amount > 0.0);
        sampled.map_or(1.0, |own| own.whole.squares / own.whole.amount)
    }

    pub fn noise(&self, sides: &Sides) -> Noise {
        Noise::new(&sides.tallies, self.scale == Scale::Shares)
    }

    pub fn is_noise(&self, sides: &Sides, risk: f64) -> bool {
        self.noise(sides).explains(sides.difference().abs(), risk)
    }

    /// A change in percentage points of the total before, or failing that after.
    pub fn points(&self, sides: &Sides) -> f64 {
        let whole = self.total.values().into_iter().find(|&total| total > 0.0);
        whole.map_or(0.0, |whole| 100.0 * sides.difference() / whole)
    }

    /// The least and the greatest growth of the total that the noise allows, in percent.
    pub fn interval(&self) -> Option<[f64; 2]> {
        let margin = 100.0 * self.noise(&self.total).margin(TOTAL_RISK) / self.total.values()[0];
        let growth = self.total.growth()?;
        Some([(growth - margin).max(-100.0), growth + margin])
    }

    pub fn runs_of(&self, side: usize) -> impl Iterator<Item = &Counted> + Clone {
        self.runs.iter().filter(move |own| own.run.side == side)
    }

    /// The unit of a side's amounts.
    pub fn unit(&self, side: usize) -> Unit {
        self.runs_of(side).next().map_or(Unit::Samples, |own| own.unit)
    }

    /// The share of a side in which its CPUs had nothing to do.
    pub fn idle_share(&self, side: usize) -> f64 {
        let idle: f64 = self.runs_of(side).map(|own| own.idle).sum();
        idle / (idle + self.runs_of(side).map(|own| own.whole.amount).sum::<f64>()).max(1.0)
    }
}

/// One profile in which a run's number stands in place of its event.
fn join(profiles: Vec<Profile>, by: &By) -> Profile {
    let names = Names::new(&profiles);
    let parts = profiles.into_iter().enumerate().map(|(run, profile)| {
        // Ids mean nothing in another run.
        let nameless = |task: &Option<Task>| task.clone().map(|task| Task { id: 0, ..task });
        profile.by_names(|frame| names.of(frame), *by == By::Image).regrouped(|group| {
            let (process, thread) = (nameless(&group.process), nameless(&group.thread));
            Some(Group { event: run.to_string().into(), process, thread, ..group.clone() })
        })
    });
    parts.collect()
}
