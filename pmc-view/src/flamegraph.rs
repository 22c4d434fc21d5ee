//! A flame graph in SVG, drawn by inferno.

use std::io::{self, Write};

use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap};
use inferno::flamegraph::{Options, TextTruncateDirection, from_lines};
use pmc_profile::{Frame, Profile};

use crate::folded::frame_text;
use crate::text::{counted, printable};
use crate::tree::{What, flatten_for_reading};

/// Frames under one in so many samples are thinner than a pixel, even after zooming in.
const THINNEST: u64 = 10_000;

const EMPTY: &str = r#"<svg xmlns="http://www.w3.org/2000/svg" width="400" height="60">
<text x="200" y="35" text-anchor="middle" font-family="sans-serif">No samples</text>
</svg>
"#;

/// Draws `profile`, whose samples are those of `event`: user code warm, the kernel blue.
pub fn write(profile: &Profile, event: &str, title: &str, out: &mut dyn Write) -> io::Result<()> {
    let samples = profile.samples();
    if samples == 0 {
        return out.write_all(EMPTY.as_bytes());
    }
    let mut colours = PaletteMap::default();
    colours.insert("(others)", Color { r: 210, g: 210, b: 210 });
    let (mut lines, mut path, mut ends) = (Vec::new(), String::new(), vec![0]);
    for node in flatten_for_reading(profile, false, samples.div_ceil(THINNEST)) {
        ends.truncate(node.depth + 1);
        path.truncate(ends[node.depth]);
        let samples = match node.what {
            What::Frame(frame) => {
                let frame = &profile.frames()[frame as usize];
                let name = annotated(frame);
                path.extend([if node.depth > 0 { ";" } else { "" }, &name]);
                ends.push(path.len());
                colours.insert(name, colour(frame));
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

    let mut options = Options::default();
    options.title = printable(title).into();
    options.subtitle = Some(format!(
        "{}: {}; kernel blue, user code orange, inlined paler, unnamed greyer",
        printable(event),
        counted(samples, "sample")
    ));
    options.palette_map = Some(&mut colours);
    options.deterministic = true;
    options.min_width = 0.0;
    options.bgcolors = Some(BackgroundColor::Grey);
    options.text_truncate_direction = TextTruncateDirection::Right;
    from_lines(&mut options, lines.iter().map(String::as_str), &mut *out)?;
    writeln!(out)
}

/// inferno strips such a suffix before drawing. It keeps the kinds of frame apart, and keeps a
/// name that ends in a number from being read as a count.
fn annotated(frame: &Frame) -> String {
    let suffix = match (frame.is_kernel, frame.is_inlined) {
        (true, false) => "_[k]",
        (true, true) => "_[w]",
        (false, true) => "_[i]",
        (false, false) => "_[j]",
    };
    // A line that starts with `# ` would be dropped as a comment.
    let name = frame_text(&frame.name);
    let name = name.trim_start();
    name.strip_prefix("# ").map_or(name.into(), |rest| format!("#\u{a0}{rest}")) + suffix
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
