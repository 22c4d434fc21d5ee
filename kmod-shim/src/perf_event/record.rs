//! The records in a ring, as the counters of this crate lay them out.

use perf_event_open_sys::bindings as sys;

use super::{Rate, Settings};

/// Every sample starts with these, and every other record ends with all but the address.
pub(super) const SAMPLE_FIELDS: u64 = (sys::PERF_SAMPLE_IDENTIFIER
    | sys::PERF_SAMPLE_IP
    | sys::PERF_SAMPLE_TID
    | sys::PERF_SAMPLE_TIME) as u64;

/// On arm64 x0 to x30, sp and pc. On x86 ax, bx, cx, dx, si, di, bp, sp, ip and r8 to r15.
pub(super) const REGISTERS: u64 =
    if cfg!(target_arch = "aarch64") { (1 << 33) - 1 } else { 0xff_01ff };

/// A thread's user side at a sample.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct UserState<'a> {
    /// Whether it runs a 32-bit program.
    pub is_narrow: bool,
    /// Its instruction pointer.
    pub pc: u64,
    /// Where the copy of its stack starts.
    pub stack_pointer: u64,
    /// The top of its stack.
    pub stack: &'a [u8],
    registers: [u64; 32],
    register_count: usize,
}

impl UserState<'_> {
    /// Its registers but the instruction pointer, in the order of their DWARF numbers.
    pub fn registers(&self) -> &[u64] {
        &self.registers[..self.register_count]
    }
}

/// A record from a ring.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are those of perf_event_open(2)")]
pub enum Record<'a> {
    /// A counter fired.
    Sample(Sample<'a>),
    /// Executable memory was mapped.
    Mmap(Mmap<'a>),
    /// A thread was named, by itself or by an exec.
    Name { pid: i32, tid: u32, name: &'a [u8], is_exec: bool },
    /// A thread or process started.
    Fork { pid: i32, tid: u32, parent_pid: i32, parent_tid: u32 },
    /// A thread ended.
    Exit { pid: i32, tid: u32 },
    /// An exiting thread's count.
    ExitCount { counter: u64, pid: i32, value: u64 },
    /// The ring had no room for so many records.
    Lost(u64),
    /// The kernel paused a counter that fired too often.
    Throttled,
    /// The kernel gained or lost generated code, such as a BPF program.
    KernelCode { address: u64, length: u64, name: &'a [u8], is_gone: bool },
    /// Any other type.
    Other,
}

/// Tells which file was mapped, as its path may since lead to another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum FileId {
    /// Its GNU build id.
    Build(Vec<u8>),
    /// Its device and inode numbers.
    Inode(u64, u64),
}

/// An executable mapping.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "the names say it all")]
pub struct Mmap<'a> {
    pub pid: i32,
    pub start: u64,
    pub length: u64,
    pub file_offset: u64,
    pub file: FileId,
    pub path: &'a [u8],
}

/// A sample.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say it all")]
pub struct Sample<'a> {
    pub counter: u64,
    pub pid: i32,
    pub tid: u32,
    pub address: u64,
    pub is_user_mode: bool,
    /// Whether `address` is a virtual machine's.
    pub is_guest: bool,
    /// Whether the processor itself noted `address`, some instructions before the interrupt.
    pub is_exact: bool,
    rest: &'a [u8],
}

impl<'a> Sample<'a> {
    /// The events that it stands for, if its counter's `settings` leave that to vary.
    pub fn period(&self, settings: &Settings) -> Option<u64> {
        matches!(settings.rate, Some(Rate::Frequency(_))).then(|| long(self.rest, 0))
    }

    /// The count so far of the group's member, if the settings ask for it.
    pub fn member_count(&self) -> u64 {
        long(self.rest, 16)
    }

