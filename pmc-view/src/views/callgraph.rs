//! `callgraph`: a tree of callees or callers, with their shares.

use std::io::{self, Write};
use std::path::Path;

use clap::Args;
use pmc_output::names::shorten_name;
use pmc_output::privacy;
use pmc_output::text::printable;
use pmc_profile::{Branch, Cost, Costs, Frame, FunctionId, Node, Profile, Qualifier, Root, Table};
use serde_json::json;

use crate::error::Error;
use crate::inputs::{Caption, Inputs};
use crate::options::{Common, PruningOptions};
use crate::output::Output;
use crate::render::{labels, table};
use crate::view::{Spec, TABLE_FORMATS, View};

const TEXT_MIN_PERCENT: f64 = 0.5;
/// The columns that the two shares take.
const SHARES_WIDTH: usize = 16;
const LEAST_NAME_WIDTH: usize = 24;

/// A tree of calls with self and total shares
#[derive(Debug, Args)]
pub struct Callgraph {
    /// Start from the sampled functions, or from those of --root, and show their callers
    #[arg(long)]
    callers: bool,
    #[command(flatten)]
    pruning: PruningOptions,
    #[command(flatten)]
    common: Common,
}

impl View for Callgraph {
    fn spec() -> Spec {
        let spec = Spec::new("callgraph", "out.pmclog --callers --root '^malloc$'");
        Spec { formats: TABLE_FORMATS, ..spec }
    }

    fn inputs(&self) -> Vec<&Path> {
        self.common.paths()
    }

    fn run(&self, out: &mut Output<'_>) -> Result<(), Error> {
        let inputs = Inputs::of_one_event(&self.common, out.messages)?;
        let mut query = inputs.query();
        // The callees stay, so that the root's self cost can be told from its total.
        let root = match query.filter.root.take_if(|_| self.callers) {
            Some(Root::OfCallees(root) | Root::OfCallers(root)) => Some(root),
            None => None,
        };
        query.filter.focus.extend(root.clone());
        let mut profile = inputs.profile(&query)?;
        out.is_private = privacy::has_kernel_addresses(&profile);
        if out.is_text() {
            profile = profile.without_unknown_runs();
        }
        let caption = inputs.caption(&profile);
        let min_percent = if out.is_text() { TEXT_MIN_PERCENT } else { 0.0 };
        let (costs, pruning) = (Costs::of(&profile), self.pruning.of(caption.total, min_percent));
        let nodes = match root {
            Some(root) => costs.caller_tree_of(&inputs.roots(&profile, &root)?, pruning),
            None if self.callers => costs.caller_tree(pruning),
            None => costs.callee_tree(pruning),
        };
        let tree = Tree { profile: &profile, qualifiers: profile.qualifiers(), nodes, caption };
        if !out.is_text() {
            return Ok(tree.write_data(out)?);
        }
        if profile.samples() == 0 {
            return Ok(());
        }
        tree.write_text(self.callers, out)?;
        let least = self.pruning.min_percent.unwrap_or(min_percent);
        if least > 0.0 && tree.nodes.iter().any(|node| matches!(node.branch, Branch::Others(_))) {
            writeln!(out, "\nBranches under {least}% are summed up; --min-percent 0 shows them.")?;
        }
        Ok(())
    }
}

struct Tree<'a> {
    profile: &'a Profile,
    qualifiers: Table<FunctionId, Qualifier>,
    nodes: Vec<Node<u64>>,
    caption: Caption,
}

