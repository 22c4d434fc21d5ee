//! Logs in pipes and sockets, and the live views.

use std::net::TcpListener;

use testkit::{Terminal, assert_split};

use crate::{AWAIT, SPLIT, view, with_programs};

#[test]
#[ignore = "needs root and zstd"]
fn a_log_goes_through_a_pipe_a_socket_or_zstd() {
    let scratch = with_programs("split");
    scratch.sh("pmcstat-rs -P cycles -O - sh -c 'echo noise; exec ./split 800' | cat > log");
    assert_split(&view(&scratch, "top --strict"), &SPLIT);
    let graph = scratch.sh("pmcstat-rs -R log -G -");
    assert_eq!(scratch.sh("cat log | pmcstat-rs -R - -G -"), graph);

    scratch.sh("pmcstat-rs -P cycles -O log.zst ./split 800; zstd -qdf log.zst");
    assert_split(&view(&scratch, "top --strict"), &SPLIT);
    assert_eq!(scratch.sh("pmc-view folded log.zst"), scratch.sh("pmc-view folded log"));

    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let script = format!(
        "{AWAIT}; timeout 20 pmcstat-rs -R {address} -G - &
        await pmcstat-rs -P cycles -O {address} ./split 200
        wait $!"
    );
    scratch.run(&script).shows("hot @");
    scratch
        .run(&format!("pmcstat-rs -P cycles -O {address} true"))
        .fails(71, "cannot connect to 127.0.0.1");
}

#[test]
#[ignore = "needs root"]
fn without_a_log_records_are_dumped_or_analysed_live() {
    let scratch = with_programs("split");
    scratch
        .run("pmcstat-rs -P cycles -o dump ./split 100; cat dump")
        .shows("initlog 0xa000000")
        .shows(" u ... 0x");
    scratch.run("pmcstat-rs -P cycles -G graph ./split 100; cat graph").shows("hot @");
    let frames =
        scratch.run("pmcstat-rs -T -w 0.3 -P cycles ./split 3000").shows("split hot main").out;
    assert!(
        frames.matches("%SAMP IMAGE").count() > 1
            && frames.ends_with("---\n")
            && !frames.contains('\x1b')
    );
}

#[test]
#[ignore = "needs root and tmux"]
fn top_takes_its_keys_and_restores_the_terminal_at_any_exit() {
    let terminal = Terminal::new(with_programs("split"));
    terminal.0.write(
        "watch",
        r#"clear; echo "before $1"; modes=$(stty -g)
        sh -c 'echo $$ > pid; exec pmcstat-rs -q -T -w 0.2 -P cycles ./split 1000000'
        test "$modes" = "$(stty -g)" && echo "restored $1""#,
    );
    for (round, exit) in ["q", "C-c", "TERM"].into_iter().enumerate() {
        terminal.press(&format!("'sh watch {round}' Enter")).shows("split  *hot  *main");
        if round == 0 {
            terminal
                .press("I")
                .shows("hot+0x")
                .press("n")
                .shows("%SAMP CALLTREE")
                .press("Space")
                .shows("Paused");
        }
        match exit {
            "TERM" => drop(terminal.0.sh("kill $(cat pid)")),
            key => _ = terminal.press(key),
        }
        terminal.shows(&format!("restored {round}")).shows(&format!("before {round}"));
    }
}
