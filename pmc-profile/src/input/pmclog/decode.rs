//! Reads the samples of a log, with what our recorder notes of them.

use pmclog_format::extension::{Assembler, Extension, SampleNote, SampleWord};
use pmclog_format::{Body, CallChain, Format, Kind, Part, RawRecord, Words};

use crate::input::sample::{RawSample, StackEnd};

#[derive(Clone, Copy, Debug)]
pub struct Decoder {
    pub format: Format,
    /// Whether the spare word of each sample is a [`SampleWord`].
    pub has_sample_words: bool,
}

impl Decoder {
    #[inline(always)]
    pub fn for_each_sample<'a>(
        self,
        bytes: &'a [u8],
        offset: u64,
        mut visit: impl FnMut(RawSample<'a>),
    ) {
        let mut note = SampleNote::default();
        let mut at = 0;
        while let Ok(raw) = self.format.frame(&bytes[at..], offset + at as u64) {
            at += raw.bytes().len();
            if let Some(sample) = self.decode(&raw, &mut note) {
                visit(sample);
            }
        }
    }

    /// Takes records in file order. `note` holds what one says of the next.
    #[inline(always)]
    pub fn decode<'a>(self, raw: &RawRecord<'a>, note: &mut SampleNote) -> Option<RawSample<'a>> {
        let own_note = std::mem::take(note);
        let Some(mut sample) = sample_in(raw) else {
            *note = note_in(*raw).unwrap_or_default();
            return None;
        };
        let word = SampleWord(if self.has_sample_words { raw.spare() } else { 0 });
        sample.period =
            if own_note.period > 0 { own_note.period } else { word.period().unwrap_or(0) };
        sample.label_set = own_note.label_set;
        if word.is_stack_cut() {
            sample.end = if word.has_copy_ended() { StackEnd::CopyEnded } else { StackEnd::Cut };
        }
        Some(sample)
    }
}

/// The sample that a record is, as a stock kernel wrote it.
///
/// The rare kinds are decoded out of line and then copied field by field. If they shared their
/// result's place with the usual kind, that would go through memory too, at twice the cost.
#[inline(always)]
pub fn sample_in<'a>(raw: &RawRecord<'a>) -> Option<RawSample<'a>> {
    match raw.call_chain() {
        Some(chain) if !chain.is_multipart() => {
            let (leaf, callers) = chain.words.split_at(1);
            Some(sample(raw, &chain, leaf.get(0), callers))
        }
        _ => {
            let (chain, leaf, callers) = rare_sample_in(*raw)?;
            Some(sample(raw, &chain, leaf, callers))
        }
    }
}

#[inline(always)]
fn sample<'a>(
    raw: &RawRecord<'a>,
    chain: &CallChain<'a>,
    leaf: Option<u64>,
    callers: Words<'a>,
) -> RawSample<'a> {
    RawSample {
        offset: raw.offset(),
        stamp: raw.time(),
        pid: chain.pid,
        tid: chain.tid,
        cpu: chain.cpu(),
        is_user_mode: chain.is_user_mode(),
        counter: chain.pmc,
        period: 0,
        label_set: 0,
        end: StackEnd::Unmarked,
        leaf,
        callers,
        wait: None,
    }
}

#[inline(never)]
fn rare_sample_in(raw: RawRecord<'_>) -> Option<(CallChain<'_>, Option<u64>, Words<'_>)> {
    if let Some(chain) = raw.call_chain() {
        return Some((chain, precise_address(&chain), chain.addresses().split_at(1).1));
    }
    let record = (raw.kind() == Kind::PcSample).then(|| raw.decode())?.ok()?;
    let Body::PcSample(old) = record.body else { return None };
    let cpu = old.pmc.cpu(raw.format().version).unwrap_or(0) as u16;
    let chain = CallChain::new(old.pid, 0, old.pmc, cpu, old.user_mode != 0, &[]);
    Some((chain, Some(old.pc), chain.words))
}

/// IBS names the very instruction; the chain has only where the interrupt landed.
fn precise_address(chain: &CallChain<'_>) -> Option<u64> {
    let precise = chain.parts().find_map(|part| match part {
        Part::IbsFetch(fetch) => Some(fetch.address()),
        Part::IbsOp(op) => Some(op.address()),
        _ => None,
    });
    precise.unwrap_or(chain.addresses().get(0))
}

#[inline(never)]
fn note_in(raw: RawRecord<'_>) -> Option<SampleNote> {
    match raw.is_sample_note().then(|| Assembler::default().push(&raw))? {
        Ok(Some(Extension::SampleNote(note))) => Some(note),
        _ => None,
    }
}