    /// What an eBPF program wrote, with some padding.
    pub fn output(&self) -> &'a [u8] {
        self.rest
            .get(4..)
            .and_then(|data| data.get(..word(self.rest, 0) as usize))
            .unwrap_or_default()
    }

    fn chain_and_rest(&self, settings: &Settings) -> (&'a [u8], &'a [u8]) {
        let at = if self.period(settings).is_some() { 8 } else { 0 };
        let chain = self.rest.get(at + 8..).unwrap_or_default();
        chain.split_at_checked((long(self.rest, at) as usize).saturating_mul(8)).unwrap_or_default()
    }

    /// The registers and the stack, if the settings ask for them and the thread has a user side.
    pub fn user_state(&self, settings: &Settings) -> Option<UserState<'a>> {
        if settings.stack_copy == 0 {
            return None;
        }
        let rest = self.chain_and_rest(settings).1;
        let is_narrow = Some(long(rest, 0)).filter(|&abi| abi != 0)? == 1;
        let mask = if is_narrow { u32::MAX.into() } else { u64::MAX };
        let register = |index: usize| long(rest, 8 + 8 * index) & mask;
        // The positions in the sample of the two pointers, and of each DWARF number.
        let (pc, stack_pointer, order): (_, _, &[usize]) = if cfg!(target_arch = "aarch64") {
            (32, 31, &std::array::from_fn::<_, 32, _>(|index| index))
        } else if is_narrow {
            (8, 7, &[0, 2, 3, 1, 7, 6, 4, 5])
        } else {
            (8, 7, &[0, 3, 2, 1, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15, 16])
        };
        let copy = rest.get(8 + 8 * REGISTERS.count_ones() as usize..)?;
        let filled = long(copy, (long(copy, 0) as usize).saturating_add(8)) as usize;
        Some(UserState {
            is_narrow,
            pc: register(pc),
            stack_pointer: register(stack_pointer),
            stack: copy.get(8..)?.get(..filled).unwrap_or_default(),
            registers: std::array::from_fn(|number| {
                order.get(number).map_or(0, |&at| register(at))
            }),
            register_count: order.len(),
        })
    }

    /// The kernel's and the user's part of the call chain, each innermost first.
    ///
    /// The kernel starts a chain where the interrupt came. An exact address takes that place.
    pub fn call_chain(&self, settings: &Settings) -> [impl Iterator<Item = u64> + use<'a>; 2] {
        let words = self.chain_and_rest(settings).0.as_chunks::<8>().0;
        let own = if self.is_user_mode { sys::PERF_CONTEXT_USER } else { sys::PERF_CONTEXT_KERNEL };
        [sys::PERF_CONTEXT_KERNEL, sys::PERF_CONTEXT_USER].map(|marker| {
            let words = words.iter().map(|&word| u64::from_ne_bytes(word));
            let part = words.skip_while(move |&word| word != marker).skip(1);
            let mut part = part.take_while(|&word| word < sys::PERF_CONTEXT_MAX);
            let mut first = part.next();
            let is_kernel = marker == sys::PERF_CONTEXT_KERNEL;
            if self.is_exact && marker == own && (is_kernel || first.is_some()) {
                first = Some(self.address);
            }
            // The thread entered the kernel only after the exact address.
            let is_later = self.is_exact && self.is_user_mode && is_kernel;
            first.into_iter().chain(part).take(if is_later { 0 } else { usize::MAX })
        })
    }
}

fn long(bytes: &[u8], at: usize) -> u64 {
    bytes.get(at..).and_then(<[u8]>::first_chunk).map_or(0, |&word| u64::from_ne_bytes(word))
}

fn word(bytes: &[u8], at: usize) -> u32 {
    bytes.get(at..).and_then(<[u8]>::first_chunk).map_or(0, |&word| u32::from_ne_bytes(word))
}

fn short(bytes: &[u8], at: usize) -> u16 {
    bytes.get(at..).and_then(<[u8]>::first_chunk).map_or(0, |&word| u16::from_ne_bytes(word))
}

fn text(bytes: &[u8], at: usize) -> &[u8] {
    crate::until_nul(bytes.get(at..).unwrap_or_default())
}

impl<'a> Record<'a> {
    /// The length of the record that has this header, and where its time stamp lies.
    pub(super) fn frame(header: [u8; 8]) -> (usize, usize) {
        let length = usize::from(short(&header, 6));
        let is_sample = word(&header, 0) == sys::PERF_RECORD_SAMPLE;
        (length, if is_sample { 32 } else { length.saturating_sub(16) })
    }

