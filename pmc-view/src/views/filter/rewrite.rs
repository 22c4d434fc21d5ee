//! Writes the records that stay. Each is encoded anew, as kernels leave older records' bytes in
//! the padding of a record.

use std::io;

use foldhash::HashMap;
use pmc_profile::{Facts, Moment};
use pmclog_format::extension::{Assembler, Extension, LossCause, Wait};
use pmclog_format::{Body, Fork, RawRecord, Record, UserData};

use super::kept::Kept;
use super::lives::{Change, decode};
use crate::inputs::Chosen;

/// The parent of a process whose own is dropped. No system has such a pid.
const UNKNOWN_PARENT: i32 = i32::MAX;

pub struct Rewriter<'a> {
    kept: Kept<'a>,
    facts: &'a Facts,
    chosen: Chosen<'a>,
    assembler: Assembler,
    /// Sets of labels, held back until a kept sample has them.
    unused_labels: HashMap<u64, Vec<u8>>,
    /// The same for the stacks of waits.
    unused_stacks: HashMap<u64, Vec<u8>>,
}

impl<'a> Rewriter<'a> {
    pub fn new(kept: Kept<'a>, chosen: Chosen<'a>) -> Self {
        Self {
            kept,
            chosen,
            facts: chosen.log.facts(),
            assembler: Assembler::default(),
            unused_labels: HashMap::default(),
            unused_stacks: HashMap::default(),
        }
    }

    /// Takes the records in file order, less the samples that are dropped.
    pub fn push(&mut self, raw: &RawRecord<'_>, out: &mut Vec<u8>) -> io::Result<()> {
        // Of a damaged record it cannot be told whose it is.
        if raw.is_extension() {
            let Ok(Some(extension)) = self.assembler.push(raw) else { return Ok(()) };
            return self.extension(raw, extension, out);
        }
        let Ok(record) = raw.decode() else { return Ok(()) };
        let moment = Moment::of(raw);
        match record.body {
            // The layouts of these vary, and tell readers about the rest of the log.
            Body::Initialize(_) | Body::Allocate(_) => out.extend_from_slice(raw.bytes()),
            Body::Fork(fork) => self.fork(raw, fork, out)?,
            Body::UserData(marker) => {
                let zeros = vec![0; marker.extra.len()];
                self.write(raw, Body::UserData(UserData::new(marker.value, &zeros)), out)?;
            }
            body if self.keeps(&body, moment) => self.write(raw, body, out)?,
            _ => {}
        }
        Ok(())
    }

    fn keeps(&self, body: &Body<'_>, moment: Moment) -> bool {
        let life = |pid| self.kept.lives.kept(pid, moment);
        match body {
            Body::CallChain(_) | Body::PcSample(_) | Body::CloseLog | Body::DropNotify => true,
            Body::Attach(attach) => life(attach.pid).is_some(),
            Body::Detach(detach) => life(detach.pid).is_some(),
            Body::ContextSwitch(count) | Body::ProcessExit(count) => life(count.pid).is_some(),
            Body::Exec(exec) => life(exec.pid).is_some(),
            Body::MapIn(map) => life(map.pid).is_some(),
            Body::MapOut(unmap) => life(unmap.pid).is_some(),
            Body::ProcessCreate(process) => life(process.pid).is_some(),
            Body::ThreadCreate(thread) => {
                life(thread.pid).is_some_and(|life| !life.has_exited_by(moment))
            }
            Body::ThreadExit(tid) => self.kept.tids.contains(tid),
            // Any exit may be what parts two kept lives of one pid.
            Body::SystemExit(pid) => self.kept.pids.contains(pid),
            _ => false,
        }
    }

