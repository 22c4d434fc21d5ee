//! The messages of `profile.proto`.

#![allow(missing_docs, reason = "that file describes them")]

use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint, encoded_len_varint};

/// Declares messages by their fields' numbers and types. Text is a position in the string table.
macro_rules! messages {
    ($($name:ident { $($tag:literal $field:ident: $type:ty [$($kind:tt)*],)* })*) => {$(
        #[derive(Message)]
        pub struct $name { $(#[prost($($kind)*, tag = $tag)] pub $field: $type,)* }
    )*};
}

/// The numbers of the fields of [`Whole`].
pub mod field {
    pub const SAMPLE_TYPE: u32 = 1;
    pub const SAMPLE: u32 = 2;
    pub const MAPPING: u32 = 3;
    pub const LOCATION: u32 = 4;
    pub const FUNCTION: u32 = 5;
    pub const STRING: u32 = 6;
    pub const PERIOD_TYPE: u32 = 11;
    pub const PERIOD: u32 = 12;
    pub const COMMENT: u32 = 13;
    pub const DEFAULT_TYPE: u32 = 14;
    pub const LAST: u32 = 15;
}

messages! {
    Whole {
        "1" sample_types: Vec<ValueType> [message, repeated],
        "3" mappings: Vec<Mapping> [message, repeated],
        "4" locations: Vec<Location> [message, repeated],
        "5" functions: Vec<Function> [message, repeated],
        "6" strings: Vec<String> [string, repeated],
        "9" started: u64 [uint64],
        "10" duration: u64 [uint64],
        "13" comments: Vec<u64> [uint64, repeated],
        "14" default_type: u64 [uint64],
    }
    ValueType {
        "1" name: u64 [uint64],
        "2" unit: u64 [uint64],
    }
    Sample {
        "1" locations: Vec<u64> [uint64, repeated],
        "2" values: Vec<i64> [int64, repeated],
        "3" labels: Vec<Label> [message, repeated],
    }
    Labels {
        "3" labels: Vec<Label> [message, repeated],
    }
    Label {
        "1" key: u64 [uint64],
        "2" value: u64 [uint64],
        "3" number: i64 [int64],
    }
    Mapping {
        "1" id: u64 [uint64],
        "2" start: u64 [uint64],
        "3" end: u64 [uint64],
        "4" file_offset: u64 [uint64],
        "5" path: u64 [uint64],
        "6" build_id: u64 [uint64],
        "7" has_functions: bool [bool],
        "8" has_files: bool [bool],
        "9" has_lines: bool [bool],
        "10" has_inlined_frames: bool [bool],
    }
    Location {
        "1" id: u64 [uint64],
        "2" mapping: u64 [uint64],
        "3" address: u64 [uint64],
        "4" lines: Vec<Line> [message, repeated],
    }
    Line {
        "1" function: u64 [uint64],
        "2" line: u64 [uint64],
    }
    Function {
        "1" id: u64 [uint64],
        "2" name: u64 [uint64],
        "3" symbol: u64 [uint64],
        "4" file: u64 [uint64],
        "5" start_line: u64 [uint64],
    }
}

/// Appends a sample of [`Whole`]. Its locations and values are packed numbers, and its labels are
/// an encoded [`Labels`], as most samples share them with others.
pub fn push_sample(locations: &[u8], values: &[u8], labels: &[u8], out: &mut Vec<u8>) {
    let start = |tag, length: usize, out: &mut Vec<u8>| {
        encode_key(tag, WireType::LengthDelimited, out);
        encode_varint(length as u64, out);
    };
    let length = |field: &[u8]| 1 + encoded_len_varint(field.len() as u64) + field.len();
    start(2, length(locations) + length(values) + labels.len(), out);
    for (tag, field) in [(1, locations), (2, values)] {
        start(tag, field.len(), out);
        out.extend_from_slice(field);
    }
    out.extend_from_slice(labels);
}
