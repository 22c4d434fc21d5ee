//! What the parsers of texts fill.

use std::sync::Arc;

use foldhash::HashMap;
use indexmap::IndexMap;

use super::lines::Line;
use crate::error::{Cause, Warning};
use crate::limits;
use crate::model::{
    Function, Group, GroupId, ImageId, ImageUse, Labels, Location, LocationId, Profile, Row,
    StackId,
};

/// A frame as a text gives it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct TextFrame {
    pub name: Arc<str>,
    pub image: Option<Arc<str>>,
    pub is_named: bool,
    pub is_kernel: bool,
    pub is_inlined: bool,
}

#[derive(Default)]
pub struct Stacks {
    pub profile: Profile,
    pub warnings: Vec<Warning>,
    /// The number of lines that were not understood, and the first.
    pub bad_lines: Option<(u64, u64)>,
    /// The group and the samples of each event.
    pub events: IndexMap<String, (GroupId, u64)>,
    host: Labels,
    images: HashMap<Arc<str>, ImageId>,
    locations: HashMap<TextFrame, LocationId>,
    /// Lines mostly begin as the one before them did.
    previous: Vec<StackId>,
    samples: u64,
    frames: u64,
}

impl Stacks {
    pub fn new(host: &str) -> Self {
        Self { host: Labels::from_iter([(Labels::HOST, host)]), ..Self::default() }
    }

    pub fn location(&mut self, frame: TextFrame) -> LocationId {
        let Self { profile, images, .. } = self;
        *self.locations.entry(frame).or_insert_with_key(|frame| {
            let image = frame.image.clone().map(|path| {
                let image = ImageUse { path: path.clone(), ..ImageUse::default() };
                *images.entry(path).or_insert_with(|| profile.images.push(image))
            });
            let TextFrame { is_named, is_kernel, is_inlined, .. } = *frame;
            let function =
                Function { name: frame.name.clone(), is_named, image, ..Function::default() };
            let function = profile.functions.push(function);
            profile.locations.push(Location {
                function,
                is_kernel,
                is_inlined,
                ..Location::default()
            })
        })
    }

    /// `locations` are root first.
    pub fn add(
        &mut self,
        event: &str,
        locations: &[LocationId],
        samples: u64,
    ) -> Result<(), Cause> {
        self.samples = self.samples.saturating_add(samples);
        self.frames += locations.len() as u64;
        limits::TEXT_SAMPLES.check(self.samples)?;
        limits::TEXT_FRAMES.check(self.frames)?;
        limits::COUNTERS.check(self.events.len() as u64)?;
        let profile = &mut self.profile;
        let (group, sum) = self.events.entry(event.into()).or_insert_with(|| {
            let group =
                Group { event: event.into(), labels: self.host.clone(), ..Group::default() };
            (profile.groups.push(group), 0)
        });
        *sum += samples;
        if samples == 0 {
            return Ok(());
        }
        let pairs = self.previous.iter().zip(locations);
        let shared =
            pairs.take_while(|&(&stack, &location)| profile.last(stack) == location).count();
        self.previous.truncate(shared);
        let mut stack = self.previous.last().copied().unwrap_or(StackId::EMPTY);
        for &location in &locations[shared..] {
            stack = profile.push_stack(stack, location);
            self.previous.push(stack);
        }
        let (weight, squares) = (samples, samples.into());
        profile.rows.push(Row { stack, group: *group, samples, weight, squares, ..Row::default() });
        Ok(())
    }

    pub fn skip(&mut self, line: &Line<'_>) {
        self.bad_lines.get_or_insert((0, line.number)).0 += 1;
    }
}
