//! Keeping the previous log, and removing what is unfinished.

use std::fs;
use std::io::Write;

use pmc_output::{Error, Kind, LiveOptions, Plan};

const LOG: LiveOptions = LiveOptions { kind: Kind::Log, is_private: true, keeps_previous: true };

/// Enough of a log to be taken for one, and then `mark`.
fn log(mark: u8) -> Vec<u8> {
    vec![0x70, 0, 3, 0xee, mark]
}

// One test, as `remove_staged_files` takes the files of every thread.
#[test]
fn the_previous_log_is_kept_once_the_first_record_comes() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("log");
    let old = folder.path().join("log.old");
    let open = || Plan::default().live(&path, LOG);

    fs::write(&path, "").unwrap();
    open().unwrap().write_all(&log(1)).unwrap();
    assert!(!old.exists(), "an empty file is not worth keeping");
    drop(open().unwrap());
    assert!(!old.exists(), "a run that wrote nothing renames nothing");

    for mark in [2, 3] {
        let mut file = open().unwrap();
        file.write_all(&log(mark)).unwrap();
        assert_eq!([fs::read(&old).unwrap(), fs::read(&path).unwrap()], [log(mark - 1), log(mark)]);
        assert!(matches!(open(), Err(Error::Locked { .. })));
    }

    let mut plan = Plan::default();
    plan.input(&old);
    assert!(matches!(plan.live(&path, LOG), Err(Error::IsInput { .. })));
    fs::write(&old, "notes").unwrap();
    assert!(matches!(open(), Err(Error::Holds { path, .. }) if path.ends_with("log.old")));

    let report = Plan::default().output(&old, Kind::Report).unwrap().stage().unwrap();
    let unwritten = Plan::default().live(&folder.path().join("new"), LOG).unwrap();
    assert_eq!(folder.path().read_dir().unwrap().count(), 4);
    pmc_output::remove_staged_files();
    assert_eq!(folder.path().read_dir().unwrap().count(), 2);
    drop((report, unwritten));
    assert_eq!(fs::read(&old).unwrap(), b"notes");
}
