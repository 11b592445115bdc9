//! `best_of` and `pick`, as flags and as keys.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::MAX_CANDIDATES;
use crate::support::fields::{FieldError, FieldResult, Fields, whole};
use crate::support::yaml::Scalar;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct WrittenContest {
    pub(crate) best_of: Option<BestOf>,
    /// A rule's name, or an agent's.
    pub(crate) pick: Option<String>,
}

/// For each candidate, its `BACKEND[:MODEL]` if that is not the task's own.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct BestOf(pub(crate) Vec<Option<String>>);

impl FromStr for BestOf {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (text, range) = (text.trim(), format!("from 1 to {MAX_CANDIDATES} candidates"));
        let routes: Vec<_> = if text.parse::<f64>().is_ok() {
            let count = whole(text).parse::<usize>().unwrap_or(0);
            vec![None; count.min(MAX_CANDIDATES + 1)]
        } else {
            let routes = text.split(',').map(str::trim).filter(|route| !route.is_empty());
            routes.map(|route| Some(route.to_owned())).collect()
        };
        if (1..=MAX_CANDIDATES).contains(&routes.len()) {
            return Ok(Self(routes));
        }
        Err(format!("give {range}, as a number or as a list such as claude,codex:gpt-5"))
    }
}

pub(super) fn read(fields: &mut Fields) -> FieldResult<WrittenContest> {
    let parse = |value: Value| {
        let list = if value.is_array() { value } else { vec![value].into() };
        let words: Vec<Scalar> = serde_json::from_value(list).map_err(|_| {
            FieldError::new("best_of", "must be a number or a list of backends")
                .advise("write a model as in `codex:gpt-5`, with no space after the colon")
        })?;
        let text = words.into_iter().map(|word| word.0).collect::<Vec<_>>().join(",");
        text.parse().map_err(|problem| FieldError::new("best_of", format!("is wrong: {problem}")))
    };
    let best_of = fields.typed("best_of")?.map(parse).transpose()?;
    let pick = fields.word("pick")?;
    if pick.is_some() && best_of.is_none() {
        return Err(
            FieldError::new("pick", "has no candidates to choose from").advise("add `best_of`")
        );
    }
    Ok(WrittenContest { best_of, pick })
}
