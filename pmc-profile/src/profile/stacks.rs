//! Mends the stacks that a worker has counted, each distinct one once.

use foldhash::{HashMap, HashSet};

use super::count::{Counted, NO_LEAF};
use super::key::Place;
use crate::mend::{Cut, Link, Marked, Mended, mend};
use crate::recording::Context;
use crate::{ImageId, IndexSet};

/// What became of a chain of callers.
#[derive(Clone, Copy, Debug)]
pub struct Ending {
    /// The number of addresses in the log, the sampled one included.
    pub logged_depth: usize,
    pub cut: Option<Cut>,
}

/// Replaces the chains of `part` by mended ones, and returns the ending of each.
pub fn mend_all(
    part: &mut Counted,
    context: &Context,
    distrusted: &HashSet<ImageId>,
) -> Vec<Ending> {
    let mut distinct_links = IndexSet::default();
    let link = |&place: &Place| {
        let link = Link::of(place, context, |id| !distrusted.contains(&id));
        distinct_links.insert_full((link, place.code.image(), place.is_kernel)).0 as u32
    };
    let links: Vec<u32> = part.places.iter().map(link).collect();

    let old_chains = std::mem::take(&mut part.chains);
    let old_ends = std::mem::take(&mut part.chain_ends);
    let (mut endings, mut added) = (Vec::new(), HashMap::default());
    let (mut stack, mut mended) = (Vec::new(), Vec::new());
    let mut known = HashMap::<(u32, u32, Marked), u32>::default();
    for (key, _) in part.rows.iter_mut().filter(|row| row.0.leaf != NO_LEAF) {
        let marked = part.groups[key.group as usize].marked;
        let mend_one = || {
            let start = key.callers.checked_sub(1).map_or(0, |before| old_ends[before as usize]);
            let callers = &old_chains[start..old_ends[key.callers as usize]];
            stack.clear();
            stack.extend([&key.leaf].into_iter().chain(callers).map(|&place| {
                (part.places[place as usize], distinct_links[links[place as usize] as usize].0)
            }));
            let cut = mend(&stack, marked, context, &mut mended);
            part.chains.extend(mended[1..].iter().map(|&entry| match entry {
                Mended::Logged(index) => callers[index - 1],
                Mended::Added(place) => *added.entry(place).or_insert_with(|| {
                    part.places.push(place);
                    part.places.len() as u32 - 1
                }),
            }));
            part.chain_ends.push(part.chains.len());
            endings.push(Ending { logged_depth: stack.len(), cut });
            endings.len() as u32 - 1
        };
        let same = (key.callers, links[key.leaf as usize], marked);
        key.callers = *known.entry(same).or_insert_with(mend_one);
    }
    endings
}
