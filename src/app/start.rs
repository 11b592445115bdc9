//! `run`, `parallel`, `chain` and `reply`: from what was typed to a finished run.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::discovery::Discovery;
use super::drive::{Drive, Output};
use super::ending::Ending;
use super::fault::AppFault;
use super::forecast::forecast;
use super::launch::{Origin, Recording, own_files};
use super::recorded;
use super::recover::recover_now;
use super::reply::{self, Planned};
use crate::agent::Scope;
use crate::config::{Home, Project};
use crate::engine::{Outlook, Summary};
use crate::input::{
    Draft, FileFormat, Library, TaskEntry, TaskFile, bundled, read_batch, read_chain,
};
use crate::model::{Mode, Shard, Template};
use crate::process::stdin_has_data;
use crate::report::plan::Preview;
use crate::report::{Format, console};
use crate::resolve::{Options, Preflight, Recipe, build};
use crate::setup::Setup;
use crate::store::RunFolder;
use crate::support::fault;
use crate::support::files::{self, MIB};
use crate::support::secrets::Secrets;

const MAX_INPUT_BYTES: usize = 64 * MIB;
const UNREAD_STDIN: &str = "stdin has data that no task reads; to use it, put <previous> in the task, or redirect from /dev/null to silence this";

/// Where the tasks come from. A path of `-` is stdin.
pub(crate) enum Tasks {
    /// With `None`, stdin is the task.
    Text(Option<String>),
    TextFile(PathBuf),
    /// An agent and its task, in turn. An empty agent is none.
    Pairs(Mode, Vec<String>),
    Batch {
        path: PathBuf,
        format: Option<FileFormat>,
        template: Option<String>,
    },
    Chain(PathBuf),
    /// A pipeline of the project's, the user's or a bundled one.
    Named(String),
    Preset(String),
}

pub(crate) struct StartRequest {
    pub(crate) options: Options,
    pub(crate) discovery: Discovery,
    pub(crate) trust: bool,
    pub(crate) recording: Recording,
    pub(crate) output: Output,
    pub(crate) dry_run: bool,
    pub(crate) confirm: bool,
    pub(crate) skip_empty: bool,
}

pub(crate) fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

impl Tasks {
    fn mode(&self) -> Mode {
        match self {
            Self::Text(_) | Self::TextFile(_) => Mode::Single,
            Self::Pairs(mode, _) => *mode,
            Self::Batch { .. } => Mode::Parallel,
            Self::Chain(_) | Self::Named(_) | Self::Preset(_) => Mode::Chain,
        }
    }

    fn are_on_stdin(&self) -> bool {
        matches!(self, Self::Batch { path, .. } | Self::Chain(path) if is_stdin(path))
    }

    pub(super) fn read(self, setup: &Setup, scope: Scope) -> Result<Draft> {
        ensure!(!self.are_on_stdin() || !io::stdin().is_terminal(), AppFault::TasksFromTerminal);
        let single = |entry| Ok(Draft::new(Mode::Single, vec![entry]));
        match self {
            Self::Text(Some(text)) if text != "-" => single(TaskEntry::written(None, text)),
            Self::TextFile(path) if !is_stdin(&path) => {
                let text = files::read_named(&path, MAX_INPUT_BYTES)?;
                ensure!(
                    !text.trim().is_empty(),
                    AppFault::NothingToDo { reason: format!("{} is empty", path.display()) }
                );
                single(TaskEntry::written(None, text))
            }
            Self::Text(_) | Self::TextFile(_) => single(TaskEntry::ready(None, Template::stdin())),
            Self::Pairs(mode, words) => {
                let entry = |[agent, task]: &[String; 2]| {
                    TaskEntry::written(Some(agent.clone()), task.clone())
                };
                Ok(Draft::new(mode, words.as_chunks().0.iter().map(entry).collect()))
            }
            Self::Batch { path, format, template } => {
                read_batch(TaskFile::open(&path, format)?, template.as_deref())
            }
            Self::Chain(path) => read_chain(TaskFile::open(&path, None)?),
            Self::Named(name) => Library::load(setup, scope).open(&name, setup),
            Self::Preset(name) => bundled(&name),
        }
    }
}

impl StartRequest {
    pub(crate) fn start(&self, tasks: Tasks) -> Result<Ending> {
        self.unless_empty(tasks.mode(), self.run(tasks))
    }

    /// `to` is a run, and `task` one of its tasks.
    pub(crate) fn reply(
        &self,
        to: Option<&str>,
        task: Option<&str>,
        message: Tasks,
    ) -> Result<Ending> {
        let reply = || {
            let home = Home::locate()?;
            recover_now(&home)?;
            let record =
                recorded::find(&home, &Project::locate(self.discovery.cwd.as_deref())?.root, to)?;
            let mut setup = Setup::load(Some(&record.header.project), Scope::Both, &[])?;
            setup.trusted_once = self.trust;
            let message = message.read(&setup, Scope::Both)?;
            let planned = reply::plan(&record, task, &setup, &self.options, message)?;
            if let (Some(parent), false) = (&planned.graph.parent, self.output.view.quiet) {
                console::note(&format!(
                    "In reply to task {} of run {}.",
                    parent.task.id, parent.task.run_id
                ));
            }
            self.check_and_run(&setup, (planned, None), false)
        };
        self.unless_empty(Mode::Single, reply())
    }

    fn unless_empty(&self, mode: Mode, outcome: Result<Ending>) -> Result<Ending> {
        outcome.or_else(|error| match fault::find(&error) {
            Some(AppFault::NothingToDo { reason }) if self.skip_empty => self.skip(mode, reason),
            _ => Err(error),
        })
    }

