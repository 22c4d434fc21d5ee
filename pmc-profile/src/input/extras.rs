//! What some processors add to a sample, whatever the format: branches, and accesses to memory.

/// Those of one record.
#[derive(Debug, Default)]
pub struct Extras {
    /// Newest first.
    pub branches: Vec<Branch>,
    /// Whether the code ran straight from the target of each branch to the next newer one.
    pub has_runs: bool,
    /// An operation may be both a load and a store.
    pub accesses: Vec<Access>,
}

/// A branch that was taken, between run-time addresses.
#[derive(Clone, Copy, Debug)]
pub struct Branch {
    pub from: u64,
    /// 0 if it is not known.
    pub to: u64,
    pub is_mispredicted: Option<bool>,
    /// Since the branch before it.
    pub cycles: Option<u16>,
}

/// What an access did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum AccessKind {
    /// It fetched instructions.
    Fetch,
    /// It read data.
    Load,
    /// It wrote data.
    Store,
    /// Only its address is known, as for a page fault.
    #[default]
    Unknown,
}

/// Where an access found its data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs, reason = "`name` tells them")]
pub enum Level {
    L1,
    FillBuffer,
    L2,
    L3,
    L4,
    OtherCache,
    RemoteCache,
    Ram,
    RemoteRam,
    Persistent,
    Cxl,
    Io,
    Uncached,
    BeyondL1,
    BeyondL2,
    BeyondL3,
    #[default]
    Unknown,
}

impl Level {
    /// What users call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::L1 => "L1",
            Self::FillBuffer => "fill buffer",
            Self::L2 => "L2",
            Self::L3 => "L3",
            Self::L4 => "L4",
            Self::OtherCache => "another cache",
            Self::RemoteCache => "remote cache",
            Self::Ram => "RAM",
            Self::RemoteRam => "remote RAM",
            Self::Persistent => "persistent memory",
            Self::Cxl => "CXL",
            Self::Io => "I/O",
            Self::Uncached => "uncached",
            Self::BeyondL1 => "beyond L1",
            Self::BeyondL2 => "beyond L2",
            Self::BeyondL3 => "beyond L3",
            Self::Unknown => "unknown",
        }
    }
}

/// The caches that an access is known to have missed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it all")]
pub struct Misses {
    pub op_cache: bool,
    pub l1: bool,
    pub l2: bool,
    pub l3: bool,
    pub l1_tlb: bool,
    pub l2_tlb: bool,
}

/// An access to memory, as Intel's PEBS or AMD's IBS sampled it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Access {
    /// What it did.
    pub kind: AccessKind,
    /// The virtual address of its data.
    pub address: Option<u64>,
    /// The physical one.
    pub physical_address: Option<u64>,
    /// Where it found the data.
    pub level: Level,
    /// What it missed on the way.
    pub misses: Misses,
    /// In cycles. IBS tells that of data only for a miss.
    pub latency: Option<u32>,
    /// Whether another core had changed the cache line, and had to hand it over.
    pub is_contended: bool,
}
