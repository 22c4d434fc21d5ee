//! One line for each distinct stack, as flame graph tools take them.

use std::borrow::Cow;
use std::io::{self, Write};

use pmc_profile::Profile;
use rayon::prelude::*;

use crate::printable;

/// A name as one frame of a line: `;` would split it, so it becomes `:`.
pub(crate) fn frame_text(name: &str) -> Cow<'_, str> {
    match printable(name) {
        text if text.contains(';') => text.replace(';', ":").into(),
        text => text,
    }
}

/// Writes each stack from its root on, joined by `;`, then a space and its samples.
pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    // Frames of different images may share a name, and then their stacks share a line.
    let texts: Vec<_> = profile.frames().iter().map(|frame| frame_text(&frame.name)).collect();
    let mut names: Vec<&str> = texts.iter().map(|text| &**text).collect();
    names.sort();
    names.dedup();
    let ids: Vec<_> =
        texts.iter().map(|text| names.partition_point(|name| *name < &**text)).collect();
    let stack = |row| profile.frame_indices(row).iter().map(|&frame| ids[frame as usize]);

    let mut rows: Vec<_> = profile.rows().iter().collect();
    rows.par_sort_by(|a, b| stack(a).cmp(stack(b)));
    let mut line = Vec::new();
    for same in rows.chunk_by(|a, b| stack(a).eq(stack(b))) {
        line.clear();
        for id in stack(same[0]) {
            line.extend_from_slice(names[id].as_bytes());
            line.push(b';');
        }
        line.pop();
        writeln!(line, " {}", same.iter().map(|row| row.samples).sum::<u64>())?;
        out.write_all(&line)?;
    }
    Ok(())
}
