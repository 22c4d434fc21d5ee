//! The first look at a new log: its hottest functions, and the command for a flame graph.

use std::cmp::Reverse;
use std::fmt::Write;
use std::path::Path;

use pmc_output::names::shorten_name;
use pmc_output::text::{percent, printable};
use pmc_profile::{Costs, Profile, Query, Source, Unit};

use crate::cli::Options;
use crate::log::without_files;

const ROWS: usize = 5;
const NAME_WIDTH: usize = 56;

/// `None` if the log is not a file that can be read again.
pub fn describe(log: &Path, options: &Options) -> Option<String> {
    if log == Path::new("-") || !log.is_file() {
        return None;
    }
    // The log has its names, and debug files would only take time.
    let search = if options.no_symbols { pmc_profile::Options::default() } else { without_files() };
    let sources = Source::open(log, &search).ok()?;
    let source = sources.first()?;
    let events = Some(vec![source.events().first()?.name.clone()]);
    let profile = source.profile(&Query { events, no_inline: true, ..Query::default() }).ok()?;
    let path = log.to_string_lossy();
    let path = shlex::try_quote(&path).ok()?;
    let path = printable(&path);
    if options.off_cpu {
        return Some(format!(
            "{}\nFor the waits, and a flame graph of all time:\n  pmc-view waits {path}\n  \
             pmc-view flamegraph {path} --event wall -o out.svg\n",
            table(&profile).unwrap_or_default()
        ));
    }
    Some(format!(
        "{}\nFor a flame graph:\n  pmc-view flamegraph {path} -o out.svg\n",
        table(&profile)?
    ))
}

/// `None` without samples.
fn table(profile: &Profile) -> Option<String> {
    let costs = Costs::new(profile, |row| if row.is_idle { 0 } else { profile.amount(row) });
    let (busy, functions) = (costs.total(), costs.functions());
    let mut hottest: Vec<_> = functions.entries().filter(|(_, cost)| cost.own > 0).collect();
    hottest.sort_by_key(|(_, cost)| Reverse(cost.own));
    hottest.truncate(ROWS);

    let qualifiers = profile.qualifiers();
    let name = |id| {
        let place =
            qualifiers[id].place.as_ref().map_or(String::new(), |place| format!(" @ {place}"));
        format!("{}{place}", shorten_name(&printable(&profile[id].name), Some(NAME_WIDTH)))
    };
    let width = hottest.iter().map(|&(id, _)| name(id).chars().count()).max()?;
    let event = profile.events().next()?;
    let mut text = match (profile.total(event), profile.unit(event)) {
        (all, _) if all == busy => "\nHottest functions:\n".into(),
        (all, unit) => {
            let whole = if unit == Unit::Samples { "samples that were" } else { "time that was" };
            format!("\nHottest functions, of the {} of {whole} not idle:\n", percent(busy, all))
        }
    };
    for (id, cost) in hottest {
        let image = profile[id].image.map_or("", |image| profile[image].base_name());
        _ = writeln!(
            text,
            "{:>8}  {:width$}  {}",
            percent(cost.own, busy),
            name(id),
            printable(image)
        );
    }
    Some(text)
}
