//! The code that each living process has mapped. A file stays open for as long as it is in here.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;
use pmc_image::{ElfAddress, Located};

use super::Opened;

#[derive(Clone)]
struct Mapping {
    end: u64,
    image: Rc<Opened>,
    /// A run-time address less this is the file's.
    bias: Option<u64>,
}

/// By start address.
#[derive(Clone, Default)]
pub struct Space(BTreeMap<u64, Mapping>);

impl Space {
    pub fn locate(&self, address: u64) -> Located<'_> {
        let before = self.0.range(..=address).next_back().map(|(_, mapping)| mapping);
        let Some(mapping) = before.filter(|mapping| address < mapping.end) else {
            return Located::Unmapped;
        };
        match (&mapping.image.file, mapping.bias) {
            (Some(file), Some(bias)) => {
                Located::InFile(file, &mapping.image.rules, ElfAddress(address.wrapping_sub(bias)))
            }
            _ => Located::Opaque,
        }
    }

    /// The image at `address`, and a run-time address less its file's.
    pub fn image_at(&self, address: u64) -> Option<(&Rc<Opened>, u64)> {
        let (_, mapping) =
            self.0.range(..=address).next_back().filter(|(_, it)| address < it.end)?;
        Some((&mapping.image, mapping.bias?))
    }

    pub fn images(&self) -> impl Iterator<Item = u32> {
        self.0.values().map(|mapping| mapping.image.id)
    }

    fn unmap(&mut self, range: Range<u64>) {
        while let Some((&start, last)) = self.0.range_mut(..range.end).next_back()
            && last.end > range.start
        {
            let rest = (last.end > range.end).then(|| last.clone());
            if start < range.start {
                last.end = range.start;
            } else {
                self.0.remove(&start);
            }
            self.0.extend(rest.map(|rest| (range.end, rest)));
        }
    }
}

/// A child shares its parent's space until either changes it.
#[derive(Default)]
pub struct Spaces(HashMap<i32, Rc<Space>>);

impl Spaces {
    pub fn of(&self, pid: i32) -> Option<&Space> {
        self.0.get(&pid).map(Rc::as_ref)
    }

    pub fn pids(&self) -> impl Iterator<Item = i32> {
        self.0.keys().copied()
    }

    pub fn map(&mut self, pid: i32, range: Range<u64>, image: &Rc<Opened>, bias: Option<u64>) {
        let space = Rc::make_mut(self.0.entry(pid).or_default());
        space.unmap(range.clone());
        space.0.insert(range.start, Mapping { end: range.end, image: image.clone(), bias });
    }

    pub fn unmap(&mut self, pid: i32, range: Range<u64>) {
        if let Some(space) = self.0.get_mut(&pid) {
            Rc::make_mut(space).unmap(range);
        }
    }

    pub fn fork(&mut self, parent: i32, child: i32) {
        self.0.insert(child, self.0.get(&parent).cloned().unwrap_or_default());
    }

    /// The process has exited or exec'd.
    pub fn forget(&mut self, pid: i32) {
        self.0.remove(&pid);
    }
}
