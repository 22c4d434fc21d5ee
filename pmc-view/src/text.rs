//! Makes names and numbers fit to be read.

use std::borrow::Cow;

fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

/// `text` with everything that could steer a terminal, end a line or break XML spelt out.
pub fn printable(text: &str) -> Cow<'_, str> {
    if text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) || !text.contains(is_unsafe) {
        return text.into();
    }
    let mut escaped = String::new();
    for c in text.chars() {
        match is_unsafe(c) {
            true => escaped.extend(c.escape_default()),
            false => escaped.push(c),
        }
    }
    escaped.into()
}

pub fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

pub fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// `text` in at most `width` columns. The middle goes, as both ends of a long name tell much.
pub fn shorten(text: &str, width: Option<usize>) -> Cow<'_, str> {
    use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};
    let Some(width) = width.filter(|&width| text.width() > width) else { return text.into() };
    let fitting = |mut room: usize| {
        move |c: &char| {
            room.checked_sub(c.width().unwrap_or(0)).inspect(|&left| room = left).is_some()
        }
    };
    let room = width.saturating_sub(1);
    let head = text.chars().take_while(fitting(room - room / 2));
    let tail: Vec<_> = text.chars().rev().take_while(fitting(room / 2)).collect();
    head.chain(['…']).chain(tail.into_iter().rev()).collect::<String>().into()
}

/// A share to one decimal, which never rounds something to nothing or a part to the whole.
pub fn percent(part: u64, whole: u64) -> String {
    let share = 100.0 * part as f64 / whole.max(1) as f64;
    match part {
        1.. if share < 0.05 => "<0.1%".into(),
        _ if part < whole => format!("{:.1}%", share.min(99.9)),
        _ => format!("{share:.1}%"),
    }
}

/// "1 sample", "2 samples".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A count from `profile`, with what it counts.
pub fn amount(profile: &pmc_profile::Profile, count: u64) -> String {
    counted(count, unit(profile))
}

pub fn unit(profile: &pmc_profile::Profile) -> &'static str {
    if profile.unweighted_samples().is_some() { "event" } else { "sample" }
}

/// JSON in which nothing can steer a terminal. JSON itself escapes only the first 32 characters.
pub fn json_text(value: &serde_json::Value) -> String {
    escape_in_json(value.to_string())
}

/// The same, indented.
pub fn json_lines(value: &serde_json::Value) -> String {
    escape_in_json(format!("{value:#}"))
}

fn escape_in_json(text: String) -> String {
    let is_unsafe = |c: char| c > '~' && is_unsafe(c);
    if !text.contains(is_unsafe) {
        return text;
    }
    let escape = |c: char| if is_unsafe(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    text.chars().map(escape).collect()
}

/// Text for XML and HTML.
pub fn markup(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelt_out() {
        assert_eq!(printable("a\x1b[2J\n\u{9b}\u{202e}é"), r"a\u{1b}[2J\n\u{9b}\u{202e}é");
    }

    #[test]
    fn long_names_lose_their_middle() {
        assert_eq!(shorten("alloc::vec::Vec::push", Some(12)), "alloc:…:push");
        assert_eq!(shorten("関数関数関数", Some(6)), "関…数");
    }

    #[test]
    fn shares_do_not_round_to_nothing_or_everything() {
        let shares = [0, 1, 5000, 9999, 10_000].map(|part| percent(part, 10_000));
        assert_eq!(shares, ["0.0%", "<0.1%", "50.0%", "99.9%", "100.0%"]);
    }
}
