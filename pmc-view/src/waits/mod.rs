//! Where threads wait, for how long, and who wakes them.

mod gather;
mod idle;
mod kinds;
mod places;
mod print;
mod wakers;

pub use gather::{Gatherer, event_of_waits};
pub use wakers::{Waker, query_for_wakers};
