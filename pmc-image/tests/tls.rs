//! The layout of the thread vector, from real loaders and from code that is like none.

use pmc_image::{CLibrary, ElfFile, Flavour};
use testkit::{Scratch, in_repository};

fn library(path: impl AsRef<std::path::Path>) -> CLibrary {
    ElfFile::open(&in_repository("").join(path)).unwrap().c_library()
}

fn layout(library: CLibrary) -> Option<[i32; 3]> {
    library.dtv.map(|dtv| [dtv.pointer_offset, dtv.entry_size, dtv.first_offset])
}

#[test]
#[ignore = "needs the loaders that .ci/install fetches"]
fn real_loaders_give_their_layouts() {
    for (path, expected) in [
        ("/lib64/ld-linux-x86-64.so.2", [8, 16, 0]),
        (
            "target/tools/glibc/x86_64-conda-linux-gnu/sysroot/lib64/ld-linux-x86-64.so.2",
            [8, 16, 0],
        ),
        ("/lib/ld-linux.so.2", [4, 8, 0]),
        ("/usr/aarch64-linux-gnu/lib/ld-linux-aarch64.so.1", [0, 16, 0]),
        ("/lib/ld-musl-x86_64.so.1", [8, 8, 0]),
        ("target/tools/arm64-loader", [-8, 8, 0]),
    ] {
        assert_eq!(layout(library(path)), Some(expected), "{path}");
    }
    assert_eq!(library("target/tools/arm64-loader").flavour, Some(Flavour::Musl));

    let (libc, loader) =
        (library("/lib/x86_64-linux-gnu/libc.so.6"), library("/lib64/ld-linux-x86-64.so.2"));
    assert_eq!((libc.dtv, loader.flavour), (None, None));
    assert_eq!(libc.merged(loader), loader.merged(libc));
    assert_eq!(
        (libc.merged(loader).flavour, libc.merged(loader).dtv),
        (Some(Flavour::Glibc), loader.dtv)
    );
}

#[test]
#[ignore = "needs clang and lld"]
fn the_layout_follows_the_code_or_is_unknown() {
    // Like FreeBSD's: a helper, a 32-bit id, a slow path, and a word before the entries.
    let source = |entry: &str| {
        format!(
            "extern long generation; void *slow(void *, int);
            __attribute__((noinline)) static void *common(long **vector, int id, long offset) {{
                long *entries = *vector;
                if (entries[0] == generation && {entry}) return (void *)({entry} + offset);
                return slow(vector, id);
            }}
            void *__tls_get_addr(long *index) {{ return common((long **)__builtin_thread_pointer() + 3, index[0], index[1]); }}"
        )
    };
    let scratch = Scratch::default();
    for target in ["x86_64", "aarch64"] {
        for (entry, expected) in [
            ("entries[id + 1]", Some([24, 8, 8])),
            ("entries[id ^ 1]", None),
            ("entries[id * id]", None),
        ] {
            scratch.write("loader.c", source(entry));
            for level in ["-O1", "-O2"] {
                scratch.sh(&format!("clang --target={target}-linux-gnu {level} -fuse-ld=lld -nostdlib -shared -fPIC loader.c -o loader"));
                let found = library(scratch.path("loader"));
                assert_eq!(
                    (found.has_lookup, layout(found)),
                    (true, expected),
                    "{target} {level} {entry}"
                );
            }
        }
    }
}

#[test]
fn a_file_without_the_symbol_is_no_error() {
    assert_eq!(
        library("tests/logs/freebsd-12.1/sysroot/opt/w/lib/libwork.so"),
        CLibrary::default()
    );
}