impl<'a> Tree<'a> {
    fn frame(&self, node: &Node<u64>) -> Option<Frame<'a>> {
        match node.branch {
            Branch::Frame(location) => Some(self.profile.frame(location)),
            Branch::Others(_) => None,
        }
    }

    fn name(&self, node: &Node<u64>) -> String {
        match node.branch {
            Branch::Frame(location) => self.profile.frame(location).name.into(),
            Branch::Others(count) => format!("({count} more)"),
        }
    }

    fn which(&self, frame: Frame<'_>) -> Option<String> {
        let image = frame.image.map_or("", |image| image.base_name());
        labels::beside_image(&self.qualifiers[frame.location.function], image)
    }

    fn write_text(&self, of_callers: bool, out: &mut Output<'_>) -> io::Result<()> {
        let direction =
            if of_callers { ", callers below callees" } else { ", callees below callers" };
        self.caption.write(direction, out)?;
        writeln!(out, " Total    Self  Function")?;
        // One line serves for a function that only calls itself.
        let is_recursion = |outer: &Node<u64>, inner: &Node<u64>| {
            (inner.branch, inner.depth, inner.size) == (outer.branch, outer.depth + 1, outer.size)
                && !(of_callers && outer.depth == 0)
        };
        let share = |part| if part == 0 { String::new() } else { self.caption.share(part) };
        let mut guides = Guides::default();
        for run in self.nodes.chunk_by(is_recursion) {
            let (first, last) = (&run[0], &run[run.len() - 1]);
            let frame = self.frame(first);
            let (lead, parent) = guides.enter(first, last.depth, frame);
            let notes = frame.map_or(String::new(), |frame| self.notes(frame, parent, run.len()));
            let room = out.width.map(|width| {
                let used = SHARES_WIDTH + lead.chars().count() + notes.chars().count();
                width.saturating_sub(used).max(LEAST_NAME_WIDTH)
            });
            let Cost { own, total } =
                if of_callers { first.cost } else { Cost { own: last.cost.own, ..first.cost } };
            let name = self.name(first);
            let name = printable(&name);
            let name = shorten_name(&name, room);
            writeln!(out, "{:>6}  {:>6}  {lead}{name}{notes}", share(total), share(own))?;
        }
        if of_callers {
            writeln!(
                out,
                "\nBeside a caller are the shares that the top function has when called by that path."
            )?;
        }
        Ok(())
    }

    /// What follows a frame's name. Its image is shown where that changes.
    fn notes(&self, frame: Frame<'_>, parent: Option<Frame<'_>>, repeats: usize) -> String {
        let mut notes = if repeats > 1 { format!(" ×{repeats}") } else { String::new() };
        if frame.location.is_inlined {
            notes += " (inlined)";
        }
        let is_new =
            frame.function.is_named && parent.is_none_or(|parent| parent.path() != frame.path());
        let qualifier = self.qualifiers[frame.location.function].clone();
        let image = frame.image.filter(|_| is_new).map(|image| image.base_name().into());
        let image =
            if is_new || qualifier.image.is_none() { qualifier.image.or(image) } else { None };
        if let Some(words) = (Qualifier { image, place: qualifier.place }).text() {
            notes += &format!("  @ {}", printable(&words));
        }
        notes
    }

    /// The nodes as a list with depths, as a nested form would be too deep for many parsers.
    fn write_data(&self, out: &mut Output<'_>) -> io::Result<()> {
        let rows = self.nodes.iter().map(|node| {
            let frame = self.frame(node);
            json!({
                "depth": node.depth, "name": self.name(node),
                "self": node.cost.own, "total": node.cost.total,
                "image": frame.and_then(|frame| frame.path()),
                "inlined": frame.is_some_and(|frame| frame.location.is_inlined),
                "which": frame.and_then(|frame| self.which(frame)),
            })
        });
        let mut fields = vec!["depth", "name", "self", "total", "image", "inlined"];
        if self
            .nodes
            .iter()
            .filter_map(|node| self.frame(node))
            .any(|frame| self.which(frame).is_some())
        {
            fields.push("which");
        }
        table::write_data(&self.caption.json(), "nodes", &fields, rows, out)
    }
}

/// Draws the lines that lead to a node. An only child stays in its parent's column, so that deep
/// stacks fit a terminal.
#[derive(Default)]
struct Guides<'a> {
    lead: String,
    open: Vec<Ancestor<'a>>,
}

#[derive(Clone, Copy, Default)]
struct Ancestor<'a> {
    depth: usize,
    frame: Option<Frame<'a>>,
    /// How much of the lead its children share.
    lead_length: usize,
}

impl<'a> Guides<'a> {
    /// Returns what to draw before `node`, and its parent's frame.
    fn enter(
        &mut self,
        node: &Node<u64>,
        last_depth: usize,
        frame: Option<Frame<'a>>,
    ) -> (String, Option<Frame<'a>>) {
        while self.open.pop_if(|ancestor| ancestor.depth >= node.depth).is_some() {}
        let parent = self.open.last().copied().unwrap_or_default();
        self.lead.truncate(parent.lead_length);
        let (own, below) = match (node.depth, node.is_first, node.is_last) {
            (0, ..) => ("", ""),
            (_, true, true) => ("↳ ", ""),
            (_, _, false) => ("├ ", "│ "),
            (_, _, true) => ("└ ", "  "),
        };
        let lead = format!("{}{own}", self.lead);
        self.lead += below;
        self.open.push(Ancestor { depth: last_depth, frame, lead_length: self.lead.len() });
        (lead, parent.frame)
    }
}
