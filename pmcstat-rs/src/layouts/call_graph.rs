//! `-G`: for each counter and sampled function, a tree of its callers.

use std::io::Write;

use pmc_output::text::printable;
use pmc_profile::{Branch, Pruning};

use super::analysis::{Analysis, Error, word};
use super::counters::Counters;

impl Analysis<'_> {
    pub fn write_call_graph(&self, out: &mut dyn Write) -> Result<(), Error> {
        let (profile, events) = (&self.profile, self.recording.events());
        let names = profile.functions().map(word);
        let paths = profile.images().map(|image| self.rooted(&image.path));
        let counters = Counters::new(profile, events);
        let mut stacks = vec![Vec::new(); counters.list.len()];
        for (row, counter, count) in counters.deal(profile) {
            stacks[counter].push((row.stack, count));
        }
        let pruning = Pruning { least: 0, levels: Some(self.settings.depth) };
        for ((counter, shares), stacks) in counters.list.into_iter().zip(stacks).rev() {
            writeln!(
                out,
                "@ {} [{} samples]",
                printable(&events[counter.event.0].name),
                shares.samples
            )?;
            let (mut parents, mut last_image) = (vec![shares.samples], None);
            for node in profile.caller_tree(stacks.into_iter(), self.settings.by_address, pruning) {
                let (Branch::Frame(location), depth) = (node.branch, node.depth) else { continue };
                parents.truncate(depth + 1);
                let share = match parents[depth] {
                    parent if parent == node.size => "100.0".into(),
                    parent => format!("{:05.2}", 100.0 * node.size as f64 / parent as f64),
                };
                parents.push(node.size);
                let (function, count) = (profile[location].function, format!(" [{}] ", node.size));
                let gap = if depth == 0 { "\n" } else { "" };
                write!(
                    out,
                    "{gap}{0:depth$}{share}% {count:12}{0:depth$}{1}",
                    "", names[function]
                )?;
                let image = profile[function].image;
                match image.filter(|_| depth == 0 || image != last_image) {
                    Some(image) => writeln!(out, " @ {}", paths[image])?,
                    None => writeln!(out)?,
                }
                last_image = image;
            }
            writeln!(out)?;
        }
        Ok(())
    }
}
