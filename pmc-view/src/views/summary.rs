//! `summary`: for each event, the programs that had most of it, as `pmc summary` gives them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::Path;

use clap::Args;
use pmc_output::text::{percent, printable};
use serde_json::json;

use crate::error::Error;
use crate::inputs::Inputs;
use crate::options::{By, Common, Limit};
use crate::output::Output;
use crate::render::table;
use crate::view::{Spec, TABLE_FORMATS, View};

/// For each event, the programs that had most of it
#[derive(Debug, Args)]
pub struct Summary {
    #[command(flatten)]
    limit: Limit,
    #[command(flatten)]
    common: Common,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Sums {
    weight: u64,
    samples: u64,
    amount: u64,
}

impl View for Summary {
    fn spec() -> Spec {
        let spec = Spec::new("summary", "out.pmclog --limit 5");
        Spec { formats: TABLE_FORMATS, has_group_by: false, ..spec }
    }

    fn inputs(&self) -> Vec<&Path> {
        self.common.paths()
    }

    fn run(&self, out: &mut Output<'_>) -> Result<(), Error> {
        let inputs = Inputs::of_all_events(&self.common, out.messages)?;
        let mut query = inputs.query();
        By::Comm.prepare(&mut query);
        let profile = inputs.profile(&query)?;
        let mut events = BTreeMap::<&str, BTreeMap<_, Sums>>::new();
        for row in profile.rows() {
            let group = &profile[row.group];
            let sums =
                events.entry(&group.event).or_default().entry(By::Comm.value(group)).or_default();
            sums.weight = sums.weight.saturating_add(row.weight);
            sums.samples += row.samples;
            sums.amount += profile.amount(row);
        }
        let notes: BTreeSet<_> = events.keys().flat_map(|event| inputs.notes(event)).collect();
        let mut rows = Vec::new();
        for (event, programs) in events {
            let total = programs.values().map(|sums| sums.amount).sum();
            let mut programs = Vec::from_iter(programs);
            programs.sort_by_key(|(_, sums)| Reverse(*sums));
            programs.truncate(self.limit.rows(out.format));
            rows.extend(programs.into_iter().map(|(name, sums)| (event, name, sums, total)));
        }
        if !out.is_text() {
            let rows = rows.iter().map(|(event, name, sums, _)| {
                json!({"event": event, "name": name, "samples": sums.samples, "events": sums.weight})
            });
            let fields = ["event", "name", "samples", "events"];
            return Ok(table::write_data(&json!({"notes": notes}), "rows", &fields, rows, out)?);
        }
        notes.iter().try_for_each(|note| writeln!(out, "{}", printable(note)))?;
        let rows = rows.into_iter().map(|(event, name, sums, total)| {
            let share = percent(sums.amount, total);
            vec![
                share,
                sums.samples.to_string(),
                sums.weight.to_string(),
                event.into(),
                name.into(),
            ]
        });
        let header = ["Share", "Samples", "Events", "Event", "Process"];
        Ok(table::write_text(&header, 3, rows.collect(), out)?)
    }
}
