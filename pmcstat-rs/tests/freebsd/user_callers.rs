//! Samples in the kernel get their user callers, and keep their shares.

use testkit::share;

use crate::{check, scratch, stacks};

#[test]
#[ignore = "needs root"]
fn long_and_short_calls_keep_their_shares_and_have_their_own_callers() {
    let scratch = scratch();
    for (name, flags) in [("calls", "-P"), ("calls-system", "-U -S")] {
        let truth = scratch.sh(&format!("pmcstat-rs {flags} cycles -O log ./work calls 3000"));
        let shares = truth.lines().map(|line| line.split_once(' ').unwrap());
        let shares: Vec<_> = shares.map(|(name, share)| (name, share.parse().unwrap())).collect();
        check(&scratch, name, "--comm work", &shares);

        let stacks = stacks(&scratch, "--comm work");
        let (reads, short) =
            (share(&stacks, &["sys_read"]), share(&stacks, &["call_often;", "getppid;"]));
        let whole = share(&stacks, &["main;", "read_long;", "sys_read;", "kern_readv;"]);
        // An emulator's pauses part some samples from their callers.
        assert!(whole > 0.6 * reads && short > 0.0, "{stacks:#?}");
        assert_eq!(share(&stacks, &["call_often", "sys_read"]), 0.0);
        assert_eq!(share(&stacks, &["read_long", "getppid"]), 0.0);
        assert!(share(&crate::stacks(&scratch, ""), &["[lost]"]) < 0.05);
    }
}

#[test]
#[ignore = "needs root"]
fn user_callers_can_be_left_out() {
    let scratch = scratch();
    scratch.sh("pmcstat-rs --no-user-callers -O log ./work calls 300");
    let stacks = stacks(&scratch, "");
    assert!(share(&stacks, &["sys_read"]) > 0.1, "{stacks:#?}");
    assert_eq!(share(&stacks, &["main", "sys_read"]), 0.0);
}
