//! Shortens the names of C++ and Rust functions, so that a function's own name stays in sight.

use std::borrow::Cow;

use unicode_width::UnicodeWidthStr;

use crate::text::shorten;

/// A name needs this much room before what tells it from its namesakes gets any.
const LEAST_BESIDE_QUALIFIER: usize = 16;
/// Compilers give these names to closures, whose own name is that of their function.
const CLOSURES: [&str; 4] = ["{", "operator()", "'lambda", "$_"];

/// A function's name in at most `width` columns. First its template arguments and parameters go,
/// then its outer scopes, and only then the middle of what is left.
pub fn shorten_name(name: &str, width: Option<usize>) -> Cow<'_, str> {
    let Some(width) = width.filter(|&width| name.width() > width) else { return name.into() };
    if let Some(at) = name.find(" @ ") {
        let (name, qualifier) = name.split_at(at);
        return match width.saturating_sub(qualifier.width()) {
            room @ LEAST_BESIDE_QUALIFIER.. => {
                format!("{}{qualifier}", shorten_name(name, Some(room))).into()
            }
            _ => shorten_name(name, Some(width)),
        };
    }
    let outline = outline_of_name(name);
    if outline.width() <= width {
        return outline.into();
    }
    let mut rest = &outline[..];
    while let Some((_, inner)) = rest.split_once("::")
        && 1 + rest.width() > width
        && !CLOSURES.iter().any(|start| inner.starts_with(start))
    {
        rest = inner;
    }
    let shortened = match rest.len() < outline.len() {
        true if rest.width() < width => format!("…{rest}"),
        _ => shorten(rest, Some(width)).into(),
    };
    shortened.into()
}

/// The name with `…` for what its brackets hold, as in `std::vector<…>::push_back(…)`.
pub fn outline_of_name(name: &str) -> String {
    let mut outline = String::new();
    let mut rest = name;
    while let Some(at) = rest.find(['<', '(']) {
        outline += &rest[..at];
        rest = &rest[at..];
        // These brackets are a name's own: of an operator, a Rust type, a Go receiver or a scope.
        let is_part_of_name = outline.trim_end_matches('<').ends_with("operator")
            || outline.is_empty()
            || outline.ends_with('.')
            || rest.starts_with("(anonymous");
        match closing_bracket(rest).filter(|&end| end > 1 && !is_part_of_name) {
            Some(end) => {
                outline.extend([&rest[..1], "…"]);
                rest = &rest[end..];
            }
            None => {
                outline += &rest[..1];
                rest = &rest[1..];
            }
        }
    }
    outline + rest
}

/// Where the bracket closes with which `text` starts.
fn closing_bracket(text: &str) -> Option<usize> {
    let (open, close) = if text.starts_with('<') { (b'<', b'>') } else { (b'(', b')') };
    let (bytes, mut depth) = (text.as_bytes(), 0);
    (0..bytes.len()).find(|&at| {
        let is_arrow = bytes[at] == b'>' && bytes[..at].ends_with(b"-");
        depth += i32::from(bytes[at] == open) - i32::from(bytes[at] == close && !is_arrow);
        depth == 0
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_s_own_name_goes_last() {
        let vector = "void std::vector<std::pair<int, long>, std::allocator<std::pair<int, long> > >\
                      ::_M_realloc_insert<int&>(__gnu_cxx::__normal_iterator<int*>, int&) const";
        let iterator = "<core::iter::adapters::map::Map<I, fn(u8) -> u8> as \
                        core::iter::traits::iterator::Iterator>::try_fold";
        for (name, width, right) in [
            (vector, 60, "void std::vector<…>::_M_realloc_insert<…>(…) const"),
            (vector, 32, "…_M_realloc_insert<…>(…) const"),
            (iterator, 24, "…Iterator>::try_fold"),
            ("std::ostream& std::operator<< <char>(std::ostream&, char)", 30, "…operator<< <…>(…)"),
            (
                "(anonymous namespace)::Less::operator()(Key, Key)",
                48,
                "(anonymous namespace)::Less::operator()(…)",
            ),
            ("net/http.(*Transport).dialConn", 30, "net/http.(*Transport).dialConn"),
            (
                "pmc::history::Sample::for_each_caller::{{closure}}",
                30,
                "…for_each_caller::{{closure}}",
            ),
            ("hashbrown::map::HashMap<K,V>::entry @ 0x65fae0", 30, "…HashMap<…>::entry @ 0x65fae0"),
            ("hashbrown::map::HashMap<K,V>::entry @ 0x65fae0", 20, "…HashMap<…>::entry"),
            ("tcp_do_segment_fast_path", 11, "tcp_d…_path"),
        ] {
            assert_eq!(shorten_name(name, Some(width)), right);
        }
    }
}
