//! What every form of a comparison begins with: the verdict, the inputs, and what to beware of.

use pmc_output::text::{counted, unit_name};
use pmc_profile::Unit;
use serde_json::{Value, json};

use super::comparison::{Comparison, Sides};
use super::noise::TOTAL_RISK;
use super::scale::{Scale, fraction};
use crate::IndexSet;

impl Comparison {
    /// What has become of the total; `None` for shares.
    fn outcome(&self) -> Option<&'static str> {
        (self.scale != Scale::Shares).then(|| match self.is_noise(&self.total, TOTAL_RISK) {
            true => "within noise",
            false if self.total.difference() > 0.0 => "grew",
            false => "shrank",
        })
    }

    /// Whether the total grew beyond noise.
    pub fn has_grown(&self) -> bool {
        self.outcome() == Some("grew")
    }

    /// Such as "cpu-clock grew: 1.00 s → 1.60 s, +60.0% (+52.1% to +67.9%)".
    pub fn verdict(&self) -> String {
        let event = &self.runs[0].run.caption.event;
        let Some(outcome) = self.outcome() else { return "Shares of each side's own total".into() };
        let outcome = if outcome == "within noise" { "is within noise" } else { outcome };
        let [before, after] = self.total.values().map(|value| fraction(value, self.unit(0)));
        let unit = match self.unit(0) {
            Unit::Nanoseconds | Unit::Millionths => String::new(),
            unit => format!(" {}", unit_name(unit)),
        };
        let mut line = format!("{event} {outcome}: {before} → {after}{unit}{}", self.scale.words());
        if let Some((growth, [least, most])) = self.total.growth().zip(self.interval()) {
            line += &format!(", {growth:+.1}% ({least:+.1}% to {most:+.1}%)");
        }
        line
    }

    pub fn names(&self, side: usize) -> Vec<&str> {
        self.runs_of(side).map(|own| &*own.run.name).collect()
    }

    fn samples(&self, side: usize) -> u64 {
        self.runs_of(side).map(|own| own.run.caption.samples).sum()
    }

    /// Such as "2 runs, 800 samples of cycles, 12.5% idle".
    pub fn contents(&self, side: usize) -> String {
        let events: IndexSet<_> = self.runs_of(side).map(|own| &*own.run.caption.event).collect();
        let amount = match (self.counts[side], self.runs_of(side).next()) {
            (1, Some(only)) if self.scale == Scale::Shares => only.run.caption.amount(),
            (1, _) => counted(self.samples(side), "sample"),
            (runs, _) => format!("{runs} runs, {}", counted(self.samples(side), "sample")),
        };
        let mut words = format!("{amount} of {}", Vec::from_iter(events).join(" and "));
        if self.has_idle() {
            words += &format!(", {:.1}% idle", 100.0 * self.idle_share(side));
        }
        words
    }

    fn has_idle(&self) -> bool {
        self.idle_share(0) + self.idle_share(1) > 0.0
    }

    /// The notes of both sides, each with its side unless both have it.
    pub fn notes(&self) -> Vec<String> {
        let of_side = |side| self.runs_of(side).flat_map(|own| &own.run.caption.notes).collect();
        let [before, after]: [IndexSet<_>; 2] = [0, 1].map(of_side);
        let of_before = before.iter().map(|&note| match after.contains(note) {
            true => note.clone(),
            false => format!("before: {note}"),
        });
        let of_after = after.difference(&before).map(|note| format!("after: {note}"));
        let idle = self.has_idle().then(|| "idle samples are left out".into());
        let lone = match self.runs.len() {
            2 => Some("with one run a side, only sampling noise is known, and not how runs vary"),
            3..6 => Some(
                "so few runs hardly tell how they vary, so the noise is wide; give five a side",
            ),
            _ => None,
        };
        of_before.chain(of_after).chain(idle).chain(lone.map(Into::into)).collect()
    }

    pub fn facts(&self) -> Value {
        let [before, after] = [0, 1].map(|side| self.reported(&self.total)[side].clone());
        let has_total = self.scale != Scale::Shares;
        json!({
            "before_inputs": self.names(0), "after_inputs": self.names(1),
            "before_samples": self.samples(0), "after_samples": self.samples(1),
            "before_idle": self.idle_share(0), "after_idle": self.idle_share(1),
            "before_total": before, "after_total": after,
            "unit": (self.unit(0) == self.unit(1)).then(|| unit_name(self.unit(0))),
            "compared": self.scale.name(), "verdict": self.outcome(),
            "change": self.total.growth().filter(|_| has_total),
            "interval": self.interval().filter(|_| has_total),
            "notes": self.notes(),
        })
    }

    /// The amounts as JSON has them: whole numbers unless they are means or quotients.
    pub fn reported(&self, sides: &Sides) -> [Value; 2] {
        let amounts = if self.scale == Scale::Shares { sides.amounts } else { sides.values() };
        amounts.map(|own| if own.fract() == 0.0 { (own as u64).into() } else { own.into() })
    }
}
