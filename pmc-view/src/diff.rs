//! What changed between two profiles, each taken as shares of its own total.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::sync::Arc;

use pmc_profile::{Frame, Profile};
use serde_json::json;

use crate::text::{amount, base_name, counted, lossy, percent, printable};
use crate::top::{self, Key};
use crate::{By, Format, Style, flamegraph, table};

/// A difference of fewer standard errors than this is noise. Chance passes it in 1 row of 370.
const NOISE: f64 = 3.0;
/// The parts into which each side's total is divided for the picture.
const PARTS: f64 = 1e12;
/// What compilers append to the copies that they make of a function, with a number that varies.
const CLONES: [&str; 6] = [".llvm.", ".isra.", ".constprop.", ".part.", ".lto_priv.", " [clone "];

/// Two profiles whose frames can be compared.
#[derive(Debug)]
pub struct Comparison {
    sides: [Profile; 2],
    totals: [u64; 2],
    heading: String,
}

struct Change {
    /// In percentage points.
    points: f64,
    is_noise: bool,
}

/// An image that has inlined frames on one side and no DWARF on the other, as after a rebuild in
/// place. Its samples would seem to have moved between functions.
pub fn inlined_on_one_side(sides: [&Profile; 2]) -> Option<String> {
    let lacking_in = |side: usize| {
        let inlined = sides[1 - side].frames().iter().filter(|frame| frame.is_inlined);
        let inlined: BTreeSet<_> =
            inlined.filter_map(|frame| frame.image.as_deref().map(base_name)).collect();
        sides[side].images().iter().find_map(|used| {
            let name = lossy(used.image.identity().base_name());
            (inlined.contains(&*name) && !used.image.has_dwarf()).then_some(name)
        })
    };
    lacking_in(0).or_else(|| lacking_in(1))
}

impl Comparison {
    /// Takes the profiles before and after with their events, for rows of `by`. All that differs
    /// between two builds of one function is dropped: paths, addresses and compilers' suffixes.
    pub fn new(sides: [(&Profile, &str); 2], by: &By) -> Self {
        let mut builds = BTreeMap::<String, BTreeSet<&[u8]>>::new();
        for used in sides.iter().flat_map(|side| side.0.images()) {
            builds
                .entry(lossy(used.image.identity().base_name()))
                .or_default()
                .extend(used.image.build_id());
        }
        let plain = |frame: &Frame| {
            let mut plain = Frame::named(CLONES.iter().fold(&*frame.name, |name, suffix| {
                name.split_once(suffix).map_or(name, |(name, _)| name)
            }));
            let image = frame.image.as_deref().map(base_name);
            let is_rebuilt = |image: &&str| builds.get(*image).is_some_and(|ids| ids.len() > 1);
            if let Some(image) = image.filter(|_| !frame.is_named).filter(is_rebuilt) {
                plain.name = format!("{image}+?").into();
            }
            plain.is_named = frame.is_named || image.is_some();
            plain.image = image.filter(|_| *by == By::Image).map(Into::into);
            (plain.file, plain.line) =
                (frame.file.as_deref().map(base_name).map(Arc::from), frame.line);
            plain
        };
        let [before, after] = sides
            .map(|(profile, event)| format!("{} of {event}", amount(profile, profile.samples())));
        Self {
            sides: sides.map(|side| side.0.map_frames(plain)),
            totals: sides.map(|side| side.0.samples()),
            heading: format!("{before} before, {after} after"),
        }
    }

    fn change(&self, counts: [u64; 2]) -> Change {
        let shares = [0, 1].map(|side| counts[side] as f64 / self.totals[side].max(1) as f64);
        let [before, after] = [0, 1]
            .map(|side| self.sides[side].unweighted_samples().unwrap_or(self.totals[side]) as f64);
        let pooled = (shares[0] * before + shares[1] * after) / (before + after);
        let error = (pooled * (1.0 - pooled) * (1.0 / before + 1.0 / after)).sqrt();
        let difference = shares[1] - shares[0];
        // Half a sample on each side keeps a row with very few from seeming certain.
        let certain = difference.abs() - 0.5 / before - 0.5 / after;
        Change { points: 100.0 * difference, is_noise: !certain.gt(&(NOISE * error)) }
    }

