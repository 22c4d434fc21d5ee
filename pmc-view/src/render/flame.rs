//! A flame graph in SVG. inferno lays out numbered boxes, and then they get their words.

use std::io::{self, Write};

use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap};
use inferno::flamegraph::from_lines;
use pmc_output::names::{outline_of_name, shorten_name};
use pmc_output::text::printable;
use pmc_profile::{Branch, CallTree, Frame, Id, Node, Profile, Pruning};

use super::labels::{self, markup};
use super::scripts;

/// Frames under one in so many samples are thinner than a pixel, even after zooming in.
const THINNEST: u64 = 10_000;
/// Browsers crawl with more, so the thinnest give way.
const MAX_FRAMES: usize = 25_000;
const MAX_NAME_WIDTH: usize = 256;
/// The letters that fit across inferno's picture before its script has measured the window.
const LETTERS_ACROSS: f64 = 166.0;
pub const NEUTRAL: Color = Color { r: 220, g: 220, b: 220 };
const EMPTY: &str = r#"<svg xmlns="http://www.w3.org/2000/svg" width="400" height="60">
<text x="200" y="35" text-anchor="middle" font-family="sans-serif">No samples</text>
</svg>
"#;

/// The tree that `grow` makes, with no more frames than a picture can hold.
pub fn visible<M>(
    total: u64,
    mut pruning: Pruning,
    grow: impl Fn(Pruning) -> CallTree<M>,
) -> CallTree<M> {
    pruning.least = pruning.least.max(total.div_ceil(THINNEST));
    let nodes = grow(pruning);
    let frames = nodes.iter().filter(|node| matches!(node.branch, Branch::Frame(_)));
    let mut sizes: Vec<_> = frames.map(|node| node.size).collect();
    let Some(extra) = sizes.len().checked_sub(MAX_FRAMES + 1) else { return nodes };
    grow(Pruning { least: *sizes.select_nth_unstable(extra).1 + 1, ..pruning })
}

/// That of the greatest of the amounts running, runnable and blocked; paler as its share falls.
pub fn colour_of_states(amounts: [u64; 3]) -> Color {
    const COLOURS: [[f64; 3]; 3] =
        [[245.0, 150.0, 60.0], [200.0, 120.0, 220.0], [90.0, 160.0, 240.0]];
    let (most, colour) =
        amounts.into_iter().zip(COLOURS).max_by_key(|own| own.0).unwrap_or_default();
    let share = most as f64 / amounts.iter().map(|&own| own as f64).sum::<f64>().max(1.0);
    let [r, g, b] = colour.map(|own| (own * share + 235.0 * (1.0 - share)) as u8);
    Color { r, g, b }
}

/// How a box looks, and what follows its name in brackets. That must have no brackets of its own.
pub struct Paint {
    pub colour: Color,
    pub words: String,
}

pub struct Picture<'a> {
    pub title: &'a str,
    /// Each is a line under the title.
    pub subtitles: Vec<String>,
    /// What to say of the box of everything.
    pub whole: String,
}

