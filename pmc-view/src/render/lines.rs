//! The lines of a table by function, image, thread or anything else that `--by` names.

use std::borrow::Cow;
use std::collections::BTreeMap;

use pmc_output::text::base_name;
use pmc_profile::{Cost, Costs, Frame, Function, Id, Measure, Profile, Qualifier, Row, StackId};
use serde_json::{Value, json};

use super::labels;
use crate::options::By;

/// What `--frames` leaves of the samples that have no frame on its side.
const SIDES: [&str; 2] = ["[user]", "[kernel]"];

/// What a line is of.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key<'a> {
    pub name: Cow<'a, str>,
    /// A function's image, or a line's function.
    pub detail: Option<&'a str>,
    /// What else sets its function apart from another of that name.
    pub which: Option<String>,
    pub pid: Option<i64>,
    pub tid: Option<i64>,
}

/// The lines in the order of their keys, and the line of each location or group.
pub struct Lines<'a> {
    pub keys: Vec<Key<'a>>,
    profile: &'a Profile,
    is_of_frames: bool,
    line_of: Vec<usize>,
}

impl<'a> Lines<'a> {
    pub fn new(profile: &'a Profile, by: &By) -> Self {
        let keys: Vec<_> = if by.is_of_frames() {
            let qualifiers = profile.qualifiers();
            let frames = profile.locations().ids().map(|location| profile.frame(location));
            frames.map(|frame| frame_key(frame, &qualifiers[frame.location.function], by)).collect()
        } else {
            let key = |group| {
                let [pid, tid] = by.ids(group);
                Key { name: by.value(group), pid, tid, ..Key::default() }
            };
            profile.groups().iter().map(key).collect()
        };
        let mut members = BTreeMap::<_, Vec<_>>::new();
        let mut line_of = vec![0; keys.len()];
        for (member, key) in keys.into_iter().enumerate() {
            members.entry(key).or_default().push(member);
        }
        for (line, own) in members.values().enumerate() {
            for &member in own {
                line_of[member] = line;
            }
        }
        let keys = members.into_keys().collect();
        Self { keys, profile, is_of_frames: by.is_of_frames(), line_of }
    }

    /// The line in which a row's own cost counts.
    pub fn of_row(&self, row: &Row) -> usize {
        if self.is_of_frames { self.of_stack(row.stack) } else { self.line_of[row.group.index()] }
    }

    /// The line of a stack's innermost frame, in a table of frames.
    pub fn of_stack(&self, stack: StackId) -> usize {
        self.line_of[self.profile.last(stack).index()]
    }

    /// What `measure` gives each line.
    pub fn costs<M: Measure>(&self, measure: impl Fn(&Row) -> M) -> Vec<Cost<M>> {
        if self.is_of_frames {
            return Costs::new(self.profile, measure).by_set(self.keys.len(), &self.line_of);
        }
        let mut costs = vec![Cost::<M>::default(); self.keys.len()];
        for row in self.profile.rows() {
            let cost = &mut costs[self.of_row(row)];
            cost.own += measure(row);
            cost.total = cost.own;
        }
        costs
    }
}

fn frame_key<'a>(frame: Frame<'a>, qualifier: &Qualifier, by: &By) -> Key<'a> {
    let (name, detail, which) = match (by, frame.file.zip(frame.location.line)) {
        (By::Image, _) if SIDES.iter().any(|side| frame.function.is_mark(side)) => {
            (frame.name.into(), None, None)
        }
        (By::Image, _) => (frame.path().unwrap_or(Function::UNKNOWN).into(), None, None),
        (By::Line, Some((file, line))) => (format!("{file}:{line}").into(), Some(frame.name), None),
        (By::Line, None) => {
            (format!("{}:?", frame.name).into(), Some(frame.name), qualifier.text())
        }
        _ => {
            let which = labels::beside_image(qualifier, frame.path().map_or("", base_name));
            (frame.name.into(), frame.path(), which)
        }
    };
    Key { name, detail, which, ..Key::default() }
}

/// The names of a key's parts in JSON and CSV, after its name.
pub fn fields(by: &By) -> &'static [&'static str] {
    match by {
        By::Function => &["image"],
        By::Line => &["function"],
        By::Process => &["pid"],
        By::Thread => &["pid", "tid"],
        _ => &[],
    }
}

/// The headings of a key's parts, and how many of them are numbers.
pub fn headings(by: &By) -> (Vec<&str>, usize) {
    match by {
        By::Function => (vec!["Image", "Function"], 0),
        By::Line => (vec!["Function", "Line"], 0),
        By::Image => (vec!["Image"], 0),
        By::Process => (vec!["PID", "Process"], 1),
        By::Comm => (vec!["Process"], 0),
        By::Thread => (vec!["PID", "TID", "Thread"], 2),
        By::Cpu => (vec!["CPU"], 1),
        By::Event => (vec!["Event"], 0),
        By::State => (vec!["State"], 0),
        By::Label(key) => (vec![key], 0),
    }
}

impl Key<'_> {
    pub fn label(&self) -> String {
        format!("{}{}", self.name, labels::suffix(self.which.clone()))
    }

    pub fn cells(&self, by: &By) -> impl Iterator<Item = String> {
        let detail = match by {
            By::Function => Some(base_name(self.detail.unwrap_or_default())),
            By::Line => self.detail,
            _ => None,
        };
        let count = if matches!(by, By::Process | By::Thread) { headings(by).1 } else { 0 };
        let ids = [self.pid, self.tid].into_iter().take(count);
        let ids = ids.map(|id| id.map_or("-".into(), |id| id.to_string()));
        ids.chain(detail.map(Into::into)).chain([self.label()])
    }

    pub fn object(&self) -> Value {
        let Self { name, detail, which, pid, tid } = self;
        json!({"name": name, "image": detail, "function": detail, "which": which, "pid": pid, "tid": tid})
    }
}
