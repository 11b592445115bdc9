//! Everything that a command finds around it: config, agents, trust and instructions.

mod border;
mod cli_files;
mod fault;
mod instructions;
mod loaded;

pub(crate) use border::Border;
pub(crate) use instructions::read_instructions;
pub(crate) use loaded::{Setup, discover};
