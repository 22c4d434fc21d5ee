//! Adds up profiles as they come, in memory that follows the sum and not their number.

use foldhash::HashMap;

use crate::model::{Function, Location, Profile, Row, StackId, TimedSample, Unit, Weighting};

/// The sum of some profiles, in which equal functions, stacks and groups are one.
#[derive(Debug, Default)]
pub struct Merger {
    sum: Option<Profile>,
    /// The size of the sum when it was last normalized.
    normal_size: usize,
}

impl Merger {
    /// Adds a profile.
    pub fn add(&mut self, profile: Profile) {
        let Some(mut sum) = self.sum.take() else {
            self.normal_size = profile.size();
            self.sum = Some(profile);
            return;
        };
        sum.append(profile);
        if sum.size() > 2 * self.normal_size {
            sum = sum.normalized();
            self.normal_size = sum.size();
        }
        self.sum = Some(sum);
    }

    /// The sum.
    pub fn finish(self) -> Profile {
        let sum = self.sum.unwrap_or_default();
        if sum.size() > self.normal_size { sum.normalized() } else { sum }
    }
}

impl FromIterator<Profile> for Profile {
    fn from_iter<I: IntoIterator<Item = Self>>(profiles: I) -> Self {
        let mut merger = Merger::default();
        for profile in profiles {
            merger.add(profile);
        }
        merger.finish()
    }
}

impl Profile {
    fn size(&self) -> usize {
        self.stacks.len() + self.rows.len()
    }

    fn append(&mut self, other: Self) {
        let mut known: HashMap<_, _> = (self.images.entries())
            .map(|(id, image)| {
                ((image.path.clone(), image.build.clone(), image.files.is_some()), id)
            })
            .collect();
        let images = other.images.map(|image| {
            let key = (image.path.clone(), image.build.clone(), image.files.is_some());
            let Some(&id) = known.get(&key) else {
                return *known.entry(key).or_insert(self.images.push(image.clone()));
            };
            self.images[id].samples += image.samples;
            self.images[id].unnamed += image.unnamed;
            id
        });
        let functions = other.functions.map(|function| {
            let image = function.image.map(|image| images[image]);
            self.functions.push(Function { image, ..function.clone() })
        });
        let files = other.files.map(|file| self.files.push(file.clone()));
        let locations = other.locations.map(|&location| {
            let file = location.file.map(|file| files[file]);
            self.locations.push(Location {
                function: functions[location.function],
                file,
                ..location
            })
        });
        let stacks = other.fold_stacks(StackId::EMPTY, |parent, stack| {
            self.push_stack(parent, locations[other.last(stack)])
        });
        let groups = other.groups.map(|group| self.groups.push(group.clone()));
        self.rows.extend(other.rows.iter().map(|&row| Row {
            stack: stacks[row.stack],
            group: groups[row.group],
            ..row
        }));
        self.timed_samples.extend(other.timed_samples.iter().map(|&sample| TimedSample {
            stack: stacks[sample.stack],
            group: groups[sample.group],
            ..sample
        }));
        // An import may have no numbers of samples to show.
        if other.weighting == Weighting::Period {
            self.weighting = other.weighting;
        }
        for (&depth, samples) in &other.depths {
            *self.depths.entry(depth).or_default() += samples;
        }
        for (event, &unit) in &other.weight_units {
            // Weights in different units cannot be added up, but samples can.
            let known = self.weight_units.entry(event.clone()).or_insert(unit);
            if *known != unit {
                *known = Unit::Samples;
            }
        }
    }
}
