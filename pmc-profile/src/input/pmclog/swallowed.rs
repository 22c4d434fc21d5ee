//! Notices a wrong length that ends just where a later record starts, and so looks right.

use pmclog_format::{Body, ByteOrder, Kind, RawRecord, Record, Records};

/// The bits that every header of a known type and of under 8 KiB has alike, and their values.
const HEADER_MASK: u32 = 0xffe0_e003;
const HEADER_BITS: u32 = 0xee00_0000;
/// A CPU's buffer holds no record that is so much later than the one before it: hours, on any clock.
const LONGEST_GAP: u64 = 1 << 46;
const BLOCK: usize = 64;

/// Where in `raw` other records begin that fill it to its end.
#[inline]
pub fn swallowed(raw: &RawRecord<'_>) -> Option<usize> {
    let format = raw.format();
    let [mask, bits] = [HEADER_MASK, HEADER_BITS].map(|word| match format.byte_order {
        ByteOrder::Little => word.to_le(),
        ByteOrder::Big => word.to_be(),
    });
    // This runs over the whole log. Blocks of a fixed size become vector instructions, and the last
    // overlaps the one before it, so that no loop of another length follows.
    let has_header = |bytes: &[u8]| {
        let words = bytes.as_chunks().0.iter();
        words.fold(false, |found, &word| found | (u32::from_ne_bytes(word) & mask == bits))
    };
    let body = &raw.bytes()[format.header_len()..];
    let found = match body.last_chunk::<BLOCK>() {
        Some(last) => {
            let blocks = body.as_chunks::<BLOCK>().0.iter();
            blocks.fold(has_header(last), |found, block| found | has_header(block))
        }
        None => has_header(body),
    };
    if found { search(raw) } else { None }
}

#[cold]
fn search(raw: &RawRecord<'_>) -> Option<usize> {
    let belongs = |inner: &RawRecord<'_>| {
        !matches!(inner.kind(), Kind::Unknown(_)) && inner.time().abs_diff(raw.time()) < LONGEST_GAP
    };
    (least_length(raw)?..raw.bytes().len()).step_by(4).find(|&at| {
        Records::new(raw.format(), &raw.bytes()[at..], 0)
            .all(|inner| inner.is_ok_and(|inner| belongs(&inner)))
    })
}

/// The length that its fields need. Kernels leave old records in the unused part of a name.
fn least_length(raw: &RawRecord<'_>) -> Option<usize> {
    let (mut body, mut bytes) = (raw.decode().ok()?.body, Vec::new());
    match &mut body {
        Body::CallChain(chain) => chain.words = chain.words.split_at(0).0,
        Body::UserData(data) => data.extra = &[],
        Body::Unknown(_, content) => *content = &[],
        _ => {}
    }
    Record::new(0, body).encode(raw.format(), &mut bytes).ok()?;
    Some(bytes.len())
}
