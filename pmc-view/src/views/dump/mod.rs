//! `dump`: every record of a log, one to a line, in file order.

mod fields;
mod lines;

use std::io::Write;
use std::path::Path;

use clap::Args;
use lines::Line;
use pmc_profile::Chunk;
use pmclog_format::extension::Assembler;

use crate::error::Error;
use crate::inputs::{Chosen, Inputs};
use crate::options::Common;
use crate::output::{Format, Output};
use crate::view::{Spec, View};

/// The records, as text or JSON lines
#[derive(Debug, Args)]
pub struct Dump {
    #[command(flatten)]
    common: Common,
}

impl View for Dump {
    fn spec() -> Spec {
        Spec {
            formats: &[Format::Text, Format::Json],
            has_json_lines: true,
            has_weight: false,
            has_group_by: false,
            ..Spec::new("dump", "out.pmclog --format json")
        }
    }

    fn inputs(&self) -> Vec<&Path> {
        self.common.paths()
    }

    fn run(&self, out: &mut Output<'_>) -> Result<(), Error> {
        out.is_private = true;
        Inputs::with_records(&self.common, out.messages)?
            .for_each_chosen(|chosen| write(chosen, out))
    }
}

/// The lines of one chunk.
#[derive(Default)]
struct Rendered {
    text: Vec<u8>,
    /// An extension may begin in another chunk, so its pieces wait to be put together in order.
    pieces: Vec<Piece>,
}

struct Piece {
    /// Where its line belongs in the text.
    position: usize,
    offset: u64,
    bytes: Vec<u8>,
}

fn write(chosen: Chosen<'_>, out: &mut Output<'_>) -> Result<(), Error> {
    let (is_json, format) = (out.format == Format::Json, chosen.log.facts().format);
    let render = |chunk: Chunk<'_>, Rendered { text, pieces }: &mut Rendered| {
        text.clear();
        pieces.clear();
        let mut assembler = Assembler::default();
        for raw in chosen.records(chunk) {
            if raw.is_extension() && !raw.is_sample_note() {
                let bytes = raw.bytes().to_vec();
                pieces.push(Piece { position: text.len(), offset: raw.offset(), bytes });
            } else {
                Line { out: text, is_json }.record(&raw, &mut assembler);
            }
        }
    };
    let (mut assembler, mut line) = (Assembler::default(), Vec::new());
    chosen.log.stream().render_chunks(render, |Rendered { text, pieces }| {
        let mut written = 0;
        for piece in pieces {
            line.clear();
            line.extend_from_slice(&text[written..piece.position]);
            written = piece.position;
            if let Ok(raw) = format.frame(&piece.bytes, piece.offset) {
                Line { out: &mut line, is_json }.record(&raw, &mut assembler);
            }
            out.write_all(&line)?;
        }
        Ok(out.write_all(&text[written..])?)
    })
}
