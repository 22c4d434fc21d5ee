//! What branch stacks tell of the jumps in listings.

use foldhash::HashMap;
use pmc_output::text::percent;
use pmc_profile::{BranchCounts, Branches};

use super::build::Listing;
use crate::render::labels::{ImageIdentity, image_identity};

/// By the image and the address of their sources.
#[derive(Default)]
pub struct TakenBranches(HashMap<(ImageIdentity, u64), BranchCounts>);

impl TakenBranches {
    pub fn add(&mut self, branches: &Branches) {
        for &([from, _], counts) in &branches.taken {
            let Some(frame) = branches.code.leaf(from) else { continue };
            if let Some(key) = frame.image.map(image_identity).zip(frame.location.address) {
                *self.0.entry(key).or_default() += counts;
            }
        }
    }

    pub fn add_to(&self, listings: &mut [Listing<'_>]) {
        for listing in listings.iter_mut().filter(|_| !self.0.is_empty()) {
            for line in &mut listing.lines {
                let key = (image_identity(listing.image), line.instruction.addresses.start);
                line.branch = self.0.get(&key).copied();
            }
        }
    }
}

/// Such as "taken 120, 5.0% mispredicted, 7.2 cycles".
pub fn words(counts: &BranchCounts) -> String {
    let mut words = format!("taken {}", counts.taken);
    if counts.judged > 0 {
        words += &format!(", {} mispredicted", percent(counts.mispredicted, counts.judged));
    }
    if counts.timed > 0 {
        words += &format!(", {:.1} cycles", counts.cycles as f64 / counts.timed as f64);
    }
    words
}
