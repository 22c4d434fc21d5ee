use std::borrow::Cow;
use std::fmt::{self, Write};

/// A short mangled name can expand without bound.
const MAX_LENGTH: usize = 16 << 10;
/// The places at which a symbol is cut, one after the other, to find a part that can be read.
const MAX_CUTS: usize = 64;

/// A Rust, C++ or OCaml symbol as its source spells it, without Rust's hashes. Others stay as they
/// are.
pub fn demangle(symbol: &str) -> Cow<'_, str> {
    let (name, suffix) = symbol.split_at(symbol.strip_suffix("@plt").unwrap_or(symbol).len());
    // Both libraries also accept plain words: to C++, `f` is the type `float`.
    let text = match name.get(..2) {
        Some("_Z") => rust(name).or_else(|| cpp(name)).or_else(|| cpp20(name)),
        Some("_R") => rust(name),
        _ => ocaml(name),
    };
    text.map_or(symbol.into(), |text| (text + suffix).into())
}

fn rust(name: &str) -> Option<String> {
    let mut text = Bounded(String::new());
    write!(text, "{:#}", rustc_demangle::try_demangle(name).ok()?).ok().map(|()| text.0)
}

fn cpp(name: &str) -> Option<String> {
    let (symbol, mut text) = (cpp_demangle::Symbol::new(name).ok()?, Bounded(String::new()));
    symbol.structured_demangle(&mut text, &Default::default()).ok().map(|()| text.0)
}

/// cpp_demangle knows few of the constraints that clang 18 and later put into names. They say
/// nothing that a profile needs, so it is given the name without them.
fn cpp20(name: &str) -> Option<String> {
    let mut name = without_standard_concepts(name);
    // The template parameters of a lambda.
    for _ in 0..MAX_CUTS {
        name = name.replace("UlTy", "Ul");
    }
    let before = |letter| name.match_indices(letter).take(MAX_CUTS).map(|(at, _)| &name[..at]);
    cpp(&name).or_else(|| before('Q').find_map(cpp)).or_else(|| {
        // Other constraints number the later parts of the name, so only what precedes them is sure.
        let is_local = name.starts_with("_ZZ");
        let own_name = |start: &str| {
            let start = start[2..].trim_start_matches('Z');
            cpp(&format!("_Z{start}{}", if start.starts_with('N') { "E" } else { "" }))
        };
        let text = before('I').filter_map(own_name).last()?;
        let text = text.trim_end_matches(['&', ' ']).trim_end_matches(" const");
        Some(format!("{text}<…>{}", if is_local { "::…" } else { "" }))
    })
}

/// Drops each `TkSt8integral` and its like, which have no arguments.
fn without_standard_concepts(name: &str) -> String {
    let mut parts = name.split("TkSt");
    let mut kept = String::from(parts.next().unwrap_or_default());
    for part in parts {
        let concept = part.trim_start_matches(|c: char| c.is_ascii_digit());
        let length = part[..part.len() - concept.len()].parse().ok();
        match length.and_then(|length: usize| concept.get(length..)) {
            Some(rest) if !rest.starts_with('I') => kept += rest,
            _ => kept.extend(["TkSt", part]),
        }
    }
    kept
}

/// `camlShop__add_271`, or since OCaml 5.1 `camlShop.add_271`. `$2b` stands for `+`.
fn ocaml(name: &str) -> Option<String> {
    let name = name.strip_prefix("caml").filter(|name| name.starts_with(char::is_uppercase))?;
    let name = name.replace("__", ".");
    let mut parts = name.contains('.').then(|| name.split('$'))?;
    let mut text = String::from(parts.next()?);
    for part in parts {
        text.push(u8::from_str_radix(part.get(..2)?, 16).ok()?.into());
        text += &part[2..];
    }
    Some(text)
}

struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_LENGTH { Err(fmt::Error) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_read_as_in_their_source() {
        for (symbol, name) in [
            ("f", "f"),
            ("d", "d"),
            ("RNvC1a1b", "RNvC1a1b"),
            ("_Reserved", "_Reserved"),
            ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
            ("_ZN4core3fmt5write17h0123456789abcdefE.llvm.123", "core::fmt::write"),
            ("_RNvNtCs1234_7mycrate3net4send", "mycrate::net::send"),
            ("_ZN3net6Socket4sendEPKci", "net::Socket::send(char const*, int)"),
            ("_Z5twiceITkSt8integraliET_S0_PS0_", "int twice<int>(int, int*)"),
            (
                "_ZZ1fvENKUlTyT_E_clIiEEDaS_",
                "auto f()::{lambda(auto:1)#1}::operator()<int>(int) const",
            ),
            ("_Z4lessIiEbT_S0_QrqXltfp_fp0_RSt14convertible_toIbEE", "bool less<int>(int, int)"),
            ("_ZNK3app4FindclITkNS_5RangeEPiEEvT_S2_", "app::Find::operator()<…>"),
            ("_ZZN3app3runITkNS_5RangeEPiEEvT_ENKUlvE_clEv", "app::run<…>::…"),
            ("camlShop__add_item_271", "Shop.add_item_271"),
            ("camlShop.$2b$2b_280", "Shop.++_280"),
            ("caml_call_gc", "caml_call_gc"),
            ("_Znwm@plt", "operator new(unsigned long)@plt"),
        ] {
            assert_eq!(super::demangle(symbol), name);
        }
    }
}
