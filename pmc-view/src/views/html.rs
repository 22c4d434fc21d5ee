//! `html`: one page that holds a profile and the means to explore it.

use std::path::Path;

use clap::Args;
use pmc_output::privacy;
use pmc_profile::{Axis, Detail, Event, Profile, Query, Source, Split};

use crate::error::Error;
use crate::inputs::{Doubts, Inputs, Need};
use crate::options::{Common, Syntax};
use crate::output::Output;
use crate::page::{self, Code, Listed, Page, Wakings};
use crate::render::health::{self, Health};
use crate::render::listing::Sources;
use crate::view::{Product, Spec, View};

/// Each stack may have a count in every column, so large logs get fewer.
const COLUMNS: usize = 400;
const COLUMNS_OF_LARGE: usize = 80;
const LARGE: u64 = 500_000;

/// One page with a timeline, flame graphs, tables and code, which needs no network
#[derive(Debug, Args)]
pub struct Html {
    /// The heading of the page [default: the log's name]
    #[arg(long)]
    title: Option<String>,
    /// Show the whole recorded command line, and not just the program's name
    #[arg(long)]
    command_line: bool,
    /// Include the text of the hottest functions' source lines
    #[arg(long, conflicts_with = "no_code")]
    sources: bool,
    /// Leave out their instructions and line numbers too
    #[arg(long)]
    no_code: bool,
    #[command(flatten)]
    syntax: Syntax,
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
        let events = inputs.summaries.iter().flat_map(|own| &own.events);
        let is_large = events.map(Event::samples).sum::<u64>() > LARGE;
        let axis = axis(&inputs, if is_large { COLUMNS_OF_LARGE } else { COLUMNS });
        let has_code = !self.no_code && inputs.have(Need::Records);
        let mut needed = Query { with_wall: true, ..inputs.query() };
        needed.split.labels = true;
        let wanted = Query {
            split: Split {
                process: true,
                thread: true,
                cpu: inputs.have(Need::Cpus),
                labels: true,
                time: axis,
            },
            detail: if has_code && !is_large { Detail::BareAddress } else { Detail::Function },
            keeps_samples: inputs.have(Need::Waits),
            ..needed.clone()
        };

        let (mut texts, mut doubts) = (Vec::new(), Doubts::default());
        let (mut wakings, mut sources) = (Wakings::default(), Sources::to_be_shared());
        let mut profile = inputs.profile_with(&needed, &wanted, |source, profile| {
            if inputs.is_described(source) {
                texts.push(self.describe(source, profile, &inputs)?);
            }
            doubts.add_input(source, profile);
            sources.add_input(source);
            wakings.add_input(source, profile, &wanted)
        })?;
        let warnings = out.messages.take_warnings();
        let code = match (has_code, is_large) {
            (false, _) if self.no_code => Code::absent("The page was made with --no-code.".into()),
            (false, _) => Code::absent("Its input has no addresses.".into()),
            (true, false) => {
                let code = self.code(&profile, &mut sources, out);
                let sites = code.sites(&profile);
                profile = profile.with_addresses_of(|at| sites[at] != 0);
                code
            }
            // An address in each of its stacks would make the page several times larger.
            (true, true) => {
                let no_inline = needed.no_inline || needed.filter.is_empty();
                let query = Query {
                    detail: Detail::BareAddress,
                    no_inline,
                    with_wall: true,
                    ..inputs.query()
                };
                let by_address = inputs.count(&query, |_, _| Ok(()))?;
                let mut code = self.code(&by_address, &mut sources, out);
                code.fix_counts(&by_address, inputs.events_of(&profile).into_iter());
                code
            }
        };
        let profile = &profile.without_unknown_runs();
        let health = &(health::of_folders(&inputs, None) + &texts.join("\n"));
        out.is_private |= privacy::has_kernel_addresses(profile)
            || wakings.has_kernel_addresses
            || warnings.iter().chain([health]).any(|text| privacy::mentions_kernel_address(text));
        let page = Page {
            title: &self.title.clone().unwrap_or_else(|| inputs.summaries[0].title()),
            health,
            warnings: (&warnings, &doubts.by_event(profile)),
            inputs: &inputs,
            profile,
            axis,
            code: &code,
            wakings: &wakings,
        };
        Ok(page.write(out)?)
    }
}

fn axis(inputs: &Inputs<'_>, columns: usize) -> Option<Axis> {
    let span = inputs.chosen_span().filter(|_| inputs.have(Need::Times))?;
    Some(match inputs.clock() {
        Some(clock) => clock.axis_fitting(&span, columns),
        None => Axis::fitting(&span, columns),
    })
}

impl Html {
    /// That of the hottest functions in a profile that has addresses.
    fn code(&self, profile: &Profile, sources: &mut Sources, out: &mut Output<'_>) -> Code {
        let listed = Listed::new(profile, self.syntax.is_intel());
        out.is_private |= listed.has_kernel_code();
        out.sources_read = sources.places(&listed.listings);
        let code = listed.code(self.sources.then_some(sources));
        for warning in sources.warnings(&listed.listings) {
            out.messages.warn(&warning);
        }
        code
    }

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
