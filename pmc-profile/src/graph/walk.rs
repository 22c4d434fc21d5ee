//! A walk from stack to stack that visits only the frames in which they differ.

use crate::model::{Profile, StackId};

/// The frames of the current stack, from its root on. It does least for stacks in their order.
#[derive(Clone, Debug, Default)]
pub struct StackWalk {
    path: Vec<StackId>,
    missing: Vec<StackId>,
}

impl StackWalk {
    /// Returns how many frames `stack` shares with the one before, and the stacks after those.
    pub fn move_to(&mut self, stack: StackId, profile: &Profile) -> (usize, &[StackId]) {
        let mut shared = stack;
        // A parent comes before its children, so the later of two is no ancestor of the other.
        while self.path.last().copied().unwrap_or(StackId::EMPTY) != shared {
            if self.path.pop_if(|last| *last > shared).is_none() {
                self.missing.push(shared);
                shared = profile.parent(shared);
            }
        }
        let kept = self.path.len();
        self.path.extend(self.missing.drain(..).rev());
        (kept, &self.path[kept..])
    }
}
