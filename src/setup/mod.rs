//! Everything that a command finds around it: config, agents, trust, instructions and skills.

mod border;
mod cli_files;
mod fault;
mod instructions;
mod loaded;
mod memory;
mod servers;
mod skills;

pub(crate) use border::Border;
pub(crate) use instructions::read_instructions;
pub(crate) use loaded::{Setup, discover};
pub(crate) use memory::find_memory;
pub(crate) use servers::look_up_servers;
pub(crate) use skills::{FoundSkill, find_skills};
