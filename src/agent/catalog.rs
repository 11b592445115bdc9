//! Discovery: every agent that can be named here, in order of precedence.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use anyhow::{Result, ensure};

use super::definition::name_from_path;
use super::fault::AgentFault;
use super::saved::SavedAgent;
use super::source::Source;
use super::{Agent, AgentError, MAX_FILE_BYTES, frontmatter};
use crate::config::{Home, Project};
use crate::support::fault::{Shown, faults};
use crate::support::text::{find_key, suggest, variable};
use crate::support::{files, variables};

/// Where `agents new` writes.
pub(crate) const OWN_FOLDER: &str = ".subagent/agents";
pub(crate) const PROJECT_FOLDERS: [&str; 6] = [
    OWN_FOLDER,
    "agents/agents",
    ".claude/agents",
    ".pi/agents",
    ".zentara/agents",
    ".github/agents",
];
const HOME_FOLDERS: [&str; 3] = [".claude/agents", ".pi/agent/agents", ".zentara/agents"];

const BUNDLED: [(&str, &str); 5] = [
    ("agent-writer.md", include_str!("../../agents/agent-writer.md")),
    ("planner.md", include_str!("../../agents/planner.md")),
    ("reviewer.md", include_str!("../../agents/reviewer.md")),
    ("scout.md", include_str!("../../agents/scout.md")),
    ("worker.md", include_str!("../../agents/worker.md")),
];

const MAX_DEPTH: usize = 32;
/// Below this many files, a thread costs more than it saves.
const FILES_PER_THREAD: usize = 64;

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    clap::ValueEnum,
    serde::Serialize,
    serde::Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Scope {
    Global,
    Project,
    #[default]
    Both,
    #[value(skip)]
    Neither,
}

impl Scope {
    pub(crate) fn has(self, part: Self) -> bool {
        self == part || self == Self::Both
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) agent: Agent,
    pub(crate) source: Source,
    /// `None` for a bundled agent.
    pub(crate) path: Option<PathBuf>,
    /// An earlier folder has an agent of this name.
    pub(crate) shadowed: bool,
    /// The position of its folder in the search order.
    rank: usize,
}

impl Entry {
    /// The file's text.
    pub(crate) fn text(&self) -> Result<String> {
        if let Some(path) = &self.path {
            return files::read_text(path, MAX_FILE_BYTES);
        }
        let bundled =
            BUNDLED.iter().find(|(file, _)| name_from_path(Path::new(file)) == self.agent.name);
        Ok(bundled.map(|(_, text)| (*text).to_owned()).unwrap_or_default())
    }
}

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) struct Broken {
    pub(crate) path: PathBuf,
    pub(crate) error: AgentError,
    /// What the file would probably be called, so that it is not replaced by a namesake.
    name: String,
    rank: usize,
    /// It may be no agent at all, so it is mentioned only to whoever asks for its name.
    is_doubtful: bool,
}

impl Broken {
    fn unreadable(path: &Path, error: &io::Error, rank: usize) -> Self {
        let error = AgentError::new(1, format!("cannot read it: {error}"));
        Self { path: path.to_owned(), error, name: name_from_path(path), rank, is_doubtful: false }
    }

    pub(crate) fn answers_to(&self, name: &str) -> bool {
        same_name(&self.name, name) || same_name(&name_from_path(&self.path), name)
    }
}

impl fmt::Display for Broken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: {}", self.path.display(), self.error.line, self.error)
    }
}

impl Shown for Broken {
    fn shown(&self) -> impl fmt::Display {
        self
    }
}

faults!(
    pub(crate) enum LookupError {
        #[cause("unknown agent `{name}`")]
        #[hint("{suggestion}See `subagent agents list`.")]
        Unknown { name: String, suggestion: String },
        #[cause("{file}")]
        Broken { file: Broken },
        #[cause("several files define the agent `{name}`: {paths}")]
        #[hint("Rename one, or pass its path to --agent.")]
        Ambiguous { name: String, paths: Vec<PathBuf> },
        #[cause("{path}: this is no agent, since it does not start with `---` frontmatter")]
        NoFrontmatter { path: PathBuf },
    }
);

impl From<Broken> for LookupError {
    fn from(file: Broken) -> Self {
        Self::Broken { file }
    }
}

#[derive(Default)]
pub(crate) struct Catalog {
    pub(crate) entries: Vec<Entry>,
    pub(crate) broken: Vec<Broken>,
    doubtful: Vec<Broken>,
    /// Every folder that was searched, whether it exists or not.
    pub(crate) folders: Vec<(Source, PathBuf)>,
}

