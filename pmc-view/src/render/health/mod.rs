//! What an input is, and whether to trust it, as text and as JSON.

mod findings;
mod folder;
mod json;
mod text;
mod threads;

pub use findings::{Health, Selected, query};
pub use folder::of_folders;
