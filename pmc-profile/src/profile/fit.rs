//! Judges whether a file is the build that ran, where the log has no build id to tell.

use pmc_image::{ElfAddress, Image};

use super::key::Place;
use crate::Code;

/// In the right file nearly all return addresses follow calls, in another about one in twenty.
const LEAST_PERCENT_AFTER_CALLS: usize = 35;
/// The distinct return addresses needed to doubt a file, and to refuse it.
const ENOUGH_TO_DOUBT: usize = 4;
const ENOUGH_TO_REFUSE: usize = 16;
const MAX_CHECKED: usize = 2000;

/// Whether an image's file looks like the one that ran.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fit {
    /// Nothing speaks against it.
    #[default]
    Plausible,
    /// This speaks against it. Its names are used all the same.
    Doubtful(String),
    /// It cannot be, for this reason, and its names are not used.
    Refused(String),
}

/// Judges `image` by the distinct places that were hit in it, and by the samples inside it and
/// just past its end. Only two independent signs together refuse a file.
pub fn judge(image: &Image, places: &[Place], samples: u64, overruns: u64) -> Fit {
    let identity = image.identity();
    let is_known = identity.is_verifiable() || image.has_logged_functions();
    let Some(file) = (!is_known).then(|| image.file()).flatten() else { return Fit::Plausible };
    let returns = places.iter().filter_map(|place| match place.code {
        Code::At(_, address) if place.is_return => Some(address),
        _ => None,
    });
    let returns: Vec<_> = returns.step_by(places.len() / MAX_CHECKED + 1).collect();
    let verdicts =
        returns.iter().filter_map(|at| file.follows_call(ElfAddress(at.0.wrapping_add(1))));
    let (checked, after_calls) =
        verdicts.fold((0, 0), |(all, good), follows| (all + 1, good + usize::from(follows)));

    let runs_over = overruns >= 10 && overruns > samples / 4;
    if checked < ENOUGH_TO_DOUBT || after_calls * 100 >= checked * LEAST_PERCENT_AFTER_CALLS {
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
