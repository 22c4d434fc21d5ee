//! A table of where the samples fell.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use pmc_profile::{Frame, Profile};
use serde_json::json;

use crate::text::{amount, base_name, counted, percent, printable, unit};
use crate::{By, Format, Style, table};

/// With fewer samples of either event, a ratio's standard error is over a fifth of it.
const ENOUGH_FOR_RATIO: u64 = 25;

/// What table to write.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// What its rows are.
    pub by: By,
    /// The most rows.
    pub limit: Option<usize>,
    /// Leave out the rows whose total is under this percentage.
    pub min_percent: f64,
}

/// Two events, of which the first is to be divided by the second.
#[derive(Clone, Debug)]
pub struct Ratio {
    pub(crate) name: String,
    /// The profile of each, weighted by period.
    pub(crate) parts: [Profile; 2],
    /// The same in samples.
    counted: [Profile; 2],
}

impl Ratio {
    /// Takes the two events from a profile that has both, and counts samples.
    pub fn new(profile: &Profile, events: [&str; 2]) -> Self {
        let counted = events.map(|event| profile.part(|group| *group.event == *event));
        let mut parts = counted.clone();
        parts.iter_mut().for_each(|part| _ = part.weigh_by_period());
        Self { name: events.join("/"), parts, counted }
    }

    pub(crate) fn overall(&self) -> Option<f64> {
        quotient(self.parts.each_ref().map(Profile::samples))
    }
}

pub(crate) fn quotient([above, below]: [u64; 2]) -> Option<f64> {
    (below > 0).then(|| above as f64 / below as f64)
}

/// Three significant digits or so, as a ratio may be 0.0004 or 400.
pub(crate) fn ratio_text(ratio: Option<f64>) -> String {
    let digits = |ratio: f64| {
        if ratio > 0.0 { (2.0 - ratio.log10().floor()).clamp(0.0, 8.0) as usize } else { 0 }
    };
    ratio.map_or("-".into(), |ratio| format!("{ratio:.*}", digits(ratio)))
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key<'a> {
    pub name: Cow<'a, str>,
    /// A function's image, or a line's function.
    pub detail: Option<&'a str>,
    /// Of the process and the thread.
    pub ids: [Option<i64>; 2],
}

pub(crate) struct Line<'a> {
    pub key: Key<'a>,
    pub own: u64,
    pub total: u64,
}

fn frame_key<'a>(frame: &'a Frame, by: &By) -> Key<'a> {
    let (name, detail) = match (by, &frame.file, frame.line) {
        (By::Image, ..) => (frame.image.as_deref().unwrap_or("[unknown]").into(), None),
        (By::Line, Some(file), Some(line)) => (format!("{file}:{line}").into(), Some(&*frame.name)),
        (By::Line, ..) => (format!("{}:?", frame.name).into(), Some(&*frame.name)),
        _ => (Cow::from(&*frame.name), frame.image.as_deref()),
    };
    Key { name, detail, ..Key::default() }
}

/// The lines in the order of their keys, and the line of each frame.
pub(crate) fn lines_of_frames<'a>(profile: &'a Profile, by: &By) -> (Vec<Line<'a>>, Vec<usize>) {
    let mut keys: Vec<_> =
        profile.frames().iter().map(|frame| frame_key(frame, by)).zip(0..).collect();
    keys.sort();
    let (mut lines, mut line_of) = (Vec::<Line<'_>>::new(), vec![0; keys.len()]);
    for (key, frame) in keys {
        if lines.last().is_none_or(|last| last.key != key) {
            lines.push(Line { key, own: 0, total: 0 });
        }
        line_of[frame] = lines.len() - 1;
    }
    // A recursive function counts once for each sample.
    let mut counted_in = vec![usize::MAX; lines.len()];
    for (index, row) in profile.rows().iter().enumerate() {
        let stack = profile.frame_indices(row).iter().map(|&frame| line_of[frame as usize]);
        stack.clone().next_back().into_iter().for_each(|leaf| lines[leaf].own += row.samples);
        for line in stack.filter(|&line| std::mem::replace(&mut counted_in[line], index) != index) {
            lines[line].total += row.samples;
        }
    }
    (lines, line_of)
}

/// For each frame, the samples that have its function anywhere in their stack.
pub(crate) fn function_totals(profile: &Profile) -> Vec<u64> {
    let (lines, line_of) = lines_of_frames(profile, &By::Function);
    line_of.into_iter().map(|line| lines[line].total).collect()
}

/// The lines that have samples, the busiest first.
pub(crate) fn lines<'a>(profile: &'a Profile, by: &By) -> Vec<Line<'a>> {
    let mut lines = if by.is_of_frames() {
        lines_of_frames(profile, by).0
    } else {
        let mut sums = BTreeMap::new();
        for row in profile.rows() {
            let group = profile.group(row);
            *sums
                .entry(Key { name: by.value(group), detail: None, ids: by.ids(group) })
                .or_default() += row.samples;
        }
        sums.into_iter().map(|(key, own)| Line { key, own, total: own }).collect()
    };
    lines.retain(|line| line.total > 0);
    lines.sort_by_key(|line| Reverse((line.own, line.total)));
    lines
}

/// Each line's own count on both sides.
fn own_by_key<'a>(sides: &'a [Profile; 2], by: &By) -> BTreeMap<Key<'a>, [u64; 2]> {
    let mut joined = BTreeMap::<_, [u64; 2]>::new();
    for (side, profile) in sides.iter().enumerate() {
        lines(profile, by)
            .into_iter()
            .for_each(|line| joined.entry(line.key).or_default()[side] = line.own);
    }
    joined
}

