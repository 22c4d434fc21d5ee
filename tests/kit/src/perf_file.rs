//! Makes up perf.data files with what no machine here can record.

use perf_format::has;

pub fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn text(text: &str) -> Vec<u8> {
    let mut bytes = Vec::from(text);
    bytes.resize((text.len() + 1).next_multiple_of(8), 0);
    bytes
}

/// The records of one process, for one event.
pub struct PerfFile {
    pid: u32,
    data: Vec<u8>,
}

impl PerfFile {
    /// The `sample_type` that every file has.
    pub const FIELDS: u64 = has::IP | has::TID | has::TIME | has::CPU | has::IDENTIFIER;

    /// `maps` is the process's listing.
    pub fn new(pid: u32, maps: &str) -> Self {
        let mut file = Self { pid, data: Vec::new() };
        let (task, origin) = (file.task(pid), file.origin(0));
        file.record(3, 2, &[words(&[task]), text("app"), origin.clone()].concat(), &[]);
        let lines = maps.lines().map(|line| Vec::from_iter(line.split_whitespace()));
        for line in lines.filter(|line| line[1].contains('x') && line.len() > 5) {
            let hex = |text| u64::from_str_radix(text, 16).unwrap();
            let (start, end) = line[0].split_once('-').unwrap();
            let fields = words(&[
                task,
                hex(start),
                hex(end) - hex(start),
                hex(line[2]),
                0,
                0,
                0,
                2 << 32 | 5,
            ]);
            file.record(10, 2, &[fields, text(line[5]), origin.clone()].concat(), &[]);
        }
        file
    }

    pub(crate) fn task(&self, tid: u32) -> u64 {
        u64::from(tid) << 32 | u64::from(self.pid)
    }

    pub(crate) fn origin(&self, cpu: u32) -> Vec<u8> {
        words(&[self.task(self.pid), 1, cpu.into(), 1])
    }

    pub(crate) fn record(&mut self, kind: u32, flags: u64, body: &[u8], attached: &[u8]) {
        self.data.extend(words(&[u64::from(kind) | flags << 32 | (8 + body.len() as u64) << 48]));
        self.data.extend([body, attached].concat());
    }

    /// A sample with a branch stack, newest first. Each is its source, its target and its flags.
    pub fn add_branches(&mut self, address: u64, branches: &[[u64; 3]]) {
        let head = [1, address, self.task(self.pid), 2, 0, branches.len() as u64];
        self.record(9, 2, &words(&[&head, branches.as_flattened()].concat()), &[]);
    }

    /// The file, if it has only such samples.
    pub fn with_branches(&self) -> Vec<u8> {
        // All kinds of branches, in user mode.
        self.finish(
            [128 << 32, 0, 1000, Self::FIELDS | has::BRANCH_STACK, 0, 1 << 5 | 1 << 18, 0, 0, 0, 9]
                .as_slice(),
        )
    }

    /// A sample of an access by a thread on a CPU: its code, its data, its weight and its source.
    pub fn add_access(&mut self, tid: u32, cpu: u32, [code, data, weight, source]: [u64; 4]) {
        self.record(
            9,
            2,
            &words(&[1, code, self.task(tid), 2, data, cpu.into(), weight, source]),
            &[],
        );
    }

    /// The file, if it has only such samples.
    pub fn with_accesses(&self) -> Vec<u8> {
        self.finish(&[
            128 << 32,
            0,
            1000,
            Self::FIELDS | has::ADDR | has::WEIGHT | has::DATA_SRC,
            0,
            1 << 18,
        ])
    }

    /// `attributes` are the first words of the event's `perf_event_attr`.
    pub(crate) fn finish(&self, attributes: &[u64]) -> Vec<u8> {
        let mut attributes = words(attributes);
        attributes.resize(128, 0);
        let header = words(&[104, 144, 112, 144, 256, self.data.len() as u64, 0, 0, 0, 0, 0, 0]);
        [b"PERFILE2".to_vec(), header, words(&[1]), attributes, words(&[104, 8]), self.data.clone()]
            .concat()
    }
}
