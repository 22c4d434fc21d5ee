//! A process's executable mappings, with the files that hold their bytes.

use std::borrow::Cow;
use std::io::{self, Write};
use std::path::Path;

use pmc_image::{Image, Role};
use pmc_profile::{MappedCode, Recording};
use serde_json::json;

use crate::text::lossy;
use crate::{Error, Format, OutputFile, Style, printable, privacy, table};

/// The process `pid`, or without one the log's only process.
pub fn choose_process(recording: &Recording, pid: Option<i32>) -> Result<i32, Error> {
    let mut processes = recording.processes();
    processes.retain(|process| process.0 != pmclog_format::KERNEL_PID || pid.is_some());
    match (pid, &processes[..]) {
        (None, [(only, _)]) => Ok(*only),
        (Some(pid), all) if all.iter().any(|process| process.0 == pid) => Ok(pid),
        (_, all) => {
            let names: Vec<_> =
                all.iter().take(40).map(|(pid, name)| format!("{pid} ({name})")).collect();
            let fault = pid.map_or("choose a process with --pid".into(), |pid| {
                format!("process {pid} has no mappings")
            });
            Err(Error::Lacking(format!(
                "{}: {fault}; there is: {}",
                recording.log().name(),
                names.join(", ")
            )))
        }
    }
}

/// The mappings of `pid` so many seconds into the log, or else its last, each to the end of its page.
pub fn of_process(recording: &Recording, pid: i32, seconds: Option<f64>) -> Vec<MappedCode> {
    let facts = recording.facts();
    let stamp = seconds.map(|seconds| {
        facts.first_stamp.saturating_add((seconds * facts.stamps_per_second as f64) as u64)
    });
    let (mut mappings, _) = recording.mappings(pid, stamp.unwrap_or(u64::MAX));
    let mut limit = u64::MAX;
    for mapping in mappings.iter_mut().rev().filter(|_| pid != pmclog_format::KERNEL_PID) {
        let end = mapping.addresses.end.checked_next_multiple_of(facts.page_size.bytes());
        mapping.addresses.end =
            end.unwrap_or(u64::MAX).min(std::mem::replace(&mut limit, mapping.addresses.start));
    }
    mappings
}

/// Whether any of the mappings lies in the kernel.
pub fn are_of_kernel(recording: &Recording, mappings: &[MappedCode]) -> bool {
    mappings.iter().any(|mapping| privacy::is_kernel(recording.image(mapping.image)))
}

/// Writes a table of mappings.
pub fn write(
    recording: &Recording,
    mappings: &[MappedCode],
    style: &Style,
    out: &mut dyn Write,
) -> Result<(), Error> {
    let rows = mappings.iter().map(|mapping| {
        let image = &recording.image(mapping.image).image;
        json!({
            "start": format!("{:#x}", mapping.addresses.start), "end": format!("{:#x}", mapping.addresses.end),
            "offset": mapping.file_offset.map(|offset| format!("{:#x}", offset.0)),
            "build_id": image.build_id().map(hex::encode), "path": lossy(&image.identity().path), "file": image.place(),
        })
    });
    let fields = ["start", "end", "offset", "build_id", "path", "file"];
    if style.format != Format::Text {
        return Ok(table::write_data((json!({}), "rows"), &fields, rows, style.format, out)?);
    }
    for row in rows {
        let [start, end, offset, build_id, path, file] =
            fields.map(|field| row[field].as_str().map(printable));
        let (end, offset) = (
            end.unwrap_or_default(),
            offset.map_or("(a guess)".into(), |offset| format!("offset {offset}")),
        );
        writeln!(
            out,
            "{}-{end} {offset}  {}",
            start.unwrap_or_default(),
            path.unwrap_or_default()
        )?;
        writeln!(
            out,
            "    build id  {}\n    file      {}",
            build_id.unwrap_or("none".into()),
            file.unwrap_or("not found".into())
        )?;
    }
    Ok(())
}

/// Writes mappings as arguments for libipt's ptxed. Images that are only in an archive or the log
/// are written to the folder `unpack`. Returns warnings about those that were left out.
pub fn write_ptxed(
    recording: &Recording,
    mappings: &[MappedCode],
    unpack: Option<&Path>,
    out: &mut dyn Write,
) -> Result<Vec<String>, Error> {
    let mut warnings = Vec::new();
    for mapping in mappings {
        let image = &recording.image(mapping.image).image;
        let path = lossy(&image.identity().path);
        let (Some(bytes), Some(offset), Some(place)) =
            (image.bytes(), mapping.file_offset, image.place())
        else {
            warnings.push(format!("{path} was not found, and is left out; give --sysroot DIR"));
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
                warnings.push(format!("{path}: {place} does not hold its code, so it is left out; `archive --all` packs that"));
                continue;
            }
            _ if is_usable => place,
            Some(folder) => unpacked(image, bytes, folder)?,
            None => {
                warnings.push(format!(
                    "{path} is in {place}, and is left out; --unpack DIR makes it a file"
                ));
                continue;
            }
        };
        let file = quoted(&file)?;
        writeln!(out, "--raw {file}:{:#x}-{end:#x}:{:#x}", offset.0, mapping.addresses.start)?;
    }
    Ok(warnings)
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
        let mut file = OutputFile::create(&path, image.identity().role == Role::Kernel)?;
        file.write_all(bytes).map_err(explain)?;
        file.commit()?;
    }
    Ok(path.display().to_string())
}
