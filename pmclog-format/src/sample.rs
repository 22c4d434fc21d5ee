//! CALLCHAIN records, which are nearly all of a log and so are read without a parser.

use crate::{ByteOrder, Kind, PmcId, RawRecord, Width};

const USER_MODE: u32 = 0x1;
const MULTIPART: u32 = 0x2;

/// A run of address-sized values, borrowed from a log or from the caller.
#[derive(Clone, Copy, Debug)]
pub struct Words<'a>(Store<'a>);

#[derive(Clone, Copy, Debug)]
enum Store<'a> {
    Logged(&'a [u8], ByteOrder, Width),
    Given(&'a [u64]),
}

impl<'a> Words<'a> {
    /// The number of values.
    #[inline]
    pub fn len(&self) -> usize {
        match self.0 {
            Store::Logged(bytes, _, Width::Bits32) => bytes.len() / 4,
            Store::Logged(bytes, _, Width::Bits64) => bytes.len() / 8,
            Store::Given(values) => values.len(),
        }
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The value at `index`.
    #[inline]
    pub fn get(&self, index: usize) -> Option<u64> {
        match self.0 {
            Store::Logged(bytes, order, Width::Bits32) => {
                order.u32_at(bytes, index.checked_mul(4)?).map(u64::from)
            }
            Store::Logged(bytes, order, Width::Bits64) => {
                let value = *bytes.as_chunks().0.get(index)?;
                // Kernels write the low half first, even on big-endian machines.
                Some(match order {
                    ByteOrder::Little => u64::from_le_bytes(value),
                    ByteOrder::Big => u64::from_be_bytes(value).rotate_left(32),
                })
            }
            Store::Given(values) => values.get(index).copied(),
        }
    }

    /// The values in order.
    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = u64> + ExactSizeIterator + use<'a> {
        let words = *self;
        (0..self.len()).map(move |index| words.get(index).unwrap_or(0))
    }

    /// The first `count` values, or all if there are fewer, and the rest.
    #[inline]
    pub fn split_at(&self, count: usize) -> (Self, Self) {
        let count = count.min(self.len());
        match self.0 {
            Store::Logged(bytes, order, width) => {
                let (head, rest) = bytes.split_at(count * width.bytes());
                (Self(Store::Logged(head, order, width)), Self(Store::Logged(rest, order, width)))
            }
            Store::Given(values) => (values[..count].into(), values[count..].into()),
        }
    }

    /// The values as the log holds them, if they come from one: cheaper to hash and compare.
    #[inline]
    pub fn logged_bytes(&self) -> Option<&'a [u8]> {
        match self.0 {
            Store::Logged(bytes, ..) => Some(bytes),
            Store::Given(_) => None,
        }
    }

    /// The first eight bytes in memory order, and the values after them.
    pub(crate) fn split_descriptors(&self) -> Option<([u8; 8], Self)> {
        match self.0 {
            Store::Logged(bytes, order, width) => {
                let (first, rest) = bytes.split_first_chunk()?;
                Some((*first, Self(Store::Logged(rest, order, width))))
            }
            Store::Given(values) => Some((values.first()?.to_le_bytes(), values[1..].into())),
        }
    }
}

impl<'a> From<&'a [u64]> for Words<'a> {
    fn from(values: &'a [u64]) -> Self {
        Self(Store::Given(values))
    }
}

impl PartialEq for Words<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl Eq for Words<'_> {}

/// The fields of CALLCHAIN: one sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CallChain<'a> {
    /// The process that was running, also if the CPU was in the kernel.
    pub pid: i32,
    /// The thread that was running; zero up to major 3.
    pub tid: u32,
    /// The counter that fired.
    pub pmc: PmcId,
    /// The CPU's number in bits 31-16; bit 0 for user mode; bit 1 for a multipart sample.
    pub cpu_flags: u32,
    /// All that follows the fixed fields. [`Self::addresses`] and [`Self::parts`] interpret it.
    pub words: Words<'a>,
}

impl<'a> CallChain<'a> {
    /// A plain sample. `addresses` has the interrupted instruction first.
    pub fn new(
        pid: i32,
        tid: u32,
        pmc: PmcId,
        cpu: u16,
        user_mode: bool,
        addresses: &'a [u64],
    ) -> Self {
        let cpu_flags = u32::from(cpu) << 16 | u32::from(user_mode);
        Self { pid, tid, pmc, cpu_flags, words: addresses.into() }
    }

    /// The CPU on which the sample was taken.
    #[inline]
    pub fn cpu(&self) -> u16 {
        (self.cpu_flags >> 16) as u16
    }

    /// Whether the CPU was in user mode.
    #[inline]
    pub fn is_user_mode(&self) -> bool {
        self.cpu_flags & USER_MODE != 0
    }

    /// Whether payloads, such as AMD's IBS registers, precede the addresses.
    #[inline]
    pub fn is_multipart(&self) -> bool {
        self.cpu_flags & MULTIPART != 0
    }

    /// The interrupted instruction, then the return addresses from the innermost on.
    ///
    /// A kernel-mode sample may go on into the user stack with nothing to mark the change. Its
    /// first user entry is then where the thread entered the kernel, not a return address.
    #[inline]
    pub fn addresses(&self) -> Words<'a> {
        if self.is_multipart() { self.split_parts().1 } else { self.words }
    }
}

impl<'a> RawRecord<'a> {
    /// The fields of a CALLCHAIN record, much faster than by [`Self::decode`].
    ///
    /// `None` for any other record, and for one too short to hold the fields.
    #[inline]
    pub fn call_chain(&self) -> Option<CallChain<'a>> {
        if self.kind() != Kind::CallChain {
            return None;
        }
        let (start, pid, tid) = match self.format.is_old() {
            true => (24, self.word(12), 0),
            false => (32, self.word(16), self.word(20)),
        };
        let area = self.bytes.get(start..)?;
        Some(CallChain {
            pid: pid as i32,
            tid,
            pmc: PmcId(self.word(start - 8)),
            cpu_flags: self.word(start - 4),
            words: Words(Store::Logged(area, self.format.byte_order, self.format.width)),
        })
    }
}
