//! A session with a program: its files, its process and its stream.

use std::cell::RefCell;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use futures::future::{LocalBoxFuture, OptionFuture};
use tempfile::TempDir;
use tokio::sync::Notify;

use super::adapter::{Cli, boxed};
use super::launch::{Launch, Request};
use super::sessions::{Kept, Sessions, Visit, is_not_found};
use super::steering::Steering;
use super::text::Text;
use crate::backend::capabilities::TASK_PREFIX;
use crate::backend::errors::judge;
use crate::backend::interface::{Assignment, Prompt, Session, Target, TurnEnd};
use crate::backend::media::Media;
use crate::backend::transcript::{News, Verdict};
use crate::model::{ErrorKind, Failure, Route, Spec};
use crate::process::{Child, Clipped, Confinement, Exit, Lines, Pipes, Program};
use crate::support::files::{self, MIB};
use crate::support::text::variable;

const MAX_LINE_BYTES: usize = 64 * MIB;
const STDERR_TAIL_BYTES: usize = 8 * 1024;

/// Makes the command from a request that has every fact but those about the project's own files.
pub(crate) type Launcher<'a> = Box<dyn Fn(Request<'_>) -> Result<Launch> + 'a>;

pub(crate) struct ProgramSession<'a> {
    pub(crate) assignment: Assignment<'a>,
    pub(crate) launcher: Launcher<'a>,
    /// The CLI in whose format the program writes. Without one, its whole output is the answer.
    pub(crate) format: Option<&'a Cli>,
    /// `None` for a program that cannot be told which conversation to go on with.
    pub(crate) sessions: Option<&'a Sessions>,
}

/// The ways to and from a program, besides its pipes.
struct Channels {
    usage_file: Option<PathBuf>,
    steering: Steering,
    /// Holds the files that are this turn's alone.
    own_folder: Option<TempDir>,
}

impl Session for ProgramSession<'_> {
    fn turn<'t>(&'t mut self, prompt: Prompt<'t>) -> LocalBoxFuture<'t, TurnEnd> {
        Box::pin(async move {
            let Assignment { feed, stash, inbox, route, .. } = self.assignment;
            let visit = self.sessions.map(|sessions| Visit::begin(sessions, self.assignment));
            let mut visit = match visit.transpose() {
                Ok(visit) => visit,
                Err(error) => return self.not_started(error.into(), stash.goes_on.get()),
            };
            let mut end = self.run(prompt.text(), visit.as_mut()).await;
            inbox.put_back(std::mem::take(&mut feed.read().handed));
            let kept = OptionFuture::from(visit.map(Visit::end)).await;
            let transcript = &mut *feed.read();
            if let Some(Err(error)) = kept {
                let backend = &route.backend;
                transcript.warn(&format!(
                    "cannot move the conversation out of {backend}'s own folder: {error}"
                ));
            }
            if stash.goes_on.get()
                && !transcript.reached_model()
                && end.failure.as_ref().is_some_and(|failure| is_not_found(&failure.cause))
            {
                transcript.meter.settle();
                end.is_lost = true;
            }
            end
        })
    }
}

