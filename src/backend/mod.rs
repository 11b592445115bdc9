//! The agent CLIs: for each, how to build its command and how to decode its stream. No I/O.

mod claude;
mod codex;
mod copilot;
mod errors;
mod gemini;
mod json;
mod models;
mod opencode;
mod pi;
mod servers;
mod text;

use std::path::Path;

use indexmap::IndexMap;
use serde_json::Value;

pub(crate) use errors::{NO_TIME_LEFT, Pause, classify, judge, retry_after};
pub(crate) use gemini::tool_name as gemini_tool_name;
pub(crate) use models::Vendor;

use crate::agent::{Abilities, Grant, McpServer};
use crate::process::Exit;
use crate::transcript::{DeadServer, Transcript};

/// In the order in which they are looked for on PATH.
pub(crate) static CLIS: [&Cli; 6] =
    [&claude::CLI, &codex::CLI, &pi::CLI, &gemini::CLI, &copilot::CLI, &opencode::CLI];

pub(crate) const API: &str = "api";
pub(crate) const ECHO: &str = "echo";
/// The format of a custom backend whose whole output is the answer.
pub(crate) const TEXT: &str = "text";

/// Keeps a task that starts with `/` or `-` from being taken for a command.
pub(crate) const TASK_PREFIX: &str = "Task: ";

pub(crate) fn cli(name: &str) -> Option<&'static Cli> {
    CLIS.iter().copied().find(|cli| cli.name == name)
}

/// The decoder for a CLI's format, or for plain text.
pub(crate) fn decoder(format: Option<&Cli>) -> Box<dyn Decoder> {
    format.map_or_else(boxed::<text::Text>, |cli| (cli.decoder)())
}

