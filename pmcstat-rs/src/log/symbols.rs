//! Makes a log self-contained: adds each function's name when a sample first touches it, and what
//! a reader needs to mend frame-pointer chains.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;

use foldhash::{HashMap, HashSet};
use pmc_image::{Call, CodeAddress, ElfAddress, ElfFile, FrameKind, Function, Image};
use pmc_profile::{Code, Live, Sample};
use pmclog_format::extension::{
    self, CallKind, Extension, FrameRun, Frames, ImageBytes, ReturnSite, Symbol, Symbols,
};

/// The addresses that are remembered as dealt with. Forgetting them costs only time.
const MAX_SEEN: usize = 1 << 20;
/// Keeps one extension far under its limit, whatever the names' lengths.
const ADDRESSES_PER_RECORD: usize = 64;

/// Where the names of one image come from.
pub trait NameSource: Send {
    /// The functions at `addresses`; `None` to be asked again later. With `is_last` there is no later.
    fn functions_at(&mut self, addresses: &[ElfAddress], is_last: bool) -> Option<Vec<Symbol>>;

    /// After [`Self::functions_at`], the image whose unwind tables go with the names.
    fn image(&self) -> Option<&Image> {
        None
    }

    /// Takes the file again, or with `None` lets go of it.
    fn set_file(&mut self, _: Option<ElfFile>) {}

    /// The image itself, if it exists only in memory. It is asked for once it has been sampled.
    fn take_bytes(&mut self) -> Option<Vec<u8>> {
        None
    }
}

/// What has happened to images during a batch of records.
#[derive(Default)]
pub struct ImageChanges {
    pub added: Vec<(u32, Box<dyn NameSource>)>,
    /// Files that were mapped again, and with `None` those that nothing maps any more.
    pub files: Vec<(u32, Option<ElfFile>)>,
    /// The images that will get no more samples.
    pub retired: Vec<u32>,
}

impl ImageChanges {
    /// Whether a file may be waiting to be let go of.
    pub fn are_urgent(&self) -> bool {
        !self.files.is_empty() || !self.retired.is_empty()
    }
}

struct Named {
    source: Box<dyn NameSource>,
    /// What is in the log: the start and size of functions, the starts of runs, return addresses.
    functions: HashSet<(u64, u64)>,
    runs: HashSet<ElfAddress>,
    returns: HashSet<ElfAddress>,
}

/// An address in a stack, and whether a return address follows it.
type Site = (ElfAddress, bool);

#[derive(Default)]
pub struct Symbolizer {
    /// Hashes, so that it stays in the processor's caches.
    seen: HashSet<u64>,
    hasher: foldhash::quality::RandomState,
    /// With whether a return address follows.
    fresh: Vec<(Code, bool)>,
    /// By the images' ids in the log.
    images: HashMap<u32, Named>,
    waiting: BTreeMap<u32, BTreeSet<Site>>,
    describes_frames: bool,
}

impl Symbolizer {
    pub fn note(&mut self, sample: &Sample<'_>) {
        for address in sample.addresses() {
            let place = (address.code, matches!(address.logged, CodeAddress::Return(_)));
            if self.seen.insert(self.hasher.hash_one(place)) {
                self.fresh.push(place);
            }
        }
    }

    /// The extensions for what has been noted, as far as its sources are ready. `is_resting` leaves
    /// out the images whose files stay at hand.
    pub fn new_names(
        &mut self,
        live: &Live,
        changes: ImageChanges,
        is_resting: bool,
    ) -> Vec<Extension> {
        self.describes_frames = live.facts().capture.as_ref().is_some_and(|c| !c.is_unwound);
        for (id, source) in changes.added {
            let (functions, runs, returns) = Default::default();
            self.images.insert(id, Named { source, functions, runs, returns });
        }
        for (code, is_return) in self.fresh.drain(..) {
            if let Code::At(image, address) = code
                && let Some(id) = live.image(image).logged_id
            {
                self.waiting.entry(id).or_default().insert((address, is_return));
            }
        }
        // The place of a retired image in `live` goes to another.
        if self.seen.len() > MAX_SEEN || !changes.retired.is_empty() {
            self.seen.clear();
        }
        // Files are let go of only after the samples of their processes have their names.
        let mut closed = BTreeSet::new();
        for (id, file) in changes.files {
            if file.is_some() {
                closed.remove(&id);
                self.set_file(id, file);
            } else {
                closed.insert(id);
            }
        }
        let retired: HashSet<_> = changes.retired.into_iter().collect();
        let is_due = |id| !is_resting || closed.contains(&id) || retired.contains(&id);
        let extensions = self.look_up(is_due, |id| retired.contains(&id));
        for id in closed {
            self.set_file(id, None);
        }
        for id in retired {
            self.images.remove(&id);
        }
        extensions
    }

    /// Gives the last names of a log. What is noted later is for another, which has none yet.
    pub fn finish(&mut self) -> Vec<Extension> {
        let extensions = self.look_up(|_| true, |_| true);
        self.seen.clear();
        for named in self.images.values_mut() {
            (named.functions, named.runs, named.returns) = Default::default();
        }
        extensions
    }

