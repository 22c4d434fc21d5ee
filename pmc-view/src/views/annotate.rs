//! `annotate`: a function's instructions and source lines, with their samples.

use std::cmp::Reverse;
use std::path::Path;

use clap::Args;
use pmc_image::demangle;
use pmc_profile::{Costs, Detail, Function, FunctionId, Profile, Qualifier, Query, Table};

use crate::error::Error;
use crate::inputs::{Inputs, Need, require_log};
use crate::options::{Common, Syntax};
use crate::output::Output;
use crate::render::labels;
use crate::render::listing::{self, Sources, TakenBranches};
use crate::view::{Spec, TABLE_FORMATS, View};

const MOST_SUGGESTED: usize = 8;

/// A function's source lines and instructions, with their samples
#[derive(Debug, Args)]
#[command(override_usage = "pmc-view annotate [OPTIONS] <LOG>... <FUNCTION>")]
pub struct Annotate {
    // clap allows no option between a list and an argument after it, so the function ends the list.
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    syntax: Syntax,
}

impl View for Annotate {
    fn spec() -> Spec {
        let spec = Spec::new("annotate", "out.pmclog ip_input --source-map /usr/src=src");
        Spec { formats: TABLE_FORMATS, ..spec }
    }

    fn inputs(&self) -> Vec<&Path> {
        let mut paths = self.common.paths();
        paths.pop();
        paths
    }

    fn run(&self, out: &mut Output<'_>) -> Result<(), Error> {
        let [logs @ .., _, name] = &self.common.logs[..] else {
            return Err(Error::Usage("give a log, and then a function as `top` names it".into()));
        };
        let (logs, name) = (&self.common.logs[..=logs.len()], name.to_string_lossy());
        let options = self.common.files.options(out.messages);
        let inputs =
            Inputs::open(logs, &self.common.choice, options, out.messages)?.with_one_event()?;
        inputs.require(Need::Records)?;
        let query = inputs.query();
        let query =
            Query { detail: Detail::Address, keeps_samples: query.filter.drops_samples(), ..query };
        let (mut sources, mut taken) = (Sources::default(), TakenBranches::default());
        let profile = inputs.profile_with(&query, &query, |source, profile| {
            sources.add_input(source);
            taken.add(&require_log(source)?.branches(&query, profile)?);
            Ok(())
        })?;

        let is_wanted = functions_called(&profile, &name);
        let is_wanted = |id| is_wanted[id];
        let costs = Costs::of(&profile);
        let mut listings = listing::listings(&profile, &costs, is_wanted, self.syntax.is_intel());
        taken.add_to(&mut listings);
        if listings.is_empty() {
            let others = suggestions(&profile, &costs, &name);
            return Err(Error::NoSuchFunction { name: name.into(), others });
        }
        out.is_private =
            profile.locations().iter().any(|at| at.is_kernel && is_wanted(at.function));
        let caption = inputs.caption(&profile);
        if out.is_text() {
            listing::write_text(&listings, &caption, &mut sources, out.width, out)?;
        } else {
            listing::write_data(&listings, &caption, out)?;
        }
        out.sources_read = sources.places(&listings);
        for warning in sources.warnings(&listings) {
            out.messages.warn(&warning);
        }
        Ok(())
    }
}

/// `text` is a name, and perhaps after `@` some of: its image, its source file and its address.
fn functions_called(profile: &Profile, text: &str) -> Table<FunctionId, bool> {
    let (name, which) = text.split_once(" @ ").unwrap_or((text, ""));
    let (demangled, qualifiers) = (demangle(name), profile.qualifiers());
    let is_called = |(function, qualifier): (&Function, &Qualifier)| {
        // A C++ function may be given without its parameters.
        let rest = function.name.strip_prefix(&*demangled);
        if *function.name != *name
            && !rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('('))
        {
            return false;
        }
        let words = [
            qualifier.text(),
            function.image.map(|image| profile[image].base_name().into()),
            function.declaration.as_ref().map(|at| at.base_name().into()),
            function.start.map(|start| format!("{start:#x}")),
        ];
        let known: Vec<_> = words.iter().flatten().flat_map(|words| words.split(", ")).collect();
        which.is_empty() || which.split(", ").all(|word| known.contains(&word))
    };
    profile.functions().iter().zip(qualifiers.iter()).map(is_called).collect()
}

/// The busiest functions with `name` in theirs, or else of all.
fn suggestions(profile: &Profile, costs: &Costs<'_, u64>, name: &str) -> String {
    let (costs, wanted) = (costs.functions(), name.to_lowercase());
    let mut ids: Vec<_> = profile.functions().ids().collect();
    ids.sort_by_key(|&id| Reverse((costs[id].own, costs[id].total)));
    let labels = labels::of_functions(profile);
    let names = ids.into_iter().map(|id| &*labels[id]);
    let similar = names.clone().filter(|name| name.to_lowercase().contains(&wanted));
    match similar.take(MOST_SUGGESTED).collect::<Vec<_>>().join(", ") {
        none if none.is_empty() => {
            format!(
                "the busiest are: {}",
                names.take(MOST_SUGGESTED).collect::<Vec<_>>().join(", ")
            )
        }
        similar => format!("there is: {similar}"),
    }
}
