//! Opens the inputs, counts them one at a time, and tells the user what to beware of.

mod caption;
mod chosen;
mod clock;
mod mappings;
mod needs;
mod open;
mod set;
mod unmatched;

pub use caption::Caption;
pub use chosen::Chosen;
pub use mappings::mappings;
pub use needs::Need;
pub use open::{open, open_one_log, require_log};
pub use set::Inputs;