    /// Writes a table with the greatest change first: of the rows' own samples, or of their totals.
    pub fn write_table(
        &self,
        options: &top::Options,
        of_totals: bool,
        style: &Style,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        // Ids mean nothing in another run.
        let by = if options.by == By::Process { &By::Comm } else { &options.by };
        let mut joined = BTreeMap::<Key<'_>, [[u64; 2]; 2]>::new();
        for (side, profile) in self.sides.iter().enumerate() {
            for line in top::lines(profile, by) {
                let [own, total] = joined.entry(Key { ids: [None; 2], ..line.key }).or_default();
                (own[side], total[side]) = (own[side] + line.own, total[side] + line.total);
            }
        }
        let chosen = usize::from(of_totals);
        let mut rows: Vec<_> = joined
            .into_iter()
            .map(|(key, counts)| (self.change(counts[chosen]), counts, key))
            .collect();
        rows.retain(|(change, counts, _)| {
            change.points.abs() >= options.min_percent
                && (style.format != Format::Text || counts[chosen] != [0; 2])
        });
        rows.sort_by(|a, b| b.0.points.abs().total_cmp(&a.0.points.abs()));
        let hidden = rows.split_off(options.limit.unwrap_or(usize::MAX).min(rows.len()));

        if style.format != Format::Text {
            let fields = [
                "name",
                "before",
                "after",
                "before_total",
                "after_total",
                "change",
                "noise",
                "only",
            ];
            let rows = rows.iter().map(|(change, [own, total], key)| {
                json!({
                    "name": key.name, "function": key.detail,
                    "before": own[0], "after": own[1], "before_total": total[0], "after_total": total[1],
                    "change": change.points, "noise": change.is_noise, "only": only_side(*total),
                })
            });
            let facts = json!({"before_samples": self.totals[0], "after_samples": self.totals[1]});
            let fields = [&fields[..], if *by == By::Line { &["function"] } else { &[] }].concat();
            return table::write_data((facts, "rows"), &fields, rows, style.format, out);
        }
        writeln!(out, "{}\n", printable(&self.heading))?;
        let cells = rows.iter().map(|(change, counts, key)| {
            let share = |side: usize| match counts[1][side] {
                0 => "-".into(),
                _ => percent(counts[chosen][side], self.totals[side]),
            };
            let points =
                format!("{}{:+.2}", if change.is_noise { "~ " } else { "" }, change.points);
            [format!("{} → {}", counts[chosen][0], counts[chosen][1]), share(0), share(1), points]
                .into_iter()
                .chain(key.detail.map(Into::into))
                .chain([key.name.to_string()])
                .collect()
        });
        let names = top::key_headings(by).0;
        let names = if *by == By::Line { &names[..] } else { &names[names.len() - 1..] };
        table::write_text(
            &[&["Count", "Before", "After", "Change"], names].concat(),
            4,
            cells.collect(),
            style,
            out,
        )?;
        let of = if of_totals { "total" } else { "self" };
        writeln!(
            out,
            "\nChange is in points of the {of} share; ~ is within sampling noise; - is absent."
        )?;
        match hidden.iter().filter(|row| !row.0.is_noise).count() {
            _ if hidden.is_empty() => Ok(()),
            real => writeln!(
                out,
                "{}, {real} beyond noise; --limit 0 shows all.",
                counted(hidden.len() as u64, "more row")
            ),
        }
    }

    /// Draws both sides in one flame graph. A frame is as wide as the mean of its two shares, so
    /// that what is gone shows too.
    pub fn write_picture(
        &self,
        options: &flamegraph::Options,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let scaled =
            |side: usize| self.sides[side].clone().scaled(PARTS / self.totals[side].max(1) as f64);
        let both = Profile::merge(vec![scaled(0), scaled(1)]);
        let nodes = flamegraph::visible(&both, options);
        let paint = |counts: [u64; 2]| {
            let (change, [before, after]) =
                (self.change(counts), [0, 1].map(|side| percent(counts[side], self.totals[side])));
            let mean = 50.0
                * [0, 1]
                    .map(|side| counts[side] as f64 / self.totals[side].max(1) as f64)
                    .iter()
                    .sum::<f64>();
            // A change by half of its size is the strongest colour.
            let strength = change.points.signum() * 0.15 + 1.7 * change.points / mean;
            let colour =
                if change.is_noise { flamegraph::NEUTRAL } else { flamegraph::tint(strength) };
            let note = if change.is_noise { ", within noise" } else { "" };
            (colour, format!("{before} before, {after} after, {:+.2}{note}", change.points))
        };
        let paints: Vec<_> =
            flamegraph::totals_at(&both, &nodes, &self.sides).into_iter().map(paint).collect();
        let legend = format!("{}; red grew, blue shrank, grey is within noise", self.heading);
        let mut svg = Vec::new();
        flamegraph::draw(&both, &nodes, Some(&paints), (&options.title, &legend), &mut svg)?;
        // The counts of these two boxes are of made-up parts.
        let mut svg = String::from_utf8_lossy(&svg).into_owned();
        for title in ["<title>all (", "<title>(others) ("] {
            let start = svg.rfind(title).map(|at| at + title.len());
            if let Some((start, length)) =
                start.and_then(|at| Some((at, svg[at..].split_once(')')?.0.rfind(", ")? + 2)))
            {
                svg.replace_range(start..start + length, "");
            }
        }
        out.write_all(svg.as_bytes())
    }
}

fn only_side(totals: [u64; 2]) -> Option<&'static str> {
    match totals {
        [0, _] => Some("after"),
        [_, 0] => Some("before"),
        _ => None,
    }
}
