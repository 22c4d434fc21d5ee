//! A counter's `perf_event_attr`.

use crate::fields::{Fields, Order};

const CLOCK_MONOTONIC: u32 = 1;

/// The bits of `sample_type`.
#[allow(missing_docs, reason = "the names are those of perf_event_open(2)")]
pub mod has {
    pub const IP: u64 = 1;
    pub const TID: u64 = 1 << 1;
    pub const TIME: u64 = 1 << 2;
    pub const ADDR: u64 = 1 << 3;
    pub const READ: u64 = 1 << 4;
    pub const CALLCHAIN: u64 = 1 << 5;
    pub const ID: u64 = 1 << 6;
    pub const CPU: u64 = 1 << 7;
    pub const PERIOD: u64 = 1 << 8;
    pub const STREAM_ID: u64 = 1 << 9;
    pub const RAW: u64 = 1 << 10;
    pub const BRANCH_STACK: u64 = 1 << 11;
    pub const REGS_USER: u64 = 1 << 12;
    pub const STACK_USER: u64 = 1 << 13;
    pub const WEIGHT: u64 = 1 << 14;
    pub const DATA_SRC: u64 = 1 << 15;
    pub const IDENTIFIER: u64 = 1 << 16;
    pub const TRANSACTION: u64 = 1 << 17;
    pub const REGS_INTR: u64 = 1 << 18;
    pub const PHYS_ADDR: u64 = 1 << 19;
    pub const WEIGHT_STRUCT: u64 = 1 << 24;
}

/// Which fields a counter's records have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    /// `sample_type`; see [`has`].
    pub fields: u64,
    /// `read_format`.
    pub read_format: u64,
    /// `branch_sample_type`.
    pub branch_kinds: u64,
    /// `sample_regs_user`.
    pub user_registers: u64,
    /// `sample_regs_intr`.
    pub interrupt_registers: u64,
    /// `sample_id_all`: whether other records than samples end with their origin.
    pub marks_every_record: bool,
}

impl Layout {
    /// Whether its samples have all of these fields.
    #[inline]
    pub fn has(&self, fields: u64) -> bool {
        self.fields & fields == fields
    }

    /// Whether its branches are the calls that have not returned, as for `--call-graph lbr`.
    pub fn has_call_branches(&self) -> bool {
        self.has(has::BRANCH_STACK) && self.branch_kinds >> 11 & 1 != 0
    }

    /// Whether its branches are the last that were taken, as for `-b`.
    pub fn has_last_branches(&self) -> bool {
        self.has(has::BRANCH_STACK) && !self.has_call_branches()
    }

    /// Whether those leave none out, so that code ran straight from each to the next.
    pub fn has_every_branch(&self) -> bool {
        self.has_last_branches() && self.branch_kinds >> 3 & 1 != 0
    }

    /// Whether its samples have a stack to unwind, as for `--call-graph dwarf`.
    pub fn has_stack_copies(&self) -> bool {
        self.has(has::REGS_USER | has::STACK_USER)
    }

    /// Whether reading its counter tells how many records were lost.
    pub fn counts_losses(&self) -> bool {
        self.read_format & 0x10 != 0
    }
}

/// What a counter counts, and how.
#[derive(Clone, Copy, Debug, Default)]
pub struct Attributes {
    /// `type`.
    pub pmu: u32,
    /// `config`.
    pub config: u64,
    /// The period, or the frequency.
    pub rate: u64,
    /// Whether `rate` is a frequency.
    pub has_frequency: bool,
    /// Whether new tasks get a copy of it.
    pub is_inherited: bool,
    /// Whether it leaves out user mode.
    pub excludes_user: bool,
    /// Whether it leaves out the kernel.
    pub excludes_kernel: bool,
    /// Whether its call chains leave out the user's part, as for `--kernel-callchains`.
    pub excludes_user_chains: bool,
    /// Whether it waited for its task to exec.
    pub starts_at_exec: bool,
    /// Whether its ring was written from the end, as for `--overwrite`.
    pub writes_backward: bool,
    /// Whether its stamps are of `CLOCK_MONOTONIC`.
    pub is_monotonic: bool,
    /// The bytes of the user's stack that its samples copy.
    pub stack_copy: u32,
    /// The most frames in its call chains; 0 for the kernel's limit.
    pub max_depth: u16,
    /// The fields of its records.
    pub layout: Layout,
}

impl Attributes {
    /// The structure has grown over the years. The kernel too takes what an old one lacks for 0.
    pub(crate) fn parse(stored: &[u8], order: Order) -> Option<Self> {
        let mut whole = [0; 112];
        let known = stored.len().min(whole.len());
        whole[..known].copy_from_slice(&stored[..known]);
        let at = |offset: usize| Fields { rest: &whole[offset..], order };
        let flags = at(40).u64().filter(|_| known >= 48)?;
        let flag = |bit| order.bit_field(flags, bit, 1) != 0;
        Some(Self {
            pmu: at(0).u32()?,
            config: at(8).u64()?,
            rate: at(16).u64()?,
            has_frequency: flag(10),
            is_inherited: flag(1),
            excludes_user: flag(4),
            excludes_kernel: flag(5),
            excludes_user_chains: flag(22),
            starts_at_exec: flag(12),
            writes_backward: flag(27),
            is_monotonic: flag(25) && at(92).u32()? == CLOCK_MONOTONIC,
            stack_copy: at(88).u32()?,
            max_depth: at(108).u16()?,
            layout: Layout {
                fields: at(24).u64()?,
                read_format: at(32).u64()?,
                branch_kinds: at(72).u64()?,
                user_registers: at(80).u64()?,
                interrupt_registers: at(96).u64()?,
                marks_every_record: flag(18),
            },
        })
    }

    /// Whether it counts nothing, and serves only to report mappings and forks.
    pub fn is_dummy(&self) -> bool {
        (self.pmu, self.config) == (1, 9)
    }
}
