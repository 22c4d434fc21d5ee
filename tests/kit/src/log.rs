//! Makes up logs as a stock kernel would write them.

use pmclog_format::*;

/// The process that records are about until [`LogBuilder::pid`] says otherwise.
pub const PID: i32 = 700;

pub struct LogBuilder {
    pub format: Format,
    pub bytes: Vec<u8>,
    time: u64,
    pid: i32,
    tid: u32,
    cpu: u16,
    pmc: PmcId,
    page_shift: u8,
    events: u8,
    label_set: u64,
    period: u64,
}

impl Default for LogBuilder {
    /// A log of FreeBSD 15 with one event, `cycles`.
    fn default() -> Self {
        Self::of(Version::MAJOR_10, CpuType::GENERIC)
    }
}

impl LogBuilder {
    pub fn of(version: Version, cpu_type: CpuType) -> Self {
        let format = Format::new(version, ByteOrder::Little, Width::Bits64).unwrap();
        let (bytes, pmc) = (Vec::new(), PmcId::NONE);
        let mut log = Self {
            format,
            bytes,
            time: 1000,
            pid: PID,
            tid: 1,
            cpu: 0,
            pmc,
            page_shift: 0,
            events: 0,
            label_set: 0,
            period: 0,
        };
        log.add(Body::Initialize(Initialize::new(version, cpu_type, 1000, 1_700_000_000, 0, b"")))
            .event("cycles");
        log
    }

    /// Each record is stamped one millisecond after the last.
    pub fn add(&mut self, body: Body<'_>) -> &mut Self {
        Record::new(self.time, body).encode(self.format, &mut self.bytes).unwrap();
        self.at(self.time.wrapping_add(1))
    }

    pub fn extension(&mut self, extension: &extension::Extension) -> &mut Self {
        extension.encode(self.time, self.format, &mut self.bytes).unwrap();
        self
    }

    /// Gives later samples this period, as our recorder would; 0 for their counter's.
    pub fn period(&mut self, period: u64) -> &mut Self {
        self.period = period;
        self
    }

    pub fn at(&mut self, time: u64) -> &mut Self {
        self.time = time;
        self
    }

    pub fn pid(&mut self, pid: i32) -> &mut Self {
        self.pid = pid;
        self
    }

    pub fn tid(&mut self, tid: u32) -> &mut Self {
        self.tid = tid;
        self
    }

    pub fn cpu(&mut self, cpu: u16) -> &mut Self {
        self.cpu = cpu;
        self
    }

    /// The counter that later samples are of.
    pub fn counter(&self) -> PmcId {
        self.pmc
    }

    pub fn pmc(&mut self, pmc: u32) -> &mut Self {
        self.pmc = PmcId(pmc);
        self
    }

    pub fn page_shift(&mut self, shift: u8) -> &mut Self {
        self.page_shift = shift;
        self
    }

    /// Allocates a counter, which later samples are of.
    pub fn event(&mut self, name: &str) -> &mut Self {
        self.pmc = PmcId::new(self.format.version, None, Mode::ProcessSampling, 0x0f, self.events);
        self.events += 1;
        let code = EventCode(0x2_0000 + u32::from(self.events));
        self.add(Body::Allocate(Allocate::new(
            self.pmc,
            code,
            PmcFlags::CALL_CHAIN,
            1000,
            Some(name.as_bytes()),
        )))
    }

    pub fn map(&mut self, start: u64, path: &str) -> &mut Self {
        self.add(Body::MapIn(MapIn::new(self.pid, self.page_shift, start, path.as_bytes())))
    }

    pub fn map_kernel(&mut self, start: u64, path: &str) -> &mut Self {
        self.add(Body::MapIn(MapIn::new(KERNEL_PID, self.page_shift, start, path.as_bytes())))
    }

    pub fn unmap(&mut self, start: u64, end: u64) -> &mut Self {
        self.add(Body::MapOut(MapOut::new(self.pid, start, end)))
    }

    pub fn exec(&mut self, path: &str, bias: u64) -> &mut Self {
        let addresses = ExecAddresses::Bases { interpreter: bias, program: bias };
        self.add(Body::Exec(Exec::new(self.pid, self.pmc, addresses, path.as_bytes())))
    }

    pub fn fork(&mut self, child: i32) -> &mut Self {
        self.add(Body::Fork(Fork::new(self.pid, child)))
    }

    pub fn exit(&mut self) -> &mut Self {
        self.add(Body::SystemExit(self.pid))
    }

    pub fn name_thread(&mut self, name: &str) -> &mut Self {
        self.add(Body::ThreadCreate(ThreadCreate::new(self.tid, self.pid, 0, name.as_bytes())))
    }

    /// Gives later samples these labels, as our recorder would.
    pub fn labels(&mut self, labels: &[(&str, &str)]) -> &mut Self {
        let mut set = extension::LabelSet::default();
        set.id = self.bytes.len() as u64;
        set.labels.resize(labels.len(), Default::default());
        set.labels.iter_mut().zip(labels).for_each(|(label, &(key, value))| {
            (label.key, label.value) = (key.into(), value.into())
        });
        self.label_set = if labels.is_empty() { 0 } else { set.id };
        self.extension(&extension::Extension::Labels(set))
    }

    /// `stack` starts with the sampled address, whose top bit tells a sample in the kernel.
    pub fn samples(&mut self, count: usize, stack: &[u64]) -> &mut Self {
        let chain =
            CallChain::new(self.pid, self.tid, self.pmc, self.cpu, stack[0] >> 63 == 0, stack);
        let mut note = extension::SampleNote::default();
        note.label_set = self.label_set;
        note.period = self.period;
        for _ in 0..count {
            if self.label_set != 0 || self.period != 0 {
                self.extension(&extension::Extension::SampleNote(note.clone()));
            }
            self.add(Body::CallChain(chain));
        }
        self
    }

    /// Writes the log as `log` in `scratch`.
    pub fn save(&self, scratch: &crate::Scratch) {
        scratch.write("log", &self.bytes);
    }
}
