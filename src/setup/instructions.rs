//! `AGENTS.md` or `CLAUDE.md`, with the files that they import.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Parser, Tag};

use super::border::Border;
use crate::agent::Scope;
use crate::model::Instructions;
use crate::support::fault::Wording;
use crate::support::files::{self, MIB};
use crate::support::text::mentions;

/// Of each folder, the first that is there.
const NAMES: [&str; 3] = ["AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md"];
/// As in Claude Code.
const MAX_HOPS: usize = 5;
/// In all. Every request carries them.
const MAX_BYTES: usize = 256 * 1024;

/// The user's own, and then the project's from its root down to the working directory.
pub(crate) fn read_instructions(border: &mut Border<'_>, scope: Scope) -> Vec<Instructions> {
    let (own, place) = (border.setup.home.config.join(NAMES[0]), border.place);
    let mut reader = Reader { border, seen: HashSet::new(), found: Vec::new(), room: MAX_BYTES };
    if scope.has(Scope::Global) && own.is_file() {
        reader.take(&files::real(&own), Owner::User, 0);
    }
    let levels: Vec<_> = place.levels().filter(|_| scope.has(Scope::Project)).collect();
    for level in levels.into_iter().rev() {
        let file = NAMES.iter().map(|name| level.join(name)).find(|file| file.is_file());
        if let Some(real) = file.and_then(|file| reader.border.cross(&file, "link", &file)) {
            reader.take(&real, Owner::Project, 0);
        }
    }
    reader.found
}

#[derive(Clone, Copy, PartialEq)]
enum Owner {
    User,
    Project,
}

struct Reader<'a, 'b> {
    border: &'a mut Border<'b>,
    seen: HashSet<PathBuf>,
    found: Vec<Instructions>,
    room: usize,
}

impl Reader<'_, '_> {
    fn take(&mut self, file: &Path, owner: Owner, hops: usize) {
        if !self.seen.insert(file.to_owned()) {
            return;
        }
        let text = match self.read(file, hops) {
            Ok(text) => text,
            Err(warning) => return self.border.warnings.push(warning),
        };
        // A picture is mentioned for people.
        if text.is_empty() || text.contains('\0') {
            return;
        }
        self.room -= text.len();
        let prose = without_code(&text);
        self.found.push(Instructions { name: self.name(file), text });
        let is_confined = owner == Owner::Project && self.border.holds(file);
        for mention in mentions(&prose) {
            let written = self.border.setup.home.expand(mention);
            let path = file.parent().unwrap_or(file).join(written);
            let real = match (path.is_file(), is_confined) {
                (false, _) => None,
                (true, true) => self.border.cross(file, "import", &path),
                (true, false) => Some(files::real(&path)),
            };
            if let Some(real) = real {
                self.take(&real, owner, hops + 1);
            }
        }
    }

    fn read(&self, file: &Path, hops: usize) -> Result<String, String> {
        let left_out = |why: &str| format!("{} is not sent, since {why}", file.display());
        if hops > MAX_HOPS {
            return Err(left_out(&format!("it is more than {MAX_HOPS} imports deep")));
        }
        let text = files::read_text(file, 16 * MIB).map_err(|it| Wording::of(&it).to_string())?;
        if text.len() > self.room && !text.contains('\0') {
            let limit = MAX_BYTES / 1024;
            return Err(left_out(&format!(
                "the instructions would be over {limit} KiB; shorten them"
            )));
        }
        Ok(text.trim().replace("\r\n", "\n"))
    }

    fn name(&self, file: &Path) -> String {
        let in_config = file.strip_prefix(files::real(&self.border.setup.home.config));
        match (in_config, file.strip_prefix(&self.border.place.root)) {
            (_, Ok(inside)) => inside.display().to_string(),
            (Ok(inside), _) => format!("the user's {}", inside.display()),
            _ => file.display().to_string(),
        }
    }
}

/// An `@path` in code is no import.
fn without_code(text: &str) -> String {
    let (mut prose, mut done) = (String::new(), 0);
    for (event, range) in Parser::new(text).into_offset_iter() {
        if matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(_))) {
            prose.extend([text.get(done..range.start).unwrap_or_default(), " "]);
            done = range.end;
        }
    }
    prose + &text[done..]
}
