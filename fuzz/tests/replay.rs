//! Every target takes its seeds, and each input with which a search once found a fault.

use pmc_fuzz::{TARGETS, VIEW_COUNT, seeds};

#[test]
fn seeds_and_past_findings_pass() {
    for (name, target) in TARGETS {
        for seed in seeds::of(name) {
            (0..VIEW_COUNT).for_each(|view| target(&[&seed[..], &[view]].concat()));
        }
    }
    for finding in testkit::in_repository("fuzz/findings").read_dir().unwrap().map(Result::unwrap) {
        let name = finding.file_name().into_string().unwrap();
        let (_, target) = TARGETS.iter().find(|target| name.starts_with(target.0)).unwrap();
        println!("{name}");
        // Its last byte chose a view when it was found, and the list of views changes.
        let mut input = std::fs::read(finding.path()).unwrap();
        for view in 0..VIEW_COUNT {
            *input.last_mut().unwrap() = view;
            target(&input);
        }
    }
}
