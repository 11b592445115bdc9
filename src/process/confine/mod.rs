//! Keeps a program, and all that it starts, from writing elsewhere and from the network.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(any(test, not(target_os = "linux")))]
mod macos;
mod terms;

#[cfg(target_os = "linux")]
pub(super) use linux::confined;
#[cfg(target_os = "linux")]
pub(crate) use linux::{enforced, hide_own_memory, within};
#[cfg(not(target_os = "linux"))]
pub(super) use macos::confined;
#[cfg(not(target_os = "linux"))]
pub(crate) use macos::{enforced, hide_own_memory, within};
pub(crate) use terms::Confinement;
