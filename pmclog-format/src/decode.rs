//! From a framed record to its fields. `encode.rs` is its mirror.

use nom::bytes::complete::{take, take_till};
use nom::number::complete as number;
use nom::{IResult, Parser};

use crate::record::Filler;
use crate::*;

type Parsed<T> = Result<T, nom::Err<()>>;

impl<'a> RawRecord<'a> {
    /// Decodes the fields. Fails only if the record is too short; extra bytes are allowed.
    pub fn decode(&self) -> Result<Record<'a>, Error> {
        let rest = &self.bytes[self.format.header_len()..];
        let mut fields = Fields { rest, format: self.format, filler: Filler::default() };
        let body = fields.body(self).map_err(|_| {
            ErrorKind::ShortRecord { number: self.number(), length: self.bytes.len() }
                .at(self.offset)
        })?;
        let nanoseconds = if self.format.is_old() { self.word(8) } else { 0 };
        let filler = Filler { tail: Some(fields.rest), nanoseconds, ..fields.filler };
        Ok(Record { time: self.time(), spare: self.spare(), body, filler })
    }
}

/// Whether the name in a PMCALLOCATEDYN has taken the place of the period, as it does in FreeBSD's
/// header. A period may look like a short name, but then the real name follows it.
fn starts_with_name(fields: &[u8]) -> bool {
    let Some((period, rest)) = fields.split_first_chunk::<8>() else { return false };
    let length = period.iter().take_while(|byte| byte.is_ascii_graphic()).count();
    let is_followed = rest.first().is_some_and(|&byte| byte != 0);
    length == period.len() || length > 0 && period[length] == 0 && !is_followed
}

struct Fields<'a> {
    rest: &'a [u8],
    format: Format,
    filler: Filler<'a>,
}

impl<'a> Fields<'a> {
    fn body(&mut self, raw: &RawRecord<'a>) -> Parsed<Body<'a>> {
        let old = self.format.is_old();
        Ok(match raw.kind() {
            Kind::CloseLog => Body::CloseLog,
            Kind::DropNotify => Body::DropNotify,
            Kind::Initialize => Body::Initialize(self.initialize()?),
            Kind::PcSample => Body::PcSample(PcSample::new(
                self.pid()?,
                self.address()?,
                self.pmc()?,
                self.u32()?,
            )),
            Kind::Allocate => Body::Allocate(self.allocate(false)?),
            Kind::AllocateDynamic => Body::Allocate(self.allocate(true)?),
            Kind::Attach => Body::Attach(Attach::new(self.pmc()?, self.pid()?, self.text(0)?)),
            Kind::Detach => Body::Detach(Detach::new(self.pmc()?, self.pid()?)),
            Kind::ContextSwitch if old => Body::ContextSwitch(self.old_count()?),
            Kind::ContextSwitch => {
                let value = self.halves()?;
                Body::ContextSwitch(Count::new(self.pmc()?, self.pid()?, self.u32()?, value))
            }
            Kind::ProcessExit if old => Body::ProcessExit(self.old_count()?),
            Kind::ProcessExit => {
                Body::ProcessExit(Count::new(self.pmc()?, self.pid()?, 0, self.halves()?))
            }
            Kind::Exec => Body::Exec(self.exec()?),
            Kind::Fork => Body::Fork(Fork::new(self.pid()?, self.pid()?)),
            Kind::SystemExit => Body::SystemExit(self.pid()?),
            Kind::UserData => Body::UserData(UserData::new(self.u32()?, self.all())),
            Kind::MapIn => {
                let pid = self.pid()?;
                // The shift is the first byte of a union with the pad, in either byte order.
                let [page_shift, ..] = self.pad()?;
                Body::MapIn(MapIn::new(pid, page_shift, self.address()?, self.text(0)?))
            }
            Kind::MapOut => {
                let pid = self.pid()?;
                self.pad()?;
                Body::MapOut(MapOut::new(pid, self.address()?, self.address()?))
            }
            Kind::CallChain => {
                let chain = raw.call_chain().ok_or(nom::Err::Error(()))?;
                let fixed = if old { 12 } else { 16 };
                self.rest = &self.rest[fixed + chain.words.len() * self.format.width.bytes()..];
                Body::CallChain(chain)
            }
            Kind::ThreadCreate => {
                let (tid, pid, flags) = (self.u32()?, self.pid()?, self.u32()?);
                self.pad()?;
                Body::ThreadCreate(ThreadCreate::new(tid, pid, flags, self.text(20)?))
            }
            Kind::ThreadExit => Body::ThreadExit(self.u32()?),
            Kind::ProcessCreate => {
                Body::ProcessCreate(ProcessCreate::new(self.pid()?, self.u32()?, self.text(20)?))
            }
            Kind::Unknown(number) => Body::Unknown(number, self.all()),
        })
    }

    fn initialize(&mut self) -> Parsed<Initialize<'a>> {
        let mut start = Initialize::new(Version(self.u32()?), CpuType(self.u32()?), 0, 0, 0, b"");
        if self.format.is_old() {
            return Ok(start);
        }
        start.tsc_frequency = self.halves()?;
        let is_i386 = self.format.width == Width::Bits32 && self.rest.len() == 72;
        self.filler.short_time = Some(is_i386);
        start.seconds = if is_i386 { self.u32()?.into() } else { self.u64()? };
        start.nanoseconds = match self.format.width {
            Width::Bits64 => self.u64()?,
            Width::Bits32 => self.u32()?.into(),
        };
        if self.format.width == Width::Bits32 && !is_i386 {
            self.pad()?;
        }
        start.cpu_id = self.text(64)?;
        Ok(start)
    }

