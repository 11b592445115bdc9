//! `OpenCode`'s `permission`. Nobody is there to answer, so `ask` counts as `deny`.

use serde_json::Value;

use super::{Grant, Services, Tool};

#[derive(Clone, Debug, Default)]
pub(crate) struct Permission(Vec<Entry>);

#[derive(Clone, Debug)]
struct Entry {
    tool: String,
    pattern: String,
    allows: bool,
}

impl Permission {
    /// Takes an effect, a map of tools to effects or to maps of patterns, or a list of rules.
    pub(super) fn read(&mut self, permission: &Value) {
        match permission {
            Value::String(_) => self.add("*", "*", permission),
            Value::Object(tools) => {
                for (tool, effect) in tools {
                    match effect.as_object() {
                        Some(patterns) => patterns
                            .iter()
                            .for_each(|(pattern, effect)| self.add(tool, pattern, effect)),
                        None => self.add(tool, "*", effect),
                    }
                }
            }
            Value::Array(rules) => {
                for rule in rules.iter().filter(|rule| rule.get("effect").is_some()) {
                    let [tool, pattern] =
                        ["action", "resource"].map(|key| rule[key].as_str().unwrap_or("*"));
                    self.add(tool, pattern, &rule["effect"]);
                }
            }
            _ => {}
        }
    }

    fn add(&mut self, tool: &str, pattern: &str, effect: &Value) {
        let allows = effect == "allow" || effect == true;
        let entry =
            |tool: &str| Entry { tool: tool.to_owned(), pattern: pattern.to_owned(), allows };
        self.0.push(entry(tool));
        // There, `edit` is the permission to change files in any way.
        self.0.extend((tool == "edit").then(|| entry("write")));
    }

    pub(super) fn withholds_anything(&self) -> bool {
        self.0.iter().any(|entry| !entry.allows)
    }

    pub(super) fn narrow(&self, grant: &mut Grant, services: &Services) {
        let is_denied_by_default = self.0.iter().any(|entry| entry.tool == "*" && !entry.allows);
        if is_denied_by_default && self.0.iter().all(|entry| !entry.allows) {
            return grant.deny(&["*".to_owned()], services);
        }
        let mut denials = Vec::new();
        for tool in Tool::ALL {
            let own = self.0.iter().filter(|entry| Tool::named(&entry.tool) == Some(tool));
            let (whole, mut patterns): (Vec<_>, Vec<_>) =
                own.partition(|entry| entry.pattern == "*");
            let is_denied = if whole.is_empty() {
                is_denied_by_default
            } else {
                whole.iter().any(|entry| !entry.allows)
            };
            if is_denied {
                // The last match wins, so a refusal before the first allowed pattern adds nothing.
                patterns.drain(..patterns.iter().take_while(|entry| !entry.allows).count());
                let allowed = patterns.iter().filter(|entry| entry.allows);
                grant.limit(tool, allowed.map(|entry| entry.pattern.clone()));
            }
            let refused = patterns.iter().filter(|entry| !entry.allows);
            denials.extend(refused.map(|entry| format!("{tool}({})", entry.pattern)));
        }
        let others =
            self.0.iter().filter(|entry| entry.tool != "*" && Tool::named(&entry.tool).is_none());
        denials.extend(
            others
                .filter(|entry| !entry.allows && entry.pattern == "*")
                .map(|entry| entry.tool.clone()),
        );
        grant.deny(&denials, services);
    }
}
