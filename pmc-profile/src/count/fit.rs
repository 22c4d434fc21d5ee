//! Judges whether a file is the build that ran, where the log has no build id to tell.

use std::collections::BTreeMap;

use pmc_image::{ElfAddress, Image};
use rayon::prelude::*;

use super::place::Place;
use crate::history::{Code, Context, LoggedImage, LoggedImageId};
use crate::lossy::text;
use crate::model::{Fit, ImageUse};

/// In the right file nearly all return addresses follow calls, in another about one in twenty.
const LEAST_PERCENT_AFTER_CALLS: usize = 35;
/// The distinct return addresses needed to doubt a file, and to refuse it.
const ENOUGH_TO_DOUBT: usize = 4;
const ENOUGH_TO_REFUSE: usize = 16;
const MAX_CHECKED: usize = 2000;

/// What the samples show of an image.
#[derive(Debug, Default)]
pub struct Evidence<'a> {
    /// The distinct places that were hit in it.
    pub places: &'a [Place],
    pub samples: u64,
    /// The samples just past the end of its code.
    pub overruns: u64,
}

pub struct Judged {
    pub image: ImageUse,
    /// Whether its file is so surely the one that ran that its unwind table may change stacks.
    pub can_mend: bool,
}

/// Leaves out the images that no stack touches, unless something speaks against them.
pub fn judge_images(
    evidence: &BTreeMap<LoggedImageId, Evidence<'_>>,
    context: &Context,
) -> BTreeMap<LoggedImageId, Judged> {
    let check = |(&id, own): (&LoggedImageId, &Evidence<'_>)| {
        (id, Calls::check(&context.images[id].image, own.places))
    };
    let calls: BTreeMap<_, _> = evidence.par_iter().map(check).collect();
    let are_files_confirmed = calls.values().flatten().any(Calls::confirm);
    let judge = |(&id, own): (&LoggedImageId, &Evidence<'_>)| {
        let (entry, calls) = (&context.images[id], calls[&id].as_ref());
        let fit = calls.map_or(Fit::Plausible, |calls| judge(&entry.image, calls, own));
        let can_mend =
            fit == Fit::Plausible && calls.is_none_or(|calls| calls.agree() && are_files_confirmed);
        let matters = !own.places.is_empty() || fit != Fit::Plausible;
        matters.then(|| (id, Judged { image: image_use(entry, own.samples, fit), can_mend }))
    };
    evidence.par_iter().filter_map(judge).collect()
}

fn image_use(entry: &LoggedImage, samples: u64, fit: Fit) -> ImageUse {
    let identity = entry.image.identity();
    let checksum = identity.checksum.map(|checksum| format!("{checksum:08x}"));
    ImageUse {
        path: text(&identity.path).into(),
        build: entry.image.build_id().map(hex::encode).or(checksum).map(Into::into),
        files: Some(entry.image.clone()),
        samples,
        unnamed: 0,
        fit,
        unplaced: entry.unplaced.clone(),
        has_guessed_extent: entry.has_guessed_extent,
        has_inferred_base: entry.has_inferred_base,
    }
}

/// The distinct return addresses in an image, and how many of them follow a call in its file.
#[derive(Debug, Default)]
struct Calls {
    returns: Vec<ElfAddress>,
    checked: usize,
    after_calls: usize,
}

impl Calls {
    /// `None` if the log tells the image's build, or no file was found.
    fn check(image: &Image, places: &[Place]) -> Option<Self> {
        if image.identity().is_verifiable() || image.has_logged_functions() {
            return None;
        }
        let file = image.file()?;
        let returns = places.iter().filter_map(|place| match place.code() {
            Code::At(_, address) if place.is_return() => Some(address),
            _ => None,
        });
        let returns = returns.step_by(places.len() / MAX_CHECKED + 1).collect();
        let mut calls = Self { returns, ..Self::default() };
        for address in &calls.returns {
            if let Some(follows) = file.follows_call(ElfAddress(address.0.wrapping_add(1))) {
                calls.checked += 1;
                calls.after_calls += usize::from(follows);
            }
        }
        Some(calls)
    }

    /// Whether nothing in them speaks against the file.
    fn agree(&self) -> bool {
        self.after_calls * 100 >= self.checked * LEAST_PERCENT_AFTER_CALLS
    }

    /// Whether something in them speaks for it.
    fn confirm(&self) -> bool {
        self.after_calls > 0 && self.agree()
    }
}

/// Judges `image` by its return addresses, and by the samples inside it and just past its end.
/// Only two independent signs together refuse a file.
fn judge(image: &Image, calls: &Calls, evidence: &Evidence<'_>) -> Fit {
    let Evidence { samples, overruns, .. } = *evidence;
    let Calls { ref returns, checked, after_calls } = *calls;
    let runs_over = overruns >= 10 && overruns > samples / 4;
    if checked < ENOUGH_TO_DOUBT || calls.agree() {
        let is_confirmed = after_calls >= ENOUGH_TO_DOUBT;
        return match runs_over && !is_confirmed {
            true => Fit::Doubtful(format!("{overruns} samples lie past the end of its code")),
            false => Fit::Plausible,
        };
    }
    let reason = format!("only {after_calls} of {checked} return addresses follow a call");
    let strays = returns.iter().filter(|&&at| image.function_at(at).0.is_none()).count();
    if runs_over {
        Fit::Refused(format!("{reason}, and {overruns} samples lie past the end of its code"))
    } else if checked >= ENOUGH_TO_REFUSE && strays >= 2 {
        Fit::Refused(format!("{reason}, and {strays} lie in no function"))
    } else {
        Fit::Doubtful(reason)
    }
}
