//! `filter`: a log with only the chosen samples, and only the processes that those are of.

mod inherit;
mod kept;
mod lives;
mod rewrite;

use std::io::Write;
use std::path::Path;

use clap::Args;
use kept::Kept;
use pmc_output::Kind;
use rewrite::Rewriter;

use crate::error::Error;
use crate::inputs::{Chosen, Inputs, refuse_too_many};
use crate::options::Common;
use crate::output::Output;
use crate::view::{Product, Spec, View};

/// A smaller log, with only the chosen samples and their processes
#[derive(Debug, Args)]
pub struct Filter {
    #[command(flatten)]
    common: Common,
}

impl View for Filter {
    fn spec() -> Spec {
        let spec = Spec::new("filter", "out.pmclog --comm nginx --time 2..3 -o small.pmclog");
        Spec { has_weight: false, has_group_by: false, ..spec }
    }

    fn inputs(&self) -> Vec<&Path> {
        self.common.paths()
    }

    fn product(&self) -> Product {
        Product::binary(Kind::Log, &["pmclog"])
    }

    fn run(&self, out: &mut Output<'_>) -> Result<(), Error> {
        let inputs = Inputs::with_records(&self.common, out.messages)?;
        refuse_too_many(inputs.summaries.len(), &self.common.logs[0])?;
        inputs.for_each_chosen(|chosen| {
            if chosen.log.search().archive.is_some() {
                out.messages.note("the result is a log alone; the archive's files are not in it");
            }
            write(chosen, out)
        })
    }
}

/// If some samples are left out, so is the command line.
fn write(chosen: Chosen<'_>, out: &mut dyn Write) -> Result<(), Error> {
    let facts = chosen.log.facts();
    if let Some(container) = &facts.container {
        out.write_all(container.bytes())?;
    }
    if chosen.takes_all() {
        return chosen.for_each_record(|raw| Ok(out.write_all(raw.bytes())?));
    }
    let mut rewriter = Rewriter::new(Kept::find(chosen)?, chosen);
    let mut bytes = Vec::new();
    chosen.for_each_record(|raw| {
        bytes.clear();
        rewriter.push(raw, &mut bytes)?;
        Ok(out.write_all(&bytes)?)
    })
}
