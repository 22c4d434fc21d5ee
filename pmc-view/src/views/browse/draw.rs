//! Draws the browser.

use pmc_output::names::shorten_name;
use pmc_output::text::{amount, percent, printable, shorten};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Block, Borders, Paragraph};

use super::model::{Entry, Model, Nesting};
use super::screen::{Screen, TABLE};

const KEYS: &str = "? help  Tab pane  Enter go  / find  z/u zoom  c tree  a code  w waits  q quit";
const IMAGE_WIDTH: usize = 16;

pub fn draw(screen: &Screen<'_>, frame: &mut Frame<'_>) {
    let model = &screen.model;
    let (_, notes) = &model.events[model.event];
    let heights =
        [Constraint::Length(1 + notes.len() as u16), Constraint::Fill(1), Constraint::Length(1)];
    let [head, body, foot] = Layout::vertical(heights).areas(frame.area());
    let mut heading =
        vec![Line::raw(printable(&title(model, screen.text.is_none())).into_owned()).bold()];
    heading.extend(notes.iter().map(|note| Line::raw(printable(note))));
    frame.render_widget(Paragraph::new(heading), head);
    let help = match &screen.text {
        Some(_) => "Arrows scroll; any other key goes back".into(),
        None if screen.is_typing || !model.search.is_empty() => {
            format!("Find: {}  (Enter keeps, Esc clears)", model.search)
        }
        None if usize::from(foot.width) < KEYS.len() => KEYS.replace("  ", " "),
        None => KEYS.into(),
    };
    frame.render_widget(Line::raw(printable(&help)).reversed(), foot);
    if let Some(text) = &screen.text {
        let title = &shorten_name(text.title(), Some(body.width.into()));
        let list = List { title, length: text.lines.len(), cursor: text.cursor, has_focus: true };
        return list.draw(frame, body, |index| text.lines[index].clone());
    }

    let [table, below] = Layout::vertical([Constraint::Fill(3), Constraint::Fill(2)]).areas(body);
    let [callers, callees] = Layout::horizontal([Constraint::Fill(1); 2]).spacing(1).areas(below);
    let columns = match model.sorts_by_total {
        _ if model.tree.is_some() => "  Self  Total  Image            Call tree ",
        true => "  Self  Total▼ Image            Function ",
        false => "  Self▼ Total  Image            Function ",
    };
    let panes = [
        (table, columns),
        (callers, "  Self  Total  Callers "),
        (callees, "  Self  Total  Callees "),
    ];
    for (pane, (area, title)) in panes.into_iter().enumerate() {
        let entries = screen.entries(pane);
        let (length, cursor) = (entries.len(), screen.cursors[pane]);
        let list = List { title, length, cursor, has_focus: screen.pane == pane };
        // In a deep tree, the outer levels give up their indentation.
        let depth = entries.get(cursor).and_then(|entry| entry.nesting).map_or(0, |own| own.depth);
        let outermost = depth.saturating_sub(usize::from(area.width) / 5);
        list.draw(frame, area, |index| {
            row(model, entries[index], pane == TABLE, outermost, area.width.into())
        });
    }
}

/// A text, such as that of the waits, does not follow the zoom and has its own total.
fn title(model: &Model<'_>, is_of_tables: bool) -> String {
    let total = amount(model.costs.total(), model.profile.unit(model.event()));
    let thread = match model.threads[model.thread] {
        Some(thread) => format!("thread {} ({})", thread.name, thread.id),
        None => "all threads".into(),
    };
    if !is_of_tables {
        return format!("{}: {thread}", model.event());
    }
    let zoom: String = model.zoom.iter().map(|&id| format!(", in {}", model.labels[id])).collect();
    format!("{}: {total}, {thread}{zoom}", model.event())
}

fn row(
    model: &Model<'_>,
    Entry { function, cost, nesting }: Entry,
    with_image: bool,
    outermost: usize,
    width: usize,
) -> String {
    let share = |part| percent(part, model.costs.total());
    let mut lead = format!("{:>6} {:>6}  ", share(cost.own), share(cost.total));
    if with_image {
        let image =
            model.profile[function].image.map_or("", |image| model.profile[image].base_name());
        lead += &format!("{:IMAGE_WIDTH$} ", shorten(&printable(image), Some(IMAGE_WIDTH)));
    }
    if let Some(Nesting { depth, is_open, .. }) = nesting {
        lead += &" ".repeat(depth.saturating_sub(outermost).min(width / 3));
        lead += is_open.map_or("  ", |is_open| if is_open { "▾ " } else { "▸ " });
    }
    let room = width.saturating_sub(lead.chars().count());
    format!("{lead}{}", shorten_name(&printable(&model.labels[function]), Some(room)))
}

struct List<'a> {
    title: &'a str,
    length: usize,
    cursor: usize,
    has_focus: bool,
}

impl List<'_> {
    /// Draws the part that is around the cursor.
    fn draw(&self, frame: &mut Frame<'_>, area: Rect, line: impl Fn(usize) -> String) {
        let height = usize::from(area.height.saturating_sub(1));
        let first = self.cursor.saturating_sub(height / 2).min(self.length.saturating_sub(height));
        let lines =
            (first..self.length.min(first + height)).map(|index| match index == self.cursor {
                true if self.has_focus => Line::styled(line(index), Style::new().reversed()),
                true => Line::styled(line(index), Style::new().bold()),
                false => Line::raw(line(index)),
            });
        let block = Block::new().borders(Borders::TOP).title(self.title);
        frame.render_widget(Paragraph::new(lines.collect::<Vec<_>>()).block(block), area);
    }
}
