//! Looks at each new program at once, as its process may be gone a moment later.

use std::io;
use std::sync::mpsc::{Receiver, channel};

use super::Exec;
use super::native::{program_path, stamp};
use super::process_events::ProcessEvents;

pub fn watch(pids: &[i32]) -> io::Result<Receiver<Exec>> {
    let events = ProcessEvents::new(pids, libc::NOTE_EXEC | libc::NOTE_TRACK)?;
    let (sender, receiver) = channel();
    std::thread::Builder::new().spawn(move || {
        let all = std::iter::from_fn(|| events.wait(None).ok()).flatten();
        let mut execs = all.filter(|(_, notes)| notes & libc::NOTE_EXEC != 0);
        execs.try_for_each(|(pid, _)| {
            sender.send(Exec { pid, path: program_path(pid), stamp: stamp() })
        })
    })?;
    Ok(receiver)
}
