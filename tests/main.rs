//! Every test here runs the binary. Those in `real` need other programs, and are ignored unless
//! `scripts/check-real` runs them.

mod agents;
mod backends;
mod modes;
mod real;
mod support;
