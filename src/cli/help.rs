//! The two pages of help that each command has. `-h` fits a screen, and `--help` has everything.

use clap::{Arg, Command};

use super::flags::FINDING_AGENTS;

/// Commands with more flags than fit, the id of one that `-h` shows, and what it says of that.
const USUAL: &[(&str, &str, &str)] = &[
    ("run reply", "text", "What to do; <previous> in it stands for stdin"),
    ("merge", "files", "The output of each shard's --format json"),
    ("chain", "name", "A saved pipeline, such as fix or review"),
    ("resume show watch wait", "run", "A run's id or label [default: the latest]"),
    ("show", "task", "Only this task, or the tasks of this step"),
    ("show", "failed", "Only the tasks that have failed"),
    ("sync", "from", "The folder of the agents to copy"),
    ("sync", "only", "Only these of claude, codex, copilot, gemini"),
    ("sync", "native", "Write each tool's own format instead of skills"),
    ("sync", "dry_run", "Only say what would change"),
    ("sync", "check", "Exit with 1 if anything would change"),
    ("parallel", "tasks", "An agent and its task (repeatable)"),
    ("chain", "steps", "An agent and its task (repeatable)"),
    ("parallel chain", "file", "Read them from a file; - is stdin"),
    ("resume", "file", "Plan again from this edited file"),
    ("parallel", "template", "Make a task of each row: {item}, {COLUMN}"),
    ("chain", "input", "The text for {input}"),
    ("chain", "sets", "Give an input its value (repeatable)"),
    ("reply", "to", "The run [default: the latest]"),
    ("reply", "id", "The task, if that run has several"),
    ("resume", "approve", "Give an approval that waits"),
    ("run parallel", "agent", "The agent, such as scout or worker"),
    ("run chain resume mcp", "backend", "claude, codex, api, echo and others"),
    ("run resume mcp", "model", "The model"),
    ("run reply mcp", "read_only", "Remove every tool that writes or runs"),
    ("run reply", "check", "A shell command that must pass afterwards"),
    ("run parallel", "isolate", "Work in a git worktree, and keep a patch"),
    ("run parallel mcp", "sources", "Reuse the answer until these files change"),
    ("parallel resume mcp", "jobs", "How many tasks run at once"),
    ("run parallel chain reply resume mcp", "max_cost", "Stop once this much is spent"),
    ("run parallel chain reply", "dry_run", "Print the plan, and start nothing"),
    ("run reply resume show watch wait merge", "format", "Print text, json or jsonl"),
    ("show watch wait merge", "quiet", "Print only the answers"),
    ("show merge", "html", "Write a web page with all that happened"),
];

/// A page with no more flags than this shows them all.
const FEW: usize = 6;
const EXAMPLES: usize = 2;
const COMMANDS_ALONE: &str = "{about}

{usage-heading} {usage}

Commands:
{subcommands}

Add -h to a command for its usual flags, and --help for all and for examples.";

pub(super) fn short(command: Command) -> Command {
    let name = command.get_name().to_owned();
    let has_many = command.get_arguments().count() > FEW;
    let is_here = |commands: &str| has_many && commands.split(' ').any(|it| it == name);
    let usual: Vec<_> = USUAL.iter().filter(|(commands, ..)| is_here(commands)).collect();
    let abridge = |arg: Arg| {
        let is_general = arg.get_help_heading() == Some(FINDING_AGENTS);
        let has_value = arg.get_action().takes_values();
        let arg = arg.hide_env(true).help_heading(None);
        match usual.iter().find(|(_, id, _)| arg.get_id() == id) {
            _ if arg.get_id() == "help" => {
                arg.help("Print this page; --help has every flag in full")
            }
            Some((.., brief)) => {
                arg.help(brief).hide_possible_values(has_value).hide_default_value(has_value)
            }
            None => arg.hide(!usual.is_empty() || is_general),
        }
    };
    let examples = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let examples: Vec<_> =
        examples.lines().take_while(|it| !it.is_empty()).take(1 + EXAMPLES).collect();
    let command =
        if command.has_subcommands() { command.help_template(COMMANDS_ALONE) } else { command };
    command
        .mut_args(abridge)
        .hide(name == "help")
        .after_help(examples.join("\n"))
        .mut_subcommands(short)
}

/// It says once which flags have a variable, since most have.
pub(super) fn long(command: Command) -> Command {
    let flags = command.get_arguments().filter(|arg| arg.get_long().is_some_and(|it| it != "help"));
    let (with, without): (Vec<_>, Vec<_>) = flags.partition(|arg| arg.get_env().is_some());
    let flag = |arg: &&Arg| format!("--{}", arg.get_long().unwrap_or_default());
    let variable = |arg: &&Arg| arg.get_env().unwrap_or_default().display().to_string();
    let list = |items: &mut dyn Iterator<Item = String>| items.collect::<Vec<_>>().join(", ");
    let variables = match with.first() {
        None => String::new(),
        Some(first) if with.len() > without.len() && with.len() > FEW => format!(
            "\n\nEach flag has a variable, as {} has {}, except for {}.",
            flag(first),
            variable(first),
            list(&mut without.iter().map(flag))
        ),
        Some(_) => {
            format!(
                "\n\nVariables for the flags of the same name: {}.",
                list(&mut with.iter().map(variable))
            )
        }
    };
    let examples = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    command
        .mut_args(|arg| arg.hide_env(true))
        .after_help(examples + &variables)
        .mut_subcommands(long)
}
