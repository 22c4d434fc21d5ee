//! pprof's strings, locations, functions and mappings.

use std::cmp::Reverse;

use foldhash::HashMap;
use pmc_image::{ElfAddress, PageSize};
use pmc_profile::{
    FunctionId, Group, Id, ImageId, ImageUse, LocationId, Profile, StackId, Table, Task,
};

use crate::{IndexMap, IndexSet};
use pmc_profile::pprof::{Function, Label, Labels, Line, Location, Mapping, Whole};

pub struct Strings(IndexSet<String>);

impl Strings {
    pub fn new() -> Self {
        Self(IndexSet::from_iter([String::new()]))
    }

    pub fn id(&mut self, text: &str) -> u64 {
        self.0.get_index_of(text).unwrap_or_else(|| self.0.insert_full(text.into()).0) as u64
    }

    pub fn labels(&mut self, group: &Group) -> Labels {
        let mut pairs = Vec::new();
        for (name, id, task) in
            [("process", "pid", &group.process), ("thread", "tid", &group.thread)]
        {
            if let Some(task) = task {
                pairs.push((name, task.name.to_string()));
                pairs.extend((task.id != Task::NO_ID).then(|| (id, task.id.to_string())));
            }
        }
        pairs.extend(group.state.map(|state| ("state", state.name().into())));
        pairs.extend(group.labels.iter().map(|(key, value)| (key, value.into())));
        pairs.retain(|(_, value)| !value.is_empty());
        let label = |(key, value): (&str, String)| Label {
            key: self.id(key),
            value: self.id(&value),
            number: 0,
        };
        Labels { labels: pairs.into_iter().map(label).collect() }
    }

    pub fn into_list(self) -> Vec<String> {
        self.0.into_iter().collect()
    }
}

/// pprof's locations, each of which is a frame with those that are inlined into it.
pub struct Calls {
    /// Each one's innermost frame, and the id of the rest or else 0. Ids are positions plus 1.
    parts: Vec<(LocationId, u32)>,
    /// The id of each stack's innermost call, and the stack that makes it.
    of_stacks: Table<StackId, (u32, StackId)>,
    is_used: Vec<bool>,
}

impl Calls {
    pub fn new(profile: &Profile) -> Self {
        let plain = profile.locations().len();
        let mut inlined = IndexSet::default();
        let mut used = Vec::new();
        let of_stacks = profile.fold_stacks((0, StackId::EMPTY), |(outer, caller), stack| {
            let at = profile.last(stack);
            if profile[at].is_inlined && outer != 0 {
                return ((plain + inlined.insert_full((at, outer)).0 + 1) as u32, caller);
            }
            if used.last() != Some(&outer) {
                used.push(outer);
            }
            (at.index() as u32 + 1, profile.parent(stack))
        });
        let parts: Vec<_> = profile.locations().ids().map(|at| (at, 0)).chain(inlined).collect();
        let mut is_used = vec![false; parts.len() + 1];
        for id in used.into_iter().chain(profile.rows().iter().map(|row| of_stacks[row.stack].0)) {
            is_used[id as usize] = true;
        }
        Self { parts, of_stacks, is_used }
    }

    /// The id of a stack's innermost call, and the stack that makes it.
    pub fn innermost(&self, stack: StackId) -> (u64, StackId) {
        let (id, caller) = self.of_stacks[stack];
        (id.into(), caller)
    }

    /// The ids of all its calls.
    pub fn outwards(&self, stack: StackId) -> impl Iterator<Item = u64> {
        let calls =
            std::iter::successors(Some(self.innermost(stack)), |call| Some(self.innermost(call.1)));
        calls.map(|(id, _)| id).take_while(|&id| id != 0)
    }

