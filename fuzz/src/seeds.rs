//! Small valid inputs for each target, made from the kept logs and by the C compiler.

use std::fs;
use std::io::Read;
use std::path::PathBuf;
use std::sync::LazyLock;

use pmc_image::{Compression, ElfFile};
use pmclog_format::*;
use testkit::{LogBuilder, Scratch, in_repository};

const PSB: &[u8; 16] = b"\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82";
const MAPS: &str = "200000-202000 r-xp 00000000 fe:00 7 /opt/w/bin/split
7000-8000 r-xp 00001000 fe:00 8 /opt/w/lib/libwork.so
";
const SOURCE: &str = "__thread int otel_thread_ctx_v1; int version = 1; void imported(void);
static inline void inner(int n) { while (n--) otel_thread_ctx_v1 += version; }
void *__tls_get_addr(long *index) { return ((char **)__builtin_thread_pointer())[index[0]] + index[1]; }
void _ZN3net4sendEi(int n) { inner(n); imported(); inner(3); }";

pub fn program() -> PathBuf {
    in_repository("tests/logs/freebsd-12.1/sysroot/opt/w/bin/split")
}

/// Starts at the program's entry, and goes on with a packet of most kinds.
pub static TRACE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let entry = &(ElfFile::open(&program()).unwrap().entry().0 as u32).to_le_bytes();
    let clock = b"\x19\x01\0\0\0\0\0\0\x02\x73\x01\0\0\x01\0\x59\x02\x99\x01\x02\x23";
    let branches = b"\xd6\x06\x02\xa3\x55\x55\x55\0\0\0\x2d\x00\x10\x3d\x04\x10\x01\x02\xf3";
    [&PSB[..], clock, b"\x51", entry, branches, PSB, b"\x3d\x10\x00\x02\x23\x06"].concat()
});

fn kept(name: &str) -> Vec<u8> {
    fs::read(in_repository("tests/logs").join(name)).unwrap()
}

/// A kept log with few of its samples, in `format` as far as that has its records.
fn thinned(name: &str, format: Option<Format>) -> Vec<u8> {
    let (log, mut bytes) = (kept(name), Vec::new());
    let (mut samples, mut threads) = (0.., 0..6);
    for raw in Log::parse(&log).unwrap().records().flatten() {
        let is_kept = match raw.kind() {
            Kind::CallChain => samples.next().is_some_and(|index| index % 200 == 0),
            Kind::ThreadCreate | Kind::ProcessCreate | Kind::ContextSwitch => {
                threads.next().is_some()
            }
            _ => true,
        };
        let (mut record, format) =
            (Record::new(raw.time(), raw.decode().unwrap().body), format.unwrap_or(raw.format()));
        if let Body::Initialize(start) = &mut record.body {
            start.version = format.version;
        }
        _ = is_kept.then(|| record.encode(format, &mut bytes));
    }
    bytes
}

fn logs() -> Vec<Vec<u8>> {
    let names = ["counting", "dlopen-hop", "pie-aslr", "system-kldload", "two-events"];
    let mut logs =
        Vec::from(names.map(|name| thinned(&format!("freebsd-12.1/{name}.pmclog"), None)));
    for (version, order, width) in [
        (Version::MAJOR_3, ByteOrder::Little, Width::Bits32),
        (Version::MAJOR_9, ByteOrder::Big, Width::Bits64),
    ] {
        logs.push(thinned("freebsd-12.1/split.pmclog", Format::new(version, order, width).ok()));
    }
    logs.push(kept("pmcstat-rs/waits.pmclog"));
    let mut log = LogBuilder::default();
    log.exec("/opt/w/bin/app-pie", 1 << 32)
        .labels(&[("tenant", "acme")])
        .samples(2, &[0x1_0000_1400])
        .fork(9);
    let mut ibs =
        CallChain::new(9, 1, PmcId(0), 0, true, &[0x0703, 0, 0x1400, 0, 0, 0x81, 0, 0, 0x1404]);
    ibs.cpu_flags |= 2;
    log.add(Body::CallChain(ibs)).add(Body::UserData(UserData::new(7, b""))).exit();
    logs.push(log.bytes);
    logs
}

fn elf_files() -> Vec<Vec<u8>> {
    let scratch = Scratch::default();
    let links =
        ["-shared -g", "-shared -gdwarf-4 -fno-asynchronous-unwind-tables", "-shared -s", "-c -g"];
    let mut files = Vec::from(links.map(|flags| {
        scratch.write("source.c", SOURCE);
        scratch.sh(&format!(
            "cc -O1 -w -nostdlib -fPIC -Wl,-z,noseparate-code,-z,norelro {flags} source.c -o file"
        ));
        scratch.read("file")
    }));
    let names = ["boot/kernel/burn.ko", "opt/w/bin/split"];
    files.extend(names.map(|name| kept(&format!("freebsd-12.1/sysroot/{name}"))));
    files.push(kept("pmcstat-rs/arm64-16k/library.so"));
    files
}

