//! Draws a comparison as a flame graph.

use std::io::{self, Write};

use pmc_profile::{Branch, Costs, Measure, Node};

use super::changes::share_risk;
use super::comparison::{Comparison, Sides};
use super::runs::SIDES;
use super::scale::{Scale, fraction};
use super::table::share;
use crate::options::PruningOptions;
use crate::render::flame::{self, Paint, Picture};

/// The frames, and how each looks. It is as wide as the mean of its sides, so that what is gone shows too.
pub fn frames<'a>(
    comparison: &'a Comparison,
    pruning: &PruningOptions,
) -> (Vec<Node<Sides>>, impl Fn(&Node<Sides>) -> Paint + use<'a>) {
    let nodes = grow(comparison, pruning);
    // A frame that has the same samples as its caller is no further chance of a false alarm.
    let is_own_test =
        |pair: &&[Node<Sides>]| pair[1].depth <= pair[0].depth || pair[1].size != pair[0].size;
    let tests =
        nodes.iter().take(1).chain(nodes.windows(2).filter(is_own_test).map(|pair| &pair[1]));
    let risk = share_risk(
        &mut tests
            .filter(|node| matches!(node.branch, Branch::Frame(_)))
            .map(|node| node.cost.total),
    );
    let paint = move |node: &Node<Sides>| {
        let sides = &node.cost.total;
        let is_noise = comparison.is_noise(sides, risk(sides));
        // A change by half of its size is the strongest colour.
        let strength = sides.difference().signum() * 0.15 + 1.7 * sides.difference() / sides.size();
        let colour = if is_noise { flame::NEUTRAL } else { flame::tint(strength) };
        let note = if is_noise { ", within noise" } else { "" };
        Paint { colour, words: format!("{}{note}", words(comparison, sides)) }
    };
    (nodes, paint)
}

pub fn draw(
    comparison: &Comparison,
    title: &str,
    pruning: &PruningOptions,
    out: &mut dyn Write,
) -> io::Result<()> {
    let (nodes, paint) = frames(comparison, pruning);
    let inputs = [0, 1].map(|side| {
        let names = comparison.names(side);
        let more =
            if names.len() > 1 { format!(" and {} more", names.len() - 1) } else { String::new() };
        let idle = comparison.idle_share(side);
        let idle = if idle > 0.0 { format!(", {} idle", share(idle)) } else { String::new() };
        format!("{}: {}{more}{idle}", SIDES[side], names[0])
    });
    let subtitles = vec![
        format!("{}; red grew, blue shrank, grey is within noise", comparison.verdict()),
        [inputs.to_vec(), comparison.notes()].concat().join("; "),
    ];
    let whole = words(comparison, &comparison.total);
    Picture { title, subtitles, whole }.draw(&comparison.profile, &nodes, paint, out)
}

/// The tree of each run has the same shape, as the sizes are the same.
fn grow(comparison: &Comparison, options: &PruningOptions) -> Vec<Node<Sides>> {
    let mut joint = Vec::<Node<Sides>>::new();
    for run in 0..comparison.runs.len() {
        let costs = Costs::new(&comparison.profile, |row| comparison.measure(run, row));
        let total = costs.total().size();
        let nodes = flame::visible(total, options.of(total, 0.0), |own| costs.callee_tree(own));
        for (index, Node { branch, depth, cost, size, is_first, is_last }) in
            nodes.into_iter().enumerate()
        {
            if run == 0 {
                joint.push(Node {
                    branch,
                    depth,
                    cost: Default::default(),
                    size,
                    is_first,
                    is_last,
                });
            }
            comparison.add(&mut joint[index].cost.total, run, cost.total);
        }
    }
    joint
}

pub fn words(comparison: &Comparison, sides: &Sides) -> String {
    let (values, change) = match comparison.scale {
        Scale::Shares => (sides.values().map(share), format!("{:+.2}", comparison.points(sides))),
        _ => (
            sides.values().map(|value| fraction(value, comparison.unit(0))),
            sides.growth().map_or("new".into(), |growth| format!("{growth:+.1}%")),
        ),
    };
    format!("{} before, {} after, {change}", values[0], values[1])
}
