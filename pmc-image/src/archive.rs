//! A log with its files in one gzip-compressed tar file. `docs/log-format.md` gives the layout.
//!
//! Entries are never unpacked under their names: a reader only notes where each lies.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, Read, Write};
use std::ops::Range;

use bytes::Bytes;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::{ElfFile, Identity, Image, Role, mapped};

const VERSION: u64 = 1;
const MANIFEST: &str = "manifest.json";
const LOG: &str = "log.pmclog";
const MAX_ENTRIES: usize = 1 << 20;
const MAX_MANIFEST_SIZE: usize = 64 << 20;
/// Enough of a file for its program headers, interpreter and build id.
const HEADERS_SIZE: usize = 4096;

/// An archive, open for reading.
#[derive(Debug)]
pub struct Archive {
    log: Range<u64>,
    parts: HashMap<(String, String), Bytes>,
    sources: HashMap<String, Bytes>,
    event_names: HashMap<u64, String>,
}

/// Tells apart the images of one log.
fn key(identity: &Identity) -> String {
    let build = match (identity.role, identity.checksum) {
        (Role::Anonymous(pid), _) => format!("pid-{pid}"),
        (_, Some(checksum)) => format!("{checksum:08x}"),
        _ => hex::encode(&identity.build_id),
    };
    format!("{}#{build}", identity.path.escape_ascii())
}

fn damaged(fault: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, fault.to_string())
}

impl Archive {
    /// Whether `prefix`, the first 512 bytes of an uncompressed file, begins a tar file.
    pub fn is_tar(prefix: &[u8]) -> bool {
        prefix.get(257..262) == Some(b"ustar")
    }

    /// Whether that prefix begins one of our archives, and not just any tar file.
    pub fn starts_with_log(prefix: &[u8]) -> bool {
        Self::is_tar(prefix) && prefix.starts_with(format!("{LOG}\0").as_bytes())
    }

    /// Indexes an uncompressed archive.
    pub fn open(file: &File) -> io::Result<Self> {
        let bytes = mapped::map(file)?;
        let mut entries = HashMap::new();
        for entry in tar::Archive::new(io::Cursor::new(&bytes[..])).entries_with_seek()? {
            let entry = entry?;
            let start = entry.raw_file_position();
            let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            let end = start.checked_add(entry.size()).filter(|&end| end <= bytes.len() as u64);
            let end = end.ok_or_else(|| damaged(format!("the archive ends inside {name}")))?;
            if entries.len() == MAX_ENTRIES {
                return Err(damaged(format!("the archive has over {MAX_ENTRIES} entries")));
            }
            if entry.header().entry_type().is_file() {
                entries.insert(name.trim_start_matches("./").to_owned(), start..end);
            }
        }
        let range = |name: &str| {
            entries.get(name).cloned().ok_or_else(|| damaged(format!("the archive lacks {name}")))
        };
        let content =
            |name: &str| range(name).map(|r| bytes.slice(r.start as usize..r.end as usize));

        let manifest = content(MANIFEST)?;
        let manifest: Value =
            serde_json::from_slice(&manifest[..manifest.len().min(MAX_MANIFEST_SIZE)])
                .map_err(|error| damaged(format!("{MANIFEST}: {error}")))?;
        if manifest["version"] != VERSION {
            let version = &manifest["version"];
            return Err(damaged(format!("archive version {version} needs a later pmc-view")));
        }
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let list = |name: &str| manifest[name].as_array().into_iter().flatten();
        let parts = list("files").map(|file| {
            Ok(((text(&file["image"]), text(&file["part"])), content(&text(&file["entry"]))?))
        });
        let sources =
            list("sources").map(|file| Ok((text(&file["path"]), content(&text(&file["entry"]))?)));
        Ok(Self {
            log: range(LOG)?,
            parts: parts.collect::<io::Result<_>>()?,
            sources: sources.collect::<io::Result<_>>()?,
            event_names: list("events")
                .filter_map(|event| {
                    Some((event["number"].as_u64()?, event["name"].as_str()?.into()))
                })
                .collect(),
        })
    }

    /// Where the log lies in the file that was opened.
    pub fn log_range(&self) -> Range<u64> {
        self.log.clone()
    }

    /// The name of the event of which the log has only this number.
    pub fn event_name(&self, number: u32) -> Option<&str> {
        self.event_names.get(&number.into()).map(String::as_str)
    }

    pub(crate) fn part(&self, identity: &Identity, part: &str) -> Option<Bytes> {
        self.parts.get(&(key(identity), part.into())).cloned()
    }