fn archives() -> Vec<Vec<u8>> {
    let (packed, mut tar) = (kept("pmcstat-rs/linux-v1.tar.gz"), Vec::new());
    Compression::Gzip.reader(&packed[..]).read_to_end(&mut tar).unwrap();
    vec![packed, tar]
}

/// The seeds of a target, without the byte that chooses the view.
pub fn of(target: &str) -> Vec<Vec<u8>> {
    match target {
        "archive" => archives(),
        "container" => {
            let system = ["cpu", "16.0", "abcd"].map(|text| format!("{text:\0<64}")).concat();
            let start = [b"\0\0\0\x01\0\x01\0\xc0\0\0\0\0\0", system.as_bytes(), &[0; 8]].concat();
            logs().iter().map(|log| [&start[..], log].concat()).collect()
        }
        "elf" => elf_files(),
        "extensions" => ["linux-v1", "arm64-16k", "freebsd-12.1"]
            .map(|name| kept(&format!("pmcstat-rs/{name}.pmclog")))
            .iter()
            .chain(logs().last())
            .map(|log| crate::records::as_parts(log, 12))
            .collect(),
        "listings" => vec![
            MAPS.into(),
            "712 0x201000 0x202000 r-x 1 4 2 1 CN-- vn /opt/w/bin/split\n".into(),
            "1000 T _stext\n1040 t helper\t[nf]\n1080 T _etext\n".into(),
            "1000 40 _ZN3net6Socket4sendEPKci\n0x1020 0x10 _RNvNtCs1234_7mycrate3net4send\n".into(),
        ],
        "log" => logs(),
        "dtrace" => vec![
            format!("  {:20}{:9}{:9}\n{3:14}zfs.ko`read+0x1\n\n{3:14}cat`0x2a\n{3:14}0x80\n{4:17}\n", "cat", 7, 8, "", 3).into(),
            format!("CPU ID FUNCTION:NAME\n  1  7  :tick\n  sh{:40}\n{:9}\n  a`b\n  key  4\n", 2, 1).into(),
        ],
        "perf_data" => {
            let traces = [None, Some(0)].map(|cpu| testkit::perf_data(7, MAPS, &[(cpu, &TRACE)]));
            let names = ["big-endian", "compressed", "copies", "deferred", "group", "piped"];
            names.map(|name| kept(&format!("perf/{name}.data"))).into_iter().chain(traces).collect()
        }
        "perf_script" => vec![
            "a b 7/8 [001] 2.5: 300 cpu_atom/cycles/u:\n\t 11 f+0x5 (inlined)\n  a.c:3\n\t 11 [unknown] (/a)\n".into(),
            "sh 0 sched:sched_switch: x=1 ffffffff81000010 idle ([kernel.kallsyms])\n\n\t 4011 main\n".into(),
        ],
        "pprof" => ["pmcstat-rs/freebsd-12.1.pmclog", "perf/group.data"].map(as_pprof).into(),
        "text" => vec![
            "@ cycles [10 samples]\n\n70.00%  [7]  _Z4hashv @ /bin/app\n 57.14%  [4]  parse\n  25.00%  [1]  main\n\n\
             30.00%  [3]  0x12f0 @ /boot/kernel/kernel\n"
                .into(),
            "$ cat stacks\nmain;hash() 2\nmain;kernel+0x12f0;cpu_idle_[k] 3\nparse;[unknown];in_[i] 3\n".into(),
            "main;a 1.5 3\nmain;b 2 0.25\n".into(),
            b"\xff\xfea\0;\0b\0 \x001\0\r\0\n\0".into(),
        ],
        _ => vec![TRACE.clone()],
    }
}

/// Uncompressed, so that a change reaches the parser.
fn as_pprof(log: &str) -> Vec<u8> {
    let path = testkit::in_repository(&format!("tests/logs/{log}"));
    let arguments = vec!["export".into(), "--to=pprof".into(), path.into()];
    let packed = crate::views::pmc_view(arguments, "text", None, &crate::search().sysroots[0]);
    let mut bytes = Vec::new();
    pmc_image::Compression::Gzip.reader(&packed[..]).read_to_end(&mut bytes).unwrap();
    bytes
}