    /// Adds the locations, and their functions and mappings.
    pub fn describe(&self, profile: &Profile, strings: &mut Strings, whole: &mut Whole) {
        // pprof takes the first mapping for the main program.
        let mut images: Vec<_> = profile.functions().iter().filter_map(|own| own.image).collect();
        images.sort_by_key(|&image| (Reverse(profile[image].samples), image));
        images.dedup();
        let mapping = |(image, id)| (image, mapping(&profile[image], id, strings));
        let mut mappings: IndexMap<ImageId, _> = images.into_iter().zip(1..).map(mapping).collect();
        let mut functions = IndexSet::default();
        for id in (1..self.is_used.len()).filter(|&id| self.is_used[id]) {
            let mut location = Location { id: id as u64, ..Location::default() };
            let mut rest = id;
            while rest != 0 {
                let (at, outer) = self.parts[rest - 1];
                rest = outer as usize;
                let at = &profile[at];
                let function = functions.insert_full((at.function, at.file)).0 as u64 + 1;
                location.lines.push(Line { function, line: at.line.unwrap_or(0).into() });
                location.address = at.address.unwrap_or(0);
                if let Some(mapping) = profile[at.function].image.map(|image| &mut mappings[&image])
                {
                    location.mapping = mapping.id;
                    mapping.end = mapping.end.max(location.address.saturating_add(1));
                    mapping.has_lines |= at.line.is_some();
                    mapping.has_files = mapping.has_lines;
                    mapping.has_inlined_frames = mapping.has_lines;
                }
            }
            whole.locations.push(location);
        }
        whole.mappings = mappings.into_values().collect();
        let qualifiers = profile.qualifiers();
        let first_lines = first_lines_of_go(profile);
        for ((function, file), id) in functions.into_iter().zip(1..) {
            let first_line = first_lines.get(&function).copied().unwrap_or(0);
            let has_namesake = qualifiers[function].place.is_some();
            let function = &profile[function];
            whole.functions.push(Function {
                id,
                name: strings.id(&function.name),
                symbol: if has_namesake { strings.id(&distinct_name(function)) } else { 0 },
                file: file.map_or(0, |file| strings.id(&profile[file])),
                start_line: function
                    .declaration
                    .as_ref()
                    .map_or(first_line, |declaration| declaration.line),
            });
        }
    }
}

/// `go build -pgo` needs the line on which each function begins. Older releases of Go do not record
/// it, but give it to the function's first instruction.
fn first_lines_of_go(profile: &Profile) -> HashMap<FunctionId, u64> {
    let mut by_image = HashMap::<_, Vec<_>>::default();
    for (id, function) in profile.functions().entries().filter(|own| own.1.declaration.is_none()) {
        if let Some((image, start)) = function.image.zip(function.start) {
            by_image.entry(image).or_default().push((id, ElfAddress(start)));
        }
    }
    let mut lines = HashMap::default();
    for (image, functions) in by_image {
        let Some(files) = profile[image].files.as_ref().filter(|own| own.is_go()) else { continue };
        let (ids, starts): (Vec<_>, Vec<_>) = functions.into_iter().unzip();
        let found = ids.into_iter().zip(files.source_frames(&starts));
        lines.extend(found.filter_map(|(id, frames)| Some((id, u64::from(frames.last()?.line?)))));
    }
    lines
}

/// pprof joins the functions that share a name. This lets our own reader tell them apart.
fn distinct_name(function: &pmc_profile::Function) -> String {
    let start = function.start.map_or(String::new(), |start| format!("{start:x}"));
    let file = function.declaration.as_ref().map_or("", |declaration| &declaration.file);
    format!("{}@@@{start} {file}", function.name)
}

/// Addresses are the files' own, so each mapping is as if its file had been loaded at 0.
fn mapping(image: &ImageUse, id: u64, strings: &mut Strings) -> Mapping {
    let build_id = image.files.as_ref().and_then(|files| files.build_id().map(hex::encode));
    let mut mapping = Mapping {
        id,
        path: strings.id(&image.path),
        build_id: strings.id(&build_id.unwrap_or_default()),
        has_functions: true,
        ..Mapping::default()
    };
    let file = image.files.as_ref().filter(|files| files.identity().origin_symbol.is_empty());
    let code =
        file.and_then(|files| files.file()?.place_at_bias(0, PageSize::SMALLEST).first().copied());
    if let Some(code) = code {
        mapping.start = code.start.0;
        mapping.end = code.start.0.saturating_add(code.length);
        mapping.file_offset = code.file_offset.0;
    }
    mapping
}
