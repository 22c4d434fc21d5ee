//! What the parsers of imports fill.

use std::sync::Arc;

use foldhash::HashMap;
use indexmap::IndexMap;

use super::read::Imported;
use crate::error::{Cause, Warning};
use crate::limits;
use crate::model::{
    Contents, FileId, Function, Group, GroupId, ImageId, ImageUse, Labels, Location, LocationId,
    Profile, Row, StackId, TimedSample, Unit,
};

/// A frame as an import gives it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NamedFrame {
    /// Without its image.
    pub function: Function,
    pub image: Option<Arc<str>>,
    pub source: Option<(Arc<str>, u32)>,
    pub is_kernel: bool,
    pub is_inlined: bool,
}

impl NamedFrame {
    /// A `name` such as `libc.so.7+0x12f0` or `[unknown]` is no function's.
    pub fn new(name: &str, image: Option<&str>) -> Self {
        let is_named = name != Function::UNKNOWN && file_of_address(name).is_none();
        let function = Function { name: name.into(), is_named, ..Function::default() };
        let is_kernel = image.is_some_and(is_kernel_image);
        Self { function, image: image.map(Into::into), is_kernel, ..Self::default() }
    }

    /// Code without a name, at an `address` such as `0x12f0`.
    pub fn at(address: &str, image: Option<&str>) -> Self {
        let name = image.map(|path| format!("{}+{address}", base_name(path)));
        Self::new(name.as_deref().unwrap_or(Function::UNKNOWN), image)
    }
}

pub fn is_address(word: &str) -> bool {
    word.strip_prefix("0x").is_some_and(is_hexadecimal)
}

