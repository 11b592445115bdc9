//! Lets a run go on without its terminal.
//!
//! The command starts itself again, and that copy does all the work: with the caller's stdin and
//! stderr at first, so that it can still refuse, ask and be interrupted.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, Stdio};

use super::link::own_executable;

/// The first argument of the copy.
pub(crate) const ARGUMENT: &str = "__detached";
/// Ends the copy's stdout if it goes on.
const GOES_ON: u8 = 0;

pub(crate) fn is_the_copy() -> bool {
    std::env::args_os().nth(1).is_some_and(|first| first == ARGUMENT)
}

/// Returns what the copy has printed, and its exit code if it has not gone on.
pub(crate) fn start_copy() -> io::Result<(Vec<u8>, ExitCode)> {
    let mut arguments = std::env::args_os();
    let mut copy = Command::new(own_executable()?)
        .arg0(arguments.next().unwrap_or_default())
        .arg(ARGUMENT)
        .args(arguments)
        .stdout(Stdio::piped())
        .spawn()?;
    let mut printed = Vec::new();
    copy.stdout.take().map(|mut stdout| stdout.read_to_end(&mut printed)).transpose()?;
    if printed.pop_if(|last| *last == GOES_ON).is_some() {
        return Ok((printed, ExitCode::SUCCESS));
    }
    let status = copy.wait()?;
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok((
        printed,
        code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, Into::into),
    ))
}

/// In the copy. Fails if the command that started it is no longer there to take `last_words`.
pub(crate) fn go_on_alone(last_words: &str) -> io::Result<()> {
    let nowhere = File::options().read(true).write(true).open("/dev/null")?;
    rustix::process::setsid()?;
    let mut stdout = io::stdout().lock();
    stdout.write_all(&[last_words.as_bytes(), &[GOES_ON]].concat())?;
    stdout.flush()?;
    rustix::stdio::dup2_stdin(&nowhere)?;
    rustix::stdio::dup2_stderr(&nowhere)?;
    Ok(rustix::stdio::dup2_stdout(&nowhere)?)
}
