//! `browse`: a browser in the terminal.

mod draw;
mod model;
mod screen;

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use clap::Args;
use model::Model;
use pmc_output::text::printable;
use pmc_profile::{Costs, Detail, FunctionId, Profile, Query};
use ratatui::crossterm::event::{self, KeyCode, KeyModifiers};
use screen::{Action, Screen};

use crate::error::Error;
use crate::inputs::{Caption, Inputs};
use crate::options::{By, Common, Syntax};
use crate::output::Output;
use crate::render::listing::{self, Sources};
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
            sources.searches.extend(source.recording().map(|log| log.search().clone()));
            Ok(())
        })?;
        out.messages.console.hide_progress();
        wanted.detail = Detail::Address;
        let is_intel = self.syntax.is_intel();
        let mut annotator = Annotator { inputs: &inputs, wanted, profile: None, sources, is_intel };
        let mut screen = Screen::new(Model::new(&profile, &inputs));
        let outcome = interact(&mut screen, &mut annotator);
        outcome.and(ratatui::try_restore()).map_err(Error::Terminal)
    }
}

/// Returns when the user leaves.
fn interact(screen: &mut Screen<'_>, annotator: &mut Annotator<'_>) -> io::Result<()> {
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
        match screen.press(key.code) {
            Some(Action::Quit) => return Ok(()),
            Some(Action::Annotate(function)) => {
                let text = annotator.text(&screen.model, function);
                screen
                    .show_code(&text.unwrap_or_else(|error| printable(&error.to_string()).into()));
            }
            None => {}
        }
    }
}

/// Counts again, by address, when code is first asked for.
struct Annotator<'a> {
    inputs: &'a Inputs<'a>,
    wanted: Query,
    profile: Option<Profile>,
    sources: Sources,
    is_intel: bool,
}

impl Annotator<'_> {
    fn text(&mut self, model: &Model<'_>, function: FunctionId) -> Result<String, Error> {
        let profile = match &mut self.profile {
            Some(profile) => profile,
            none => none.insert(self.inputs.count(&self.wanted, |_, _| Ok(()))?),
        };
        let profile = &*profile;
        let is_shown = profile.groups().map(|group| model.shows(group));
        let costs =
            Costs::new(profile, |row| if is_shown[row.group] { profile.amount(row) } else { 0 });
        let identity = |profile: &Profile, id: FunctionId| {
            let function = &profile[id];
            let image = function.image.map(|image| profile[image].path.clone());
            (function.name.clone(), function.start, image)
        };
        let wanted = identity(model.profile, function);
        let listings =
            listing::listings(profile, &costs, |id| identity(profile, id) == wanted, self.is_intel);
        if listings.is_empty() {
            return Ok(printable(&format!("{} has no address, and so no code", wanted.0)).into());
        }
        let caption =
            Caption { total: costs.total(), ..Caption::new(profile, model.event(), Vec::new()) };
        let mut text = Vec::new();
        listing::write_text(&listings, &caption, &mut self.sources, None, &mut text)?;
        let warnings = self.sources.warnings(&listings).join("; ");
        Ok(format!("{}\n{}", String::from_utf8_lossy(&text), printable(&warnings)))
    }
}