fn boxed<D: Decoder + Default + 'static>() -> Box<dyn Decoder> {
    Box::<D>::default()
}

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
    /// The variables that give it a base URL and a key.
    pub(crate) endpoint_variables: Option<[&'static str; 2]>,
    /// How to spell a model hint for it, if it can serve that model.
    pub(crate) serves: fn(&str) -> Option<&str>,
    /// Where it gives more than a grant says.
    pub(crate) caveat: fn(&Grant) -> Option<&'static str>,
    /// Reads a line of its stderr, if that is where it tells of an MCP server that did not start.
    pub(crate) dead_server: Option<fn(&str) -> Option<DeadServer>>,
    pub(crate) launch: fn(&Request<'_>) -> Launch,
    decoder: fn() -> Box<dyn Decoder>,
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
    const NONE: Self = Self {
        settings: &[],
        added: &[],
        unless: "",
        plugins: &[],
        stops_only_at_git: false,
        variables: &[],
        harmless_variables: &[],
    };
}

/// What a backend's stream tells.
#[derive(Clone, Copy)]
pub(crate) struct Reports {
    /// Usage comes with each reply, not only at the end.
    pub(crate) live_usage: bool,
    pub(crate) cost: Costs,
    pub(crate) model: bool,
    pub(crate) turns: Turns,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Costs {
    Never,
    AtEnd,
    EachReply,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Turns {
    Hidden,
    Shown,
    /// Shown, and the backend keeps to a limit by itself.
    Limited,
}

#[derive(Clone, Copy)]
pub(crate) enum TaskLimit {
    Bytes(usize),
    Chars(usize),
}

impl TaskLimit {
    /// Some CLIs echo the task several times in one line of their stream.
    pub(crate) const DEFAULT: Self = Self::Bytes(16 << 20);

    pub(crate) fn check(self, task: &str) -> Result<(), String> {
        let (size, limit, unit) = match self {
            Self::Bytes(limit) => (task.len(), limit, "bytes"),
            Self::Chars(limit) => (task.chars().count(), limit, "characters"),
        };
        let limit = limit - TASK_PREFIX.len();
        if size <= limit {
            return Ok(());
        }
        Err(format!(
            "the task has {size} {unit}, over this backend's limit of {limit}; put the text in a file and name that in the task"
        ))
    }
}

/// Everything that goes into a command, but for the task, which goes to stdin.
pub(crate) struct Request<'a> {
    pub(crate) prompt: &'a str,
    pub(crate) model: Option<&'a str>,
    /// Already fitted to the backend's abilities.
    pub(crate) grant: &'a Grant,
    pub(crate) servers: &'a IndexMap<String, McpServer>,
    pub(crate) schema: Option<&'a Value>,
    pub(crate) max_turns: Option<u64>,
    pub(crate) cwd: &'a Path,
    pub(crate) trusted: bool,
    /// The project's root, if it is not trusted and has some of the backend's `project_files`.
    pub(crate) distrusted_root: Option<&'a Path>,
    /// That project's instruction file, which switching its files off may hide as well.
    pub(crate) instructions: Option<&'a Path>,
    /// A private folder, which holds [`Launch::files`] when the command starts.
    pub(crate) folder: &'a Path,
    /// A fresh path in that folder, which the decoder gets to read.
    pub(crate) usage_file: &'a Path,
    /// Looks up a variable of the caller's environment.
    pub(crate) inherited: &'a dyn Fn(&str) -> Option<String>,
    /// Reads one of the CLI's own configuration files.
    pub(crate) read: &'a dyn Fn(&Path) -> Option<String>,
}

impl Request<'_> {
    /// A file in the CLI's folder, which is at `variable` or else at `in_home`.
    fn user_file(&self, variable: &str, in_home: &str, name: &str) -> Option<String> {
        let folder = (self.inherited)(variable)
            .or_else(|| Some(format!("{}/{in_home}", (self.inherited)("HOME")?)))?;
        (self.read)(&Path::new(&folder).join(name))
    }

    /// Whether the grant has tools of servers that the backend's own configuration defines.
    fn uses_own_servers(&self) -> bool {
        self.grant.mcp_tools().any(|(server, _)| !self.servers.contains_key(server))
    }
}

#[derive(Default)]
pub(crate) struct Launch {
    pub(crate) args: Vec<String>,
    pub(crate) env: Vec<(String, String)>,
    /// Name and content.
    pub(crate) files: Vec<(&'static str, String)>,
    pub(crate) writes_usage_file: bool,
}

impl Launch {
    fn args<const N: usize>(&mut self, args: [&str; N]) {
        self.args.extend(args.map(str::to_owned));
    }

    fn option(&mut self, flag: &str, value: Option<&str>) {
        if let Some(value) = value {
            self.args([flag, value]);
        }
    }

    fn env(&mut self, name: &str, value: &str) {
        self.env.push((name.to_owned(), value.to_owned()));
    }

    /// Adds a file and returns its path.
    fn file(
        &mut self,
        request: &Request<'_>,
        name: &'static str,
        content: impl Into<String>,
    ) -> String {
        self.files.push((name, content.into()));
        request.folder.join(name).to_string_lossy().into_owned()
    }

    /// For a program from the config. It gets its arguments as written, and the rest in variables.
    pub(crate) fn custom(args: &[String], request: &Request<'_>) -> Self {
        let mut launch = Self { args: args.to_vec(), writes_usage_file: true, ..Self::default() };
        let prompt = launch.file(request, "prompt.md", request.prompt);
        let tools: Vec<_> = request.grant.allowed().iter().map(ToString::to_string).collect();
        launch.env("SUBAGENT_TASK_PROMPT_FILE", &prompt);
        launch.env("SUBAGENT_TASK_MODEL", request.model.unwrap_or_default());
        launch.env("SUBAGENT_TASK_TOOLS", &tools.join(","));
        launch.env("SUBAGENT_TASK_USAGE_FILE", &request.usage_file.to_string_lossy());
        launch
    }
}

pub(crate) trait Decoder {
    /// Takes one line of stdout. Lines that it does not know change nothing.
    fn line(&mut self, line: &[u8], transcript: &mut Transcript);

    /// Takes what is known only once the program has ended.
    fn finish(&mut self, _exit: &Exit, _usage_file: Option<&[u8]>, _transcript: &mut Transcript) {}
}

#[cfg(test)]
mod tests {
    use std::sync::LazyLock;

    use proptest::prelude::*;
    use proptest::sample::{Index, select};

    use super::*;
    use crate::pricing::{Billing, Prices};

    /// The lines of every recording, for each CLI.
    static RECORDED: LazyLock<Vec<Vec<String>>> = LazyLock::new(|| {
        let lines = |cli: &Cli| {
            let folder =
                Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/streams").join(cli.name);
            let recordings = crate::support::files::list(&folder)
                .unwrap()
                .into_iter()
                .filter(|path| path.extension().unwrap() == "jsonl");
            let text: String =
                recordings.map(|path| std::fs::read_to_string(path).unwrap()).collect();
            text.lines().filter(|line| line.len() < 3000).map(str::to_owned).collect()
        };
        CLIS.map(lines).to_vec()
    });

    const SPLICES: [&[u8]; 12] = [
        b"",
        b"null",
        b"18446744073709551615",
        b"-1",
        b"1e308",
        b"\"\"",
        b"[]",
        b"{}",
        b"\\ud83d",
        b"\\",
        b"\xff",
        b"\"retry after 1e400\"",
    ];

    /// Puts `splice` at a place in the line, or in place of the value that follows it.
    fn damage(line: &str, place: Index, splice: &[u8], whole_value: bool) -> Vec<u8> {
        let line = line.as_bytes();
        let find = |from: usize, bytes: &[u8]| {
            line[from..]
                .iter()
                .position(|byte| bytes.contains(byte))
                .map_or(line.len(), |at| from + at)
        };
        let at = place.index(line.len() + 1);
        let start = if whole_value { (find(at, b":") + 1).min(line.len()) } else { at };
        let end = if whole_value { find(start, b",}") } else { at };
        [&line[..start], splice, &line[end..]].concat()
    }

    proptest! {
        #![proptest_config(crate::support::seeded())]

        #[test]
        fn damaged_streams_give_a_verdict_and_a_sane_bill(
            which in 0..CLIS.len(),
            lines in prop::collection::vec((any::<Index>(), any::<Index>(), select(&SPLICES[..]), any::<bool>()), 0..12),
        ) {
            let (mut decoder, mut transcript) = (decoder(Some(CLIS[which])), Transcript::default());
            for (line, place, splice, whole_value) in lines {
                decoder.line(&damage(line.get::<String>(&RECORDED[which]), place, splice, whole_value), &mut transcript);
            }
            decoder.finish(&Exit::Code(0), None, &mut transcript);
            let failure = judge("cli", &transcript, &Exit::Code(0), false, "");
            prop_assert_eq!(failure.is_none(), transcript.verdict == crate::transcript::Verdict::Succeeded);
            let usage = Prices::default().usage(&transcript.meter, Billing { backend: "cli", model: None, is_local: true });
            prop_assert!(usage.cost_usd.is_none_or(|cost| cost.is_finite() && cost >= 0.0), "{usage:?}");
        }
    }
}