    fn allocate(&mut self, named: bool) -> Parsed<Allocate<'a>> {
        let (pmc, event, flags) = (self.pmc()?, EventCode(self.u32()?), PmcFlags(self.u32()?));
        self.pad()?;
        self.filler.omits_rate = named && starts_with_name(self.rest);
        let rate = if self.format.is_old() || self.filler.omits_rate { 0 } else { self.halves()? };
        let name = if named { Some(self.text(0)?) } else { None };
        Ok(Allocate::new(pmc, event, flags, rate, name))
    }

    fn old_count(&mut self) -> Parsed<Count> {
        let (pmc, value) = (self.pmc()?, self.halves()?);
        Ok(Count::new(pmc, self.pid()?, 0, value))
    }

    fn exec(&mut self) -> Parsed<Exec<'a>> {
        let pid = self.pid()?;
        if self.format.is_old() {
            let entry = ExecAddresses::Entry(self.address()?);
            return Ok(Exec::new(pid, self.pmc()?, entry, self.text(0)?));
        }
        let (pmc, first) = (self.pmc()?, self.address()?);
        // Development kernels wrote two addresses before the major was raised. The second is
        // page-aligned, so it begins with a zero byte where a path would begin.
        let second_follows = self.rest.first() == Some(&0)
            && self.rest.get(self.format.width.bytes()) == Some(&b'/');
        let addresses = if self.format.version.major() >= 10 || second_follows {
            ExecAddresses::Bases { interpreter: first, program: self.address()? }
        } else {
            ExecAddresses::Entry(first)
        };
        Ok(Exec::new(pid, pmc, addresses, self.text(0)?))
    }

    fn parse<T>(&mut self, mut parser: impl Parser<&'a [u8], Output = T, Error = ()>) -> Parsed<T> {
        let (rest, value) = parser.parse(self.rest)?;
        self.rest = rest;
        Ok(value)
    }

    fn u32(&mut self) -> Parsed<u32> {
        self.parse(number::u32(self.format.byte_order.for_nom()))
    }

    fn u64(&mut self) -> Parsed<u64> {
        self.parse(number::u64(self.format.byte_order.for_nom()))
    }

    /// A 64-bit value as two words, the low one first in either byte order.
    fn halves(&mut self) -> Parsed<u64> {
        Ok(u64::from(self.u32()?) | u64::from(self.u32()?) << 32)
    }

    fn address(&mut self) -> Parsed<u64> {
        match self.format.width {
            Width::Bits32 => self.u32().map(u64::from),
            Width::Bits64 => self.halves(),
        }
    }

    fn pid(&mut self) -> Parsed<i32> {
        self.u32().map(u32::cast_signed)
    }

    fn pmc(&mut self) -> Parsed<PmcId> {
        self.u32().map(PmcId)
    }

    /// The old layout has no pads.
    fn pad(&mut self) -> Parsed<[u8; 4]> {
        if !self.format.is_old() {
            let pad = self.parse(take(4usize))?;
            self.filler.pad.copy_from_slice(pad);
        }
        Ok(self.filler.pad)
    }

    /// Text up to a NUL, in a field of `size` bytes, or with 0 up to the record's end.
    fn text(&mut self, size: usize) -> Parsed<&'a [u8]> {
        let field = self.rest.get(..size).filter(|_| size > 0).unwrap_or(self.rest);
        let found: IResult<_, _, ()> = take_till(|byte| byte == 0)(field);
        self.parse(take(found?.1.len()))
    }

    fn all(&mut self) -> &'a [u8] {
        std::mem::take(&mut self.rest)
    }
}
