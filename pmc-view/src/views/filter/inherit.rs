//! What a forked child had from a parent that is dropped.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashSet;
use pmclog_format::{Body, Format};

use super::lives::{Change, Life, Lives, decode};

/// The changes that gave `life` its first name and mappings, in time order. The names that its
/// forebears had given up by then are left out, and so are the files that they had unmapped.
///
/// A MAP_IN has no length, so an unmapping may have left a part of it. A file whose path is in
/// `sampled` therefore stays.
pub fn inherited<'a>(
    lives: &'a Lives,
    life: &Life,
    sampled: &HashSet<&[u8]>,
    format: Format,
) -> Vec<&'a Change> {
    let forebears = std::iter::successors(life.parent, |&(parent, _)| lives.all[parent].parent);
    let mut changes: Vec<_> = forebears
        .flat_map(|(parent, count)| lives.all[parent].changes.iter().take(count).rev())
        .collect();
    changes.reverse();

    let mut mapped = Mapped::default();
    let mut last_name = None;
    for (position, change) in changes.iter().enumerate() {
        match change {
            Change::Mapping(mapping) => {
                let path = lives.images.get(&mapping.image).map_or(&[][..], |image| &image.path);
                mapped
                    .unmap(mapping.start..mapping.start.saturating_add(mapping.length), Some(path));
                mapped.map(mapping.start, position, path, sampled);
            }
            Change::Record(bytes) => match decode(format, bytes) {
                Some(Body::MapIn(map)) => mapped.map(map.start, position, map.path, sampled),
                Some(Body::MapOut(unmap)) => mapped.unmap(unmap.start..unmap.end, None),
                Some(Body::ProcessCreate(_)) => mapped.gone.extend(last_name.replace(position)),
                _ => {}
            },
        }
    }
    let current = changes.into_iter().enumerate().filter(|(at, _)| !mapped.gone.contains(at));
    current.map(|(_, change)| change).collect()
}

/// Follows the mappings in which no kept sample lies.
#[derive(Default)]
struct Mapped<'a> {
    /// Their paths, by their start and their position among the changes.
    paths: BTreeMap<(u64, usize), &'a [u8]>,
    /// The positions of the changes that no longer count.
    gone: HashSet<usize>,
}

impl<'a> Mapped<'a> {
    fn map(&mut self, start: u64, position: usize, path: &'a [u8], sampled: &HashSet<&[u8]>) {
        if !sampled.contains(path) {
            self.paths.insert((start, position), path);
        }
    }

    /// `except` is the file that takes the range, whose own MAP_IN may have come just before.
    fn unmap(&mut self, range: Range<u64>, except: Option<&[u8]>) {
        if range.is_empty() {
            return;
        }
        let inside = self.paths.range((range.start, 0)..(range.end, 0));
        let others = inside.filter(|(_, path)| Some(**path) != except);
        for key in others.map(|(key, _)| *key).collect::<Vec<_>>() {
            self.paths.remove(&key);
            self.gone.insert(key.1);
        }
    }
}
