use std::borrow::Cow;
use std::fmt::{self, Write};

/// A short mangled name can expand without bound.
const MAX_LENGTH: usize = 16 << 10;

/// A Rust or C++ symbol as its source spells it, without Rust's hashes. Others stay as they are.
pub fn demangle(symbol: &str) -> Cow<'_, str> {
    let (name, suffix) = symbol.split_at(symbol.strip_suffix("@plt").unwrap_or(symbol).len());
    // Both demanglers also accept plain words: to C++, `f` is the type `float`.
    if !name.starts_with("_Z") && !name.starts_with("_R") {
        return symbol.into();
    }
    let mut text = Bounded(String::new());
    let is_done = match rustc_demangle::try_demangle(name) {
        Ok(rust) => write!(text, "{rust:#}").is_ok(),
        Err(_) if name.starts_with("_Z") => cpp_demangle::Symbol::new(name)
            .is_ok_and(|cpp| cpp.structured_demangle(&mut text, &Default::default()).is_ok()),
        Err(_) => false,
    };
    if is_done { (text.0 + suffix).into() } else { symbol.into() }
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
            ("_Znwm@plt", "operator new(unsigned long)@plt"),
        ] {
            assert_eq!(super::demangle(symbol), name);
        }
    }
}
