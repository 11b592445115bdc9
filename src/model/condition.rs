//! The conditions of `if`, `until` and `fail_if`. One that cannot be read is neither true nor false.

use std::cmp::Ordering;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::template::StepRef;

/// Its operands are text until they have been looked up.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Condition<O = Operand> {
    All(Vec<Self>),
    Any(Vec<Self>),
    Test(Test<O>),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Test<O = Operand> {
    pub(crate) written: String,
    pub(crate) operand: O,
    pub(crate) operator: Operator,
    /// Without their quotes. Only `in` has more than one.
    pub(crate) values: Vec<String>,
    /// Some value had quotes, and so is text whatever it looks like.
    pub(crate) is_quoted: bool,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Operand {
    Answer(StepRef),
    Status(StepRef),
    /// A field of the answer that `fail_if` judges. An empty one is all of it.
    Own {
        field: String,
        is_optional: bool,
    },
    /// The value of an input.
    Input(String),
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Operator {
    Equal,
    NotEqual,
    Less,
    AtMost,
    Greater,
    AtLeast,
    In,
}

impl Operator {
    pub(crate) fn is_ordering(self) -> bool {
        !matches!(self, Self::Equal | Self::NotEqual | Self::In)
    }
}

impl<O> Condition<O> {
    pub(crate) fn tests(&self) -> Vec<&Test<O>> {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::tests).collect(),
            Self::Test(test) => vec![test],
        }
    }

    /// The same with each operand looked up.
    pub(crate) fn resolve<E>(
        &self,
        look_up: &mut impl FnMut(&Test<O>) -> Result<Operand, E>,
    ) -> Result<Condition, E> {
        let mut each = |parts: &[Self]| -> Result<Vec<_>, E> {
            parts.iter().map(|part| part.resolve(look_up)).collect()
        };
        Ok(match self {
            Self::All(parts) => Condition::All(each(parts)?),
            Self::Any(parts) => Condition::Any(each(parts)?),
            Self::Test(test) => Condition::Test(Test {
                operand: look_up(test)?,
                written: test.written.clone(),
                operator: test.operator,
                values: test.values.clone(),
                is_quoted: test.is_quoted,
            }),
        })
    }

    /// Goes through the tests in order, and only as far as it must, so one can guard the next.
    pub(crate) fn holds<E>(
        &self,
        passes: &mut impl FnMut(&Test<O>) -> Result<bool, E>,
    ) -> Result<bool, E> {
        let (parts, decisive) = match self {
            Self::All(parts) => (parts, false),
            Self::Any(parts) => (parts, true),
            Self::Test(test) => return passes(test),
        };
        for part in parts {
            if part.holds(passes)? == decisive {
                return Ok(decisive);
            }
        }
        Ok(!decisive)
    }
}

impl Condition {
    /// One that holds if any of them does. `None` if there are none.
    pub(crate) fn any_of(mut parts: Vec<Self>) -> Option<Self> {
        if parts.len() > 1 { Some(Self::Any(parts)) } else { parts.pop() }
    }

    pub(crate) fn references(&self) -> impl Iterator<Item = &StepRef> {
        self.tests().into_iter().filter_map(|test| match &test.operand {
            Operand::Answer(step) | Operand::Status(step) => Some(step),
            Operand::Own { .. } | Operand::Input(_) => None,
        })
    }
}

impl<O> Test<O> {
    /// `None` if `actual` is of a kind that cannot be compared with what is written.
    pub(crate) fn passes(&self, actual: &Value) -> Option<bool> {
        // Commands and inputs give only text, in which an error message must not pass for "not 0".
        let all_are =
            |kind: fn(&str) -> bool| !self.is_quoted && self.values.iter().all(|it| kind(it));
        let actual = match actual.as_str() {
            Some(text) if all_are(|it| parse_number(it).is_some()) => &parse_number(text)?.into(),
            Some(text) if all_are(|it| it.parse::<bool>().is_ok()) => {
                &text.trim().to_lowercase().parse::<bool>().ok()?.into()
            }
            Some(text) if all_are(|it| serde_json::from_str::<Vec<Value>>(it).is_ok()) => {
                &serde_json::from_str::<Vec<Value>>(text).ok()?.into()
            }
            _ => actual,
        };
        let order = || number(actual)?.partial_cmp(&parse_number(self.values.first()?)?);
        let is_any = || {
            let equal = self.values.iter().map(|written| equals(actual, written));
            equal.collect::<Option<Vec<_>>>().map(|equal| equal.contains(&true))
        };
        match self.operator {
            Operator::Equal | Operator::In => is_any(),
            Operator::NotEqual => is_any().map(|is_equal| !is_equal),
            Operator::Less => order().map(Ordering::is_lt),
            Operator::AtMost => order().map(Ordering::is_le),
            Operator::Greater => order().map(Ordering::is_gt),
            Operator::AtLeast => order().map(Ordering::is_ge),
        }
    }
}

/// Whether `actual` is what a condition spells as `written`. `None` if they are of different kinds.
pub(crate) fn equals(actual: &Value, written: &str) -> Option<bool> {
    match actual {
        Value::String(text) => Some(text == written),
        _ if actual.is_null() || written == "null" => Some(actual.is_null() && written == "null"),
        Value::Number(_) => Some(number(actual)?.partial_cmp(&parse_number(written)?)?.is_eq()),
        _ => {
            let wanted: Value = serde_json::from_str(written).ok()?;
            let is_alike = std::mem::discriminant(actual) == std::mem::discriminant(&wanted);
            is_alike.then(|| *actual == wanted)
        }
    }
}

fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| parse_number(value.as_str()?))
}

pub(crate) fn parse_number(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite())
}

impl<O> fmt::Display for Condition<O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (parts, word) = match self {
            Self::All(parts) => (parts, " and "),
            Self::Any(parts) => (parts, " or "),
            Self::Test(test) => return f.write_str(&test.written),
        };
        let spell = |part: &Self| match part {
            Self::Test(_) => part.to_string(),
            _ => format!("({part})"),
        };
        f.write_str(&parts.iter().map(spell).collect::<Vec<_>>().join(word))
    }
}
