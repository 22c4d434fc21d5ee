//! One event over another.

use pmc_profile::{Pair, Profile, Row};

pub struct Ratio {
    pub name: String,
    events: [String; 2],
}

impl Ratio {
    pub fn new(events: [String; 2]) -> Self {
        Self { name: events.join("/"), events }
    }

    /// Gives each side what `count` says of its event's rows. The size is the first one's amount.
    pub fn measure<'a>(
        &self,
        profile: &'a Profile,
        count: fn(&Row) -> u64,
    ) -> impl Fn(&Row) -> Pair + 'a {
        let is_of =
            profile.groups().map(|group| self.events.each_ref().map(|own| *group.event == **own));
        move |row| {
            let is_of = is_of[row.group];
            // No real weights come near this, and sums below it cannot overflow.
            let count = count(row).min(u64::MAX / 2 / profile.rows().len() as u64);
            let size = if is_of[0] { profile.amount(row) } else { 0 };
            Pair { size, sides: is_of.map(|is_of| if is_of { count } else { 0 }) }
        }
    }
}

pub fn quotient(Pair { sides: [above, below], .. }: Pair) -> Option<f64> {
    (below > 0).then(|| above as f64 / below as f64)
}

/// Three significant digits or so, as a ratio may be 0.0004 or 400.
pub fn text(ratio: Option<f64>) -> String {
    let Some(ratio) = ratio else { return "-".into() };
    let digits = if ratio > 0.0 { (2.0 - ratio.log10().floor()).clamp(0.0, 8.0) } else { 0.0 };
    format!("{ratio:.*}", digits as usize)
}
