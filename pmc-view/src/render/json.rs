//! JSON in which nothing can steer a terminal. JSON itself escapes only the first 32 characters.

use pmc_output::text::is_unsafe;
use serde_json::Value;

pub fn compact(value: &Value) -> String {
    escape(value.to_string())
}

pub fn indented(value: &Value) -> String {
    escape(format!("{value:#}"))
}

fn escape(text: String) -> String {
    let is_unsafe = |c: char| c > '~' && is_unsafe(c);
    if !text.contains(is_unsafe) {
        return text;
    }
    let escape = |c: char| if is_unsafe(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    text.chars().map(escape).collect()
}