    pub(crate) fn perf_map_pids(&self) -> impl Iterator<Item = i32> {
        self.parts.keys().filter_map(|(image, _)| image.rsplit_once("#pid-")?.1.parse().ok())
    }

    pub(crate) fn source(&self, path: &str) -> Option<Bytes> {
        self.sources.get(path).cloned()
    }
}

/// Writes an [`Archive`]. The same log and files give the same bytes.
pub struct ArchiveWriter<W: Write> {
    tar: tar::Builder<GzEncoder<W>>,
    written: BTreeSet<String>,
    files: Vec<Value>,
    sources: Vec<Value>,
    events: Vec<Value>,
}

impl<W: Write> ArchiveWriter<W> {
    /// Starts an archive with the `length` bytes of `log`.
    pub fn new(sink: W, log: impl Read, length: u64) -> io::Result<Self> {
        let tar = tar::Builder::new(GzEncoder::new(sink, flate2::Compression::new(3)));
        let (written, files, sources, events) = Default::default();
        let mut writer = Self { tar, written, files, sources, events };
        writer.append(LOG, log, length)?;
        Ok(writer)
    }

    /// Adds every file that has been found for `image` so far, and returns how many.
    pub fn add_image(&mut self, image: &Image) -> io::Result<usize> {
        let mut used = image.files.finder.trail().used.clone();
        used.sort_by(|a, b| a.0.cmp(&b.0));
        for (part, bytes) in &used {
            let elf = ElfFile::parse(bytes.clone()).ok();
            let build = match elf.as_ref().and_then(ElfFile::build_id) {
                Some(id) => hex::encode(id),
                None => "no-build-id".into(),
            };
            let name = plain_name(&String::from_utf8_lossy(image.identity().base_name()));
            // A stripped and an unstripped copy share their build id, but not their checksum.
            let entry = format!("files/{build}/{:08x}/{name}.{part}", crc32fast::hash(bytes));
            self.add_part(image, part, entry, bytes)?;
        }
        Ok(used.len())
    }

    /// Adds only the start of `image`'s file: enough to tell where it and its interpreter lay.
    pub fn add_headers(&mut self, image: &Image) -> io::Result<()> {
        let Some(file) = image.file().filter(|file| !file.is_relocatable()) else { return Ok(()) };
        let headers = &file.bytes[..file.bytes.len().min(HEADERS_SIZE)];
        self.add_part(image, "image", format!("headers/{}", self.files.len()), headers)
    }

    /// Adds the source file that DWARF calls `path`.
    pub fn add_source(&mut self, path: &str, content: &[u8]) -> io::Result<()> {
        let name = plain_name(path.rsplit('/').next().unwrap_or(path));
        let entry = format!("sources/{}/{name}", self.sources.len());
        self.append(&entry, content, content.len() as u64)?;
        self.sources.push(json!({"path": path, "entry": entry}));
        Ok(())
    }

    /// Adds the name of the event of which the log has only this number.
    pub fn add_event(&mut self, number: u32, name: &str) {
        self.events.push(json!({"number": number, "name": name}));
    }

    /// Ends the archive and gives the sink back.
    pub fn finish(mut self) -> io::Result<W> {
        let manifest = json!({
            "version": VERSION, "files": self.files, "sources": self.sources, "events": self.events,
        });
        let manifest = format!("{manifest:#}\n");
        self.append(MANIFEST, manifest.as_bytes(), manifest.len() as u64)?;
        self.tar.into_inner()?.finish()
    }

    fn add_part(
        &mut self,
        image: &Image,
        part: &str,
        entry: String,
        bytes: &[u8],
    ) -> io::Result<()> {
        self.files.push(json!({"image": key(image.identity()), "part": part, "entry": entry}));
        self.append(&entry, bytes, bytes.len() as u64)
    }

    fn append(&mut self, name: &str, content: impl Read, length: u64) -> io::Result<()> {
        if !self.written.insert(name.into()) {
            return Ok(());
        }
        let mut header = tar::Header::new_gnu();
        header.set_size(length);
        header.set_mode(0o600);
        header.set_mtime(0);
        self.tar.append_data(&mut header, name, content.take(length))
    }
}

/// A name that is safe for any tar to unpack.
fn plain_name(name: &str) -> String {
    let keep = |c: char| if c.is_ascii_alphanumeric() || "+-._".contains(c) { c } else { '_' };
    let name: String = name.trim_start_matches('.').chars().take(100).map(keep).collect();
    if name.is_empty() { "_".into() } else { name }
}
