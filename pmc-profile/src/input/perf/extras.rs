//! The branches and the access to memory in a sample of perf.data.

use perf_format::{Memory, Raw};

use super::records::records_in;
use super::samples::Decoder;
use crate::input::extras::{Access, AccessKind, Branch, Extras, Level, Misses};

impl Decoder {
    /// Whether any event may have some.
    pub fn has_extras(&self) -> bool {
        let mut layouts = self.header.events.iter().map(|event| &event.attributes.layout);
        layouts.any(|own| own.has_last_branches() || own.has_accesses())
    }

    /// The records of a chunk, each with its offset.
    pub fn records<'a>(
        &self,
        bytes: &'a [u8],
        start: u64,
    ) -> impl Iterator<Item = (u64, Raw<'a>)> + use<'a> {
        records_in(bytes, start, self.header.order)
    }

    pub fn add_extras(&self, raw: &Raw<'_>, extras: &mut Extras) {
        let Some(event) = self.header.event_of(raw) else { return };
        let layout = &self.header.events[event].attributes.layout;
        let Some(sample) = layout.sample(raw) else { return };
        if layout.has_last_branches() {
            extras.has_runs = layout.has_every_branch();
            extras.branches.extend(sample.branches.iter().map(|own| Branch {
                from: own.from,
                to: own.to,
                is_mispredicted: own.is_mispredicted,
                cycles: Some(own.cycles).filter(|&cycles| cycles > 0),
            }));
        }
        extras.accesses.extend(access(&layout.memory(&sample)));
    }
}

/// The fields of a `perf_mem_data_src`.
#[derive(Clone, Copy)]
struct Source(u64);

impl Source {
    fn field(self, first: u32, width: u32) -> u64 {
        self.0 >> first & ((1 << width) - 1)
    }

    fn has(self, bit: u32) -> bool {
        self.field(bit, 1) != 0
    }

    fn kind(self) -> AccessKind {
        match (self.has(1), self.has(2)) {
            (true, _) => AccessKind::Load,
            (_, true) => AccessKind::Store,
            _ => AccessKind::Unknown,
        }
    }

    /// Newer kernels give a number, and older ones a bit for each level.
    fn level(self) -> Level {
        use Level::*;
        const BY_BIT: [Level; 11] = [
            L1,
            FillBuffer,
            L2,
            L3,
            Ram,
            RemoteRam,
            RemoteRam,
            RemoteCache,
            RemoteCache,
            Io,
            Uncached,
        ];
        let bits = self.field(8, 11);
        let level = match self.field(33, 4) {
            // 7 is the nearest data cache of those cores that call it L0.
            1 | 7 => L1,
            2 => L2,
            3 => L3,
            4 => L4,
            5 | 12 => FillBuffer,
            6 | 11 => OtherCache,
            8 => Uncached,
            9 => Cxl,
            10 => Io,
            13 => Ram,
            14 => Persistent,
            // AMD's "L3 or another core's".
            _ if bits == 0x88 => OtherCache,
            _ => bits.checked_ilog2().map_or(Unknown, |highest| BY_BIT[highest as usize]),
        };
        let (is_miss, is_remote) = (self.has(7) && !self.has(6), self.has(37));
        match level {
            L1 | FillBuffer if is_miss => BeyondL1,
            L2 if is_miss => BeyondL2,
            L3 if is_miss => BeyondL3,
            // One hop leads only to another core of the same node.
            L2 | L3 | L4 | OtherCache if is_remote && self.field(43, 3) == 1 => OtherCache,
            L2 | L3 | L4 | OtherCache if is_remote => RemoteCache,
            Ram if is_remote => RemoteRam,
            level => level,
        }
    }

    /// The line was modified in another core's cache, or as Arm tells it, came from a peer.
    fn is_contended(self) -> bool {
        self.has(23) || self.has(39)
    }

    fn misses(self, level: Level) -> Misses {
        use Level::*;
        let l2 = !matches!(level, L1 | FillBuffer | L2 | BeyondL1 | Unknown);
        // The bits name the last buffer that was asked, and whether that missed.
        let (tlb_miss, only_l1_tlb) = (self.has(28), self.has(29) && !self.has(30));
        let l2_tlb = tlb_miss && !only_l1_tlb || self.has(31);
        Misses {
            op_cache: false,
            l1: !matches!(level, L1 | Unknown),
            l2,
            l3: l2 && !matches!(level, L3 | OtherCache | BeyondL2),
            l1_tlb: tlb_miss || l2_tlb || self.has(30) && !self.has(29),
            l2_tlb,
        }
    }
}

fn access(memory: &Memory) -> Option<Access> {
    let source = Source(memory.source.unwrap_or(0));
    let (kind, level) = (source.kind(), source.level());
    (kind != AccessKind::Unknown || memory.address.is_some()).then(|| Access {
        kind,
        address: memory.address,
        physical_address: memory.physical_address,
        level,
        misses: source.misses(level),
        latency: memory.weight.map(|weight| weight.try_into().unwrap_or(u32::MAX)),
        is_contended: source.is_contended(),
    })
}
