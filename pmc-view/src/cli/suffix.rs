//! Gives an output the format that its name says, or refuses the name.

use crate::output::Format;
use crate::view::{Product, Spec};

pub fn format_of(suffix: &str, spec: &Spec, product: &Product) -> Result<Format, String> {
    if suffix == "md" && product.suffixes.is_empty() && spec.formats.contains(&Format::Markdown) {
        return Ok(Format::Markdown);
    }
    if product.suffixes.contains(&suffix) || !pmc_output::names_format(suffix) {
        return Ok(Format::Text);
    }
    let format = match suffix {
        "json" => Some(Format::Json),
        "jsonl" | "ndjson" if spec.has_json_lines => Some(Format::Json),
        "csv" => Some(Format::Csv),
        _ => None,
    };
    let is_offered = |format: &Format| product.suffixes.is_empty() && spec.formats.contains(format);
    if let Some(format) = format.filter(is_offered) {
        return Ok(format);
    }
    let writer = match suffix {
        "json" | "csv" => "`top` writes that",
        "jsonl" | "ndjson" => "`dump` writes that",
        "svg" => "`flamegraph` writes that",
        "html" | "htm" => "`html` writes that",
        "parquet" => "`export --to parquet` writes that",
        "pmclog" => "`filter` writes that",
        "gz" | "tgz" => "only `archive` and `export --to pprof` write that",
        _ => "no view writes that",
    };
    let fitting = product.suffixes.first().unwrap_or(&"txt");
    Err(format!(
        "the output's name ends in .{suffix}, but this command does not write that format \
         ({writer}); end the name in .{fitting}"
    ))
}
