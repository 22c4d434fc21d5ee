//! Gives samples their branches and accesses. Few views need those, so the counter never decodes them.

use super::sample::Sample;
use super::stream::Chunk;
use crate::input::Decoder;
use crate::input::extras::Extras;
use crate::input::pmclog::ibs;

impl<'a> Chunk<'a> {
    /// Visits the first sample of each record that passes `takes`, with that record's extras.
    pub(crate) fn for_each_with_extras(
        &self,
        takes: impl Fn(&Sample<'a>) -> bool,
        mut visit: impl FnMut(&Sample<'a>, &Extras),
    ) {
        let mut extras = Extras::default();
        let mut with_sample = |sample: &Sample<'a>, add: &dyn Fn(&mut Extras)| {
            extras.branches.clear();
            extras.accesses.clear();
            add(&mut extras);
            visit(sample, &extras);
        };
        match &self.stream.decoder {
            Decoder::Perf(decoder) if !decoder.has_extras() => {}
            Decoder::Perf(decoder) => {
                let mut records = decoder.records(self.bytes, self.offset()).peekable();
                self.for_each_sample(|sample| {
                    // The samples of one record have offsets inside it.
                    let offset = sample.raw.offset;
                    while records
                        .next_if(|(start, raw)| start + raw.size() as u64 <= offset)
                        .is_some()
                    {}
                    if let Some((_, raw)) = records.next_if(|own| own.0 <= offset && takes(sample))
                    {
                        with_sample(sample, &|extras| decoder.add_extras(&raw, extras));
                    }
                });
            }
            Decoder::Pmclog(_) => {
                let tells_modified = ibs::tells_modified(&self.stream.context.facts.cpu_id);
                let mut records = self.records();
                self.for_each_sample(|sample| {
                    let chain = records
                        .find(|raw| raw.offset() >= sample.raw.offset)
                        .and_then(|raw| raw.call_chain());
                    if let Some(chain) = chain.filter(|own| own.is_multipart() && takes(sample)) {
                        with_sample(sample, &|extras| {
                            ibs::add_extras(&chain, tells_modified, extras)
                        });
                    }
                });
            }
        }
    }
}