    fn set_file(&mut self, id: u32, file: Option<ElfFile>) {
        if let Some(named) = self.images.get_mut(&id) {
            named.source.set_file(file);
        }
    }

    fn look_up(
        &mut self,
        is_due: impl Fn(u32) -> bool,
        is_last: impl Fn(u32) -> bool,
    ) -> Vec<Extension> {
        let mut extensions = Vec::new();
        self.waiting.retain(|&id, sites| {
            let Some(named) = self.images.get_mut(&id) else { return false };
            if !is_due(id) {
                return true;
            }
            if let Some(bytes) = named.source.take_bytes() {
                let mut file = ImageBytes::default();
                file.image = id;
                file.bytes = bytes;
                extensions.push(Extension::ImageBytes(file));
            }
            let mut addresses: Vec<_> = sites.iter().map(|site| site.0).collect();
            if !named.add_names(id, &addresses, is_last(id), &mut extensions) {
                return true;
            }
            if self.describes_frames {
                addresses =
                    named.add_frames(id, &Vec::from_iter(sites.iter().copied()), &mut extensions);
                if !addresses.is_empty() {
                    named.add_names(id, &addresses, is_last(id), &mut extensions);
                }
            }
            false
        });
        extensions
    }
}

impl Named {
    /// False if the source is not ready.
    fn add_names(
        &mut self,
        id: u32,
        addresses: &[ElfAddress],
        is_last: bool,
        extensions: &mut Vec<Extension>,
    ) -> bool {
        let Some(mut new) = self.source.functions_at(addresses, is_last) else { return false };
        new.retain(|symbol| {
            symbol.since > 0 || self.functions.insert((symbol.address, symbol.size))
        });
        extensions.extend(new.chunks(ADDRESSES_PER_RECORD).map(|some| {
            let mut symbols = Symbols::default();
            symbols.image = id;
            symbols.symbols = some.to_vec();
            Extension::Symbols(symbols)
        }));
        true
    }

    /// Returns the further addresses that a mended stack may have, and that need names too.
    fn add_frames(
        &mut self,
        id: u32,
        sites: &[Site],
        extensions: &mut Vec<Extension>,
    ) -> Vec<ElfAddress> {
        let mut further = Vec::new();
        let is_user = |image: &&Image| image.identity().role == pmc_image::Role::User;
        let Some(image) = self.source.image().filter(is_user) else { return further };
        for some in sites.chunks(ADDRESSES_PER_RECORD) {
            let mut frames = Frames::default();
            frames.image = id;
            for &(address, is_return) in some {
                frames.runs.extend(
                    run(image, address).filter(|run| self.runs.insert(ElfAddress(run.address))),
                );
                let after = ElfAddress(address.0.wrapping_add(1));
                if is_return
                    && let Some(call) = image.call_before(after)
                    && self.returns.insert(after)
                {
                    frames.returns.push(return_site(after, call));
                    match call {
                        Call::Direct(target) => further.push(target),
                        Call::Signal => further.push(after),
                        Call::Absent | Call::Indirect => {}
                    }
                }
            }
            if !frames.runs.is_empty() || !frames.returns.is_empty() {
                extensions.push(Extension::Frames(frames));
            }
        }
        further
    }
}

/// Those that `find` gives for `addresses`, without the repeats of neighbours.
pub fn symbols_at<'a>(
    addresses: &[ElfAddress],
    find: impl Fn(ElfAddress) -> Option<Function<'a>>,
) -> Vec<Symbol> {
    let mut functions: Vec<_> = addresses.iter().filter_map(|&address| find(address)).collect();
    functions.dedup_by_key(|function| (function.start, function.size));
    functions.into_iter().map(symbol).collect()
}

fn symbol(function: Function<'_>) -> Symbol {
    let mut symbol = Symbol::default();
    symbol.address = function.start.0;
    symbol.size = function.size;
    symbol.name = function.name.into();
    symbol
}

fn run(image: &Image, address: ElfAddress) -> Option<FrameRun> {
    let (kind, addresses) = image.frame_at(address);
    let mut run = FrameRun::default();
    run.address = addresses.start.0;
    run.size = addresses.end.0.saturating_sub(addresses.start.0);
    run.kind = match kind {
        FrameKind::Unknown => return None,
        FrameKind::Framed => extension::FrameKind::Framed,
        FrameKind::Frameless => extension::FrameKind::Frameless,
        FrameKind::Outermost => extension::FrameKind::Outermost,
    };
    Some(run)
}

fn return_site(address: ElfAddress, call: Call) -> ReturnSite {
    let mut site = ReturnSite::default();
    site.address = address.0;
    site.kind = match call {
        Call::Absent => CallKind::Absent,
        Call::Indirect => CallKind::Indirect,
        Call::Signal => CallKind::Signal,
        Call::Direct(target) => {
            site.target = target.0;
            CallKind::Direct
        }
    };
    site
}
