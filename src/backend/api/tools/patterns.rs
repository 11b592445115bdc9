//! Holds a shell command against `Bash(...)` patterns.

use crate::agent::{Grant, Tool, command_matches};

/// Redirections that write no file.
const HARMLESS: [&str; 4] = [" 2>&1", " 2>/dev/null", " >/dev/null", " > /dev/null"];
/// Each word starts a comparison, so the work grows with the square of their number.
const MAX_WORDS_COMPARED: usize = 64;

pub(super) fn check(grant: &Grant, command: &str) -> Result<(), String> {
    if let Some(pattern) = grant.denied_shell_patterns().find(|pattern| mentions(command, pattern))
    {
        return Err(format!("commands that match `{pattern}` are not allowed"));
    }
    if grant.has(Tool::Bash) {
        return Ok(());
    }
    let allowed = || grant.shell_patterns().collect::<Vec<_>>().join("`, `");
    let parts = simple_commands(command).map_err(|construct| {
        format!("{construct} is not allowed; run only plain commands that match `{}`", allowed())
    })?;
    match parts
        .iter()
        .find(|part| !grant.shell_patterns().any(|pattern| command_matches(pattern, part)))
    {
        Some(part) => {
            Err(format!("`{part}` is not allowed; your commands must match `{}`", allowed()))
        }
        None => Ok(()),
    }
}

/// Whether a command that matches `pattern` appears anywhere, also quoted or after `sudo`.
pub(super) fn mentions(command: &str, pattern: &str) -> bool {
    let bare = command.replace("\\\n", "").replace(['"', '\'', '\\'], "");
    bare.split([';', '&', '|', '\n', '(', ')', '`']).any(|part| {
        let words: Vec<_> = part.split_whitespace().collect();
        (0..words.len()).any(|start| {
            let rest = words[start..words.len().min(start + MAX_WORDS_COMPARED)].join(" ");
            let directory = words[start].rfind('/').map_or(0, |slash| slash + 1);
            command_matches(pattern, &rest) || command_matches(pattern, &rest[directory..])
        })
    })
}

/// Splits at `;`, `&`, `|` and line ends. Anything else that a shell acts on is refused, since its
/// effect cannot be read from the text.
fn simple_commands(command: &str) -> Result<Vec<String>, &'static str> {
    let mut parts = vec![String::new()];
    let mut quote = None;
    let mut rest = command;
    while let Some(c) = rest.chars().next() {
        let ends_word =
            |after: &&str| after.is_empty() || after.starts_with([' ', ';', '|', '&', '\n']);
        if let Some(after) = HARMLESS
            .iter()
            .filter(|_| quote.is_none())
            .find_map(|harmless| rest.strip_prefix(harmless).filter(ends_word))
        {
            rest = after;
            continue;
        }
        let mut length = c.len_utf8();
        match (quote, c) {
            (Some(open), _) if c == open => quote = None,
            (Some('\''), _) => {}
            (_, '\\') => length = rest.ceil_char_boundary(2),
            (Some(_), '$') if rest.starts_with("$\"") => {}
            (_, '$' | '`') => return Err("substitution with `$` or backticks"),
            (None, '"' | '\'') => quote = Some(c),
            (None, '<' | '>') => return Err("redirection"),
            (None, '(' | ')') => return Err("a subshell"),
            // A quote inside a comment would hide the next line from this scan.
            (None, '#') => return Err("an unquoted `#`"),
            (None, ';' | '&' | '|' | '\n') => {
                parts.push(String::new());
                rest = &rest[length..];
                continue;
            }
            _ => {}
        }
        if let Some(part) = parts.last_mut() {
            part.push_str(&rest[..length]);
        }
        rest = &rest[length..];
    }
    // A word with a space in it stays quoted, so that `"git log"` is not taken for `git log`.
    let spell = |word: String| if word.contains(' ') { format!("'{word}'") } else { word };
    let words = |part: &String| {
        shlex::split(part)
            .map(|words| words.into_iter().map(spell).collect::<Vec<_>>().join(" "))
            .ok_or("an unclosed quote")
    };
    parts.iter().filter(|part| !part.trim().is_empty()).map(words).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::Services;

    fn grant(allowed: &str, denied: &[String]) -> Grant {
        let mut grant = Grant::new(Some(&[allowed.to_owned()]), &Services::default());
        grant.deny(denied, &Services::default());
        grant
    }

    #[test]
    fn no_compound_command_slips_past_a_pattern() {
        let grant = grant("Bash(git log:*)", &[]);
        for command in [
            "git log",
            "git  log -3 2>&1",
            "git log --grep 'a; b $(c)' && git log -1",
            r#"git log --grep "end$""#,
        ] {
            assert_eq!(check(&grant, command), Ok(()), "{command}");
        }
        for command in [
            "git logs",
            "git log; rm x",
            "git log && rm x",
            "git log | tee x",
            "git log & rm x",
            "git log\nrm x",
            "git log $(rm x)",
            "git log \"$(rm x)\"",
            "git log `rm x`",
            "git log > x",
            "git log >/dev/nullx",
            "git log 2>&1x",
            "git log <(rm x)",
            "git log # '\nrm x #'",
            "git log \\'; rm x; \\'",
            "git log $'\\''; rm x #'",
            "GIT_PAGER=rm git log",
            "'git log' x",
            "git log 'open",
        ] {
            assert!(check(&grant, command).is_err(), "{command}");
        }
    }

    #[test]
    fn an_exception_is_found_inside_other_commands() {
        let grant = grant("Bash", &["Bash(git push:*)".to_owned()]);
        assert_eq!(check(&grant, "echo $HOME > x; git pull"), Ok(()));
        for command in
            ["git push", "ls && git  push -f", "sh -c 'git push'", "X=1 /usr/bin/git pu\"sh\""]
        {
            assert!(check(&grant, command).is_err(), "{command}");
        }
    }
}
