//! Builds the history from an input's outline.

use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use pmc_image::{Role, RuntimeAddress};
use pmclog_format::extension::{Assembler, Extension, WaitDetail};
use pmclog_format::{Body, Exec, Fork, KERNEL_PID, Kind, RawRecord};
use rayon::slice::ParallelSliceMut;

use super::context::Context;
use super::moment::Moment;
use super::place::Assumptions;
use super::processes::History;
use crate::error::{Cause, Warning};
use crate::input::Outline;
use crate::limits;

/// Nobody sets a limit on depth below this.
const LEAST_DEPTH_LIMIT: usize = 8;
/// A file with more executable segments than this gets one record for all of them.
const FEW_SEGMENTS: usize = 4;

impl Context {
    /// Reads what holds for the whole log, and returns the changes to processes in time order.
    pub(super) fn read_facts<'a>(
        &mut self,
        outline: &'a Outline,
    ) -> Result<Vec<RawRecord<'a>>, Cause> {
        let format = self.facts.format;
        let mut assembler = Assembler::default();
        let (mut changes, mut bad) = (Vec::new(), Vec::new());
        for raw in outline.records(format) {
            let (Ok(record), Ok(extension)) = (raw.decode(), assembler.push(&raw)) else {
                bad.push(raw.offset());
                continue;
            };
            let is_change = match raw.kind() {
                Kind::UserData => matches!(extension, Some(Extension::Mapping(_))),
                Kind::MapIn => !self.history.ignores_map_in,
                _ => true,
            };
            if is_change {
                changes.push(raw);
            }
            self.learn(&raw, &record.body, extension);
            self.check_limits()?;
        }
        self.finish_allocation(None);
        self.images.refresh();
        let told = self.facts.capture.as_ref().map(|capture| capture.waits).unwrap_or_default();
        let has_waits = outline.has_waits || told != WaitDetail::Nothing;
        if has_waits {
            self.events.declare_waits();
        }
        for tally in &outline.tallies {
            self.events.count(
                tally.counter,
                tally.first_offset,
                tally.cpu,
                tally.samples,
                format.version,
            );
            self.check_limits()?;
        }
        self.events.declare_wall();
        if self.facts.capture.as_ref().is_some_and(|capture| capture.lacks_scope) {
            self.events.list.iter_mut().for_each(|event| event.mode = None);
        }
        self.apparent_depth_limit = apparent_depth_limit(outline);
        self.facts.records = outline.kinds.clone();
        // Some thread has mostly waited from the start.
        let first = |own: u64| if has_waits { own.min(self.facts.first_stamp) } else { own };
        self.facts.sample_stamps = outline.stamps.map(|(own, last)| (first(own), last));
        self.facts.has_labels = outline.has_labels;
        self.facts.markers.sort_unstable();
        if let Some(&first) = bad.first() {
            self.facts.warnings.push(Warning::BadRecords(bad.len() as u64, first));
        }
        self.check_mappings_to_come(&changes)?;
        changes.par_sort_by_cached_key(Moment::of);
        Ok(changes)
    }

    /// One record can make thousands of mappings, so a small log could fill memory before the
    /// replay reached the limit.
    fn check_mappings_to_come(&mut self, changes: &[RawRecord<'_>]) -> Result<(), Cause> {
        let (mut segments, mut mappings) = (HashMap::default(), 0);
        for raw in changes.iter().filter(|raw| matches!(raw.kind(), Kind::MapIn | Kind::Exec)) {
            let (path, role) = match raw.decode().map(|record| record.body) {
                Ok(Body::MapIn(map)) if map.pid == KERNEL_PID => (map.path, Role::Kernel),
                Ok(Body::MapIn(map)) => (map.path, Role::User),
                Ok(Body::Exec(exec)) if !self.history.ignores_map_in => (exec.path, Role::User),
                _ => continue,
            };
            let id = self.images.by_path(path, role);
            self.check_limits()?;
            let count = *segments.entry(id).or_insert_with(|| match self.images[id].image.file() {
                Some(file) if role == Role::Kernel => file.place_kernel(RuntimeAddress(0)).len(),
                Some(file) => file.place_at_bias(0, self.facts.page_size).len(),
                None => 1,
            });
            mappings += if count > FEW_SEGMENTS { count as u64 } else { 1 };
            limits::MAPPINGS.check(mappings)?;
        }
        Ok(())
    }

    fn note_process_starts(&mut self, changes: &[RawRecord<'_>], pids: &[i32]) {
        let facts = &self.facts;
        let is_dated = !pids.is_empty() && !facts.started.is_zero();
        for record in changes.iter().filter(|_| is_dated).flat_map(RawRecord::decode) {
            if let Body::Exec(Exec { pid, .. }) | Body::Fork(Fork { child: pid, .. }) = record.body
                && pids.contains(&pid)
                && let Some(elapsed) = facts.nanoseconds(record.time).map(Duration::from_nanos)
            {
                let start =
                    facts.started.saturating_add(elapsed.saturating_sub(facts.clock_offset));
                let start = SystemTime::UNIX_EPOCH.checked_add(start);
                self.images.process_starts.extend(start.map(|start| (pid, start)));
            }
        }
    }

    pub(super) fn replay(
        &mut self,
        changes: &[RawRecord<'_>],
        assumptions: Assumptions,
    ) -> Result<(), Cause> {
        // Linux reports anonymous memory as mappings of its own.
        let jit_pids =
            if self.facts.is_linux() { Vec::new() } else { self.images.search.perf_map_pids() };
        self.note_process_starts(changes, &jit_pids);
        let ignores_map_in = self.history.ignores_map_in;
        self.history = History::new(assumptions, &jit_pids);
        self.history.ignores_map_in = ignores_map_in;
        self.images.mappings = 0;
        let mut assembler = Assembler::default();
        for raw in changes {
            self.check_limits()?;
            if let Ok(Some(Extension::Mapping(mapping))) = assembler.push(raw) {
                self.history.apply_mapping(Moment::of(raw), &mapping, &mut self.images);
            } else if let Ok(record) = raw.decode() {
                self.history.apply(Moment::of(raw), &record.body, &mut self.images);
            }
        }
        self.settle_conventions();
        Ok(())
    }
}

/// The limit on depth that a log shows by the stacks that pile up there; 0 if it shows none.
fn apparent_depth_limit(outline: &Outline) -> usize {
    let deepest = outline.deepest;
    let limit = deepest.depth.next_power_of_two();
    let is_round = deepest.depth >= LEAST_DEPTH_LIMIT && limit <= deepest.depth + 1;
    let piles_up = deepest.samples > 1 && deepest.samples >= outline.samples() / 100;
    if is_round && piles_up { limit } else { 0 }
}
