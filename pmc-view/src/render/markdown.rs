//! Markdown in which text from a log stays text.

use std::io::{self, Write};

use pmc_output::text::printable;

pub fn text(text: &str) -> String {
    let mut escaped = String::new();
    for letter in printable(text).chars() {
        match letter {
            '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '~' | '&' | '$' => {
                escaped.extend(['\\', letter])
            }
            // Review sites would take these for a person or an issue, whatever their escape.
            '@' | '#' => escaped.extend([letter, '\u{2060}']),
            _ => escaped.push(letter),
        }
    }
    escaped
}

pub fn code(text: &str) -> String {
    format!("`{}`", printable(text).replace('`', "'"))
}

/// The first `numbers` columns are set to the right, and the others as code.
pub fn write_table(
    header: &[&str],
    numbers: usize,
    rows: impl Iterator<Item = Vec<String>>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut line = |cells: Vec<String>| writeln!(out, "| {} |", cells.join(" | "));
    line(header.iter().map(|heading| text(heading)).collect())?;
    line(
        (0..header.len())
            .map(|column| if column < numbers { "--:" } else { "---" }.into())
            .collect(),
    )?;
    let cell = |(column, cell): (usize, &String)| match column < numbers {
        true => text(cell),
        false => code(cell).replace('|', r"\|"),
    };
    rows.into_iter().try_for_each(|row| line(row.iter().enumerate().map(cell).collect()))
}
