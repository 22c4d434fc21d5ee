//! The targets for logs, their container and their extensions.

use pmclog_format::extension::{Assembler, Extension};
use pmclog_format::{Body, Log, Reader, Records};
use testkit::LogBuilder;

use crate::{search, views};

/// Checks that a stream and a slice give the same records, and that each is written as it was.
fn check_records(bytes: &[u8]) {
    let (log, reader) = (Log::parse(bytes), Reader::new(bytes));
    assert_eq!(log.is_ok(), reader.is_ok());
    let (Ok(log), Ok(mut reader)) = (log, reader) else { return };
    if let Some(container) = &log.preamble().container {
        assert!(bytes.starts_with(container.bytes()));
        _ = (container.architecture(), container.system_info());
    }
    for raw in log.records().map_while(Result::ok) {
        assert_eq!(reader.next_record().unwrap().unwrap().bytes(), raw.bytes());
        let Ok(record) = raw.decode() else { continue };
        let mut written = Vec::new();
        record.encode(raw.format(), &mut written).unwrap();
        assert_eq!(written, raw.bytes(), "{record:?}");
    }
}

pub fn log(input: &[u8]) {
    let Some((&view, log)) = input.split_last() else { return };
    check_records(log);
    views::run(log, view, &search());
}

/// What follows the container's magic number. The first byte chooses the byte order.
pub fn container(input: &[u8]) {
    let Some((&order, rest)) = input.split_first() else { return };
    let file = [if order & 1 == 0 { b"LCMP" } else { b"PMCL" }, rest].concat();
    check_records(&file);
    views::run(&file, order >> 1, &search());
}

/// Parts that each have a kind, a length of two bytes and a payload. Kind 0 is a whole record, and
/// any other an extension, so that every change reaches the extensions' own parser.
pub fn extensions(input: &[u8]) {
    let Some((&view, mut rest)) = input.split_last() else { return };
    let mut log = LogBuilder::default();
    while let [kind, low, high, after @ ..] = rest {
        let payload;
        (payload, rest) =
            after.split_at(usize::from(u16::from_le_bytes([*low, *high])).min(after.len()));
        match kind {
            0 => log.bytes.extend(payload),
            _ => Extension::Unknown((*kind).into(), payload.into())
                .encode(1000, log.format, &mut log.bytes)
                .unwrap(),
        }
    }
    let all = |bytes: &[u8]| {
        let (records, mut assembler) =
            (Records::new(log.format, bytes, 0).flatten(), Assembler::default());
        Vec::from_iter(records.filter_map(|raw| assembler.push(&raw).ok()?))
    };
    for extension in all(&log.bytes) {
        let mut written = Vec::new();
        extension.encode(0, log.format, &mut written).unwrap();
        assert_eq!(all(&written), [extension]);
    }
    views::run(&log.bytes, view, &search());
}

/// A log as the input of [`extensions`], with at most `samples` of its samples.
pub fn as_parts(log: &[u8], mut samples: usize) -> Vec<u8> {
    let mut parts = Vec::new();
    for raw in Log::parse(log).unwrap().records().skip(1).flatten() {
        let (kind, payload) = match raw.decode().unwrap().body {
            Body::UserData(data) if raw.is_extension() => (
                data.extra[0],
                &data.extra[8..][..u16::from_le_bytes([data.extra[4], data.extra[5]]).into()],
            ),
            Body::CallChain(_) if samples == 0 => continue,
            _ => (0, raw.bytes()),
        };
        samples -= usize::from(raw.call_chain().is_some());
        parts.extend([&[kind][..], &(payload.len() as u16).to_le_bytes(), payload].concat());
    }
    parts
}
