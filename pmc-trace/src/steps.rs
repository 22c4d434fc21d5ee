//! Joins packets into the steps that bear on the flow.

use crate::clock::Clock;
use crate::packet::{Flaw, PSB, Packet, parse};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Outcomes(u64),
    Target(Option<u64>),
    Enable(u64),
    Disable(Option<u64>),
    /// Something happened before the instruction at this address; the next step says what.
    At(u64),
    /// A PSB, with the address that tracing was at unless it was off.
    Checkpoint(Option<u64>),
    Overflow,
    Bad,
    End,
}

#[derive(Debug)]
pub struct Steps<'a> {
    trace: &'a [u8],
    position: usize,
    /// Where the last step began.
    pub offset: usize,
    last_address: u64,
    /// Of the code at the last step's address.
    pub bits: u32,
    pub clock: Clock,
}

impl<'a> Steps<'a> {
    pub fn new(trace: &'a [u8]) -> Self {
        let mut steps = Self {
            trace,
            position: 0,
            offset: 0,
            last_address: 0,
            bits: 64,
            clock: Clock::default(),
        };
        steps.synchronise(0);
        steps
    }

    /// Goes on at the first PSB from `offset` on. In a longer run of its pattern, that is the end.
    pub fn synchronise(&mut self, offset: usize) {
        let rest = self.trace.get(offset..).unwrap_or_default();
        self.position = rest
            .windows(PSB.len())
            .position(|bytes| bytes == PSB)
            .map_or(self.trace.len(), |at| offset + at);
        while self
            .trace
            .get(self.position + PSB.len()..)
            .is_some_and(|rest| rest.starts_with(&PSB[..2]))
        {
            self.position += 2;
        }
    }

    #[inline]
    pub fn next(&mut self) -> Step {
        let (mut owns_fup, mut checkpoint) = (false, None);
        loop {
            let start = self.position;
            self.offset = checkpoint.map_or(start, |(offset, _)| offset);
            let (packet, length) = match parse(&self.trace[start..], &mut self.last_address) {
                Ok(parsed) => parsed,
                Err(Flaw::Cut) => return Step::End,
                Err(Flaw::Unknown) => return self.bad(start),
            };
            self.position += length;
            match (packet, &mut checkpoint) {
                (Packet::Tnt(bits), None) if bits > 1 => return Step::Outcomes(bits),
                (Packet::Tip(target), None) => return Step::Target(target),
                (Packet::Enable(Some(target)), None) => return Step::Enable(target),
                (Packet::Disable(target), None) => return Step::Disable(target),
                (Packet::Fup(address), Some((_, own))) => *own = address,
                (Packet::Fup(_), None) if std::mem::take(&mut owns_fup) => {}
                (Packet::Fup(Some(address)), None) => return Step::At(address),
                (Packet::Psb, _) => (checkpoint, self.last_address) = (Some((start, None)), 0),
                (Packet::PsbEnd, Some((_, address))) => return Step::Checkpoint(*address),
                (Packet::Overflow, _) => {
                    self.last_address = 0;
                    return Step::Overflow;
                }
                (Packet::Mode(bits), _) => self.bits = bits,
                (Packet::WithOwnFup, _) => owns_fup = true,
                (Packet::Tsc(stamp), _) => self.clock.set(stamp),
                (Packet::Tma(count, ticks), _) => self.clock.align(count, ticks),
                (Packet::Mtc(bits), _) => self.clock.tick(bits),
                (Packet::Other | Packet::Tnt(1), _) => {}
                _ => return self.bad(start),
            }
        }
    }

    fn bad(&mut self, offset: usize) -> Step {
        self.offset = offset;
        Step::Bad
    }
}
