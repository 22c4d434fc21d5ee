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

    /// For each of so many stacks the number of its cells, and then the cells, which are in order.
    /// A group or column is its distance from that before, unless an earlier key differs.
    pub fn add_cells(&mut self, stacks: usize, cells: impl ExactSizeIterator<Item = Cell>) {
        let (length, mut lengths) = (cells.len(), vec![0; stacks]);
        let (mut columns, mut last) = (<[Vec<u8>; 4]>::default(), Cell::default());
        for own in cells {
            lengths[own.stack as usize] += 1;
            let is_same_stack = lengths[own.stack as usize] > 1;
            let group = own.group - if is_same_stack { last.group } else { 0 };
            let column = own.column - if is_same_stack && group == 0 { last.column } else { 0 };
            let numbers = [group.into(), column.into(), own.tag.into(), own.amount];
            for (number, bytes) in numbers.into_iter().zip(&mut columns) {
                encode_varint(number, bytes);
            }
            last = own;
        }
        self.add(stacks, lengths.into_iter());
        for bytes in columns {
            encode_varint(length as u64, &mut self.0);
            self.0.extend(bytes);
        }
    }
}
