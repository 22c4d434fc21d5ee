//! What a result is of: its event, its filters, and what its inputs left out.

use std::io::{self, Write};

use pmc_output::text::{amount, counted, percent, printable, unit_name};
use pmc_profile::{Event, Facts, Profile, Role, Unit};
use serde_json::{Value, json};

use super::open::Summary;

#[derive(Clone, Debug)]
pub struct Caption {
    pub event: String,
    pub unit: Unit,
    /// What shares are of, in that unit.
    pub total: u64,
    pub samples: u64,
    /// The filters, and then what the inputs lack.
    pub notes: Vec<String>,
}

impl Caption {
    pub fn new(profile: &Profile, event: &str, notes: Vec<String>) -> Self {
        let samples = profile.rows_of(event).map(|row| row.samples).sum();
        Self {
            event: event.into(),
            unit: profile.unit(event),
            total: profile.total(event),
            samples,
            notes,
        }
    }

    /// "12 samples", or "1.20 s in 12 samples".
    pub fn amount(&self) -> String {
        let samples = counted(self.samples, "sample");
        match self.unit {
            Unit::Samples => samples,
            Unit::Millionths => format!("{} in all", amount(self.total, self.unit)),
            unit => format!("{} in {samples}", amount(self.total, unit)),
        }
    }

    pub fn share(&self, part: u64) -> String {
        percent(part, self.total)
    }

    /// Writes the heading of a text, with `detail` at the end of its first line.
    pub fn write(&self, detail: &str, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "{}", printable(&format!("{}: {}{detail}", self.event, self.amount())))?;
        self.write_notes(out)?;
        writeln!(out)
    }

    pub fn write_notes(&self, out: &mut dyn Write) -> io::Result<()> {
        self.notes.iter().try_for_each(|note| writeln!(out, "{}", printable(note)))
    }

    /// The event with its notes, in one line.
    pub fn title(&self) -> String {
        [&self.event].into_iter().chain(&self.notes).cloned().collect::<Vec<_>>().join("; ")
    }

    pub fn json(&self) -> Value {
        json!({
            "event": self.event, "samples": self.samples, "unit": unit_name(self.unit),
            "total": self.total, "notes": self.notes,
        })
    }
}

/// Says so if the event left out the kernel, with the share of the CPU time that is left.
pub fn user_space_only(inputs: &[Summary], event: &str) -> Option<String> {
    // A log without samples has no chosen event, and this may be why it has none.
    let is_shown = |own: &Event| {
        event.is_empty() || own.name == event || event == Event::WALL && own.role == Role::Running
    };
    let is_user_only =
        |input: &&Summary| input.events.iter().any(|own| is_shown(own) && own.user_only);
    let times: Vec<_> = inputs
        .iter()
        .filter(is_user_only)
        .map(|input| input.facts.as_ref()?.cpu_time.as_ref())
        .collect();
    if times.is_empty() {
        return None;
    }
    let some = if times.len() < inputs.len() { " in some inputs" } else { "" };
    let (mut user, mut all) = (0u64, 0u64);
    for time in times.iter().flatten() {
        user = user.saturating_add(time.user);
        all = all.saturating_add(time.user).saturating_add(time.kernel);
    }
    Some(if all == 0 || times.contains(&None) {
        format!("user space only{some}: time in the kernel was not measured")
    } else {
        format!("user space only{some}, which took {} of the CPU time", percent(user, all))
    })
}

/// Says so if our recorder did not get to close a log. Stock pmcstat often does not.
pub fn killed(inputs: &[Summary]) -> Option<String> {
    let input = inputs.iter().find(|input| {
        let is_open = |facts: &Facts| facts.capture.is_some() && !facts.is_closed();
        !input.is_newest && input.facts.as_ref().is_some_and(is_open)
    })?;
    if input.is_segment {
        return Some(
            "the recorder was killed or could not write, so some time is missing; see `info`"
                .into(),
        );
    }
    let name = if inputs.len() > 1 { format!(" of {}", input.name) } else { String::new() };
    Some(format!("the recorder{name} was killed or still runs, so the end of the run is missing"))
}
