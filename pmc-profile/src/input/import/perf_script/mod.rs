//! What `perf script` prints: for each sample a heading, and then its frames, innermost first.

mod fields;
mod guess;

use std::sync::Arc;

use fields::{Heading, PrintedFrame};
use foldhash::HashMap;
use guess::Form;
pub use guess::Guess;

use super::builder::{Builder, NamedFrame};
use super::lines::Line;
use crate::error::{Cause, Warning};
use crate::input::cores::{self, CORE_LABEL};
use crate::limits;
use crate::model::{Group, GroupId, Task, TimedSample, Unit};

struct Pending {
    group: GroupId,
    weight: u64,
    nanoseconds: u64,
    line: u64,
    /// The one in its heading, which stands for a stack if there is none.
    own_frame: Option<(u64, NamedFrame)>,
    frames: Vec<(u64, NamedFrame)>,
    has_heading: bool,
}

#[derive(Default)]
pub struct Parser {
    form: Form,
    keeps_cores_apart: bool,
    has_images: bool,
    sample: Option<Pending>,
    follows_blank: bool,
    lacks_times: bool,
    /// The name of each process's main thread, or else of the first that was sampled.
    names: HashMap<i64, Arc<str>>,
}

impl Parser {
    pub fn new(guess: &Guess, keeps_cores_apart: bool) -> Result<Self, Cause> {
        let form = guess.form();
        match guess.has_chains || form.has_time_or_event() {
            true => Ok(Self { form, keeps_cores_apart, ..Self::default() }),
            false => Err(Cause::UnpartedSamples),
        }
    }

    pub fn add(&mut self, line: &Line<'_>, to: &mut Builder) -> Result<(), Cause> {
        let follows_blank = std::mem::replace(&mut self.follows_blank, line.text.is_empty());
        let is_indented = line.indent() > 0;
        if line.text.is_empty() || line.text.starts_with("# ") || line.text == "#" {
            return Ok(());
        }
        // A thread may have a name such as `dd`, and a mail may have lost the frames' indentation.
        let has_tab = line.text.starts_with('\t');
        let is_name =
            self.form.is_bare() && !is_indented && (follows_blank || self.sample.is_none());
        let heading = Heading::parse(line.text)
            .or_else(|| Heading::of_name(line.text).filter(|_| is_name))
            .filter(|own| !has_tab && self.form.fits(own));
        // An editor may have dropped the last ending, but not the image before it.
        if self.has_images
            && !line.has_ending
            && line.text.contains(' ')
            && !line.text.ends_with(')')
            && (heading.is_some() || fields::frame(line.text).is_some())
        {
            let cut = self.sample.take_if(|_| heading.is_none());
            to.warnings.push(Warning::CutEntry(cut.map_or(line.number, |own| own.line)));
            return Ok(());
        }
        self.has_images |= line.text.ends_with("])") || line.text.contains(" (/");
        let has_own_frame = self.sample.as_ref().is_some_and(|own| own.own_frame.is_some());
        let may_be_frame = has_tab
            || heading.as_ref().is_none_or(|own| own.nanoseconds.is_none() && !own.is_clear())
                && !has_own_frame
                && (is_indented || !follows_blank && self.sample.is_some());
        if let Some(frame) = fields::frame(line.text).filter(|_| may_be_frame) {
            if self.sample.as_ref().is_none_or(|own| !own.has_heading && follows_blank) {
                self.begin(None, line.number, to)?;
            }
            return self.add_frame(&frame);
        }
        match heading {
            Some(heading) if heading.rest.starts_with("PERF_RECORD_LOST") => to.skip(line.number),
            Some(heading) if heading.is_of_record() => {}
            Some(heading) => self.begin(Some(&heading), line.number, to)?,
            None if is_indented && self.add_source(line.text.trim_start()).is_some() => {}
            None => to.skip(line.number),
        }
        Ok(())
    }

    fn add_frame(&mut self, frame: &PrintedFrame<'_>) -> Result<(), Cause> {
        let Some(sample) = &mut self.sample else { return Ok(()) };
        sample.frames.push((frame.address, frame.named()));
        limits::STACK_FRAMES.check(sample.frames.len() as u64)
    }

