//! A flame graph in SVG, drawn by inferno.

use std::io::{self, Write};

use foldhash::HashMap;
use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap};
use inferno::flamegraph::{TextTruncateDirection, from_lines};
use pmc_profile::{Frame, Profile};

use crate::folded::frame_text;
use crate::text::{amount, markup, percent, printable, unit};
use crate::top::{Ratio, quotient, ratio_text};
use crate::tree::{Node, Shape, What, flatten_for_reading};

/// Frames under one in so many samples are thinner than a pixel, even after zooming in.
const THINNEST: u64 = 10_000;
/// Browsers crawl with more, so the thinnest give way.
const MAX_FRAMES: usize = 25_000;
/// inferno colours by name. Where each box needs its own colour, this and a number follow the
/// name, and are taken out of the picture again.
const MARK: char = '\u{e000}';
pub(crate) const NEUTRAL: Color = Color { r: 220, g: 220, b: 220 };
const EMPTY: &str = r#"<svg xmlns="http://www.w3.org/2000/svg" width="400" height="60">
<text x="200" y="35" text-anchor="middle" font-family="sans-serif">No samples</text>
</svg>
"#;

/// What picture to draw.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Its heading.
    pub title: String,
    /// Leave out the frames that have less than this percentage of the samples.
    pub min_percent: f64,
    /// Leave out what lies above so many levels.
    pub depth: Option<usize>,
}

/// Draws `profile`, whose samples are those of `event`: user code warm, the kernel blue.
pub fn write(
    profile: &Profile,
    event: &str,
    options: &Options,
    out: &mut dyn Write,
) -> io::Result<()> {
    let samples = amount(profile, profile.samples());
    let legend =
        format!("{event}: {samples}; kernel blue, user code orange, inlined paler, unnamed greyer");
    draw(profile, &visible(profile, options), None, (&options.title, &legend), out)
}

/// Draws the first event of `ratio`, red where the ratio is above its overall value and blue below.
pub fn write_ratio(ratio: &Ratio, options: &Options, out: &mut dyn Write) -> io::Result<()> {
    let (profile, overall) = (&ratio.parts[0], ratio.overall());
    let nodes = visible(profile, options);
    let paint = |weights: [u64; 2]| {
        let own = quotient(weights);
        // Without any of the second event, the ratio is as high as can be.
        let tint = overall
            .map_or(NEUTRAL, |overall| tint(own.map_or(1.0, |own| (own / overall).log2() / 2.0)));
        (
            tint,
            format!(
                "{}, {} {}",
                percent(weights[0], profile.samples()),
                ratio.name,
                ratio_text(own)
            )
            .replace(['(', ')'], ""),
        )
    };
    let paints: Vec<_> = totals_at(profile, &nodes, &ratio.parts).into_iter().map(paint).collect();
    let legend = format!(
        "{} is {} overall; full red is 4 times that or more, full blue a quarter",
        ratio.name,
        ratio_text(overall)
    );
    draw(profile, &nodes, Some(&paints), (&options.title, &legend), out)
}

/// From blue at -1 to red at 1.
pub(crate) fn tint(strength: f64) -> Color {
    let pale = |depth: f64| (235.0 - depth * strength.abs().min(1.0)) as u8;
    match strength > 0.0 {
        true => Color { r: 245, g: pale(165.0), b: pale(175.0) },
        false => Color { r: pale(165.0), g: pale(105.0), b: 245 },
    }
}

pub(crate) fn visible(profile: &Profile, options: &Options) -> Vec<Node> {
    let mut shape = Shape::new(profile, options.min_percent, options.depth);
    shape.least = shape.least.max(profile.samples().div_ceil(THINNEST));
    let nodes = flatten_for_reading(profile, shape);
    let is_frame = |node: &&Node| matches!(node.what, What::Frame(_));
    let mut totals: Vec<_> = nodes.iter().filter(is_frame).map(|node| node.total).collect();
    let Some(extra) = totals.len().checked_sub(MAX_FRAMES).filter(|&extra| extra > 0) else {
        return nodes;
    };
    flatten_for_reading(profile, Shape { least: *totals.select_nth_unstable(extra).1, ..shape })
}

/// For each node of `profile`'s tree, the samples of each side whose stacks pass through it.
pub(crate) fn totals_at(profile: &Profile, nodes: &[Node], sides: &[Profile; 2]) -> Vec<[u64; 2]> {
    let (mut children, mut path) = (HashMap::default(), Vec::new());
    for (index, node) in nodes.iter().enumerate() {
        path.truncate(node.depth);
        if let What::Frame(frame) = node.what {
            children.insert((path.last().copied(), frame), index);
            path.push(index);
        }
    }
    let mut totals = vec![[0; 2]; nodes.len()];
    for (side, own) in sides.iter().enumerate() {
        let frames: Vec<_> =
            own.frames().iter().map(|frame| profile.frames().binary_search(frame).ok()).collect();
        for row in own.rows() {
            let mut at = None;
            for frame in crate::tree::without_gaps(own, row) {
                let Some(&node) =
                    frames[frame as usize].and_then(|frame| children.get(&(at, frame as u32)))
                else {
                    break;
                };
                (totals[node][side], at) = (totals[node][side] + row.samples, Some(node));
            }
        }
    }
    totals
}

