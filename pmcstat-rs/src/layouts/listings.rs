//! `-m` and `-a`: lines for each sample, in the order of the log.

use std::io::Write;

use pmc_image::CodeAddress;
use pmc_output::text::{printable, push_hexadecimal};
use pmc_profile::{Address, Chunk, Code, Function, Sample, StackId};

use super::analysis::{Analysis, Error, word};

fn push_address(address: Address, out: &mut Vec<u8>) {
    let (CodeAddress::Sampled(address) | CodeAddress::Return(address)) = address.logged;
    push_hexadecimal(address.0, out);
}

impl Analysis<'_> {
    /// Each sampled address that has a symbol, with that symbol's bounds.
    pub fn write_leaves(&self, out: &mut dyn Write) -> Result<(), Error> {
        let profile = &self.profile;
        let texts = profile.functions().map(|function| {
            let start = function.start.filter(|_| function.is_named)?;
            Some(format!(
                " {} {start:#x} {:#x}\n",
                word(function),
                start.saturating_add(function.size)
            ))
        });
        self.write_samples(out, |sample, stack, lines| {
            let text = &texts[profile[profile.last(stack)].function];
            if let Some((text, leaf)) = text.as_ref().zip(sample.addresses().next()) {
                push_address(leaf, lines);
                lines.extend_from_slice(text.as_bytes());
            }
        })
    }

    /// Each frame's address, function and source line.
    pub fn write_frames(&self, out: &mut dyn Write) -> Result<(), Error> {
        let profile = &self.profile;
        let names =
            profile.functions().map(|own| if own.is_named { word(own) } else { "??".into() });
        let sources = profile.locations().map(|at| {
            let file = printable(at.file.map_or("??", |file| &profile[file]));
            format!("{file}:{}", at.line.unwrap_or(0))
        });
        self.write_samples(out, |sample, stack, lines| {
            let mut frames = profile.path(stack).map(|stack| profile.last(stack)).peekable();
            for address in sample.addresses() {
                let Some(&inner) = frames.peek() else { break };
                let outer = frames.find(|&at| !profile[at].is_inlined).unwrap_or(inner);
                let name = match address.code {
                    Code::Unmapped => "<unknown>",
                    Code::Gap => Function::GAP,
                    _ => &names[profile[outer].function],
                };
                push_address(address, lines);
                for piece in [" ", name, " ", &sources[inner], "\n"] {
                    lines.extend_from_slice(piece.as_bytes());
                }
            }
            lines.extend(b"--\n");
        })
    }

    fn write_samples(
        &self,
        out: &mut dyn Write,
        render: impl Fn(&Sample<'_>, StackId, &mut Vec<u8>) + Sync,
    ) -> Result<(), Error> {
        let render = |chunk: Chunk<'_>, lines: &mut Vec<u8>| {
            lines.clear();
            let all = self.profile.timed_samples();
            let mut kept =
                all[all.partition_point(|own| own.offset < chunk.offset())..].iter().peekable();
            chunk.for_each_sample(|sample| {
                if let Some(kept) = kept.next_if(|kept| kept.offset == sample.raw.offset) {
                    render(sample, kept.stack, lines);
                }
            });
        };
        self.recording.stream().render_chunks(render, |lines| Ok(out.write_all(lines)?))
    }
}
