//! Columns of numbers, as `web/profile/model.js` reads them. Like values lie together, and so pack well.

use pmc_profile::{Id, Profile, StackId};
use prost::encoding::encode_varint;

/// An amount by stack, group and column of time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cell {
    pub stack: u32,
    pub group: u32,
    pub column: u32,
    pub tag: u32,
    pub amount: u64,
}

#[derive(Default)]
pub struct Numbers(pub Vec<u8>);

impl Numbers {
    pub fn add(&mut self, length: usize, column: impl Iterator<Item = u64>) {
        encode_varint(length as u64, &mut self.0);
        column.for_each(|number| encode_varint(number, &mut self.0));
    }

    /// So many columns, from their rows.
    pub fn add_table<const WIDTH: usize>(&mut self, rows: &[[usize; WIDTH]]) {
        for column in 0..WIDTH {
            self.add(rows.len(), rows.iter().map(|row| row[column] as u64));
        }
    }

    /// For each stack, how many levels its parent lies above the stack before it, and its frame.
    /// One more stack follows under the root, with the frame after the profile's last.
    pub fn add_stacks(&mut self, profile: &Profile) {
        let depths = profile.fold_stacks(0u32, |outer, _| outer + 1);
        let rises = depths.windows(2).map(|pair| pair[0] + 1 - pair[1]);
        let rises = [0].into_iter().chain(rises).chain(depths.last().copied());
        self.add(depths.len() + 1, rises.map(u64::from));
        let frames = profile.stacks().map(|stack: StackId| profile.last(stack).index());
        let frames = [0].into_iter().chain(frames).chain([profile.locations().len()]);
        self.add(depths.len() + 1, frames.map(|frame| frame as u64));
    }

    /// `cells` are in order. A key is its distance from that before, unless an earlier key differs.
    pub fn add_cells(&mut self, length: usize, cells: impl Iterator<Item = Cell> + Clone) {
        let pairs = || [Cell::default()].into_iter().chain(cells.clone()).zip(cells.clone());
        self.add(length, pairs().map(|(last, own)| (own.stack - last.stack).into()));
        let group = |(last, own): (Cell, Cell)| match own.stack == last.stack {
            true => own.group - last.group,
            false => own.group,
        };
        self.add(length, pairs().map(|pair| group(pair).into()));
        let column =
            |(last, own): (Cell, Cell)| match (own.stack, own.group) == (last.stack, last.group) {
                true => own.column - last.column,
                false => own.column,
            };
        self.add(length, pairs().map(|pair| column(pair).into()));
        self.add(length, cells.clone().map(|own| own.tag.into()));
        self.add(length, cells.map(|own| own.amount));
    }
}
