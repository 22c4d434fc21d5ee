//! The first look at a new log: its hottest functions, and the command for a flame graph.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use pmc_profile::{Frame, Profile, Query, Source};
use pmc_view::printable;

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
    let mut query = Query::default();
    query.no_inline = true;
    let profile = sources.first()?.profile(&query).ok()?;
    let path = log.to_string_lossy();
    let path = shlex::try_quote(&path).ok()?;
    Some(format!(
        "{}\nFor a flame graph:\n  pmc-view flamegraph {} -o out.svg\n",
        table(&profile)?,
        printable(&path)
    ))
}

/// `None` without samples.
fn table(profile: &Profile) -> Option<String> {
    let is_idle = profile.is_idle();
    let (mut weights, mut idle) = (BTreeMap::<&Frame, f64>::new(), 0.0);
    for row in profile.rows() {
        if is_idle(row) {
            idle += row.weight as f64;
        } else {
            *weights.entry(profile.stack(row).next_back()?).or_default() += row.weight as f64;
        }
    }
    let busy: f64 = weights.values().sum();
    let mut hottest = Vec::from_iter(weights);
    hottest.sort_by_key(|&(_, weight)| Reverse(weight as u64));
    hottest.truncate(ROWS);

    let names: Vec<_> = hottest.iter().map(|(frame, _)| printable(&frame.name)).collect();
    let names: Vec<_> =
        names.iter().map(|name| pmc_view::shorten(name, Some(NAME_WIDTH))).collect();
    let width = names.iter().map(|name| name.chars().count()).max()?;
    let mut text = if idle > 0.0 {
        let share = 100.0 * busy / (busy + idle);
        format!("\nHottest functions, of the {share:.1}% of samples that were not idle:\n")
    } else {
        "\nHottest functions:\n".into()
    };
    for ((frame, weight), name) in hottest.iter().zip(names) {
        let image = frame.image.as_deref().and_then(|path| path.rsplit('/').next()).unwrap_or("");
        _ = writeln!(text, "{:7.1}%  {name:width$}  {}", 100.0 * weight / busy, printable(image));
    }
    Some(text)
}
