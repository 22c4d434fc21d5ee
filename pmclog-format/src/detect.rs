//! Tells a log's format from its first bytes. No record states the address size.

use crate::frame::MAGIC;
use crate::*;

const I386_INITIALIZE_LENGTH: usize = 104;

/// What the start of a file says about the records in it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Preamble {
    /// How to read the records.
    pub format: Format,
    /// The `pmc record` container, if the file has one.
    pub container: Option<Container>,
    /// The offset of the first record.
    pub records_start: u64,
    /// False if the address size is only presumed, so that more bytes might tell otherwise.
    pub(crate) settled: bool,
}

impl Preamble {
    /// A prefix of this many bytes is enough for [`Self::detect`].
    pub const ENOUGH: usize = 1 << 20;

    /// Reads the start of a file.
    pub fn detect(prefix: &[u8]) -> Result<Self, Error> {
        if prefix.is_empty() {
            return Err(ErrorKind::Empty.at(0));
        }
        let container = Container::parse(prefix)?;
        let records_start = container.as_ref().map_or(0, |container| container.bytes().len());
        let (log, offset) = (&prefix[records_start..], records_start as u64);

        let (byte_order, version) = read_version(log).map_err(|kind| kind.at(offset))?;
        let mut format = Format::new(version, byte_order, Width::Bits64)
            .map_err(|error| error.kind.at(offset))?;
        let first = format.frame(log, offset)?;
        if first.kind() != Kind::Initialize {
            return Err(ErrorKind::UnsupportedVersion(version).at(offset));
        }

        let cpu_type = CpuType(first.word(format.header_len() + 4));
        let by_cpu = match cpu_type {
            cpu if cpu.is_arm32() => Some(Width::Bits32),
            cpu if cpu.is_arm64() || cpu.is_x86() && !format.is_old() => Some(Width::Bits64),
            _ => None,
        };
        let width = (container.as_ref().and_then(Container::architecture))
            .map(Architecture::width)
            .or((first.bytes.len() == I386_INITIALIZE_LENGTH).then_some(Width::Bits32))
            .or_else(|| Records::new(format, log, offset).flatten().find_map(width_shown_by))
            .or(by_cpu);
        format.width = width.unwrap_or(Width::Bits64);
        Ok(Self { format, container, records_start: offset, settled: width.is_some() })
    }
}

fn read_version(log: &[u8]) -> Result<(ByteOrder, Version), ErrorKind> {
    for order in [ByteOrder::Little, ByteOrder::Big] {
        let Some(header) = order.u32_at(log, 0) else { break };
        // INITIALIZE is type 2 in the layout with the shorter header, and type 3 in the other.
        let version_at = match (header >> 24, header >> 16 & 0xff) {
            (MAGIC, 2) => 12,
            (MAGIC, 3) => 16,
            _ => continue,
        };
        let version = order.u32_at(log, version_at).ok_or(ErrorKind::Truncated)?;
        return Ok((order, Version(version)));
    }
    let starts: [&[u8]; 7] =
        [b"\x14\0\x02", b"\x70\0\x03", b"\x68\0\x03", b"\xee\x02\0", b"\xee\x03\0", b"LCM", b"PMC"];
    match starts.iter().any(|start| start.starts_with(log)) {
        true => Err(ErrorKind::Truncated),
        false => Err(ErrorKind::NotALog(log.iter().take(4).copied().collect())),
    }
}

fn width_shown_by(raw: RawRecord<'_>) -> Option<Width> {
    let old = raw.format.is_old();
    let length = raw.bytes.len();
    let is_narrow = match raw.kind() {
        // The 32-bit place is tried, as the tail of a 32-bit record's path also looks like a path.
        Kind::MapIn => ends_with_path(raw.bytes.get(if old { 20 } else { 28 }..)?),
        Kind::Exec if old => ends_with_path(raw.bytes.get(24..)?),
        Kind::MapOut => length == if old { 24 } else { 32 },
        Kind::CallChain if !length.is_multiple_of(8) => true,
        _ => return None,
    };
    Some(if is_narrow { Width::Bits32 } else { Width::Bits64 })
}

fn ends_with_path(field: &[u8]) -> bool {
    let Some(end) = field.iter().position(|&byte| byte == 0) else { return false };
    end + 4 >= field.len()
        && field[0].is_ascii_graphic()
        && field[..end].iter().all(|&byte| byte >= b' ' && byte != 0xff)
}
