//! The accesses to memory that samples tell of, each with the variable that it touched.

use std::sync::Arc;

use foldhash::HashMap;
use pmc_image::{ElfAddress, Function, FunctionTable, demangle};

use super::query::Query;
use crate::error::Error;
use crate::history::{Chunk, LoggedImageId, Recording, Sample};
use crate::input::extras::Access;
use crate::lossy::text;
use crate::model::{Fit, GroupId, Profile, StackId};

/// A variable, or the data of an image that has no symbol.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Variable {
    /// `None` if no symbol covers the address.
    pub name: Option<String>,
    /// The path of its image.
    pub image: String,
    /// Its ELF address, or 0 without a name.
    pub start: u64,
}

/// An access with the sample that told of it.
#[derive(Clone, Debug)]
pub struct SampledAccess {
    /// What the processor told.
    pub access: Access,
    /// The sample's stack in the profile that was given.
    pub stack: StackId,
    /// Its group there.
    pub group: GroupId,
    /// Where its record starts. A load and a store may share one.
    pub offset: u64,
    /// Whether the data is the kernel's.
    pub is_kernel_data: bool,
    /// What lies at its address, and how far into that it is. `None` for the heap and the stacks.
    pub variable: Option<(Arc<Variable>, u64)>,
}

type Found = Vec<(SampledAccess, Option<(LoggedImageId, ElfAddress)>)>;

impl Recording {
    /// Those of the samples that `chosen`, the log's profile for `query`, has kept, in their order.
    pub fn accesses(&self, query: &Query, chosen: &Profile) -> Result<Vec<SampledAccess>, Error> {
        let add = |found: &mut Found, chunk: Chunk<'_>| {
            let takes = |sample: &Sample<'_>| chosen.sample_at(sample.raw.offset).is_some();
            chunk.for_each_with_extras(takes, |sample, extras| {
                let Some(kept) = chosen.sample_at(sample.raw.offset) else { return };
                found.extend(extras.accesses.iter().map(|&access| {
                    let is_kernel_data =
                        access.address.is_some_and(|own| sample.is_kernel_address(own));
                    let (stack, group, offset) = (kept.stack, kept.group, kept.offset);
                    let own = SampledAccess {
                        access,
                        stack,
                        group,
                        offset,
                        is_kernel_data,
                        variable: None,
                    };
                    (own, access.address.and_then(|address| sample.locate_data(address)))
                }));
            });
        };
        let mut found =
            Vec::from_iter(self.stream.fold_chunks(Vec::new, add)?.into_iter().flatten());
        found.sort_by_key(|(own, _)| own.offset);

        let (mut tables, mut variables) = (HashMap::default(), HashMap::default());
        let name = |(mut own, place): (SampledAccess, Option<(LoggedImageId, ElfAddress)>)| {
            own.variable = place.map(|(id, address)| {
                let table = tables.entry(id).or_insert_with(|| self.variables(id, chosen));
                let symbol = table.find(address).0;
                let start = symbol.map_or(0, |symbol| symbol.start.0);
                let variable = variables.entry((id, start)).or_insert_with(|| {
                    let name = symbol.map(|symbol| text(symbol.name));
                    let name =
                        name.map(|own| if query.no_demangle { own } else { demangle(&own).into() });
                    Arc::new(Variable { name, image: self.path_of(id), start })
                });
                (variable.clone(), address.0 - start)
            });
            own
        };
        Ok(found.into_iter().map(name).collect())
    }

    fn path_of(&self, id: LoggedImageId) -> String {
        text(&self.stream.context.images[id].image.identity().path)
    }

    /// None if the image's file is another build.
    fn variables(&self, id: LoggedImageId, chosen: &Profile) -> FunctionTable {
        let path = self.path_of(id);
        if chosen.images().iter().any(|own| *own.path == path && matches!(own.fit, Fit::Refused(_)))
        {
            return FunctionTable::default();
        }
        // Of aliases the last wins, and that should be one that is exported.
        let symbols = self.stream.context.images[id].image.linked_symbols();
        let variables = symbols.iter().rev().filter(|symbol| symbol.is_data);
        variables.map(|symbol| Function::new(symbol.start, symbol.size, symbol.name)).collect()
    }
}
