use wildmatch::WildMatch;

/// A pattern in which `*` stands for any text and `?` for any character.
#[derive(Clone, Debug)]
pub struct Glob(WildMatch);

impl Glob {
    /// Whether it matches all of `text`.
    pub fn matches(&self, text: &str) -> bool {
        self.0.matches(text)
    }
}

impl From<&str> for Glob {
    fn from(pattern: &str) -> Self {
        Self(WildMatch::new(pattern))
    }
}
