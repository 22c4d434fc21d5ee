//! A table of where the samples fell.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use comfy_table::{CellAlignment, Table, presets};
use pmc_profile::{Detail, Frame, Group, Profile, Query, Task};
use serde_json::json;

use crate::text::{base_name, counted, percent, printable, shorten};
use crate::{Format, Style};

/// The columns that the numbers take, and the most that a second column of text may.
const NUMBERS_WIDTH: usize = 26;
const DETAIL_WIDTH: usize = 20;

/// What the rows of the table are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say it all, and docs would clutter --help")]
pub enum By {
    #[default]
    Function,
    Image,
    Line,
    Process,
    Thread,
    Cpu,
    Event,
}

impl By {
    /// Makes `query` count what the table needs, and no more.
    pub fn prepare(self, query: &mut Query) {
        query.detail = match self {
            Self::Function | Self::Image => Detail::Function,
            Self::Line => Detail::Line,
            _ => Detail::NoStacks,
        };
        query.no_inline |= self == Self::Image;
        query.by_process = matches!(self, Self::Process | Self::Thread);
        query.by_thread = self == Self::Thread;
        query.by_cpu = self == Self::Cpu;
    }

    /// What the parts of a [`Key`] other than its name are called.
    fn detail(self) -> Option<&'static str> {
        match self {
            Self::Function => Some("image"),
            Self::Line => Some("function"),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Key<'a> {
    name: Cow<'a, str>,
    detail: Option<&'a str>,
    pid: Option<i64>,
    tid: Option<i64>,
}

struct Line<'a> {
    key: Key<'a>,
    own: u64,
    total: u64,
}

fn frame_key(frame: &Frame, by: By) -> Key<'_> {
    let (name, detail) = match (by, &frame.file, frame.line) {
        (By::Image, ..) => (frame.image.as_deref().unwrap_or("[unknown]").into(), None),
        (By::Line, Some(file), Some(line)) => (format!("{file}:{line}").into(), Some(&*frame.name)),
        (By::Line, ..) => (format!("{}:?", frame.name).into(), Some(&*frame.name)),
        _ => (Cow::from(&*frame.name), frame.image.as_deref()),
    };
    Key { name, detail, ..Key::default() }
}

fn group_key(group: &Group, by: By) -> Key<'_> {
    let name = match (group.thread.as_ref().or(group.process.as_ref()), group.cpu) {
        _ if by == By::Event => Cow::from(&*group.event),
        (Some(task), _) if !task.name.is_empty() => Cow::from(&*task.name),
        (None, Some(cpu)) => cpu.to_string().into(),
        _ => "[unknown]".into(),
    };
    let id = |task: &Option<Task>| task.as_ref().map(|task| task.id);
    Key { name, detail: None, pid: id(&group.process), tid: id(&group.thread) }
}

/// The lines in the order of their keys, and the line of each frame.
fn lines_of_frames(profile: &Profile, by: By) -> (Vec<Line<'_>>, Vec<usize>) {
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
    let (lines, line_of) = lines_of_frames(profile, By::Function);
    line_of.into_iter().map(|line| lines[line].total).collect()
}

fn lines(profile: &Profile, by: By) -> Vec<Line<'_>> {
    let mut lines = if matches!(by, By::Function | By::Image | By::Line) {
        lines_of_frames(profile, by).0
    } else {
        let mut sums = BTreeMap::new();
        for row in profile.rows() {
            *sums.entry(group_key(profile.group(row), by)).or_default() += row.samples;
        }
        sums.into_iter().map(|(key, own)| Line { key, own, total: own }).collect()
    };
    lines.retain(|line| line.total > 0);
    lines.sort_by_key(|line| Reverse((line.own, line.total)));
    lines
}

/// Writes the table of a profile that was made as [`By::prepare`] asks, in at most `limit` rows.
///
/// Its total is that of `event`. Only [`By::Event`] has rows of other events.
pub fn write(
    profile: &Profile,
    event: &str,
    by: By,
    limit: Option<usize>,
    style: &Style,
    out: &mut dyn Write,
) -> io::Result<()> {
    let lines = lines(profile, by);
    let (shown, hidden) = lines.split_at(limit.unwrap_or(usize::MAX).min(lines.len()));
    let of_event = profile.rows().iter().filter(|row| *profile.group(row).event == *event);
    let samples = of_event.map(|row| row.samples).sum();
    match style.format {
        Format::Json => write_json(shown, event, samples, by, out),
        Format::Csv => write_csv(shown, by, out),
        Format::Text => {
            if by != By::Event {
                writeln!(out, "{}: {}\n", printable(event), counted(samples, "sample"))?;
            }
            writeln!(out, "{}", text_table(shown, samples, by, style).trim_fmt())?;
            if !hidden.is_empty() {
                let share = percent(hidden.iter().map(|line| line.own).sum(), samples);
                let rows = counted(hidden.len() as u64, "more row");
                writeln!(out, "\n{rows} with {share} of the samples; --limit 0 shows all.")?;
            }
            Ok(())
        }
    }
}

