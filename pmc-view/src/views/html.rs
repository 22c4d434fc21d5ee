//! `html`: one page that holds a profile and the means to explore it.

use std::path::Path;

use clap::Args;
use pmc_output::privacy;
use pmc_profile::{Axis, Event, Profile, Query, Source};

use crate::error::Error;
use crate::inputs::{Inputs, Need};
use crate::options::{By, Common};
use crate::output::Output;
use crate::page::{self, Page};
use crate::render::health::{self, Health};
use crate::view::{Product, Spec, View};

/// Each stack may have a count in every column, so large logs get fewer.
const COLUMNS: usize = 400;
const COLUMNS_OF_LARGE: usize = 80;
const LARGE: u64 = 500_000;

/// One page with a flame graph, a table and a timeline, which needs no network
#[derive(Debug, Args)]
pub struct Html {
    /// The heading of the page [default: the log's name]
    #[arg(long)]
    title: Option<String>,
    /// Show the whole recorded command line, and not just the program's name
    #[arg(long)]
    command_line: bool,
    #[command(flatten)]
    common: Common,
}

impl View for Html {
    fn spec() -> Spec {
        Spec::new("html", "out.pmclog -o out.html")
    }

    fn inputs(&self) -> Vec<&Path> {
        self.common.paths()
    }

    fn product(&self) -> Product {
        Product::text(&["html", "htm"])
    }

    fn run(&self, out: &mut Output<'_>) -> Result<(), Error> {
        let inputs = Inputs::of_all_events(&self.common, out.messages)?;
        let samples: u64 =
            inputs.summaries.iter().flat_map(|own| &own.events).map(Event::samples).sum();
        let columns = if samples > LARGE { COLUMNS_OF_LARGE } else { COLUMNS };
        let span = inputs.chosen_span().filter(|_| inputs.have(Need::Times));
        let axis = span.map(|span| match inputs.clock() {
            Some(clock) => clock.axis_fitting(&span, columns),
            None => Axis::fitting(&span, columns),
        });
        let mut query = Query { with_wall: true, ..inputs.query() };
        query.split.labels = true;
        let mut wanted = query.clone();
        By::Thread.split(&mut wanted.split);
        wanted.split.time = axis;

        let mut texts = Vec::new();
        let profile = inputs.profile_with(&query, &wanted, |source, profile| {
            if inputs.is_described(source) {
                texts.push(self.describe(source, profile, &inputs)?);
            }
            Ok(())
        })?;
        let (profile, health) =
            (profile.without_unknown_runs(), health::of_folders(&inputs, None) + &texts.join("\n"));
        out.is_private =
            privacy::has_kernel_addresses(&profile) || privacy::mentions_kernel_address(&health);
        let title = &self.title.clone().unwrap_or_else(|| inputs.summaries[0].title());
        Ok(Page { title, health: &health, inputs: &inputs, profile: &profile, axis }.write(out)?)
    }
}

impl Html {
    /// What `info` says of an input. `shown` is its part of the page.
    fn describe(
        &self,
        source: &Source,
        shown: &Profile,
        inputs: &Inputs<'_>,
    ) -> Result<String, Error> {
        let event = inputs.event();
        let is_whole = inputs.choice.description().is_none() && shown.events().eq([event]);
        let whole = (!is_whole).then(|| source.profile(&health::query(event))).transpose()?;
        let text = Health::new(source, whole.as_ref().unwrap_or(shown), event).text(false, None);
        let capture = source.recording().and_then(|log| log.facts().capture.as_ref());
        Ok(match capture.filter(|_| !self.command_line) {
            Some(capture) => page::without_arguments(&text, &capture.command),
            None => text,
        })
    }
}
