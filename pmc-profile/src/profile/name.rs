//! Gives the distinct places of one image their frames.

use std::sync::Arc;

use foldhash::HashMap;
use pmc_image::{ElfAddress, Function, Role, SourceFrame, demangle};

use super::key::Place;
use super::{Detail, Frame, Query};
use crate::{Code, IndexSet, LoggedImage, text};

/// The frames of a run of places.
#[derive(Default)]
pub struct Named {
    pub frames: IndexSet<Frame>,
    /// Lists of positions in `frames`, outermost first.
    pub lists: IndexSet<Vec<u32>>,
    /// For each place, a position in `lists`.
    pub list_of_place: Vec<u32>,
}

impl Named {
    fn push(&mut self, frames: impl Iterator<Item = Frame>) {
        let list = frames.map(|frame| self.frames.insert_full(frame).0 as u32).collect();
        self.list_of_place.push(self.lists.insert_full(list).0 as u32);
    }

    fn repeat_last(&mut self) {
        self.list_of_place.extend(self.list_of_place.last().copied());
    }
}

pub fn unmapped(places: &[Place]) -> Named {
    let mut named = Named::default();
    for place in places {
        let name = place.code.placeholder().into();
        let frame = Frame { name, is_kernel: place.is_kernel, ..Frame::default() };
        named.push([frame].into_iter());
    }
    named
}

pub struct Namer<'a> {
    entry: &'a LoggedImage,
    query: &'a Query,
    is_refused: bool,
    path: Arc<str>,
    build_id: Option<Arc<str>>,
    display_names: HashMap<Arc<str>, Arc<str>>,
}

impl<'a> Namer<'a> {
    pub fn new(entry: &'a LoggedImage, query: &'a Query, is_refused: bool) -> Self {
        let path = text(&entry.image.identity().path).into();
        let build_id = (query.detail == Detail::Address).then(|| entry.image.build_id()).flatten();
        let build_id = build_id.map(|id| hex::encode(id).into());
        Self { entry, query, is_refused, path, build_id, display_names: HashMap::default() }
    }

    /// Names `places`, which are in order.
    pub fn name(mut self, places: &[Place]) -> Named {
        let image = &self.entry.image;
        let is_refused = self.is_refused;
        let address_of = |place: &Place| match place.code {
            Code::At(_, address) if !is_refused => Some(address),
            _ => None,
        };
        let needs_dwarf = self.query.needs_dwarf();
        let addresses: Vec<_> = places.iter().filter_map(address_of).collect();
        let has_sources = needs_dwarf && !addresses.is_empty() && image.has_dwarf();
        let mut sources = if has_sources { image.source_frames(&addresses) } else { Vec::new() };
        if matches!(self.query.detail, Detail::Function | Detail::NoStacks) {
            sources.iter_mut().flatten().for_each(|frame| (frame.file, frame.line) = (None, None));
        }

        let mut named = Named::default();
        let mut sources = sources.iter();
        let mut previous = None;
        for place in places {
            let address = address_of(place);
            let function = address.and_then(|address| image.function_at(address).0);
            let source = address.and_then(|_| sources.next()).map_or(&[][..], Vec::as_slice);
            // Neighbouring places mostly lie in one function.
            let current = function.map(|function| (function.start, source, place.is_kernel));
            if current.is_some() && current == previous && self.query.detail != Detail::Address {
                named.repeat_last();
            } else {
                named.push(self.frames(place, function, source).into_iter());
            }
            previous = current;
        }
        named
    }

    /// `source` is innermost first, the result outermost first.
    fn frames(
        &mut self,
        place: &Place,
        function: Option<Function<'_>>,
        source: &[SourceFrame],
    ) -> Vec<Frame> {
        let (outer, inlined) = source.split_last().unzip();
        let inlined = inlined.filter(|_| !self.query.no_inline).unwrap_or_default();
        // The symbol is preferred, so that the name is the same with and without DWARF.
        let symbol = function.filter(|f| !f.name.is_empty()).map(|f| text(f.name).into());
        let symbol = symbol.or_else(|| outer?.name.clone().filter(|_| !self.query.no_inline));
        let own = Frame {
            is_named: symbol.is_some(),
            name: match symbol {
                Some(symbol) => self.display_name(symbol),
                None => self.stand_in(place, function),
            },
            image: Some(self.path.clone()),
            is_kernel: place.is_kernel,
            is_inlined: false,
            file: outer.and_then(|outer| outer.file.clone()),
            line: outer.and_then(|outer| outer.line),
            address: (self.query.detail == Detail::Address).then(|| logged_address(place)),
            build_id: self.build_id.clone(),
        };
        let mut frames = vec![own.clone()];
        for frame in inlined.iter().rev() {
            frames.push(Frame {
                name: frame.name.clone().map_or("[inlined]".into(), |name| self.display_name(name)),
                is_named: frame.name.is_some(),
                is_inlined: true,
                file: frame.file.clone(),
                line: frame.line,
                ..own.clone()
            });
        }
        frames
    }

    fn display_name(&mut self, symbol: Arc<str>) -> Arc<str> {
        if self.query.no_demangle || !symbol.starts_with('_') {
            return symbol;
        }
        let name = self.display_names.entry(symbol);
        name.or_insert_with_key(|symbol| demangle(symbol).into()).clone()
    }

    /// `FILE+0xADDRESS`, or for anonymous code its image's name alone.
    fn stand_in(&self, place: &Place, function: Option<Function<'_>>) -> Arc<str> {
        let image = &self.entry.image;
        if matches!(image.identity().role, Role::Anonymous(_)) {
            return self.path.clone();
        }
        let is_missing = || !image.has_logged_functions() && image.file().is_none();
        let address = match (function, place.code, self.entry.first_mapped) {
            (Some(function), ..) => function.start.0,
            (None, Code::At(..), Some(ElfAddress(start))) if is_missing() => {
                logged_address(place).wrapping_sub(start)
            }
            _ => logged_address(place),
        };
        format!("{}+{address:#x}", text(image.identity().base_name())).into()
    }
}

/// The address as it was in the stack, before the step back into the call.
fn logged_address(place: &Place) -> u64 {
    match place.code {
        Code::At(_, ElfAddress(address)) | Code::AtOffset(_, address) => {
            address.wrapping_add(place.is_return.into())
        }
        Code::Unmapped | Code::Gap | Code::Cut => 0,
    }
}
