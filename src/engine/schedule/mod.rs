//! What to do next, as a function of the state. It starts nothing and reads no clock.

mod approval;
mod contest;
mod due;
mod next;
mod work;

pub(super) use next::next;
