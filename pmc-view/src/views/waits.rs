//! `waits`: where threads wait, for how long, and who wakes them.

use std::path::Path;

use clap::Args;
use pmc_profile::{Event, Query};

use crate::error::{Error, refuse_if};
use crate::inputs::{Inputs, Need};
use crate::options::{Common, Limit};
use crate::output::Output;
use crate::view::{Spec, TABLE_FORMATS, View};
use crate::waits::{Gatherer, event_of_waits};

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
        let has_other_event = !self.common.choice.event.iter().all(|name| Event::is_of_waits(name));
        refuse_if(has_other_event, "this view always shows off-cpu and wall; leave out --event")?;
        let mut inputs = Inputs::of_all_events(&self.common, out.messages)?;
        inputs.require(Need::Waits)?;
        inputs.take_only(event_of_waits(&inputs).into());
        let mut gatherer = Gatherer::new(&inputs);
        let (needed, wanted) = (Query { keeps_samples: true, ..inputs.query() }, gatherer.query());
        let profile =
            inputs.profile_with(&needed, &wanted, |source, own| gatherer.add(source, own))?;
        out.is_private = gatherer.has_kernel_addresses;
        let report = gatherer.finish(&profile);
        Ok(if out.is_text() {
            report.write_text(self.limit.rows(out.format), out)
        } else {
            report.write_data(self.limit.rows(out.format), out)
        }?)
    }
}
