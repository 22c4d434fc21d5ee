//! The rings of all CPUs, merged into one stream in time order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;
use std::time::Duration;

use kmod_shim::os::page_size;
use kmod_shim::perf_event::{self, Counter, Record, Ring};

use crate::failure::{Doing, Result, Status, Warnings};

const DEFAULT_SIZE: u64 = 2 << 20;
const LEAST_DEFAULT_SIZE: u64 = 512 << 10;
/// On a large machine the rings shrink, to stay near this together.
const BUDGET: u64 = 128 << 20;
/// Samples with copies of stacks need rings so many times as large.
const FOR_STACKS: u64 = 8;
/// Below this a ring overflows at ordinary rates.
const SMALL: u64 = 64 << 10;
const LONGEST_RECORD: usize = 64 << 10;

/// Each CPU has one ring for each, so that samples cannot crowd out the mappings that name them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    Tasks,
    Samples,
}

struct Queue {
    cpu: u32,
    lane: Lane,
    ring: Ring,
    bytes: Vec<u8>,
    taken: usize,
    /// The bytes that fit in the ring, and those that it held when it last had any.
    size: usize,
    last_fill: usize,
}

#[derive(Default)]
pub struct Queues(Vec<Queue>);

impl Queues {
    /// Maps the rings, smaller than `wanted` if the user may not lock so much memory.
    pub fn new(
        cpus: &[u32],
        wanted: Option<u64>,
        has_stacks: bool,
        warnings: &mut Warnings,
    ) -> Result<Self> {
        const LIMITS: &str = "raise `ulimit -l` or kernel.perf_event_mlock_kb";
        let default = (BUDGET / cpus.len().max(1) as u64).clamp(LEAST_DEFAULT_SIZE, DEFAULT_SIZE);
        let first = wanted
            .unwrap_or(if has_stacks { FOR_STACKS * default } else { default })
            .next_power_of_two()
            .max(page_size());
        let (mut size, mut task_size) =
            (first, default.max(wanted.unwrap_or(0)).next_power_of_two() / 4);
        loop {
            match Self::map(cpus, [task_size, size].map(|size| size.max(page_size()) as usize)) {
                Ok(queues) => {
                    if size < first && (wanted.is_some() || size < SMALL) {
                        warnings.add(format!("buffers are only {} KiB; {LIMITS}", size >> 10));
                    }
                    return Ok(queues);
                }
                Err(error) if error.kind() != io::ErrorKind::OutOfMemory => {
                    return Err(error).doing("make a buffer");
                }
                Err(_) if size.max(task_size) > page_size() => {
                    size = (size / 2).max(page_size());
                    task_size = task_size.min(size / 2);
                }
                Err(_) => {
                    return Err(
                        Status::System.because(format!("cannot lock memory for buffers; {LIMITS}"))
                    );
                }
            }
        }
    }

    fn map(cpus: &[u32], sizes: [usize; 2]) -> io::Result<Self> {
        // The task lanes come first, so that a mapping precedes a sample with the same stamp.
        let lanes = [Lane::Tasks, Lane::Samples].into_iter().zip(sizes);
        let queues = lanes.flat_map(|(lane, size)| {
            cpus.iter().map(move |&cpu| {
                Ok(Queue {
                    cpu,
                    lane,
                    ring: Ring::new(cpu, size)?,
                    bytes: Vec::new(),
                    taken: 0,
                    size,
                    last_fill: 0,
                })
            })
        });
        queues.collect::<io::Result<_>>().map(Self)
    }

    pub fn connect(&self, counter: &Counter, cpu: Option<u32>, lane: Lane) -> io::Result<()> {
        let queue = self.0.iter().find(|queue| (Some(queue.cpu), queue.lane) == (cpu, lane));
        counter.write_to(&queue.ok_or(io::ErrorKind::NotFound)?.ring)
    }

    /// Whether a ring may have turned records away since the last one that it took.
    pub fn may_have_overflowed(&self) -> bool {
        self.0.iter().any(|queue| queue.last_fill + LONGEST_RECORD > queue.size)
    }

    pub fn wait(&self, timeout: Duration) {
        perf_event::wait(self.0.iter().map(|queue| &queue.ring), timeout);
    }

    /// Empties the rings, and visits the records up to the time `until` with their stamp and ring.
    /// Later ones wait, as an earlier one may still be on its way into another ring.
    pub fn take(&mut self, until: u64, mut visit: impl FnMut(u64, u32, Lane, Record<'_>)) {
        let mut heads = BinaryHeap::new();
        for (index, queue) in self.0.iter_mut().enumerate() {
            queue.bytes.drain(..std::mem::take(&mut queue.taken));
            let waiting = queue.bytes.len();
            queue.ring.drain(&mut queue.bytes);
            if queue.bytes.len() > waiting {
                queue.last_fill = queue.bytes.len() - waiting;
            }
            heads.extend(
                Record::peek(&queue.bytes).map(|(length, time)| Reverse((time, index, length))),
            );
        }
        while let Some(Reverse((time, index, length))) =
            heads.pop().filter(|head| head.0.0 <= until)
        {
            let queue = &mut self.0[index];
            let (record, rest) = queue.bytes[queue.taken..].split_at(length);
            visit(time, queue.cpu, queue.lane, Record::parse(record));
            heads.extend(Record::peek(rest).map(|(length, time)| Reverse((time, index, length))));
            queue.taken += length;
        }
    }
}
