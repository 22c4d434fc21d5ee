//! `flamegraph`: a picture of one event, coloured by kind of code or by a ratio.

use std::io;
use std::path::Path;

use clap::Args;
use pmc_output::privacy;
use pmc_output::text::{amount, with_commas};
use pmc_profile::{Branch, CallTree, Costs, Measure, Node, Pair, Profile, Root, State, Unit};

use crate::error::Error;
use crate::inputs::{Caption, Inputs};
use crate::options::{Common, PruningOptions};
use crate::output::Output;
use crate::render::flame::{self, NEUTRAL, Paint, Picture};
use crate::render::ratio::{self, Ratio, quotient};
use crate::view::{Product, Spec, View};

/// A flame graph in SVG
#[derive(Debug, Args)]
pub struct Flamegraph {
    /// The heading of the picture
    #[arg(long, default_value = "Flame graph")]
    title: String,
    /// Start from the sampled functions, or from those of --root, and stack their callers on them
    #[arg(long)]
    callers: bool,
    /// Colour by one event over another, such as cycles/instructions
    #[arg(long, value_name = "A/B")]
    ratio: Option<String>,
    #[command(flatten)]
    pruning: PruningOptions,
    #[command(flatten)]
    common: Common,
}

impl View for Flamegraph {
    fn spec() -> Spec {
        Spec::new("flamegraph", "out.pmclog -o out.svg")
    }

    fn inputs(&self) -> Vec<&Path> {
        self.common.paths()
    }

    fn product(&self) -> Product {
        Product::text(&["svg"])
    }

    fn run(&self, out: &mut Output<'_>) -> Result<(), Error> {
        self.common.choice.require_one_event()?;
        let mut inputs = match &self.ratio {
            Some(ratio) => Inputs::of_ratio(&self.common, ratio, out.messages)?,
            None => Inputs::of_one_event(&self.common, out.messages)?,
        };
        let ratio = self.ratio.as_ref().map(|text| inputs.take_ratio(text)).transpose()?;
        let mut query = inputs.query();
        if let Some(Root::OfCallees(root)) = query.filter.root.take_if(|_| self.callers) {
            query.filter.root = Some(Root::OfCallers(root));
        }
        let profile = inputs.profile(&query)?.without_unknown_runs();
        if let Some(Root::OfCallers(root)) = &query.filter.root {
            inputs.roots(&profile, root)?;
        }
        out.is_private = privacy::has_kernel_addresses(&profile);
        let caption = inputs.caption(&profile);
        match ratio {
            Some(events) => Ok(self.draw_ratio(&profile, &Ratio::new(events), &caption, out)?),
            None if profile.groups().iter().any(|group| group.state.is_some()) => {
                Ok(self.draw_states(&profile, &caption, out)?)
            }
            None => Ok(self.draw(&profile, &caption, out)?),
        }
    }
}

impl Flamegraph {
    fn tree<M: Measure>(&self, costs: &Costs<'_, M>) -> CallTree<M> {
        let total = costs.total().size();
        flame::visible(total, self.pruning.of(total, 0.0), |pruning| match self.callers {
            true => costs.caller_tree(pruning),
            false => costs.callee_tree(pruning),
        })
    }

    fn picture(&self, legend: String, caption: &Caption) -> Picture<'_> {
        let direction = self.callers.then(|| "callers above callees".to_owned());
        let notes: Vec<_> = direction.into_iter().chain(caption.notes.iter().cloned()).collect();
        let mut subtitles = vec![legend];
        subtitles.extend((!notes.is_empty()).then(|| notes.join("; ")));
        let whole = format!("{}, 100%", size_in_words(caption.total, caption.unit));
        Picture { title: &self.title, subtitles, whole }
    }

    fn draw(&self, profile: &Profile, caption: &Caption, out: &mut Output<'_>) -> io::Result<()> {
        let paint = |node: &Node<u64>| Paint {
            colour: match node.branch {
                Branch::Frame(location) => flame::colour(profile.frame(location)),
                Branch::Others(_) => NEUTRAL,
            },
            words: format!(
                "{}, {:.2}%",
                size_in_words(node.size, caption.unit),
                100.0 * node.size as f64 / caption.total as f64
            ),
        };
        let legend = format!(
            "{}: {}; kernel blue, user code orange, inlined paler, unnamed greyer",
            caption.event,
            caption.amount()
        );
        self.picture(legend, caption).draw(profile, &self.tree(&Costs::of(profile)), paint, out)
    }

    /// Each frame has the colour of the state that it was mostly in.
    fn draw_states(
        &self,
        profile: &Profile,
        caption: &Caption,
        out: &mut Output<'_>,
    ) -> io::Result<()> {
        let costs = Costs::new(profile, |row| {
            let (size, state) = (profile.amount(row), profile[row.group].state);
            let sides = [State::Runnable, State::Blocked]
                .map(|own| if state == Some(own) { size } else { 0 });
            Pair { size, sides }
        });
        let paint = |node: &Node<Pair>| {
            let Pair { size, sides: [runnable, blocked] } =
                if self.callers { node.cost.own } else { node.cost.total };
            let amounts = [size - runnable - blocked, runnable, blocked];
            let parts = State::ALL.into_iter().zip(amounts).filter(|part| part.1 > 0);
            let parts = parts
                .map(|(state, own)| format!("; {} {}", state.name(), amount(own, caption.unit)));
            let whole =
                format!("{}, {}", amount(node.size, caption.unit), caption.share(node.size));
            Paint {
                colour: flame::colour_of_states(amounts),
                words: whole + &String::from_iter(parts),
            }
        };
        let legend = format!(
            "{}: {}; running orange, runnable purple, blocked blue, mixed paler",
            caption.event,
            caption.amount()
        );
        self.picture(legend, caption).draw(profile, &self.tree(&costs), paint, out)
    }

    /// Draws the first event, red where the ratio is above its overall value and blue below.
    fn draw_ratio(
        &self,
        profile: &Profile,
        ratio: &Ratio,
        caption: &Caption,
        out: &mut Output<'_>,
    ) -> io::Result<()> {
        let costs = Costs::new(profile, ratio.measure(profile, |row| row.weight));
        let overall = quotient(costs.total());
        let paint = |node: &Node<Pair>| {
            let own = quotient(if self.callers { node.cost.own } else { node.cost.total });
            // Without any of the second event, the ratio is as high as can be.
            let tint =
                |overall: f64| flame::tint(own.map_or(1.0, |own| (own / overall).log2() / 2.0));
            let words =
                format!("{}, {} {}", caption.share(node.size), ratio.name, ratio::text(own));
            Paint { colour: overall.map_or(NEUTRAL, tint), words: words.replace(['(', ')'], "") }
        };
        let legend = format!(
            "{} is {} overall; full red is 4 times that or more, full blue a quarter",
            ratio.name,
            ratio::text(overall)
        );
        self.picture(legend, caption).draw(profile, &self.tree(&costs), paint, out)
    }
}

fn size_in_words(size: u64, unit: Unit) -> String {
    match unit {
        Unit::Samples => format!("{} samples", with_commas(size)),
        Unit::Events => format!("{} events", with_commas(size)),
        _ => amount(size, unit),
    }
}
