//! The words for events, which are the same on every system.

mod common;

pub use common::{COMMON, Common};

use crate::failure::{Failure, Result, Status};

/// An event as the user wrote it: `NAME[,QUALIFIER...]`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Spec {
    /// What outputs call it.
    pub name: String,
    /// The hardware's own code, from `rHEX` or `event=N,umask=N`.
    pub raw: Option<u64>,
    /// Neither means both.
    pub user: bool,
    pub kernel: bool,
    pub edge: bool,
    pub invert: bool,
    pub counter_mask: u8,
    /// Qualifiers that only libpmc may know, such as those of IBS.
    pub others: Vec<String>,
}

impl Spec {
    pub fn parse(text: &str) -> Result<Self> {
        let mut words = text.split([',', ' ', '\t']).filter(|word| !word.is_empty()).peekable();
        let name = words.peek().ok_or_else(|| Status::Usage.because("an event's name is empty"))?;
        let mut spec = Self { name: (*name).into(), ..Self::default() };
        if !spec.name.starts_with("event=") {
            let digits =
                words.next().and_then(|name| name.strip_prefix('r').or(name.strip_prefix("0x")));
            spec.raw =
                digits.and_then(|hex| u64::from_str_radix(hex.trim_start_matches("0x"), 16).ok());
        }
        for word in words {
            let (key, value) =
                word.split_once('=').map_or((word, None), |(k, v)| (k, parse_number(v)));
            match (&*key.to_ascii_lowercase(), value, spec.raw) {
                ("usr" | "user", None, _) if key == word => spec.user = true,
                ("os" | "kernel", None, _) if key == word => spec.kernel = true,
                ("edge", None | Some(1), _) => spec.edge = true,
                ("inv", None | Some(1), _) => spec.invert = true,
                ("cmask", Some(mask @ ..=255), _) => spec.counter_mask = mask as u8,
                ("event", Some(event @ ..=0xffff), None) if word == spec.name => {
                    spec.raw = Some(raw_code(event))
                }
                ("umask", Some(mask @ ..=255), Some(code)) => spec.raw = Some(code | mask << 8),
                _ => spec.others.push(word.into()),
            }
        }
        if spec.raw.is_some() || spec.common().is_some() {
            spec.refuse_others()?;
        }
        Ok(spec)
    }

    pub fn refuse_others(&self) -> Result<()> {
        let Some(word) = self.others.first() else { return Ok(()) };
        Err(Status::Usage.because(format!(
            "\"{word}\" is no qualifier of \"{}\"; there are usr, os, edge, inv and cmask=N, and \
             umask=N after event=N",
            self.name
        )))
    }

    pub fn common(&self) -> Option<&'static Common> {
        COMMON.iter().find(|event| event.names().any(|name| is_same_name(name, &self.name)))
    }

    /// Whether a qualifier is given that only x86's programmable counters have.
    pub fn shapes_counting(&self) -> bool {
        self.x86_qualifier_bits() != 0
    }

    pub fn x86_qualifier_bits(&self) -> u64 {
        u64::from(self.edge) << 18
            | u64::from(self.invert) << 23
            | u64::from(self.counter_mask) << 24
    }

    pub fn refuse(&self, reason: impl std::fmt::Display) -> Failure {
        Status::System.because(format!("cannot use the event \"{}\": {reason}", self.name))
    }

    /// The error for a name that is none of `known`.
    pub fn unknown(&self, known: &[Listed]) -> Failure {
        self.unknown_among(known, "-L lists them")
    }

    pub fn unknown_among(&self, known: &[Listed], cure: &str) -> Failure {
        let wanted = self.name.to_ascii_lowercase();
        let aliases = COMMON.iter().flat_map(Common::names);
        let names =
            known.iter().map(|event| &*event.name).chain(aliases.map(|name| -> &str { name }));
        let likeness = |name: &str| {
            strsim::normalized_damerau_levenshtein(&wanted, &name.to_ascii_lowercase())
        };
        let mut close: Vec<_> =
            names.map(|name| (likeness(name), name)).filter(|c| c.0 >= 0.6).collect();
        close.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
        close.dedup();
        let close: Vec<_> = close.iter().take(3).map(|candidate| candidate.1).collect();
        match close.is_empty() {
            true => self.refuse(format!("there is no such event; {cure}")),
            false => {
                self.refuse(format!("there is no such event; did you mean {}?", close.join(", ")))
            }
        }
    }
}

/// x86 keeps the high bits of an event's number apart from the low ones.
fn raw_code(event: u64) -> u64 {
    if cfg!(any(target_arch = "x86", target_arch = "x86_64")) {
        event & 0xff | event >> 8 << 32
    } else {
        event
    }
}

/// An event for `-L` and `-u`.
#[derive(Clone, Debug)]
pub struct Listed {
    pub name: String,
    pub description: String,
}

/// As in libpmc, case does not matter, nor which of `.`, `_` and `-` parts the words.
pub fn is_same_name(a: &str, b: &str) -> bool {
    let plain = |byte: u8| if b"._-".contains(&byte) { b'_' } else { byte.to_ascii_lowercase() };
    a.bytes().map(plain).eq(b.bytes().map(plain))
}

/// A number as C writes it: decimal, `0x` for hexadecimal, a leading 0 for octal.
pub fn parse_number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => u64::from_str_radix(text, if text.starts_with('0') { 8 } else { 10 }).ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn qualifiers_become_the_bits_of_x86() {
        let spec = Spec::parse("event=0x2e,umask=0x41,usr,edge,inv,cmask=2").unwrap();
        assert_eq!((spec.raw, spec.user, spec.kernel), (Some(0x412e), true, false));
        assert_eq!(spec.x86_qualifier_bits(), 0x0284_0000);
        assert_eq!(Spec::parse("r412e").unwrap().raw, Some(0x412e));
        assert_eq!(Spec::parse("ref-cycles").unwrap().raw, None);
    }

    #[test]
    fn nonsense_is_refused() {
        for text in ["", "cycles,nonsense", "cycles,cmask=256", "cycles,umask=1", "cycles,usr=x"] {
            assert_eq!(Spec::parse(text).unwrap_err().status, Status::Usage, "{text}");
        }
    }

    #[test]
    fn pmcstat_s_aliases_are_known() {
        for (alias, name) in [("unhalted-cycles", "cycles"), ("page_fault.all", "page-faults")] {
            assert_eq!(Spec::parse(alias).unwrap().common().unwrap().name, name);
        }
    }
}
