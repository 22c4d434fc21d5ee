//! Marks the stacks that `pmcstat -G` cut at its limit, of which a graph says nothing.

use foldhash::HashSet;

use super::builder::{Builder, NamedFrame};
use crate::error::{Cause, Warning};
use crate::model::{Cut, Function, LocationId, StackId, entries};

/// Nobody asks for fewer frames.
const LEAST_LIMIT: usize = 8;

pub fn mark_cut_stacks(builder: &mut Builder) -> Result<(), Cause> {
    let profile = &builder.profile;
    let shapes = profile.fold_stacks((0, LocationId::default()), |(depth, root), stack| {
        (depth + 1, if depth == 0 { profile.last(stack) } else { root })
    });
    let limit = profile.rows.iter().map(|row| shapes[row.stack].0).max().unwrap_or(0);
    if limit < LEAST_LIMIT || !(limit.is_multiple_of(4) || limit.is_multiple_of(10)) {
        return Ok(());
    }
    // Threads begin in a function that nothing calls, and at which shorter stacks end too.
    let called = profile.stacks().filter(|&stack| profile.parent(stack) != StackId::EMPTY);
    let called: HashSet<_> = called.map(|stack| profile.last(stack)).collect();
    let shorter = profile.rows.iter().map(|row| shapes[row.stack]).filter(|own| own.0 < limit);
    let roots: HashSet<_> =
        shorter.map(|own| own.1).filter(|root| !called.contains(root)).collect();
    let is_cut = |stack| {
        let (depth, root) = shapes[stack];
        depth == limit
            && !roots.contains(&root)
            && !entries::starts_a_thread(profile.frame(root).name)
    };
    let cut: Vec<_> =
        (0..profile.rows.len()).filter(|&at| is_cut(profile.rows[at].stack)).collect();

    let mark = builder.location(NamedFrame::new(Function::CUT, None));
    let mut samples = 0;
    for position in cut {
        let profile = &builder.profile;
        let path = profile.path(profile.rows[position].stack).map(|stack| profile.last(stack));
        let locations: Vec<_> = path.chain([mark]).collect();
        let stack = builder.stack(locations.into_iter().rev())?;
        let row = &mut builder.profile.rows[position];
        (row.stack, row.cut) = (stack, Some(Cut::Depth));
        samples += row.samples;
    }
    builder.warnings.extend((samples > 0).then_some(Warning::CutStacks(samples, limit)));
    Ok(())
}
