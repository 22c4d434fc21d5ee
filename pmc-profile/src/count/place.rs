//! Entries of stacks in a form that means the same in every process.

use std::ops::Range;

use pmc_image::{CodeAddress, ElfAddress};

use super::query::Query;
use crate::history::{Address, Code, Context, LoggedImageId};

/// An entry of a stack, packed so that places compare by their code and then by their flags.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
// The tables that hold many of these need no padding.
#[repr(C, packed(4))]
pub struct Place(u128);

const RETURN: u128 = 2;
const KERNEL: u128 = 1;
const ADDRESS_SHIFT: u32 = 2;
const IMAGE_SHIFT: u32 = 66;
const KIND_SHIFT: u32 = 98;

impl From<Address> for Place {
    #[inline]
    fn from(Address { logged, code, is_kernel }: Address) -> Self {
        let is_return = matches!(logged, CodeAddress::Return(_)) && code != Code::Unmapped;
        Self::new(code, is_return, is_kernel)
    }
}

impl Place {
    #[inline]
    pub fn new(code: Code, is_return: bool, is_kernel: bool) -> Self {
        let (kind, image, address) = match code {
            Code::Unmapped => (0, 0, 0),
            Code::At(image, address) => (1, image.0, address.0),
            Code::AtOffset(image, offset) => (2, image.0, offset),
            Code::Gap => (3, 0, 0),
            Code::Cut => (4, 0, 0),
            Code::Guest => (5, 0, 0),
            Code::NoStack => (6, 0, 0),
        };
        let flags = if is_return { RETURN } else { 0 } | if is_kernel { KERNEL } else { 0 };
        let code = kind << KIND_SHIFT
            | u128::from(image) << IMAGE_SHIFT
            | u128::from(address) << ADDRESS_SHIFT;
        Self(code | flags)
    }

    /// [`Code::Gap`] or [`Code::Cut`].
    pub fn mark(code: Code) -> Self {
        Self::new(code, false, false)
    }

    #[inline]
    pub fn code(self) -> Code {
        let image = LoggedImageId((self.0 >> IMAGE_SHIFT) as u32);
        let address = (self.0 >> ADDRESS_SHIFT) as u64;
        match self.0 >> KIND_SHIFT {
            0 => Code::Unmapped,
            1 => Code::At(image, ElfAddress(address)),
            2 => Code::AtOffset(image, address),
            3 => Code::Gap,
            4 => Code::Cut,
            5 => Code::Guest,
            _ => Code::NoStack,
        }
    }

    /// Whether it stands for a return address, which lies one byte further on.
    #[inline]
    pub fn is_return(self) -> bool {
        self.0 & RETURN != 0
    }

    #[inline]
    pub fn is_kernel(self) -> bool {
        self.0 & KERNEL != 0
    }

    /// Whether both are of one image and one kind of [`Code`].
    #[inline]
    pub fn is_alike(self, other: Self) -> bool {
        self.0 >> IMAGE_SHIFT == other.0 >> IMAGE_SHIFT
    }

    /// The place so many bytes further on, as a sampled address.
    pub fn plus(self, offset: u32) -> Self {
        match self.code() {
            Code::At(image, at) => {
                let code = Code::At(image, ElfAddress(at.0.wrapping_add(offset.into())));
                Self::new(code, false, self.is_kernel())
            }
            _ => self,
        }
    }

    /// The address as it was in the stack, before the step back into the call.
    pub fn logged_address(self) -> u64 {
        ((self.0 >> ADDRESS_SHIFT) as u64).wrapping_add(self.is_return().into())
    }

    #[inline]
    pub fn to_bytes(self) -> [u8; 16] {
        { self.0 }.to_le_bytes()
    }

    #[inline]
    pub fn from_bytes(bytes: [u8; 16]) -> Self {
        Self(u128::from_le_bytes(bytes))
    }
}

/// The sampled addresses that are counted as one: those of a function that have one kind of frame.
#[derive(Clone, Copy, Debug, Default)]
pub struct LeafRange {
    pub first: Place,
    /// 0 for an address outside any mapping.
    pub length: u32,
    /// Whether each of them is to be named by itself.
    pub is_exact: bool,
}

impl LeafRange {
    pub fn around(leaf: Place, context: &Context, query: &Query) -> Self {
        let length = (leaf.code() != Code::Unmapped).into();
        let single = Self { first: leaf, length, is_exact: false };
        let Code::At(id, address) = leaf.code() else { return single };
        let image = &context.images[id].image;
        let (Some(_), Range { mut start, mut end }) = image.function_at(address) else {
            return single;
        };
        // Whether the function had a frame decides what the next address of a chain is.
        if !leaf.is_kernel() && !context.conventions.is_unwound {
            let same = image.frame_at(address).1;
            start = start.max(same.start);
            end = end.min(same.end);
        }
        let Ok(length) = u32::try_from(end.0 - start.0) else { return single };
        let is_exact =
            query.detail.has_addresses() || query.needs_dwarf() && image.has_source_frames();
        Self { first: Place::new(Code::At(id, start), false, leaf.is_kernel()), length, is_exact }
    }

    /// How far into it `leaf` lies, if it does.
    #[inline]
    pub fn offset_of(&self, leaf: Place) -> Option<u32> {
        let distance = leaf.0.wrapping_sub(self.first.0);
        let is_inside =
            distance & (RETURN | KERNEL) == 0 && distance >> ADDRESS_SHIFT < self.length.into();
        is_inside.then_some((distance >> ADDRESS_SHIFT) as u32)
    }
}
