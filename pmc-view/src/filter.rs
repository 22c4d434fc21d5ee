//! A log without the samples that a query does not take.

use std::io::Write;

use foldhash::HashMap;
use pmc_profile::{Index, Recording};
use pmclog_format::extension::{Assembler, Extension};
use pmclog_format::{Kind, RawRecord};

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

/// Writes a log with the samples in `index`, their labels, and every other record.
pub fn write(recording: &Recording, index: &Index, out: &mut dyn Write) -> Result<(), Error> {
    out.write_all(recording.facts().container.as_ref().map_or(&[], |container| container.bytes()))?;
    let (mut assembler, mut pieces, mut unused_labels) =
        (Assembler::default(), Vec::new(), HashMap::default());
    for_each_kept(recording, Some(index), |raw| {
        pieces.extend_from_slice(raw.bytes());
        match assembler.push(raw) {
            Ok(None) if raw.is_extension() => return Ok(()),
            Ok(Some(Extension::Labels(set))) => {
                _ = unused_labels.insert(set.id, std::mem::take(&mut pieces))
            }
            Ok(Some(Extension::SampleNote(note))) => {
                out.write_all(&unused_labels.remove(&note.label_set).unwrap_or_default())?
            }
            _ => {}
        }
        out.write_all(&pieces)?;
        pieces.clear();
        Ok(())
    })
}
