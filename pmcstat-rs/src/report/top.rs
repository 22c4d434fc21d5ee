//! `-T`: shows the busiest functions from a thread of its own, and takes pmcstat's keys.

use std::io::{self, BufWriter, Write};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use pmclog_format::{Format, Preamble, Records};
use pmcstat_rs::layouts::Settings;
use pmcstat_rs::layouts::top::{Board, Line, View};
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::{self, KeyCode, KeyModifiers};
use ratatui::crossterm::{cursor, execute, terminal};
use ratatui::style::{Color, Style};
use ratatui::text::{Span, Text};

use super::{Printer, analyses};
use crate::cli::Options;
use crate::failure::{Doing, Result, Warnings};
use crate::log::Sink;
use crate::signals::Stop;

/// The size of a frame that goes to no terminal.
const PLAIN_SIZE: (usize, usize) = (1024, 256);
const KEY_WAIT: Duration = Duration::from_millis(50);

/// The board, from the log's first record on.
#[derive(Clone, Default)]
struct Shared(Arc<Mutex<Option<Board>>>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Option<Board>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Dropping it restores the terminal.
pub struct Top {
    feed: Feed,
    stop: Stop,
    is_interactive: bool,
    verbosity: u32,
    /// Says that the log has ended, and by closing that the screen is to go.
    ending: Option<Sender<()>>,
    thread: Option<JoinHandle<io::Result<()>>>,
}

impl Top {
    pub fn start(options: &Options, printer: &Printer, stop: &Stop) -> Result<Self> {
        let analyses = &options.analyses;
        let view = View {
            addresses: analyses.by_address,
            offsets: analyses.by_offset,
            threshold: analyses.threshold.unwrap_or(0.5),
            skip_links: analyses.skip_links,
            ..View::default()
        };
        let (board, (ending, ended)) = (Shared::default(), mpsc::channel());
        let terminal = printer.height().map(|_| Terminal::enter(printer.clone())).transpose();
        let terminal = terminal.doing("set up the terminal")?;
        let is_interactive = terminal.is_some();
        let mut screen = Screen {
            board: board.clone(),
            view,
            interval: options.interval(),
            ended,
            stop: stop.clone(),
            is_paused: false,
            accumulates: false,
        };
        let printer = printer.clone();
        let thread = std::thread::spawn(move || {
            let outcome = match terminal {
                Some(terminal) => screen.interact(terminal),
                None => screen.print_frames(printer),
            };
            outcome.inspect_err(|_| screen.stop.interrupt())
        });
        let settings = analyses::settings(options);
        let search = if options.log_from.is_none() && !options.no_symbols {
            crate::log::without_files()
        } else {
            analyses::search_options(options)
        };
        let feed = Feed { board, search, settings, format: None, offset: 0 };
        Ok(Self {
            feed,
            stop: stop.clone(),
            is_interactive,
            verbosity: options.verbosity,
            ending: Some(ending),
            thread: Some(thread),
        })
    }

    pub fn sink(&self) -> Box<dyn Sink> {
        Box::new(self.feed.clone())
    }

    /// On a terminal, keeps the last frame up until the user leaves.
    pub fn hold(&self) {
        if self.is_interactive && self.ending.as_ref().is_some_and(|ending| ending.send(()).is_ok())
        {
            while self.stop.signal().is_none() {
                std::thread::sleep(KEY_WAIT);
            }
        }
    }

    pub fn finish(mut self) -> Result<()> {
        self.close().doing("show the busiest functions")?;
        let mut warnings = Warnings::default();
        for warning in self.feed.board.lock().iter().flat_map(|board| &board.warnings) {
            warnings.add(warning);
        }
        warnings.print(self.verbosity);
        Ok(())
    }

    fn close(&mut self) -> io::Result<()> {
        self.ending = None;
        let outcome = self.thread.take().map(JoinHandle::join);
        outcome
            .map_or(Ok(()), |outcome| outcome.unwrap_or_else(|_| Err(io::ErrorKind::Other.into())))
    }
}

impl Drop for Top {
    fn drop(&mut self) {
        _ = self.close();
    }
}

#[derive(Clone)]
struct Feed {
    board: Shared,
    search: pmc_profile::Options,
    settings: Settings,
    format: Option<Format>,
    offset: u64,
}

impl Sink for Feed {
    fn take(&mut self, records: &[u8]) -> io::Result<()> {
        let mut board = self.board.lock();
        if board.is_none() {
            let preamble = Preamble::detect(records).map_err(io::Error::other)?;
            *board = Some(Board::new(&preamble, &self.search, &self.settings));
            self.format = Some(preamble.format);
        }
        if let (Some(board), Some(format)) = (&mut *board, self.format) {
            Records::new(format, records, self.offset).flatten().for_each(|raw| board.push(&raw));
        }
        self.offset += records.len() as u64;
        Ok(())
    }
}

struct Terminal(ratatui::Terminal<CrosstermBackend<BufWriter<Printer>>>);

impl Terminal {
    fn enter(printer: Printer) -> io::Result<Self> {
        let mut entered =
            Self(ratatui::Terminal::new(CrosstermBackend::new(BufWriter::new(printer)))?);
        terminal::enable_raw_mode()?;
        execute!(entered.0.backend_mut(), terminal::EnterAlternateScreen)?;
        Ok(entered)
    }

    fn draw(&mut self, lines: &[Line], prompt: &str) -> io::Result<()> {
        let styled = |(index, line): (usize, &'_ Line)| {
            let (share, rest) = line.text.split_at_checked(5).unwrap_or((&line.text, ""));
            let colour = match line.share {
                Some(10.0..) => Color::Red,
                Some(5.0..) => Color::Yellow,
                Some(2.5..) => Color::Green,
                _ => Color::Reset,
            };
            let spans = [Span::styled(share.to_owned(), colour), Span::raw(rest.to_owned())];
            match index {
                1 => ratatui::text::Line::raw(prompt),
                2 => ratatui::text::Line::from_iter(spans).style(Style::new().reversed()),
                _ => ratatui::text::Line::from_iter(spans),
            }
        };
        let text = Text::from_iter(lines.iter().enumerate().map(styled));
        self.0.draw(|frame| frame.render_widget(text, frame.area())).map(drop)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        _ = execute!(self.0.backend_mut(), terminal::LeaveAlternateScreen, cursor::Show);
        _ = terminal::disable_raw_mode();
    }
}

struct Screen {
    board: Shared,
    view: View,
    interval: Duration,
    ended: Receiver<()>,
    stop: Stop,
    is_paused: bool,
    accumulates: bool,
}

impl Screen {
    fn lines(&self, (width, height): (usize, usize), starts_frame: bool) -> Vec<Line> {
        let mut board = self.board.lock();
        let Some(board) = &mut *board else { return Vec::new() };
        if starts_frame {
            board.start_frame(self.accumulates);
        }
        board.lines(&self.view, width, height)
    }

    fn print_frames(&self, mut printer: Printer) -> io::Result<()> {
        loop {
            let is_last = self.ended.recv_timeout(self.interval) != Err(RecvTimeoutError::Timeout);
            let lines = self.lines(PLAIN_SIZE, true);
            if !lines.is_empty() {
                let frame: String = lines.iter().map(|line| format!("{}\n", line.text)).collect();
                printer.write_all(format!("{frame}---\n").as_bytes())?;
            }
            if is_last {
                return Ok(());
            }
        }
    }

    fn interact(&mut self, mut terminal: Terminal) -> io::Result<()> {
        // The first frame comes early, so that the screen is not empty for long.
        let mut next_frame = Some(Instant::now() + self.interval.min(Duration::from_secs(1)));
        let (mut prompt, mut is_stale) = ("", true);
        loop {
            let mut starts_frame =
                !self.is_paused && next_frame.is_some_and(|next| Instant::now() >= next);
            match self.ended.try_recv() {
                Ok(()) => {
                    (next_frame, starts_frame, prompt) = (None, true, "The log has ended; q quits.")
                }
                Err(mpsc::TryRecvError::Disconnected) => return Ok(()),
                Err(mpsc::TryRecvError::Empty) => {}
            }
            if starts_frame {
                next_frame = next_frame.map(|_| Instant::now() + self.interval);
            }
            if std::mem::take(&mut is_stale) || starts_frame {
                let size = terminal.0.size()?;
                terminal.draw(
                    &self.lines((size.width.into(), size.height.into()), starts_frame),
                    prompt,
                )?;
            }
            if event::poll(KEY_WAIT)? {
                is_stale = true;
                match event::read()?.as_key_press_event().map(|key| (key.code, key.modifiers)) {
                    Some((KeyCode::Char('c' | '\\'), KeyModifiers::CONTROL)) => {
                        self.stop.interrupt()
                    }
                    Some((KeyCode::Char(key), _)) => prompt = self.press(key, prompt),
                    Some(_) => prompt = self.press('\0', prompt),
                    None => {}
                }
            }
        }
    }

    /// Returns the line to show under the title.
    fn press(&mut self, key: char, prompt: &str) -> &'static str {
        const ASK_MODE: &str = "d: start afresh at each frame; any other key: accumulate";
        let view = &mut self.view;
        match key {
            _ if prompt == ASK_MODE => self.accumulates = key != 'd',
            'q' => self.stop.interrupt(),
            ' ' => self.is_paused ^= true,
            'n' => view.call_tree ^= true,
            'p' => view.index += 1,
            'm' => (view.unmerged, view.index) = (!view.unmerged, 0),
            'A' => view.addresses ^= true,
            'I' => view.offsets ^= true,
            'f' => view.skip_links ^= true,
            'c' => return ASK_MODE,
            _ => {
                return "q quit, space pause, n view, p event, m merge, A/I address, f links, c mode";
            }
        }
        if self.is_paused { "Paused; space goes on." } else { "" }
    }
}
