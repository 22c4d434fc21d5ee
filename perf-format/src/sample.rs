//! Decodes samples.

use crate::attributes::{Layout, has};
use crate::branches::Branches;
use crate::fields::{Fields, Words};
use crate::record::{self, Mode, Raw};
use crate::registers::UserState;

/// The entries of a call chain that say whose the following ones are.
const KERNEL: u64 = -128i64 as u64;
const USER: u64 = -512i64 as u64;
const USER_DEFERRED: u64 = -640i64 as u64;
const FIRST_MARKER: u64 = -4095i64 as u64;

/// A sample. What its counter's [`Layout`] lacks is `None` or empty.
#[derive(Clone, Copy, Debug)]
pub struct Sample<'a> {
    /// What the CPU was running.
    pub mode: Mode,
    /// The sampled instruction.
    pub address: Option<u64>,
    /// Its process, or -1 as for one that is exiting.
    pub pid: i32,
    /// Its thread, or -1 likewise.
    pub tid: u32,
    /// Its stamp in nanoseconds.
    pub time: Option<u64>,
    /// Its CPU.
    pub cpu: Option<u32>,
    /// The events that it stands for.
    pub period: Option<u64>,
    /// The counts so far of its counter, or of that one's group.
    pub counts: Counts<'a>,
    /// What a tracepoint or an eBPF program wrote, with some padding.
    pub output: &'a [u8],
    /// The last branches, newest first.
    pub branches: Branches<'a>,
    /// The thread's registers and stack, if it has a user side.
    pub user: Option<UserState<'a>>,
    chain: Words<'a>,
    /// The address of the data, and the fields after the user's stack.
    pub(crate) memory: (Option<u64>, Fields<'a>),
}

/// What a counter has counted so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it all")]
pub struct Count {
    pub id: Option<u64>,
    pub value: u64,
}

/// The counts in a sample.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counts<'a> {
    words: Words<'a>,
    /// The words of each count, and the position of the id among them.
    stride: usize,
    id_at: Option<usize>,
}

impl<'a> Counts<'a> {
    fn take(fields: &mut Fields<'a>, format: u64) -> Option<Self> {
        let words_for = |bits: u64| (format & bits).count_ones() as usize;
        let (times, ids, losses) = (words_for(0x3), words_for(0x4), words_for(0x10));
        // A group has its times once, before its counts.
        let (count, own_times) = if format & 0x8 != 0 {
            (fields.words(1 + times as u64)?.get(0)?, 0)
        } else {
            (1, times)
        };
        let stride = 1 + own_times + ids + losses;
        let words = fields.words(count.checked_mul(stride as u64)?)?;
        Some(Self { words, stride, id_at: (ids > 0).then_some(1 + own_times) })
    }

    /// The group's leader comes first.
    pub fn iter(&self) -> impl Iterator<Item = Count> + use<'a> {
        let Self { words, stride, id_at } = *self;
        (0..words.len()).step_by(stride.max(1)).filter_map(move |start| {
            let id = id_at.and_then(|at| words.get(start + at));
            Some(Count { id, value: words.get(start)? })
        })
    }
}

impl Layout {
    /// Decodes a sample of a counter with this layout.
    #[inline]
    pub fn sample<'a>(&self, raw: &Raw<'a>) -> Option<Sample<'a>> {
        let body = &mut { raw.body };
        let word = |body: &mut Fields<'_>, field| body.optional(self.has(field), Fields::u64);
        word(body, has::IDENTIFIER)?;
        let address = word(body, has::IP)?;
        let (pid, tid) = body.optional(self.has(has::TID), record::task)?.unwrap_or((-1, u32::MAX));
        let time = word(body, has::TIME)?;
        let data_address = word(body, has::ADDR)?;
        for field in [has::ID, has::STREAM_ID] {
            word(body, field)?;
        }
        let cpu = body.optional(self.has(has::CPU), record::cpu)?;
        let period = word(body, has::PERIOD)?;
        let counts =
            body.optional(self.has(has::READ), |body| Counts::take(body, self.read_format))?;
        let chain = body.optional(self.has(has::CALLCHAIN), |body| {
            body.u64().and_then(|count| body.words(count))
        })?;
        let output = body.optional(self.has(has::RAW), |body| {
            body.u32().and_then(|size| body.part(size.into()))
        })?;
        let branches = body.optional(self.has(has::BRANCH_STACK), |body| {
            Branches::take(body, self.branch_kinds)
        })?;
        Some(Sample {
            mode: raw.mode(),
            address,
            pid,
            tid,
            time,
            cpu,
            period,
            counts: counts.unwrap_or_default(),
            output: output.unwrap_or_default().rest,
            branches: branches.unwrap_or_default(),
            user: UserState::take(body, self)?,
            chain: chain.unwrap_or_default(),
            memory: (data_address, *body),
        })
    }
}

