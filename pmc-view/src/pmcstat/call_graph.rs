//! `-G`: for each counter and sampled function, a tree of its callers.

use std::io::{self, Write};

use pmc_profile::Frame;

use super::{Analysis, word};
use crate::printable;
use crate::tree::{Shape, What, flatten_stacks};

impl Analysis<'_> {
    /// Writes the call graph of `-G`.
    pub fn write_call_graph(&self, out: &mut dyn Write) -> io::Result<()> {
        let frames = self.profile.frames();
        let names: Vec<_> = frames.iter().map(name).collect();
        // Only sampled addresses are kept apart, so each caller stands for all of its function's.
        let mut first_of = foldhash::HashMap::default();
        let functions: Vec<u32> = (frames.iter().zip(0..))
            .map(|(frame, index)| *first_of.entry((&frame.name, &frame.image)).or_insert(index))
            .collect();
        for (counter, rows) in self.rows_by_counter().into_iter().rev() {
            let cut = |row| {
                let stack = self.profile.frame_indices(row);
                let mut stack = stack[stack.len().saturating_sub(self.settings.depth)..].to_vec();
                stack.iter_mut().rev().skip(1).for_each(|at| *at = functions[*at as usize]);
                (stack, row.samples)
            };
            let stacks: Vec<_> = rows.into_iter().map(cut).collect();
            let samples = stacks.iter().map(|stack| stack.1).sum();
            writeln!(out, "@ {} [{samples} samples]", printable(self.event_name(counter)))?;
            let stacks = stacks.iter().map(|(stack, samples)| (&stack[..], *samples)).collect();
            let (mut parents, mut last_image) = (vec![samples], &None);
            for node in flatten_stacks(stacks, Shape { from_leaves: true, ..Shape::default() }) {
                let (What::Frame(frame), depth) = (node.what, node.depth) else { continue };
                parents.truncate(depth + 1);
                let share = match parents[depth] {
                    parent if parent == node.total => "100.0".into(),
                    parent => format!("{:05.2}", 100.0 * node.total as f64 / parent as f64),
                };
                parents.push(node.total);
                let (gap, count) =
                    (if depth == 0 { "\n" } else { "" }, format!(" [{}] ", node.total));
                write!(
                    out,
                    "{gap}{0:depth$}{share}% {count:12}{0:depth$}{1}",
                    "", names[frame as usize]
                )?;
                let image = &frames[frame as usize].image;
                match image.as_deref().filter(|_| depth == 0 || image != last_image) {
                    Some(path) => writeln!(out, " @ {}", self.rooted(path))?,
                    None => writeln!(out)?,
                }
                last_image = image;
            }
            writeln!(out)?;
        }
        Ok(())
    }
}

/// The symbol, or else the bare address, as the image is named beside it.
fn name(frame: &Frame) -> String {
    match frame.name.rsplit_once('+') {
        Some((_, address)) if !frame.is_named => address.into(),
        _ => word(&frame.name),
    }
}
