//! Finds the randomised base of a position-independent program, which major 9 does not log.
//!
//! Pages move whole, so an address keeps its place in its page. Of the few bases that this
//! leaves, the true one puts a call instruction before each return address.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use pmc_image::{CodeAddress, ElfAddress, ElfFile, PageSize};
use rayon::prelude::*;

use crate::error::Error;
use crate::history::moment::Moment;
use crate::history::sample::{Code, Sample};
use crate::history::stream::Stream;

const PAGE: u64 = PageSize::SMALLEST.bytes();
/// The distinct return addresses kept for each exec, and those that propose bases.
const MAX_ADDRESSES: usize = 256;
const MAX_PROPOSERS: usize = 16;
/// About how often a random place in code looks like the end of a call.
const CHANCE_OF_CALL: f64 = 0.05;
const ACCEPTED_RISK: f64 = 0.01;

#[derive(Default)]
struct Evidence {
    /// Unmapped return addresses. They are ranked by a scrambled key and the least are kept,
    /// which is a fair choice and the same with any number of threads.
    returns: BTreeSet<(u64, u64)>,
    has_unmapped_leaf: bool,
    fits_fixed_base: bool,
}

impl Evidence {
    fn add_return(&mut self, address: u64) {
        self.returns.insert((address.wrapping_mul(0x9e37_79b9_7f4a_7c15), address));
        if self.returns.len() > MAX_ADDRESSES {
            self.returns.pop_last();
        }
    }
}

/// The bias of each program that the samples place. Those that they do not are marked.
pub fn pie_biases(stream: &mut Stream) -> Result<HashMap<Moment, u64>, Error> {
    let programs = stream.context.history.unplaced_programs.clone();
    if programs.is_empty() {
        return Ok(HashMap::default());
    }
    let gather = |all: &mut BTreeMap<u32, Evidence>, sample: &Sample<'_>| {
        let Some(exec) = sample.process.unplaced_exec else { return };
        let evidence = all.entry(exec).or_default();
        for address in sample.addresses().filter(|address| !address.is_kernel) {
            match (address.code, address.logged) {
                (Code::Unmapped, CodeAddress::Return(address)) => evidence.add_return(address.0),
                (Code::Unmapped, _) => evidence.has_unmapped_leaf = true,
                (code, _) => {
                    evidence.fits_fixed_base |= code.image() == Some(programs[exec as usize].1)
                }
            }
        }
    };
    let parts = stream.fold_chunks(BTreeMap::new, |all, chunk| {
        chunk.for_each_sample(|sample| gather(all, sample))
    })?;
    let mut all = BTreeMap::<u32, Evidence>::new();
    for (exec, part) in parts.into_iter().flatten() {
        let evidence = all.entry(exec).or_default();
        for (_, address) in part.returns {
            evidence.add_return(address);
        }
        evidence.has_unmapped_leaf |= part.has_unmapped_leaf;
        evidence.fits_fixed_base |= part.fits_fixed_base;
    }
    all.retain(|_, evidence| !evidence.fits_fixed_base);

    let images = &mut stream.context.images;
    let judge = |(exec, evidence): (u32, Evidence)| {
        let (moment, image) = programs[exec as usize];
        let returns: Vec<_> = evidence.returns.iter().map(|entry| entry.1).collect();
        let bias = images[image].image.file().and_then(|file| best_bias(file, &returns));
        (moment, image, bias, evidence.has_unmapped_leaf)
    };
    let mut biases = HashMap::default();
    for (moment, image, bias, has_unmapped_leaf) in
        all.into_par_iter().map(judge).collect::<Vec<_>>()
    {
        biases.extend(bias.map(|bias| (moment, bias)));
        if bias.is_none() && has_unmapped_leaf {
            images[image].unplaced = Some(
                "its base is random and the samples do not show it; \
                 record with call chains, or attach with -t"
                    .into(),
            );
        }
    }
    Ok(biases)
}

fn best_bias(file: &ElfFile, returns: &[u64]) -> Option<u64> {
    let code = file.place_at_bias(0, PageSize::SMALLEST);
    let start = code.iter().map(|segment| segment.elf_address.0).min()?;
    let size: u64 = code.iter().map(|s| s.elf_address.0.saturating_add(s.length) - start).max()?;
    let pages = size.min(1 << 30).div_ceil(PAGE);
    let is_call = |address: u64| file.follows_call(ElfAddress(address)) == Some(true);

    // Stacks without frame pointers hold much junk, which mostly lies alone.
    let neighbours =
        |address: u64| returns.iter().filter(move |other| other.abs_diff(address) < size);
    let mut proposers = returns.to_vec();
    proposers.sort_by_cached_key(|&address| std::cmp::Reverse(neighbours(address).count()));
    let mut proposals = BTreeMap::new();
    for &address in proposers.iter().take(MAX_PROPOSERS) {
        let places = (0..pages).map(|page| start.wrapping_add(page * PAGE + address % PAGE));
        for place in places.filter(|&place| is_call(place)) {
            proposals.entry(address.wrapping_sub(place)).or_insert(address);
        }
    }
    let score = |(bias, proposer): (u64, u64)| {
        let hits = neighbours(proposer).filter(|address| is_call(address.wrapping_sub(bias)));
        (hits.count(), neighbours(proposer).count(), bias)
    };
    let mut scores: Vec<_> = proposals.into_iter().map(score).collect();
    scores.sort_unstable();
    let (hits, nearby, bias) = scores.pop()?;
    let is_unique = scores.last().is_none_or(|second| second.0 < hits);
    let is_chance = pages as f64 * CHANCE_OF_CALL.powi(hits as i32) > ACCEPTED_RISK;
    (is_unique && !is_chance && hits * 4 >= nearby * 3).then_some(bias)
}
