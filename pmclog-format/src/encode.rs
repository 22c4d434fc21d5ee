//! From fields to the bytes of a record. `decode.rs` is its mirror.

use std::io;

use crate::frame::{MAGIC, NANOS_PER_SECOND};
use crate::record::Filler;
use crate::*;

const MAX_LENGTH: usize = 0xfffc;

impl Record<'_> {
    /// Appends the record to `out`.
    ///
    /// Fails, leaving `out` as it was, if `format` has no such record or it is over 65,532 bytes.
    pub fn encode(&self, format: Format, out: &mut Vec<u8>) -> io::Result<()> {
        let start = out.len();
        let mut fields = Fields { out, format, filler: self.filler, unused: 0 };
        let outcome = fields.record(self, start);
        outcome.map_err(|fault| {
            out.truncate(start);
            let message = format!("cannot write {}: {fault}", self.body.kind().name());
            io::Error::new(io::ErrorKind::InvalidInput, message)
        })
    }
}

const WRONG_GENERATION: &str = "this driver major has no such record";

struct Fields<'a, 'r> {
    out: &'a mut Vec<u8>,
    format: Format,
    filler: Filler<'r>,
    /// The zero bytes that follow the last field in a new record, rounding aside.
    unused: usize,
}

impl Fields<'_, '_> {
    fn record(&mut self, record: &Record<'_>, start: usize) -> Result<(), &'static str> {
        let number = record.body.kind().number(self.format).ok_or(WRONG_GENERATION)?;
        self.u32(0);
        if self.format.is_old() {
            let excess = u64::from(self.filler.nanoseconds) / NANOS_PER_SECOND;
            let seconds = (record.time / NANOS_PER_SECOND).saturating_sub(excess);
            self.u32(seconds as u32).u32((record.time - seconds * NANOS_PER_SECOND) as u32);
        } else {
            self.u32(record.spare).u64(record.time);
        }
        self.body(&record.body)?;
        match self.filler.tail {
            Some(tail) => self.out.extend_from_slice(tail),
            None => self.out.resize(self.out.len() + self.unused, 0),
        }
        let length = (self.out.len() - start).next_multiple_of(4);
        if length > MAX_LENGTH {
            return Err("it is longer than 65,532 bytes");
        }
        self.out.resize(start + length, 0);
        let header = MAGIC << 24 | u32::from(number) << 16 | length as u32;
        self.out[start..start + 4].copy_from_slice(&self.format.byte_order.u32_bytes(header));
        Ok(())
    }

    fn body(&mut self, body: &Body<'_>) -> Result<(), &'static str> {
        let old = self.format.is_old();
        let end_pad = if old { 0 } else { 4 };
        match body {
            Body::CloseLog | Body::DropNotify => self,
            Body::Initialize(start) => self.initialize(start),
            Body::PcSample(s) => self.pid(s.pid).address(s.pc).u32(s.pmc.0).u32(s.user_mode),
            Body::Allocate(counter) => self.allocate(counter),
            Body::Attach(a) => self.u32(a.pmc.0).pid(a.pid).text(a.path, 0),
            Body::Detach(d) => self.u32(d.pmc.0).pid(d.pid),
            Body::ContextSwitch(c) | Body::ProcessExit(c) if old => {
                self.u32(c.pmc.0).halves(c.value).pid(c.pid)
            }
            Body::ContextSwitch(c) => {
                self.halves(c.value).u32(c.pmc.0).pid(c.pid).u32(c.tid).unused(4)
            }
            Body::ProcessExit(c) => self.u32(c.pmc.0).pid(c.pid).halves(c.value),
            Body::Exec(exec) => self.exec(exec)?,
            Body::Fork(fork) => self.pid(fork.parent).pid(fork.child),
            Body::SystemExit(pid) => self.pid(*pid).unused(end_pad),
            Body::UserData(data) => {
                self.u32(data.value).bytes(data.extra);
                self.unused(end_pad.saturating_sub(data.extra.len()))
            }
            Body::MapIn(map) => {
                self.filler.pad[0] = map.page_shift;
                self.pid(map.pid).pad().address(map.start).text(map.path, 0)
            }
            Body::MapOut(map) => self.pid(map.pid).pad().address(map.start).address(map.end),
            Body::CallChain(chain) => self.call_chain(chain),
            Body::ThreadCreate(t) => self.u32(t.tid).pid(t.pid).u32(t.flags).pad().text(t.name, 20),
            Body::ThreadExit(tid) => self.u32(*tid).unused(end_pad),
            Body::ProcessCreate(p) => self.pid(p.pid).u32(p.flags).text(p.name, 20),
            Body::Unknown(_, bytes) => self.bytes(bytes),
        };
        Ok(())
    }

    fn initialize(&mut self, start: &Initialize<'_>) -> &mut Self {
        self.u32(start.version.0).u32(start.cpu_type.0);
        if self.format.is_old() {
            return self;
        }
        self.halves(start.tsc_frequency);
        // Only i386 has a 32-bit time_t.
        let is_i386 = self.filler.short_time.unwrap_or(start.cpu_type.is_x86());
        match self.format.width {
            Width::Bits64 => self.u64(start.seconds).u64(start.nanoseconds),
            Width::Bits32 if is_i386 => {
                self.u32(start.seconds as u32).u32(start.nanoseconds as u32)
            }
            Width::Bits32 => self.u64(start.seconds).u32(start.nanoseconds as u32).pad(),
        };
        self.text(start.cpu_id, 64)
    }

    fn allocate(&mut self, counter: &Allocate<'_>) -> &mut Self {
        self.u32(counter.pmc.0).u32(counter.event.0).u32(counter.flags.0).pad();
        let has_rate = !self.format.is_old() && !self.filler.omits_rate;
        if has_rate {
            self.halves(counter.rate);
        }
        match counter.name {
            // A name that was read is not cut, even if it ran past its field.
            Some(name) if self.filler.tail.is_some() => self.text(name, 0),
            Some(name) => self.text(name, if has_rate { 56 } else { 64 }),
            None => self,
        }
    }

    fn exec(&mut self, exec: &Exec<'_>) -> Result<&mut Self, &'static str> {
        self.pid(exec.pid);
        match (exec.addresses, self.format.version.major()) {
            (ExecAddresses::Entry(entry), ..=3) => self.address(entry).u32(exec.pmc.0),
            (ExecAddresses::Entry(entry), 9) => self.u32(exec.pmc.0).address(entry),
            (ExecAddresses::Bases { interpreter, program }, 9..) => {
                self.u32(exec.pmc.0).address(interpreter).address(program)
            }
            _ => return Err(WRONG_GENERATION),
        };
        Ok(self.text(exec.path, 0))
    }

    fn call_chain(&mut self, chain: &CallChain<'_>) -> &mut Self {
        self.pid(chain.pid);
        if !self.format.is_old() {
            self.u32(chain.tid);
        }
        self.u32(chain.pmc.0).u32(chain.cpu_flags);
        chain.words.iter().fold(self, Self::address)
    }

    fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.out.extend_from_slice(bytes);
        self
    }

    fn u32(&mut self, value: u32) -> &mut Self {
        self.bytes(&self.format.byte_order.u32_bytes(value))
    }

    fn u64(&mut self, value: u64) -> &mut Self {
        match self.format.byte_order {
            ByteOrder::Little => self.bytes(&value.to_le_bytes()),
            ByteOrder::Big => self.bytes(&value.to_be_bytes()),
        }
    }

    fn halves(&mut self, value: u64) -> &mut Self {
        self.u32(value as u32).u32((value >> 32) as u32)
    }

    fn address(&mut self, value: u64) -> &mut Self {
        match self.format.width {
            Width::Bits32 => self.u32(value as u32),
            Width::Bits64 => self.halves(value),
        }
    }

    fn pid(&mut self, pid: i32) -> &mut Self {
        self.u32(pid.cast_unsigned())
    }

    fn pad(&mut self) -> &mut Self {
        let pad = self.filler.pad;
        if self.format.is_old() { self } else { self.bytes(&pad) }
    }

    /// Text in a field of `size` bytes, or with 0 in a field as long as it needs.
    fn text(&mut self, text: &[u8], size: usize) -> &mut Self {
        if size == 0 {
            return self.bytes(text).unused(1);
        }
        let text = &text[..text.len().min(size)];
        self.bytes(text).unused(size - text.len())
    }

    fn unused(&mut self, count: usize) -> &mut Self {
        self.unused = count;
        self
    }
}
