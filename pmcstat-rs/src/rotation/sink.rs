//! Takes the log as one stream, and writes it as segments.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use pmclog_format::extension::{Assembler, Extension, Loss, LossCause, SampleNote};
use pmclog_format::{Body, Format, RawRecord, Records};

use super::folder::{Folder, SegmentFile};
use super::ledger::Ledger;
use super::segment::Segment;
use super::{Boundary, Keep};
use crate::failure::{Result, say};
use crate::log::Sink;

/// How often a new segment is tried while none can be written.
const RETRY_INTERVAL: Duration = Duration::from_secs(2);

/// What each segment repeats at its start.
enum Head {
    Record(Vec<u8>),
    Extension(Extension),
}

pub struct Segments {
    format: Format,
    folder: Folder,
    /// Asks for a new segment.
    wants_new: Arc<AtomicBool>,
    assembler: Assembler,
    ledger: Ledger,
    /// The log's first record.
    first: Vec<u8>,
    heads: Vec<Head>,
    note: SampleNote,
    segment: Segment,
    /// When the segment began, until its file is made.
    unborn: Option<Duration>,
    file: Option<SegmentFile>,
    /// When writing last failed or was tried again, unless it works.
    failed: Option<Instant>,
    /// The samples that are not known to have reached a file.
    unsaved: u64,
}

impl Segments {
    pub fn open(
        path: &Path,
        keep: Keep,
        format: Format,
        wants_new: Arc<AtomicBool>,
    ) -> Result<Self> {
        let (assembler, ledger, first, heads, note) = Default::default();
        let (folder, segment) = (Folder::open(path, keep)?, Segment::new(format, 0));
        let (unborn, file, failed, unsaved) = Default::default();
        Ok(Self {
            format,
            folder,
            wants_new,
            assembler,
            ledger,
            first,
            heads,
            note,
            segment,
            unborn,
            file,
            failed,
            unsaved,
        })
    }

    fn push(&mut self, raw: &RawRecord<'_>) {
        if let Some(chain) = raw.call_chain() {
            self.unsaved += 1;
            return self.segment.sample(raw, &chain, std::mem::take(&mut self.note), &self.ledger);
        }
        if raw.is_extension() {
            return self
                .assembler
                .push(raw)
                .into_iter()
                .flatten()
                .for_each(|own| self.push_extension(own));
        }
        let Ok(record) = raw.decode() else { return };
        match record.body {
            Body::Initialize(start) => {
                self.first = raw.bytes().into();
                let now = super::schedule::unix_time();
                let time = if start.seconds == 0 {
                    now
                } else {
                    Duration::from_secs(start.seconds) + Duration::from_nanos(start.nanoseconds)
                };
                self.begin(Boundary { stamp: raw.time(), time });
            }
            Body::Allocate(_) => {
                self.segment.copy(raw.bytes());
                self.heads.push(Head::Record(raw.bytes().into()));
            }
            Body::CloseLog => self.segment.close(raw.time()),
            body => {
                if let Body::MapOut(unmap) = &body {
                    self.segment.unmap(unmap.pid, unmap.start..unmap.end);
                }
                if !self.ledger.apply(&body) {
                    self.segment.bytes.extend_from_slice(raw.bytes());
                }
            }
        }
    }

    fn push_extension(&mut self, extension: Extension) {
        let (ledger, segment) = (&mut self.ledger, &mut self.segment);
        let mut add_to_image = |id, fact: Extension| {
            if segment.has_image(id) {
                segment.extension(&fact);
            }
            ledger.images.entry(id).or_default().push(fact);
        };
        match extension {
            Extension::Image(ref info) => add_to_image(info.id, extension),
            Extension::ImageBytes(ref file) => add_to_image(file.image, extension),
            Extension::Mapping(mapping) => {
                let (pid, is_unbounded) = (mapping.pid, mapping.length == 0);
                segment.unmap(pid, ledger.map(mapping));
                if is_unbounded {
                    segment.tell_of_unbounded(pid, ledger);
                }
            }
            Extension::Labels(ref set) => ledger.add_label_set(set.id, extension),
            Extension::SampleNote(note) => self.note = note,
            Extension::Symbols(ref symbols) if !segment.tell_of_image(symbols.image, ledger) => {}
            Extension::Frames(ref frames) if !segment.tell_of_image(frames.image, ledger) => {}
            // It is of the whole recording.
            Extension::CpuTime(_) => {}
            Extension::Capture(_) | Extension::Event(_) => {
                segment.extension(&extension);
                self.heads.push(Head::Extension(extension));
            }
            _ => segment.extension(&extension),
        }
    }

