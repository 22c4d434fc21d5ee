//! The dump of `pmcstat -R`, as FreeBSD 14 and 15 lay it out.

use std::io::{self, Write};

use pmc_output::text::{lossy, printable, push_hexadecimal};
use pmc_profile::{Chunk, Recording};
use pmclog_format::extension::{Assembler, Extension};
use pmclog_format::{Body, CallChain, ExecAddresses, RawRecord};

use super::analysis::Error;

/// Writes every record of a log.
pub fn write(recording: &Recording, out: &mut dyn Write) -> Result<(), Error> {
    let render = |chunk: Chunk<'_>, lines: &mut Vec<u8>| {
        lines.clear();
        render(chunk.records(), lines);
    };
    recording.stream().render_chunks(render, |lines| Ok(out.write_all(lines)?))
}

/// Appends the lines of `records` to `out`.
pub fn render<'a>(records: impl Iterator<Item = RawRecord<'a>>, out: &mut Vec<u8>) {
    let mut records = records.peekable();
    while let Some(raw) = records.next() {
        if let Some(chain) = raw.call_chain() {
            call_chain(&chain, out);
        } else if let Some(record) = raw.decode().ok().filter(|_| !raw.is_extension()) {
            // Writing to a vector cannot fail.
            _ = other(&record.body, records.peek(), out);
        }
    }
}

/// Nearly all of a dump is these lines, and the general formatter takes several times as long.
fn call_chain(chain: &CallChain<'_>, out: &mut Vec<u8>) {
    let (addresses, mut number) = (chain.addresses(), itoa::Buffer::new());
    out.extend(b"callchain ");
    out.extend(number.format(chain.pid).as_bytes());
    out.push(b' ');
    push_hexadecimal(chain.pmc.0.into(), out);
    for count in [chain.cpu().into(), addresses.len()] {
        out.push(b' ');
        out.extend(number.format(count).as_bytes());
    }
    out.extend(if chain.is_user_mode() { b" u\n" } else { b" s\n" });
    for address in addresses.iter() {
        out.extend(b"...       ");
        push_hexadecimal(address, out);
        out.push(b'\n');
    }
}

fn other(body: &Body<'_>, next: Option<&RawRecord<'_>>, out: &mut Vec<u8>) -> io::Result<()> {
    let quoted = |text: &[u8]| format!("\"{}\"", printable(&lossy(text)));
    let (tag, fields) = match body {
        Body::Initialize(start) => (
            "initlog",
            format!("{:#x} \"{}\"", start.version.0, start.cpu_type.name().unwrap_or("UNKNOWN")),
        ),
        Body::Allocate(counter) => {
            let name = match next.map(|raw| Assembler::default().push(raw)) {
                Some(Ok(Some(Extension::Event(info)))) => Some(info.name),
                _ => counter.name.map(lossy).or_else(|| counter.event.fixed_name(counter.flags)),
            };
            let name = quoted(name.unwrap_or(format!("{:#x}", counter.event.0)).as_bytes());
            let tag = if counter.name.is_some() { "allocatedyn" } else { "allocate" };
            (tag, format!("{:#x} {name} {:#x}", counter.pmc.0, counter.flags.0))
        }
        Body::PcSample(s) => (
            "sample",
            format!(
                "{:#x} {} {:#x} {}",
                s.pmc.0,
                s.pid,
                s.pc,
                if s.user_mode != 0 { 'u' } else { 's' }
            ),
        ),
        Body::Attach(a) => ("attach", format!("{:#x} {} {}", a.pmc.0, a.pid, quoted(a.path))),
        Body::Detach(d) => ("detach", format!("{:#x} {}", d.pmc.0, d.pid)),
        Body::MapIn(map) => {
            ("map-in", format!("{} {:#x} {}", map.pid, map.start, quoted(map.path)))
        }
        Body::MapOut(map) => ("map-out", format!("{} {:#x} {:#x}", map.pid, map.start, map.end)),
        Body::Exec(exec) => {
            let (linker, program) = match exec.addresses {
                ExecAddresses::Bases { interpreter, program } => (interpreter, program),
                ExecAddresses::Entry(entry) => (entry, 0),
                _ => (0, 0),
            };
            (
                "exec",
                format!(
                    "{:#x} {} {linker:#x} {program:#x} {}",
                    exec.pmc.0,
                    exec.pid,
                    quoted(exec.path)
                ),
            )
        }
        Body::Fork(fork) => ("fork", format!("{} {}", fork.parent, fork.child)),
        Body::ProcessCreate(p) => ("create", format!("{} {:x} {}", p.pid, p.flags, quoted(p.name))),
        Body::SystemExit(pid) => ("exit", pid.to_string()),
        Body::ThreadCreate(t) => {
            ("thr-create", format!("{} {} {:x} {}", t.tid, t.pid, t.flags, quoted(t.name)))
        }
        Body::ThreadExit(tid) => ("thr-exit", tid.to_string()),
        Body::ContextSwitch(c) => ("cswval", format!("{:#x} {} {}", c.pmc.0, c.pid, c.value)),
        Body::ProcessExit(c) => ("exitval", format!("{:#x} {} {}", c.pmc.0, c.pid, c.value)),
        Body::UserData(data) => ("userdata", format!("{:#x}", data.value)),
        Body::DropNotify => ("drop", String::new()),
        Body::Unknown(number, _) => return writeln!(out, "unknown event (type {number})."),
        _ => return Ok(()),
    };
    writeln!(out, "{tag:9} {fields}")
}