/// The names of a key's parts in JSON and CSV, after its name.
pub(crate) fn key_fields(by: &By) -> &'static [&'static str] {
    match by {
        By::Function => &["image"],
        By::Line => &["function"],
        By::Process => &["pid"],
        By::Thread => &["pid", "tid"],
        _ => &[],
    }
}

/// The headings of a key's parts, and how many of them are numbers.
pub(crate) fn key_headings(by: &By) -> (Vec<&str>, usize) {
    match by {
        By::Function => (vec!["Image", "Function"], 0),
        By::Line => (vec!["Function", "Line"], 0),
        By::Image => (vec!["Image"], 0),
        By::Process => (vec!["PID", "Process"], 1),
        By::Comm => (vec!["Process"], 0),
        By::Thread => (vec!["PID", "TID", "Thread"], 2),
        By::Cpu => (vec!["CPU"], 1),
        By::Event => (vec!["Event"], 0),
        By::Label(key) => (vec![key], 0),
    }
}

impl Key<'_> {
    pub fn cells(&self, by: &By) -> impl Iterator<Item = String> {
        let detail = match by {
            By::Function => Some(base_name(self.detail.unwrap_or_default())),
            By::Line => self.detail,
            _ => None,
        };
        let ids = self.ids.into_iter().flatten().map(|id| id.to_string());
        ids.chain(detail.map(Into::into)).chain([self.name.to_string()])
    }

    pub fn object(&self) -> serde_json::Value {
        let (detail, [pid, tid]) = (self.detail, self.ids);
        json!({"name": self.name, "image": detail, "function": detail, "pid": pid, "tid": tid})
    }
}

/// Writes the table of a profile that was made as [`By::prepare`] asks.
///
/// Its total is that of `event`. Only [`By::Event`] has rows of other events. `ratio` adds a
/// column: in each row, the events that its own samples of the one stand for, over the other's.
pub fn write(
    profile: &Profile,
    event: &str,
    ratio: Option<&Ratio>,
    Options { by, limit, min_percent }: &Options,
    style: &Style,
    out: &mut dyn Write,
) -> io::Result<()> {
    let of_event = profile.rows().iter().filter(|row| *profile.group(row).event == *event);
    let samples: u64 = of_event.map(|row| row.samples).sum();
    let (mut shown, mut hidden): (Vec<_>, Vec<_>) = lines(profile, by)
        .into_iter()
        .partition(|line| 100.0 * line.total as f64 >= min_percent * samples as f64);
    hidden.extend(shown.split_off(limit.unwrap_or(usize::MAX).min(shown.len())));
    let [weights, counts] = ratio.map_or(Default::default(), |ratio| {
        [&ratio.parts, &ratio.counted].map(|sides| own_by_key(sides, by))
    });
    let ratio_of = |line: &Line<'_>| weights.get(&line.key).copied().and_then(quotient);
    let is_rough = |line: &Line<'_>| {
        ratio_of(line).is_some()
            && counts.get(&line.key).is_some_and(|own| own[0].min(own[1]) < ENOUGH_FOR_RATIO)
    };

    if style.format != Format::Text {
        let mut facts = json!({"event": event, "samples": samples, "unit": unit(profile)});
        let mut fields = [&["name", "self", "total"], key_fields(by)].concat();
        if let Some(ratio) = ratio {
            (facts["ratio_of"], facts["ratio"]) = (json!(ratio.name), json!(ratio.overall()));
            fields.extend(["ratio", "rough"]);
        }
        let rows = shown.iter().map(|line| {
            let mut row = line.key.object();
            (row["self"], row["total"], row["ratio"]) =
                (line.own.into(), line.total.into(), json!(ratio_of(line)));
            row["rough"] = is_rough(line).into();
            row
        });
        return table::write_data((facts, "rows"), &fields, rows, style.format, out);
    }

    if *by != By::Event {
        let overall = ratio
            .map(|ratio| format!("; {} is {} overall", ratio.name, ratio_text(ratio.overall())));
        let heading =
            format!("{event}: {}{}", amount(profile, samples), overall.unwrap_or_default());
        writeln!(out, "{}\n", printable(&heading))?;
    }
    let counts = if profile.unweighted_samples().is_some() { "Events" } else { "Samples" };
    let share = if by.is_of_frames() { "Self" } else { "Share" };
    let is_shown = [*by != By::Event, true, by.is_of_frames(), ratio.is_some()];
    fn chosen<T>(all: [T; 4], is_shown: [bool; 4]) -> Vec<T> {
        all.into_iter().zip(is_shown).filter(|entry| entry.1).map(|entry| entry.0).collect()
    }
    let (numbers, (names, ids)) =
        (chosen([share, counts, "Total", "Ratio"], is_shown), key_headings(by));
    let rows = shown.iter().map(|line| {
        let cells = [
            percent(line.own, samples),
            line.own.to_string(),
            percent(line.total, samples),
            format!("{}{}", if is_rough(line) { "~ " } else { "" }, ratio_text(ratio_of(line))),
        ];
        chosen(cells, is_shown).into_iter().chain(line.key.cells(by)).collect()
    });
    table::write_text(
        &[&numbers[..], &names].concat(),
        numbers.len() + ids,
        rows.collect(),
        style,
        out,
    )?;
    if shown.iter().any(is_rough) {
        writeln!(out, "\n~ rests on fewer than {ENOUGH_FOR_RATIO} samples of an event.")?;
    }
    if !hidden.is_empty() {
        let share = percent(hidden.iter().map(|line| line.own).sum(), samples);
        let (rows, unit) = (counted(hidden.len() as u64, "more row"), unit(profile));
        let cure = if *min_percent > 0.0 { "" } else { "; --limit 0 shows all" };
        writeln!(out, "\n{rows} with {share} of the {unit}s{cure}.")?;
    }
    Ok(())
}
