//! Joins the equal entries of a profile's tables, drops the unused ones, and puts the rest in order.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use rayon::prelude::*;

use super::code::Function;
use super::profile::{Profile, Stack};
use super::rows::Row;
use super::table::{FunctionId, Id, ImageId, LocationId, StackId, Table};
use super::weight::Spread;

impl Profile {
    /// The same profile in the order that [`Profile`] promises.
    pub(crate) fn normalized(mut self) -> Self {
        let mut used_stacks = self.stacks.map(|_| false);
        let mut used_groups = self.groups.map(|_| false);
        for row in &self.rows {
            used_stacks[row.stack] = true;
            used_groups[row.group] = true;
        }
        let mut used_locations = self.locations.map(|_| false);
        for stack in self.stacks().rev() {
            if used_stacks[stack] {
                used_stacks[self.parent(stack)] = true;
                used_locations[self.last(stack)] = true;
            }
        }
        let locations = self.order_locations(&used_locations);
        let stacks = self.order_stacks(&used_stacks, &locations);
        let groups = order(&mut self.groups, &used_groups);
        self.timed_samples.par_iter_mut().for_each(|sample| {
            sample.stack = stacks[sample.stack];
            sample.group = groups[sample.group];
        });
        self.rows.par_iter_mut().for_each(|row| {
            row.stack = stacks[row.stack];
            row.group = groups[row.group];
        });
        self.rows.par_sort_unstable_by_key(|row| row.key());
        Row::join_neighbours(&mut self.rows);
        self.choose_units();
        self
    }

    /// Returns the new id of each location that is used.
    fn order_locations(&mut self, used: &Table<LocationId, bool>) -> Table<LocationId, LocationId> {
        let mut used_functions = self.functions.map(|_| false);
        let mut used_files = self.files.map(|_| false);
        for (_, location) in self.locations.entries().filter(|(id, _)| used[*id]) {
            used_functions[location.function] = true;
            if let Some(file) = location.file {
                used_files[file] = true;
            }
        }
        let functions = self.order_functions(&used_functions);
        let files = order(&mut self.files, &used_files);
        for location in self.locations.values_mut() {
            location.function = functions[location.function];
            location.file = location.file.map(|file| files[file]);
        }
        order(&mut self.locations, used)
    }

    fn order_functions(&mut self, used: &Table<FunctionId, bool>) -> Table<FunctionId, FunctionId> {
        let images = self.first_images();
        for function in self.functions.values_mut() {
            function.image = function.image.map(|image| images[image]);
        }
        let name_of = |id: FunctionId| {
            let function = &self[id];
            (&function.name, function.image.map(|image| (&self[image].path, image)))
        };
        // Those that tell most of themselves come first, so that the others can join them.
        let place_of = |id: FunctionId| {
            let Function { start, declaration, is_named, size, .. } = &self[id];
            (start.is_none(), start, declaration.is_none(), declaration, is_named, size)
        };
        let mut ids: Vec<_> = self.functions.ids().filter(|&id| used[id]).collect();
        ids.par_sort_unstable_by(|&a, &b| {
            name_of(a).cmp(&name_of(b)).then_with(|| place_of(a).cmp(&place_of(b)))
        });

        let mut functions = Table::default();
        let mut new_ids = self.functions.map(|_| FunctionId::default());
        for namesakes in ids.chunk_by(|&a, &b| name_of(a) == name_of(b)) {
            let first = FunctionId::from_index(functions.len());
            // `None` where several have it, so that inlined copies belong to none of them.
            let mut by_declaration = HashMap::default();
            let is_same = |&a: &FunctionId, &b: &FunctionId| {
                let (a, b) = (&self[a], &self[b]);
                a.start == b.start && (a.start.is_some() || a.declaration == b.declaration)
            };
            for same in namesakes.chunk_by(is_same) {
                let function = &self[same[0]];
                let known = match (function.start, &function.declaration) {
                    (Some(_), _) => None,
                    (None, None) => (functions.len() > first.index()).then_some(first),
                    (None, declaration) => by_declaration.get(declaration).copied().flatten(),
                };
                let new_id = known.unwrap_or_else(|| functions.push(function.clone()));
                let entry = by_declaration.entry(&function.declaration);
                entry.and_modify(|only| *only = None).or_insert(Some(new_id));
                for &id in same {
                    new_ids[id] = new_id;
                }
            }
        }
        self.functions = functions;
        new_ids
    }

