//! Every distinct address of a log, looked up once, for the reports that go sample by sample.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use pmc_image::{ElfAddress, Image, SourceFrame};
use pmc_profile::{Chunk, Code, Fit, ImageId, Mender, Place, Sample};
use rayon::prelude::*;

use super::{Analysis, word};
use crate::Error;
use crate::text::lossy;

#[derive(Clone, Debug, Default)]
pub struct Function {
    pub image: Option<ImageId>,
    /// Its symbol, or else its address.
    pub name: String,
    pub is_named: bool,
    pub start: u64,
    pub end: u64,
    /// Where its first instruction lies in the source.
    pub source: SourceFrame,
}

#[derive(Debug, Default)]
pub struct Site {
    /// A position in [`Sites::functions`].
    pub function: usize,
    /// The link-time address; for a caller, that of the instruction after the call.
    pub address: u64,
    /// Innermost first.
    pub source: Vec<SourceFrame>,
}

type Key = (Code, bool);

pub struct Sites {
    /// The first stand for [`OUTSIDE_IMAGES`].
    pub functions: Vec<Function>,
    sites: HashMap<Key, Site>,
    unmapped: Site,
}

const OUTSIDE_IMAGES: [Code; 3] = [Code::Unmapped, Code::Gap, Code::Cut];

fn key(place: &Place) -> Key {
    (place.code, place.is_return)
}

impl Sites {
    pub fn of(&self, place: &Place) -> &Site {
        self.sites.get(&key(place)).unwrap_or(&self.unmapped)
    }
}

impl Analysis<'_> {
    /// Calls `visit` with the selected samples of `chunk`.
    pub(super) fn each_sample(&self, chunk: Chunk<'_>, mut visit: impl FnMut(&Sample<'_>)) {
        chunk.for_each_sample(|sample| {
            if self.settings.selection.takes(sample) {
                visit(sample);
            }
        });
    }

    pub(super) fn mender(&self) -> Mender<'_> {
        self.recording.mender(&self.profile)
    }

    pub(super) fn image_path(&self, image: ImageId) -> String {
        self.rooted(&lossy(&self.recording.image(image).image.identity().path))
    }

    /// Looks up the innermost `depth` addresses of every sample, as logged and as mended.
    pub(super) fn sites(&self, depth: usize, with_source: bool) -> Result<Sites, Error> {
        let start = || (HashSet::default(), self.mender());
        let seen = self.recording.fold_chunks(start, |(seen, mender), chunk| {
            self.each_sample(chunk, |sample| {
                seen.extend(sample.locations().take(depth).map(|logged| key(&logged.into())));
                seen.extend(mender.mend(&sample.logged_stack()).iter().take(depth).map(key));
            });
        })?;
        let keys = Vec::from_iter(seen.into_iter().flat_map(|own| own.0).collect::<BTreeSet<_>>());
        let uses = self.profile.images().iter();
        let usable: HashSet<_> =
            uses.filter(|used| !matches!(used.fit, Fit::Refused(_))).map(|used| used.id).collect();
        let kind = |key: &Key| (key.0.image(), matches!(key.0, Code::At(..)));
        let runs: Vec<_> = keys.chunk_by(|a, b| kind(a) == kind(b)).collect();
        let look_up = |&keys: &&[Key]| {
            let (id, is_placed) = kind(&keys[0]);
            let image = id.filter(|id| is_placed && usable.contains(id));
            name(keys, image.map(|id| &*self.recording.image(id).image), with_source)
        };
        let outside =
            |code: Code| Function { name: code.placeholder().into(), ..Function::default() };
        let site = |(function, code)| ((code, false), Site { function, ..Site::default() });
        let mut all = Sites {
            functions: OUTSIDE_IMAGES.map(outside).into(),
            sites: OUTSIDE_IMAGES.into_iter().enumerate().map(site).collect(),
            unmapped: Site::default(),
        };
        for (functions, sites) in runs.par_iter().map(look_up).collect::<Vec<_>>() {
            let first = all.functions.len();
            all.functions.extend(functions);
            let moved =
                |(key, site): (Key, Site)| (key, Site { function: first + site.function, ..site });
            all.sites.extend(sites.into_iter().map(moved));
        }
        Ok(all)
    }
}

/// Names `keys`, which are all in one image. Without `image` its file tells nothing.
fn name(
    keys: &[Key],
    image: Option<&Image>,
    with_source: bool,
) -> (Vec<Function>, Vec<(Key, Site)>) {
    let (mut functions, mut sites, mut addresses) = (Vec::new(), Vec::new(), Vec::new());
    let mut known = HashMap::default();
    for &(code, is_return) in keys {
        let (Code::At(id, ElfAddress(inside)) | Code::AtOffset(id, inside)) = code else {
            continue;
        };
        let address = inside.wrapping_add(is_return.into());
        let found = image.and_then(|image| image.function_at(ElfAddress(inside)).0);
        let (start, size) = found.map_or((address, 0), |found| (found.start.0, found.size));
        let function = *known.entry((start, size)).or_insert_with(|| {
            let symbol = found.filter(|found| !found.name.is_empty());
            functions.push(Function {
                image: Some(id),
                name: symbol.map_or(format!("{start:#x}"), |symbol| word(&lossy(symbol.name))),
                is_named: symbol.is_some(),
                start,
                end: start.saturating_add(size),
                source: SourceFrame::default(),
            });
            functions.len() - 1
        });
        sites.push(((code, is_return), Site { function, address, source: Vec::new() }));
        addresses.push(ElfAddress(inside));
    }
    if let Some(image) = image.filter(|_| with_source) {
        addresses.extend(functions.iter().map(|function| ElfAddress(function.start)));
        let mut sources = image.source_frames(&addresses).into_iter();
        sites.iter_mut().zip(&mut sources).for_each(|((_, site), source)| site.source = source);
        for (function, mut source) in functions.iter_mut().zip(sources) {
            function.source = source.pop().unwrap_or_default();
        }
    }
    (functions, sites)
}
