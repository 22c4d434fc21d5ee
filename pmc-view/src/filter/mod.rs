//! A log with only the samples that a query takes, and only the processes that those are of.

mod inherit;
mod kept;
mod lives;
mod rewrite;

use std::io::{self, Write};

use kept::Kept;
use pmc_profile::{Index, Recording};
use pmclog_format::{Kind, RawRecord};
use rewrite::Rewriter;

use crate::Error;

/// Visits the records in file order, of the samples only those that are in `index`.
pub(crate) fn for_each_kept(
    recording: &Recording,
    index: Option<&Index>,
    mut visit: impl FnMut(&RawRecord<'_>) -> Result<(), Error>,
) -> Result<(), Error> {
    let (mut finder, mut kept) = (index.map(Index::finder), Vec::new());
    recording.for_each_chunk(|chunk| {
        let Some(finder) = &mut finder else {
            return chunk.records().try_for_each(|raw| visit(&raw));
        };
        kept.clear();
        chunk.for_each_sample(|sample| kept.extend(finder.row_of(sample).map(|_| sample.offset())));
        for raw in chunk.records() {
            let sample = match raw.kind() {
                Kind::CallChain | Kind::PcSample => Some(raw.offset()),
                _ => raw.is_sample_note().then(|| raw.offset() + raw.bytes().len() as u64),
            };
            if sample.is_none_or(|offset| kept.binary_search(&offset).is_ok()) {
                visit(&raw)?;
            }
        }
        Ok(())
    })
}

/// Writes a log with the samples in `index` and all that they need to be resolved as before. It has
/// nothing of the processes that have no such sample, and no command line.
pub fn write(recording: &Recording, index: &Index, out: &mut dyn Write) -> Result<(), Error> {
    let mut rewriter = Rewriter::new(Kept::find(recording, index)?, recording.facts());
    let mut bytes = Vec::new();
    write_container(recording, out)?;
    for_each_kept(recording, Some(index), |raw| {
        bytes.clear();
        rewriter.push(raw, &mut bytes)?;
        Ok(out.write_all(&bytes)?)
    })
}

/// Writes a log with every record that is whole.
pub fn write_whole(recording: &Recording, out: &mut dyn Write) -> Result<(), Error> {
    write_container(recording, out)?;
    for_each_kept(recording, None, |raw| Ok(out.write_all(raw.bytes())?))
}

fn write_container(recording: &Recording, out: &mut dyn Write) -> io::Result<()> {
    out.write_all(recording.facts().container.as_ref().map_or(&[], |container| container.bytes()))
}