    /// Decodes one whole record.
    pub fn parse(bytes: &'a [u8]) -> Self {
        let flags = u32::from(short(bytes, 4));
        let pid = |at| word(bytes, at).cast_signed();
        match word(bytes, 0) {
            sys::PERF_RECORD_SAMPLE => Self::Sample(Sample {
                counter: long(bytes, 8),
                address: long(bytes, 16),
                pid: pid(24),
                tid: word(bytes, 28),
                is_user_mode: flags & sys::PERF_RECORD_MISC_CPUMODE_MASK
                    == sys::PERF_RECORD_MISC_USER,
                is_guest: matches!(
                    flags & sys::PERF_RECORD_MISC_CPUMODE_MASK,
                    sys::PERF_RECORD_MISC_GUEST_KERNEL | sys::PERF_RECORD_MISC_GUEST_USER
                ),
                is_exact: flags & sys::PERF_RECORD_MISC_EXACT_IP != 0,
                rest: bytes.get(40..).unwrap_or_default(),
            }),
            sys::PERF_RECORD_MMAP2 => Self::Mmap(Mmap {
                pid: pid(8),
                start: long(bytes, 16),
                length: long(bytes, 24),
                file_offset: long(bytes, 32),
                file: match bytes.get(40..64) {
                    Some([size, _, _, _, id @ ..])
                        if flags & sys::PERF_RECORD_MISC_MMAP_BUILD_ID != 0 =>
                    {
                        FileId::Build(id.iter().take((*size).into()).copied().collect())
                    }
                    _ => FileId::Inode(
                        libc::makedev(word(bytes, 40), word(bytes, 44)),
                        long(bytes, 48),
                    ),
                },
                path: text(bytes, 72),
            }),
            sys::PERF_RECORD_COMM => Self::Name {
                pid: pid(8),
                tid: word(bytes, 12),
                name: text(bytes, 16),
                is_exec: flags & sys::PERF_RECORD_MISC_COMM_EXEC != 0,
            },
            sys::PERF_RECORD_FORK => Self::Fork {
                pid: pid(8),
                parent_pid: pid(12),
                tid: word(bytes, 16),
                parent_tid: word(bytes, 20),
            },
            sys::PERF_RECORD_EXIT => Self::Exit { pid: pid(8), tid: word(bytes, 16) },
            sys::PERF_RECORD_READ => Self::ExitCount {
                counter: long(bytes, bytes.len().saturating_sub(8)),
                pid: pid(8),
                value: long(bytes, 16),
            },
            sys::PERF_RECORD_LOST => Self::Lost(long(bytes, 16)),
            sys::PERF_RECORD_LOST_SAMPLES => Self::Lost(long(bytes, 8)),
            sys::PERF_RECORD_THROTTLE => Self::Throttled,
            sys::PERF_RECORD_KSYMBOL => Self::KernelCode {
                address: long(bytes, 8),
                length: word(bytes, 16).into(),
                is_gone: short(bytes, 22) & 1 != 0,
                name: text(bytes, 24),
            },
            _ => Self::Other,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KERNEL: u64 = sys::PERF_CONTEXT_KERNEL;
    const USER: u64 = sys::PERF_CONTEXT_USER;

    /// The parts of `chain` in a sample at address 7.
    fn parts(flags: u32, chain: &[u64]) -> [Vec<u64>; 2] {
        let mut bytes = sys::PERF_RECORD_SAMPLE.to_ne_bytes().to_vec();
        bytes.extend([flags as u16, 0].into_iter().flat_map(u16::to_ne_bytes));
        let fields = [0, 7, 0, 0, chain.len() as u64];
        bytes.extend(fields.iter().chain(chain).flat_map(|word| word.to_ne_bytes()));
        let Record::Sample(sample) = Record::parse(&bytes) else { panic!("no sample") };
        sample.call_chain(&Settings::default()).map(Vec::from_iter)
    }

    #[test]
    fn an_exact_address_replaces_that_of_the_interrupt() {
        let in_user = sys::PERF_RECORD_MISC_USER | sys::PERF_RECORD_MISC_EXACT_IP;
        let in_kernel = sys::PERF_RECORD_MISC_KERNEL | sys::PERF_RECORD_MISC_EXACT_IP;
        let both = [KERNEL, 1, 2, USER, 3, 4];
        assert_eq!(parts(sys::PERF_RECORD_MISC_KERNEL, &both), [vec![1, 2], vec![3, 4]]);
        assert_eq!(parts(in_kernel, &both), [vec![7, 2], vec![3, 4]]);
        assert_eq!(parts(in_user, &both), [vec![], vec![7, 4]]);
        assert_eq!(parts(in_kernel, &[USER, 3, 4]), [vec![7], vec![3, 4]]);
        assert_eq!(parts(in_user, &[]), [vec![], vec![]]);
    }
}
