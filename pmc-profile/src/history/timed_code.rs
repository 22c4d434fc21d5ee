//! Generated code, whose addresses hold one function after another.
//!
//! Each such function gets addresses of its own in its image, beyond those of any process, so that
//! a place in a stack means the same at any time.

use pmclog_format::extension::Symbol;

const FIRST_ADDRESS: u64 = 1 << 62;
const MAX_SIZE: u64 = 1 << 30;
/// Where more functions than this have overlapped, none is named.
const MAX_OVERLAPS: usize = 1 << 14;

#[derive(Clone, Copy, Debug)]
struct Version {
    start: u64,
    end: u64,
    since: u64,
    /// Its own first address, which is higher for one that was logged later.
    own: u64,
    /// The highest end of this and of all that start before it.
    reach: u64,
}

/// By start.
#[derive(Debug, Default)]
pub struct TimedCode(Vec<Version>);

impl TimedCode {
    /// Also returns the address that each of `symbols` has in its image.
    pub fn new(symbols: &[Symbol]) -> (Self, Vec<u64>) {
        let (mut versions, mut next) = (Vec::new(), FIRST_ADDRESS);
        let mut place = |&Symbol { address: start, size, since, .. }: &Symbol| {
            if since == 0 {
                return start;
            }
            let (own, size) = (next, size.min(MAX_SIZE));
            next = next.saturating_add(size);
            versions.push(Version { start, end: start.saturating_add(size), since, own, reach: 0 });
            own
        };
        let addresses = symbols.iter().map(&mut place).collect();
        versions.sort_by_key(|version| version.start);
        let mut reach = 0;
        for version in &mut versions {
            reach = version.end.max(reach);
            version.reach = reach;
        }
        (Self(versions), addresses)
    }

    /// The address in the image of what was at `address` at `stamp`.
    pub fn address_at(&self, address: u64, stamp: u64) -> u64 {
        let before = &self.0[..self.0.partition_point(|version| version.start <= address)];
        let near = &before[before.partition_point(|version| version.reach <= address)..];
        if near.len() > MAX_OVERLAPS {
            return FIRST_ADDRESS - 1;
        }
        let there = near.iter().filter(|version| address < version.end && version.since <= stamp);
        let latest = there.max_by_key(|version| (version.since, version.own));
        latest.map_or(address, |version| version.own.wrapping_add(address - version.start))
    }
}