    /// Takes the line that `-F +srcline` adds to a frame.
    fn add_source(&mut self, text: &str) -> Option<()> {
        let sample = self.sample.as_mut()?;
        let (_, frame) = sample.frames.last_mut().or(sample.own_frame.as_mut())?;
        let place = text.strip_suffix(" (inlined)").inspect(|_| frame.is_inlined = true);
        let place = place.unwrap_or(text);
        // Without a line, perf prints the image and the address.
        if !place.ends_with(']') {
            let (file, line) = place.rsplit_once(':')?;
            frame.source = Some((file.into(), line.parse().ok()?)).filter(|own| own.1 > 0);
        }
        Some(())
    }

    fn begin(
        &mut self,
        heading: Option<&Heading<'_>>,
        line: u64,
        to: &mut Builder,
    ) -> Result<(), Cause> {
        self.end_sample(to)?;
        let (has_heading, absent) = (heading.is_some(), Heading::default());
        let heading = heading.unwrap_or(&absent);
        let printed = heading.event.unwrap_or("samples");
        let (core, name) = cores::split(printed).filter(|_| !self.keeps_cores_apart).unzip();
        let name = name.as_deref().unwrap_or(printed);
        let unit = if heading.period.is_some() { Unit::of_event(name) } else { Unit::Samples };
        to.contents.periods |= heading.period.is_some();
        self.lacks_times |= heading.nanoseconds.is_none();

        let task =
            |id: Option<i64>| Task { name: heading.name.into(), id: id.unwrap_or(Task::NO_ID) };
        let has_task = !heading.name.is_empty() || heading.tid.is_some();
        if let Some(pid) = heading.pid.filter(|&pid| pid >= 0)
            && (heading.tid == Some(pid) || !self.names.contains_key(&pid))
        {
            self.names.insert(pid, heading.name.into());
        }
        let group = Group {
            event: to.event(name, unit, None)?,
            process: has_task.then(|| task(heading.pid)),
            thread: heading.tid.map(|tid| task(Some(tid))),
            cpu: heading.cpu,
            labels: to.labels(core.map(|core| (CORE_LABEL, core))),
            ..Group::default()
        };
        self.sample = Some(Pending {
            group: to.group(group),
            weight: heading.period.unwrap_or(1),
            nanoseconds: heading.nanoseconds.unwrap_or(0),
            line,
            own_frame: fields::last_frame(heading.rest).map(|own| (own.address, own.named())),
            frames: Vec::new(),
            has_heading,
        });
        Ok(())
    }

    fn end_sample(&mut self, to: &mut Builder) -> Result<(), Cause> {
        let Some(Pending { group, weight, nanoseconds, line, own_frame, mut frames, .. }) =
            self.sample.take()
        else {
            return Ok(());
        };
        frames.extend(own_frame.filter(|_| frames.is_empty()));
        // An inlined frame is printed without its image, before the one that has its address too.
        let mut outer: Option<(u64, NamedFrame)> = None;
        let mut locations = Vec::with_capacity(frames.len());
        for (address, mut frame) in frames.into_iter().rev() {
            match outer.as_ref().filter(|outer| outer.0 == address) {
                Some((_, outer)) if frame.is_inlined => {
                    (frame.image, frame.is_kernel) = (outer.image.clone(), outer.is_kernel);
                }
                _ => frame.is_inlined = false,
            }
            locations.push(to.location(frame.clone()));
            outer = Some((address, frame));
        }
        let stack = to.stack(locations)?;
        let is_idle = to.profile[group].thread.as_ref().is_some_and(|thread| thread.id == 0);
        to.add_sample(TimedSample {
            stack,
            group,
            is_idle,
            weight,
            nanoseconds,
            length: 0,
            offset: line,
        })
    }

    pub fn finish(mut self, to: &mut Builder) -> Result<(), Cause> {
        self.end_sample(to)?;
        to.contents.times = to.contents.samples && !self.lacks_times;
        // Each sample has only its thread's name.
        for Group { process, thread, .. } in to.profile.groups.values_mut() {
            if let Some((process, thread)) = process.as_mut().zip(thread.as_ref())
                && let Some(name) = self.names.get(&process.id).filter(|_| thread.id != process.id)
            {
                process.name = name.clone();
            }
        }
        Ok(())
    }
}
