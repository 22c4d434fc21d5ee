//! A record as a line of text or of JSON.

use std::io::Write;

use pmc_output::text::{printable, push_hexadecimal};
use pmclog_format::extension::Assembler;
use pmclog_format::{CallChain, Part, RawRecord, Words};
use serde_json::Value;

use super::fields::describe;
use crate::render::json;

pub struct Line<'a> {
    pub out: &'a mut Vec<u8>,
    pub is_json: bool,
}

impl Line<'_> {
    pub fn record(&mut self, raw: &RawRecord<'_>, assembler: &mut Assembler) {
        if let Some(chain) = raw.call_chain() {
            self.start(raw, raw.kind().name());
            self.sample(&chain);
        } else {
            let (kind, fields) = describe(raw, assembler);
            self.start(raw, kind);
            for (name, value) in fields.as_object().into_iter().flatten() {
                let text = if self.is_json { json::compact(value) } else { plain(value) };
                self.field(name, &text);
            }
        }
        self.push("\n", "}\n");
    }

    fn start(&mut self, raw: &RawRecord<'_>, kind: &str) {
        let (offset, time) = (raw.offset(), raw.time());
        // Writing to a vector cannot fail.
        _ = match self.is_json {
            true => write!(self.out, r#"{{"type":"{kind}","offset":{offset},"time":{time}"#),
            false => write!(self.out, "{offset:>8} {time} {kind}"),
        };
    }

    /// Nearly all of a dump is these, so they do without a JSON value.
    fn sample(&mut self, chain: &CallChain<'_>) {
        let mut number = itoa::Buffer::new();
        self.field("pid", number.format(chain.pid));
        self.field("tid", number.format(chain.tid));
        self.field("pmc", "");
        self.hexadecimal(chain.pmc.0.into());
        self.field("cpu", number.format(chain.cpu()));
        self.field("user", if chain.is_user_mode() { "true" } else { "false" });
        self.words("pcs", chain.addresses());
        for part in chain.parts() {
            match part {
                Part::IbsFetch(fetch) => self.words("ibs_fetch", fetch.registers()),
                Part::IbsOp(op) => self.words("ibs_op", op.registers()),
                Part::Other(kind, payload) => self.words(&format!("part_{kind}"), payload),
                _ => {}
            }
        }
    }

    fn words(&mut self, name: &str, words: Words<'_>) {
        self.field(name, "[");
        for (index, word) in words.iter().enumerate() {
            if index > 0 {
                self.out.push(if self.is_json { b',' } else { b' ' });
            }
            self.hexadecimal(word);
        }
        self.out.push(b']');
    }

    #[inline]
    fn hexadecimal(&mut self, number: u64) {
        self.push("", "\"");
        push_hexadecimal(number, self.out);
        self.push("", "\"");
    }

    #[inline]
    fn field(&mut self, name: &str, value: &str) {
        self.push(" ", ",\"");
        self.out.extend_from_slice(name.as_bytes());
        self.push("=", "\":");
        self.out.extend_from_slice(value.as_bytes());
    }

    #[inline(always)]
    fn push(&mut self, in_text: &str, in_json: &str) {
        if self.is_json {
            self.out.extend_from_slice(in_json.as_bytes());
        } else {
            self.out.extend_from_slice(in_text.as_bytes());
        }
    }
}

/// A value without JSON's quotes around numbers in hexadecimal.
fn plain(value: &Value) -> String {
    let is_hex = |digits: &str| digits.bytes().all(|digit| digit.is_ascii_hexdigit());
    match value {
        Value::String(text) if text.strip_prefix("0x").is_some_and(is_hex) => text.clone(),
        Value::Array(items) => {
            format!("[{}]", items.iter().map(plain).collect::<Vec<_>>().join(" "))
        }
        Value::Object(fields) => {
            let fields =
                fields.iter().map(|(name, value)| format!("{}={}", printable(name), plain(value)));
            format!("{{{}}}", fields.collect::<Vec<_>>().join(" "))
        }
        _ => printable(&value.to_string()).into(),
    }
}
