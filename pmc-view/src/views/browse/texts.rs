//! What the browser shows as a text: its keys, a function's code, and the waits.

use pmc_output::text::printable;
use pmc_profile::{Costs, Detail, FunctionId, Group, Profile, Query};

use super::model::Model;
use crate::error::Error;
use crate::inputs::{Caption, Inputs, Need};
use crate::output::Output;
use crate::render::labels;
use crate::render::listing::{self, Sources};
use crate::waits::Gatherer;

const KEYS: &str = "\
Up Down, k j     Move; PageUp, PageDown, Space, Home and End move further
Tab, Shift-Tab   Go to the next or previous pane
Enter            Go to that caller or callee
/                Find functions; Enter keeps the search, and Esc clears it
z, u             Zoom to the stacks that have this function; undo one zoom
s                Sort by self or by total
c                Show the call tree, or the table again
Left Right, h l  Close and open a branch of the tree
a                Show this function's source lines and instructions
w                Show where the threads wait, and who wakes them
e                Show the next event
t, T             Show the next or previous thread
?                Show these keys
q                Quit";

/// Lines to scroll through.
#[derive(Default)]
pub struct Text {
    pub lines: Vec<String>,
    pub cursor: usize,
    /// Each with the first line that it stays above.
    titles: Vec<(usize, String)>,
}

impl Text {
    pub fn new(title: &str, text: &str) -> Self {
        let mut own = Self::default();
        own.add(title, text);
        own
    }

    pub fn of_keys() -> Self {
        Self::new("Keys", KEYS)
    }

    fn add(&mut self, title: &str, text: &str) {
        self.titles.push((self.lines.len(), printable(title).into()));
        self.lines.extend(text.lines().map(|line| printable(line).into()));
    }

    /// That of the line under the cursor.
    pub fn title(&self) -> &str {
        self.titles.iter().rfind(|own| own.0 <= self.cursor).map_or("", |own| &own.1)
    }

    fn go_to_hottest_line(&mut self) {
        let share = |line: &String| line.split_once('%')?.0.trim().parse::<f64>().ok();
        let shares = self.lines.iter().map(|line| share(line).unwrap_or(0.0)).enumerate();
        self.cursor = shares.max_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(index, _)| index);
    }
}

/// Counts the inputs again when a text is first asked for.
pub struct Texts<'a> {
    pub inputs: &'a Inputs<'a>,
    /// That of the browser's own profile.
    pub query: Query,
    pub by_address: Option<Profile>,
    pub sources: Sources,
    pub is_intel: bool,
}

impl Texts<'_> {
    pub fn code(&mut self, model: &Model<'_>, function: FunctionId) -> Result<Text, Error> {
        let query = Query { detail: Detail::Address, ..self.query.clone() };
        let profile = &*match &mut self.by_address {
            Some(profile) => profile,
            none => none.insert(self.inputs.count(&query, |_, _| Ok(()))?),
        };
        let is_shown = profile.groups().map(|group| model.shows(group));
        let costs =
            Costs::new(profile, |row| if is_shown[row.group] { profile.amount(row) } else { 0 });
        let wanted = labels::identity(model.profile, function);
        let is_wanted = |id| labels::identity(profile, id) == wanted;
        let listings = listing::listings(profile, &costs, is_wanted, self.is_intel);
        let name = &model.labels[function];
        if listings.is_empty() {
            return Ok(Text::new(name, "It has no address, and so no code."));
        }
        let caption =
            Caption { total: costs.total(), ..Caption::new(profile, model.event(), Vec::new()) };
        let mut text = Text::default();
        for own in listings.chunks(1) {
            let mut bytes = Vec::new();
            listing::write_text(own, &caption, &mut self.sources, None, &mut bytes)?;
            let title = match is_wanted(own[0].id) {
                true => name.clone(),
                false => format!("{name}, inlined in {}", own[0].function.name),
            };
            text.add(&title, &(String::from_utf8_lossy(&bytes) + "\n"));
        }
        text.add(name, &self.sources.warnings(&listings).join("\n"));
        text.go_to_hottest_line();
        Ok(text)
    }

    /// What the view `waits` says of the chosen thread, in so many columns.
    pub fn waits(&self, model: &Model<'_>, width: usize) -> Result<Text, Error> {
        self.inputs.require(Need::Waits)?;
        let mut gatherer = Gatherer::new(self.inputs);
        let (query, thread) = (gatherer.query(), model.threads[model.thread]);
        let is_shown = |group: &Group| thread.is_none_or(|own| group.thread.as_ref() == Some(own));
        let of_thread =
            |own: &Profile| own.clone().regrouped(|group| is_shown(group).then(|| group.clone()));
        let profile =
            self.inputs.count(&query, |source, own| gatherer.add(source, &of_thread(own)))?;
        let mut bytes = Vec::new();
        let mut out =
            Output { width: Some(width), ..Output::new(&mut bytes, self.inputs.messages) };
        gatherer.finish(&of_thread(&profile)).write_text(usize::MAX, &mut out)?;
        Ok(Text::new("Waits", &String::from_utf8_lossy(&bytes)))
    }
}
