//! What was probably meant by arguments that the parser has refused.

use clap::error::{ContextKind, ContextValue, ErrorKind};

use crate::support::fault::{Wording, faults};
use crate::support::text::{is_plain_name, shell_words, shorten};

faults!(
    enum Mistake {
        #[cause("`run` takes one task, and an agent is named with --agent")]
        #[hint("try `subagent run --agent {agent} {task}`")]
        BareAgent { agent: String, task: String },
        #[cause("`{command}` takes one text, and `{word}` would be a second")]
        #[hint("put the whole text in quotes")]
        Unquoted { command: String, word: String },
        #[cause("`{command}` does not take its tasks as plain arguments, such as `{word}`")]
        #[hint("write `{flag} AGENT \"TASK\"` for each of them, or pass --file")]
        BareTasks { command: String, word: String, flag: &'static str },
        #[cause("--refresh takes its id after a `=`")]
        #[hint("write `--refresh={id}`")]
        RefreshApart { id: String },
        #[cause(
            "a reply keeps the agent, backend and model of its conversation, so it has no {flag}"
        )]
        #[hint("start a new one with `subagent run`")]
        ReplyElsewhere { flag: String },
        #[cause("`{word}` is a command of `subagent runs`")]
        #[hint("try `subagent runs {word}`")]
        UnderRuns { word: String },
        #[cause("a task needs a command before it")]
        #[hint("try `subagent run {task}`")]
        NoCommand { task: String },
    }
);

/// `None` where the parser's own words are as good.
pub(super) fn explain(
    error: &clap::Error,
    top: fn() -> clap::Command,
    typed: &[String],
) -> Option<Wording> {
    let context = |kind| match error.get(kind) {
        Some(ContextValue::String(text)) => Some(text.as_str()),
        _ => None,
    };
    let command = typed.first()?.clone();
    let mistake = match error.kind() {
        ErrorKind::UnknownArgument => stray(command, context(ContextKind::InvalidArg)?, typed)?,
        ErrorKind::InvalidSubcommand if context(ContextKind::InvalidSubcommand)? == command => {
            let mut runs = top().find_subcommand("runs")?.clone();
            runs.build();
            if runs.find_subcommand(&command).is_some() {
                Mistake::UnderRuns { word: command }
            } else {
                command.contains(' ').then(|| Mistake::NoCommand { task: quoted(&command) })?
            }
        }
        _ => return None,
    };
    Some(Wording::of_fault(&mistake))
}

fn stray(command: String, word: &str, typed: &[String]) -> Option<Mistake> {
    let after_refresh = typed.iter().skip_while(|it| *it != "--refresh").nth(1);
    let names_agent = typed.iter().any(|it| it == "-a" || it.starts_with("--agent"));
    let (word, whole) = (shorten(word, 40), word);
    Some(match (&*command, whole, typed) {
        ("reply", "-a" | "-b" | "-m" | "--agent" | "--backend" | "--model" | "--profile", _) => {
            Mistake::ReplyElsewhere { flag: word }
        }
        _ if whole.starts_with('-') => return None,
        _ if after_refresh.is_some_and(|id| is_plain_name(id)) => {
            Mistake::RefreshApart { id: after_refresh?.clone() }
        }
        ("run", _, [_, agent, task, rest @ ..])
            if task == whole
                && is_plain_name(agent)
                && !names_agent
                && rest.first().is_none_or(|next| next.starts_with('-')) =>
        {
            Mistake::BareAgent { agent: agent.clone(), task: quoted(task) }
        }
        ("run" | "reply", ..) => Mistake::Unquoted { command, word },
        ("parallel", ..) => Mistake::BareTasks { command, word, flag: "--task" },
        ("chain", ..) => Mistake::BareTasks { command, word, flag: "--step" },
        _ => return None,
    })
}

/// A long task would push the advice out of sight.
fn quoted(task: &str) -> String {
    if task.len() > 60 || task.contains('\n') {
        "\"TASK\"".to_owned()
    } else {
        shell_words(&[task])
    }
}
