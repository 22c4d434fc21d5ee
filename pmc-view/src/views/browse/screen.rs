//! The browser's cursors, and what each key does.

use pmc_profile::FunctionId;
use ratatui::crossterm::event::KeyCode;

use super::model::{Entry, Model};
use super::texts::Text;
use super::tree::Tree;

pub const TABLE: usize = 0;
/// The table, the callers and the callees.
const PANES: usize = 3;

/// What a key asks for that the screen cannot do itself.
pub enum Action {
    Quit,
    Annotate(FunctionId),
    ShowWaits,
}

pub struct Screen<'a> {
    pub model: Model<'a>,
    pub cursors: [usize; PANES],
    pub pane: usize,
    pub is_typing: bool,
    /// It covers the panes.
    pub text: Option<Text>,
    neighbours: [Vec<Entry>; 2],
}

impl<'a> Screen<'a> {
    pub fn new(model: Model<'a>) -> Self {
        let (cursors, neighbours) = Default::default();
        let mut screen =
            Self { model, cursors, pane: TABLE, is_typing: false, text: None, neighbours };
        screen.find_neighbours();
        screen
    }

    pub fn entries(&self, pane: usize) -> &[Entry] {
        if pane == TABLE { &self.model.table } else { &self.neighbours[pane - 1] }
    }

    fn function(&self, pane: usize) -> Option<FunctionId> {
        self.entries(pane).get(self.cursors[pane]).map(|entry| entry.function)
    }

    fn find_neighbours(&mut self) {
        let function = self.function(TABLE);
        self.neighbours =
            function.map(|function| self.model.neighbours(function)).unwrap_or_default();
        self.cursors[1..].fill(0);
    }

    /// Opens or closes the branch under the cursor, or else moves inwards or outwards.
    fn turn(&mut self, is_inwards: bool) {
        let (cursor, table) = (self.cursors[TABLE], &self.model.table);
        let Some(own) = table.get(cursor).and_then(|entry| entry.nesting) else { return };
        let is_outer = |entry: &Entry| entry.nesting.is_some_and(|other| other.depth < own.depth);
        match (is_inwards, own.is_open) {
            (true, Some(true)) => self.cursors[TABLE] += 1,
            (true, None) => {}
            (true, Some(false)) | (false, Some(true)) => self.model.set_open(own.node, is_inwards),
            (false, _) => {
                self.cursors[TABLE] = table[..cursor].iter().rposition(is_outer).unwrap_or(cursor)
            }
        }
        self.find_neighbours();
    }

    pub fn press(&mut self, key: KeyCode) -> Option<Action> {
        if let Some(text) = &mut self.text {
            match moved(key, text.cursor, text.lines.len()) {
                Some(line) => text.cursor = line,
                None => self.text = None,
            }
            return None;
        }
        let is_typed = self.is_typing && matches!(key, KeyCode::Char(_));
        let motion = moved(key, self.cursors[self.pane], self.entries(self.pane).len());
        if let Some(cursor) = motion.filter(|_| !is_typed) {
            self.cursors[self.pane] = cursor;
            if self.pane == TABLE {
                self.find_neighbours();
            }
            return None;
        }
        let chosen = self.function(self.pane);
        // The function that the table's cursor stays on.
        let mut kept = self.function(TABLE);
        let model = &mut self.model;
        match key {
            KeyCode::Char(letter) if self.is_typing => {
                model.search.push(letter);
                kept = None;
            }
            KeyCode::Backspace if self.is_typing => _ = model.search.pop(),
            KeyCode::Enter if self.is_typing => self.is_typing = false,
            KeyCode::Esc | KeyCode::Char('/') => {
                model.search.clear();
                self.is_typing = key != KeyCode::Esc;
                model.tree = None;
                self.pane = TABLE;
            }
            KeyCode::Tab | KeyCode::BackTab => {
                self.pane = (self.pane + if key == KeyCode::Tab { 1 } else { PANES - 1 }) % PANES;
                return None;
            }
            KeyCode::Left | KeyCode::Right | KeyCode::Char('h' | 'l') => {
                self.turn(matches!(key, KeyCode::Right | KeyCode::Char('l')));
                return None;
            }
            KeyCode::Char('c') => {
                model.tree = model.tree.is_none().then(|| Tree::new(&model.costs));
                model.search.clear();
                self.pane = TABLE;
            }
            KeyCode::Enter => {
                model.tree = None;
                model.search.clear();
                kept = chosen.or(kept);
                self.pane = TABLE;
            }
            KeyCode::Char('z') => {
                model.zoom.extend(chosen);
                model.search.clear();
            }
            KeyCode::Char('u') => _ = model.zoom.pop(),
            KeyCode::Char('s') => {
                model.tree = None;
                model.sorts_by_total = !model.sorts_by_total;
                kept = None;
            }
            KeyCode::Char('e') => model.event = (model.event + 1) % model.events.len(),
            KeyCode::Char('t') => model.thread = (model.thread + 1) % model.threads.len(),
            KeyCode::Char('T') => {
                model.thread = model.thread.checked_sub(1).unwrap_or(model.threads.len() - 1);
            }
            KeyCode::Char('a') => return chosen.map(Action::Annotate),
            KeyCode::Char('w') => return Some(Action::ShowWaits),
            KeyCode::Char('?') => {
                self.text = Some(Text::of_keys());
                return None;
            }
            KeyCode::Char('q') => return Some(Action::Quit),
            _ => return None,
        }
        model.refresh();
        let position = model.table.iter().position(|entry| Some(entry.function) == kept);
        self.cursors[TABLE] = position.unwrap_or(0);
        self.find_neighbours();
        None
    }
}

/// Where `key` moves a cursor among `length` lines.
fn moved(key: KeyCode, cursor: usize, length: usize) -> Option<usize> {
    let cursor = match key {
        KeyCode::Up | KeyCode::Char('k') => cursor.saturating_sub(1),
        KeyCode::Down | KeyCode::Char('j') => cursor + 1,
        KeyCode::PageUp => cursor.saturating_sub(10),
        KeyCode::PageDown | KeyCode::Char(' ') => cursor + 10,
        KeyCode::Home => 0,
        KeyCode::End => length,
        _ => return None,
    };
    Some(cursor.min(length.saturating_sub(1)))
}