pub fn is_hexadecimal(digits: &str) -> bool {
    (1..=16).contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// What precedes the address in `FILE+0xADDRESS`, or the offset in `NAME+0xOFFSET`.
pub fn file_of_address(name: &str) -> Option<&str> {
    name.rsplit_once('+').filter(|(_, address)| is_address(address)).map(|(file, _)| file)
}

fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// By the names that FreeBSD, Linux, illumos and macOS give to kernels and modules.
fn is_kernel_image(path: &str) -> bool {
    const OF_USERS: &str = "anon heap JIT rtld stack unknown uprobes vdso vectors vsyscall";
    let file = base_name(path);
    match file.strip_prefix('[') {
        Some(name) => !OF_USERS.split(' ').any(|own| name.starts_with(own)),
        None => {
            matches!(file, "kernel" | "unix" | "genunix" | "mach_kernel")
                || file.starts_with("vmlinux")
                || file.ends_with(".ko")
                || file.contains(".ko.")
        }
    }
}

#[derive(Default)]
pub struct Builder {
    pub profile: Profile,
    pub warnings: Vec<Warning>,
    pub contents: Contents,
    /// The number of lines that were not understood, and the first.
    bad_lines: Option<(u64, u64)>,
    odd_lines: Option<(u64, u64)>,
    /// The other name and the samples of each.
    events: IndexMap<Arc<str>, (Option<String>, u64)>,
    host: Arc<str>,
    images: HashMap<Arc<str>, ImageId>,
    files: HashMap<Arc<str>, FileId>,
    locations: HashMap<NamedFrame, LocationId>,
    stacks: HashMap<(StackId, LocationId), StackId>,
    groups: HashMap<Group, GroupId>,
    plain_groups: HashMap<Arc<str>, GroupId>,
    /// The row of each stack and group that has single samples.
    rows: HashMap<(StackId, GroupId), usize>,
    samples: u64,
    frames: u64,
    text_bytes: u64,
}

impl Builder {
    pub fn new(host: &str) -> Self {
        Self { host: host.into(), ..Self::default() }
    }

    pub fn location(&mut self, frame: NamedFrame) -> LocationId {
        let Self { profile, images, files, contents, .. } = self;
        *self.locations.entry(frame).or_insert_with_key(|frame| {
            let image = frame.image.clone().map(|path| {
                let image = ImageUse { path: path.clone(), ..ImageUse::default() };
                *images.entry(path).or_insert_with(|| profile.images.push(image))
            });
            let (file, line) = frame.source.clone().unzip();
            let file = file.map(|path| {
                *files.entry(path).or_insert_with_key(|path| profile.files.push(path.clone()))
            });
            contents.lines |= file.is_some();
            let function = profile.functions.push(Function { image, ..frame.function.clone() });
            let NamedFrame { is_kernel, is_inlined, .. } = *frame;
            let location = Location { function, is_kernel, is_inlined, ..Location::default() };
            profile.locations.push(Location { file, line, ..location })
        })
    }

    /// Counts a frame's text against a limit, for a format in which many can share one string.
    pub fn charge(&mut self, frame: &NamedFrame) -> Result<(), Cause> {
        let texts = [
            Some(&frame.function.name),
            frame.image.as_ref(),
            frame.source.as_ref().map(|own| &own.0),
        ];
        self.charge_bytes(texts.into_iter().flatten().map(|text| text.len()).sum())
    }

    pub fn charge_bytes(&mut self, length: usize) -> Result<(), Cause> {
        self.text_bytes += length as u64 + 64;
        limits::PPROF_TEXT.check(self.text_bytes)
    }

    /// `locations` are root first. With none, it is `[unknown]`.
    pub fn stack(
        &mut self,
        locations: impl IntoIterator<Item = LocationId>,
    ) -> Result<StackId, Cause> {
        let mut stack = StackId::EMPTY;
        for location in locations {
            self.frames += 1;
            limits::TEXT_FRAMES.check(self.frames)?;
            let new = || self.profile.push_stack(stack, location);
            stack = *self.stacks.entry((stack, location)).or_insert_with(new);
        }
        if stack != StackId::EMPTY {
            return Ok(stack);
        }
        let unknown = self.location(NamedFrame::new(Function::UNKNOWN, None));
        self.stack(vec![unknown])
    }

    /// Declares an event, unless it is known. Its weights count `unit`.
    pub fn event(
        &mut self,
        name: &str,
        unit: Unit,
        alias: Option<&str>,
    ) -> Result<Arc<str>, Cause> {
        if let Some((known, _)) = self.events.get_key_value(name) {
            return Ok(known.clone());
        }
        let name = Arc::<str>::from(name);
        self.events.insert(name.clone(), (alias.map(Into::into), 0));
        self.profile.weight_units.insert(name.clone(), unit);
        limits::COUNTERS.check(self.events.len() as u64).map(|()| name)
    }

    /// The host's label, and then `own`.
    pub fn labels<'a>(&'a self, own: impl IntoIterator<Item = (&'a str, &'a str)>) -> Labels {
        [(Labels::HOST, &*self.host)].into_iter().chain(own).collect()
    }

    pub fn group(&mut self, group: Group) -> GroupId {
        let Group { process, thread, cpu, .. } = &group;
        self.contents.processes |= process.is_some() || thread.is_some();
        self.contents.pids |= process.as_ref().is_some_and(|task| task.id >= 0);
        self.contents.threads |= thread.is_some();
        self.contents.cpus |= cpu.is_some();
        *self
            .groups
            .entry(group)
            .or_insert_with_key(|group| self.profile.groups.push(group.clone()))
    }

    /// That of samples of which only the event is known.
    pub fn plain_group(&mut self, event: &str, unit: Unit) -> Result<GroupId, Cause> {
        if let Some(&group) = self.plain_groups.get(event) {
            return Ok(group);
        }
        let (event, labels) = (self.event(event, unit, None)?, self.labels([]));
        let group = self.group(Group { event: event.clone(), labels, ..Group::default() });
        Ok(*self.plain_groups.entry(event).or_insert(group))
    }

    fn count(&mut self, group: GroupId, samples: u64) -> Result<(), Cause> {
        self.samples = self.samples.saturating_add(samples);
        limits::TEXT_SAMPLES.check(self.samples)?;
        self.events[&self.profile.groups[group].event].1 += samples;
        let rows = self.profile.rows.len().max(self.profile.timed_samples.len());
        limits::IMPORTED_ROWS.check(rows as u64)
    }

    /// Adds samples that together have this weight, and are taken to share it evenly.
    pub fn add(
        &mut self,
        stack: StackId,
        group: GroupId,
        samples: u64,
        weight: u64,
    ) -> Result<(), Cause> {
        if samples > 0 {
            let squares = u128::from(weight).pow(2) / u128::from(samples);
            self.profile.rows.push(Row {
                stack,
                group,
                samples,
                weight,
                squares,
                ..Row::default()
            });
        }
        self.count(group, samples)
    }

    pub fn add_sample(&mut self, sample: TimedSample) -> Result<(), Cause> {
        let rows = &mut self.profile.rows;
        let position = *self.rows.entry((sample.stack, sample.group)).or_insert(rows.len());
        match rows.get_mut(position) {
            Some(row) => row.add(&Row::of(&sample)),
            None => rows.push(Row::of(&sample)),
        }
        self.profile.timed_samples.push(sample);
        self.contents.samples = true;
        self.count(sample.group, 1)
    }

    /// Notes that the line with this number could not be read.
    pub fn skip(&mut self, line: u64) {
        self.bad_lines.get_or_insert((0, line)).0 += 1;
    }

    /// Notes that it was read, but may be no data.
    pub fn doubt(&mut self, line: u64) {
        self.odd_lines.get_or_insert((0, line)).0 += 1;
    }

    pub fn finish(self) -> Imported {
        let Self { profile, mut warnings, contents, events, .. } = self;
        warnings.extend(self.bad_lines.map(|(count, first)| Warning::BadLines(count, first)));
        warnings.extend(self.odd_lines.map(|(count, first)| Warning::OddLines(count, first)));
        let events = events.into_iter().map(|(name, (alias, samples))| (name, alias, samples));
        Imported { events: events.collect(), contents, warnings, stacks: profile.normalized() }
    }
}
