//! Writes a comparison as a table: text, Markdown, JSON or CSV.

use std::io::{self, Write};

use pmc_output::text::{counted, printable};
use serde_json::json;

use super::changes::{Change, Verdict};
use super::comparison::Comparison;
use super::scale::{Scale, fraction, signed};
use crate::options::By;
use crate::output::{Format, Output};
use crate::render::{lines, markdown, table};

pub const TITLES: [&str; 2] = ["Before", "After"];
/// The columns before the names.
const NUMBERS: usize = 4;

pub struct Table<'a> {
    pub comparison: &'a Comparison,
    pub by: &'a By,
    pub of_totals: bool,
    pub shown: Vec<Change<'a>>,
    pub hidden: Vec<Change<'a>>,
}

impl Table<'_> {
    pub fn write(&self, out: &mut Output<'_>) -> io::Result<()> {
        match out.format {
            Format::Text => self.write_text(out),
            Format::Markdown => self.write_markdown(out),
            Format::Json | Format::Csv => self.write_data(out),
        }
    }

    pub fn header(&self) -> Vec<&str> {
        let numbers: [_; NUMBERS] = match self.comparison.scale {
            Scale::Shares => ["Count", "Before", "After", "Change"],
            _ => ["Before", "After", "Growth", "Change"],
        };
        let names = lines::headings(self.by).0;
        let names = if *self.by == By::Line { &names[..] } else { &names[names.len() - 1..] };
        [&numbers, names].concat()
    }

    pub fn cells(
        &self,
        Change { key, cost, compared, judged, verdict }: &Change<'_>,
    ) -> Vec<String> {
        let comparison = self.comparison;
        let mark = ["", "~ ", "? ", "* "][*verdict as usize];
        let value =
            |side: usize, text| if cost.total.amounts[side] == 0.0 { "-".into() } else { text };
        let mut cells = if comparison.scale == Scale::Shares {
            let amount = |side| fraction(compared.amounts[side], comparison.unit(side));
            let [before, after] = [0, 1].map(|side| value(side, share(compared.values()[side])));
            let points = format!("{mark}{:+.2}", comparison.points(compared));
            vec![format!("{} → {}", amount(0), amount(1)), before, after, points]
        } else {
            let unit = comparison.unit(0);
            let [before, after] =
                [0, 1].map(|side| value(side, fraction(judged.values()[side], unit)));
            let growth = judged.growth().map_or("new".into(), |growth| format!("{growth:+.1}%"));
            vec![before, after, growth, format!("{mark}{}", signed(judged.difference(), unit))]
        };
        cells.extend(key.detail.filter(|_| *self.by == By::Line).map(Into::into));
        cells.push(key.label());
        cells
    }

    pub fn legend(&self) -> Vec<String> {
        let of = if self.of_totals { "total" } else { "self" };
        let what = match self.comparison.scale {
            Scale::Shares => format!("Change is in points of the {of} share"),
            scale => format!("These are {of} amounts{}", scale.words()),
        };
        let mut lines = vec![format!("{what}; ~ is within noise; - is absent.")];
        if self.shown.iter().any(|change| change.verdict == Verdict::Cut) {
            lines.push("? may be only because stacks are cut, and lack their outer frames.".into());
        }
        if self.shown.iter().any(|change| change.verdict == Verdict::Relative) {
            lines.push("* is measured against the other rows, as whole runs vary by more.".into());
        }
        if !self.hidden.is_empty() {
            let real = self.hidden.iter().filter(|change| change.verdict.is_real()).count();
            let rows = counted(self.hidden.len() as u64, "more row");
            lines.push(format!("{rows}, {real} beyond noise; --limit 0 shows all."));
        }
        lines
    }

    fn write_text(&self, out: &mut Output<'_>) -> io::Result<()> {
        let comparison = self.comparison;
        let sides = [0, 1].map(|side| {
            let (title, names) = (TITLES[side], comparison.names(side).join(", "));
            format!("{title:6}  {names}: {}", comparison.contents(side))
        });
        for line in [comparison.verdict()].into_iter().chain(sides).chain(comparison.notes()) {
            writeln!(out, "{}", printable(&line))?;
        }
        writeln!(out)?;
        let rows = self.shown.iter().map(|change| self.cells(change));
        table::write_text(&self.header(), NUMBERS, rows.collect(), out)?;
        writeln!(out, "\n{}", self.legend().join("\n"))
    }

    fn write_markdown(&self, out: &mut Output<'_>) -> io::Result<()> {
        let comparison = self.comparison;
        writeln!(out, "**{}**\n", markdown::text(&comparison.verdict()))?;
        for (side, title) in TITLES.iter().enumerate() {
            let names = Vec::from_iter(comparison.names(side).into_iter().map(markdown::code));
            let contents = markdown::text(&comparison.contents(side));
            writeln!(out, "- {title}: {} ({contents})", names.join(", "))?;
        }
        for note in comparison.notes() {
            writeln!(out, "- {}", markdown::text(&note))?;
        }
        writeln!(out)?;
        let rows = self.shown.iter().map(|change| self.cells(change));
        markdown::write_table(&self.header(), NUMBERS, rows, out)?;
        writeln!(out, "\n{}", markdown::text(&self.legend().join(" ")))
    }

    fn write_data(&self, out: &mut Output<'_>) -> io::Result<()> {
        let comparison = self.comparison;
        let inputs = [0, 1].map(|side| comparison.names(side));
        let rows = self.shown.iter().map(|Change { key, cost, judged, verdict, .. }| {
            let only = match cost.total.amounts.map(|amount| amount > 0.0) {
                [false, _] => Some("after"),
                [_, false] => Some("before"),
                _ => None,
            };
            let [own, total] = [cost.own, cost.total].map(|sides| comparison.reported(&sides));
            json!({
                "name": key.name, "function": key.detail,
                "before": own[0], "after": own[1], "before_total": total[0], "after_total": total[1],
                "change": comparison.points(judged), "noise": *verdict == Verdict::Noise,
                "only": only, "growth": judged.growth(), "cut": *verdict == Verdict::Cut,
                "relative": *verdict == Verdict::Relative,
                "before_inputs": inputs[0], "after_inputs": inputs[1],
            })
        });
        let mut fields = vec![
            "name",
            "before",
            "after",
            "before_total",
            "after_total",
            "change",
            "noise",
            "only",
        ];
        fields.extend((*self.by == By::Line).then_some("function"));
        fields.extend(["growth", "cut", "relative"]);
        // CSV has no other place for them.
        fields
            .extend(["before_inputs", "after_inputs"].iter().filter(|_| out.format == Format::Csv));
        table::write_data(&comparison.facts(), "rows", &fields, rows, out)
    }
}

pub fn share(part: f64) -> String {
    const PARTS: u64 = 1 << 50;
    pmc_output::text::percent((part * PARTS as f64).round() as u64, PARTS)
}