impl<'a> Sample<'a> {
    /// Whether the CPU was running a program.
    #[inline]
    pub fn is_user_mode(&self) -> bool {
        self.mode == Mode::User
    }

    /// The kernel's and the user's part of the call chain, each innermost first.
    ///
    /// A chain starts where the interrupt came. The sample's address takes that place, as a
    /// precise event has noted it some instructions earlier, perhaps before a system call.
    #[inline]
    pub fn call_chain(&self) -> [impl Iterator<Item = u64> + use<'a>; 2] {
        let Self { chain, address, .. } = *self;
        let own = if self.is_user_mode() { USER } else { KERNEL };
        [KERNEL, USER].map(|side| {
            let is_unmarked = side == own && chain.get(0).is_some_and(|word| word < FIRST_MARKER);
            let marked = chain.iter().position(|word| word == side).map(|at| at + 1);
            let start = if is_unmarked { Some(0) } else { marked };
            let start = start.filter(|_| side == own || side == USER).unwrap_or(chain.len());
            // A frame-pointer chain may end with a return address of 0.
            let mut part = chain.iter().skip(start).take_while(|&word| is_address(word));
            let first = part.next();
            (if side == own { address.or(first) } else { first }).into_iter().chain(part)
        })
    }

    /// The cookie of the later record that has the user's part of the chain, if that was put off.
    #[inline]
    pub fn deferred_chain(&self) -> Option<u64> {
        let at = self.chain.len().checked_sub(2)?;
        self.chain.get(at + 1).filter(|_| self.chain.get(at) == Some(USER_DEFERRED))
    }
}

impl<'a> Words<'a> {
    /// The addresses in a deferred call chain.
    pub fn user_chain(&self) -> impl Iterator<Item = u64> + use<'a> {
        self.iter().skip_while(|&word| word == USER).take_while(|&word| is_address(word))
    }
}

#[inline]
fn is_address(word: u64) -> bool {
    word != 0 && word < FIRST_MARKER
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Order, kind};

    fn with_sample<T>(
        (layout, flags): (Layout, u16),
        words: &[u64],
        look: impl Fn(Option<Sample<'_>>) -> T,
    ) -> T {
        let bytes: Vec<_> = words.iter().flat_map(|word| word.to_be_bytes()).collect();
        let body = Fields { rest: &bytes, order: Order::Big };
        look(layout.sample(&Raw { kind: kind::SAMPLE, flags, body }))
    }

    /// The parts of `chain` in a sample at address 7.
    fn parts(flags: u16, chain: &[u64]) -> [Vec<u64>; 2] {
        let layout = Layout { fields: has::IP | has::CALLCHAIN, ..Layout::default() };
        let words = [&[7, chain.len() as u64], chain].concat();
        with_sample((layout, flags), &words, |s| s.unwrap().call_chain().map(Vec::from_iter))
    }

    #[test]
    fn the_sampled_address_replaces_that_of_the_interrupt() {
        let (in_kernel, in_user, both) = (1, 2, [KERNEL, 1, 2, USER, 3, 4, 0]);
        assert_eq!(parts(in_kernel, &both), [vec![7, 2], vec![3, 4]]);
        assert_eq!(parts(in_user, &both), [vec![], vec![7, 4]]);
        assert_eq!(parts(in_kernel, &[USER, 3, 4]), [vec![7], vec![3, 4]]);
        assert_eq!(parts(in_kernel, &[KERNEL, 1, 2, USER_DEFERRED, 9]), [vec![7, 2], vec![]]);
        assert_eq!(parts(in_user, &[3, 4]), [vec![], vec![7, 4]]);
        assert_eq!(parts(in_user, &[]), [vec![], vec![7]]);
    }

    #[test]
    fn a_sample_that_lacks_any_of_its_words_is_refused() {
        let fields = has::IP | has::PERIOD | has::READ | has::CALLCHAIN | has::BRANCH_STACK;
        let layout = Layout { fields, read_format: 0x1f, ..Layout::default() };
        let words = [7, 100, 2, 0, 0, 11, 1, 0, 22, 2, 0, 1, 7, 1, 5, 6, 0];
        let counts = |s: Option<Sample<'_>>| Some(s?.counts.iter().collect::<Vec<_>>());
        let expected = [(1, 11), (2, 22)].map(|(id, value)| Count { id: Some(id), value });
        assert_eq!(with_sample((layout, 2), &words, counts), Some(expected.into()));
        for length in 0..words.len() {
            assert_eq!(with_sample((layout, 2), &words[..length], counts), None);
        }
    }
}
