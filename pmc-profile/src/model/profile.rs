//! A profile's tables, and the ways to read them.

use std::collections::BTreeMap;
use std::ops::Index;
use std::sync::Arc;

use super::code::{Frame, Function, ImageUse, Location};
use super::rows::{Group, Row, TimedSample};
use super::table::{FileId, FunctionId, GroupId, ImageId, LocationId, StackId, Table};
use super::weight::{Unit, Weighting};

/// A stack is a shorter stack and one more frame.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Stack {
    pub parent: StackId,
    pub location: LocationId,
}

/// Samples counted by stack, and by whatever else a [`Query`](crate::Query) keeps apart.
///
/// Its order depends only on its content. Functions are in the order of their names, and locations
/// in that of their functions. Each stack is followed by those that continue it, in the order of
/// their locations. Rows are in the order of their stacks.
#[derive(Clone, Debug)]
pub struct Profile {
    // Whoever fills or changes these may leave duplicates and any order, as long as a stack comes
    // after its parent, and then calls `normalized`.
    pub(crate) images: Table<ImageId, ImageUse>,
    pub(crate) functions: Table<FunctionId, Function>,
    pub(crate) files: Table<FileId, Arc<str>>,
    pub(crate) locations: Table<LocationId, Location>,
    pub(crate) stacks: Table<StackId, Stack>,
    pub(crate) groups: Table<GroupId, Group>,
    pub(crate) rows: Vec<Row>,
    pub(crate) timed_samples: Vec<TimedSample>,
    pub(crate) depths: BTreeMap<usize, u64>,
    /// What the weights of each event count.
    pub(crate) weight_units: BTreeMap<Arc<str>, Unit>,
    pub(crate) weighting: Weighting,
    /// What is shown of each event, and so of each group.
    pub(super) units: BTreeMap<Arc<str>, Unit>,
    pub(super) group_units: Table<GroupId, Unit>,
}

impl Default for Profile {
    fn default() -> Self {
        Self {
            images: Table::default(),
            functions: Table::default(),
            files: Table::default(),
            locations: Table::default(),
            stacks: Table::from_iter([Stack::default()]),
            groups: Table::default(),
            rows: Vec::new(),
            timed_samples: Vec::new(),
            depths: BTreeMap::new(),
            weight_units: BTreeMap::new(),
            weighting: Weighting::default(),
            units: BTreeMap::new(),
            group_units: Table::default(),
        }
    }
}

macro_rules! tables {
    ($($table:ident: $id:ty => $value:ty,)*) => {$(
        impl Index<$id> for Profile {
            type Output = $value;

            #[inline]
            fn index(&self, id: $id) -> &$value {
                &self.$table[id]
            }
        }

        impl Profile {
            #[doc = concat!("The ", stringify!($table), ".")]
            pub fn $table(&self) -> &Table<$id, $value> {
                &self.$table
            }
        }
    )*};
}

tables! {
    images: ImageId => ImageUse,
    functions: FunctionId => Function,
    files: FileId => Arc<str>,
    locations: LocationId => Location,
    groups: GroupId => Group,
}

impl Profile {
    /// The distinct stacks with their counts.
    pub fn rows(&self) -> &[Row] {
        &self.rows
    }

    /// Each sample in the order of the inputs, if the query kept them.
    pub fn timed_samples(&self) -> &[TimedSample] {
        &self.timed_samples
    }

