//! What has to be said about a CLI to run it.

use std::path::PathBuf;

use super::launch::{Launch, Request};
use super::sessions::Sessions;
use super::surroundings::Personal;
use crate::agent::{Abilities, Grant};
use crate::backend::capabilities::{MemoryAccess, Reports, TaskLimit};
use crate::backend::media::Takes;
use crate::backend::transcript::{DeadServer, Transcript};
use crate::config::Effort;
use crate::process::Exit;
use crate::support::files;

pub(crate) struct Cli {
    /// The backend's name, and its program's.
    pub(crate) name: &'static str,
    pub(crate) package: &'static str,
    pub(crate) tested_version: &'static str,
    pub(crate) abilities: Abilities,
    pub(crate) reports: Reports,
    pub(crate) task_limit: TaskLimit,
    /// Whether `@path` in a task makes it send that file.
    pub(crate) expands_paths: bool,
    pub(crate) project_files: ProjectFiles,
    pub(crate) personal: Personal,
    /// The variables that give it a base URL and a key.
    pub(crate) endpoint_variables: Option<[&'static str; 2]>,
    /// Where it writes besides its folder, in a sandbox of ours. `None` if it has one of its own.
    pub(super) state: Option<fn() -> Vec<Option<PathBuf>>>,
    pub(super) memory: MemoryAccess,
    pub(super) takes: Takes,
    /// It takes an agent's hooks.
    pub(super) runs_hooks: bool,
    /// The arguments that set how hard its model thinks.
    pub(super) effort: Option<fn(Effort) -> [String; 2]>,
    /// How to spell a model hint for it, if it can serve that model.
    pub(crate) serves: fn(&str) -> Option<&str>,
    /// Where it gives more than a grant says.
    pub(crate) caveat: fn(&Grant) -> Option<&'static str>,
    /// Reads a line of its stderr, if that is where it tells of an MCP server that did not start.
    pub(crate) dead_server: Option<fn(&str) -> Option<DeadServer>>,
    pub(super) sessions: Sessions,
    pub(crate) launch: fn(&Request<'_>) -> Launch,
    pub(super) decoder: fn() -> Box<dyn Decoder>,
}

impl Cli {
    /// Its own files and folders. It could not make a folder that is missing, so this does.
    pub(super) fn own_places(&self) -> Vec<PathBuf> {
        let Some(state) = self.state else { return Vec::new() };
        let places = [(self.personal.folder)()].into_iter().chain(state()).flatten();
        let real = |place: PathBuf| {
            if !files::has_extension(&place, "json") {
                let _ = files::create_private_folder(&place);
            }
            files::real(&place)
        };
        places.map(real).collect()
    }
}

/// A project's files that make a CLI start programs, set variables or send requests elsewhere.
pub(crate) struct ProjectFiles {
    /// Those that `launch` switches off. Stored trust lists them, so this list cannot grow.
    pub(crate) settings: &'static [&'static str],
    /// More of the same.
    pub(crate) added: &'static [&'static str],
    /// Where the switch gives way, as the end of a sentence.
    pub(crate) unless: &'static str,
    /// Folders of code, and config files that may name some, which nothing switches off.
    pub(crate) plugins: &'static [&'static str],
    /// Outside a git repository it looks for all these in every folder above too.
    pub(crate) stops_only_at_git: bool,
    /// Files of variables, which it looks for in every folder above.
    pub(crate) variables: &'static [&'static str],
    /// The variables that it takes from those even in a folder that it does not trust.
    pub(crate) harmless_variables: &'static [&'static str],
}

impl ProjectFiles {
    pub(super) const NONE: Self = Self {
        settings: &[],
        added: &[],
        unless: "",
        plugins: &[],
        stops_only_at_git: false,
        variables: &[],
        harmless_variables: &[],
    };
}

pub(crate) trait Decoder {
    /// Takes one line of stdout. Lines that it does not know change nothing.
    fn line(&mut self, line: &[u8], transcript: &mut Transcript);

    /// Takes what is known only once the program has ended.
    fn finish(&mut self, _exit: &Exit, _usage_file: Option<&[u8]>, _transcript: &mut Transcript) {}
}

pub(super) fn boxed<D: Decoder + Default + 'static>() -> Box<dyn Decoder> {
    Box::<D>::default()
}
