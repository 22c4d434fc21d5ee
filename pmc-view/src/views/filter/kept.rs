//! Decides what a filtered log needs: the processes of its samples, and their images.

use foldhash::{HashMap, HashSet};
use pmc_profile::{Moment, PageSizeSource, Piece, Recording};
use pmclog_format::extension::{ImageInfo, ImageKind};
use pmclog_format::{Body, Format, KERNEL_PID};

use super::inherit::inherited;
use super::lives::{Change, Life, Lives, decode};
use crate::error::Error;
use crate::inputs::Chosen;

/// Mappings that all start on such a boundary may come from a machine with larger pages.
const LARGE_PAGE: u64 = 16 << 10;

pub struct Kept<'a> {
    pub lives: Lives,
    /// The pids that some kept life has had.
    pub pids: HashSet<i32>,
    /// The threads that have a kept sample.
    pub tids: HashSet<u32>,
    /// The ids of the declared images that stay.
    pub images: HashSet<u32>,
    /// By offset, the parts that stay of the waits that are cut.
    pub cut_waits: HashMap<u64, Vec<Piece>>,
    /// What MAP_IN records must now state, as the dropped ones were the evidence for the page size.
    pub page_shift: Option<u8>,
    /// The paths of the images in which a kept stack lies.
    sampled: HashSet<&'a [u8]>,
    format: Format,
}

impl<'a> Kept<'a> {
    pub fn find(chosen: Chosen<'a>) -> Result<Self, Error> {
        let recording = chosen.log;
        let mut kept = Self {
            lives: Lives::read(recording)?,
            pids: HashSet::default(),
            tids: HashSet::default(),
            images: HashSet::default(),
            cut_waits: HashMap::default(),
            page_shift: None,
            sampled: HashSet::default(),
            format: recording.facts().format,
        };
        kept.follow_samples(chosen)?;
        kept.follow_mappings(recording);
        Ok(kept)
    }

    /// What a kept life must be given in place of its parent's records.
    pub fn inheritance(&self, life: &Life) -> Vec<&Change> {
        if self.lives.has_kept_parent(life) {
            return Vec::new();
        }
        inherited(&self.lives, life, &self.sampled, self.format)
    }

    fn follow_samples(&mut self, chosen: Chosen<'a>) -> Result<(), Error> {
        let recording = chosen.log;
        let mut images = HashSet::default();
        recording.stream().for_each_chunk(|chunk| {
            chunk.for_each_sample(|sample| {
                if !chosen.takes(sample) {
                    return;
                }
                let record = sample.raw;
                self.tids.insert(record.tid);
                self.cut_waits.extend(chosen.pieces_of(sample).map(|own| (record.offset, own)));
                images.extend(sample.addresses().filter_map(|address| address.code.image()));
                let moment = Moment::new(self.format, record.stamp, record.offset);
                let Some(life) = self.lives.find(record.pid, moment) else { return };
                let life = &mut self.lives.all[life];
                // Only in major 3 can user code be sampled after its exit. Else the pid was reused.
                if self.format.is_old() || !record.is_user_mode() || !life.has_exited_by(moment) {
                    life.is_kept = true;
                }
            });
            Ok::<_, Error>(())
        })?;
        let path = |id| &recording.image(id).image.identity().path[..];
        self.sampled = images.into_iter().map(path).collect();
        Ok(())
    }

    fn follow_mappings(&mut self, recording: &Recording) {
        let mut mapped = HashSet::default();
        let mut has_large_page = false;
        let mut has_small_page = false;
        for life in self.lives.all.iter().filter(|life| life.is_kept) {
            self.pids.insert(life.pid);
            for change in self.inheritance(life).into_iter().chain(&life.changes) {
                match change {
                    Change::Mapping(mapping) => _ = mapped.insert(mapping.image),
                    Change::Record(bytes) => match decode(self.format, bytes) {
                        Some(Body::MapIn(map)) if map.pid == KERNEL_PID => {}
                        Some(Body::MapIn(map)) if map.start.is_multiple_of(LARGE_PAGE) => {
                            has_large_page = true;
                        }
                        Some(Body::MapIn(_)) => has_small_page = true,
                        _ => {}
                    },
                }
            }
        }
        // The analysis joins the declarations of one build, so any of them may hold its symbols.
        let declared = &self.lives.images;
        let builds: HashSet<_> = mapped.iter().filter_map(|id| build(declared.get(id)?)).collect();
        let twins =
            declared.values().filter(|info| build(info).is_some_and(|b| builds.contains(&b)));
        mapped.extend(twins.map(|info| info.id));
        self.images = mapped;

        let facts = recording.facts();
        let was_deduced =
            matches!(facts.page_size_source, PageSizeSource::Assumed | PageSizeSource::Inferred);
        if was_deduced && has_large_page && !has_small_page {
            self.page_shift = Some(facts.page_size.bytes().trailing_zeros() as u8);
        }
    }
}

/// What the declarations of one build share.
#[derive(PartialEq, Eq, Hash)]
struct Build<'a> {
    kind: ImageKind,
    path: &'a [u8],
    id: &'a [u8],
    checksum: Option<u32>,
}

/// `None` if the declaration does not tell its build.
fn build(info: &ImageInfo) -> Option<Build<'_>> {
    let build =
        Build { kind: info.kind, path: &info.path, id: &info.build_id, checksum: info.checksum };
    (!build.id.is_empty() || build.checksum.is_some()).then_some(build)
}
