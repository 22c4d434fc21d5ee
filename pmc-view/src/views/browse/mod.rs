//! `browse`: a browser in the terminal.

mod draw;
mod model;
mod screen;
mod texts;
mod tree;

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use clap::Args;
use model::Model;
use ratatui::crossterm::event::{self, KeyCode, KeyModifiers};
use screen::{Action, Screen};
use texts::{Text, Texts};

use crate::error::Error;
use crate::inputs::Inputs;
use crate::options::{By, Common, Syntax};
use crate::output::Output;
use crate::render::listing::Sources;
use crate::view::{Spec, View};

const SIGNAL_CHECK: Duration = Duration::from_millis(100);

/// A browser in the terminal
#[derive(Debug, Args)]
pub struct Browse {
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    syntax: Syntax,
}

impl View for Browse {
    fn spec() -> Spec {
        Spec::new("browse", "out.pmclog")
    }

    fn inputs(&self) -> Vec<&Path> {
        self.common.paths()
    }

    fn is_interactive(&self) -> bool {
        true
    }

    fn run(&self, out: &mut Output<'_>) -> Result<(), Error> {
        if out.width.is_none() {
            return Err(Error::NoTerminal);
        }
        let inputs = Inputs::of_all_events(&self.common, out.messages)?;
        let (query, mut wanted, mut sources) = (inputs.query(), inputs.query(), Sources::default());
        By::Thread.split(&mut wanted.split);
        wanted.with_wall = true;
        let profile = inputs.profile_with(&query, &wanted, |source, _| {
            sources.add_input(source);
            Ok(())
        })?;
        out.messages.console.hide_progress();
        let is_intel = self.syntax.is_intel();
        let mut texts =
            Texts { inputs: &inputs, query: wanted, by_address: None, sources, is_intel };
        let mut screen = Screen::new(Model::new(&profile, &inputs));
        let outcome = interact(&mut screen, &mut texts);
        outcome.and(ratatui::try_restore()).map_err(Error::Terminal)
    }
}

/// Returns when the user leaves.
fn interact(screen: &mut Screen<'_>, texts: &mut Texts<'_>) -> io::Result<()> {
    let must_end = Arc::new(AtomicBool::new(false));
    for &signal in signal_hook::consts::TERM_SIGNALS {
        signal_hook::flag::register(signal, must_end.clone())?;
    }
    let mut terminal = ratatui::try_init()?;
    loop {
        terminal.draw(|frame| draw::draw(screen, frame))?;
        while !event::poll(SIGNAL_CHECK)? {
            if must_end.load(Ordering::Relaxed) {
                return Ok(());
            }
        }
        let Some(key) = event::read()?.as_key_press_event() else { continue };
        if key.modifiers == KeyModifiers::CONTROL && key.code == KeyCode::Char('c') {
            return Ok(());
        }
        let text = match screen.press(key.code) {
            Some(Action::Quit) => return Ok(()),
            Some(Action::Annotate(function)) => texts.code(&screen.model, function),
            Some(Action::ShowWaits) => texts.waits(&screen.model, terminal.size()?.width.into()),
            None => continue,
        };
        screen.text = Some(text.unwrap_or_else(|error| Text::new("Not shown", &error.to_string())));
    }
}
