//! Gives places their functions and source lines. Every name in a profile comes from here.

use std::sync::Arc;

use foldhash::HashMap;
use indexmap::IndexSet;
use pmc_image::{ElfAddress, Role, SourceFrame, demangle};
use rayon::prelude::*;

use super::place::Place;
use super::query::Query;
use crate::history::{Code, Context, LoggedImage, LoggedImageId};
use crate::model::{FileId, Fit, Function, FunctionId, Id, ImageId, Location, LocationId, Profile};

/// Fewer places than this are not worth a second index of an image's DWARF.
const LEAST_BATCH: usize = 2048;

type Set<T> = IndexSet<T, foldhash::fast::RandomState>;

/// The locations of places: one for each function that was inlined there, and one more.
#[derive(Debug, Default)]
pub struct Symbols {
    /// Lists of locations, outermost first, back to back.
    locations: Vec<LocationId>,
    /// For each place, its part of those. Places with equal lists mostly have the same part.
    lists: Vec<(u32, u32)>,
}

impl Symbols {
    /// Names `places`, which are in order, and adds what it finds to `profile`.
    pub fn new(
        places: &[Place],
        images: &HashMap<LoggedImageId, ImageId>,
        context: &Context,
        query: &Query,
        profile: &mut Profile,
    ) -> Self {
        let size = LEAST_BATCH.max(places.len().div_ceil(rayon::current_num_threads()));
        let runs = places.chunk_by(|a, b| a.is_alike(*b));
        let batches: Vec<_> = runs.flat_map(|run| run.chunks(size)).collect();
        let name = |places: &&[Place]| {
            let mut batch = Batch::default();
            match places[0].code().image() {
                Some(id) => {
                    let image = images[&id];
                    let is_refused = matches!(profile[image].fit, Fit::Refused(_));
                    let path = profile[image].path.clone();
                    let entry = &context.images[id];
                    Namer { entry, image, path, is_refused, query }.name(places, &mut batch);
                }
                None => batch.add_marks(places),
            }
            batch
        };
        let batches: Vec<_> = batches.par_iter().with_max_len(1).map(name).collect();
        let mut symbols = Self::default();
        for batch in batches {
            symbols.append(batch, profile);
        }
        symbols
    }

    fn append(&mut self, batch: Batch, profile: &mut Profile) {
        let (functions, files) = (profile.functions.len(), profile.files.len());
        let (locations, listed) = (profile.locations.len(), self.locations.len() as u32);
        for function in batch.functions {
            profile.functions.push(function);
        }
        for file in batch.files {
            profile.files.push(file);
        }
        for location in batch.locations {
            profile.locations.push(Location {
                function: FunctionId::from_index(functions + location.function.index()),
                file: location.file.map(|file| FileId::from_index(files + file.index())),
                ..location
            });
        }
        let moved = |own: &u32| LocationId::from_index(locations + *own as usize);
        self.locations.extend(batch.listed.iter().map(moved));
        self.lists.extend(batch.lists.iter().map(|(start, end)| (listed + start, listed + end)));
    }

    /// Those of the place at this position, outermost first.
    #[inline]
    pub fn of(&self, position: u32) -> &[LocationId] {
        let (start, end) = self.lists[position as usize];
        &self.locations[start as usize..end as usize]
    }

    /// A number that is the same for places only if their locations are.
    #[inline]
    pub fn list_number(&self, position: u32) -> u32 {
        self.lists[position as usize].0
    }
}

/// The names of some places of one image, with ids of its own.
#[derive(Default)]
struct Batch {
    functions: Vec<Function>,
    /// By their names before demangling.
    function_ids: HashMap<Function, FunctionId>,
    files: Set<Arc<str>>,
    locations: Set<Location>,
    listed: Vec<u32>,
    lists: Vec<(u32, u32)>,
    known_lists: HashMap<Vec<u32>, (u32, u32)>,
}

