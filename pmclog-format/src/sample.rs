//! CALLCHAIN records, which are nearly all of a log and so are read without a parser.

use crate::{ByteOrder, Kind, PmcId, RawRecord, Width};

const USER_MODE: u32 = 0x1;
const MULTIPART: u32 = 0x2;

/// A run of address-sized values, borrowed from a log or from the caller.
#[derive(Clone, Copy, Debug)]
pub struct Words<'a> {
    bytes: &'a [u8],
    encoding: Encoding,
}

/// As wide as the other fields, which lets the compiler keep all of them in registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(usize)]
enum Encoding {
    Little64,
    /// Kernels write the low half first, even on big-endian machines.
    Big64,
    Little32,
    Big32,
    /// The caller's own values.
    Native64,
}

impl<'a> Words<'a> {
    #[inline]
    fn logged(bytes: &'a [u8], order: ByteOrder, width: Width) -> Self {
        let encoding = match (order, width) {
            (ByteOrder::Little, Width::Bits64) => Encoding::Little64,
            (ByteOrder::Big, Width::Bits64) => Encoding::Big64,
            (ByteOrder::Little, Width::Bits32) => Encoding::Little32,
            (ByteOrder::Big, Width::Bits32) => Encoding::Big32,
        };
        Self { bytes, encoding }
    }

    /// The size of a value, as a power of two.
    #[inline]
    fn shift(&self) -> u32 {
        if matches!(self.encoding, Encoding::Little32 | Encoding::Big32) { 2 } else { 3 }
    }

    /// The number of values.
    #[inline]
    pub fn len(&self) -> usize {
        self.bytes.len() >> self.shift()
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The value at `index`.
    #[inline]
    pub fn get(&self, index: usize) -> Option<u64> {
        let wide = || self.bytes.as_chunks().0.get(index).copied();
        let narrow = || self.bytes.as_chunks().0.get(index).copied();
        Some(match self.encoding {
            Encoding::Little64 => u64::from_le_bytes(wide()?),
            Encoding::Big64 => u64::from_be_bytes(wide()?).rotate_left(32),
            Encoding::Native64 => u64::from_ne_bytes(wide()?),
            Encoding::Little32 => u32::from_le_bytes(narrow()?).into(),
            Encoding::Big32 => u32::from_be_bytes(narrow()?).into(),
        })
    }

    /// The values in order.
    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = u64> + ExactSizeIterator + use<'a> {
        let words = *self;
        (0..self.len()).map(move |index| words.get(index).unwrap_or(0))
    }

    /// Visits the values in order, much faster than [`Self::iter`] does.
    #[inline]
    pub fn for_each(&self, mut visit: impl FnMut(u64)) {
        if self.encoding == Encoding::Little64 {
            self.bytes.as_chunks().0.iter().for_each(|&word| visit(u64::from_le_bytes(word)));
        } else {
            self.iter().for_each(visit);
        }
    }

    /// The first `count` values, or all if there are fewer, and the rest.
    #[inline]
    pub fn split_at(&self, count: usize) -> (Self, Self) {
        let (head, rest) = self.bytes.split_at(count.min(self.len()) << self.shift());
        (Self { bytes: head, ..*self }, Self { bytes: rest, ..*self })
    }

    /// The values as they are stored, which is cheaper to hash and compare.
    #[inline]
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The first eight bytes in the log's order, and the values after them.
    pub(crate) fn split_descriptors(&self) -> Option<([u8; 8], Self)> {
        let (&first, rest) = self.bytes.split_first_chunk()?;
        let first = match self.encoding {
            Encoding::Native64 => u64::from_ne_bytes(first).to_le_bytes(),
            _ => first,
        };
        Some((first, Self { bytes: rest, ..*self }))
    }
}

impl<'a> From<&'a [u64]> for Words<'a> {
    fn from(values: &'a [u64]) -> Self {
        Self { bytes: bytemuck::cast_slice(values), encoding: Encoding::Native64 }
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
    #[inline(always)]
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
            words: Words::logged(area, self.format.byte_order, self.format.width),
        })
    }
}
