//! A real kernel with 16 KiB pages and a hardware counter, under emulation.

use testkit::{Linked, assert_split};

#[test]
#[ignore = "needs QEMU, clang, zig and the files that .ci/install fetches"]
fn a_recording_on_16_kib_pages_gets_its_names_on_this_host() {
    let scratch = crate::scratch();
    scratch.run("$REPO/tests/programs/arm64/record").warns(" 0 lost");
    let info = crate::view(&scratch, "info --sysroot root");
    assert!(info["page_size"] == 16384 && info["event"] == "cycles", "{info}");
    assert_eq!(Linked::read(&scratch, "root/library.so").code_segments, [(0x20_6100, 0x20_0000)]);

    let top = crate::view(&scratch, "top --sysroot root");
    assert_split(&top, &[("program_hot", 0.6), ("library_warm", 0.3), ("program_cool", 0.1)]);
    assert!(!top.to_string().contains("decoy"), "{top}");
}
