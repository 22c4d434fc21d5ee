//! What a recorder lost.

use pmc_profile::Facts;
use pmclog_format::extension::LossCause;

use crate::text::counted;

/// What JSON calls a cause.
pub fn loss_key(cause: LossCause) -> &'static str {
    match cause {
        LossCause::BufferFull => "buffer_full",
        LossCause::Throttled => "throttled",
        LossCause::RingFull => "ring_full",
        LossCause::UserStackLate => "user_stack_late",
        LossCause::Discarded => "discarded",
        LossCause::TaskRecords => "task_records",
        LossCause::Multiplexed => "multiplexed_ms",
        LossCause::LabelChanges => "label_changes",
        LossCause::LabelReads => "label_reads",
        LossCause::LabelRecords => "label_records",
        LossCause::DtraceBufferFull => "dtrace_buffer_full",
        LossCause::Waits => "waits",
        LossCause::Unwritten => "unwritten",
        _ => "other",
    }
}

/// A sentence for each kind of loss that a log reports.
pub fn losses(facts: &Facts) -> Vec<String> {
    let describe = |(&cause, &count): (&LossCause, &u64)| {
        let (records, samples) = (counted(count, "record"), counted(count, "sample"));
        match cause {
            LossCause::BufferFull if facts.is_from_perf => format!(
                "{records} lost to a full buffer; raise perf's --mmap-pages or sample less often"
            ),
            LossCause::BufferFull if facts.is_linux() => {
                format!("{records} lost to a full buffer; raise --buffer-size or sample less often")
            }
            LossCause::DtraceBufferFull => format!(
                "{records} lost to DTrace's full buffers; raise --buffer-size or sample less often"
            ),
            LossCause::BufferFull => {
                format!("{records} lost to full buffers; raise kern.hwpmc.nbuffers_pcpu")
            }
            LossCause::RingFull => {
                format!("{samples} lost to a full ring; raise kern.hwpmc.nsamples")
            }
            LossCause::UserStackLate => format!(
                "{samples} lost while waiting for a user stack; they are the row [lost], and a view without it understates long system calls"
            ),
            LossCause::Discarded => format!(
                "{samples} lost in the kernel although its buffer had room, so a larger one would not help"
            ),
            LossCause::TaskRecords => format!(
                "{records} of mappings and forks lost, so some processes may have wrong names or none; raise --buffer-size"
            ),
            LossCause::Multiplexed => format!(
                "events had no hardware counter for {count} ms of CPU time in all, and the log lacks that time; record fewer events at once"
            ),
            LossCause::LabelChanges => format!(
                "the labels of {samples} are unknown: the recorder did not see the program's changes in time; if they are many, give it more CPU time or change labels less often"
            ),
            LossCause::LabelReads => format!(
                "{} of a thread's labels failed, and those samples lack them: the labels lay in a page that the program had not touched, or that was swapped out or unmapped",
                counted(count, "read")
            ),
            LossCause::LabelRecords => format!(
                "{records} of labels lost to a full buffer, mostly along with their samples; raise --buffer-size"
            ),
            LossCause::Waits => format!(
                "{records} of waits lost to a full buffer, so some time off the CPU is missing or misplaced; raise --buffer-size"
            ),
            LossCause::Unwritten => format!(
                "up to {samples} lost while the recorder could not write; make room on its disk, or lower --keep"
            ),
            LossCause::Throttled => {
                format!("the kernel paused sampling {}; sample less often", counted(count, "time"))
            }
            _ => format!("{records} lost"),
        }
    };
    let notices = facts.records.get(&pmclog_format::Kind::DropNotify);
    let notices =
        notices.map(|&count| format!("the kernel noted drops {}", counted(count, "time")));
    facts.losses.iter().filter(|loss| *loss.1 > 0).map(describe).chain(notices).collect()
}
