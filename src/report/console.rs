//! stdout and stderr. Neither can crash the program by being closed.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufRead, BufWriter, IsTerminal, Write};
use std::os::fd::AsFd;
use std::sync::OnceLock;

use anstyle::{AnsiColor, Style};
use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::{harmless, wrap};
use crate::process::{discard_typed, is_in_background, terminal_size};
use crate::report::fault::ReportFault;
use crate::support::fault::OrFault;
use crate::support::fault::Wording;
use crate::support::secrets::Secrets;

const TERMINAL: &str = "/dev/tty";

pub(crate) const GOOD: Style = AnsiColor::Green.on_default();
pub(crate) const BAD: Style = AnsiColor::Red.on_default();
pub(crate) const NOTABLE: Style = AnsiColor::Yellow.on_default();
pub(crate) const STRONG: Style = Style::new().bold();
pub(crate) const FAINT: Style = Style::new().dimmed();

/// Styles text if its stream takes colour.
#[derive(Clone, Copy)]
pub(crate) struct Painter(pub(super) bool);

impl Painter {
    pub(crate) const PLAIN: Self = Self(false);

    pub(crate) fn stdout() -> Self {
        static COLOUR: OnceLock<bool> = OnceLock::new();
        Self(*COLOUR.get_or_init(|| {
            io::stdout().is_terminal()
                && anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never
        }))
    }

    pub(crate) fn stderr() -> Self {
        static COLOUR: OnceLock<bool> = OnceLock::new();
        Self(*COLOUR.get_or_init(|| {
            anstream::AutoStream::choice(&io::stderr()) != anstream::ColorChoice::Never
        }))
    }

    pub(crate) fn paint(self, style: Style, text: &str) -> String {
        if self.0 && !text.is_empty() { format!("{style}{text}{style:#}") } else { text.to_owned() }
    }
}

/// Writes to stderr. The caller has made any foreign text in it harmless.
pub(crate) fn log(text: &str) {
    let _ = io::stderr().write_all(for_stderr(text).as_bytes());
}

pub(super) fn for_stderr(text: &str) -> String {
    harmless::for_log(&fitted(text, io::stderr())).into_owned()
}

/// A message as it is to be written to `stream`.
pub(crate) fn fitted(text: &str, stream: impl AsFd) -> Cow<'_, str> {
    terminal_size(stream).map_or(text.into(), |(columns, _)| wrap::message(text, columns).into())
}

pub(super) fn labelled(style: Style, label: &str, message: &str) -> String {
    format!(
        "{} {}\n",
        Painter::stderr().paint(style.bold(), label),
        harmless::text(message).replace('\n', "\n  ")
    )
}

pub(crate) fn warning(message: &str) {
    log(&labelled(NOTABLE, "warning:", message));
}

pub(crate) fn error(Wording { cause, hints }: &Wording) {
    let secrets = Secrets::from_environment();
    log(&labelled(BAD, "error:", &secrets.mask(cause)));
    for hint in hints {
        log(&labelled(NOTABLE, "hint:", &secrets.mask(hint)));
    }
}

/// A remark on stderr.
pub(crate) fn note(message: &str) {
    log(&format!("{}\n", harmless::text(message)));
}

/// Writes to stdout. A reader that has left, as `head` does, is no error.
pub(crate) fn write(content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::with_capacity(64 * 1024, io::stdout().lock());
    match content(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to stdout"),
    }
}

/// Prints a listing or a message, with any foreign text in it made harmless.
pub(crate) fn print(text: &str) -> Result<()> {
    say(&harmless::text(text))
}

/// The same for text that is already harmless, and may have styles.
pub(crate) fn say(text: &str) -> Result<()> {
    write(|out| out.write_all(harmless::for_log(&fitted(text, io::stdout())).as_bytes()))
}

/// The same for data, whose lines must stay whole.
pub(crate) fn print_data(text: &str) -> Result<()> {
    write(|out| out.write_all(harmless::for_log(&harmless::text(text)).as_bytes()))
}

/// Prints bytes as they are, unless a terminal would act on them.
pub(crate) fn print_exact(bytes: &[u8]) -> Result<()> {
    if io::stdout().is_terminal() {
        print_data(&String::from_utf8_lossy(bytes))
    } else {
        write(|out| out.write_all(bytes))
    }
}

pub(crate) fn print_json(value: &impl Serialize) -> Result<()> {
    write(|out| {
        serde_json::to_writer_pretty(harmless::Json(out), value)
            .map_err(io::Error::from)
            .and_then(|()| writeln!(out))
    })
}

pub(crate) fn print_json_line(value: &impl Serialize) -> Result<()> {
    write(|out| {
        serde_json::to_writer(harmless::Json(out), value)
            .map_err(io::Error::from)
            .and_then(|()| writeln!(out))
    })
}

/// Whether a question would reach a person, and not stop a job in the background.
pub(crate) fn can_ask() -> bool {
    let has_input = || io::stdin().is_terminal() || File::open(TERMINAL).is_ok();
    io::stderr().is_terminal() && !is_in_background(io::stderr()) && has_input()
}

/// Asks on the terminal itself, since stdin may carry the task. The reply is in lower case.
fn ask(question: &str) -> Result<String> {
    ensure!(io::stderr().is_terminal(), ReportFault::NoTerminal);
    let mut reply = String::new();
    log(question);
    if io::stdin().is_terminal() {
        io::stdin().read_line(&mut reply)?;
    } else {
        let terminal = File::open(TERMINAL).or_fault(|| ReportFault::NoTerminal)?;
        io::BufReader::new(terminal).read_line(&mut reply)?;
    }
    Ok(reply.trim().to_lowercase())
}

/// `None` leaves it for later. What was typed before the question is no answer to it.
pub(super) fn ask_approval(step: &str) -> Option<bool> {
    loop {
        if io::stdin().is_terminal() {
            discard_typed(io::stdin());
        } else {
            discard_typed(File::open(TERMINAL).ok()?);
        }
        let question = format!("Approve step {step}? y or n, or Enter to decide later: ");
        match &*ask(&harmless::line(&question)).ok()? {
            "y" | "yes" => return Some(true),
            "n" | "no" => return Some(false),
            "" => return None,
            _ => {}
        }
    }
}

pub(crate) fn confirm(question: &str) -> Result<bool> {
    Ok(matches!(&*ask(&format!("{question} [y/N] "))?, "y" | "yes"))
}
