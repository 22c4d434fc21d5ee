//! Chains of callers, packed. A large program has a million, and they would be most of the heap.

use prost::encoding::{decode_varint, encode_varint, encoded_len_varint};

use crate::input::StackEnd;

const ENDS: [StackEnd; 4] =
    [StackEnd::Unmarked, StackEnd::NoChain, StackEnd::Cut, StackEnd::CopyEnded];

/// Back to back: each one's id, its length in bytes, and its [`Callers`].
#[derive(Clone, Debug, Default)]
pub struct Chains(Vec<u8>);

/// The numbers of its places in LEB128, outermost first, and then its end. So chains with the same
/// outer frames sort together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Callers<'a>(&'a [u8]);

impl Chains {
    /// `places` are innermost first.
    pub fn push(&mut self, id: u32, places: &[u32], end: StackEnd) {
        let length: usize = places.iter().map(|&place| encoded_len_varint(place.into())).sum();
        encode_varint(id.into(), &mut self.0);
        encode_varint(length as u64 + 1, &mut self.0);
        for &place in places.iter().rev() {
            encode_varint(place.into(), &mut self.0);
        }
        self.0.push(match end {
            StackEnd::Unmarked => 0,
            StackEnd::NoChain => 1,
            StackEnd::Cut => 2,
            StackEnd::CopyEnded => 3,
        });
    }

    /// Each with its id.
    pub fn iter(&self) -> impl Iterator<Item = (usize, Callers<'_>)> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || {
            let id = decode_varint(&mut rest).ok()?;
            let length = decode_varint(&mut rest).ok()?;
            Some((id as usize, Callers(rest.split_off(..length as usize)?)))
        })
    }
}

impl Callers<'_> {
    /// Outermost first.
    pub fn places(self) -> impl Iterator<Item = u32> {
        let mut rest = self.0;
        let next = move || (rest.len() > 1).then(|| decode_varint(&mut rest).ok()).flatten();
        std::iter::from_fn(next).map(|place| place as u32)
    }

    pub fn end(self) -> StackEnd {
        ENDS[usize::from(self.0.last().copied().unwrap_or(0))]
    }
}
