//! Keys that other tools have too, perhaps with another meaning, and slips of the finger.
//!
//! One that takes power away is obeyed where its meaning is plain, and otherwise gets a warning at
//! each run. None makes a file unreadable.

use serde_json::Value;

use super::foreign_keys::{Meaning, meaning, unknown_restriction};
use super::{Agent, Hooks, MemoryScope, Rule, tool_list};
use crate::config::Effort;
use crate::support::text::{fold_key, is_slip};

/// The values of `permissionMode` that only say who is asked, which here is nobody.
const APPROVAL_MODES: [&str; 6] =
    ["default", "manual", "acceptedits", "auto", "dontask", "bypasspermissions"];

fn is_on(value: &Value) -> bool {
    *value == true
        || value.as_str().is_some_and(|word| matches!(&*fold_key(word), "true" | "yes" | "on"))
}

impl Agent {
    /// Acts on the keys in `other`, which stay there.
    pub(super) fn read_foreign(&mut self) {
        for (key, value) in self.other.clone() {
            let caution = match meaning(&key) {
                Some(Meaning::AllowedTools) => self.allow_only(&key, &value),
                Some(Meaning::DeniedTools) => self.withhold(&key, &value),
                Some(Meaning::Sandbox) => self.read_sandbox(&key, &value),
                Some(Meaning::Mode) => self.read_mode(&key, value.as_str().unwrap_or_default()),
                Some(Meaning::Disabled) => {
                    self.disabled |= is_on(&value);
                    None
                }
                Some(Meaning::Effort) => (!value.is_null() && value != "inherit")
                    .then(|| format!("`{key}` is ignored, since it is not {}", Effort::LEVELS)),
                Some(Meaning::Skills) => self.read_skills(&key, &value),
                Some(Meaning::Memory) => self.read_memory(&key, &value),
                Some(Meaning::Hooks) => {
                    let (hooks, problems) = Hooks::read(&value);
                    self.hooks = hooks;
                    (!problems.is_empty()).then(|| problems.join("\n"))
                }
                // Reasoning models refuse these, so only `params` sends them.
                Some(Meaning::Sampling) => Some(format!(
                    "`{key}` is ignored; to send it to a model that takes it, move it under `params`"
                )),
                Some(Meaning::Prompt) => self.read_prompt(&key, &value),
                None if key == "mode"
                    && value.as_str().is_some_and(|mode| fold_key(mode) == "readonly") =>
                {
                    self.make_read_only(&key);
                    None
                }
                None => unknown_restriction(&key),
            };
            self.cautions.extend(caution.map(|message| (key, message)));
        }
    }

    fn make_read_only(&mut self, key: &str) {
        self.read_only = true;
        self.foreign_limits.push(key.to_owned());
    }

    pub(super) fn read_mode(&mut self, key: &str, mode: &str) -> Option<String> {
        match &*fold_key(mode) {
            "plan" if key == "permissionMode" => self.read_only = true,
            "plan" | "readonly" => self.make_read_only(key),
            "yolo" | "autoedit" => {}
            known if APPROVAL_MODES.contains(&known) => {}
            slip if is_slip(slip, "plan") || is_slip(slip, "readonly") => {
                self.make_read_only(key);
                return Some(format!(
                    "`{key}: {mode}` is taken to mean read-only; write `permissionMode: plan`"
                ));
            }
            _ => {
                return Some(format!(
                    "`{key}: {mode}` is unknown and limits nothing; for read-only, write `permissionMode: plan`"
                ));
            }
        }
        None
    }

    fn read_sandbox(&mut self, key: &str, value: &Value) -> Option<String> {
        match value.as_str().map(fold_key).as_deref() {
            Some("readonly") => self.make_read_only(key),
            Some("dangerfullaccess" | "none" | "off" | "no") => {}
            None if value.is_null() || *value == false => {}
            _ => return Some(format!("`{key}` is not enforced; write `sandbox: true`")),
        }
        None
    }

    fn allow_only(&mut self, key: &str, value: &Value) -> Option<String> {
        let is_tool = |name: &String| !matches!(Rule::parse(name), Rule::Named(_));
        let list = tool_list::read(key, value).ok();
        // `tool: jira` may be a mere label.
        match list.filter(|list| list.allowed.iter().flatten().any(is_tool)) {
            Some(list) => {
                self.narrow_tools(list);
                self.foreign_limits.push(key.to_owned());
                is_slip(key, "tools")
                    .then(|| format!("`{key}` is read as the tool list; did you mean `tools`?"))
            }
            None => Some(format!("`{key}` is ignored; did you mean `tools`?")),
        }
    }

    fn withhold(&mut self, key: &str, value: &Value) -> Option<String> {
        let Ok(list) = tool_list::read(key, value) else {
            return Some(format!("`{key}` is ignored; list the tools under `disallowedTools`"));
        };
        self.disallowed.extend(list.allowed.into_iter().flatten());
        self.foreign_limits.push(key.to_owned());
        None
    }

    fn read_memory(&mut self, key: &str, value: &Value) -> Option<String> {
        self.memory = MemoryScope::read(value);
        let is_off = value.is_null() || *value == false || value == "none";
        (self.memory.is_none() && !is_off)
            .then(|| format!("`{key}` is ignored, since it is not `user`, `project` or `local`"))
    }

    fn read_skills(&mut self, key: &str, value: &Value) -> Option<String> {
        let entries = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        let names = entries.iter().filter_map(Value::as_str).flat_map(|it| it.split([',', '\n']));
        let names = names.map(|name| name.trim_matches([' ', '[', ']', '"', '\'']));
        self.skills.extend(names.filter(|name| !name.is_empty()).map(str::to_owned));
        (entries.iter().any(|entry| !entry.is_string() && !entry.is_null()))
            .then(|| format!("what is no name in `{key}` is ignored; write `skills: [NAME, NAME]`"))
    }

    fn read_prompt(&mut self, key: &str, value: &Value) -> Option<String> {
        match value.as_str().map(str::trim) {
            Some(text) if self.prompt.is_empty() && !text.contains("{file:") => {
                text.clone_into(&mut self.prompt);
                None
            }
            _ => Some(format!("`{key}` is ignored; write the whole prompt below the frontmatter")),
        }
    }
}
