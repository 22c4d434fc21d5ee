//! Makes a log self-contained: adds each function's name when a sample first touches it.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use pmc_image::{ElfAddress, Function};
use pmc_profile::{Code, ImageId, Live, Sample};
use pmclog_format::extension::{Extension, ImageBytes, Symbol, Symbols};

/// The addresses that are remembered as dealt with. Forgetting them costs only time.
const MAX_SEEN: usize = 1 << 20;
/// Keeps one extension far under its limit, whatever the names' lengths.
const SYMBOLS_PER_RECORD: usize = 128;

pub type Lookup<'a> = Box<dyn Fn(ElfAddress) -> Option<Function<'a>> + 'a>;

/// Where the names of one image come from.
pub trait NameSource: Send {
    /// The means to look names up; `None` to be asked again later. With `is_last` there is no later.
    fn open(&mut self, is_last: bool) -> Option<Lookup<'_>>;

    /// The image itself, if it exists only in memory. It is asked for once it has been sampled.
    fn take_bytes(&mut self) -> Option<Vec<u8>> {
        None
    }
}

struct Named {
    source: Box<dyn NameSource>,
    /// The start and size of the functions that are in the log.
    logged: HashSet<(ElfAddress, u64)>,
}

#[derive(Default)]
pub struct Symbolizer {
    seen: HashSet<(ImageId, ElfAddress)>,
    fresh: Vec<(ImageId, ElfAddress)>,
    /// By the images' ids in the log.
    images: HashMap<u32, Named>,
    waiting: BTreeMap<u32, BTreeSet<ElfAddress>>,
}

impl Symbolizer {
    pub fn note(&mut self, sample: &Sample<'_>) {
        for location in sample.locations() {
            if let Code::At(image, address) = location.code
                && self.seen.insert((image, address))
            {
                self.fresh.push((image, address));
            }
        }
    }

    /// The extensions for what has been noted, as far as its sources are ready.
    pub fn new_names(
        &mut self,
        live: &Live,
        sources: Vec<(u32, Box<dyn NameSource>)>,
        retired: &[u32],
    ) -> Vec<Extension> {
        let named = |(id, source)| (id, Named { source, logged: HashSet::default() });
        self.images.extend(sources.into_iter().map(named));
        for (image, address) in self.fresh.drain(..) {
            if let Some(id) = live.image(image).logged_id {
                self.waiting.entry(id).or_default().insert(address);
            }
        }
        if self.seen.len() > MAX_SEEN {
            self.seen.clear();
        }
        let extensions = self.look_up(|id| retired.contains(&id));
        retired.iter().for_each(|id| drop(self.images.remove(id)));
        extensions
    }

    pub fn finish(&mut self) -> Vec<Extension> {
        self.look_up(|_| true)
    }

    fn look_up(&mut self, is_last: impl Fn(u32) -> bool) -> Vec<Extension> {
        let mut extensions = Vec::new();
        self.waiting.retain(|&id, addresses| {
            let Some(Named { source, logged }) = self.images.get_mut(&id) else { return false };
            if let Some(bytes) = source.take_bytes() {
                let mut file = ImageBytes::default();
                (file.image, file.bytes) = (id, bytes);
                extensions.push(Extension::ImageBytes(file));
            }
            let Some(lookup) = source.open(is_last(id)) else { return true };
            let functions = addresses.iter().filter_map(|&address| lookup(address));
            let new: Vec<_> =
                functions.filter(|f| logged.insert((f.start, f.size))).map(symbol).collect();
            extensions.extend(new.chunks(SYMBOLS_PER_RECORD).map(|some| {
                let mut symbols = Symbols::default();
                (symbols.image, symbols.symbols) = (id, some.to_vec());
                Extension::Symbols(symbols)
            }));
            false
        });
        extensions
    }
}

fn symbol(function: Function<'_>) -> Symbol {
    let mut symbol = Symbol::default();
    (symbol.address, symbol.size, symbol.name) =
        (function.start.0, function.size, function.name.into());
    symbol
}
