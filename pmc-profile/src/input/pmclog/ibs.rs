//! The accesses and branches that AMD's instruction-based sampling tells of.

use pmclog_format::{CallChain, IbsFetch, IbsOp, Part};

use crate::input::extras::{Access, AccessKind, Branch, Extras, Level, Misses};

/// Whether a processor tells a modified cache line from others. `cpu_id` is as in `AuthenticAMD-25-21-0`.
pub fn tells_modified(cpu_id: &str) -> bool {
    let mut parts = cpu_id.split('-').skip(1);
    let family = parts.next().and_then(|own| own.parse::<u32>().ok());
    let model = parts.next().and_then(|own| u32::from_str_radix(own, 16).ok());
    // These are Zen 3.
    family.zip(model).is_some_and(|own| !matches!(own, (25, 0..=0xf | 0x20..=0x5f)))
}

pub fn add_extras(chain: &CallChain<'_>, tells_modified: bool, extras: &mut Extras) {
    for part in chain.parts() {
        match part {
            Part::IbsFetch(fetch) => extras.accesses.push(of_fetch(&fetch)),
            Part::IbsOp(op) => {
                let kinds = [(op.is_load(), AccessKind::Load), (op.is_store(), AccessKind::Store)];
                let kinds = kinds.into_iter().filter(|own| own.0);
                extras.accesses.extend(kinds.map(|(_, kind)| of_op(&op, kind, tells_modified)));
                if let Some((from, (to, is_mispredicted))) = op.address().zip(op.taken_branch()) {
                    let (to, is_mispredicted) = (to.unwrap_or(0), Some(is_mispredicted));
                    extras.branches.push(Branch { from, to, is_mispredicted, cycles: None });
                }
            }
            _ => {}
        }
    }
}

fn of_fetch(fetch: &IbsFetch<'_>) -> Access {
    let misses = Misses {
        op_cache: fetch.op_cache_miss(),
        l1: fetch.cache_miss(),
        l2: fetch.l2_miss(),
        l3: fetch.l3_miss(),
        l1_tlb: fetch.tlb_miss(),
        l2_tlb: fetch.l2_tlb_miss(),
    };
    Access {
        kind: AccessKind::Fetch,
        misses,
        latency: fetch.latency().map(Into::into),
        ..Access::default()
    }
}

fn of_op(op: &IbsOp<'_>, kind: AccessKind, tells_modified: bool) -> Access {
    // Only loads tell where their data came from.
    let source = if op.is_load() { op.data_source() } else { 0 };
    let level = match source {
        7 => Level::Io,
        _ if op.is_uncached() => Level::Uncached,
        _ if !op.cache_miss() => Level::L1,
        _ if !op.l2_miss() => Level::L2,
        1 => Level::L3,
        2 => Level::OtherCache,
        3 if op.is_remote() => Level::RemoteRam,
        3 => Level::Ram,
        4 | 5 => Level::RemoteCache,
        6 => Level::Persistent,
        8 => Level::Cxl,
        _ if op.joined_a_miss() => Level::FillBuffer,
        _ => Level::BeyondL2,
    };
    let is_from_a_cache =
        matches!(level, Level::L3 | Level::OtherCache | Level::RemoteCache) && source != 4;
    Access {
        kind,
        address: op.data_address(),
        physical_address: op.physical_address(),
        level,
        misses: Misses {
            l1: op.cache_miss(),
            l2: op.l2_miss(),
            l1_tlb: op.tlb_miss(),
            l2_tlb: op.l2_tlb_miss(),
            ..Misses::default()
        },
        // AMD defines it for nothing else.
        latency: op.latency().filter(|_| op.is_load() && op.cache_miss()).map(Into::into),
        is_contended: kind == AccessKind::Load
            && tells_modified
            && is_from_a_cache
            && op.was_modified(),
    }
}
