//! The values of an agent's `memory`.

use serde::Deserialize;
use serde_json::Value;

use crate::config::Claim;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum MemoryScope {
    User,
    Project,
    /// The project's, but not under version control.
    Local,
}

impl MemoryScope {
    pub(super) fn read(value: &Value) -> Option<Self> {
        Self::deserialize(Value::from(value.as_str()?.trim().to_lowercase())).ok()
    }

    /// What is written there reaches the agent of that name in every other project.
    pub(crate) fn claim(self) -> Option<Claim> {
        (self == Self::User).then(|| Claim::separate("memory", "user".to_owned()).since(5))
    }
}
