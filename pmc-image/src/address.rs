//! The kinds of address, as types that cannot be mixed up.

/// An address in a running process or kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RuntimeAddress(pub u64);

/// An address as the ELF file states it. A relocatable module's sections count as laid out from 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ElfAddress(pub u64);

/// A position in a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileOffset(pub u64);

/// One entry of a call chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CodeAddress {
    /// An instruction that was about to run.
    Sampled(RuntimeAddress),
    /// The place after a call, which may already belong to the next function or line.
    Return(RuntimeAddress),
}

impl CodeAddress {
    /// An address inside the instruction that the entry stands for.
    #[inline]
    pub fn instruction(self) -> RuntimeAddress {
        match self {
            Self::Sampled(address) => address,
            Self::Return(address) => RuntimeAddress(address.0.saturating_sub(1)),
        }
    }
}

/// The page size of the recording machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PageSize(u64);

impl PageSize {
    /// 4 KiB.
    pub const SMALLEST: Self = Self(4096);

    /// `None` unless `bytes` is a power of two from 4 KiB to 1 GiB.
    pub const fn new(bytes: u64) -> Option<Self> {
        let is_valid = bytes.is_power_of_two() && bytes >= 4096 && bytes <= 1 << 30;
        if is_valid { Some(Self(bytes)) } else { None }
    }

    /// A page of `2^shift` bytes, within the limits of [`Self::new`].
    pub fn from_shift(shift: u8) -> Option<Self> {
        Self::new(1u64.checked_shl(shift.into())?)
    }

    /// The size in bytes.
    pub const fn bytes(self) -> u64 {
        self.0
    }

    /// The start of the page that holds `address`.
    pub fn round_down(self, address: u64) -> u64 {
        address & !(self.0 - 1)
    }
}
