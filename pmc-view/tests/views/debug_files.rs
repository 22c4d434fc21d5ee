//! Inline frames and lines from DWARF in every form, and the places where debug files are found.

use std::io::{BufRead, BufReader};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;
use std::time::Duration;

use testkit::{Counts, counts};

use crate::{BIAS, Fixture};

const SOURCE: &str = r#"extern volatile int sink; void fail(int) __attribute__((cold, noreturn));
static inline __attribute__((always_inline)) void inner(int x) {
    sink = x;
}
static inline __attribute__((always_inline)) void middle(int x) {
    inner(x * 3);
}
static __attribute__((noinline, used)) void outer(int x) {
    if (x == 77) { sink = 1; fail(x); }
    middle(x);
}
"#;

/// A library with a sample on every byte of `outer`.
fn sampled(flags: &str) -> Fixture {
    let mut app = Fixture::of(&format!("-O2 {flags}"), SOURCE);
    app.library.range("outer").for_each(|address| _ = app.log.samples(1, &[BIAS + address]));
    app
}

fn lines(app: &Fixture) -> Counts {
    let top = app.view("top --by line --format json").quiet().json();
    let name = |row: &serde_json::Value| {
        format!("{} {}", row["function"], row["name"].as_str().unwrap().rsplit('/').next().unwrap())
    };
    top["rows"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| (name(row), row["total"].as_u64().unwrap()))
        .collect()
}

#[track_caller]
fn assert_has_inline_frames(app: &Fixture, options: &str) {
    let outcome = app.view(&format!("folded {options}")).quiet();
    assert!(
        outcome.out.contains("outer;middle;inner "),
        "{outcome:?}\n{}",
        app.view(&format!("info -v {options}")).out
    );
}

#[test]
fn dwarf_4_and_5_give_the_same_frames_and_lines() {
    let [old, new] = ["-gdwarf-4", "-gdwarf-5"].map(sampled);
    assert_has_inline_frames(&old, "");
    assert_eq!(
        (old.view("folded").folded(), lines(&old)),
        (new.view("folded").folded(), lines(&new))
    );
    for line in ["\"inner\" source.c:3", "\"middle\" source.c:6", "\"outer\" source.c:10"] {
        assert!(lines(&old).contains_key(line), "{:?}", lines(&old));
    }
    let size = old.library.range("outer").count() as u64;
    assert_eq!(old.view("folded --no-inline").folded(), counts([("outer", size)]));
    old.view("callgraph").shows("inner (inlined)");
}

#[test]
#[ignore = "needs gcc, which moves cold parts away"]
fn a_cold_part_has_its_function_s_lines() {
    for version in ["-gdwarf-4", "-gdwarf-5"] {
        let mut app = Fixture::of(&format!("-O2 {version}"), SOURCE);
        assert_eq!(lines(app.samples(1, "outer.cold")), counts([("\"outer.cold\" source.c:9", 1)]));
    }
}

#[test]
#[ignore = "needs binutils with zstd, dwz and llvm-dwp"]
fn every_packing_of_dwarf_gives_the_same_lines() {
    let plain = lines(&sampled("-g"));
    for (flags, script) in [
        ("-g", "objcopy --compress-debug-sections=zlib app.so"),
        ("-g", "objcopy --compress-debug-sections=zlib-gnu app.so"),
        ("-g", "objcopy --compress-debug-sections=zstd app.so"),
        (
            "-g",
            "cp app.so twin.so; dwz -m common.debug -M /lib/common.debug app.so twin.so; test -s common.debug",
        ),
        ("-g", "cp app.so twin.so; dwz -5 -m common.debug app.so twin.so; test -s common.debug"),
        ("-gdwarf-4 -gsplit-dwarf", "test -s *.dwo"),
        ("-gdwarf-5 -gsplit-dwarf", "test -s *.dwo"),
        ("-gdwarf-4 -gsplit-dwarf", "llvm-dwp *.dwo -o app.so.dwp; rm *.dwo"),
    ] {
        let app = sampled(flags);
        app.scratch.sh(&format!("cd root/lib; {script}"));
        assert_eq!(lines(&app), plain, "{flags}: {script}");
    }
}

/// Moves the library's symbols and DWARF to `app.debug`, and returns its build id's path.
fn split(app: &Fixture) -> String {
    app.scratch.sh("objcopy --only-keep-debug root/lib/app.so app.debug; strip root/lib/app.so");
    ".build-id/ab/cdef0123.debug".into()
}

const BUILD_ID: &str = "-g -Wl,--build-id=0xabcdef0123";

#[test]
fn debug_files_are_found_in_every_documented_place() {
    let app = sampled(BUILD_ID);
    let by_id = split(&app);
    app.view("folded").warns("(stripped): set DEBUGINFOD_URLS");
    app.scratch.sh("cp app.debug linked.dbg; objcopy --add-gnu-debuglink=linked.dbg root/lib/app.so; mkdir extra");
    for place in [
        &format!("root/usr/lib/debug/{by_id}"),
        "root/lib/linked.dbg",
        "root/lib/.debug/linked.dbg",
        "root/usr/lib/debug/lib/linked.dbg",
        "root/lib/app.so.debug",
        "root/usr/lib/debug/lib/app.so.debug",
        "root/lib/app.so.symbols",
        &format!("extra/{by_id}"),
        "extra/lib/app.so.debug",
        "extra/app.so.debug",
    ] {
        app.scratch.write(place, app.scratch.read("app.debug"));
        assert_has_inline_frames(&app, "--debug-dir extra");
        app.view("info --debug-dir extra").shows(&format!("using {place} (debug)"));
        app.scratch.sh(&format!("rm {place}"));
    }
}

