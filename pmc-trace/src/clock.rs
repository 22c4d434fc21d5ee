//! Estimates the time stamp counter from TSC, TMA and MTC packets.

#[derive(Clone, Copy, Debug, Default)]
pub struct Clock {
    pub now: Option<u64>,
    /// The lowest bit of the crystal's count that MTC reports, and TSC ticks over crystal ticks.
    pub crystal: Option<(u32, [u32; 2])>,
    /// The stamp at which the crystal had this count, and the bits of the count that are known.
    anchor: Option<(u64, u64, u64)>,
}

impl Clock {
    pub fn set(&mut self, stamp: u64) {
        (self.now, self.anchor) = (Some(stamp), None);
    }

    pub fn align(&mut self, count: u16, ticks_since: u16) {
        self.anchor =
            self.now.map(|now| (now.saturating_sub(ticks_since.into()), count.into(), 0xffff));
    }

    pub fn tick(&mut self, bits: u8) {
        let (Some((shift, [above, below])), Some((stamp, last, known))) =
            (self.crystal, self.anchor)
        else {
            return;
        };
        let count = u64::from(bits) << shift;
        let elapsed = count.wrapping_sub(last) & ((256 << shift) - 1) & known;
        let stamp = stamp.saturating_add(elapsed * u64::from(above) / u64::from(below.max(1)));
        (self.now, self.anchor) = (Some(stamp), Some((stamp, count, u64::MAX)));
    }
}
