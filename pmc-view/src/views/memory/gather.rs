//! Goes through the accesses of all inputs.

use pmc_profile::{Group, Profile, Query, SampledAccess};

use crate::error::Error;
use crate::inputs::{Inputs, Need, require_log};
use crate::options::By;
use crate::render::site::{Grain, Site};

/// An access with all that its sample tells.
pub struct Seen<'a> {
    pub sampled: &'a SampledAccess,
    pub site: &'a Site,
    /// With its thread, and its CPU if that is known.
    pub group: &'a Group,
    /// The position of its input.
    pub input: usize,
}

/// Returns the profile of the chosen samples.
pub fn for_each_access(
    inputs: &Inputs<'_>,
    grain: Grain,
    mut visit: impl FnMut(Seen<'_>),
) -> Result<Profile, Error> {
    // Only the innermost frame matters.
    let needed = Query { keeps_samples: true, no_mending: true, ..inputs.query() };
    let mut wanted = Query { detail: grain.detail(), ..needed.clone() };
    By::Thread.split(&mut wanted.split);
    wanted.split.cpu = inputs.have(Need::Cpus);
    inputs.require(Need::Records)?;
    let mut input = 0;
    inputs.profile_with(&needed, &wanted, |source, profile| {
        let sites = Site::of_locations(profile, grain);
        for sampled in &require_log(source)?.accesses(&wanted, profile)? {
            visit(Seen {
                sampled,
                site: &sites[profile.last(sampled.stack)],
                group: &profile[sampled.group],
                input,
            });
        }
        input += 1;
        Ok(())
    })
}
