//! Logs that real kernels wrote.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use pmclog_format::{Log, Reader, Writer};
use testkit::{in_repository, in_shared, read_text};

fn logs_in(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|suffix| suffix == "pmclog")).collect()
}

fn check(path: &Path) {
    let bytes = std::fs::read(path).unwrap();
    let log = Log::parse(&bytes).unwrap();
    let (mut writer, mut kinds) = (Writer::new(Vec::new(), log.preamble().format), BTreeMap::new());
    let mut stream = Reader::new(&bytes[..]).unwrap();
    for raw in log.records().map(Result::unwrap) {
        writer.write(&raw.decode().unwrap()).unwrap();
        *kinds.entry(raw.kind().name()).or_insert(0) += 1;
        assert_eq!(stream.next_record().unwrap().unwrap().bytes(), raw.bytes());
    }
    assert!(stream.next_record().unwrap().is_none());
    assert!(writer.into_inner() == bytes, "{} changed", path.display());
    let truth = path.with_file_name("truth").join(path.with_extension("txt").file_name().unwrap());
    if truth.exists() {
        let kinds: Vec<_> = kinds.iter().map(|(name, count)| format!("{name} {count}")).collect();
        assert!(
            read_text(&truth).contains(&format!("# records: {}\n", kinds.join(", "))),
            "{truth:?}: {kinds:?}"
        );
    }
}

#[test]
fn kept_logs_are_written_back_byte_for_byte() {
    let logs = ["freebsd-12.1", "pmcstat-rs"]
        .map(|folder| logs_in(&in_repository("tests/logs").join(folder)))
        .concat();
    assert!(logs.len() >= 10);
    logs.iter().for_each(|path| check(path));
}

#[test]
#[ignore = "needs ../shared"]
fn all_real_logs_are_written_back_byte_for_byte() {
    let logs = ["logs/freebsd-12.1", "logs/public/netbenches/logs"]
        .map(|folder| logs_in(&in_shared(folder)))
        .concat();
    assert_eq!(logs.len(), 35 + 9);
    logs.iter().for_each(|path| check(path));
}

#[test]
fn a_log_cut_at_any_byte_gives_the_whole_records_before_the_cut() {
    let bytes = std::fs::read(in_repository("tests/logs/freebsd-12.1/lost-tail.pmclog")).unwrap();
    let whole = Log::parse(&bytes).unwrap().records().map(Result::unwrap);
    let ends: Vec<_> = whole.map(|raw| raw.offset() as usize + raw.bytes().len()).collect();
    for cut in 0..=bytes.len() {
        let read = Log::parse(&bytes[..cut]).map_or(0, |log| log.records().flatten().count());
        assert_eq!(read, ends.partition_point(|&end| end <= cut), "cut at {cut}");
    }
}
