//! Runs a command on a pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;

use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};

use super::Cmd;

pub(crate) struct Terminal {
    pub(crate) code: Option<i32>,
    /// All that was written, escape sequences included.
    pub(crate) raw: String,
}

impl Terminal {
    pub(crate) fn run(cmd: Cmd, columns: u16, typed: &str) -> Self {
        Self::converse(cmd, columns, &[("", typed)])
    }

    /// Types the second text of each pair once the first has been written.
    pub(crate) fn converse(mut cmd: Cmd, columns: u16, turns: &[(&str, &str)]) -> Self {
        let mut master = File::from(openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap());
        grantpt(&master).unwrap();
        unlockpt(&master).unwrap();
        let name = ptsname(&master, Vec::new()).unwrap().into_string().unwrap();
        let open = || {
            File::options().read(true).write(true).custom_flags(libc::O_NOCTTY).open(&name).unwrap()
        };
        cmd.command.env("TERM", "xterm").stdin(open()).stdout(open()).stderr(open());
        tcsetwinsize(&master, Winsize { ws_row: 24, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 })
            .unwrap();
        let mut child = cmd.command.spawn().unwrap();
        drop(cmd);
        let mut bytes = Vec::new();
        for (cue, typed) in turns {
            let (start, mut byte) = (bytes.len(), [0]);
            while !bytes[start..].ends_with(cue.as_bytes()) {
                let has_ended = master.read_exact(&mut byte).is_err();
                assert!(
                    !has_ended,
                    "`{cue}` never came after:\n{}",
                    String::from_utf8_lossy(&bytes)
                );
                bytes.extend(byte);
            }
            master.write_all(typed.as_bytes()).unwrap();
        }
        // The end of a terminal's output is an error, not an end of file.
        let _ = master.read_to_end(&mut bytes);
        Self {
            code: child.wait().unwrap().code(),
            raw: String::from_utf8(bytes).unwrap().replace("\r\n", "\n"),
        }
    }

    /// What stays on the screen and in the scrollback, and the frames of the live view.
    pub(crate) fn replay(&self) -> (String, Vec<Vec<String>>) {
        let (mut lines, mut frames) = (Vec::<String>::new(), Vec::new());
        for (index, piece) in self.raw.split("\r\x1b[").enumerate() {
            let (erased, text) =
                if index == 0 { ("0", piece) } else { piece.split_once("A \x1b[J\x08").unwrap() };
            frames.push(lines.split_off(lines.len() - erased.parse::<usize>().unwrap()));
            lines.extend(anstream::adapter::strip_str(text).to_string().lines().map(str::to_owned));
        }
        (lines.join("\n"), frames)
    }
}
