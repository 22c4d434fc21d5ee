//! Names the events of stock logs, which have only positions in a table of libpmc's.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use pmc_image::Archive;
use pmclog_format::{Allocate, EventCode, PmcFlags};
use regex::Regex;
use serde_json::Value;

use super::options::Options;

const TABLES_IN_ROOT: &str = "usr/src/lib/libpmc/pmu-events";
const ARCHITECTURES: [&str; 3] = ["x86", "arm64", "powerpc"];
/// Ten times the largest of FreeBSD's.
const MAX_FILE_SIZE: u64 = 32 << 20;
/// The processors for which FreeBSD 14.0 has the first table and later releases the second. A
/// stock log does not name its release.
const CHANGED: (&str, [&str; 2]) =
    ("AuthenticAMD-25-[136-9A-F][[:xdigit:]]", ["amdzen3", "amdzen4"]);

/// What a number stands for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Meaning {
    Unknown,
    Name(String),
    /// It depends on the release.
    OneOf(Vec<String>),
}

#[derive(Debug, Default)]
pub struct EventNames {
    given: Vec<(EventCode, String)>,
    given_tables: Option<PathBuf>,
    archive: Option<Arc<Archive>>,
    /// Empty if the log may be this machine's own.
    sysroots: Vec<PathBuf>,
    /// The names in each table that has been read, or `None` for one that cannot be.
    tables: HashMap<PathBuf, Option<Vec<Option<String>>>>,
    known: HashMap<EventCode, Meaning>,
}

impl EventNames {
    pub fn new(options: &Options) -> Self {
        Self {
            given: options.event_names.clone(),
            given_tables: options.event_tables.clone(),
            archive: options.search.archive.clone(),
            sysroots: options.search.sysroots.clone(),
            ..Self::default()
        }
    }

    pub fn of(&mut self, counter: &Allocate<'_>, cpu_id: &str) -> Meaning {
        let code = counter.event;
        let given = self.given.iter().find(|given| given.0 == code).map(|given| given.1.clone());
        let stored = || Some(self.archive.as_ref()?.event_name(code.0)?.into());
        if let Some(name) = given.or_else(stored).or_else(|| code.fixed_name(counter.flags)) {
            return Meaning::Name(name);
        }
        // Major 9 lacks this flag, and FreeBSD 12 joined its tables in no fixed order.
        if !counter.flags.contains(PmcFlags::TABLE_EVENT) {
            return Meaning::Unknown;
        }
        if !self.known.contains_key(&code) {
            let meaning = self.look_up(code.0, cpu_id);
            self.known.insert(code, meaning);
        }
        self.known[&code].clone()
    }

    fn look_up(&mut self, index: u32, cpu_id: &str) -> Meaning {
        let mut roots = self.sysroots.clone();
        if self.given_tables.is_none() && roots.is_empty() && self.archive.is_none() {
            #[cfg(target_os = "freebsd")]
            if let Some(name) = kmod_shim::freebsd::Native::event_name(cpu_id, index) {
                return Meaning::Name(name);
            }
            roots.push("/".into());
        }
        let in_roots = roots.iter().map(|root| root.join(TABLES_IN_ROOT));
        let mut folders = self.given_tables.clone().into_iter().chain(in_roots);
        let Some(table) = folders.find_map(|folder| find_table(&folder, cpu_id)) else {
            return Meaning::Unknown;
        };
        let tables = match CHANGED {
            (processors, names) if matches(processors, cpu_id) => {
                names.map(|name| table.with_file_name(name)).into()
            }
            _ => vec![table],
        };
        let name_in = |table: PathBuf| {
            let names = self.tables.entry(table).or_insert_with_key(|table| read_table(table));
            Some(names.as_ref()?.get(index as usize).cloned().flatten())
        };
        let answers: Vec<_> = tables.into_iter().map(name_in).collect();
        let lacks_table = answers.contains(&None);
        let mut names: Vec<_> = answers.into_iter().flatten().flatten().collect();
        names.dedup();
        match &names[..] {
            [] => Meaning::Unknown,
            [name] if !lacks_table => Meaning::Name(name.clone()),
            _ => Meaning::OneOf(names),
        }
    }
}

/// Whether `folder` is FreeBSD's `lib/libpmc/pmu-events`.
pub fn has_event_tables(folder: &Path) -> bool {
    ARCHITECTURES.iter().any(|name| folder.join("arch").join(name).join("mapfile.csv").is_file())
}

fn find_table(folder: &Path, cpu_id: &str) -> Option<PathBuf> {
    ARCHITECTURES.iter().find_map(|name| {
        let folder = folder.join("arch").join(name);
        let rows = read(&folder.join("mapfile.csv"))?;
        rows.lines().skip(1).filter(|row| !row.starts_with('#')).find_map(|row| {
            let [processors, _, table, ..] = row.split(',').collect::<Vec<_>>()[..] else {
                return None;
            };
            matches(processors, cpu_id).then(|| folder.join(table))
        })
    })
}

fn matches(processors: &str, cpu_id: &str) -> bool {
    Regex::new(&format!("^(?:{processors})(?:-|$)")).is_ok_and(|regex| regex.is_match(cpu_id))
}

/// The entries of a folder's files in order. Metrics have no name, but take a place.
fn read_table(folder: &Path) -> Option<Vec<Option<String>>> {
    let files = folder.read_dir().ok()?.map(|entry| Some(entry.ok()?.path()));
    let mut files = files.collect::<Option<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|suffix| suffix == "json"));
    files.sort();
    let mut names = Vec::new();
    for file in files {
        let entries: Vec<Value> = serde_json::from_str(&read(&file)?).ok()?;
        names.extend(entries.iter().map(|entry| {
            let name = entry.get("EventName").or(entry.get("ArchStdEvent"))?;
            Some(name.as_str()?.to_ascii_lowercase())
        }));
    }
    Some(names)
}

fn read(path: &Path) -> Option<String> {
    let file = path.is_file().then(|| File::open(path))?.ok()?.take(MAX_FILE_SIZE);
    let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new();
    std::io::read_to_string(decoder.strip_bom(true).build(file)).ok()
}
