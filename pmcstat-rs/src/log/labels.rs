//! Gives each distinct set of labels a number, and logs it at its first use.

use foldhash::HashMap;
use pmc_labels::{Lost, Watcher};
use pmclog_format::extension::{Extension, Label, LabelSet, LossCause, SampleNote, SampleWord};

use super::Journal;

/// Beyond so many, a set that recurs is logged again. Trace ids seldom do.
pub const MAX_LABEL_SETS: usize = 1 << 16;

/// Keys with their values. Of a repeated key the first counts.
pub type Labels = Vec<(Vec<u8>, Vec<u8>)>;

#[derive(Default)]
pub struct Labeller {
    /// Of the programs that use pmc-labels.
    pub watcher: Option<Watcher>,
    ids: HashMap<Labels, u64>,
    count: u64,
}

impl Labeller {
    fn add_published(
        &mut self,
        pid: i32,
        tid: u32,
        time: u64,
        labels: &mut Labels,
    ) -> Result<(), Lost> {
        if let Some(watcher) = &mut self.watcher {
            let published = watcher.labels_at(pid, tid, time)?;
            labels.extend(published.map(|(key, value)| (key.into(), value.into())));
        }
        Ok(())
    }
}

impl Journal {
    /// Logs what the sample that follows has no room for: its labels, which are `captured` and those
    /// that its thread has published, and a very long period.
    pub fn note_sample(&mut self, time: u64, task: (i32, u32), period: u64, captured: Labels) {
        while let Some(boundary) = self.schedule.as_mut().and_then(|own| own.take_before(time)) {
            self.end_batch(Some(boundary));
        }
        let mut note = SampleNote::default();
        note.period = if period > SampleWord::MAX_PERIOD { period } else { 0 };
        note.label_set = self.label_set(time, task, captured);
        if note != SampleNote::default() {
            self.extension(time, &Extension::SampleNote(note));
        }
    }

    /// The id of a thread's labels at that time, or 0.
    pub(super) fn label_set(
        &mut self,
        time: u64,
        (pid, tid): (i32, u32),
        mut captured: Labels,
    ) -> u64 {
        if self.labeller.add_published(pid, tid, time, &mut captured).is_err() {
            self.loss(time, LossCause::LabelChanges, 1, None);
        }
        let Labeller { ids, count, .. } = &mut self.labeller;
        captured.sort_by(|a, b| a.0.cmp(&b.0));
        captured.dedup_by(|a, b| a.0 == b.0);
        if let Some(&id) = ids.get(&captured).or(captured.is_empty().then_some(&0)) {
            return id;
        }
        if ids.len() == MAX_LABEL_SETS {
            ids.clear();
        }
        *count += 1;
        let (id, mut set) = (*count, LabelSet::default());
        set.id = id;
        set.labels.resize(captured.len(), Label::default());
        set.labels
            .iter_mut()
            .zip(captured.clone())
            .for_each(|(label, own)| (label.key, label.value) = own);
        ids.insert(captured, id);
        self.extension(time, &Extension::Labels(set));
        id
    }

    /// From now on, reads the labels that programs publish.
    pub fn watch_labels(&mut self, is_owner: fn(i32, u32) -> bool) {
        let watcher = self.labeller.watcher.insert(Watcher::new(is_owner));
        watcher.poll();
        #[cfg(target_os = "linux")]
        let _urgency = kmod_shim::os::Urgency::raise_with_new_threads();
        // Without the thread the rings are still emptied between batches, and losses are counted.
        _ = watcher.drain_in_background();
    }
}
