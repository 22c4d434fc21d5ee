//! Tells from the start of a text whether `perf script` printed it, and with which fields.

use super::fields::{self, Heading};
use crate::input::import::lines::Line;

/// The fields by which a heading is told from a stray line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Form([bool; 3]);

impl Form {
    fn of(heading: &Heading<'_>) -> Self {
        Self([heading.nanoseconds.is_some(), heading.event.is_some(), heading.tid.is_some()])
    }

    pub fn fits(self, heading: &Heading<'_>) -> bool {
        let mut fields = self.0.into_iter().zip(Self::of(heading).0);
        heading.is_of_record() || fields.all(|(wanted, own)| own || !wanted)
    }

    /// Whether a heading can be no more than a name.
    pub fn is_bare(self) -> bool {
        self == Self::default()
    }

    pub fn has_time_or_event(self) -> bool {
        self.0[0] || self.0[1]
    }
}

#[derive(Default)]
pub struct Guess {
    fitting: u64,
    others: u64,
    /// The lines that are no frames, and how many of them have each field of a [`Form`].
    headings: (u64, [u64; 3]),
    follows_blank: bool,
    /// Whether tabs or blank lines part the samples.
    pub has_chains: bool,
}

impl Guess {
    pub fn add(&mut self, line: &Line<'_>) {
        let follows_blank = std::mem::replace(&mut self.follows_blank, line.text.is_empty());
        if line.text.is_empty() || line.text.starts_with('#') {
            return;
        }
        let has_tab = line.text.starts_with('\t');
        let frame =
            fields::frame(line.text).filter(|_| line.indent() > 0 || line.text.ends_with(')'));
        let heading = Heading::parse(line.text).filter(|_| !has_tab);
        let is_heading = heading.as_ref().is_some_and(Heading::is_clear);
        self.has_chains |= has_tab && frame.is_some() || follows_blank && self.fitting > 0;
        if is_heading || frame.as_ref().is_some_and(|own| own.is_clear()) {
            self.fitting += 1;
        } else if frame.is_none() || !has_tab {
            self.others += 1;
        }
        // A source line, or a frame that has lost its indentation, follows no blank line.
        let may_head = is_heading || (follows_blank || self.fitting == 0) && frame.is_none();
        if may_head && !heading.as_ref().is_some_and(Heading::is_of_record) {
            let (count, fields) = &mut self.headings;
            let own = heading.as_ref().map(Form::of).unwrap_or_default();
            *count += 1;
            fields.iter_mut().zip(own.0).for_each(|(sum, has)| *sum += u64::from(has));
        }
    }

    pub fn is_perf_script(&self) -> bool {
        // `-F +srcline` gives each frame a second line.
        self.fitting > 0 && 2 * self.fitting >= self.others
    }

    /// The fields that most headings have.
    pub fn form(&self) -> Form {
        Form(self.headings.1.map(|count| 2 * count > self.headings.0))
    }
}
