//! Decodes Intel Processor Trace: packets and a memory image in, instruction flow out.
//!
//! ```
//! use pmc_trace::{Code, Decoder, Event, Memory, Program};
//!
//! struct Flat(&'static [u8]);
//! impl Memory for Flat {
//!     fn code_at(&self, address: u64) -> Code<'_> {
//!         self.0.get(address.wrapping_sub(0x1000) as usize..).map_or(Code::Unmapped, Code::Bytes)
//!     }
//! }
//! // nop; syscall. The trace is PSB, PSBEND, TIP.PGE 0x1000, TIP.PGD.
//! let mut program = Program::new(Flat(b"\x90\x0f\x05"));
//! let trace = [&b"\x02\x82".repeat(8)[..], b"\x02\x23\x31\x00\x10\x01"].concat();
//!
//! let (mut decoder, mut addresses) = (Decoder::new(&trace), Vec::new());
//! while let Some(event) = decoder.next(&mut program) {
//!     if let Event::Ran { block, count } = event {
//!         addresses.extend(program.block(block).addresses().take(count));
//!     }
//! }
//! assert_eq!(addresses, [0x1000, 0x1001]);
//! ```

mod clock;
mod flow;
mod packet;
mod program;
mod steps;

pub use flow::{Decoder, Event, Fault, FaultKind};
pub use program::{Block, BlockId, Code, Exit, Memory, Program};
