//! A command that is forked at once but runs only when its counters are ready.

use std::ffi::{CString, OsString};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use crate::check;

/// A child process. If it is dropped, or this process dies, before [`Self::release`], it exits
/// without running its command.
#[derive(Debug)]
pub struct Child {
    pid: i32,
    /// The pipe on which it waits, and the one on which it reports a failed exec.
    held: Option<(PipeWriter, PipeReader)>,
    usage: Option<Usage>,
}

/// How a child ended, and what it and its waited-for descendants used.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say it all")]
pub struct Usage {
    pub status: ExitStatus,
    pub user_time: Duration,
    pub system_time: Duration,
    pub voluntary_switches: u64,
    pub involuntary_switches: u64,
}

impl Child {
    /// Forks. `std::process::Command` will not do, as it returns only after the exec.
    ///
    /// With `output_to_stderr` the command's standard output goes to standard error.
    pub fn hold(command: &[OsString], output_to_stderr: bool) -> io::Result<Self> {
        let words = command.iter().map(|word| CString::new(word.as_bytes()));
        let words = words.collect::<Result<Vec<_>, _>>()?;
        let program = words.first().ok_or(io::ErrorKind::InvalidInput)?;
        let pointers: Vec<_> = words.iter().map(|w| w.as_ptr()).chain([std::ptr::null()]).collect();
        let ((wait, release), (failure, report)) = (io::pipe()?, io::pipe()?);

        // A parent that ignores SIGCHLD would have its child's status thrown away.
        // SAFETY: this sets no handler.
        let on_child = unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
        // SAFETY: the child makes only async-signal-safe calls, on memory that was prepared
        // before the fork, and never returns.
        let pid = check(unsafe { libc::fork() })?;
        if pid == 0 {
            // SAFETY: as above. `pointers` ends with a null pointer.
            unsafe {
                libc::close(release.as_raw_fd());
                // Rust ignores SIGPIPE, and the command would inherit that.
                libc::signal(libc::SIGPIPE, libc::SIG_DFL);
                libc::signal(libc::SIGCHLD, on_child);
                if output_to_stderr {
                    libc::dup2(libc::STDERR_FILENO, libc::STDOUT_FILENO);
                }
                if (&wait).read_exact(&mut [0]).is_ok() {
                    libc::execvp(program.as_ptr(), pointers.as_ptr());
                    let errno = io::Error::last_os_error().raw_os_error().unwrap_or(0);
                    _ = (&report).write(&errno.to_ne_bytes());
                }
                libc::_exit(127);
            }
        }
        Ok(Self { pid, held: Some((release, failure)), usage: None })
    }

    /// Its process id.
    pub fn pid(&self) -> i32 {
        self.pid
    }

    /// Lets it exec, and waits to learn whether that worked.
    pub fn release(&mut self) -> io::Result<()> {
        let Some((mut release, mut failure)) = self.held.take() else { return Ok(()) };
        // A child that a signal has ended already is not at fault.
        _ = release.write_all(&[1]);
        let mut errno = [0; 4];
        match failure.read_exact(&mut errno) {
            Ok(()) => Err(io::Error::from_raw_os_error(i32::from_ne_bytes(errno))),
            Err(_) => Ok(()),
        }
    }

    /// Whether it has ended. Its id and its times stay until [`Self::wait`].
    pub fn has_exited(&self) -> bool {
        has_exited(self.pid)
    }

    /// How it ended, or `None` while it runs.
    fn usage(&mut self) -> Option<Usage> {
        if self.usage.is_none() {
            let mut status = 0;
            // SAFETY: zeros are a valid rusage, and wait4 writes only to its two arguments.
            let (pid, usage) = unsafe {
                let mut usage: libc::rusage = std::mem::zeroed();
                (libc::wait4(self.pid, &mut status, libc::WNOHANG, &mut usage), usage)
            };
            let time = |t: libc::timeval| Duration::new(t.tv_sec as u64, t.tv_usec as u32 * 1000);
            self.usage = (pid != 0).then(|| Usage {
                status: ExitStatus::from_raw(status),
                user_time: time(usage.ru_utime),
                system_time: time(usage.ru_stime),
                voluntary_switches: usage.ru_nvcsw as u64,
                involuntary_switches: usage.ru_nivcsw as u64,
            });
        }
        self.usage
    }

    /// How it ended, if it does within `patience`.
    pub fn wait(&mut self, patience: Duration) -> Option<Usage> {
        let start = std::time::Instant::now();
        while self.usage().is_none() && start.elapsed() < patience {
            std::thread::sleep(Duration::from_millis(5));
        }
        self.usage
    }
}

/// Whether the child `pid` has ended. It is left to be waited for.
pub fn has_exited(pid: i32) -> bool {
    let flags = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
    // SAFETY: zeros are a valid siginfo, and waitid writes only to that.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        libc::waitid(libc::P_PID, pid as libc::id_t, &mut info, flags) != 0 || info.si_signo != 0
    }
}
