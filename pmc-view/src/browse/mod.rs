//! A browser in the terminal.

mod model;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use model::{Entry, Model};
use pmc_profile::{Profile, Task};
use ratatui::crossterm::event::{self, KeyCode, KeyModifiers};
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Block, Borders, Paragraph};

use crate::printable;
use crate::text::{amount, percent, shorten};

const KEYS: &str =
    "Tab pane  Enter go  / find  z/u zoom  s sort  e event  t/T thread  a code  q quit";
const SIGNAL_CHECK: Duration = Duration::from_millis(100);

/// Gives the annotated text of a function, for an event and perhaps only one thread.
pub type Annotate<'a> = &'a mut dyn FnMut(&str, &str, Option<&Task>) -> String;

/// Shows `profile`, which may have several events and keep threads apart, until the user leaves.
pub fn run(profile: &Profile, event: &str, annotate: Annotate<'_>) -> io::Result<()> {
    let must_end = Arc::new(AtomicBool::new(false));
    for &signal in signal_hook::consts::TERM_SIGNALS {
        signal_hook::flag::register(signal, must_end.clone())?;
    }
    let mut screen = Screen {
        model: Model::new(profile, event),
        profile,
        cursors: [0; 3],
        pane: 0,
        neighbours: Default::default(),
        is_typing: false,
        code: None,
    };
    screen.look_around();
    let mut interact = || {
        let mut terminal = ratatui::try_init()?;
        loop {
            terminal.draw(|frame| screen.draw(frame))?;
            while !event::poll(SIGNAL_CHECK)? {
                if must_end.load(Ordering::Relaxed) {
                    return Ok(());
                }
            }
            let Some(key) = event::read()?.as_key_press_event() else { continue };
            let is_interrupt =
                key.modifiers == KeyModifiers::CONTROL && key.code == KeyCode::Char('c');
            if is_interrupt || !screen.press(key.code, annotate) {
                return io::Result::Ok(());
            }
        }
    };
    interact().and(ratatui::try_restore())
}

struct Screen<'a> {
    profile: &'a Profile,
    model: Model<'a>,
    /// In the table, the callers and the callees.
    cursors: [usize; 3],
    pane: usize,
    neighbours: [Vec<Entry>; 2],
    is_typing: bool,
    /// The annotated function, and the line that the cursor is on.
    code: Option<(Vec<String>, usize)>,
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

