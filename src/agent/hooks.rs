//! An agent's `hooks`, in Claude Code's format.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::config::Claim;
use crate::support::text::{is_slip, is_spelling};

/// Claude Code's. Most `hooks` blocks under other names are another tool's scripts.
const EVENTS: &str = "PreToolUse PostToolUse PostToolUseFailure PostToolBatch PermissionRequest \
PermissionDenied UserPromptSubmit UserPromptExpansion Stop StopFailure SubagentStart SubagentStop \
SessionStart SessionEnd PreCompact PostCompact Notification InstructionsLoaded ConfigChange \
CwdChanged FileChanged TaskCreated TaskCompleted TeammateIdle WorktreeCreate WorktreeRemove \
Elicitation ElicitationResult Setup";

/// By event. Serialises to Claude Code's form.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Hooks(IndexMap<String, Vec<Group>>);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Group {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    matcher: Option<String>,
    hooks: Vec<Hook>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Hook {
    #[serde(rename = "type", default = "command_kind")]
    kind: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) command: Option<String>,
    /// With these, `command` is a program, and no shell reads it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) args: Option<Vec<String>>,
    /// In seconds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) timeout: Option<f64>,
    /// A tool entry, such as `Bash(git push:*)`, that a call must match too.
    #[serde(rename = "if", default, skip_serializing_if = "Option::is_none")]
    pub(crate) condition: Option<String>,
    /// Only Claude Code reads these.
    #[serde(flatten)]
    rest: Map<String, Value>,
}

fn command_kind() -> String {
    "command".to_owned()
}

/// The events that are about one call of a tool.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Moment {
    Before,
    After,
}

impl Moment {
    pub(crate) fn event(self) -> &'static str {
        match self {
            Self::Before => "PreToolUse",
            Self::After => "PostToolUse",
        }
    }
}

impl Hooks {
    /// Also returns a warning for each event whose hooks cannot be read.
    pub(super) fn read(block: &Value) -> (Self, Vec<String>) {
        let (mut hooks, mut problems) = (Self::default(), Vec::new());
        let off = |event: &str, why: &str| format!("no guard in {event} runs, since {why}");
        let Value::Object(events) = block else {
            // A block that is not valid YAML arrives as text.
            let text = block.to_string();
            let is_set = |event: &&str| {
                [":", "\""].iter().any(|end| text.contains(&format!("{event}{end}")))
            };
            let events = EVENTS.split(' ').filter(is_set);
            let why = "`hooks` is not a valid YAML map of events; mend it";
            return (hooks, events.map(|event| off(event, why)).collect());
        };
        for (key, groups) in events {
            // Other tools have a `setup` or a `stop` that is a script.
            let is_meant =
                |event: &&str| event == key || (groups[0].is_object() && is_spelling(event, key));
            let Some(event) = EVENTS.split(' ').find(is_meant) else {
                let meant = EVENTS.split(' ').find(|it| groups[0].is_object() && is_slip(key, it));
                problems.extend(
                    meant.map(|it| off(key, &format!("that is no event; did you mean {it}?"))),
                );
                continue;
            };
            // Here the agent is the session.
            let event = if event == "SubagentStop" { "Stop" } else { event };
            match read_groups(groups) {
                Ok(groups) if groups.is_empty() => {}
                Ok(groups) => hooks.0.entry(event.to_owned()).or_default().extend(groups),
                Err(why) => problems.push(off(event, &why)),
            }
        }
        (hooks, problems)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn each(&self) -> impl Iterator<Item = (&str, &Group, &Hook)> {
        let groups =
            self.0.iter().flat_map(|(event, all)| all.iter().map(move |it| (&**event, it)));
        groups.flat_map(|(event, group)| group.hooks.iter().map(move |hook| (event, group, hook)))
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Hook> {
        self.each().map(|(.., hook)| hook)
    }

    /// The event of each, and whether it is a command around a call.
    pub(crate) fn kinds(&self) -> impl Iterator<Item = (&str, bool)> {
        let is_call = |event| [Moment::Before, Moment::After].map(Moment::event).contains(&event);
        self.each().map(move |(event, _, hook)| (event, is_call(event) && hook.is_command()))
    }

    /// The commands for a call of the tool that Claude Code names so.
    pub(crate) fn around<'a>(&'a self, moment: Moment, tool: &str) -> Vec<&'a Hook> {
        let is_due = |(event, group, hook): &(&str, &Group, &Hook)| {
            *event == moment.event() && hook.is_command() && group.matches(tool) == Ok(true)
        };
        self.each().filter(is_due).map(|(.., hook)| hook).collect()
    }

    /// A line for each, with all that it says.
    pub(crate) fn describe(&self) -> String {
        let line = |(event, group, hook): (&str, &Group, &Hook)| {
            let matcher = group.matcher.as_ref().map(|it| format!("({it})")).unwrap_or_default();
            let whole = serde_json::to_value(hook).unwrap_or_default();
            let is_plain = whole.as_object().is_some_and(|keys| keys.len() == 2);
            let what = hook.command.clone().filter(|_| is_plain && hook.is_command());
            format!("{event}{matcher}: {}", what.unwrap_or_else(|| whole.to_string()))
        };
        self.each().map(line).collect::<Vec<_>>().join("\n")
    }

    pub(crate) fn claim(&self) -> Option<Claim> {
        (!self.is_empty()).then(|| Claim::separate("hooks", self.describe()).since(5))
    }
}

fn read_groups(groups: &Value) -> Result<Vec<Group>, String> {
    let shape = "write `- {matcher: TOOL, hooks: [{type: command, command: COMMAND}]}`";
    let groups: Option<Vec<Group>> = serde_path_to_error::deserialize(groups)
        .map_err(|error| format!("it cannot be read ({error}); {shape}"))?;
    for group in groups.iter().flatten() {
        group.matches("").map_err(|_| "its `matcher` is no regular expression; mend it")?;
        if group.hooks.iter().any(|hook| hook.is_command() && hook.command.is_none()) {
            return Err(format!("a hook has no `command`; {shape}"));
        }
    }
    Ok(groups.unwrap_or_default())
}

impl Group {
    /// A list of names, or else a regular expression.
    fn matches(&self, tool: &str) -> Result<bool, regex::Error> {
        let is_list = |text: &str| text.chars().all(|c| c.is_alphanumeric() || "_-|, ".contains(c));
        match self.matcher.as_deref().unwrap_or_default().trim() {
            "" | "*" => Ok(true),
            names if is_list(names) => Ok(names.split(['|', ',']).any(|name| name.trim() == tool)),
            pattern => Ok(regex::Regex::new(pattern)?.is_match(tool)),
        }
    }
}

impl Hook {
    /// The variable that holds the project's root.
    pub(crate) const PROJECT: &str = "CLAUDE_PROJECT_DIR";

    fn is_command(&self) -> bool {
        self.kind == command_kind()
    }

    /// Its command's words, with the project's root put in.
    pub(crate) fn words(&self, root: &str) -> Vec<String> {
        let command = self.command.clone().unwrap_or_default();
        let words = match &self.args {
            Some(args) => [&[command], &args[..]].concat(),
            None => shlex::split(&command).unwrap_or_default(),
        };
        let [braced, bare] = [format!("${{{}}}", Self::PROJECT), format!("${}", Self::PROJECT)];
        words.iter().map(|word| word.replace(&braced, root).replace(&bare, root)).collect()
    }
}
