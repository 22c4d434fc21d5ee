//! `export`: the samples in another tool's format.

use std::path::Path;

use clap::{Args, ValueEnum};
use pmc_output::{Kind, privacy};
use pmc_profile::{Detail, Query, Weighting};

use crate::error::{Error, refuse_if};
use crate::export::{callgrind, firefox, pprof, speedscope};
use crate::inputs::{Inputs, Need};
use crate::options::{By, Common};
use crate::output::Output;
use crate::view::{Product, Spec, View};

/// The samples in another tool's format
#[derive(Debug, Args)]
pub struct Export {
    /// The format
    #[arg(long, value_enum, value_name = "FORMAT")]
    to: Target,
    #[command(flatten)]
    common: Common,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Target {
    Pprof,
    Firefox,
    Speedscope,
    Callgrind,
    Parquet,
}

impl View for Export {
    fn spec() -> Spec {
        Spec::new("export", "out.pmclog --to pprof -o out.pb.gz")
    }

    fn inputs(&self) -> Vec<&Path> {
        self.common.paths()
    }

    fn product(&self) -> Product {
        match self.to {
            Target::Pprof => Product::binary(Kind::Report, &["pb.gz", "gz"]),
            Target::Firefox | Target::Speedscope => Product::text(&["json"]),
            Target::Callgrind => Product::text(&[]),
            Target::Parquet => Product::binary(Kind::Report, &["parquet"]),
        }
    }

    fn run(&self, out: &mut Output<'_>) -> Result<(), Error> {
        let choice = &self.common.choice;
        let keeps_samples = matches!(self.to, Target::Firefox | Target::Parquet);
        let has_stray_roots = keeps_samples && !choice.group_by.is_empty();
        refuse_if(has_stray_roots, "this view has no root frames, and so no --group-by")?;
        let has_stray_weight =
            self.to == Target::Parquet && choice.query().weighting == Weighting::Period;
        refuse_if(has_stray_weight, "this view does not have --weight period")?;
        if self.to == Target::Parquet && !cfg!(feature = "parquet") {
            return Err(Error::NoParquet);
        }
        let inputs = match self.to {
            Target::Firefox | Target::Speedscope => {
                Inputs::of_one_event(&self.common, out.messages)?
            }
            _ => Inputs::of_all_events(&self.common, out.messages)?,
        };
        if self.to == Target::Firefox {
            inputs.require(Need::Times)?;
        }
        let mut query = Query { keeps_samples, with_wall: !keeps_samples, ..inputs.query() };
        query.split.labels |= matches!(self.to, Target::Pprof | Target::Parquet);
        let mut wanted = query.clone();
        match self.to {
            Target::Pprof => wanted.detail = Detail::Address,
            Target::Callgrind => wanted.detail = Detail::Line,
            Target::Parquet => wanted.split.cpu = inputs.have(Need::Cpus),
            Target::Firefox | Target::Speedscope => {}
        }
        if self.to != Target::Callgrind {
            By::Thread.split(&mut wanted.split);
        }
        let profile = inputs.profile_with(&query, &wanted, |_, _| Ok(()))?;
        inputs.report_gaps();
        out.is_private = privacy::has_kernel_addresses(&profile);
        match self.to {
            Target::Pprof => pprof::write(&profile, &inputs, out)?,
            Target::Firefox => firefox::write(&profile, &inputs, out)?,
            Target::Speedscope => speedscope::write(&profile, &inputs.caption(&profile), out)?,
            Target::Callgrind => callgrind::write(&profile, &inputs, out)?,
            Target::Parquet => {
                #[cfg(feature = "parquet")]
                crate::export::parquet::write(&profile, &inputs, out)?;
            }
        }
        Ok(())
    }
}
