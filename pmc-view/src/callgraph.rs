//! A tree of callees or callers, with their shares.

use std::io::{self, Write};

use pmc_profile::{Frame, Profile};
use serde_json::json;

use crate::text::{amount, base_name, percent, printable, shorten, unit};
use crate::tree::{Node, Shape, What, flatten, flatten_for_reading};
use crate::{Format, Style, table, top};

/// The columns that the two shares take.
const SHARES_WIDTH: usize = 16;
const LEAST_NAME_WIDTH: usize = 24;

/// What tree to draw.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Start from the sampled functions and show who called them.
    pub callers: bool,
    /// Sum up the branches that have less than this percentage of the samples.
    pub min_percent: f64,
    /// Sum up what lies below so many levels.
    pub depth: Option<usize>,
}

/// Writes the tree of `profile`, whose samples are those of `event`.
pub fn write(
    profile: &Profile,
    event: &str,
    options: &Options,
    style: &Style,
    out: &mut dyn Write,
) -> io::Result<()> {
    let samples = profile.samples();
    let shape = Shape {
        from_leaves: options.callers,
        ..Shape::new(profile, options.min_percent, options.depth)
    };
    if style.format != Format::Text {
        return write_data(profile, event, shape, style.format, out);
    }
    let nodes = flatten_for_reading(profile, shape);
    let direction = if options.callers { "callers below callees" } else { "callees below callers" };
    writeln!(out, "{}: {}, {direction}\n", printable(event), amount(profile, samples))?;
    writeln!(out, " Total    Self  Function")?;

    let totals = options.callers.then(|| top::function_totals(profile));
    let mut guides = Guides::default();
    for run in nodes.chunk_by(|a, b| is_recursion(a, b, options.callers)) {
        let (first, last) = (&run[0], &run[run.len() - 1]);
        let share = |part| if part == 0 { String::new() } else { percent(part, samples) };
        let (total, own) = match (&totals, first.what) {
            (Some(totals), What::Frame(frame)) if first.depth == 0 => {
                (totals[frame as usize], first.total)
            }
            (Some(_), _) => (0, first.total),
            (None, _) => (first.total, last.own),
        };
        let frame = match first.what {
            What::Frame(frame) => Ok(&profile.frames()[frame as usize]),
            What::Others(count) => Err(count),
        };
        let (lead, caller) = guides.enter(first, last.depth, frame.ok());
        let label = match frame {
            Ok(frame) => label(frame, caller, run.len()),
            Err(count) => (format!("({count} more)"), String::new()),
        };
        let room = style.width.map(|width| {
            let used = SHARES_WIDTH + lead.chars().count() + label.1.chars().count();
            width.saturating_sub(used).max(LEAST_NAME_WIDTH)
        });
        let name = shorten(&label.0, room);
        writeln!(out, "{:>6}  {:>6}  {lead}{name}{}", share(total), share(own), label.1)?;
    }
    if options.min_percent > 0.0 && nodes.iter().any(|node| matches!(node.what, What::Others(_))) {
        let least = options.min_percent;
        writeln!(out, "\nBranches under {least}% are summed up; --min-percent 0 shows them.")?;
    }
    Ok(())
}

/// Whether `inner` only repeats `outer`, so that one line serves for both.
fn is_recursion(outer: &Node, inner: &Node, from_leaves: bool) -> bool {
    (inner.what, inner.depth, inner.total) == (outer.what, outer.depth + 1, outer.total)
        && !(from_leaves && outer.depth == 0)
}

/// A frame's name, and what follows it. The image is shown where it changes.
fn label(frame: &Frame, parent: Option<&Frame>, repeats: usize) -> (String, String) {
    let mut notes = if repeats > 1 { format!(" ×{repeats}") } else { String::new() };
    if frame.is_inlined {
        notes += " (inlined)";
    }
    if let Some(image) = &frame.image
        && frame.is_named
        && parent.is_none_or(|parent| parent.image != frame.image)
    {
        notes += &format!("  @ {}", printable(base_name(image)));
    }
    (printable(&frame.name).into(), notes)
}

/// Draws the lines that lead to a node. An only child stays in its parent's column, so that deep
/// stacks fit a terminal.
#[derive(Default)]
struct Guides<'a> {
    lead: String,
    /// For each open ancestor: its depth, its frame, and how much of `lead` its children share.
    open: Vec<(usize, Option<&'a Frame>, usize)>,
}

impl<'a> Guides<'a> {
    /// Returns what to draw before `node`, and its parent's frame.
    fn enter(
        &mut self,
        node: &Node,
        last_depth: usize,
        frame: Option<&'a Frame>,
    ) -> (String, Option<&'a Frame>) {
        while self.open.pop_if(|ancestor| ancestor.0 >= node.depth).is_some() {}
        let (_, parent, length) = self.open.last().copied().unwrap_or_default();
        self.lead.truncate(length);
        let (own, below) = match (node.depth, node.is_first, node.is_last) {
            (0, ..) => ("", ""),
            (_, true, true) => ("↳ ", ""),
            (_, _, false) => ("├ ", "│ "),
            (_, _, true) => ("└ ", "  "),
        };
        let lead = format!("{}{own}", self.lead);
        self.lead += below;
        self.open.push((last_depth, frame, self.lead.len()));
        (lead, parent)
    }
}

/// The nodes as a list with depths, as a nested form would be too deep for many parsers.
fn write_data(
    profile: &Profile,
    event: &str,
    shape: Shape,
    format: Format,
    out: &mut dyn Write,
) -> io::Result<()> {
    let rows = flatten(profile, shape).into_iter().map(|node| {
        let own = match (shape.from_leaves, node.depth) {
            (false, _) => node.own,
            (true, 0) => node.total,
            (true, _) => 0,
        };
        let (name, frame) = match node.what {
            What::Frame(frame) => {
                let frame = &profile.frames()[frame as usize];
                (frame.name.to_string(), Some(frame))
            }
            What::Others(count) => (format!("({count} more)"), None),
        };
        json!({
            "depth": node.depth, "name": name, "self": own, "total": node.total,
            "image": frame.and_then(|frame| frame.image.as_deref()),
            "inlined": frame.is_some_and(|frame| frame.is_inlined),
        })
    });
    let facts = json!({"event": event, "samples": profile.samples(), "unit": unit(profile)});
    table::write_data(
        (facts, "nodes"),
        &["depth", "name", "self", "total", "image", "inlined"],
        rows,
        format,
        out,
    )
}