    fn begin(&mut self, Boundary { stamp, time }: Boundary) {
        (self.segment, self.unborn) = (Segment::new(self.format, stamp), Some(time));
        let first = self.format.frame(&self.first, 0).ok().and_then(|raw| raw.decode().ok());
        if let Some(Body::Initialize(mut start)) = first.map(|record| record.body) {
            (start.seconds, start.nanoseconds) = (time.as_secs(), time.subsec_nanos().into());
            self.segment.record(Body::Initialize(start));
        }
        for head in &self.heads {
            match head {
                Head::Record(bytes) => self.segment.copy(bytes),
                Head::Extension(extension) => self.segment.extension(extension),
            }
        }
        if self.unsaved > 0 {
            let mut loss = Loss::default();
            (loss.cause, loss.count) = (LossCause::Unwritten, self.unsaved);
            self.segment.extension(&Extension::Loss(loss));
        }
        self.ledger.sweep();
    }

    /// Writes what the segment has. A failure ends its file, but not the recording.
    fn save(&mut self, is_whole: bool) {
        match self.try_to_save(is_whole) {
            Ok(true) => self.unsaved = 0,
            Ok(false) => {}
            Err(error) => {
                self.file = None;
                if self.failed.replace(Instant::now()).is_none() {
                    let folder = self.folder.path.display();
                    say(&format!(
                        "WARNING: cannot write in {folder}: {error}; samples are lost until that is mended"
                    ));
                }
            }
        }
    }

    /// Returns whether all samples so far are in a file.
    fn try_to_save(&mut self, is_whole: bool) -> io::Result<bool> {
        let mut bytes = std::mem::take(&mut self.segment.bytes);
        if let Some(start) = self.unborn.take() {
            if let Err(error) = self.folder.prune(start) {
                say(&format!(
                    "WARNING: cannot remove a segment from {}: {error}",
                    self.folder.path.display()
                ));
            }
            self.file = Some(self.folder.create(start, &std::mem::take(&mut bytes))?);
            if self.failed.take().is_some() {
                say(&format!("writing in {} again", self.folder.path.display()));
            }
        }
        match &mut self.file {
            Some(file) if !is_whole => file.write(&bytes),
            file => file.take().map_or(Ok(false), |file| file.finish(&bytes).map(|()| true)),
        }
    }
}

impl Sink for Segments {
    fn take(&mut self, records: &[u8]) -> io::Result<()> {
        Records::new(self.format, records, 0).flatten().for_each(|raw| self.push(&raw));
        Ok(())
    }

    fn end_batch(&mut self, retired_images: &[u32], boundary: Option<Boundary>) {
        retired_images.iter().for_each(|id| drop(self.ledger.images.remove(id)));
        if let Some(boundary) = boundary {
            self.segment.close(boundary.stamp);
            self.save(true);
            self.begin(boundary);
        }
        self.save(false);
        if let Some(since) = self.failed.as_mut().filter(|since| since.elapsed() >= RETRY_INTERVAL)
        {
            *since = Instant::now();
            self.wants_new.store(true, Ordering::Relaxed);
        }
    }

    fn close(&mut self) -> io::Result<()> {
        match self.try_to_save(true)? {
            true => Ok(()),
            false => Err(io::Error::other(format!("its last {} samples are lost", self.unsaved))),
        }
    }
}
