use pmclog_format::{Format, RawRecord};

/// A record's place in time. File order settles ties, and is all that major 3 has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Moment {
    pub(crate) stamp: u64,
    pub(crate) offset: u64,
}

impl Moment {
    pub(crate) const END: Self = Self { stamp: u64::MAX, offset: u64::MAX };

    /// That of a record with this stamp and offset, in a log of that format.
    #[inline]
    pub fn new(format: Format, stamp: u64, offset: u64) -> Self {
        Self { stamp: if format.is_old() { 0 } else { stamp }, offset }
    }

    /// That of a record.
    #[inline]
    pub fn of(raw: &RawRecord<'_>) -> Self {
        Self::new(raw.format(), raw.time(), raw.offset())
    }

    /// For records that are taken in the order in which they arrive.
    pub(crate) fn in_file_order(raw: &RawRecord<'_>) -> Self {
        Self { stamp: 0, offset: raw.offset() }
    }
}
