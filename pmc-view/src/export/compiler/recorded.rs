//! Gathers what ran in each image, by its ELF addresses, and chooses the images to describe.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use pmc_image::{Image, Role};
use pmc_output::text::base_name;
use pmc_profile::{BranchCounts, Branches, Detail, Fit, Glob, Profile, Query, StackId};

use crate::error::{Error, refuse_if};
use crate::inputs::{Inputs, Need, require_log};
use crate::render::labels::{ImageIdentity, image_identity};

const MOST_LISTED: usize = 8;

pub struct Recorded {
    pub path: Arc<str>,
    pub image: Arc<Image>,
    /// By address. One that stands for more events than others counts for more.
    pub samples: BTreeMap<u64, f64>,
    /// By source and target. An end in another image is `None`.
    pub taken: BTreeMap<[Option<u64>; 2], BranchCounts>,
    /// By the first and the last instruction of each run of code.
    pub runs: BTreeMap<[u64; 2], u64>,
}

#[derive(Default)]
struct Images(BTreeMap<ImageIdentity, Recorded>);

impl Images {
    /// The image and the address of a stack's innermost frame, if its file is at hand.
    fn find(&mut self, profile: &Profile, stack: StackId) -> Option<(&mut Recorded, u64)> {
        let frame = profile.leaf(stack)?;
        let used = frame.image.filter(|own| !matches!(own.fit, Fit::Refused(_)))?;
        let address = frame
            .location
            .address
            .filter(|_| !frame.location.is_offset && !frame.location.is_return)?;
        let image = used.files.as_ref().filter(|own| own.bytes().is_some())?;
        let new = || Recorded {
            path: used.path.clone(),
            image: image.clone(),
            samples: BTreeMap::new(),
            taken: BTreeMap::new(),
            runs: BTreeMap::new(),
        };
        Some((self.0.entry(image_identity(used)).or_insert_with(new), address))
    }

    fn add_samples(&mut self, profile: &Profile, event: &str) {
        let samples: u64 = profile.rows_of(event).map(|row| row.samples).sum();
        let scale = samples as f64 / profile.total(event).max(1) as f64;
        for row in profile.rows_of(event) {
            if let Some((recorded, address)) = self.find(profile, row.stack) {
                *recorded.samples.entry(address).or_default() += profile.amount(row) as f64 * scale;
            }
        }
    }

    fn add_branches(&mut self, branches: &Branches) {
        let code = &branches.code;
        let image_of = |stack| code[code[code.last(stack)].function].image;
        for &(ends, counts) in &branches.taken {
            let [from, to] = ends.map(|end| self.find(code, end).map(|own| own.1));
            let parts = match image_of(ends[0]) == image_of(ends[1]) {
                true => vec![(ends[0], [from, to])],
                false => vec![(ends[0], [from, None]), (ends[1], [None, to])],
            };
            for (end, addresses) in parts {
                if let Some((recorded, _)) = self.find(code, end) {
                    *recorded.taken.entry(addresses).or_default() += counts;
                }
            }
        }
        for &([first, last], count) in &branches.runs {
            let last = self.find(code, last).map(|own| own.1);
            if let Some(((recorded, first), last)) = self.find(code, first).zip(last) {
                *recorded.runs.entry([first, last]).or_default() += count;
            }
        }
    }
}

impl Recorded {
    /// Those that `--image` names, or else the busiest program. Each passes `check`.
    pub fn choose(
        inputs: &Inputs<'_>,
        check: impl Fn(&Self) -> Result<(), Error>,
    ) -> Result<Vec<Self>, Error> {
        inputs.require(Need::Records)?;
        let mut query = inputs.query();
        // The branches of a sample in a library may lie in the program.
        let named = std::mem::take(&mut query.filter.images);
        let query = Query {
            detail: Detail::BareAddress,
            keeps_samples: query.filter.drops_samples(),
            no_inline: query.no_inline || query.filter.is_empty(),
            no_mending: true,
            ..query
        };
        let (mut images, mut kinds) = (Images::default(), BTreeSet::new());
        let profile = inputs.profile_with(&query, &query, |source, profile| {
            images.add_samples(profile, inputs.event());
            let branches = require_log(source)?.branches(&query, profile)?;
            images.add_branches(&branches);
            kinds.extend((!profile.rows().is_empty()).then_some(branches.runs.is_empty()));
            Ok(())
        })?;
        refuse_if(
            kinds.len() > 1,
            "only some of the inputs have branch stacks, which do not add up with plain samples; give one kind",
        )?;
        let mut all = Vec::from_iter(images.0.into_values());
        all.sort_by_key(|own| {
            Reverse((own.is_program(), own.samples.values().sum::<f64>() as u64))
        });
        let mut chosen = match named.is_empty() {
            true => Self::busiest(all, &profile, inputs)?,
            false => Self::matching(all, &named)?,
        };
        chosen.iter().try_for_each(check)?;
        let has_runs = chosen.iter().any(Self::has_runs);
        chosen.retain(|own| own.has_runs() == has_runs);
        if !has_runs {
            inputs.explain_choice_of_event();
        }
        let source = if has_runs { "branch stacks" } else { "plain samples" };
        inputs.messages.note(&format!("this is the profile of {}, from {source}", paths(&chosen)));
        Ok(chosen)
    }

    fn busiest(
        mut all: Vec<Self>,
        profile: &Profile,
        inputs: &Inputs<'_>,
    ) -> Result<Vec<Self>, Error> {
        // Without the program's file, a library's profile would pass for its own.
        let is_at_hand = |path: &str| all.iter().any(|own| *own.path == *path);
        let has_program = all.first().is_some_and(Self::is_program);
        let files =
            profile.images().iter().filter(|own| own.path.starts_with('/') && own.samples > 0);
        let suspects = files.filter(|own| has_program || !is_at_hand(&own.path));
        if let Some(missing) =
            suspects.max_by_key(|own| own.samples).filter(|own| !is_at_hand(&own.path))
        {
            return Err(Error::NoFileToOptimise { path: missing.path.to_string() });
        }
        if all.is_empty() {
            return Err(Error::NoSamplesToOptimise);
        }
        let others = all.split_off(1);
        if !others.is_empty() {
            inputs.messages.note(&format!("--image chooses among the others: {}", paths(&others)));
        }
        Ok(all)
    }

    fn matching(all: Vec<Self>, globs: &[Glob]) -> Result<Vec<Self>, Error> {
        let is_named = |own: &Self| {
            globs.iter().any(|glob| glob.matches(&own.path) || glob.matches(base_name(&own.path)))
        };
        match all.into_iter().partition::<Vec<_>, _>(is_named) {
            (chosen, others) if chosen.is_empty() => {
                Err(Error::NothingToOptimise { others: paths(&others) })
            }
            (chosen, _) => Ok(chosen),
        }
    }

    fn is_program(&self) -> bool {
        let is_kernel = self.image.identity().role == Role::Kernel;
        is_kernel || self.image.file().is_some_and(|file| file.is_program())
    }

    pub fn has_runs(&self) -> bool {
        !self.runs.is_empty()
    }
}

pub fn paths(all: &[Recorded]) -> String {
    let more = if all.len() > MOST_LISTED { " and more" } else { "" };
    let paths = Vec::from_iter(all.iter().take(MOST_LISTED).map(|own| &*own.path));
    if paths.is_empty() { "none".into() } else { paths.join(", ") + more }
}