impl Screen<'_> {
    fn entries(&self, pane: usize) -> &[Entry] {
        if pane == 0 { &self.model.table } else { &self.neighbours[pane - 1] }
    }

    fn function(&self, pane: usize) -> Option<usize> {
        self.entries(pane).get(self.cursors[pane]).map(|entry| entry.function)
    }

    fn look_around(&mut self) {
        self.neighbours =
            self.function(0).map(|function| self.model.neighbours(function)).unwrap_or_default();
        self.cursors[1..].fill(0);
    }

    /// False to leave.
    fn press(&mut self, key: KeyCode, annotate: Annotate<'_>) -> bool {
        if let Some((lines, cursor)) = &mut self.code {
            match moved(key, *cursor, lines.len()) {
                Some(line) => *cursor = line,
                None => self.code = None,
            }
            return true;
        }
        let (chosen, mut kept) = (self.function(self.pane), self.function(0));
        let motion = moved(key, self.cursors[self.pane], self.entries(self.pane).len());
        let model = &mut self.model;
        match key {
            KeyCode::Char(letter) if self.is_typing => {
                (model.search, kept) = (format!("{}{letter}", model.search), None)
            }
            KeyCode::Backspace if self.is_typing => _ = model.search.pop(),
            KeyCode::Enter if self.is_typing => self.is_typing = false,
            KeyCode::Esc => (model.search, self.is_typing) = Default::default(),
            _ if motion.is_some() => {
                self.cursors[self.pane] = motion.unwrap_or(0);
                if self.pane == 0 {
                    self.look_around();
                }
                return true;
            }
            KeyCode::Tab => self.pane = (self.pane + 1) % 3,
            KeyCode::BackTab => self.pane = (self.pane + 2) % 3,
            KeyCode::Enter => (kept, self.pane, model.search) = (chosen.or(kept), 0, String::new()),
            KeyCode::Char('/') => {
                (self.is_typing, self.pane, model.search) = (true, 0, String::new())
            }
            KeyCode::Char('z') => {
                model.zoom.extend(chosen);
                model.search.clear();
            }
            KeyCode::Char('u') => _ = model.zoom.pop(),
            KeyCode::Char('s') => (model.sorts_by_total, kept) = (!model.sorts_by_total, None),
            KeyCode::Char('e') => model.event = (model.event + 1) % model.events.len(),
            KeyCode::Char('t') => model.thread = (model.thread + 1) % model.threads.len(),
            KeyCode::Char('T') => {
                model.thread = model.thread.checked_sub(1).unwrap_or(model.threads.len() - 1)
            }
            KeyCode::Char('a') => {
                let text = chosen.map(|function| {
                    annotate(
                        &model.functions[function].0,
                        model.events[model.event],
                        model.threads[model.thread],
                    )
                });
                self.code = text.map(|text| {
                    let lines: Vec<String> = text.lines().map(Into::into).collect();
                    let heat = |line: &String| {
                        line.split_once('%')
                            .and_then(|(share, _)| share.trim().parse::<f64>().ok())
                            .unwrap_or(0.0)
                    };
                    let hottest = lines
                        .iter()
                        .enumerate()
                        .max_by(|a, b| heat(a.1).total_cmp(&heat(b.1)))
                        .map_or(0, |line| line.0);
                    (lines, hottest)
                });
            }
            KeyCode::Char('q') => return false,
            _ => return true,
        }
        model.refresh();
        self.cursors[0] =
            model.table.iter().position(|entry| Some(entry.function) == kept).unwrap_or(0);
        self.look_around();
        true
    }

    fn draw(&self, frame: &mut ratatui::Frame<'_>) {
        let model = &self.model;
        let [head, body, foot] =
            Layout::vertical([Constraint::Length(1), Constraint::Fill(1), Constraint::Length(1)])
                .areas(frame.area());
        let thread = model.threads[model.thread].map_or("all threads".into(), |thread| {
            format!("thread {} ({})", thread.name, thread.id)
        });
        let zoom: String = model
            .zoom
            .iter()
            .map(|&function| format!(", in {}", model.functions[function].0))
            .collect();
        let title = format!(
            "{}: {}, {thread}{zoom}",
            model.events[model.event],
            amount(self.profile, model.samples)
        );
        frame.render_widget(Line::raw(printable(&title)).bold(), head);
        let help = match &self.code {
            Some(_) => "Arrows scroll; any other key goes back".into(),
            None if self.is_typing || !model.search.is_empty() => {
                format!("Find: {}  (Enter keeps, Esc clears)", model.search)
            }
            None => KEYS.replace("  ", if foot.width < KEYS.len() as u16 { " " } else { "  " }),
        };
        frame.render_widget(Line::raw(printable(&help)).reversed(), foot);
        if let Some((lines, cursor)) = &self.code {
            return draw_list(frame, body, "Annotated", (lines.len(), *cursor, true), |index| {
                lines[index].clone()
            });
        }

        let [table, below] =
            Layout::vertical([Constraint::Fill(3), Constraint::Fill(2)]).areas(body);
        let [callers, callees] =
            Layout::horizontal([Constraint::Fill(1); 2]).spacing(1).areas(below);
        let sorted = if model.sorts_by_total {
            "  Self  Total▼ Image            Function "
        } else {
            "  Self▼ Total  Image            Function "
        };
        for (pane, (area, title)) in
            [(table, sorted), (callers, "Callers "), (callees, "Callees ")].into_iter().enumerate()
        {
            let entries = self.entries(pane);
            draw_list(
                frame,
                area,
                title,
                (entries.len(), self.cursors[pane], self.pane == pane),
                |index| {
                    let Entry { function, own, total } = entries[index];
                    let (name, image) = &model.functions[function];
                    let [own, total] = [own, total].map(|count| percent(count, model.samples));
                    let lead = if pane == 0 {
                        format!("{own:>6} {total:>6}  {:16} ", shorten(&printable(image), Some(16)))
                    } else {
                        format!("{total:>6} ")
                    };
                    let room = usize::from(area.width).saturating_sub(lead.chars().count());
                    format!("{lead}{}", shorten(&printable(name), Some(room)))
                },
            );
        }
    }
}

/// Draws the part of a list that is around its cursor.
fn draw_list(
    frame: &mut ratatui::Frame<'_>,
    area: Rect,
    title: &str,
    (length, cursor, has_focus): (usize, usize, bool),
    line: impl Fn(usize) -> String,
) {
    let height = usize::from(area.height.saturating_sub(1));
    let first = cursor.saturating_sub(height / 2).min(length.saturating_sub(height));
    let lines = (first..length.min(first + height)).map(|index| match index == cursor {
        true if has_focus => Line::styled(line(index), Style::new().reversed()),
        true => Line::styled(line(index), Style::new().bold()),
        false => Line::raw(line(index)),
    });
    let block = Block::new().borders(Borders::TOP).title(title);
    frame.render_widget(Paragraph::new(lines.collect::<Vec<_>>()).block(block), area);
}
