//! The line with which a recording ends.

use std::time::Duration;

use crate::cli::Options;
use crate::failure::say;
use crate::log::{Summary, is_compressed};

pub fn print(summary: &Summary, options: &Options, elapsed: Duration) {
    pmc_view::advice::losses(&summary.facts)
        .iter()
        .for_each(|loss| say(&format!("WARNING: {loss}")));
    let Some(name) = &options.log_to else { return };
    let samples =
        summary.samples.iter().map(|(event, samples)| format!("{samples} samples of {event}"));
    let samples =
        if options.samples() { samples.collect::<Vec<_>>().join(", ") } else { "counts".into() };
    let size = match summary.bytes {
        bytes @ ..1_000_000 => format!("{} kB", bytes.div_ceil(1000)),
        bytes => format!("{:.1} MB", bytes as f64 / 1e6),
    };
    let hint = match summary.without_user_callers {
        0 => String::new(),
        count => format!("; -U before the event adds user callers to the {count} in the kernel"),
    };
    let before = if is_compressed(name) { " before compression" } else { "" };
    let (seconds, lost) = (elapsed.as_secs_f64(), summary.facts.lost());
    say(&format!(
        "wrote {}: {samples} in {seconds:.2} s, {lost} lost, {size}{before}{hint}",
        name.display()
    ));
}
