//! Gathers what ran in each image, by its ELF addresses, and chooses the images to describe.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use pmc_image::{Image, Role};
use pmc_output::text::base_name;
use pmc_profile::{BranchCounts, Branches, Detail, Fit, Glob, ImageUse, Profile, Query, StackId};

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
struct Images {
    found: BTreeMap<ImageIdentity, Recorded>,
    /// The samples of each file that is missing or another build.
    missing: BTreeMap<Arc<str>, f64>,
}

fn file_of(used: &ImageUse) -> Option<&Arc<Image>> {
    let fits = !matches!(used.fit, Fit::Refused(_));
    used.files.as_ref().filter(|own| fits && own.bytes().is_some())
}

impl Images {
    /// The image and the address of a stack's innermost frame, if its file is at hand.
    fn find(&mut self, profile: &Profile, stack: StackId) -> Option<(&mut Recorded, u64)> {
        let frame = profile.leaf(stack)?;
        let used = frame.image?;
        let address = frame
            .location
            .address
            .filter(|_| !frame.location.is_offset && !frame.location.is_return)?;
        let image = file_of(used)?;
        let new = || Recorded {
            path: used.path.clone(),
            image: image.clone(),
            samples: BTreeMap::new(),
            taken: BTreeMap::new(),
            runs: BTreeMap::new(),
        };
        Some((self.found.entry(image_identity(used)).or_insert_with(new), address))
    }

    fn add_samples(&mut self, profile: &Profile, event: &str) {
        let samples: u64 = profile.rows_of(event).map(|row| row.samples).sum();
        let scale = samples as f64 / profile.total(event).max(1) as f64;
        for row in profile.rows_of(event) {
            let samples = profile.amount(row) as f64 * scale;
            if let Some((recorded, address)) = self.find(profile, row.stack) {
                *recorded.samples.entry(address).or_default() += samples;
            } else if let Some(image) = profile.leaf(row.stack).and_then(|frame| frame.image)
                && image.path.starts_with('/')
                && file_of(image).is_none()
            {
                *self.missing.entry(image.path.clone()).or_default() += samples;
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
        inputs.profile_with(&query, &query, |source, profile| {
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
        let mut all = Vec::from_iter(images.found.into_values());
        all.sort_by_key(|own| Reverse((own.is_program(), own.total() as u64)));
        let chosen = match named.is_empty() {
            true => Self::busiest(all, &images.missing, inputs)?,
            false => Self::matching(all, &images.missing, &named)?,
        };
        let has_runs = chosen.iter().any(Self::has_runs);
        let (chosen, others): (Vec<_>, _) =
            chosen.into_iter().partition(|own| own.has_runs() == has_runs);
        if !others.is_empty() {
            inputs
                .messages
                .note(&format!("left out, as no branch stack covers them: {}", paths(&others)));
        }
        chosen.iter().try_for_each(check)?;
        if !has_runs {
            inputs.explain_choice_of_event();
        }
        let source = if has_runs { "branch stacks" } else { "plain samples" };
        inputs.messages.note(&format!("this is the profile of {}, from {source}", paths(&chosen)));
        Ok(chosen)
    }

    fn busiest(
        mut all: Vec<Self>,
        missing: &BTreeMap<Arc<str>, f64>,
        inputs: &Inputs<'_>,
    ) -> Result<Vec<Self>, Error> {
        // Once a program is rebuilt, a library's or a helper's profile would pass for its own.
        let to_beat = all.first().filter(|own| own.is_program()).map_or(0.0, Self::total);
        let busiest = missing.iter().max_by(|a, b| a.1.total_cmp(b.1));
        if let Some((path, _)) = busiest.filter(|own| *own.1 > to_beat) {
            return Err(Error::NoFileToOptimise { path: path.to_string() });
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

    fn matching(
        all: Vec<Self>,
        missing: &BTreeMap<Arc<str>, f64>,
        globs: &[Glob],
    ) -> Result<Vec<Self>, Error> {
        let is_named = |path: &str| {
            globs.iter().any(|glob| glob.matches(path) || glob.matches(base_name(path)))
        };
        if let Some(path) = missing.keys().find(|path| is_named(path)) {
            return Err(Error::NoFileToOptimise { path: path.to_string() });
        }
        match all.into_iter().partition::<Vec<_>, _>(|own| is_named(&own.path)) {
            (chosen, others) if chosen.is_empty() => {
                Err(Error::NothingToOptimise { others: paths(&others) })
            }
            (chosen, _) => Ok(chosen),
        }
    }

    fn total(&self) -> f64 {
        self.samples.values().sum()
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