    /// A row's stack from its root on.
    pub fn stack(&self, row: &Row) -> impl DoubleEndedIterator<Item = Frame<'_>> + Clone {
        self.frames(row.stack)
    }

    /// A stack from its root on.
    pub fn frames(&self, stack: StackId) -> impl DoubleEndedIterator<Item = Frame<'_>> + Clone {
        let locations: Vec<_> = self.path(stack).map(|stack| self.last(stack)).collect();
        locations.into_iter().rev().map(|location| self.frame(location))
    }

    /// A stack, then its parent, and so on up to the one that has only the root.
    #[inline]
    pub fn path(&self, stack: StackId) -> impl Iterator<Item = StackId> + Clone {
        let path = std::iter::successors(Some(stack), |&stack| Some(self.parent(stack)));
        path.take_while(|&stack| stack != StackId::EMPTY)
    }

    /// A stack without its innermost frame.
    #[inline]
    pub fn parent(&self, stack: StackId) -> StackId {
        self.stacks[stack].parent
    }

    /// The innermost location of a stack that is not empty.
    #[inline]
    pub fn last(&self, stack: StackId) -> LocationId {
        self.stacks[stack].location
    }

    /// A stack's innermost frame.
    pub fn leaf(&self, stack: StackId) -> Option<Frame<'_>> {
        (stack != StackId::EMPTY).then(|| self.frame(self.last(stack)))
    }

    /// All stacks but the empty one, each after its parent.
    pub fn stacks(&self) -> impl DoubleEndedIterator<Item = StackId> + use<> {
        self.stacks.ids().skip(1)
    }

    /// A value for each stack, made from its parent's value and its own id.
    pub fn fold_stacks<T: Copy>(
        &self,
        empty: T,
        mut step: impl FnMut(T, StackId) -> T,
    ) -> Table<StackId, T> {
        let mut values = self.stacks.map(|_| empty);
        for stack in self.stacks() {
            values[stack] = step(values[self.parent(stack)], stack);
        }
        values
    }

    /// For each stack, whether any of its locations passes a test.
    pub fn stacks_with(&self, test: impl Fn(&Location) -> bool) -> Table<StackId, bool> {
        let passes = self.locations.map(test);
        if !passes.contains(&true) {
            return self.stacks.map(|_| false);
        }
        self.fold_stacks(false, |found, stack| found || passes[self.last(stack)])
    }

    /// A location with what its ids stand for.
    pub fn frame(&self, location: LocationId) -> Frame<'_> {
        let location = &self[location];
        let function = &self[location.function];
        Frame {
            name: &function.name,
            function,
            image: function.image.map(|image| &self[image]),
            file: location.file.map(|file| &*self[file]),
            location,
        }
    }

    /// The number of samples. It means little if several events were selected.
    pub fn samples(&self) -> u64 {
        self.rows.iter().map(|row| row.samples).sum()
    }

    /// For each number of addresses that a sample has in its log, the samples that have it.
    pub fn depths(&self) -> &BTreeMap<usize, u64> {
        &self.depths
    }

    /// The events that have samples, by name.
    pub fn events(&self) -> impl Iterator<Item = &str> {
        self.units.keys().map(|event| &**event)
    }

    /// What [`Self::amount`] counts for the rows of an event.
    pub fn unit(&self, event: &str) -> Unit {
        self.units.get(event).copied().unwrap_or_default()
    }

    /// What [`Row::weight`] counts for them.
    pub fn weight_unit(&self, event: &str) -> Unit {
        self.weight_units.get(event).copied().unwrap_or_default()
    }

    /// A row's samples, or its weight where the [`Weighting`] asks for that. Shares are of this.
    #[inline]
    pub fn amount(&self, row: &Row) -> u64 {
        if self.group_units[row.group] == Unit::Samples { row.samples } else { row.weight }
    }

    /// The same for one sample.
    pub fn amount_of_sample(&self, sample: &TimedSample) -> u64 {
        if self.group_units[sample.group] == Unit::Samples { 1 } else { sample.weight }
    }

    /// The sum of the amounts of an event.
    pub fn total(&self, event: &str) -> u64 {
        self.rows_of(event).map(|row| self.amount(row)).sum()
    }

    /// The rows of an event.
    pub fn rows_of(&self, event: &str) -> impl Iterator<Item = &Row> + Clone + use<'_> {
        let is_of_event = self.groups.map(|group| *group.event == *event);
        self.rows.iter().filter(move |row| is_of_event[row.group])
    }

    #[inline]
    pub(crate) fn push_stack(&mut self, parent: StackId, location: LocationId) -> StackId {
        self.stacks.push(Stack { parent, location })
    }

    /// Adds a location that is a whole function outside the kernel.
    pub(crate) fn push_function(&mut self, function: Function) -> LocationId {
        let function = self.functions.push(function);
        self.locations.push(Location { function, ..Location::default() })
    }
}
