//! The fields of each kind of record, by name.

use pmc_output::advice;
use pmc_output::text::lossy;
use pmclog_format::extension::{Assembler, Extension};
use pmclog_format::{Body, ExecAddresses, RawRecord};
use serde_json::{Value, json};

/// Addresses are strings, as many JSON readers round numbers above 2^53.
fn hex(number: impl Into<u64>) -> Value {
    format!("{:#x}", number.into()).into()
}

/// Its type and its fields, unless it is a sample with a call chain.
pub fn describe(raw: &RawRecord<'_>, assembler: &mut Assembler) -> (&'static str, Value) {
    match (raw.decode(), assembler.push(raw)) {
        (Err(error), _) | (_, Err(error)) => ("DAMAGED", json!({"error": error.to_string()})),
        (_, Ok(Some(extension))) => ("EXTENSION", extension_fields(&extension)),
        _ if raw.is_extension() => ("EXTENSION", json!({"kind": "piece"})),
        (Ok(record), _) => (raw.kind().name(), fields(&record.body)),
    }
}

fn fields(body: &Body<'_>) -> Value {
    match body {
        Body::Initialize(start) => json!({
            "version": hex(start.version.0), "cpu_type": hex(start.cpu_type.0),
            "cpu_id": lossy(start.cpu_id), "tsc_freq": start.tsc_frequency,
            "seconds": start.seconds, "nanoseconds": start.nanoseconds,
        }),
        Body::PcSample(s) => {
            json!({"pid": s.pid, "pmc": hex(s.pmc.0), "user": s.user_mode != 0, "pcs": [hex(s.pc)]})
        }
        Body::Allocate(counter) => json!({
            "pmc": hex(counter.pmc.0), "event": hex(counter.event.0), "flags": hex(counter.flags.0),
            "rate": counter.rate, "name": counter.name.map(lossy),
        }),
        Body::Attach(a) => json!({"pmc": hex(a.pmc.0), "pid": a.pid, "path": lossy(a.path)}),
        Body::Detach(d) => json!({"pmc": hex(d.pmc.0), "pid": d.pid}),
        Body::ContextSwitch(c) => {
            json!({"pmc": hex(c.pmc.0), "pid": c.pid, "tid": c.tid, "value": c.value})
        }
        Body::ProcessExit(c) => json!({"pmc": hex(c.pmc.0), "pid": c.pid, "value": c.value}),
        Body::Exec(exec) => {
            let mut fields = json!({"pmc": hex(exec.pmc.0), "pid": exec.pid});
            match exec.addresses {
                ExecAddresses::Entry(entry) => fields["entry"] = hex(entry),
                ExecAddresses::Bases { interpreter, program } => {
                    fields["base"] = hex(interpreter);
                    fields["dyn"] = hex(program);
                }
                _ => {}
            }
            fields["path"] = lossy(exec.path).into();
            fields
        }
        Body::Fork(fork) => json!({"parent": fork.parent, "child": fork.child}),
        Body::SystemExit(pid) => json!({"pid": pid}),
        Body::UserData(data) => json!({"value": hex(data.value)}),
        Body::MapIn(map) => json!({
            "pid": map.pid, "start": hex(map.start), "page_shift": map.page_shift,
            "path": lossy(map.path),
        }),
        Body::MapOut(map) => json!({"pid": map.pid, "start": hex(map.start), "end": hex(map.end)}),
        Body::ThreadCreate(t) => {
            json!({"tid": t.tid, "pid": t.pid, "flags": hex(t.flags), "name": lossy(t.name)})
        }
        Body::ThreadExit(tid) => json!({"tid": tid}),
        Body::ProcessCreate(p) => {
            json!({"pid": p.pid, "flags": hex(p.flags), "name": lossy(p.name)})
        }
        Body::Unknown(number, bytes) => json!({"number": number, "bytes": hex::encode(bytes)}),
        _ => json!({}),
    }
}

fn extension_fields(extension: &Extension) -> Value {
    match extension {
        Extension::Capture(c) => json!({
            "kind": "capture", "recorder": c.recorder, "system": c.system, "release": c.release,
            "machine": c.machine, "host": c.host, "command": c.command, "cpus": c.cpus,
            "page_size": c.page_size, "max_depth": c.max_depth, "sample_words": c.sample_words,
            "all_mappings": c.all_mappings,
        }),
        Extension::Event(e) => json!({
            "kind": "event", "pmc": hex(e.pmc.0), "name": e.name, "requested": e.requested,
            "frequency": e.frequency, "user_only": e.user_only,
        }),
        Extension::Image(i) => json!({
            "kind": "image", "id": i.id, "path": lossy(&i.path),
            "build_id": hex::encode(&i.build_id), "checksum": i.checksum.map(hex),
        }),
        Extension::Mapping(m) => json!({
            "kind": "mapping", "pid": m.pid, "start": hex(m.start), "length": hex(m.length),
            "file_offset": hex(m.file_offset), "image": m.image,
            "elf_address": m.elf_address.map(hex),
        }),
        Extension::Symbols(table) => {
            let symbols = (table.symbols.iter()).map(
                |s| json!({"address": hex(s.address), "size": s.size, "name": lossy(&s.name)}),
            );
            json!({"kind": "symbols", "image": table.image, "symbols": Value::from_iter(symbols)})
        }
        Extension::Frames(frames) => {
            let word = |kind: &dyn std::fmt::Debug| format!("{kind:?}").to_lowercase();
            let runs = (frames.runs.iter()).map(
                |r| json!({"address": hex(r.address), "size": r.size, "frame": word(&r.kind)}),
            );
            let returns = (frames.returns.iter())
                .map(|r| json!({"address": hex(r.address), "call": word(&r.kind), "target": hex(r.target)}));
            json!({
                "kind": "frames", "image": frames.image, "runs": Value::from_iter(runs),
                "returns": Value::from_iter(returns),
            })
        }
        Extension::ImageBytes(b) => {
            json!({"kind": "bytes", "image": b.image, "size": b.bytes.len()})
        }
        Extension::Loss(loss) => json!({
            "kind": "loss", "cause": advice::loss_key(loss.cause), "count": loss.count,
            "cpu": loss.cpu,
        }),
        Extension::CpuTime(time) => {
            json!({"kind": "cpu_time", "user": time.user, "kernel": time.kernel})
        }
        Extension::SampleNote(n) => {
            json!({"kind": "note", "period": n.period, "labels": n.label_set})
        }
        Extension::Labels(set) => {
            let labels = set.labels.iter().map(|label| (lossy(&label.key), lossy(&label.value)));
            json!({"kind": "labels", "id": set.id, "labels": Value::from_iter(labels)})
        }
        Extension::Stack(stack) => json!({
            "kind": "stack", "id": stack.id, "cut": stack.is_cut,
            "addresses": Value::from_iter(stack.addresses.iter().map(|own| format!("{own:#x}"))),
        }),
        Extension::Wait(w) => json!({
            "kind": "wait", "pid": w.pid, "tid": w.tid, "cpu": w.cpu, "runnable": w.is_runnable,
            "length": w.length, "weight": w.weight, "stack": w.stack, "labels": w.label_set,
            "waker_pid": w.waker_pid, "waker_tid": w.waker_tid, "waker_stack": w.waker_stack,
        }),
        _ => json!({"kind": "unknown"}),
    }
}