impl ProgramSession<'_> {
    async fn run(&self, task: &str, visit: Option<&mut Visit<'_>>) -> TurnEnd {
        let Assignment { scope, stash, cwd, .. } = self.assignment;
        let kept = visit.as_deref().map_or_else(Kept::placeholder, Visit::kept);
        let (program, channels) = match self.prepare(kept) {
            Ok(prepared) => prepared,
            Err(error) => return self.not_started(error, false),
        };
        if let Some(script) = visit.as_deref().and_then(Visit::relocation)
            && let Err(error) = Box::pin(self.relocate(script, &program, kept)).await
        {
            return self.not_started(error, !self.assignment.feed.is_stopping());
        }
        stash.arrive(cwd);
        match scope.spawn(program).await {
            Ok(child) => self.converse(child, task, channels, visit).await,
            Err(error) => self.not_started(error.into(), false),
        }
    }

    fn not_started(&self, error: anyhow::Error, is_lost: bool) -> TurnEnd {
        self.assignment.feed.read().meter.settle();
        let error = error.context(format!("cannot start {}", self.assignment.route.backend));
        TurnEnd {
            failure: Some(Failure::of(ErrorKind::Spawn, &error)),
            is_lost,
            ..TurnEnd::default()
        }
    }

    /// The script gets the variables of `cli`, which keep an untrusted project's files out.
    async fn relocate(&self, script: &str, cli: &Program, kept: Kept<'_>) -> Result<()> {
        let Assignment { scope, feed, cwd, .. } = self.assignment;
        let [path, folder] = [cli.path.as_ref(), kept.folder].map(Path::to_string_lossy);
        let mut program = Program::new("/bin/sh", &["-c", script, &path, &folder, kept.id], cwd);
        program.env.clone_from(&cli.env);
        program.confinement.clone_from(&cli.confinement);
        tokio::select! {
            () = feed.stop_asked() => bail!("it was stopped"),
            ended = scope.capture(program, &[], STDERR_TAIL_BYTES) => match ended.exit {
                Exit::Code(0) => Ok(()),
                _ => bail!("its conversation cannot be moved to this directory: {}", ended.output()),
            },
        }
    }

    async fn converse(
        &self,
        (child, pipes): (Child<'_>, Pipes),
        task: &str,
        Channels { usage_file, steering, own_folder: _kept }: Channels,
        mut visit: Option<&mut Visit<'_>>,
    ) -> TurnEnd {
        let Assignment { feed, route, .. } = self.assignment;
        let concluded = Notify::new();
        let decoder = self.format.map_or_else(boxed::<Text>, |cli| (cli.decoder)());
        let reader = RefCell::new((decoder, Some(Lines::new(MAX_LINE_BYTES))));
        let mut stderr = Clipped::new(0, STDERR_TAIL_BYTES);
        let [mut raw_out, mut raw_err] =
            ["stdout", "stderr"].map(|stream| self.assignment.raw(stream));
        let on_stdout = |bytes: &[u8]| {
            let _ = raw_out.as_mut().map(|raw| raw.write_all(bytes));
            let (decoder, lines) = &mut *reader.borrow_mut();
            feed.write(|transcript| {
                if lines.as_mut().is_some_and(|lines| {
                    lines.push(bytes, |line| decoder.line(line, transcript)).is_err()
                }) {
                    *lines = None;
                    transcript.news.push(News::Abort(line_too_long()));
                }
                if let Some(visit) = &mut visit {
                    visit.take_note(transcript);
                }
                if transcript.verdict.is_final() {
                    concluded.notify_one();
                }
            });
        };
        let mut log = Lines::new(MIB);
        let on_stderr = |bytes: &[u8]| {
            let _ = raw_err.as_mut().map(|raw| raw.write_all(bytes));
            stderr.push(bytes);
            self.read_log(&mut log, bytes);
        };
        let obey = async {
            feed.stop_asked().await;
            child.terminate();
            std::future::pending().await
        };
        // Plain text has no closing event, but its answer too must outlast a kill during the clean-up.
        let conclude_text = async {
            child.leaves_only_helpers().await;
            if let (None, (decoder, Some(lines))) = (self.format, &mut *reader.borrow_mut()) {
                feed.write(|transcript| {
                    if let Some(line) = lines.finish() {
                        decoder.line(&line, transcript);
                    }
                    decoder.finish(&Exit::Code(0), None, transcript);
                });
            }
            std::future::pending().await
        };
        let task = [self.format.map_or("", |_| TASK_PREFIX), task];
        let write = async |stdin| steering.write(stdin, task, self.assignment, &concluded).await;
        let exit = tokio::select! {
            biased;
            exit = child.converse(pipes, write, on_stdout, on_stderr) => exit,
            never = obey => never,
            never = conclude_text => never,
        };
        let (mut decoder, mut lines) = reader.into_inner();

        let (stopped, transcript) = (feed.is_stopping(), &mut *feed.read());
        if let Some(line) = lines.as_mut().and_then(Lines::finish) {
            decoder.line(&line, transcript);
        }
        let usage = usage_file.and_then(|path| {
            let bytes = files::read_bytes(&path, MIB).ok()?;
            let _ = fs::remove_file(path);
            Some(bytes)
        });
        decoder.finish(&exit, usage.as_deref(), transcript);
        match &exit {
            Exit::NotStarted(_) => transcript.meter.settle(),
            // A request may have been under way when the program was ended.
            _ if stopped || exit.code().is_none() => {
                transcript.meter.lossy |= transcript.verdict == Verdict::Open;
            }
            _ => {}
        }
        let failure = match lines {
            None => Some(line_too_long()),
            Some(_) => judge(&route.backend, transcript, &exit, stopped, &stderr.into_text()),
        };
        // Plain text has no closing event, so a program that was stopped may have said only a part.
        let is_whole = failure.is_none() && self.format.is_some() && exit.success();
        TurnEnd { failure, exit_code: exit.code(), is_whole, is_lost: false }
    }

    fn read_log(&self, log: &mut Lines, bytes: &[u8]) {
        let Some(dead_server) = self.format.and_then(|cli| cli.dead_server) else { return };
        let read = log.push(bytes, |line| {
            if let Some(server) = dead_server(&String::from_utf8_lossy(line)) {
                let news = News::ServerDown(server);
                self.assignment.feed.write(|transcript| transcript.news.push(news));
            }
        });
        if read.is_err() {
            *log = Lines::new(MIB);
        }
    }

    /// Writes the backend's files, and returns its command.
    fn prepare(&self, conversation: Kept<'_>) -> Result<(Program, Channels)> {
        let Assignment {
            spec,
            route,
            prompt,
            cwd,
            env,
            scope,
            folder_name,
            attachments,
            memory,
            ..
        } = self.assignment;
        let scratch = scope.scratch()?;
        let own_folder = (!attachments.is_empty() || memory.is_some())
            .then(|| TempDir::new_in(scratch))
            .transpose()?;
        let folder =
            own_folder.as_ref().map_or_else(|| scratch.join(folder_name), |it| it.path().into());
        // A CLI goes by the extension, and some split a path at its commas.
        let copy = |(media, number): (&Media, u32)| {
            let path = folder.join(format!("{number}-{}", media.name));
            fs::write(&path, media.bytes()).map(|()| path.to_string_lossy().into_owned())
        };
        let attachments: &Vec<_> =
            &attachments.iter().zip(1..).map(copy).collect::<Result<_, _>>()?;
        // The folder may hold a policy, and so is not one that a confined program can write in.
        let usage_file = self
            .assignment
            .confinement
            .map_or(&*folder, Confinement::temp)
            .join(format!("usage-{:016x}.json", fastrand::u64(..)));
        let request = Request::new((spec, route, prompt), cwd, &usage_file, &variable);
        let launch = (self.launcher)(Request {
            memory,
            attachments,
            folder: &folder,
            conversation,
            ..request
        })?;
        // They are written anew if an agent has changed one, since a policy file is among them.
        for (name, content) in &launch.files {
            let path = folder.join(name);
            if fs::read(&path).ok().as_deref() != Some(content.as_bytes()) {
                fs::create_dir_all(&folder)?;
                File::options()
                    .write(true)
                    .create(true)
                    .truncate(true)
                    .mode(0o600)
                    .open(&path)?
                    .write_all(content.as_bytes())?;
            }
        }
        let own = launch.env.into_iter().map(|(name, value)| (name, Some(value)));
        let program = Program {
            path: route.program.clone().into(),
            args: launch.args,
            env: env.iter().cloned().chain(own).collect(),
            cwd: cwd.into(),
            confinement: self.confinement(conversation)?,
        };
        let usage_file = launch.writes_usage_file.then_some(usage_file);
        Ok((program, Channels { usage_file, steering: launch.steering, own_folder }))
    }

    fn confinement(&self, conversation: Kept<'_>) -> Result<Option<Confinement>> {
        let Assignment { route, confinement, .. } = self.assignment;
        let has_own = route.custom.is_none() && self.format.is_some_and(|cli| cli.state.is_none());
        let Some(mut terms) = confinement.filter(|_| !has_own).cloned() else { return Ok(None) };
        terms.has_network = true;
        let mut places = self.format.map(Cli::own_places).unwrap_or_default();
        if self.sessions.is_some() {
            files::create_private_folder(conversation.folder)?;
            places.push(files::real(conversation.folder));
        }
        Ok(Some(terms.writing_in(places)))
    }
}

/// The command that `launcher` makes, without the caller's variables, which may be keys.
pub(crate) fn preview(
    (spec, route, prompt): (&Spec, &Route, &str),
    name: &str,
    launcher: &Launcher<'_>,
) -> Target {
    let places =
        |name: &str| variable(name).filter(|_| name.ends_with("HOME") || name.ends_with("_DIR"));
    let request =
        Request::new((spec, route, prompt), &spec.cwd, Path::new("<temp>/usage.json"), &places);
    let Ok(Launch { mut args, env, files, .. }) = launcher(request) else {
        return Target::default();
    };
    args.insert(0, name.to_owned());
    Target { url: None, command: Some(args), env, files }
}

fn line_too_long() -> Failure {
    Failure::new(ErrorKind::Protocol, "a line of the backend's output is over the limit of 64 MiB")
        .advise("have the agent write large results to a file")
}
