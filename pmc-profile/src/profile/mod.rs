//! Samples counted by stack, and by whichever other dimensions a view asked for.

mod build;
mod count;
mod draft;
mod filter;
mod fit;
mod idle;
mod index;
mod key;
mod name;
mod stacks;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) use draft::Draft;
pub use filter::FrameFilter;
pub use fit::Fit;
pub use index::{Index, RowFinder};
pub use key::Place;
use pmc_image::Image;

use crate::{Cut, Error, ImageId, Labels, Recording, Selection};

/// How finely frames are told apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Detail {
    /// Stacks are left empty, unless a filter needs them.
    NoStacks,
    /// By function.
    #[default]
    Function,
    /// By function and source line.
    Line,
    /// By address, with its function and source line.
    Address,
}

/// What a [`Profile`] is to count. Samples of different events are always kept apart.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Query {
    /// The samples to take.
    pub selection: Selection,
    /// The stacks to take, and the frames to leave out of them.
    pub filter: FrameFilter,
    /// How finely to tell frames apart.
    pub detail: Detail,
    /// Give inlined functions no frames of their own.
    pub no_inline: bool,
    /// Leave names as the symbol tables have them.
    pub no_demangle: bool,
    /// Keep processes apart.
    pub by_process: bool,
    /// Keep threads apart.
    pub by_thread: bool,
    /// Keep CPUs apart.
    pub by_cpu: bool,
    /// Keep sets of labels apart.
    pub by_labels: bool,
}

impl Query {
    fn needs_stacks(&self) -> bool {
        self.detail != Detail::NoStacks || !self.filter.is_empty()
    }

    fn needs_dwarf(&self) -> bool {
        matches!(self.detail, Detail::Line | Detail::Address) || !self.no_inline
    }
}

/// A function, or with more [`Detail`] a place in one.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Frame {
    /// The function; else `FILE+0xADDRESS`; else `[anon]` or `[unknown]`.
    pub name: Arc<str>,
    /// The image's path as logged.
    pub image: Option<Arc<str>>,
    /// Whether it is the kernel's.
    pub is_kernel: bool,
    /// Whether `name` is a function's.
    pub is_named: bool,
    /// Whether it was inlined into the frame that calls it.
    pub is_inlined: bool,
    /// The source file, from [`Detail::Line`] on.
    pub file: Option<Arc<str>>,
    /// The line in it.
    pub line: Option<u32>,
    /// The ELF address, with [`Detail::Address`].
    pub address: Option<u64>,
    /// With that, its image's build id in hexadecimal, if that is known.
    pub build_id: Option<Arc<str>>,
}

impl Frame {
    /// A frame that stands for no code, such as the root that names a process.
    pub fn named(name: &str) -> Self {
        Self { name: name.into(), is_named: true, ..Self::default() }
    }
}

/// A process or thread. A process that execs another program becomes another task.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Task {
    /// Its name; empty if the log has none.
    pub name: Arc<str>,
    /// Its process or thread id.
    pub id: i64,
}

/// What the samples of a [`Row`] share besides their stack. What was not asked for is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Group {
    /// The name of their event.
    pub event: Arc<str>,
    /// Their process.
    pub process: Option<Task>,
    /// Their thread.
    pub thread: Option<Task>,
    /// Their CPU.
    pub cpu: Option<u16>,
    /// Their labels.
    pub labels: Labels,
    /// Whether they were taken in an idle thread; see [`Profile::is_idle`].
    pub in_idle_thread: bool,
}

/// The samples with one stack and one [`Group`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Row {
    /// How many they are.
    pub samples: u64,
    /// The events that they stand for.
    pub weight: u64,
    group: u32,
    stack: std::ops::Range<usize>,
}

/// How the samples of a profile touch one image.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ImageUse {
    /// The image.
    pub image: Arc<Image>,
    /// Its id in its own log.
    pub id: ImageId,
    /// The samples taken in it.
    pub samples: u64,
    /// Those of them that have no function name.
    pub unnamed: u64,
    /// Whether its file looks like the one that ran.
    pub fit: Fit,
    /// Whether it is so surely that one that its unwind table may change stacks.
    pub(crate) can_mend: bool,
}

/// Samples counted by stack. Frames are in order of name, and rows in order of their frames.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    frames: Vec<Frame>,
    groups: Vec<Group>,
    rows: Vec<Row>,
    /// The stacks of all rows, each from its root on.
    stacks: Vec<u32>,
    images: Vec<ImageUse>,
    depths: BTreeMap<usize, u64>,
    cuts: BTreeMap<Cut, u64>,
    /// The true number of samples, once the rows count events instead.
    unweighted: Option<u64>,
}

impl Recording {
    /// Makes a second pass, and counts the samples that `query` selects.
    pub fn profile(&self, query: &Query) -> Result<Profile, Error> {
        self.count(query).map(|(profile, _)| profile)
    }

    fn count(&self, query: &Query) -> Result<(Profile, build::FrameTable), Error> {
        let cache_slots = count::cache_slots(self.log.size(), self.worker_count());
        let counters = self
            .fold_chunks(|| count::Counter::new(query, cache_slots), count::Counter::add_chunk)?;
        Ok(build::from_counters(counters, &self.context, query))
    }
}

impl Profile {
    /// The distinct stacks with their counts.
    pub fn rows(&self) -> &[Row] {
        &self.rows
    }

    /// The distinct frames.
    pub fn frames(&self) -> &[Frame] {
        &self.frames
    }

    /// A row's stack from its root on, as positions in [`Self::frames`].
    pub fn frame_indices(&self, row: &Row) -> &[u32] {
        &self.stacks[row.stack.clone()]
    }

    /// A row's stack from its root on.
    pub fn stack(&self, row: &Row) -> impl DoubleEndedIterator<Item = &Frame> + Clone {
        self.frame_indices(row).iter().map(|&index| &self.frames[index as usize])
    }

    /// What a row's samples share besides their stack.
    pub fn group(&self, row: &Row) -> &Group {
        &self.groups[row.group as usize]
    }

    /// The number of samples. It means little if several events were selected.
    pub fn samples(&self) -> u64 {
        self.rows.iter().map(|row| row.samples).sum()
    }

    /// The images that the stacks touch.
    pub fn images(&self) -> &[ImageUse] {
        &self.images
    }

    /// For each number of addresses that a sample has, the samples that have it.
    pub fn depths(&self) -> &BTreeMap<usize, u64> {
        &self.depths
    }

    /// The samples whose stack lacks its outer frames, by the cause.
    pub fn cuts(&self) -> &BTreeMap<Cut, u64> {
        &self.cuts
    }

    /// Makes each row count the events that its samples stand for. False, and no change, if they
    /// are too many to add up.
    pub fn weigh_by_period(&mut self) -> bool {
        let sum = self.rows.iter().try_fold(0u64, |sum, row| sum.checked_add(row.weight));
        let fits = sum.is_some_and(|sum| sum < 1 << 62);
        if fits && self.unweighted.is_none() {
            self.unweighted = Some(self.samples());
            self.rows.iter_mut().for_each(|row| row.samples = row.weight);
        }
        fits
    }

    /// After [`Self::weigh_by_period`], the samples that there really were.
    pub fn unweighted_samples(&self) -> Option<u64> {
        self.unweighted
    }
}
