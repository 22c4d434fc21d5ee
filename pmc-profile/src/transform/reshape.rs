//! Changes the frames of stacks, and keeps every sample.

use std::borrow::Cow;
use std::collections::BTreeMap;

use foldhash::HashMap;
use pmc_image::Role;

use crate::model::{
    Frame, Function, Group, GroupId, ImageUse, Location, LocationId, Profile, StackId, Table,
};

impl Profile {
    /// The profile with frames of these names in front of the stacks of each group.
    pub fn with_roots(mut self, names: impl Fn(&Group) -> Vec<String>) -> Self {
        let mut roots = BTreeMap::new();
        let root_of = self.groups.map(names).map(|names| {
            *roots.entry(names.clone()).or_insert_with(|| {
                names.iter().fold(StackId::EMPTY, |parent, name| {
                    let location = self.push_function(Function::label(name));
                    self.push_stack(parent, location)
                })
            })
        });
        // The copy of each stack under each root.
        let mut copies = HashMap::default();
        let mut missing = Vec::new();
        for index in 0..self.rows.len() {
            let (stack, root) = (self.rows[index].stack, root_of[self.rows[index].group]);
            copies.insert((root, StackId::EMPTY), root);
            missing.extend(self.path(stack).take_while(|&own| !copies.contains_key(&(root, own))));
            for own in missing.drain(..).rev() {
                let copy = self.push_stack(copies[&(root, self.parent(own))], self.last(own));
                copies.insert((root, own), copy);
            }
        }
        self.move_samples(|stack, group| copies[&(root_of[group], stack)]);
        self.normalized()
    }

    /// The profile in which each run of frames outside any mapping is one frame. Code without
    /// frame pointers leaves towers of them.
    pub fn without_unknown_runs(mut self) -> Self {
        let is_unknown = self.functions.map(|function| function.is_mark(Function::UNKNOWN));
        if !is_unknown.contains(&true) {
            return self;
        }
        let repeats = |own: &Self, stack| {
            let (parent, location) = (own.parent(stack), own.last(stack));
            parent != StackId::EMPTY
                && own.last(parent) == location
                && is_unknown[own[location].function]
        };
        self.retain_frames(|own, stack| !repeats(own, stack), "");
        self.normalized()
    }

    /// The profile in which the first location with each text stands for all that have it.
    pub fn joined_by_text(mut self, text: impl Fn(&str) -> Cow<'_, str>) -> Self {
        if self.join_locations(text) { self.normalized() } else { self }
    }

    /// The same by their names. It leaves the profile to be normalized.
    pub(crate) fn join_namesakes(&mut self) {
        self.join_locations(|name| name.into());
    }

    /// Returns whether any were joined.
    fn join_locations(&mut self, text: impl Fn(&str) -> Cow<'_, str>) -> bool {
        let mut first_with_text = HashMap::default();
        let first_of = self.locations.entries().map(|(id, location)| {
            *first_with_text.entry(text(&self[location.function].name)).or_insert(id)
        });
        let first_of: Table<LocationId, _> = first_of.collect();
        let has_joined = first_with_text.len() < first_of.len();
        for stack in self.stacks().filter(|_| has_joined) {
            self.stacks[stack].location = first_of[self.last(stack)];
        }
        has_joined
    }

    /// The profile in which each frame is only the name that `name` gives it, its line, and with
    /// `keeps_images` its image. Paths lose their folders. Such frames hold across builds.
    pub fn by_names(mut self, name: impl Fn(Frame<'_>) -> String, keeps_images: bool) -> Self {
        let functions = self.locations.ids().map(|location| {
            let frame = self.frame(location);
            Function {
                name: name(frame).into(),
                is_named: frame.function.is_named || frame.image.is_some(),
                image: frame.function.image.filter(|_| keeps_images),
                ..Function::default()
            }
        });
        self.functions = functions.collect();
        let functions = self.functions.ids();
        for (location, function) in self.locations.values_mut().iter_mut().zip(functions) {
            let Location { file, line, .. } = *location;
            *location = Location { function, file, line, ..Location::default() };
        }
        self.files = self.files.map(|path| path.rsplit('/').next().unwrap_or(path).into());
        self.images = self
            .images
            .map(|image| ImageUse { path: image.base_name().into(), ..ImageUse::default() });
        self.normalized()
    }

    /// The profile in which only the locations that pass `keeps` are finer than their function.
    pub fn with_addresses_of(mut self, keeps: impl Fn(LocationId) -> bool) -> Self {
        for id in self.locations.ids().filter(|&id| !keeps(id)) {
            let Location { function, is_kernel, is_inlined, .. } = self[id];
            self.locations[id] =
                Location { function, is_kernel, is_inlined, ..Location::default() };
        }
        // Generated code is known by its name alone, wherever it lay.
        let is_generated = self.images.map(|image| {
            image
                .files
                .as_ref()
                .is_some_and(|own| matches!(own.identity().role, Role::Anonymous(_)))
        });
        for function in self.functions.values_mut() {
            if function.image.is_some_and(|image| is_generated[image]) {
                function.start = None;
                function.size = 0;
            }
        }
        self.normalized()
    }

    /// The profile with each group changed, or with `None` left out.
    pub fn regrouped(mut self, change: impl Fn(&Group) -> Option<Group>) -> Self {
        let groups = self.groups.map(change);
        self.rows.retain(|row| groups[row.group].is_some());
        self.timed_samples.retain(|sample| groups[sample.group].is_some());
        for (id, group) in groups.entries() {
            let Some(group) = group else { continue };
            let unit = self.weight_unit(&self[id].event);
            self.weight_units.insert(group.event.clone(), unit);
            self.groups[id] = group.clone();
        }
        self.normalized()
    }

    /// Leaves out the innermost frame of each stack that fails `keeps`. Samples that would have
    /// no frame left get one called `stand_in`.
    pub(crate) fn retain_frames(&mut self, keeps: impl Fn(&Self, StackId) -> bool, stand_in: &str) {
        let mut new_ids: Table<StackId, StackId> = self.fold_stacks(
            StackId::EMPTY,
            |outer, stack| if keeps(self, stack) { stack } else { outer },
        );
        for stack in self.stacks() {
            self.stacks[stack].parent = new_ids[self.parent(stack)];
        }
        let location = self.push_function(Function::label(stand_in));
        let stand_in = self.push_stack(StackId::EMPTY, location);
        for new_id in new_ids.values_mut().iter_mut().skip(1) {
            if *new_id == StackId::EMPTY {
                *new_id = stand_in;
            }
        }
        self.move_samples(|stack, _| new_ids[stack]);
    }

    pub(crate) fn move_samples(&mut self, new_stack: impl Fn(StackId, GroupId) -> StackId) {
        for row in &mut self.rows {
            row.stack = new_stack(row.stack, row.group);
        }
        for sample in &mut self.timed_samples {
            sample.stack = new_stack(sample.stack, sample.group);
        }
    }
}
