//! Typed access to a map that a user wrote, whatever the spelling of its keys.

use std::fmt;
use std::str::FromStr;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::fault::{Fault, raise};
use super::text::{fold_key, suggest};
use super::yaml::Scalar;

#[derive(Debug)]
pub(crate) struct FieldError {
    pub(crate) key: String,
    /// The part of its value that is wrong.
    pub(crate) word: Option<String>,
    problem: String,
    hint: Option<String>,
}

impl FieldError {
    pub(crate) fn new(key: &str, problem: impl Into<String>) -> Self {
        Self { key: key.to_owned(), word: None, problem: problem.into(), hint: None }
    }

    pub(crate) fn about(self, word: &str) -> Self {
        Self { word: Some(word.to_owned()), ..self }
    }

    pub(crate) fn advise(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}

impl fmt::Display for FieldError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` {}", self.key, self.problem)
    }
}

impl Fault for FieldError {
    fn hint(&self) -> Option<String> {
        self.hint.clone()
    }
}

impl From<FieldError> for anyhow::Error {
    fn from(error: FieldError) -> Self {
        raise(error)
    }
}

pub(crate) type FieldResult<T> = Result<T, FieldError>;

/// Each getter removes its key, so that what is left at the end is unknown.
pub(crate) struct Fields {
    entries: Vec<Field>,
    asked: Vec<&'static str>,
}

struct Field {
    folded: String,
    key: String,
    value: Value,
}

impl Fields {
    pub(crate) fn new(entries: impl IntoIterator<Item = (String, Value)>) -> Self {
        let field = |(key, value): (String, Value)| Field { folded: fold_key(&key), key, value };
        Self { entries: entries.into_iter().map(field).collect(), asked: Vec::with_capacity(32) }
    }

    /// Whether it has the key, and no getter has taken it.
    pub(crate) fn has(&self, key: &str) -> bool {
        let folded = fold_key(key);
        self.entries.iter().any(|field| field.folded == folded)
    }

    /// The value as written, null included.
    pub(crate) fn raw(&mut self, key: &'static str) -> FieldResult<Option<Value>> {
        self.asked.push(key);
        let folded =
            || key.bytes().filter(|byte| *byte != b'_').map(|byte| byte.to_ascii_lowercase());
        let is_key = |field: &Field| field.folded.bytes().eq(folded());
        let Some(at) = self.entries.iter().position(is_key) else { return Ok(None) };
        let field = self.entries.remove(at);
        if self.entries.iter().any(is_key) {
            return Err(FieldError::new(key, "is given twice").advise("keep one"));
        }
        Ok(Some(field.value))
    }

    pub(crate) fn typed<T: DeserializeOwned>(
        &mut self,
        key: &'static str,
    ) -> FieldResult<Option<T>> {
        match self.raw(key)? {
            None | Some(Value::Null) => Ok(None),
            Some(value) => serde_path_to_error::deserialize(value)
                .map(Some)
                .map_err(|error| FieldError::new(key, format!("is wrong: {error}"))),
        }
    }

    /// Text, where a blank value counts as missing.
    pub(crate) fn text(&mut self, key: &'static str) -> FieldResult<Option<String>> {
        Ok(self.typed::<Scalar>(key)?.map(|text| text.0).filter(|text| !text.trim().is_empty()))
    }

    /// A name or id: text without the space around it.
    pub(crate) fn word(&mut self, key: &'static str) -> FieldResult<Option<String>> {
        Ok(self.text(key)?.map(|text| text.trim().to_owned()))
    }

    pub(crate) fn parsed<T: FromStr>(
        &mut self,
        key: &'static str,
        wanted: &str,
    ) -> FieldResult<Option<T>> {
        let Some(text) = self.word(key)? else { return Ok(None) };
        let wrong = |_| FieldError::new(key, format!("must be {wanted}, not `{text}`"));
        text.parse().or_else(|_| whole(&text).parse()).map(Some).map_err(wrong)
    }

    /// Text that `check` turns into a value, or rejects with its own message.
    pub(crate) fn checked<T>(
        &mut self,
        key: &'static str,
        check: fn(&str) -> Result<T, String>,
    ) -> FieldResult<Option<T>> {
        let checked =
            self.word(key)?.map(|text| check(&text).or_else(|_| check(whole(&text)))).transpose();
        checked.map_err(|problem| FieldError::new(key, format!("is wrong: {problem}")))
    }

    pub(crate) fn flag(&mut self, key: &'static str) -> FieldResult<Option<bool>> {
        let Some(text) = self.word(key)? else { return Ok(None) };
        match text.to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Ok(Some(true)),
            "false" | "no" | "off" | "0" => Ok(Some(false)),
            _ => Err(FieldError::new(key, format!("must be true or false, not `{text}`"))),
        }
    }

    pub(crate) fn rest(self) -> Map<String, Value> {
        self.entries.into_iter().map(|field| (field.key, field.value)).collect()
    }

    /// Fails on a key that no getter asked for.
    pub(crate) fn deny_rest(self) -> FieldResult<()> {
        let Some(field) = self.entries.first() else { return Ok(()) };
        let suggestion = suggest(&field.key, self.asked.iter().copied());
        let hint = match suggestion.trim_end() {
            "" => format!("The keys are: {}.", self.asked.join(", ")),
            nearest => nearest.to_owned(),
        };
        Err(FieldError::new(&field.key, "is not a known key").advise(hint))
    }
}

/// Programs that export tables write a count as `2.0`.
pub(crate) fn whole(number: &str) -> &str {
    number.strip_suffix(".0").unwrap_or(number)
}
