//! Resolves the records of a log while it is being written.

use pmclog_format::extension::{Assembler, Extension, SampleNote};
use pmclog_format::{Body, Preamble, RawRecord};

use super::context::Context;
use super::events::Event;
use super::facts::Facts;
use super::images::{LoggedImage, LoggedImageId};
use super::moment::Moment;
use super::options::Options;
use super::sample::{Resolver, Sample};
use crate::input::{RawSample, Wait};

/// Follows a log whose records arrive in time order, as those of pmcstat-rs do.
///
/// It keeps only the present state of living processes, so it can run for as long as they do.
#[derive(Debug)]
pub struct Live {
    pub(crate) context: Context,
    assembler: Assembler,
    /// What the last record said of the next.
    note: SampleNote,
    is_settled: bool,
}

impl Live {
    /// Starts before a log's first record.
    pub fn new(preamble: &Preamble, options: &Options) -> Self {
        let mut context = Context::new(preamble, options, "");
        context.history.forgets_past = true;
        Self {
            context,
            assembler: Assembler::default(),
            note: SampleNote::default(),
            is_settled: false,
        }
    }

    /// Takes the next record, and returns it resolved if it is a sample.
    pub fn push<'a>(&'a mut self, raw: &RawRecord<'a>) -> Option<Sample<'a>> {
        let moment = Moment::in_file_order(raw);
        let Some(sample) = self.context.pmclog_decoder().decode(raw, &mut self.note) else {
            self.change(raw, moment);
            return None;
        };
        self.count(&sample);
        Resolver::new(&self.context).resolve(sample, moment)
    }

    /// Takes the next record in place of [`Self::push`], if it is a wait. Visits it and its waker.
    pub fn push_wait(&mut self, raw: &RawRecord<'_>, mut visit: impl FnMut(&Sample<'_>)) {
        let Some((sample, wait)) = Wait::in_record(raw) else { return };
        self.context.finish_allocation(None);
        self.context.events.declare_waits();
        self.count(&sample);
        let sample = self.context.with_stack(RawSample { wait: Some(&wait), ..sample }, wait.stack);
        let sample = Resolver::new(&self.context).resolve(sample, Moment::in_file_order(raw));
        sample.into_iter().chain(sample.and_then(|own| own.waker())).for_each(|own| visit(&own));
    }

    fn count(&mut self, sample: &RawSample<'_>) {
        let context = &mut self.context;
        if !std::mem::replace(&mut self.is_settled, true) {
            context.finish_allocation(None);
            context.settle_conventions();
        }
        let version = context.facts.format.version;
        context.events.count(sample.counter, sample.offset, sample.cpu, 1, version);
    }

    fn change(&mut self, raw: &RawRecord<'_>, moment: Moment) {
        let (Ok(record), Ok(extension)) = (raw.decode(), self.assembler.push(raw)) else { return };
        let context = &mut self.context;
        if let Some(Extension::Mapping(mapping)) = &extension {
            context.history.apply_mapping(moment, mapping, &mut context.images);
        }
        context.learn(raw, &record.body, extension);
        context.history.assumptions.page = context.facts.page_size;
        context.history.apply(moment, &record.body, &mut context.images);
        self.is_settled &= !matches!(record.body, Body::Allocate(_) | Body::MapIn(_));
    }

    /// Gives the images the names that the log has brought so far.
    pub(crate) fn refresh_names(&mut self) {
        self.context.images.refresh();
    }

    /// Forgets an image that nothing maps any more, and that the log will not name again.
    pub fn forget_image(&mut self, logged_id: u32) {
        self.context.images.forget(logged_id);
    }

    /// What the log has said of itself so far.
    pub fn facts(&self) -> &Facts {
        &self.context.facts
    }

    /// Its events so far.
    pub fn events(&self) -> &[Event] {
        &self.context.events.list
    }

    /// One of its images.
    pub fn image(&self, id: LoggedImageId) -> &LoggedImage {
        &self.context.images[id]
    }
}
