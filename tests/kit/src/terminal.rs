//! Drives a program in tmux.

use crate::Scratch;

/// A terminal of 80 columns with a shell in it.
pub struct Terminal(pub Scratch);

impl Terminal {
    pub fn new(scratch: Scratch) -> Self {
        scratch.sh("tmux -u -f /dev/null -S socket new-session -d -x 80 -y 24 sh");
        Self(scratch)
    }

    pub fn press(&self, keys: &str) -> &Self {
        self.0.sh(&format!("tmux -S socket send-keys {keys}"));
        self
    }

    #[track_caller]
    pub fn shows(&self, text: &str) -> &Self {
        let wait = format!(
            "for try in $(seq 100); do tmux -S socket capture-pane -p > screen; grep -q '{text}' screen && exit; sleep 0.1; done; cat screen; false"
        );
        self.0.sh(&wait);
        self
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.0.run("tmux -S socket kill-server");
    }
}
