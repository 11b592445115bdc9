//! Keeps keys out of records and messages.

use std::borrow::Cow;

use memchr::memmem;
use serde_json::Value;

use super::text::replace_bytes;

/// How every mask begins. The rest names the value's origin, so that a resume can put it back.
pub(crate) const MASK_START: &str = "[redacted:";

/// Stands in a record for text that merely looks like a mask. Without it, an answer could name a
/// key and have a resume fill it in.
const ESCAPED_START: &str = "[redacted:]";

/// Shorter values are placeholders such as `dummy`, and would match ordinary text.
const SHORTEST_SECRET: usize = 8;

#[derive(Clone, Default)]
pub(crate) struct Secrets {
    /// Mask and value, longest value first.
    known: Vec<(String, String)>,
}

/// Whether a variable, header or setting of this name is likely to hold a credential.
pub(crate) fn is_secret_name(name: &str) -> bool {
    const ENDINGS: [&str; 8] =
        ["key", "token", "secret", "password", "authorization", "credentials", "cookie", "pat"];
    name.to_ascii_lowercase()
        .split(['_', '-', '.'])
        .any(|word| ENDINGS.iter().any(|ending| word.ends_with(ending)) && word != "compat")
}

/// The password in a URL's `user:password@`.
pub(crate) fn url_password(url: &str) -> Option<&str> {
    let authority = url.split_once("://")?.1.split('/').next()?;
    Some(authority.rsplit_once('@')?.0.split_once(':')?.1)
}

impl Secrets {
    pub(crate) fn from_environment() -> Self {
        let mut secrets = Self::default();
        for (name, value) in std::env::vars_os() {
            if let (Some(name), Some(value)) = (name.to_str(), value.to_str())
                && is_secret_name(name)
                && !value.starts_with('/')
            {
                secrets.add(name, value);
            }
        }
        secrets
    }

    pub(crate) fn add(&mut self, origin: &str, value: &str) {
        let value = value.trim();
        if value.len() >= SHORTEST_SECRET && self.known.iter().all(|(_, known)| known != value) {
            let at = self.known.partition_point(|(_, known)| known.len() > value.len());
            self.known.insert(at, (format!("{MASK_START}{origin}]"), value.to_owned()));
        }
    }

    pub(crate) fn mask(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.mask_bytes(text.as_bytes())).into_owned()
    }

    pub(crate) fn mask_bytes<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        self.known
            .iter()
            .fold(bytes.into(), |bytes, (mask, value)| replace_bytes(bytes, value, mask))
    }

    /// The masks that [`Self::mask_bytes`] would put in.
    pub(crate) fn masks_for(&self, bytes: &[u8]) -> Vec<String> {
        self.known
            .iter()
            .filter(|(_, value)| memmem::find(bytes, value.as_bytes()).is_some())
            .map(|(mask, _)| mask.clone())
            .collect()
    }

    /// Whether the text holds the mask of a known value.
    pub(crate) fn has_mask(&self, text: &str) -> bool {
        self.known.iter().any(|(mask, _)| text.contains(mask))
    }

    /// Masks in a way that [`Self::unseal`] undoes exactly.
    pub(crate) fn seal(&self, bytes: &[u8]) -> Vec<u8> {
        self.mask_bytes(&replace_bytes(bytes.into(), MASK_START, ESCAPED_START)).into_owned()
    }

    /// The masks of values that are no longer known stay.
    pub(crate) fn unseal<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let restore = |bytes, (mask, value): &(String, String)| replace_bytes(bytes, mask, value);
        replace_bytes(self.known.iter().fold(bytes.into(), restore), ESCAPED_START, MASK_START)
    }

    /// The origin of the first value in sealed text that cannot be put back.
    pub(crate) fn first_lost(&self, sealed: &str) -> Option<String> {
        let origins = sealed.split(MASK_START).skip(1).filter_map(|rest| rest.split_once(']'));
        origins
            .map(|(origin, _)| origin.to_owned())
            .find(|origin| !origin.is_empty() && !self.has_mask(&format!("{MASK_START}{origin}]")))
    }

    /// The JSON text with its strings sealed, or `None` if that changes nothing.
    pub(crate) fn seal_json(&self, json: &[u8]) -> Option<Vec<u8>> {
        let seal = |text: &str| String::from_utf8_lossy(&self.seal(text.as_bytes())).into_owned();
        (self.are_in(json) || memmem::find(json, MASK_START.as_bytes()).is_some())
            .then(|| rewrite_json(json, &seal).unwrap_or_else(|| self.seal(json)))
    }

    fn are_in(&self, json: &[u8]) -> bool {
        let holds = |value: &str| {
            let quoted = Value::from(value).to_string();
            memmem::find(json, &quoted.as_bytes()[1..quoted.len() - 1]).is_some()
        };
        self.known.iter().any(|(_, value)| holds(value))
    }

    /// For text that is about to be shortened, after which half a key would no longer be found.
    pub(crate) fn mask_value(&self, value: &Value) -> Value {
        let mut masked = value.clone();
        rewrite_strings(&mut masked, &|text| self.mask(text));
        masked
    }

    pub(crate) fn unseal_json<'a>(&self, json: &'a [u8]) -> Cow<'a, [u8]> {
        if memmem::find(json, MASK_START.as_bytes()).is_none() {
            return json.into();
        }
        let unseal =
            |text: &str| String::from_utf8_lossy(&self.unseal(text.as_bytes())).into_owned();
        rewrite_json(json, &unseal).map_or(json.into(), Cow::Owned)
    }
}

fn rewrite_json(json: &[u8], rewrite: &dyn Fn(&str) -> String) -> Option<Vec<u8>> {
    let mut value = serde_json::from_slice(json).ok()?;
    rewrite_strings(&mut value, rewrite);
    serde_json::to_vec(&value).ok()
}

/// Touches string values only, so that a secret which looks like a number or a key breaks nothing.
fn rewrite_strings(value: &mut Value, rewrite: &dyn Fn(&str) -> String) {
    match value {
        Value::String(text) => *text = rewrite(text),
        Value::Array(items) => items.iter_mut().for_each(|item| rewrite_strings(item, rewrite)),
        Value::Object(map) => map.values_mut().for_each(|item| rewrite_strings(item, rewrite)),
        _ => {}
    }
}
