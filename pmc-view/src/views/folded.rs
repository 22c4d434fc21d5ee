//! `folded`: one line for each distinct stack, as flame graph tools take them.

use std::io::{self, Write};
use std::path::Path;

use clap::Args;
use pmc_output::text::number;
use pmc_output::{privacy, write_parts};
use pmc_profile::{Detail, Profile, Query, Row, StackWalk, Unit};

use crate::error::Error;
use crate::inputs::Inputs;
use crate::options::Common;
use crate::output::Output;
use crate::render::labels::folded_frame;
use crate::view::{Spec, View};

const STACKS_PER_PART: usize = 1024;

/// One line for each distinct stack, with its samples
#[derive(Debug, Args)]
pub struct Folded {
    #[command(flatten)]
    common: Common,
}

impl View for Folded {
    fn spec() -> Spec {
        Spec::new("folded", "out.pmclog --no-inline")
    }

    fn inputs(&self) -> Vec<&Path> {
        self.common.paths()
    }

    fn run(&self, out: &mut Output<'_>) -> Result<(), Error> {
        let inputs = Inputs::of_one_event(&self.common, out.messages)?;
        let profile = inputs.profile(&Query { detail: Detail::Name, ..inputs.query() })?;
        inputs.report_caption(&profile);
        out.is_private = privacy::has_kernel_addresses(&profile);
        let has_fractions = profile.unit(inputs.event()) == Unit::Millionths;
        Ok(write(profile, has_fractions, out)?)
    }
}

/// Writes each stack from its root on, joined by `;`, then a space and its amount.
fn write(profile: Profile, has_fractions: bool, out: &mut dyn Write) -> io::Result<()> {
    let profile = profile.joined_by_text(folded_frame);
    let texts =
        profile.locations().map(|at| format!("{};", folded_frame(&profile[at.function].name)));
    let stacks: Vec<_> = profile.rows().chunk_by(|a, b| a.stack == b.stack).collect();
    let render = |part: &&[&[Row]], lines: &mut Vec<u8>| {
        let (mut path, mut text) = (StackWalk::default(), Vec::new());
        // Where each frame of the path ends in the text.
        let mut ends = vec![0];
        for rows in *part {
            let (kept, added) = path.move_to(rows[0].stack, &profile);
            ends.truncate(kept + 1);
            text.truncate(ends[kept]);
            for &stack in added {
                text.extend_from_slice(texts[profile.last(stack)].as_bytes());
                ends.push(text.len());
            }
            let amount: u64 = rows.iter().map(|row| profile.amount(row)).sum();
            lines.extend_from_slice(&text[..text.len().saturating_sub(1)]);
            let (fraction, mut whole) =
                (has_fractions.then(|| number(amount, Unit::Millionths)), itoa::Buffer::new());
            for piece in [" ", fraction.as_deref().unwrap_or(whole.format(amount)), "\n"] {
                lines.extend_from_slice(piece.as_bytes());
            }
        }
    };
    write_parts(&Vec::from_iter(stacks.chunks(STACKS_PER_PART)), render, out)
}
