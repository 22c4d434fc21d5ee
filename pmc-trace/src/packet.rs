//! The packets, as chapter "Intel Processor Trace" of Intel's manual, volume 3, defines them.

pub const PSB: [u8; 16] = [2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packet {
    /// Outcomes of branches, the oldest first, below the highest set bit.
    Tnt(u64),
    Tip(Option<u64>),
    Enable(Option<u64>),
    Disable(Option<u64>),
    Fup(Option<u64>),
    Psb,
    PsbEnd,
    Overflow,
    /// The code at the next address has so many bits.
    Mode(u32),
    /// It leaves the flow alone, and so does the FUP that belongs to it.
    WithOwnFup,
    Tsc(u64),
    /// The crystal's count at the last TSC packet, and the ticks since it last advanced.
    Tma(u16, u16),
    Mtc(u8),
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    Cut,
    Unknown,
}

/// The packet at the start of `bytes`, and its length. Addresses are compressed against `last`.
#[inline]
pub fn parse(bytes: &[u8], last: &mut u64) -> Result<(Packet, usize), Flaw> {
    let &first = bytes.first().ok_or(Flaw::Cut)?;
    if first & 1 == 0 && first > 2 {
        return Ok((Packet::Tnt((first >> 1).into()), 1));
    }
    let number = |from: usize, to: usize| {
        Ok(bytes
            .get(from..to)
            .ok_or(Flaw::Cut)?
            .iter()
            .rfold(0, |number, &byte| number << 8 | u64::from(byte)))
    };
    let other = |length: usize| number(length, length).map(|_| (Packet::Other, length));
    let with_address = match first & 0x1f {
        0x0d => Packet::Tip,
        0x11 => Packet::Enable,
        0x01 => Packet::Disable,
        0x1d => Packet::Fup,
        _ => {
            return match first {
                0 => other(1),
                2 => parse_extended(bytes, number),
                0x19 => Ok((Packet::Tsc(number(1, 8)?), 8)),
                0x59 => Ok((Packet::Mtc(number(1, 2)? as u8), 2)),
                0x99 => match number(1, 2)? {
                    mode @ ..0x20 => Ok((Packet::Mode([16, 64, 32, 64][mode as usize & 3]), 2)),
                    // A transaction that aborts jumps, as an interrupt does.
                    mode @ ..0x40 => {
                        Ok((if mode & 2 == 0 { Packet::WithOwnFup } else { Packet::Other }, 2))
                    }
                    _ => Err(Flaw::Unknown),
                },
                // CYC goes on for as long as a byte says so.
                _ if first & 7 == 3 => other(1),
                _ if first & 7 == 7 => {
                    match bytes[1..].iter().take(9).position(|byte| byte & 1 == 0) {
                        Some(last) => other(last + 2),
                        None => Err(if bytes.len() < 10 { Flaw::Cut } else { Flaw::Unknown }),
                    }
                }
                _ => Err(Flaw::Unknown),
            };
        }
    };
    let length = match first >> 5 {
        0 => return Ok((with_address(None), 1)),
        1 => 2,
        2 => 4,
        3 | 4 => 6,
        6 => 8,
        _ => return Err(Flaw::Unknown),
    };
    let payload = number(1, 1 + length)?;
    *last = match first >> 5 {
        3 => ((payload << 16).cast_signed() >> 16).cast_unsigned(),
        _ => *last & u64::MAX.unbounded_shl(8 * length as u32) | payload,
    };
    Ok((with_address(Some(*last)), 1 + length))
}

fn parse_extended(
    bytes: &[u8],
    number: impl Fn(usize, usize) -> Result<u64, Flaw>,
) -> Result<(Packet, usize), Flaw> {
    let second = number(1, 2)? as u8;
    let (packet, length) = match second {
        0x82 if PSB.starts_with(&bytes[..bytes.len().min(16)]) => (Packet::Psb, 16),
        0x23 => (Packet::PsbEnd, 2),
        0xf3 => (Packet::Overflow, 2),
        0xa3 => {
            (Packet::Tnt(Some(number(2, 8)?).filter(|&bits| bits != 0).ok_or(Flaw::Unknown)?), 8)
        }
        0x73 => (Packet::Tma(number(2, 4)? as u16, number(5, 7)? as u16 & 0x1ff), 7),
        // EXSTOP and PTW, without and with an address.
        0x62 => (Packet::Other, 2),
        0xe2 => (Packet::WithOwnFup, 2),
        0x12 | 0x32 => (Packet::Other, if second & 0x20 == 0 { 6 } else { 10 }),
        0x92 | 0xb2 => (Packet::WithOwnFup, if second & 0x20 == 0 { 6 } else { 10 }),
        // TraceStop; CBR, PWRE and CFE; VMCS and PWRX; PIP; MWAIT; MNT and EVD.
        0x83 => (Packet::Other, 2),
        0x03 | 0x22 | 0x13 => (Packet::Other, 4),
        0xc8 | 0xa2 => (Packet::Other, 7),
        0x43 => (Packet::Other, 8),
        0xc2 => (Packet::Other, 10),
        0xc3 | 0x53 => (Packet::Other, 11),
        _ => return Err(Flaw::Unknown),
    };
    number(length, length).map(|_| (packet, length))
}
