//! Two profiles as one, and whether a change between them is more than noise.

use pmc_profile::{Group, GroupId, Pair, Profile, Row, Table, Task, Unit};

use super::builds::Names;
use crate::inputs::Caption;
use crate::options::By;

/// A difference of fewer standard errors than this is noise. Chance passes it in 1 row of 370.
const NOISE: f64 = 3.0;
/// The parts into which each side's total is divided, so that both weigh the same in a picture.
const PARTS: f64 = 1e12;
/// In the joint profile, these stand in place of the events.
const SIDES: [&str; 2] = ["before", "after"];

pub struct Comparison {
    pub profile: Profile,
    pub captions: [Caption; 2],
    side_of: Table<GroupId, usize>,
    /// How many samples of one weight would give each side's shares the same noise.
    effective_samples: [f64; 2],
}

pub struct Change {
    /// In percentage points.
    pub points: f64,
    pub is_noise: bool,
}

impl Comparison {
    pub fn new(sides: [Profile; 2], captions: [Caption; 2], by: &By) -> Self {
        let names = Names::new(&sides);
        let effective_samples = [0, 1].map(|side| effective_samples(&sides[side], &captions[side]));
        let parts = sides.into_iter().zip(SIDES).map(|(profile, side)| {
            // Ids mean nothing in another run.
            let nameless = |task: &Option<Task>| task.clone().map(|task| Task { id: 0, ..task });
            profile.by_names(|frame| names.of(frame), *by == By::Image).regrouped(|group| {
                let (process, thread) = (nameless(&group.process), nameless(&group.thread));
                Some(Group { event: side.into(), process, thread, ..group.clone() })
            })
        });
        let profile: Profile = parts.collect();
        let side_of = profile.groups().map(|group| usize::from(*group.event == *SIDES[1]));
        Self { profile, captions, side_of, effective_samples }
    }

    /// A row's amount on its own side. Its size is its share of that side.
    pub fn measure(&self, row: &Row) -> Pair {
        let (side, amount) = (self.side_of[row.group], self.profile.amount(row));
        let size = (amount as f64 * PARTS / self.captions[side].total.max(1) as f64).ceil() as u64;
        let mut pair = Pair { size, sides: [0; 2] };
        pair.sides[side] = amount;
        pair
    }

    pub fn shares(&self, amounts: Pair) -> [f64; 2] {
        [0, 1].map(|side| amounts.sides[side] as f64 / self.captions[side].total.max(1) as f64)
    }

    pub fn change(&self, amounts: Pair) -> Change {
        let (shares, [before, after]) = (self.shares(amounts), self.effective_samples);
        let pooled = (shares[0] * before + shares[1] * after) / (before + after);
        let error = (pooled * (1.0 - pooled) * (1.0 / before + 1.0 / after)).sqrt();
        let difference = shares[1] - shares[0];
        // Half a sample on each side keeps a row with very few from seeming certain.
        let certain = difference.abs() - 0.5 / before - 0.5 / after;
        Change { points: 100.0 * difference, is_noise: !certain.gt(&(NOISE * error)) }
    }

    pub fn heading(&self) -> String {
        let [before, after] = self
            .captions
            .each_ref()
            .map(|caption| format!("{} of {}", caption.amount(), caption.event));
        format!("{before} before, {after} after")
    }

    /// The notes of both sides, each with its side unless both have it.
    pub fn notes(&self) -> Vec<String> {
        let [before, after] = self.captions.each_ref().map(|caption| &caption.notes);
        let of_before = before.iter().map(|note| match after.contains(note) {
            true => note.clone(),
            false => format!("before: {note}"),
        });
        let of_after = after.iter().filter(|note| !before.contains(note));
        of_before.chain(of_after.map(|note| format!("after: {note}"))).collect()
    }
}

/// Kish's effective sample size.
fn effective_samples(profile: &Profile, caption: &Caption) -> f64 {
    if caption.unit == Unit::Samples {
        return caption.samples as f64;
    }
    let squares: f64 = profile.rows().iter().map(|row| row.squares as f64).sum();
    (caption.total as f64).powi(2) / squares
}
