//! The aggregations that DTrace prints, as inputs.

use testkit::counts;

use crate::{own_samples, scratch};

const START: &str = "dtrace: description 'profile-997 ' matched 1 probe
CPU     ID                    FUNCTION:NAME
  1  73012                        :tick-10s

";
const KERNEL: &str = "              kernel`copyout+0x2f\n              zfs.ko`zfs_read+0x1a0\n";
const USER: &str =
    "              libc.so.7`_read+0xa\n              cat`0x2a10\n              0x801000\n";
const BOTH: &str = "[unknown];cat+0x2a10;_read;zfs_read;copyout";

fn count(number: u64) -> String {
    format!("{number:17}\n")
}

#[test]
fn stacks_come_in_any_order_and_after_any_keys() {
    let scratch = scratch();
    let folded = |text: String, options: &str| {
        scratch.write("text", format!("{START}{text}"));
        scratch.run(&format!("pmc-view folded text {options}")).quiet().folded()
    };
    let (three, four) = (count(3), count(4));
    for stacks in [format!("{KERNEL}\n{USER}"), format!("{USER}\n{KERNEL}")] {
        let text = format!("\n{stacks}{three}\n{KERNEL}\n{four}\n\n{three}");
        let expected = counts([(BOTH, 3), ("zfs_read;copyout", 4), ("[unknown]", 3)]);
        assert_eq!(folded(text.clone(), ""), expected);
        assert_eq!(folded(text.replace('\n', "\r\n"), "--kernel").values().sum::<u64>(), 7);
    }
    let keyed = format!(
        "  {:50}{:9}{:17}\n{KERNEL}{three}  {:50}{:9}{:17}\n\n{USER}{four}  {:50}{:9}{:17}\n\n{}",
        "zfs sync",
        7,
        100101,
        "cat",
        812,
        100230,
        "sh",
        5,
        100005,
        count(1)
    );
    let by_process = counts([
        ("zfs sync (7);zfs_read;copyout", 3),
        ("cat (812);[unknown];cat+0x2a10;_read", 4),
        ("sh (5);[unknown]", 1),
    ]);
    assert_eq!(folded(keyed.clone(), "--group-by process"), by_process);
    assert_eq!(folded(keyed, "--tid 100101"), counts([("zfs_read;copyout", 3)]));
    let by_cpu = format!("{:9}\n{KERNEL}{three}{:9}\n{KERNEL}{four}", 0, 1);
    assert_eq!(folded(by_cpu, "--label key1=1"), counts([("zfs_read;copyout", 4)]));
    let by_thread = format!("{}\n{USER}{three}{}\n\n{four}", count(100101), count(100102));
    assert_eq!(folded(by_thread, "--label key1=100102"), counts([("[unknown]", 4)]));
    let key_last = format!("{KERNEL}  {:50}{three}", "cat");
    assert_eq!(folded(key_last, "--group-by comm"), counts([("cat;zfs_read;copyout", 3)]));
}

#[test]
fn drops_and_a_cut_are_reported() {
    let scratch = scratch();
    scratch.write(
        "text",
        format!("{START}{KERNEL}{}dtrace: 5 aggregation drops on CPU 0\n{USER}", count(2)),
    );
    scratch
        .run("pmc-view top text")
        .warns("the first at line 8")
        .warns("the stack at line 9 and later");
    scratch.run("pmc-view top text --by process").fails(1, "@[execname, pid");
}

#[test]
fn what_is_no_count_of_a_stack_is_never_taken_for_one() {
    let scratch = scratch();
    let whole = format!("\n{KERNEL}{}", count(5));
    for (text, warning) in [
        (format!("{whole}\n  {:50}{}  {:50}{}", "sh", count(9), "cc", count(8)), "2 line(s)"),
        (format!("\n{USER}{:17}\n{whole}", -3), "1 line(s)"),
        (format!("{whole}\n{USER}{}", &count(12345)[..15]), "cut short"),
    ] {
        scratch.write("text", text);
        let outcome = scratch.run("pmc-view folded text").warns(warning);
        assert_eq!(outcome.folded(), counts([("zfs_read;copyout", 5)]));
    }
    scratch.write("text", format!("{KERNEL}\n  value  ------- Distribution ------- count\n"));
    scratch.run("pmc-view top text").fails(1, "line 4: this aggregation is a histogram");
}

#[test]
#[ignore = "needs ../shared"]
fn the_public_texts_have_their_samples() {
    let expected = [
        ("example-dtrace-stacks", counts([("samples", 57441)])),
        ("stack-ustack", counts([("samples", 4)])),
        ("perf-cycles-instructions-01", counts([("cycles", 111), ("instructions", 333)])),
        ("perf-iperf-stacks-pidtid-01", counts([("cpu-clock", 201)])),
        ("perf-java-stacks-01", counts([("cycles", 46)])),
        ("go-stacks", counts([("cpu-clock:uhH", 5)])),
    ];
    for (name, events) in expected {
        let top =
            format!("pmc-view top $SHARED/logs/public/text/{name}.txt --by event --format json");
        assert_eq!(own_samples(&scratch().run(&top).quiet().json()), events, "{name}");
    }
}
