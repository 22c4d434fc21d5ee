//! What a user should know before trusting a result, and what would cure it.

mod events;
mod losses;
mod names;
mod stacks;
mod waits;

pub use events::how_to_name;
pub use losses::{loss_key, losses};
pub use names::{
    Status, about_builds, about_unnamed, has_names_only, misfit, missing_images, unnamed, unplaced,
};
pub use stacks::{about_cut, about_stacks, cuts, frequent_cuts};
pub use waits::about_waits;
