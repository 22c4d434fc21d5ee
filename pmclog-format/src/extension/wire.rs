//! How the fields of an extension are laid down: the same bytes on every machine.

use nom::bytes::complete::{take, take_while_m_n};
use nom::number::complete::u8;
use nom::{IResult, Parser};

use crate::PmcId;

pub(super) type Parsed<'a, T> = IResult<&'a [u8], T, ()>;

pub(super) trait Wire: Sized {
    fn put(&self, out: &mut Vec<u8>);
    fn take(input: &[u8]) -> Parsed<'_, Self>;
}

/// Unsigned LEB128.
impl Wire for u64 {
    fn put(&self, out: &mut Vec<u8>) {
        let mut rest = *self;
        while rest >= 0x80 {
            out.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        out.push(rest as u8);
    }

    fn take(input: &[u8]) -> Parsed<'_, Self> {
        let (rest, (low, high)) = (take_while_m_n(0, 9, |byte| byte >= 0x80), u8).parse(input)?;
        let add = |value: u64, byte: &u8| value << 7 | u64::from(byte & 0x7f);
        Ok((rest, low.iter().rfold(high.into(), add)))
    }
}

/// Makes a type travel as a number.
macro_rules! as_number {
    ($type:ty, $to:expr, $from:expr) => {
        impl Wire for $type {
            fn put(&self, out: &mut Vec<u8>) {
                let to: fn(Self) -> u64 = $to;
                to(*self).put(out);
            }

            fn take(input: &[u8]) -> Parsed<'_, Self> {
                let from: fn(u64) -> Self = $from;
                u64::take(input).map(|(rest, number)| (rest, from(number)))
            }
        }
    };
}
pub(super) use as_number;

as_number!(u32, u64::from, |number| number as u32);
as_number!(i32, |pid| pid.cast_unsigned().into(), |number| number as i32);
as_number!(bool, u64::from, |number| number != 0);
as_number!(PmcId, |id| id.0.into(), |number| PmcId(number as u32));

fn counted_bytes(input: &[u8]) -> Parsed<'_, &[u8]> {
    let (rest, length) = u64::take(input)?;
    take(usize::try_from(length).unwrap_or(usize::MAX))(rest)
}

/// A length, then the bytes.
impl Wire for Vec<u8> {
    fn put(&self, out: &mut Vec<u8>) {
        (self.len() as u64).put(out);
        out.extend_from_slice(self);
    }

    fn take(input: &[u8]) -> Parsed<'_, Self> {
        counted_bytes.map(<[u8]>::to_vec).parse(input)
    }
}

impl Wire for String {
    fn put(&self, out: &mut Vec<u8>) {
        self.as_bytes().to_vec().put(out);
    }

    fn take(input: &[u8]) -> Parsed<'_, Self> {
        counted_bytes.map(|bytes| String::from_utf8_lossy(bytes).into_owned()).parse(input)
    }
}

/// 0, or 1 and the value.
impl<T: Wire> Wire for Option<T> {
    fn put(&self, out: &mut Vec<u8>) {
        self.is_some().put(out);
        self.iter().for_each(|value| value.put(out));
    }

    fn take(input: &[u8]) -> Parsed<'_, Self> {
        let (rest, is_some) = bool::take(input)?;
        nom::combinator::cond(is_some, T::take).parse(rest)
    }
}

/// A count, then each item behind its length, so that items can gain fields too.
impl<T: Wire> Wire for Vec<T> {
    fn put(&self, out: &mut Vec<u8>) {
        (self.len() as u64).put(out);
        for item in self {
            let mut bytes = Vec::new();
            item.put(&mut bytes);
            bytes.put(out);
        }
    }

    fn take(input: &[u8]) -> Parsed<'_, Self> {
        let (mut rest, count) = u64::take(input)?;
        let mut items = Vec::new();
        for _ in 0..count {
            let bytes;
            (rest, bytes) = counted_bytes(rest)?;
            items.push(T::take(bytes)?.1);
        }
        Ok((rest, items))
    }
}
