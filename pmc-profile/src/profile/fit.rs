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

/// The distinct return addresses in an image, and how many of them follow a call in its file.
#[derive(Debug, Default)]
pub struct Calls {
    returns: Vec<ElfAddress>,
    checked: usize,
    after_calls: usize,
}

impl Calls {
    /// `None` if the log tells the image's build, or no file was found.
    pub fn check(image: &Image, places: &[Place]) -> Option<Self> {
        if image.identity().is_verifiable() || image.has_logged_functions() {
            return None;
        }
        let file = image.file()?;
        let returns = places.iter().filter_map(|place| match place.code {
            Code::At(_, address) if place.is_return => Some(address),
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
    pub fn agree(&self) -> bool {
        self.after_calls * 100 >= self.checked * LEAST_PERCENT_AFTER_CALLS
    }

    /// Whether something in them speaks for it.
    pub fn confirm(&self) -> bool {
        self.after_calls > 0 && self.agree()
    }
}

/// Judges `image` by its return addresses, and by the samples inside it and just past its end.
/// Only two independent signs together refuse a file.
pub fn judge(image: &Image, calls: &Calls, samples: u64, overruns: u64) -> Fit {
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
