//! `archive`: packs a log with the files that its samples need.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use pmc_image::{ArchiveWriter, Search};
use pmc_output::text::lossy;
use pmc_output::{Kind, advice};
use pmc_profile::{Detail, Options, Profile, Query, Recording};

use crate::error::Error;
use crate::inputs::{open_all, require_log};
use crate::options::Files;
use crate::output::{Messages, Output};
use crate::view::{Product, Spec, View};

/// One file with a log and all that its samples need; every view reads it
#[derive(Debug, Args)]
#[command(mut_arg("output", |output| output.required(true)))]
pub struct Archive {
    /// A log or perf.data, plain or compressed; `-` is standard input
    log: PathBuf,
    /// Add the sampled source files that every user may read, or that lie in a folder given
    #[arg(long)]
    sources: bool,
    /// Add every image that was mapped, sampled or not, as `trace` needs
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    files: Files,
}

impl View for Archive {
    fn spec() -> Spec {
        Spec::new("archive", "out.pmclog -o out.tar.gz")
    }

    fn inputs(&self) -> Vec<&Path> {
        vec![&self.log]
    }

    fn product(&self) -> Product {
        Product::binary(Kind::Archive, &["tar.gz", "gz", "tgz"])
    }

    fn run(&self, out: &mut Output<'_>) -> Result<(), Error> {
        let messages = out.messages;
        let options = Options { with_records: true, ..self.files.options(messages) };
        let sources = open_all(&self.log, &options, messages)?;
        let logs = sources.iter().map(require_log).collect::<Result<Vec<_>, _>>()?;
        // Resolving every sample down to its source line finds every file that any view needs.
        let query = Query { detail: Detail::Line, no_demangle: true, ..Query::default() };
        let profiles = logs.iter().map(|log| log.profile(&query)).collect::<Result<Vec<_>, _>>()?;
        let missing: Vec<_> = profiles.iter().flat_map(advice::missing_images).collect();
        warn_of_missing(&missing, "not found, and so left out", messages);

        let file = logs[0].log().through(logs[logs.len() - 1].log());
        let mut writer = ArchiveWriter::new(&mut *out, file.reader(), file.size())?;
        let images = self.add_images(&logs, &profiles, &mut writer, messages)?;
        add_event_names(&logs, &mut writer);
        let mut packed = format!("packed the log with {images} image or debug file(s)");
        if self.sources {
            let mut paths = BTreeMap::new();
            for (log, profile) in logs.iter().zip(&profiles) {
                paths.extend(profile.files().iter().map(|path| (&**path, log.search())));
            }
            packed += &format!(" and {} source(s)", add_sources(paths, &mut writer, messages)?);
        }
        writer.finish()?;
        messages.note(&packed);
        Ok(())
    }
}

type Writer<'a, 'b> = ArchiveWriter<&'a mut Output<'b>>;

impl Archive {
    /// Returns the number of files.
    fn add_images(
        &self,
        logs: &[&Recording],
        profiles: &[Profile],
        writer: &mut Writer<'_, '_>,
        messages: &Messages<'_>,
    ) -> Result<usize, Error> {
        let used = profiles.iter().flat_map(|profile| profile.images().iter());
        let touched: BTreeSet<_> =
            used.filter_map(|used| used.files.as_ref().map(Arc::as_ptr)).collect();
        let is_touched = |image| touched.contains(&Arc::as_ptr(image));
        let mut entries: Vec<_> = logs.iter().flat_map(|log| log.images()).collect();
        // Of two entries for one image the later counts, and that must be the whole file.
        entries.sort_by_key(|entry| is_touched(&entry.image));
        let (mut count, mut names_only) = (0, Vec::new());
        for entry in entries {
            if is_touched(&entry.image) || self.all && entry.image.bytes().is_some() {
                count += writer.add_image(&entry.image)?;
                if advice::has_names_only(&entry.image) {
                    names_only.push(lossy(&entry.image.identity().path));
                }
            } else if entry.logged_id.is_none() {
                // A stock log does not say how far this reached, nor which run-time linker it used.
                writer.add_headers(&entry.image)?;
            }
        }
        let names_only: Vec<_> = names_only.iter().map(String::as_str).collect();
        let lead = "not found, so with names from the log but no lines or code";
        warn_of_missing(&names_only, lead, messages);
        Ok(count)
    }
}

/// Only this machine may be able to name the events of a stock log.
fn add_event_names(logs: &[&Recording], writer: &mut Writer<'_, '_>) {
    let mut names = BTreeMap::<_, BTreeSet<_>>::new();
    for log in logs.iter().filter(|log| log.facts().capture.is_none()) {
        for event in log.events() {
            // The second counter of an event is NAME#2.
            let name = event.name.split('#').next().filter(|_| event.is_named);
            names.entry(event.code).or_default().insert(name);
        }
    }
    // In joined logs of different machines, a number may stand for several events.
    for (code, names) in names {
        if let (Some(code), [Some(name)]) = (code, &Vec::from_iter(names)[..]) {
            writer.add_event(code.0, name);
        }
    }
}

fn warn_of_missing(paths: &[&str], lead: &str, messages: &Messages<'_>) {
    if let Some(first) = paths.first() {
        messages.add_defect(format!("{first} is missing"));
        messages.warn(&format!("{lead}: {}", paths.join(", ")));
    }
}

/// Returns the number of files.
fn add_sources(
    paths: BTreeMap<&str, &Search>,
    writer: &mut Writer<'_, '_>,
    messages: &Messages<'_>,
) -> Result<usize, Error> {
    let (mut count, mut missing) = (0, Vec::new());
    for (path, search) in paths {
        if let Some(content) = search.shareable_source_file(path) {
            writer.add_source(path, content.as_ref())?;
            messages.note(&format!("packed the source file {path}"));
            count += 1;
        } else if search.source_file(path).is_some() {
            let folder = path.rsplit_once('/').map_or(".", |(folder, _)| folder);
            messages.warn(&format!(
                "left out {path}: not every user may read it; --source-map {folder}={folder} packs it"
            ));
        } else {
            missing.push(path);
        }
    }
    if let Some(first) = missing.first() {
        messages.warn(&format!(
            "{} source file(s) not found, such as {first}; --source-map FROM=TO says where they are",
            missing.len()
        ));
    }
    Ok(count)
}