impl Batch {
    fn function(&mut self, function: Function, demangles: bool) -> FunctionId {
        *self.function_ids.entry(function).or_insert_with_key(|function| {
            let mut function = function.clone();
            if demangles && function.is_named && function.name.starts_with(['_', 'c']) {
                function.name = demangle(&function.name).into();
            }
            self.functions.push(function);
            FunctionId::from_index(self.functions.len() - 1)
        })
    }

    /// Takes the locations of the next place. `is_unique` spares the search for an equal list.
    fn push(&mut self, locations: &[Location], is_unique: bool) {
        let start = self.listed.len();
        for &location in locations {
            self.listed.push(self.locations.insert_full(location).0 as u32);
        }
        let mut list = (start as u32, self.listed.len() as u32);
        if !is_unique {
            if let Some(&known) = self.known_lists.get(&self.listed[start..]) {
                self.listed.truncate(start);
                list = known;
            } else {
                self.known_lists.insert(self.listed[start..].to_vec(), list);
            }
        }
        self.lists.push(list);
    }

    fn add_marks(&mut self, places: &[Place]) {
        for place in places {
            let name = match place.code() {
                Code::Gap => Function::GAP,
                Code::Cut => Function::CUT,
                Code::Guest => Function::GUEST,
                Code::NoStack => Function::NO_STACK,
                _ => Function::UNKNOWN,
            };
            // No file on this machine could name it better.
            let is_named = matches!(place.code(), Code::Guest | Code::NoStack);
            let function = self
                .function(Function { name: name.into(), is_named, ..Function::default() }, false);
            let is_kernel = place.is_kernel();
            self.push(&[Location { function, is_kernel, ..Location::default() }], true);
        }
    }
}

struct Namer<'a> {
    entry: &'a LoggedImage,
    image: ImageId,
    path: Arc<str>,
    is_refused: bool,
    query: &'a Query,
}

