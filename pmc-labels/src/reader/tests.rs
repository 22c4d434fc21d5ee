use std::fs::File;
use std::os::unix::fs::FileExt;

use super::*;
use crate::layout::{TEXT_SIZE, VERSION_2};
use crate::system::thread_id;

/// The value of a thread's only label, or `lost`.
fn value_at(watcher: &mut Watcher, pid: i32, tid: u32, stamp: u64) -> String {
    match watcher.labels_at(pid, tid, stamp) {
        Ok(labels) => labels.map(|label| String::from_utf8_lossy(label.1).into_owned()).collect(),
        Err(Lost) => "lost".into(),
    }
}

/// This is one test because the process has one ring.
#[test]
fn each_stamp_has_its_labels_and_an_overrun_is_told() {
    let (pid, tid) = (std::process::id().cast_signed(), thread_id());
    let change = |value: &str| {
        assert!(crate::set(&[("n", value)]));
        now()
    };
    let mut watcher = Watcher::new(|pid, _| pid.cast_unsigned() == std::process::id());
    watcher.poll();
    let early = [now(), change("a"), change("b")];
    while watcher.histories.is_empty() {
        watcher.poll();
    }
    let found = early.map(|stamp| value_at(&mut watcher, pid, tid, stamp));
    assert_eq!(found, ["", "a", "b"], "changes from before the file was found");

    // Each of these takes five words.
    let room = VERSION_2.ring_words / 5;
    let flood: Vec<_> = (0..room + 100).map(|index| change(&(index % 1000).to_string())).collect();
    assert!(!crate::set(&[("long", &"x".repeat(TEXT_SIZE))]));
    let stamps = [now(), flood[0], flood[90], flood[110], flood[room + 99]];
    let found = stamps.map(|stamp| value_at(&mut watcher, pid, tid, stamp));
    assert_eq!(found, ["", "lost", "lost", "110", &((room + 99) % 1000).to_string()]);
    assert_eq!(value_at(&mut watcher, pid, 0, flood[0]), "lost", "a thread that left no trace");

    watcher.drain_in_background().unwrap();
    let first = change("first");
    for _ in 0..4 {
        for _ in 0..room / 2 {
            change("more");
        }
        let written = now();
        while !lock(&watcher.drain).has_looked_since(written) {
            thread::yield_now();
        }
    }
    assert_eq!(value_at(&mut watcher, pid, tid, first), "first", "with a caller that was busy");
}

/// Writes a file of version 1 by its description, with none of the reader's constants.
fn version_1(path: &Path) -> File {
    let file = File::create(path).unwrap();
    file.lock().unwrap();
    file.set_len(256 * (1 + 1024 + 8192)).unwrap();
    write(&file, 0, &[u64::from_le_bytes(*b"PMCLABL\x01"), 0, 1]);
    file
}

fn write(file: &File, word: u64, words: &[u64]) {
    let bytes = Vec::from_iter(words.iter().flat_map(|word| word.to_ne_bytes()));
    file.write_all_at(&bytes, 8 * word).unwrap();
}

/// Makes a change of thread 8, which is the ring's `index`th, and returns a stamp after it.
fn change_version_1(file: &File, number: u64, index: u64, value: u8) -> u64 {
    let text = u64::from_le_bytes([1, b'k', 1, value, 0, 0, 0, 0]);
    let mut entry = [u64::from_le_bytes(*b"PMCLABL\x01"), number, now(), 4 << 48 | 8, text];
    for at in 1..entry.len() {
        entry[0] = (entry[0] ^ entry[at]).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
    }
    write(file, 32, &entry);
    write(file, 32 * (1025 + index % 8192), &entry);
    write(file, 16, &[index + 1]);
    now()
}

#[test]
fn version_1_is_read_across_the_end_of_its_ring() {
    let folder = tempfile::tempdir().unwrap();
    let file = version_1(&folder.path().join("pmc-labels.7"));
    write(&file, 16, &[8191]);
    let mut watcher = Watcher::in_folder(folder.path(), |_, _| true);
    watcher.poll();
    let stamps = [1, 2, 3].map(|n| change_version_1(&file, n, 8190 + n, b'0' + n as u8));
    assert_eq!(stamps.map(|stamp| value_at(&mut watcher, 7, 8, stamp)), ["1", "2", "3"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_process_with_the_same_id_in_another_namespace_is_left_alone() {
    use crate::system::pid_namespace;

    let folder = tempfile::tempdir().unwrap();
    for (namespace, right) in [(pid_namespace() + 1, ""), (pid_namespace(), "a")] {
        let file = version_1(&folder.path().join(format!("pmc-labels.7.{namespace}.1")));
        let stamp = change_version_1(&file, 1, 0, b'a');
        let mut watcher = Watcher::in_folder(folder.path(), |_, _| true);
        assert_eq!(value_at(&mut watcher, 7, 8, stamp), right);
    }
}

#[test]
#[cfg(target_endian = "little")]
fn the_kept_file_of_each_version_is_read() {
    let kept = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/logs/pmc-labels");
    for version in ["v1", "v2"] {
        let folder = tempfile::tempdir().unwrap();
        let mut watcher = Watcher::in_folder(folder.path(), |_, _| true);
        watcher.poll();
        let mut file = File::create(folder.path().join("pmc-labels.7")).unwrap();
        file.lock().unwrap();
        let packed = File::open(kept.join(format!("{version}.gz"))).unwrap();
        io::copy(&mut flate2::read::GzDecoder::new(packed), &mut file).unwrap();
        while watcher.histories.is_empty() {
            watcher.catch_up();
        }
        let truth = std::fs::read_to_string(kept.join(format!("{version}.txt"))).unwrap();
        assert_eq!(truth.lines().count(), 3);
        for line in truth.lines() {
            let [tid, stamp, value] = line.split(' ').collect::<Vec<_>>()[..] else { panic!() };
            let found = value_at(&mut watcher, 7, tid.parse().unwrap(), stamp.parse().unwrap());
            assert_eq!(found, value, "{version}");
        }
    }
}
