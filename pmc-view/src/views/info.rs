//! `info`: what a log is, and whether to trust it.

use std::io::Write;
use std::path::Path;

use clap::Args;
use pmc_output::privacy;
use pmc_profile::{Detail, Query};

use crate::error::Error;
use crate::inputs::Inputs;
use crate::options::Common;
use crate::output::{Format, Output};
use crate::render::health::{self, Health, Selected};
use crate::render::json;
use crate::view::{Spec, View};

/// What a log is, and whether to trust it
#[derive(Debug, Args)]
pub struct Info {
    /// List every place in which a file was not found
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    common: Common,
}

impl View for Info {
    fn spec() -> Spec {
        Spec {
            formats: &[Format::Text, Format::Json],
            has_json_lines: true,
            has_weight: false,
            has_group_by: false,
            ..Spec::new("info", "out.pmclog --sysroot router/")
        }
    }

    fn inputs(&self) -> Vec<&Path> {
        self.common.paths()
    }

    fn run(&self, out: &mut Output<'_>) -> Result<(), Error> {
        self.common.choice.require_one_event()?;
        let mut inputs = Inputs::of_all_events(&self.common, out.messages)?;
        inputs.take_only(inputs.event().to_owned());
        let filtered = Query { detail: Detail::NoStacks, no_lost: true, ..inputs.query() };
        inputs.check(&filtered)?;
        let (mut texts, mut is_empty) = (Vec::new(), true);
        inputs.for_each(|source| {
            if out.is_text() && !inputs.is_described(source) {
                is_empty = is_empty
                    && inputs.choice.filters()
                    && source.profile(&filtered)?.samples() == 0;
                return Ok(());
            }
            let profile = source.profile(&health::query(inputs.event()))?;
            inputs.note_missing_images(&profile);
            let mut health = Health::new(source, &profile, inputs.event());
            if let Some(filters) = inputs.choice.description().filter(|_| inputs.choice.filters()) {
                let samples = source.profile(&filtered)?.samples();
                is_empty &= samples == 0;
                health.selected = Some(Selected { samples, filters });
            }
            texts.push(match out.format {
                Format::Json => json::indented(&health.json()) + "\n",
                _ => health.text(self.verbose, out.width),
            });
            Ok(())
        })?;
        inputs.explain_if_empty(is_empty)?;
        let text = match out.is_text() {
            true => health::of_folders(&inputs, out.width) + &texts.join("\n"),
            false => texts.concat(),
        };
        // It shows no frames, but may tell at which address a kernel's file does not fit.
        out.is_private = privacy::mentions_kernel_address(&text);
        Ok(out.write_all(text.as_bytes())?)
    }
}