impl Catalog {
    /// `is_copy` tells the files that only repeat another one.
    pub(crate) fn discover(
        home: &Home,
        project: &Project,
        scope: Scope,
        extra_folders: &[PathBuf],
        is_copy: &dyn Fn(&Path) -> bool,
    ) -> Result<Self> {
        let mut catalog =
            Self { folders: folders(home, project, scope, extra_folders)?, ..Self::default() };
        let mut seen = HashSet::new();
        let mut files = Vec::new();
        for (rank, (source, folder)) in catalog.folders.iter().enumerate() {
            let extension = if *folder == home.saved_agents() { "json" } else { "md" };
            for found in walk(folder, &mut seen) {
                match found {
                    Ok(path) if files::has_extension(&path, extension) && !is_copy(&path) => {
                        files.push((path, *source, rank));
                    }
                    Ok(_) => {}
                    Err((path, error)) => {
                        catalog.broken.push(Broken::unreadable(&path, &error, rank));
                    }
                }
            }
        }
        let rank = catalog.folders.len();
        let bundled =
            BUNDLED.iter().map(|(file, text)| parse(text, Path::new(file), Source::Bundled, rank));
        for loaded in load_all(&files).into_iter().chain(bundled) {
            match loaded {
                Ok(entry) => catalog.entries.extend(entry),
                Err(broken) if broken.is_doubtful => catalog.doubtful.push(broken),
                Err(broken) => catalog.broken.push(broken),
            }
        }
        catalog.mark_shadowed();
        Ok(catalog)
    }

    fn mark_shadowed(&mut self) {
        let mut best_rank = HashMap::new();
        for broken in self.broken.iter().rev() {
            best_rank.insert(broken.name.to_lowercase(), broken.rank);
        }
        for entry in &mut self.entries {
            let best = best_rank.entry(entry.agent.name.to_lowercase()).or_insert(entry.rank);
            *best = entry.rank.min(*best);
            entry.shadowed = *best < entry.rank;
        }
    }

    /// The agent of that name, or the one in that file.
    pub(crate) fn resolve(&self, name_or_path: &str) -> Result<Entry, LookupError> {
        let path = Path::new(name_or_path);
        let is_path = name_or_path.contains('/') || files::has_extension(path, "md");
        if is_path && path.exists() { load_path(path) } else { self.find(name_or_path).cloned() }
    }

    pub(crate) fn find(&self, name: &str) -> Result<&Entry, LookupError> {
        let mut named: Vec<_> =
            self.entries.iter().filter(|entry| same_name(&entry.agent.name, name)).collect();
        let rank = named.first().map_or(usize::MAX, |entry| entry.rank);
        named.retain(|entry| entry.rank == rank);
        if let Some(broken) = (self.broken.iter().filter(|broken| broken.rank <= rank))
            .chain(self.doubtful.iter().filter(|doubtful| doubtful.rank < rank))
            .find(|broken| broken.answers_to(name))
        {
            return Err(broken.clone().into());
        }
        match named[..] {
            [entry] => Ok(entry),
            [] => {
                let suggestion =
                    suggest(name, self.usable().map(|entry| entry.agent.name.as_str()));
                Err(LookupError::Unknown { name: name.to_owned(), suggestion })
            }
            _ => {
                let paths = named.iter().filter_map(|entry| entry.path.clone()).collect();
                Err(LookupError::Ambiguous { name: name.to_owned(), paths })
            }
        }
    }

    /// The agents that are neither hidden nor shadowed.
    pub(crate) fn usable(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| !entry.shadowed && !entry.agent.disabled)
    }
}

/// The groups of files that have one name in one folder tree.
pub(crate) fn twins<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Vec<Vec<&'a Entry>> {
    let mut groups = std::collections::BTreeMap::<_, Vec<_>>::new();
    for entry in entries {
        groups.entry((entry.rank, entry.agent.name.to_lowercase())).or_default().push(entry);
    }
    groups.into_values().filter(|group| group.len() > 1).collect()
}

fn same_name(a: &str, b: &str) -> bool {
    a.chars().flat_map(char::to_lowercase).eq(b.chars().flat_map(char::to_lowercase))
}

fn folders(
    home: &Home,
    project: &Project,
    scope: Scope,
    extra: &[PathBuf],
) -> Result<Vec<(Source, PathBuf)>> {
    let mut folders = Vec::new();
    for folder in extra {
        ensure!(folder.is_dir(), AgentFault::NoSuchFolder { folder: folder.clone() });
        folders.push((Source::Flag, std::path::absolute(folder)?));
    }
    let system =
        variable(variables::SYSTEM_DIR).unwrap_or_else(|| "/etc/subagent/agents".to_owned());
    folders.push((Source::System, std::path::absolute(system)?));

    let mut global = vec![home.agents(), home.saved_agents()];
    global.extend(home.user.iter().flat_map(|user| HOME_FOLDERS.map(|folder| user.join(folder))));
    if scope.has(Scope::Project) {
        let all =
            project.levels().flat_map(|level| PROJECT_FOLDERS.map(|folder| level.join(folder)));
        // In the home folder itself, `.claude/agents` is still the user's own.
        folders.extend(
            all.filter(|folder| !global.contains(folder)).map(|folder| (Source::Project, folder)),
        );
    }
    if scope.has(Scope::Global) {
        folders.extend(global.into_iter().map(|folder| (Source::Global, folder)));
    }
    Ok(folders)
}