    fn run(&self, tasks: Tasks) -> Result<Ending> {
        let is_blank = self.options.input.as_ref().is_some_and(|input| input.trim().is_empty());
        ensure!(!is_blank, AppFault::NothingToDo { reason: "--input is empty".to_owned() });
        let (holds_tasks, recipe) = (tasks.are_on_stdin(), self.recipe(&tasks));
        let mut setup = self.discovery.load()?;
        setup.trusted_once = self.trust;
        let draft = tasks.read(&setup, self.discovery.scope)?;
        ensure!(
            !draft.is_empty(),
            AppFault::NothingToDo { reason: "the file has no tasks".to_owned() }
        );
        let (graph, mut warnings) = build(&setup, &self.options, draft)?;
        if !self.output.view.quiet {
            warnings.extend(setup.catalog.broken.iter().map(|broken| format!("skipped {broken}")));
        }
        self.check_and_run(
            &setup,
            (Planned { graph, warnings, inheritance: None }, recipe),
            holds_tasks,
        )
    }

    fn check_and_run(
        &self,
        setup: &Setup,
        (planned, recipe): (Planned, Option<Box<Recipe>>),
        holds_tasks: bool,
    ) -> Result<Ending> {
        let Planned { graph, warnings, inheritance } = planned;
        ensure!(self.recording.is_on || !self.output.is_detached, AppFault::DetachedWithoutRecord);
        let preflight = Preflight {
            setup,
            is_recorded: self.recording.is_on,
            can_ask: self.output.can_ask(&graph),
            is_dry_run: self.dry_run,
            stdin: &|| self.read_stdin(holds_tasks),
        };
        let mut checked = preflight.check(graph, warnings)?;

        let leaves_stdin = checked.graph.stdin.is_none() && !holds_tasks;
        let has_warned = leaves_stdin && stdin_has_data();
        checked.warnings.extend(has_warned.then(|| UNREAD_STDIN.to_owned()));
        let unwritten = Output::default();
        let output = if self.dry_run { &unwritten } else { &self.output };
        let mut drive = Drive { recipe, ..Drive::new(checked, &setup.home, output)? };
        if self.dry_run || self.confirm {
            self.show_plan(&mut drive)?;
            if self.dry_run {
                return Ok(Ending::Success);
            }
            ensure!(console::confirm("Start?")?, AppFault::NotConfirmed);
        }
        let (_, ending) = drive.run(Origin::new(self.recording, inheritance))?;
        if leaves_stdin && !has_warned && stdin_has_data() {
            console::warning(UNREAD_STDIN);
        }
        Ok(ending)
    }

    /// On stdout for `--dry-run`, and else briefly for `--confirm`.
    fn show_plan(&self, drive: &mut Drive<'_>) -> Result<()> {
        let Drive { graph, home, warnings, .. } = drive;
        let outlook = Outlook::of(graph, home, own_files(graph, home, &self.output.files));
        let (secrets, foreseen) =
            (graph.secrets(), outlook.warnings.iter().filter(|_| self.dry_run));
        for warning in std::mem::take(warnings).iter().chain(foreseen) {
            console::warning(&secrets.mask(warning));
        }
        let preview = Preview::new(graph, &outlook, forecast(graph, &outlook, home));
        let json = || anyhow::Ok(secrets.mask_value(&serde_json::to_value(&preview)?));
        match self.output.format() {
            _ if !self.dry_run => {
                console::note(&secrets.mask(&preview.render(true)));
                Ok(())
            }
            Format::Text => console::print(&secrets.mask(&preview.render(false))),
            Format::Json => console::print_json(&json()?),
            Format::Jsonl => console::print_json_line(&json()?),
        }
    }

    /// `None` for a single task, which no file can replace.
    fn recipe(&self, tasks: &Tasks) -> Option<Box<Recipe>> {
        let Discovery { cwd, scope, agents_dir } = self.discovery.clone();
        let (file, format, template) = match tasks {
            _ if tasks.mode() == Mode::Single => return None,
            Tasks::Batch { path, format, template } => (Some(path), *format, template.clone()),
            Tasks::Chain(path) => (Some(path), None, None),
            _ => (None, None, None),
        };
        Some(Box::new(Recipe {
            began_in: std::env::current_dir().ok()?,
            file: file.and_then(|file| file.canonicalize().ok()),
            options: self.options.clone(),
            amendments: Vec::new(),
            cwd,
            scope,
            agents_dir,
            format,
            template,
        }))
    }

    fn read_stdin(&self, holds_tasks: bool) -> Result<Option<String>> {
        if self.dry_run && io::stdin().is_terminal() {
            return Ok(None);
        }
        ensure!(!holds_tasks, AppFault::StdinTaken);
        ensure!(!io::stdin().is_terminal(), AppFault::PreviousFromTerminal);
        let input =
            files::read_limited(io::stdin(), 0, MAX_INPUT_BYTES).context("cannot read stdin")?;
        let input = files::decode(input);
        ensure!(
            !input.trim().is_empty(),
            AppFault::NothingToDo { reason: "stdin is empty".to_owned() }
        );
        Ok(Some(input))
    }

    fn skip(&self, mode: Mode, reason: &str) -> Result<Ending> {
        if !self.output.view.quiet {
            console::note(&format!("Nothing to do: {reason}."));
        }
        // The shards of an empty batch can still be merged.
        let shard = self.options.shard.map(|(index, count)| Shard {
            index,
            count,
            tasks: 0,
            batch: String::new(),
        });
        let mut summary = Summary::new(RunFolder::new(Secrets::default()).id, mode, shard);
        summary.document.label.clone_from(&self.options.label);
        self.output.deliver(&summary, None)
    }
}
