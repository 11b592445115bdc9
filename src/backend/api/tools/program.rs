//! The programs that tools start.

use crate::backend::interface::Assignment;
use crate::process::Program;

/// Nobody is there to type, so an editor keeps the text as it is, and a question fails at once.
const UNATTENDED: [(&str, &str); 9] = [
    ("EDITOR", "true"),
    ("VISUAL", "true"),
    ("GIT_EDITOR", ":"),
    ("GIT_SEQUENCE_EDITOR", ":"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GH_PROMPT_DISABLED", "1"),
    ("DEBIAN_FRONTEND", "noninteractive"),
];

/// A program that runs in the task's directory, without any provider's key.
pub(super) fn program(
    assignment: &Assignment<'_>,
    path: &str,
    args: &[impl AsRef<str>],
) -> Program {
    let mut program = Program::new(path, args, assignment.cwd);
    program.env = UNATTENDED.map(|(name, value)| (name.to_owned(), Some(value.to_owned()))).into();
    program.env.extend_from_slice(assignment.env);
    program.env.extend(assignment.spec.key_variables().map(|name| (name, None)));
    program.confinement = assignment.confinement.cloned();
    program
}

pub(super) fn shell(assignment: &Assignment<'_>, command: &str) -> Program {
    let shell = which::which("bash").unwrap_or_else(|_| "/bin/sh".into());
    program(assignment, &shell.to_string_lossy(), &["-c", command])
}
