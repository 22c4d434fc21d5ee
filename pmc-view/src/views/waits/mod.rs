//! `waits`: where threads wait, for how long, and who wakes them.

mod idle;
mod kinds;
mod places;
mod print;

use std::path::Path;

use clap::Args;
use places::Places;
use pmc_output::privacy;
use pmc_profile::{Event, Query, Role, Split};

use crate::error::{Error, refuse_if};
use crate::inputs::{Inputs, Need};
use crate::options::{Common, Limit};
use crate::output::Output;
use crate::view::{Spec, TABLE_FORMATS, View};

/// Where threads wait, for how long, and who wakes them
#[derive(Debug, Args)]
pub struct Waits {
    #[command(flatten)]
    limit: Limit,
    #[command(flatten)]
    common: Common,
}

impl View for Waits {
    fn spec() -> Spec {
        let spec = Spec::new("waits", "out.pmclog --label request=42");
        Spec { formats: TABLE_FORMATS, has_weight: false, ..spec }
    }

    fn inputs(&self) -> Vec<&Path> {
        self.common.paths()
    }

    fn run(&self, out: &mut Output<'_>) -> Result<(), Error> {
        let is_of_waits = |name: &String| name == Event::OFF_CPU || name == Event::WALL;
        let has_other_event = !self.common.choice.event.iter().all(is_of_waits);
        refuse_if(has_other_event, "this view always shows off-cpu and wall; leave out --event")?;
        let mut inputs = Inputs::of_all_events(&self.common, out.messages)?;
        inputs.require(Need::Waits)?;
        let events = || inputs.summaries.iter().map(|input| &input.events);
        let has_wall = events().all(|own| own.iter().any(|event| event.role == Role::Wall));
        inputs.take_only(if has_wall { Event::WALL } else { Event::OFF_CPU }.into());

        let needed = Query { keeps_samples: true, ..inputs.query() };
        let split = Split { process: true, thread: true, ..needed.split };
        let wanted = Query { split: Split { labels: true, ..split }, ..needed.clone() };
        let (no_inline, no_demangle) = (needed.no_inline, needed.no_demangle);
        let of_wakers = Query {
            split: Split { labels: false, ..split },
            takes_wakers: true,
            keeps_samples: true,
            no_lost: true,
            no_inline,
            no_demangle,
            ..Query::default()
        };
        let mut places = Places::default();
        let profile = inputs.profile_with(&needed, &wanted, |source, profile| {
            let wakers = source.profile(&of_wakers)?;
            out.is_private |= privacy::has_kernel_addresses(&wakers);
            places.add(profile, &wakers, &inputs.choice.group_by);
            Ok(())
        })?;
        out.is_private |= privacy::has_kernel_addresses(&profile);
        let mut caption = inputs.caption(&profile);
        caption.notes.extend(inputs.logs().filter_map(pmc_output::advice::about_waits).take(1));
        let report = print::Report::new(places, caption);
        Ok(if out.is_text() {
            report.write_text(self.limit.rows(out.format), out)
        } else {
            report.write_data(self.limit.rows(out.format), out)
        }?)
    }
}
