//! Makes names and numbers fit to be read.

use std::borrow::Cow;

use pmc_profile::Unit;

/// Whether a character could steer a terminal, end a line or break XML.
pub fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

/// `text` with its unsafe characters escaped.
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

/// Bytes from a log as text.
pub fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// The last part of a logged path.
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

/// What JSON calls a unit.
pub fn unit_name(unit: Unit) -> &'static str {
    match unit {
        Unit::Samples => "samples",
        Unit::Nanoseconds => "ns",
        Unit::Events => "events",
        Unit::Bytes => "bytes",
        Unit::Millionths => "millionths",
    }
}

/// "2 samples", "2 events" or "1.20 s".
pub fn amount(count: u64, unit: Unit) -> String {
    match unit {
        Unit::Samples => counted(count, "sample"),
        Unit::Events => counted(count, "event"),
        Unit::Bytes => counted(count, "byte"),
        Unit::Nanoseconds | Unit::Millionths => number(count, unit),
    }
}

/// The same for a column whose heading says what is counted.
pub fn number(count: u64, unit: Unit) -> String {
    match unit {
        Unit::Nanoseconds => time(count),
        Unit::Millionths => {
            let digits = format!("{}.{:06}", count / 1_000_000, count % 1_000_000);
            digits.trim_end_matches('0').trim_end_matches('.').into()
        }
        _ => count.to_string(),
    }
}

/// Reads a length of time with its unit: `90s`, `5m`, `1.5h` or `7d`.
pub fn span(text: &str) -> Option<std::time::Duration> {
    let (digits, unit) = text.split_at(text.find(char::is_alphabetic)?);
    let seconds = match unit {
        "s" => 1.0,
        "m" | "min" => 60.0,
        "h" => 3600.0,
        "d" => 86_400.0,
        _ => return None,
    };
    let seconds =
        Some(digits.parse::<f64>().ok()? * seconds).filter(|own| (1e-9..4e9).contains(own));
    seconds.map(std::time::Duration::from_secs_f64)
}

/// With at least three digits.
fn time(nanoseconds: u64) -> String {
    let (scale, unit) = match nanoseconds {
        0 => return "0".into(),
        1..1000 => return format!("{nanoseconds} ns"),
        1000..999_500 => (1e3, "µs"),
        999_500..999_500_000 => (1e6, "ms"),
        _ => (1e9, "s"),
    };
    let value = nanoseconds as f64 / scale;
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$} {unit}")
}

/// "1,234,567".
pub fn with_commas(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", with_commas(count / 1000), count % 1000),
    }
}

/// Appends `{number:#x}`. Dumps are mostly this, and the general formatter is several times slower.
#[inline]
pub fn push_hexadecimal(number: u64, out: &mut Vec<u8>) {
    // Spreads eight digits over the bytes of a word, then turns all into characters at once.
    let digits = |half: u64| {
        let half = (half | half << 16) & 0x0000_ffff_0000_ffff;
        let half = (half | half << 8) & 0x00ff_00ff_00ff_00ff;
        let half = (half | half << 4) & 0x0f0f_0f0f_0f0f_0f0f;
        let letters = (half + 0x0606_0606_0606_0606) >> 4 & 0x0101_0101_0101_0101;
        (half + 0x3030_3030_3030_3030 + letters * u64::from(b'a' - b'9' - 1)).to_be_bytes()
    };
    let zeros = ((number | 1).leading_zeros() / 4) as usize;
    let number = number << (4 * zeros);
    out.extend(b"0x");
    out.extend([digits(number >> 32), digits(number & 0xffff_ffff)].as_flattened());
    out.truncate(out.len() - zeros);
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
    fn time_has_three_digits() {
        let times =
            [0, 999, 250_188, 999_600, 12_340_000, 99_960_000, 1_204_000_000, 86_400_000_000_000];
        let right = ["0", "999 ns", "250 µs", "1.00 ms", "12.3 ms", "100 ms", "1.20 s", "86400 s"];
        assert_eq!(times.map(time), right);
    }

    #[test]
    fn addresses_read_as_the_general_formatter_gives_them() {
        let numbers = (0..64).flat_map(|bits| [0xfedc_ba98_7654_3210u64 >> bits, 1 << bits]);
        for number in numbers.chain([0, u64::MAX]) {
            let mut text = Vec::new();
            push_hexadecimal(number, &mut text);
            assert_eq!(text, format!("{number:#x}").as_bytes());
        }
    }

    #[test]
    fn shares_do_not_round_to_nothing_or_everything() {
        let shares = [0, 1, 5000, 9999, 10_000].map(|part| percent(part, 10_000));
        assert_eq!(shares, ["0.0%", "<0.1%", "50.0%", "99.9%", "100.0%"]);
    }
}