fn text_table(lines: &[Line<'_>], samples: u64, by: By, style: &Style) -> Table {
    let (header, numbers): (&[&str], _) = match by {
        By::Function => (&["Self", "Samples", "Total", "Image", "Function"], 3),
        By::Line => (&["Self", "Samples", "Total", "Function", "Line"], 3),
        By::Image => (&["Self", "Samples", "Total", "Image"], 3),
        By::Process => (&["Share", "Samples", "PID", "Process"], 3),
        By::Thread => (&["Share", "Samples", "PID", "TID", "Thread"], 4),
        By::Cpu => (&["Share", "Samples", "CPU"], 3),
        By::Event => (&["Samples", "Event"], 1),
    };
    let detail = |line: &Line<'_>| {
        let text = line.key.detail.unwrap_or_default();
        let text = printable(if by == By::Function { base_name(text) } else { text });
        shorten(&text, style.width.map(|width| DETAIL_WIDTH.max(width / 4))).into_owned()
    };
    let detail_width = lines.iter().map(|line| detail(line).chars().count() + 2).max().unwrap_or(0);
    let room = style.width.map(|width| width.saturating_sub(NUMBERS_WIDTH + detail_width.max(10)));

    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header);
    for line in lines {
        let mut cells = Vec::from_iter((by != By::Event).then(|| percent(line.own, samples)));
        cells.push(line.own.to_string());
        cells.extend(header.contains(&"Total").then(|| percent(line.total, samples)));
        cells.extend([line.key.pid, line.key.tid].iter().flatten().map(i64::to_string));
        cells.extend(by.detail().map(|_| detail(line)));
        cells.push(shorten(&printable(&line.key.name), room.map(|room| room.max(16))).into());
        table.add_row(cells);
    }
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        column.set_cell_alignment(if index < numbers {
            CellAlignment::Right
        } else {
            CellAlignment::Left
        });
    }
    table
}

fn write_json(
    lines: &[Line<'_>],
    event: &str,
    samples: u64,
    by: By,
    out: &mut dyn Write,
) -> io::Result<()> {
    write!(out, r#"{{"event":{},"samples":{samples},"rows":["#, json!(event))?;
    for (index, Line { key, own, total }) in lines.iter().enumerate() {
        let mut row = json!({"name": key.name, "self": own, "total": total});
        by.detail().into_iter().for_each(|name| row[name] = json!(key.detail));
        key.pid.into_iter().for_each(|pid| row["pid"] = json!(pid));
        key.tid.into_iter().for_each(|tid| row["tid"] = json!(tid));
        write!(out, "{}\n{row}", if index == 0 { "" } else { "," })?;
    }
    writeln!(out, "\n]}}")
}

fn write_csv(lines: &[Line<'_>], by: By, out: &mut dyn Write) -> io::Result<()> {
    let ids: &[&str] = match by {
        By::Process => &["pid"],
        By::Thread => &["pid", "tid"],
        _ => &[],
    };
    // A spreadsheet would run a cell that starts as a formula does.
    let cell = |text: &str| match printable(text) {
        text if text.starts_with(['=', '+', '-', '@']) => format!("'{text}"),
        text => text.into(),
    };
    let mut csv = csv::Writer::from_writer(Vec::new());
    csv.write_record([&["name", "self", "total"], by.detail().as_slice(), ids].concat())?;
    for Line { key, own, total } in lines {
        let mut cells = vec![cell(&key.name), own.to_string(), total.to_string()];
        cells.extend(by.detail().map(|_| cell(key.detail.unwrap_or_default())));
        cells.extend([key.pid, key.tid].iter().flatten().map(i64::to_string));
        csv.write_record(cells)?;
    }
    out.write_all(&csv.into_inner().map_err(|error| error.into_error())?)
}
