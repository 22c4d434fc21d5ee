//! Which labels each thread of one program had when.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use super::Lost;
use super::drain::{Snapshot, Word};
use crate::layout::*;

/// For each thread.
const MAX_SPANS: usize = 1 << 20;
const RECENT_TEXTS: usize = 8;
/// More stamps than pass while a file is read: seconds, on any clock.
const LONGEST_LOOK: u64 = 1 << 35;

/// The stamps between which a thread is known to have had some labels.
#[derive(Debug)]
struct Span {
    number: u64,
    tid: u32,
    stamps: Range<u64>,
    /// Whether the labels between the previous span and this one are unknown.
    follows_gap: bool,
    text: Arc<[u8]>,
}

#[derive(Debug, Default)]
pub struct History {
    /// By the position of a thread's entry.
    spans: Vec<VecDeque<Span>>,
    position_of: HashMap<u32, usize>,
    /// When changes were lost, perhaps all those of a thread.
    overruns: VecDeque<Range<u64>>,
    ended: Option<u64>,
    /// Programs go round a few sets of labels, which need no copy for each span.
    recent_texts: VecDeque<Arc<[u8]>>,
}

impl History {
    pub fn add(&mut self, snapshot: &Snapshot) {
        let mut buffer = [0; WORDS];
        self.overruns.extend(snapshot.overran_since.map(|since| since..snapshot.after));
        let mut rest = &snapshot.changes[..];
        while !rest.is_empty() {
            // After an overrun, or an entry that is still being written, the next is searched for.
            let mut length = 1;
            if let Some(entry) = whole_entry(rest, &mut buffer) {
                self.add_entry(entry, snapshot.after, None);
                length = entry.len();
            }
            rest = rest.get(length.next_multiple_of(snapshot.version.step)..).unwrap_or_default();
        }
        if !snapshot.is_alive {
            self.ended = Some(snapshot.after);
            return;
        }
        // These give the labels of threads that seldom change, and show that no change was missed.
        for words in snapshot.current.chunks(WORDS) {
            if let Some(entry) = whole_entry(words, &mut buffer) {
                self.add_entry(entry, snapshot.after, Some(snapshot.before));
            }
        }
    }

    /// Takes an entry that was `seen` by that stamp. With `still`, it was its thread's latest then.
    fn add_entry(&mut self, words: &[u64], seen: u64, still: Option<u64>) {
        let (number, stamp, owner) =
            (words[entry::NUMBER], words[entry::STAMP], words[entry::OWNER]);
        let (tid, position) = (owner as u32, usize::from((owner >> 32) as u16));
        if position >= THREADS {
            return;
        }
        if self.spans.len() <= position {
            self.spans.resize_with(position + 1, VecDeque::new);
        }
        let spans = &mut self.spans[position];
        // A span in the future would never be forgotten.
        let mut since = if stamp == 0 { seen } else { stamp.min(seen + LONGEST_LOOK) };
        let mut follows_gap = stamp == 0 || number != 1;
        let mut is_new_thread = true;
        if let Some(last) = spans.back_mut() {
            if number <= last.number {
                if let Some(still) = still.filter(|_| number == last.number) {
                    last.stamps.end = still;
                }
                return;
            }
            since = since.max(last.stamps.start);
            follows_gap = stamp == 0 || number != last.number + 1;
            if !follows_gap {
                last.stamps.end = since;
            }
            is_new_thread = last.tid != tid;
        }
        let mut text = [Word::default(); WORDS];
        for (bytes, word) in text.iter_mut().zip(&words[entry::TEXT..]) {
            *bytes = word.to_le_bytes();
        }
        let text = &text.as_flattened()[..((owner >> 48) as usize).min(TEXT_SIZE)];
        let known = self.recent_texts.iter().find(|known| ***known == *text).cloned();
        let text = known.unwrap_or_else(|| {
            self.recent_texts.truncate(RECENT_TEXTS - 1);
            self.recent_texts.push_front(text.into());
            self.recent_texts[0].clone()
        });
        if spans.len() == MAX_SPANS {
            forget_first(spans);
        }
        spans.push_back(Span {
            number,
            tid,
            stamps: since..still.unwrap_or(since),
            follows_gap,
            text,
        });
        if is_new_thread {
            self.position_of.insert(tid, position);
        }
    }

    /// The packed labels of a thread at `stamp`.
    pub fn text_at(&self, tid: u32, stamp: u64) -> Result<&[u8], Lost> {
        let Some(&position) = self.position_of.get(&tid) else {
            let is_lost = self.overruns.iter().any(|overrun| overrun.contains(&stamp));
            return if is_lost { Err(Lost) } else { Ok(&[]) };
        };
        let spans = &self.spans[position];
        let next = spans.partition_point(|span| span.stamps.start <= stamp);
        let last = next.checked_sub(1).map(|last| &spans[last]);
        if let Some(span) = last.filter(|span| span.stamps.contains(&stamp)) {
            return Ok(if span.tid == tid { &span.text } else { &[] });
        }
        let is_lost = match spans.get(next) {
            Some(next) => next.follows_gap,
            // The program may have exec'd at any time since the last look.
            None => {
                last.is_some_and(|span| span.tid == tid && !span.text.is_empty())
                    && self.ended.is_none_or(|ended| stamp < ended)
            }
        };
        if is_lost { Err(Lost) } else { Ok(&[]) }
    }

    /// False if the program ended before `horizon`, so that nothing is left.
    pub fn forget_before(&mut self, horizon: u64) -> bool {
        self.overruns.retain(|overrun| overrun.end >= horizon);
        for spans in &mut self.spans {
            while spans.len() > 1 && spans[0].stamps.end < horizon {
                forget_first(spans);
            }
        }
        if self.position_of.len() > 4 * THREADS {
            self.position_of.clear();
            for (position, spans) in self.spans.iter().enumerate() {
                self.position_of.extend(spans.iter().map(|span| (span.tid, position)));
            }
        }
        self.ended.is_none_or(|ended| ended >= horizon)
    }
}

fn forget_first(spans: &mut VecDeque<Span>) {
    spans.pop_front();
    if let Some(first) = spans.front_mut() {
        first.follows_gap = true;
    }
}

/// The entry at the start of `words`, unless it is torn or there is none.
fn whole_entry<'a>(words: &[Word], buffer: &'a mut [u64; WORDS]) -> Option<&'a [u64]> {
    let used = used_words(u64::from_ne_bytes(*words.get(entry::OWNER)?));
    for (word, bytes) in buffer.iter_mut().zip(words.get(..used)?) {
        *word = u64::from_ne_bytes(*bytes);
    }
    let entry = &buffer[..used];
    (checksum(entry) == entry[entry::CHECKSUM]).then_some(entry)
}
