//! How hard a model thinks.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub(crate) enum Effort {
    #[serde(alias = "zero")]
    None,
    Minimal,
    Low,
    Medium,
    High,
    XHigh,
    Max,
}

impl Effort {
    pub(crate) const LEVELS: &str = "none, minimal, low, medium, high, xhigh or max";
    /// The model parameter that says the same.
    pub(crate) const PARAMETER: &str = "reasoning_effort";

    /// For the models that take a number of tokens to think in.
    pub(crate) fn budget(self) -> u64 {
        match self {
            Self::None => 0,
            Self::Minimal | Self::Low => 1024,
            Self::Medium => 8000,
            Self::High | Self::XHigh | Self::Max => 24_000,
        }
    }
}

impl FromStr for Effort {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        serde_json::from_value(text.trim().to_lowercase().into())
            .map_err(|_| format!("`{text}` is not {}", Self::LEVELS))
    }
}

impl fmt::Display for Effort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