    /// For each image, the first that is the same build. That of a text may be any build.
    fn first_images(&self) -> Table<ImageId, ImageId> {
        let mut by_build = HashMap::default();
        let mut by_path = HashMap::default();
        for (id, image) in self.images.entries().filter(|(_, image)| image.files.is_some()) {
            by_build.entry((&image.path, &image.build)).or_insert(id);
            by_path.entry(&image.path).or_insert(id);
        }
        let first = self.images.entries().map(|(id, image)| match image.files {
            Some(_) => by_build[&(&image.path, &image.build)],
            None => *by_path.entry(&image.path).or_insert(id),
        });
        first.collect()
    }

    /// Walks the tree from its root, and joins the siblings that have one location.
    fn order_stacks(
        &mut self,
        used: &Table<StackId, bool>,
        locations: &Table<LocationId, LocationId>,
    ) -> Table<StackId, StackId> {
        let mut first_child = self.stacks.map(|_| StackId::EMPTY);
        let mut next_sibling = first_child.clone();
        for stack in self.stacks().filter(|&stack| used[stack]) {
            next_sibling[stack] = std::mem::replace(&mut first_child[self.parent(stack)], stack);
        }
        let mut stacks = Table::default();
        let mut new_ids = self.stacks.map(|_| StackId::EMPTY);
        // The new parent, the new location and the old id of those that are still to come.
        let mut pending = vec![(StackId::EMPTY, LocationId::default(), StackId::EMPTY)];
        let mut children = Vec::new();
        while let Some(&(parent, location, _)) = pending.last() {
            let new_id = stacks.push(Stack { parent, location });
            while let Some((.., old)) =
                pending.pop_if(|next| (next.0, next.1) == (parent, location))
            {
                new_ids[old] = new_id;
                let mut child = first_child[old];
                while child != StackId::EMPTY {
                    children.push((new_id, locations[self.last(child)], child));
                    child = next_sibling[child];
                }
            }
            children.sort_unstable_by_key(|&(_, location, _)| Reverse(location));
            pending.append(&mut children);
        }
        self.stacks = stacks;
        new_ids
    }

    fn choose_units(&mut self) {
        let mut positions = BTreeMap::new();
        let position_of = self.groups.map(|group| {
            let next = positions.len();
            *positions.entry(group.event.clone()).or_insert(next)
        });
        let mut spreads = vec![Spread::default(); positions.len()];
        for row in &self.rows {
            spreads[position_of[row.group]].add(row, self[row.group].state.is_some());
        }
        let units = positions.into_iter().map(|(event, position)| {
            let unit = spreads[position].choose(self.weighting, self.weight_unit(&event));
            (event, unit)
        });
        self.units = units.collect();
        self.group_units = self.groups.map(|group| self.units[&group.event]);
    }
}

/// Leaves in `table` the distinct values that are used, in order. Returns the new id of each.
fn order<I, T>(table: &mut Table<I, T>, used: &Table<I, bool>) -> Table<I, I>
where
    I: Id + Ord + Send,
    T: Ord + Clone + Send,
{
    let entries = table.entries().filter(|(id, _)| used[*id]);
    let mut entries: Vec<_> = entries.map(|(id, value)| (value.clone(), id)).collect();
    entries.par_sort_unstable();
    let mut new_ids = table.map(|_| I::from_index(0));
    *table = Table::default();
    for same in entries.chunk_by(|a, b| a.0 == b.0) {
        let new_id = table.push(same[0].0.clone());
        for &(_, old) in same {
            new_ids[old] = new_id;
        }
    }
    new_ids
}