impl Namer<'_> {
    fn address_of(&self, place: Place) -> Option<ElfAddress> {
        match place.code() {
            Code::At(_, address) if !self.is_refused => Some(address),
            _ => None,
        }
    }

    fn name(&self, places: &[Place], batch: &mut Batch) {
        let (image, detail) = (&self.entry.image, self.query.detail);
        let addresses: Vec<_> = places.iter().filter_map(|&place| self.address_of(place)).collect();
        let has_sources =
            self.query.needs_dwarf() && !addresses.is_empty() && image.has_source_frames();
        let mut sources = if has_sources { image.source_frames(&addresses) } else { Vec::new() };
        if !detail.has_lines() {
            for frame in sources.iter_mut().flatten() {
                frame.file = None;
                frame.line = None;
            }
        }

        let mut sources = sources.iter();
        let mut locations = Vec::new();
        let (mut symbol, mut same_symbol) = (None, ElfAddress(0)..ElfAddress(0));
        let mut previous = None;
        for &place in places {
            let address = self.address_of(place);
            if let Some(address) = address.filter(|address| !same_symbol.contains(address)) {
                (symbol, same_symbol) = image.function_at(address);
            }
            let source = address.and_then(|_| sources.next()).map_or(&[][..], Vec::as_slice);
            // Neighbouring places mostly lie in one function.
            let current = symbol.map(|symbol| (symbol.start, source, place.is_kernel()));
            let is_same = current.is_some() && current == previous;
            previous = current;
            if is_same && !detail.has_addresses() {
                batch.lists.extend(batch.lists.last().copied());
                continue;
            }
            if !is_same {
                self.locate(place, symbol, source, batch, &mut locations);
            }
            for location in locations.iter_mut().filter(|_| detail.has_addresses()) {
                location.address = Some(place.logged_address());
                location.is_return = place.is_return();
                location.is_offset = matches!(place.code(), Code::AtOffset(..));
            }
            batch.push(&locations, detail.has_addresses());
        }
    }

    /// `source` is innermost first, and `locations` becomes outermost first.
    fn locate(
        &self,
        place: Place,
        symbol: Option<pmc_image::Function<'_>>,
        source: &[SourceFrame],
        batch: &mut Batch,
        locations: &mut Vec<Location>,
    ) {
        let (outer, inlined) = source.split_last().unzip();
        let inlined = inlined.filter(|_| !self.query.no_inline).unwrap_or_default();
        let inlined = inlined.iter().rev().map(|frame| (self.inlined_function(frame), Some(frame)));
        let all = [(self.outer_function(place, symbol, outer), outer)].into_iter().chain(inlined);
        locations.clear();
        for (function, source) in all {
            let file = source.and_then(|source| source.file.clone());
            locations.push(Location {
                function: batch.function(function, !self.query.no_demangle),
                is_kernel: place.is_kernel(),
                is_inlined: !locations.is_empty(),
                file: file.map(|file| FileId::from_index(batch.files.insert_full(file).0)),
                line: source.and_then(|source| source.line),
                ..Location::default()
            });
        }
    }

    fn outer_function(
        &self,
        place: Place,
        symbol: Option<pmc_image::Function<'_>>,
        source: Option<&SourceFrame>,
    ) -> Function {
        // The symbol is preferred, so that the name is the same with and without DWARF.
        let is_folded = |symbol| source.is_some_and(|source| self.is_folded(symbol, source));
        let name = symbol.filter(|&symbol| !symbol.name.is_empty() && !is_folded(symbol));
        let name = name.map(|symbol| String::from_utf8_lossy(symbol.name).into());
        let has_symbol = symbol.is_some_and(|symbol| !symbol.name.is_empty());
        let name =
            name.or_else(|| source?.name.clone().filter(|_| has_symbol || !self.query.no_inline));
        // A compiler at run time puts a function at another address whenever it likes.
        let is_generated = matches!(self.entry.image.identity().role, Role::Anonymous(_));
        let bounds = symbol.filter(|_| !is_generated || self.query.detail.has_addresses());
        Function {
            is_named: name.is_some(),
            name: match name {
                Some(name) => name,
                None if is_generated => self.path.clone(),
                None => self.stand_in(place, symbol.map(|symbol| symbol.start)),
            },
            image: Some(self.image),
            start: bounds.map(|symbol| symbol.start.0),
            size: bounds.map_or(0, |symbol| symbol.size),
            declaration: source.and_then(|source| source.declaration.clone()),
        }
    }

    /// Whether the linker gave the code of the function that DWARF describes to `symbol` too. The
    /// lines and inlined frames are then not the symbol's.
    fn is_folded(&self, symbol: pmc_image::Function<'_>, source: &SourceFrame) -> bool {
        let (own, Some(other)) = (String::from_utf8_lossy(symbol.name), &source.name) else {
            return false;
        };
        // As `_IO_new_fopen` is of `fopen`, and `je_malloc` of `malloc`.
        let is_reserved =
            other.starts_with('_') && !other.starts_with("_Z") && !other.starts_with("_R");
        let prefix = other.strip_suffix(&*own);
        let is_alias =
            is_reserved || prefix.is_some_and(|prefix| prefix.is_empty() || prefix.ends_with('_'));
        !is_alias && self.entry.image.has_several_names(symbol.start)
    }

    fn inlined_function(&self, source: &SourceFrame) -> Function {
        Function {
            name: source.name.clone().unwrap_or_else(|| "[inlined]".into()),
            is_named: source.name.is_some(),
            image: Some(self.image),
            declaration: source.declaration.clone(),
            ..Function::default()
        }
    }

    /// `FILE+0xADDRESS`.
    fn stand_in(&self, place: Place, start: Option<ElfAddress>) -> Arc<str> {
        let image = &self.entry.image;
        let is_missing = || !image.has_logged_functions() && image.file().is_none();
        let address = match (start, place.code(), self.entry.first_mapped) {
            (Some(start), ..) => start.0,
            (None, Code::At(..), Some(ElfAddress(mapped))) if is_missing() => {
                place.logged_address().wrapping_sub(mapped)
            }
            _ => place.logged_address(),
        };
        format!("{}+{address:#x}", String::from_utf8_lossy(image.identity().base_name())).into()
    }
}
