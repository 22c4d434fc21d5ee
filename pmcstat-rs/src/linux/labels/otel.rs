//! OpenTelemetry's thread context, and the process context that names its attributes.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use prost::Message;

use super::program::CONTEXT_HEADER;
use crate::linux::procfs;
use crate::log::Labels;

const MAPPINGS: [&str; 3] = ["/memfd:OTEL_CTX", "[anon:OTEL_CTX]", "[anon_shmem:OTEL_CTX]"];
const MAX_PAYLOAD: u32 = 1 << 20;
const MAX_KEY: usize = 256;
const RELOAD_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Message)]
struct ProcessContext {
    #[prost(message, repeated, tag = "2")]
    attributes: Vec<KeyValue>,
}

#[derive(Message)]
struct KeyValue {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(message, optional, tag = "2")]
    value: Option<AnyValue>,
}

#[derive(Message)]
struct AnyValue {
    #[prost(bytes, tag = "1")]
    text: Vec<u8>,
    #[prost(message, optional, tag = "5")]
    array: Option<ArrayValue>,
}

#[derive(Message)]
struct ArrayValue {
    #[prost(message, repeated, tag = "1")]
    values: Vec<AnyValue>,
}

/// The names of one process's attributes.
#[derive(Default)]
pub struct Keys {
    names: Vec<Vec<u8>>,
    loaded: Option<Instant>,
}

impl Keys {
    /// Adds the labels in a copy of a thread's record.
    pub fn decode(&mut self, pid: i32, record: &[u8], labels: &mut Labels) {
        let Some((header, mut rest)) = record.split_at_checked(CONTEXT_HEADER as usize) else {
            return;
        };
        if header[..16] != [0; 16] {
            labels.extend(
                [("trace_id", &header[..16]), ("span_id", &header[16..24])]
                    .map(|(key, id)| (key.into(), hex::encode(id).into())),
            );
        }
        let first = labels.len();
        while let [index, length, after @ ..] = rest
            && let Some((value, after)) = after.split_at_checked((*length).into())
        {
            if usize::from(*index) >= self.names.len()
                && self.loaded.is_none_or(|loaded| loaded.elapsed() > RELOAD_INTERVAL)
            {
                self.loaded = Some(Instant::now());
                read_names(pid).into_iter().for_each(|names| self.names = names);
            }
            labels.extend(
                self.names.get(usize::from(*index)).map(|name| (name.clone(), value.into())),
            );
            rest = after;
        }
        // Here the last of a repeated key wins.
        labels[first..].reverse();
    }
}

fn read_names(pid: i32) -> Option<Vec<Vec<u8>>> {
    let maps = procfs::maps(pid);
    let maps = String::from_utf8_lossy(&maps);
    let is_context = |line: &&str| {
        line.split_whitespace()
            .nth(5)
            .is_some_and(|name| MAPPINGS.iter().any(|own| name.starts_with(own)))
    };
    let address =
        u64::from_str_radix(maps.lines().find(is_context)?.split('-').next()?, 16).ok()?;
    let memory = File::open(format!("/proc/{pid}/mem")).ok()?;
    let read_header = || {
        let mut header = [[0; 8]; 4];
        memory.read_exact_at(header.as_flattened_mut(), address).ok().map(|()| header)
    };
    let header @ [signature, sizes, published, payload_at] = read_header()?;
    let [version, length] = [0, 1].map(|half| u32::from_ne_bytes(sizes.as_chunks().0[half]));
    (&signature == b"OTEL_CTX" && version == 2 && published != [0; 8] && length <= MAX_PAYLOAD)
        .then_some(())?;
    let mut payload = vec![0; length as usize];
    memory
        .read_exact_at(&mut payload, u64::from_ne_bytes(payload_at))
        .ok()
        .filter(|()| read_header() == Some(header))?;

    let attributes = ProcessContext::decode(&payload[..]).ok()?.attributes;
    let value =
        |key: &str| attributes.iter().find(|attribute| attribute.key == key)?.value.as_ref();
    value("threadlocal.schema_version")
        .filter(|schema| matches!(&schema.text[..], b"tls_v1" | b"tlsdesc_v1_dev"))?;
    let names = &value("threadlocal.attribute_key_map")?.array.as_ref()?.values;
    Some(
        names
            .iter()
            .take(256)
            .map(|name| name.text[..name.text.len().min(MAX_KEY)].into())
            .collect(),
    )
}
