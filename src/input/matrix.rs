//! `--matrix KEY=A,B`.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::config::Effort;
use crate::model::{MAX_ID_BYTES, is_valid_id};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Dimension {
    Agent,
    Backend,
    Effort,
    Model,
    Profile,
}

impl std::fmt::Display for Dimension {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Axis {
    pub(crate) key: Dimension,
    pub(crate) values: Vec<String>,
}

impl FromStr for Axis {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (key, list) =
            text.split_once('=').ok_or("write it as KEY=A,B, such as model=haiku,sonnet")?;
        let key = serde_json::from_value(key.trim().to_lowercase().into())
            .map_err(|_| format!("`{key}` is none of model, backend, profile, agent and effort"))?;
        let values: Vec<_> = list.split(',').map(str::trim).map(str::to_owned).collect();
        // Most often it is a variable of the shell's that is not set.
        if values.iter().any(String::is_empty) {
            return Err("one of the values is blank".to_owned());
        }
        if !values.iter().all(|value| is_valid_id(value)) {
            return Err(format!(
                "a value must be one line without braces, of at most {MAX_ID_BYTES} bytes"
            ));
        }
        if key == Dimension::Effort {
            values.iter().try_for_each(|level| level.parse::<Effort>().map(drop))?;
        }
        Ok(Self { key, values })
    }
}