    fn extension(
        &mut self,
        raw: &RawRecord<'_>,
        mut extension: Extension,
        out: &mut Vec<u8>,
    ) -> io::Result<()> {
        let is_kept = match &mut extension {
            Extension::Capture(capture) => {
                capture.command.clear();
                true
            }
            Extension::Event(_) => true,
            Extension::Loss(loss) => {
                // These get a row, which would swamp the samples that are kept.
                if loss.cause == LossCause::UserStackLate && !self.chosen.takes_lost(raw.time()) {
                    loss.cause = LossCause::Other;
                }
                true
            }
            Extension::Image(info) => self.kept.images.contains(&info.id),
            Extension::Symbols(symbols) => self.kept.images.contains(&symbols.image),
            Extension::Frames(frames) => self.kept.images.contains(&frames.image),
            Extension::ImageBytes(file) => self.kept.images.contains(&file.image),
            Extension::Mapping(map) => self.kept.lives.kept(map.pid, Moment::of(raw)).is_some(),
            Extension::Labels(set) => {
                let held = self.unused_labels.entry(set.id).or_default();
                held.clear();
                return extension.encode(raw.time(), self.facts.format, held);
            }
            Extension::Stack(stack) => {
                let held = self.unused_stacks.entry(stack.id).or_default();
                held.clear();
                return extension.encode(raw.time(), self.facts.format, held);
            }
            Extension::Wait(wait) => return self.wait(raw, wait, out),
            Extension::SampleNote(note) => {
                out.extend(self.unused_labels.remove(&note.label_set).unwrap_or_default());
                true
            }
            // The CPU time is of all processes, and a kind that is not known here may be of any.
            _ => false,
        };
        if is_kept {
            extension.encode(raw.time(), self.facts.format, out)?;
        }
        Ok(())
    }

    /// A wait is cut to the times that are chosen, and has no waker from a process that is dropped.
    fn wait(&mut self, raw: &RawRecord<'_>, wait: &mut Wait, out: &mut Vec<u8>) -> io::Result<()> {
        if wait.waker_pid != 0 && self.kept.lives.kept(wait.waker_pid, Moment::of(raw)).is_none() {
            (wait.waker_pid, wait.waker_tid, wait.waker_stack) = (0, 0, 0);
        }
        out.extend(self.unused_labels.remove(&wait.label_set).unwrap_or_default());
        for id in [wait.stack, wait.waker_stack] {
            out.extend(self.unused_stacks.remove(&id).unwrap_or_default());
        }
        let facts = self.facts;
        let Some(pieces) = self.kept.cut_waits.get(&raw.offset()) else {
            return Extension::Wait(wait.clone()).encode(raw.time(), facts.format, out);
        };
        pieces.iter().try_for_each(|piece| {
            let share = piece.weight as f64 / wait.weight.max(wait.length).max(1) as f64;
            let mut part = wait.clone();
            (part.length, part.weight) = ((wait.length as f64 * share).ceil() as u64, piece.weight);
            let seconds = piece.seconds.end - facts.clock_offset.as_secs_f64();
            let elapsed = (seconds * facts.stamps_per_second as f64) as u64;
            Extension::Wait(part).encode(
                facts.first_stamp.saturating_add(elapsed),
                facts.format,
                out,
            )
        })
    }

    /// A child whose parent is dropped gets what it inherited as records of its own.
    fn fork(&self, raw: &RawRecord<'_>, fork: Fork, out: &mut Vec<u8>) -> io::Result<()> {
        let Some(child) = self.kept.lives.kept(fork.child, Moment::of(raw)) else { return Ok(()) };
        if self.kept.lives.has_kept_parent(child) {
            return self.write(raw, Body::Fork(fork), out);
        }
        self.write(raw, Body::Fork(Fork::new(UNKNOWN_PARENT, child.pid)), out)?;
        for change in self.kept.inheritance(child) {
            match change {
                Change::Mapping(mapping) => {
                    let mut mapping = mapping.clone();
                    mapping.pid = child.pid;
                    Extension::Mapping(mapping).encode(raw.time(), self.facts.format, out)?;
                }
                Change::Record(bytes) => {
                    let Some(mut body) = decode(self.facts.format, bytes) else { continue };
                    match &mut body {
                        Body::Attach(attach) => attach.pid = child.pid,
                        Body::Exec(exec) => exec.pid = child.pid,
                        Body::MapIn(map) => map.pid = child.pid,
                        Body::MapOut(unmap) => unmap.pid = child.pid,
                        Body::ProcessCreate(process) => process.pid = child.pid,
                        _ => continue,
                    }
                    self.write(raw, body, out)?;
                }
            }
        }
        Ok(())
    }

    /// Writes `body` at the time of `raw`.
    fn write(&self, raw: &RawRecord<'_>, mut body: Body<'_>, out: &mut Vec<u8>) -> io::Result<()> {
        if let (Body::MapIn(map), Some(shift)) = (&mut body, self.kept.page_shift) {
            map.page_shift = shift;
        }
        let mut record = Record::new(raw.time(), body);
        if self.facts.capture.as_ref().is_some_and(|capture| capture.sample_words) {
            record.spare = raw.spare();
        }
        record.encode(self.facts.format, out)
    }
}