/// The files below `folder` in sorted order, without dotfiles. Links are followed, and a folder
/// that is in `seen` is not read again.
pub(crate) fn walk(
    folder: &Path,
    seen: &mut HashSet<PathBuf>,
) -> Vec<Result<PathBuf, (PathBuf, io::Error)>> {
    let mut found = Vec::new();
    let mut pending = vec![(folder.to_owned(), 0)];
    while let Some((folder, depth)) = pending.pop() {
        let entries = match fs::read_dir(&folder) {
            Ok(_) if depth > MAX_DEPTH => {
                Err(io::Error::other(format!("it is more than {MAX_DEPTH} folders deep")))
            }
            Ok(_) if !fs::canonicalize(&folder).is_ok_and(|real| seen.insert(real)) => continue,
            Err(error) if files::is_absent(&error) => continue,
            entries => entries,
        };
        let mut entries: Vec<_> = match entries {
            Ok(entries) => {
                entries.flatten().map(|entry| (entry.file_name(), entry.file_type())).collect()
            }
            Err(error) => {
                found.push(Err((folder, error)));
                continue;
            }
        };
        entries.retain(|(name, _)| !name.as_encoded_bytes().starts_with(b"."));
        entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let below = pending.len();
        for (name, kind) in entries {
            let path = folder.join(name);
            let follow = |kind: fs::FileType| {
                if kind.is_symlink() {
                    fs::metadata(&path).map(|m| m.file_type())
                } else {
                    Ok(kind)
                }
            };
            match kind.and_then(follow) {
                Ok(kind) if kind.is_dir() => pending.insert(below, (path, depth + 1)),
                // Reading a pipe or a device could block for ever.
                Ok(kind) if !kind.is_file() => {}
                _ => found.push(Ok(path)),
            }
        }
    }
    found
}

type Loaded = Result<Option<Entry>, Broken>;

fn load_all(files: &[(PathBuf, Source, usize)]) -> Vec<Loaded> {
    let load_part = |part: &[(PathBuf, Source, usize)]| -> Vec<Loaded> {
        part.iter().map(|(path, source, rank)| load(path, *source, *rank)).collect()
    };
    if files.len() < 2 * FILES_PER_THREAD {
        return load_part(files);
    }
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        let parts = files.chunks(files.len().div_ceil(threads).max(FILES_PER_THREAD));
        let workers: Vec<_> = parts.map(|part| scope.spawn(move || load_part(part))).collect();
        let join = |worker: std::thread::ScopedJoinHandle<'_, _>| {
            worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        };
        workers.into_iter().flat_map(join).collect()
    })
}

/// Reads a file that the user named, which makes it their own word.
pub(crate) fn load_path(path: &Path) -> Result<Entry, LookupError> {
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    match load(&absolute, Source::Flag, 0) {
        Ok(Some(entry)) => Ok(entry),
        Err(broken) if !broken.is_doubtful => Err(broken.into()),
        _ => Err(LookupError::NoFrontmatter { path: path.to_owned() }),
    }
}

fn load(path: &Path, source: Source, rank: usize) -> Loaded {
    // A pipe gets here only by name, since `walk` passes them over.
    let bytes = files::read_named_bytes(path, MAX_FILE_BYTES)
        .map_err(|error| Broken::unreadable(path, &error, rank))?;
    parse(&files::decode(bytes), path, source, rank)
}

fn parse(text: &str, path: &Path, source: Source, rank: usize) -> Loaded {
    let parsed = if files::has_extension(path, "json") {
        SavedAgent::parse(text, path).map(|saved| Some(saved.into_agent()))
    } else {
        Agent::parse(text, path)
    };
    // Its namesake further down the search order would run without that restriction.
    let stray = matches!(parsed, Ok(None)).then(|| frontmatter::stray_restriction(text)).flatten();
    let parsed = stray.map_or(parsed, |line| {
        let message = "this restriction is not in frontmatter; start the file with a line of `---`, and end the keys with another";
        Err(AgentError::new(line, message))
    });
    let agent = parsed.map_err(|error| {
        // In a document, the keys may be an example that names some other agent.
        let is_example = stray.is_some() && text.contains("```");
        let named = find_key(text, "name").filter(|_| !is_example);
        let named = named.map(|(_, name)| name.trim_matches(['"', '\'']).to_owned());
        Broken {
            path: path.to_owned(),
            error,
            name: named.unwrap_or_else(|| name_from_path(path)),
            rank,
            is_doubtful: stray.is_some(),
        }
    })?;
    let path = (source != Source::Bundled).then(|| path.to_owned());
    Ok(agent.map(|agent| Entry { agent, source, path, shadowed: false, rank }))
}
