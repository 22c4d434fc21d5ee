//! `maps`: a process's executable mappings, with the files that hold their bytes.

use std::borrow::Cow;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::Args;
use pmc_image::Image;
use pmc_output::text::{lossy, printable};
use pmc_output::{OutputFile, privacy};
use pmc_profile::{MappedCode, Recording};
use serde_json::json;

use crate::error::Error;
use crate::inputs::open_with_mappings;
use crate::options::{Files, Process};
use crate::output::Output;
use crate::render::table;
use crate::view::{Product, Spec, TABLE_FORMATS, View};

/// A process's executable mappings, with their offsets and files
#[derive(Debug, Args)]
pub struct Maps {
    /// A log, archive or perf.data
    log: PathBuf,
    #[command(flatten)]
    process: Process,
    /// Print them as arguments for libipt's ptxed
    #[arg(long, conflicts_with = "format")]
    ptxed: bool,
    /// Write the images that are only in the archive or the log into this folder
    #[arg(long, value_name = "DIR", requires = "ptxed")]
    unpack: Option<PathBuf>,
    #[command(flatten)]
    files: Files,
}

impl View for Maps {
    fn spec() -> Spec {
        Spec { formats: TABLE_FORMATS, ..Spec::new("maps", "out.pmclog --pid 812 --ptxed") }
    }

    fn inputs(&self) -> Vec<&Path> {
        vec![&self.log]
    }

    fn product(&self) -> Product {
        Product::text(if self.ptxed { &["txt"] } else { &[] })
    }

    fn run(&self, out: &mut Output<'_>) -> Result<(), Error> {
        let options = self.files.options(out.messages);
        let (recording, mappings) =
            open_with_mappings(&self.log, &self.process, &options, out.messages)?;
        let mut images = mappings.iter().map(|mapping| &recording.image(mapping.image).image);
        if images.clone().any(|image| image.bytes().is_none()) {
            out.messages.add_defect("an image is missing".into());
        }
        out.is_private = images.any(|image| privacy::is_kernel(image));
        if self.ptxed {
            return write_ptxed(&recording, &mappings, self.unpack.as_deref(), out);
        }
        Ok(write_table(&recording, &mappings, out)?)
    }
}

fn write_table(
    recording: &Recording,
    mappings: &[MappedCode],
    out: &mut Output<'_>,
) -> io::Result<()> {
    let rows = mappings.iter().map(|mapping| {
        let image = &recording.image(mapping.image).image;
        json!({
            "start": format!("{:#x}", mapping.addresses.start),
            "end": format!("{:#x}", mapping.addresses.end),
            "offset": mapping.file_offset.map(|offset| format!("{:#x}", offset.0)),
            "build_id": image.build_id().map(hex::encode),
            "path": lossy(&image.identity().path),
            "file": image.place(),
        })
    });
    if !out.is_text() {
        let fields = ["start", "end", "offset", "build_id", "path", "file"];
        return table::write_data(&json!({}), "rows", &fields, rows, out);
    }
    for row in rows {
        let text = |field: &str, absent| printable(row[field].as_str().unwrap_or(absent));
        let offset = row["offset"].as_str().map_or("(a guess)".into(), |at| format!("offset {at}"));
        writeln!(out, "{}-{} {offset}  {}", text("start", ""), text("end", ""), text("path", ""))?;
        writeln!(out, "    build id  {}", text("build_id", "none"))?;
        writeln!(out, "    file      {}", text("file", "not found"))?;
    }
    Ok(())
}

/// Writes mappings as arguments for libipt's ptxed. Images that are only in an archive or the log
/// are written to the folder `unpack`.
fn write_ptxed(
    recording: &Recording,
    mappings: &[MappedCode],
    unpack: Option<&Path>,
    out: &mut Output<'_>,
) -> Result<(), Error> {
    for mapping in mappings {
        let image = &recording.image(mapping.image).image;
        let path = lossy(&image.identity().path);
        let (Some(bytes), Some(offset), Some(place)) =
            (image.bytes(), mapping.file_offset, image.place())
        else {
            out.messages
                .warn(&format!("{path} was not found, and is left out; give --sysroot DIR"));
            continue;
        };
        let end = offset
            .0
            .saturating_add(mapping.addresses.end - mapping.addresses.start)
            .min(bytes.len() as u64);
        // ptxed splits at colons, and `$(...)` at blanks, whatever the quotes.
        let is_usable = Path::new(&place).is_file() && is_plain(&place);
        let file = match unpack {
            _ if end <= offset.0 => {
                out.messages.warn(&format!("{path}: {place} does not hold its code, so it is left out; `archive --all` packs that"));
                continue;
            }
            _ if is_usable => place,
            Some(folder) => unpacked(image, bytes, folder)?,
            None => {
                out.messages.warn(&format!(
                    "{path} is in {place}, and is left out; --unpack DIR makes it a file"
                ));
                continue;
            }
        };
        let file = quoted(&file)?;
        writeln!(out, "--raw {file}:{:#x}-{end:#x}:{:#x}", offset.0, mapping.addresses.start)?;
    }
    Ok(())
}

fn is_plain(path: &str) -> bool {
    path.chars().all(|c| c.is_alphanumeric() || "/._+-@".contains(c))
}

/// `path` as one word for a shell.
fn quoted(path: &str) -> Result<Cow<'_, str>, Error> {
    if is_plain(path) {
        return Ok(path.into());
    }
    shlex::try_quote(path).map_err(|error| io::Error::other(error).into())
}

fn unpacked(image: &Image, bytes: &[u8], folder: &Path) -> Result<String, Error> {
    let name = lossy(image.identity().base_name())
        .replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "_");
    let path = folder.join(format!("{:08x}-{name:.100}", crc32fast::hash(bytes)));
    // An ELF file is never replaced, and an earlier run's copy need not be.
    if !path.is_file() || !std::fs::read(&path).is_ok_and(|found| found == bytes) {
        let explain = |source| pmc_output::Error::Write { path: path.clone(), source };
        std::fs::create_dir_all(folder).map_err(explain)?;
        let mut file = OutputFile::create(&path, privacy::is_kernel(image))?;
        file.write_all(bytes).map_err(explain)?;
        file.commit()?;
    }
    Ok(path.display().to_string())
}
