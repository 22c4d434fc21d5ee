//! Reads and writes the logs of FreeBSD's hwpmc(4) driver ("pmclog"), on any host.
//!
//! The crate covers driver majors 3 (FreeBSD 11 and earlier), 9 (12 and 13) and 10 (14 and
//! later), both byte orders, 32- and 64-bit kernels, the `pmc record` container and AMD IBS
//! samples. It knows nothing of ELF files or reports.
//!
//! A record is framed first ([`RawRecord`]) and decoded on demand ([`Record`]). Both borrow the
//! log's bytes. Writing the decoded records of a log gives back that log byte for byte.
//!
//! ```
//! use pmclog_format::{Body, CallChain, Format, Initialize, Log, PmcId, Record, Version, Writer};
//! use pmclog_format::{ByteOrder, CpuType, Width};
//!
//! let format = Format::new(Version::MAJOR_10, ByteOrder::Little, Width::Bits64)?;
//! let mut writer = Writer::new(Vec::new(), format);
//! let start = Initialize::new(Version::MAJOR_10, CpuType::AMD_K8, 0, 0, 0, b"");
//! writer.write(&Record::new(100, Body::Initialize(start)))?;
//! let stack = [0x20_1410, 0x20_1445];
//! let sample = CallChain::new(712, 100_001, PmcId(1), 0, true, &stack);
//! writer.write(&Record::new(200, Body::CallChain(sample)))?;
//! let bytes = writer.into_inner();
//!
//! let mut leaves = Vec::new();
//! for raw in Log::parse(&bytes)?.records() {
//!     if let Body::CallChain(sample) = raw?.decode()?.body {
//!         leaves.extend(sample.addresses().get(0));
//!     }
//! }
//! assert_eq!(leaves, [0x20_1410]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Use [`Log`] for bytes in memory, [`Reader`] for a pipe or socket, and [`Format::frame`] to walk
//! buffers of your own.
//!
//! # What every consumer must know
//!
//! - From major 9 on, each CPU fills a buffer of its own, so **file order is not time order**.
//!   Order mappings and samples by [`Record::time`].
//! - [`Body::CloseLog`] is **not the end**: other CPUs' buffers follow it. The readers here go on
//!   to the end of the input.
//! - In major 3 the clock wraps several times a second, so there file order is the only order.
//! - The kernel does not record what it lost, nor, for hardware events, their names. Logs from
//!   pmcstat-rs carry those facts as [`extension`] records.

mod container;
mod decode;
mod detect;
mod encode;
mod error;
pub mod extension;
mod format;
mod frame;
mod ids;
mod multipart;
mod reader;
mod record;
mod sample;
mod writer;

pub use container::{Architecture, Block, Container, SystemInfo};
pub use detect::Preamble;
pub use error::{Error, ErrorKind};
pub use format::{ByteOrder, Format, Version, Width};
pub use frame::{Kind, RawRecord};
pub use ids::{CpuType, EventCode, Mode, PmcFlags, PmcId};
pub use multipart::{IbsFetch, IbsOp, Part};
pub use reader::{Log, Reader, Records};
pub use record::{
    Allocate, Attach, Body, Count, Detach, Exec, ExecAddresses, Fork, Initialize, KERNEL_PID,
    MapIn, MapOut, PcSample, ProcessCreate, Record, ThreadCreate, UserData,
};
pub use sample::{CallChain, Words};
pub use writer::Writer;
