//! Tables as text, JSON and CSV.

use std::io::{self, Write};

use comfy_table::{CellAlignment, Table, presets};
use pmc_output::names::shorten_name;
use pmc_output::text::printable;
use pmc_profile::Unit;
use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use super::json;
use crate::output::{Format, Output};

const LEAST_NAME_WIDTH: usize = 16;

pub fn amount_heading(unit: Unit) -> &'static str {
    match unit {
        Unit::Samples | Unit::Millionths => "Samples",
        Unit::Nanoseconds => "Time",
        Unit::Events => "Events",
        Unit::Bytes => "Bytes",
    }
}

/// Writes rows whose first `numbers` columns are set to the right. The others are shortened to fit
/// a terminal, in favour of the last.
pub fn write_text(
    header: &[&str],
    numbers: usize,
    mut rows: Vec<Vec<String>>,
    out: &mut Output<'_>,
) -> io::Result<()> {
    let mut room = out.width;
    for (column, heading) in header.iter().enumerate() {
        let most = match column {
            _ if column < numbers => None,
            _ if column + 1 == header.len() => room,
            _ => out.width.map(|width| width / 4),
        };
        let mut widest = heading.len();
        for cell in rows.iter_mut().filter_map(|row| row.get_mut(column)) {
            *cell =
                shorten_name(&printable(cell), most.map(|most| most.max(LEAST_NAME_WIDTH))).into();
            widest = widest.max(cell.width());
        }
        room = room.map(|room| room.saturating_sub(widest + 2));
    }
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .set_header(header.iter().map(|heading| printable(heading)))
        .add_rows(rows);
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        column.set_cell_alignment(if index < numbers {
            CellAlignment::Right
        } else {
            CellAlignment::Left
        });
    }
    writeln!(out, "{}", table.trim_fmt())
}

/// Writes `rows`, each an object with `fields`: as CSV, or as the list `key` in the object `facts`.
pub fn write_data(
    facts: &Value,
    key: &str,
    fields: &[&str],
    rows: impl IntoIterator<Item = Value>,
    out: &mut Output<'_>,
) -> io::Result<()> {
    if out.format == Format::Csv {
        let mut csv = csv::Writer::from_writer(out);
        let with_kind = |error: csv::Error| match error.into_kind() {
            csv::ErrorKind::Io(error) => error,
            other => io::Error::other(format!("{other:?}")),
        };
        csv.write_record(fields).map_err(with_kind)?;
        for row in rows {
            csv.write_record(fields.iter().map(|field| cell(&row[field]))).map_err(with_kind)?;
        }
        return csv.flush();
    }
    write!(out, "{{")?;
    for (name, value) in facts.as_object().into_iter().flatten() {
        write!(out, r#""{name}":{},"#, json::compact(value))?;
    }
    write!(out, r#""{key}":["#)?;
    for (index, mut row) in rows.into_iter().enumerate() {
        let row = Value::from_iter(fields.iter().map(|&field| (field, row[field].take())));
        write!(out, "{}\n{}", if index == 0 { "" } else { "," }, json::compact(&row))?;
    }
    writeln!(out, "\n]}}")
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        // A spreadsheet would run a cell that starts as a formula does.
        Value::String(text) if text.trim_start().starts_with(['=', '+', '-', '@']) => {
            format!("'{}", printable(text))
        }
        Value::String(text) => printable(text).into(),
        Value::Array(items) => items.iter().map(cell).collect::<Vec<_>>().join(";"),
        other => other.to_string(),
    }
}
