//! Opens the inputs, counts them one at a time, and tells the user what to beware of.

mod caption;
mod chosen;
mod clock;
mod doubts;
mod files;
mod folders;
mod mappings;
mod needs;
mod open;
mod review;
mod set;
mod unmatched;

pub use caption::Caption;
pub use chosen::Chosen;
pub use doubts::Doubts;
pub use folders::{Listed, expand, is_folder_of_logs};
pub use mappings::{mappings, open_with_mappings};
pub use needs::Need;
pub use open::{Summary, open_all, open_one_log, refuse_too_many, require_log};
pub use set::Inputs;
