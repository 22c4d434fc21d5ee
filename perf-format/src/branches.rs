//! The branch stack of a sample.

use crate::fields::{Fields, Order, Words};

/// A branch that was taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Branch {
    /// Its own address.
    pub from: u64,
    /// That of its target.
    pub to: u64,
    /// `None` if the processor did not tell.
    pub is_mispredicted: Option<bool>,
    /// Since the branch before it; 0 if the processor did not tell.
    pub cycles: u16,
}

/// The branches in a sample.
#[derive(Clone, Copy, Debug, Default)]
pub struct Branches<'a> {
    words: Words<'a>,
    order: Order,
}

impl<'a> Branches<'a> {
    pub(crate) fn take(fields: &mut Fields<'a>, kinds: u64) -> Option<Self> {
        let (has_index, has_counters) = (kinds >> 17 & 1, kinds >> 19 & 1);
        let count = fields.words(1 + has_index)?.get(0)?;
        let words = fields.words(count.checked_mul(3)?)?;
        fields.words(count * has_counters)?;
        Some(Self { words, order: fields.order })
    }

    /// Newest first, without the empty entries of a stack that has not filled, and without those
    /// that AMD's processors note on a path that they then gave up.
    pub fn iter(&self) -> impl Iterator<Item = Branch> + use<'a> {
        let Self { words, order } = *self;
        let branch = move |at| {
            let is_wrong_path = |flags: &u64| order.bit_field(*flags, 24, 2) == 1;
            let flags = words.get(at + 2).filter(|flags| !is_wrong_path(flags))?;
            let is_told = order.bit_field(flags, 0, 2) != 0;
            Some(Branch {
                from: words.get(at)?,
                to: words.get(at + 1)?,
                is_mispredicted: is_told.then(|| order.bit_field(flags, 1, 1) == 0),
                cycles: order.bit_field(flags, 4, 16) as u16,
            })
        };
        let all = (0..words.len()).step_by(3).filter_map(branch);
        all.filter(|branch| (branch.from, branch.to) != (0, 0))
    }
}