impl Picture<'_> {
    pub fn draw<M>(
        &self,
        profile: &Profile,
        nodes: &[Node<M>],
        paint: impl Fn(&Node<M>) -> Paint,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        if nodes.is_empty() {
            return out.write_all(EMPTY.as_bytes());
        }
        let paints: Vec<_> = nodes.iter().map(paint).collect();
        let svg = self.lay_out(nodes, &paints)?;
        let svg = svg.trim_end().trim_end_matches("</svg>");
        let labels = labels::of_functions(profile);
        let whole: u64 = nodes.iter().filter(|node| node.depth == 0).map(|node| node.size).sum();
        let mut boxes = svg.split("<g><title>");
        out.write_all(self.with_subtitles(boxes.next().unwrap_or_default()).as_bytes())?;
        for text in boxes {
            let (title, rest) = text.split_once("</title>").unwrap_or_default();
            let number =
                title.split([' ', '.']).nth(1).and_then(|index| index.parse::<usize>().ok());
            let (name, words, size) = match number.map(|index| (&nodes[index], &paints[index])) {
                Some((node, paint)) => match node.branch {
                    Branch::Frame(at) => (&*labels[profile[at].function], &paint.words, node.size),
                    Branch::Others(_) => ("(others)", &paint.words, node.size),
                },
                None => ("all", &self.whole, whole),
            };
            let room = (LETTERS_ACROSS * size as f64 / whole as f64 - 0.5) as usize;
            out.write_all(if number.is_some() { b"<g>" } else { br#"<g id="all">"# })?;
            write_box(&printable(name), words, room, rest, out)?;
        }
        // In a function of its own, so that its names do not meet inferno's.
        let script = scripts::joined(scripts::SVG);
        writeln!(out, "</svg><script><![CDATA[(() => {{\n{script}}})();]]></script></svg>")
    }

    /// A box is named by its location, which orders it among its siblings, and by its position.
    fn lay_out<M>(&self, nodes: &[Node<M>], paints: &[Paint]) -> io::Result<String> {
        let mut own: Vec<_> = nodes.iter().map(|node| node.size).collect();
        let mut ancestors = Vec::new();
        for (index, node) in nodes.iter().enumerate() {
            ancestors.truncate(node.depth);
            // The others stay in the width of their parent.
            if let (Branch::Frame(_), Some(&parent)) = (node.branch, ancestors.last()) {
                own[parent] -= node.size;
            }
            ancestors.push(index);
        }
        let mut colours = PaletteMap::default();
        colours.insert("", NEUTRAL);
        let (mut lines, mut path, mut ends) = (Vec::new(), String::new(), vec![0]);
        for (index, node) in nodes.iter().enumerate() {
            let rank = match node.branch {
                Branch::Frame(location) => location.index() + 1,
                Branch::Others(_) if node.depth == 0 => 0,
                Branch::Others(_) => continue,
            };
            let name = format!("{rank:08x}.{index}");
            ends.truncate(node.depth + 1);
            path.truncate(ends[node.depth]);
            path.extend([if node.depth > 0 { ";" } else { "" }, &name]);
            ends.push(path.len());
            colours.insert(name, paints[index].colour);
            if own[index] > 0 {
                lines.push(format!("{path} {}", own[index]));
            }
        }
        let mut options = inferno::flamegraph::Options::default();
        options.title = printable(self.title).into();
        options.subtitle = Some(String::new());
        options.palette_map = Some(&mut colours);
        options.deterministic = true;
        options.min_width = 0.0;
        options.bgcolors = Some(BackgroundColor::Grey);
        let mut svg = Vec::new();
        from_lines(&mut options, lines.iter().map(String::as_str), &mut svg)?;
        Ok(String::from_utf8_lossy(&svg).into())
    }

    /// inferno leaves room for two lines.
    fn with_subtitles(&self, head: &str) -> String {
        let start = head.find(r#"<text id="subtitle""#).unwrap_or(0);
        let Some((tag, rest)) = head[start..].split_once("</text>") else { return head.into() };
        let line = |(text, shift): (&String, &str)| {
            // Where the script runs, it breaks a long line instead.
            let is_long = text.chars().count() as f64 > LETTERS_ACROSS;
            let fit =
                if is_long { r#" textLength="1180" lengthAdjust="spacingAndGlyphs""# } else { "" };
            format!(r#"<tspan x="50%" dy="{shift}"{fit}>{}</tspan>"#, markup(&printable(text)))
        };
        let shifts = if self.subtitles.len() > 1 { ["-0.6em", "1.2em"] } else { ["0", "0"] };
        let lines: String = self.subtitles.iter().zip(shifts).map(line).collect();
        format!("{}{tag}{lines}</text>{rest}", &head[..start])
    }
}

/// `rest` is what inferno wrote after the title: a rectangle and a text.
fn write_box(
    name: &str,
    words: &str,
    room: usize,
    rest: &str,
    out: &mut dyn Write,
) -> io::Result<()> {
    let name = shorten_name(name, Some(MAX_NAME_WIDTH));
    let (rectangle, text) = rest.split_once("<text").unwrap_or_default();
    let attributes = text.split_once('>').unwrap_or_default().0;
    write!(
        out,
        "<title>{} ({})</title>{rectangle}<text{attributes}",
        markup(&name),
        markup(words)
    )?;
    let outline = outline_of_name(&name);
    if outline != name {
        write!(out, r#" data-outline="{}""#, markup(&outline))?;
    }
    let shown = if room < 3 { "".into() } else { shorten_name(&name, Some(room)) };
    write!(out, ">{}</text></g>", markup(&shown))
}

/// User code is warm and the kernel blue; inlined frames are paler, and unnamed ones greyer.
pub fn colour(frame: Frame<'_>) -> Color {
    let hash = frame.name.bytes().fold(7u32, |hash, byte| hash.wrapping_mul(31) ^ u32::from(byte));
    let shade = (hash % 48) as u8;
    let [r, g, b] = match (frame.location.is_kernel, frame.function.is_named) {
        (true, true) => [90 + shade, 155 + shade, 240],
        (true, false) => [160, 175, 200].map(|part| part + shade / 2),
        (false, true) => [245, 110 + 2 * shade, 60],
        (false, false) => [205, 180, 160].map(|part| part + shade / 2),
    };
    let pale = |part: u8| if frame.location.is_inlined { part / 2 + 128 } else { part };
    Color { r: pale(r), g: pale(g), b: pale(b) }
}

/// From blue at -1 to red at 1.
pub fn tint(strength: f64) -> Color {
    let pale = |depth: f64| (235.0 - depth * strength.abs().min(1.0)) as u8;
    if strength > 0.0 {
        Color { r: 245, g: pale(165.0), b: pale(175.0) }
    } else {
        Color { r: pale(165.0), g: pale(105.0), b: 245 }
    }
}
