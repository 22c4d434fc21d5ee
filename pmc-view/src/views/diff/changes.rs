//! The rows of a comparison, each with the verdict on its change.

use pmc_profile::{Cost, Function, Profile, Row, StackId};

use super::comparison::{Comparison, Part, Sides};
use super::noise::ROWS_RISK;
use super::scale::Scale;
use super::speeds;
use crate::options::By;
use crate::render::lines::{Key, Lines};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Real,
    Noise,
    /// Stacks that lack their outer frames may hide what one side seems to lack.
    Cut,
    /// It is real against the other rows, though whole runs vary by more.
    Relative,
}

impl Verdict {
    pub fn is_real(self) -> bool {
        matches!(self, Self::Real | Self::Relative)
    }
}

pub struct Change<'a> {
    pub key: Key<'a>,
    pub cost: Cost<Sides>,
    /// One of those two.
    pub compared: Sides,
    /// The same, or for [`Verdict::Relative`] what it would be if all runs had one speed.
    pub judged: Sides,
    pub verdict: Verdict,
}

/// The risk that each may take. A large one gets more, as it matters more and is one of few.
pub fn share_risk(all: &mut dyn Iterator<Item = Sides>) -> impl Fn(&Sides) -> f64 + use<> {
    let sum: f64 = all.map(|own| own.size()).sum();
    move |own| ROWS_RISK * own.size() / sum
}

/// The greatest real change comes first. `of_totals` includes callees.
pub fn find<'a>(comparison: &'a Comparison, by: &By, of_totals: bool) -> Vec<Change<'a>> {
    let lines = Lines::new(&comparison.profile, by);
    let parts = measure(comparison, &lines, |_| true);
    let costs = tally(comparison, &parts, None);
    let compared = |cost: &Cost<Sides>| if of_totals { cost.total } else { cost.own };
    let slowness = slowness(comparison, &parts);
    let levelled = slowness.as_ref().map(|own| tally(comparison, &parts, Some(own)));
    let fastest = slowness.iter().flatten().copied().fold(1.0, f64::min);
    let (shared, tests) =
        (share_risk(&mut costs.iter().map(compared)), levelled.iter().count() + 1);
    let hidden = (of_totals && by.is_of_frames()).then(|| hidden_by_cuts(comparison, &lines));
    let hidden = hidden.unwrap_or_default();
    let judge = |line: usize, sides: &Sides| {
        let smaller = usize::from(sides.difference() < 0.0);
        let hidden = hidden.get(line).map_or(0.0, |own| own[smaller] / fastest);
        let (noise, risk) = (comparison.noise(sides), shared(sides) / tests as f64);
        if noise.explains(sides.difference().abs(), risk) {
            Verdict::Noise
        } else if hidden > 0.0 && noise.explains(sides.difference().abs() - hidden, risk) {
            Verdict::Cut
        } else {
            Verdict::Real
        }
    };
    let change = |(line, (key, cost)): (usize, _)| {
        let (plain, level) = (compared(&cost), levelled.as_ref().map(|all| compared(&all[line])));
        let (verdict, judged) = match (judge(line, &plain), level) {
            (Verdict::Noise, Some(level)) if judge(line, &level) == Verdict::Real => {
                (Verdict::Relative, level)
            }
            (verdict, _) => (verdict, plain),
        };
        Change { key, cost, compared: plain, judged, verdict }
    };
    let mut changes: Vec<_> =
        lines.keys.iter().cloned().zip(costs).enumerate().map(change).collect();
    changes.retain(|change| change.cost.total.amounts != [0.0; 2]);
    let size = |change: &Change<'_>| change.judged.difference().abs();
    changes.sort_by(|a, b| {
        b.verdict.is_real().cmp(&a.verdict.is_real()).then(size(b).total_cmp(&size(a)))
    });
    changes
}

/// By run and line.
type Parts = Vec<Vec<Cost<Part>>>;

fn measure(comparison: &Comparison, lines: &Lines<'_>, takes: impl Fn(&Row) -> bool) -> Parts {
    let part =
        |run, row: &Row| if takes(row) { comparison.measure(run, row) } else { Part::default() };
    (0..comparison.runs.len()).map(|run| lines.costs(|row| part(run, row))).collect()
}

fn slowness(comparison: &Comparison, parts: &Parts) -> Option<Vec<f64>> {
    if comparison.scale == Scale::Shares || comparison.counts.contains(&1) {
        return None;
    }
    let runs = comparison.runs.iter().zip(parts);
    let runs = runs
        .map(|(own, costs)| (own.run.side, costs.iter().map(|cost| own.value(cost.own)).collect()));
    speeds::slowness(&Vec::from_iter(runs))
}

fn tally(comparison: &Comparison, parts: &Parts, slowness: Option<&[f64]>) -> Vec<Cost<Sides>> {
    let mut sums = vec![Cost::<Sides>::default(); parts[0].len()];
    for (run, costs) in parts.iter().enumerate() {
        let slowness = slowness.map_or(1.0, |all| all[run]);
        for (sum, cost) in sums.iter_mut().zip(costs) {
            comparison.add(&mut sum.own, run, cost.own.divided_by(slowness));
            comparison.add(&mut sum.total, run, cost.total.divided_by(slowness));
        }
    }
    sums
}

/// For each line, how much of each side may belong to its total and does not show it. That is in
/// cut stacks, and only for a line which elsewhere calls a function that one of them begins with.
fn hidden_by_cuts(comparison: &Comparison, lines: &Lines<'_>) -> Vec<[f64; 2]> {
    let profile = &comparison.profile;
    let mut all_cut = Sides::default();
    for run in 0..comparison.runs.len() {
        let mut part = Part::default();
        let cut = profile.rows().iter().filter(|row| row.cut.is_some());
        cut.for_each(|row| part += comparison.measure(run, row));
        comparison.add(&mut all_cut, run, part);
    }
    let shown = tally(comparison, &measure(comparison, lines, |row| row.cut.is_some()), None);
    let mut hidden = vec![[0.0; 2]; lines.keys.len()];
    for line in callers_of_cuts(profile).map(|stack| lines.of_stack(stack)) {
        hidden[line] = [0, 1].map(|side| all_cut.values()[side] - shown[line].total.values()[side]);
    }
    hidden
}

/// The stacks that lead to a function with which a cut stack begins.
fn callers_of_cuts(profile: &Profile) -> impl Iterator<Item = StackId> {
    let function = |stack| profile[profile.last(stack)].function;
    let is_mark =
        |stack| stack != StackId::EMPTY && &*profile[function(stack)].name == Function::CUT;
    let mut begins = profile.functions().map(|_| false);
    for stack in profile.stacks().filter(|&stack| is_mark(profile.parent(stack))) {
        begins[function(stack)] = true;
    }
    let mut leads = profile.fold_stacks(false, |_, _| false);
    for stack in profile.stacks().rev() {
        leads[profile.parent(stack)] |= leads[stack] || begins[function(stack)];
    }
    profile.stacks().filter(move |&stack| leads[stack])
}
