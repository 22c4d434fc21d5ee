//! Gives an output the format that its name says, or refuses the name.

use pmc_view::Format;

use crate::args::{SampleView, Target, View};
use crate::usage::has_format;

/// For a view, called `name`, that was given no `--format`.
pub fn choose_format(view: &mut View, name: &str) -> Result<(), String> {
    let Some(suffix) = view.output_path().and_then(|path| path.extension()?.to_str()) else {
        return Ok(());
    };
    let suffix = suffix.to_ascii_lowercase();
    let own = own_suffixes(view);
    if own.contains(&&*suffix) {
        return Ok(());
    }
    let format = match &*suffix {
        "json" => Some(Format::Json),
        "jsonl" | "ndjson" if matches!(name, "dump" | "info") => Some(Format::Json),
        "csv" => Some(Format::Csv),
        _ => None,
    };
    if let Some(format) = format.filter(|&format| own.is_empty() && has_format(name, format))
        && let Some(output) = view.output_mut()
    {
        output.format = format;
        return Ok(());
    }
    if let View::OfSamples(view) = view
        && let SampleView::Diff(diff) = &mut **view
        && suffix == "svg"
    {
        diff.flamegraph = true;
        return Ok(());
    }
    let writer = match &*suffix {
        "json" | "csv" => "`top` writes that",
        "jsonl" | "ndjson" => "`dump` writes that",
        "svg" => "`flamegraph` writes that",
        "html" | "htm" => "`html` writes that",
        "parquet" => "`export --to parquet` writes that",
        "pmclog" => "`filter` writes that",
        "gz" | "tgz" => "only `archive` and `export --to pprof` write that",
        suffix if pmc_output::names_format(suffix) => "no view writes that",
        _ => return Ok(()),
    };
    let fitting = own.first().unwrap_or(&"txt");
    Err(format!(
        "the output's name ends in .{suffix}, but this command does not write that format \
         ({writer}); end the name in .{fitting}"
    ))
}

/// The suffixes that fit a result which has only one format.
fn own_suffixes(view: &View) -> &'static [&'static str] {
    match view {
        View::Archive(_) => &["tar.gz", "gz", "tgz"],
        View::Maps(maps) if maps.ptxed => &["txt"],
        View::OfSamples(view) => match &**view {
            SampleView::Flamegraph { .. } => &["svg"],
            SampleView::Diff(diff) if diff.flamegraph => &["svg"],
            SampleView::Html { .. } => &["html", "htm"],
            SampleView::Filter(_) => &["pmclog"],
            SampleView::Export { to: Target::Pprof, .. } => &["pb.gz", "gz"],
            SampleView::Export { to: Target::Firefox | Target::Speedscope, .. } => &["json"],
            SampleView::Export { to: Target::Parquet, .. } => &["parquet"],
            _ => &[],
        },
        _ => &[],
    }
}