/// `paints` has a colour for each node, and what to say of it in place of its count.
pub(crate) fn draw(
    profile: &Profile,
    nodes: &[Node],
    paints: Option<&[(Color, String)]>,
    (title, legend): (&str, &str),
    out: &mut dyn Write,
) -> io::Result<()> {
    if profile.samples() == 0 {
        return out.write_all(EMPTY.as_bytes());
    }
    let mut colours = PaletteMap::default();
    for name in ["(others)", ""] {
        colours.insert(name, NEUTRAL);
    }
    let (mut lines, mut path, mut ends) = (Vec::new(), String::new(), vec![0]);
    for (index, node) in nodes.iter().enumerate() {
        ends.truncate(node.depth + 1);
        path.truncate(ends[node.depth]);
        let samples = match node.what {
            What::Frame(frame) => {
                let frame = &profile.frames()[frame as usize];
                let name =
                    annotated(frame, &paints.map_or(String::new(), |_| format!("{MARK}{index}")));
                path.extend([if node.depth > 0 { ";" } else { "" }, &name]);
                ends.push(path.len());
                colours
                    .insert(name, paints.map_or_else(|| colour(frame), |paints| paints[index].0));
                node.own
            }
            What::Others(_) if node.depth == 0 => {
                path += "(others)";
                node.total
            }
            // They stay in the width of their parent.
            What::Others(_) => node.total,
        };
        lines.extend((samples > 0).then(|| format!("{path} {samples}")));
    }

    let (mut options, mut svg) = (inferno::flamegraph::Options::default(), Vec::new());
    options.title = unmarked(&printable(title));
    options.subtitle = Some(unmarked(&printable(legend)));
    options.count_name = format!("{}s", unit(profile));
    options.palette_map = Some(&mut colours);
    options.deterministic = true;
    options.min_width = 0.0;
    options.bgcolors = Some(BackgroundColor::Grey);
    options.text_truncate_direction = TextTruncateDirection::Right;
    from_lines(&mut options, lines.iter().map(String::as_str), &mut svg)?;
    let svg = String::from_utf8_lossy(&svg);
    let mut pieces = svg.split(MARK);
    out.write_all(pieces.next().unwrap_or_default().as_bytes())?;
    for piece in pieces {
        let (marked, rest) = piece.split_at(piece.find('<').unwrap_or(0));
        let index = marked.split(' ').next().and_then(|index| index.parse::<usize>().ok());
        match index.and_then(|index| paints?.get(index)).filter(|_| rest.starts_with("</title>")) {
            Some((_, words)) => write!(out, " ({}){rest}", markup(&printable(words)))?,
            None => out.write_all(rest.as_bytes())?,
        }
    }
    writeln!(out)
}

fn unmarked(text: &str) -> String {
    text.replace(MARK, "\u{fffd}")
}

/// inferno strips such a suffix before drawing. It keeps the kinds of frame apart, and keeps a
/// name that ends in a number from being read as a count.
fn annotated(frame: &Frame, mark: &str) -> String {
    let suffix = match (frame.is_kernel, frame.is_inlined) {
        (true, false) => "_[k]",
        (true, true) => "_[w]",
        (false, true) => "_[i]",
        (false, false) => "_[j]",
    };
    // A line that starts with `# ` would be dropped as a comment.
    let name = unmarked(&frame_text(&frame.name));
    let name = name.trim_start();
    name.strip_prefix("# ").map_or(name.into(), |rest| format!("#\u{a0}{rest}")) + mark + suffix
}

fn colour(frame: &Frame) -> Color {
    let hash = frame.name.bytes().fold(7u32, |hash, byte| hash.wrapping_mul(31) ^ u32::from(byte));
    let shade = (hash % 48) as u8;
    let [r, g, b] = match (frame.is_kernel, frame.is_named) {
        (true, true) => [90 + shade, 155 + shade, 240],
        (true, false) => [160, 175, 200].map(|part| part + shade / 2),
        (false, true) => [245, 110 + 2 * shade, 60],
        (false, false) => [205, 180, 160].map(|part| part + shade / 2),
    };
    let pale = |part: u8| if frame.is_inlined { part / 2 + 128 } else { part };
    Color { r: pale(r), g: pale(g), b: pale(b) }
}
