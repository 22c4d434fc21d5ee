//! callgrind's format, with a column for each event.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use pmc_profile::{Frame, Profile};

use crate::{IndexSet, printable};

/// Its image, source file and name.
type Function<'a> = [&'a str; 3];

fn function(frame: &Frame) -> Function<'_> {
    [frame.image.as_deref().unwrap_or("???"), frame.file.as_deref().unwrap_or("???"), &frame.name]
}

/// Writes a profile, best of [`Detail::Line`](pmc_profile::Detail::Line). `event` comes first.
pub fn write_callgrind(profile: &Profile, event: &str, out: &mut dyn Write) -> io::Result<()> {
    let events = super::events(profile, event);
    // For each function: by line and callee, the samples of each event.
    let mut costs = BTreeMap::<_, BTreeMap<_, Vec<u64>>>::new();
    let mut totals = vec![0; events.len()];
    for row in profile.rows() {
        let column = events.get_index_of(&*profile.group(row).event).unwrap_or(0);
        let (mut stack, mut callees) = (profile.stack(row).peekable(), BTreeSet::new());
        totals[column] += row.samples;
        callees.extend(stack.peek().map(|root| function(root)));
        while let Some(frame) = stack.next() {
            let callee = stack.peek().map(|callee| function(callee));
            // Readers add up the calls to a function, so a recursive one is entered only once.
            let samples =
                if callee.is_none_or(|callee| callees.insert(callee)) { row.samples } else { 0 };
            let lines = costs.entry(function(frame)).or_default();
            lines
                .entry((frame.line.unwrap_or(0), callee))
                .or_insert_with(|| vec![0; events.len()])[column] += samples;
        }
    }

    let numbers =
        |counts: &[u64]| counts.iter().map(|count| format!(" {count}")).collect::<String>();
    let word = |(index, event): (usize, &&str)| {
        format!(" {}_{index}", event.replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
    };
    let columns: String = events.iter().enumerate().map(word).collect();
    writeln!(
        out,
        "# callgrind format\nversion: 1\ncreator: pmc-view\npositions: line\nevents:{columns}\nsummary:{}",
        numbers(&totals)
    )?;
    let mut known = <[IndexSet<&str>; 3]>::default();
    let mut name = |keys: [&str; 3], function, out: &mut dyn Write| {
        keys.iter().zip(&mut known).zip::<Function<'_>>(function).try_for_each(
            |((key, known), text)| match known.insert_full(text) {
                (index, true) => writeln!(out, "{key}=({}) {}", index + 1, printable(text)),
                (index, false) => writeln!(out, "{key}=({})", index + 1),
            },
        )
    };
    for (function, lines) in costs {
        writeln!(out)?;
        name(["ob", "fl", "fn"], function, out)?;
        for ((line, callee), counts) in lines {
            if let Some(callee) = callee {
                name(["cob", "cfi", "cfn"], callee, out)?;
                writeln!(out, "calls={} 0", counts.iter().copied().max().unwrap_or(0).max(1))?;
            }
            writeln!(out, "{line}{}", numbers(&counts))?;
        }
    }
    Ok(())
}