#[test]
fn an_absolute_link_resolves_inside_the_sysroot() {
    let app = sampled("-g");
    app.scratch
        .sh("mkdir root/real; mv root/lib/app.so root/real; ln -s /real/app.so root/lib/app.so");
    assert_has_inline_frames(&app, "");
}

#[test]
fn a_debug_file_of_another_build_is_refused_with_both_ids() {
    let app = sampled(BUILD_ID);
    split(&app);
    app.scratch.link("root/lib/app.so.debug", "-shared -O2 -g -Wl,--build-id=0x1122334455", SOURCE);
    let outcome = app.view("folded").warns("it has build id 1122334455, the image has abcdef0123");
    assert!(!outcome.out.contains("outer"));

    let app = sampled("-g -Wl,--build-id=none");
    split(&app);
    app.scratch.sh("objcopy --add-gnu-debuglink=app.debug root/lib/app.so; echo >> app.debug; mv app.debug root/lib");
    assert!(!app.view("folded").warns("another build: it has checksum").out.contains("outer"));
}

#[test]
#[ignore = "needs xz"]
fn mini_debug_info_gives_names() {
    let app = sampled(BUILD_ID);
    split(&app);
    app.scratch.sh("strip -g app.debug; xz app.debug; objcopy --add-section .gnu_debugdata=app.debug.xz root/lib/app.so");
    assert_eq!(Vec::from_iter(app.view("folded").quiet().folded().into_keys()), ["outer"]);
}

#[test]
#[ignore = "needs debuginfod"]
fn debuginfod_is_asked_once_and_then_its_cache_serves() {
    let app = sampled("-g -Wl,--build-id=sha1");
    split(&app);
    app.log.save(&app.scratch);
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let serve = format!(
        "mkdir served; cp app.debug served; exec debuginfod -d :memory: -p {port} -F served 2> server.log"
    );
    let mut server = app.scratch.shell(&serve).spawn().unwrap();
    let view = |port: u16| {
        let variables = format!(
            "DEBUGINFOD_URLS=http://127.0.0.1:{port} DEBUGINFOD_CACHE_PATH=cache DEBUGINFOD_TIMEOUT=1"
        );
        app.scratch
            .run(&format!("{variables} NO_PROXY=127.0.0.1 pmc-view folded log --sysroot root"))
    };
    // A server that accepts and never answers costs one timeout.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let timed_out = view(silent.local_addr().unwrap().port());
    let is_served = (0..100).any(|_| {
        std::thread::sleep(Duration::from_millis(100));
        TcpStream::connect(("127.0.0.1", port)).is_ok()
            && view(port).out.contains("outer;middle;inner")
    });
    server.kill().and_then(|()| server.wait()).unwrap();
    timed_out.warns("timeout");
    assert!(is_served, "{}", app.scratch.sh("cat server.log"));
    view(port).quiet().shows("outer;middle;inner");
}

#[test]
#[ignore = "needs Python and openssl"]
fn debuginfod_speaks_https_says_so_and_remembers_what_is_missing() {
    const SERVER: &str = r#"import http.server, ssl
server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("cert", "key")
server.socket = context.wrap_socket(server.socket, server_side=True)
print(server.server_port, flush=True)
server.serve_forever()"#;
    let app = sampled("-g -Wl,--build-id=0xabcdef01");
    split(&app);
    app.log.save(&app.scratch);
    app.scratch.write("server.py", SERVER);
    app.scratch.sh("openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=local \
                    -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE");
    let mut server = app
        .scratch
        .shell("exec python3 server.py 2> requests")
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let port = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let url = format!("https://127.0.0.1:{port}");
    let view = |variables: &str| {
        let usual = format!(
            "DEBUGINFOD_URLS={url} DEBUGINFOD_CACHE_PATH=cache DEBUGINFOD_TIMEOUT=0 SSL_CERT_FILE=cert"
        );
        app.scratch.run(&format!(
            "NO_PROXY=127.0.0.1 {usual} {variables} pmc-view folded log --sysroot root"
        ))
    };
    let missing = view("");
    app.scratch.sh("mkdir -p buildid/abcdef01; cp app.debug buildid/abcdef01/debuginfo");
    let remembered = view("");
    app.scratch.write("cache/cache_miss_s", "0\n");
    let (untrusted, too_large) =
        (view("SSL_CERT_FILE=/dev/null SSL_CERT_DIR="), view("DEBUGINFOD_MAXSIZE=100"));
    let (from_folder, served) = (view("DEBUGINFOD_URLS=file://$PWD"), view(""));
    server.kill().and_then(|()| server.wait()).unwrap();

    for outcome in
        [missing, remembered, untrusted.warns("certificate"), too_large.warns("DEBUGINFOD_MAXSIZE")]
    {
        assert!(!outcome.out.contains("inner"), "{outcome:?}");
    }
    assert_eq!(app.scratch.sh("grep -c 'GET.* 404 ' requests"), "1\n");
    from_folder.quiet().shows("outer;middle;inner");
    served
        .warns(&format!("downloading {url}/buildid/abcdef01/debuginfo"))
        .shows("outer;middle;inner");
}
