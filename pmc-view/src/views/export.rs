//! `export`: the samples in another tool's format.

use std::path::Path;

use clap::{Args, ValueEnum};
use pmc_output::{Kind, privacy};
use pmc_profile::{Detail, Event, Profile, Query, Weighting};

use crate::error::{Error, refuse_if};
use crate::export::compiler::{Recorded, bolt, llvm};
use crate::export::{callgrind, data_set, firefox, parquet, pprof, speedscope};
use crate::inputs::{Inputs, Need, is_folder_of_logs};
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
    /// Whether the output is called `*.parquet`.
    #[arg(skip)]
    names_one_file: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Target {
    Pprof,
    Firefox,
    Speedscope,
    Callgrind,
    Parquet,
    LlvmSample,
    Bolt,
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
            Target::Callgrind | Target::LlvmSample | Target::Bolt => Product::text(&[]),
            Target::Parquet => Product::binary(Kind::Report, &["parquet"]),
        }
    }

    fn take_suffix(&mut self, suffix: &str) {
        self.names_one_file = suffix == "parquet";
    }

    fn writes_folder(&self) -> bool {
        let has_folder = self.common.logs.iter().any(|path| is_folder_of_logs(path));
        self.to == Target::Parquet && has_folder && !self.names_one_file
    }

    fn run(&self, out: &mut Output<'_>) -> Result<(), Error> {
        let choice = &self.common.choice;
        let is_for_compiler = matches!(self.to, Target::LlvmSample | Target::Bolt);
        let has_stray_roots =
            (self.keeps_samples() || is_for_compiler) && !choice.group_by.is_empty();
        refuse_if(has_stray_roots, "this view has no root frames, and so no --group-by")?;
        let has_stray_weight =
            self.to == Target::Parquet && choice.query().weighting == Weighting::Period;
        refuse_if(has_stray_weight, "this view does not have --weight period")?;
        if is_for_compiler {
            return self.write_for_compiler(out);
        }
        if let Some(folder) = out.folder {
            let is_partial = choice.description().is_some() || !choice.event.is_empty();
            refuse_if(
                is_partial,
                "a data set takes whole segments; choose samples in its queries",
            )?;
            choice.check()?;
            return data_set::write(
                &self.common,
                folder,
                |inputs| self.count(inputs),
                out.messages,
            );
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
        let profile = self.count(&inputs)?;
        inputs.report_gaps();
        out.is_private = privacy::has_kernel_addresses(&profile);
        match self.to {
            Target::Pprof => pprof::write(&profile, &inputs, out)?,
            Target::Firefox => firefox::write(&profile, &inputs, out)?,
            Target::Speedscope => speedscope::write(&profile, &inputs.caption(&profile), out)?,
            Target::Callgrind => callgrind::write(&profile, &inputs, out)?,
            _ => parquet::write(&profile, &inputs, parquet::Place::Alone, out)?,
        }
        Ok(())
    }
}

impl Export {
    fn write_for_compiler(&self, out: &mut Output<'_>) -> Result<(), Error> {
        self.common.choice.require_one_event()?;
        self.common.choice.require_all_frames()?;
        let inputs = Inputs::of_all_events(&self.common, out.messages)?;
        let is_of_waits = Event::is_of_waits(inputs.event());
        refuse_if(is_of_waits, "a compiler needs samples of running code, not waits")?;
        match self.to {
            Target::Bolt => {
                bolt::write(&Recorded::choose(&inputs, |_| Ok(()))?, inputs.event(), out)
            }
            _ => llvm::write(&Recorded::choose(&inputs, llvm::check)?, out),
        }
    }

    fn keeps_samples(&self) -> bool {
        matches!(self.to, Target::Firefox | Target::Parquet)
    }

    fn count(&self, inputs: &Inputs<'_>) -> Result<Profile, Error> {
        let keeps_samples = self.keeps_samples();
        let mut query = Query { keeps_samples, with_wall: !keeps_samples, ..inputs.query() };
        query.split.labels |= matches!(self.to, Target::Pprof | Target::Parquet);
        let mut wanted = query.clone();
        match self.to {
            Target::Pprof => wanted.detail = Detail::Address,
            Target::Callgrind => wanted.detail = Detail::Line,
            Target::Parquet => wanted.split.cpu = inputs.have(Need::Cpus),
            _ => {}
        }
        if self.to != Target::Callgrind {
            By::Thread.split(&mut wanted.split);
        }
        inputs.profile_with(&query, &wanted, |_, _| Ok(()))
    }
}
