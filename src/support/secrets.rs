//! What counts as a key, and how one is masked.

use std::borrow::Cow;
use std::path::Path;
use std::sync::LazyLock;

use memchr::memmem;
use serde_json::Value;

use super::text::{replace_bytes, tail};

/// How every mask begins. The rest names the value's origin, so that a resume can put it back.
pub(crate) const MASK_START: &str = "[redacted:";
/// Every line of a journal is searched with it.
static MASKS: LazyLock<memmem::Finder<'static>> = LazyLock::new(|| memmem::Finder::new(MASK_START));

/// Stands in a record for text that merely looks like a mask. Without it, an answer could name a
/// key and have a resume fill it in.
const ESCAPED_START: &str = "[redacted:]";

/// Shorter values are placeholders such as `dummy`, and would match ordinary text.
const SHORTEST_SECRET: usize = 8;
/// So would a password such as `postgres`.
const LONGEST_WORD: usize = 12;
/// Anything shorter that stands alone before a URL's `@` is a user's name.
const SHORTEST_TOKEN: usize = 20;
/// A longer word is data, which a cut should not take away whole.
const LONGEST_CUT_WORD: usize = 1024;

/// A secret whose variable starts like this is the key of a model's provider or of an agent CLI.
const MODEL_VENDORS: [&str; 17] = [
    "ANTHROPIC_",
    "AWS_BEARER_TOKEN_BEDROCK",
    "AZURE_OPENAI_",
    "CLAUDE_",
    "CODEX_",
    "COPILOT_",
    "DEEPSEEK_",
    "GEMINI_",
    "GOOGLE_API_KEY",
    "GOOGLE_GENERATIVE_AI_",
    "GROQ_",
    "MISTRAL_",
    "OLLAMA_",
    "OPENAI_",
    "OPENCODE_",
    "OPENROUTER_",
    "XAI_",
];

#[derive(Clone, Default)]
pub(crate) struct Secrets {
    /// The longest value first.
    known: Vec<Secret>,
}

#[derive(Clone)]
struct Secret {
    mask: String,
    value: String,
    /// A mere word is not masked. Older records hold masks of such, so it is still put back.
    is_masked: bool,
}

/// Whether a variable, header or setting of this name is likely to hold a credential.
pub(crate) fn is_secret_name(name: &str) -> bool {
    const ENDINGS: [&str; 8] =
        ["key", "token", "secret", "password", "authorization", "credentials", "cookie", "pat"];
    name.to_ascii_lowercase()
        .split(['_', '-', '.'])
        .any(|word| ENDINGS.iter().any(|ending| word.ends_with(ending)) && word != "compat")
}

/// The password in a URL's `user:password@`, or the token in its `token@`.
pub(crate) fn url_password(url: &str) -> Option<&str> {
    let rest = url.split_once("://")?.1;
    let authority = rest.split('/').next()?;
    let login = match authority.rsplit_once('@') {
        Some((login, _)) => login,
        // A password may hold a slash, but `host:8080/path@v1` has none.
        None if authority.split_once(':')?.1.parse::<u16>().is_ok() => return None,
        None => rest.split_once('@')?.0,
    };
    match login.split_once(':').unwrap_or((login, "")) {
        (token, "" | "x-oauth-basic") => Some(token).filter(|_| token.len() >= SHORTEST_TOKEN),
        (_, password) => Some(password),
    }
}

/// The secret headers in a variable such as `ANTHROPIC_CUSTOM_HEADERS`, by name.
fn secret_headers<'a>(variable: &str, value: &'a str) -> Vec<(&'a str, &'a str)> {
    if !variable.to_ascii_lowercase().ends_with("headers") {
        return Vec::new();
    }
    let headers = value.split(['\n', ',']).filter_map(|header| header.split_once([':', '=']));
    let headers = headers.map(|(name, value)| (name.trim(), without_scheme(value)));
    headers.filter(|(name, _)| is_secret_name(name)).collect()
}

/// The key in `Bearer KEY`.
fn without_scheme(value: &str) -> &str {
    value.rsplit(' ').next().unwrap_or(value)
}

/// A key in base64 may start with a slash too, but then names no folder.
fn is_path(value: &str) -> bool {
    let Some(rest) = value.strip_prefix('/') else { return false };
    rest.contains('.')
        || rest.split('/').next().is_some_and(|top| Path::new("/").join(top).exists())
}

/// Text is often cut before it is masked, and half a key would not be found. So a cut takes the
/// whole word: these are the start and the end of a text without the word at the cut.
pub(crate) fn before_cut(start: &str) -> &str {
    without_word(start, start.trim_end_matches(may_be_in_key))
}

pub(crate) fn after_cut(end: &str) -> &str {
    without_word(end, end.trim_start_matches(may_be_in_key))
}

fn without_word<'a>(whole: &'a str, rest: &'a str) -> &'a str {
    if whole.len() - rest.len() > LONGEST_CUT_WORD { whole } else { rest }
}

fn may_be_in_key(c: char) -> bool {
    c.is_ascii_graphic() && !matches!(c, '"' | '\'' | ',')
}

/// [`super::text::shorten`] for text that is yet to be masked.
pub(crate) fn shorten_unmasked(text: &str, chars: usize) -> String {
    match text.char_indices().nth(chars) {
        Some((end, _)) => format!("{}...", before_cut(&text[..end])),
        None => text.to_owned(),
    }
}

/// [`tail`] for text that is yet to be masked.
pub(crate) fn tail_unmasked(text: &str, bytes: usize) -> &str {
    if text.len() > bytes { after_cut(tail(text, bytes)) } else { text }
}

fn variables() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
}

/// The variables that hold a key to some model, which no tool needs.
pub(crate) fn model_keys() -> impl Iterator<Item = (String, String)> {
    variables().filter(|(name, value)| {
        MODEL_VENDORS.iter().any(|vendor| name.starts_with(vendor))
            && (is_secret_name(name)
                || url_password(value).is_some()
                || !secret_headers(name, value).is_empty())
    })
}

/// The name in a mask, which for a part of a value is followed by a colon and which part.
pub(crate) fn origin_of(mask: &str) -> &str {
    mask.trim_start_matches(MASK_START).split([':', ']']).next().unwrap_or_default()
}

impl Secrets {
    pub(crate) const NONE: Self = Self { known: Vec::new() };

    pub(crate) fn from_environment() -> Self {
        let mut secrets = Self::default();
        variables().for_each(|(name, value)| secrets.find_in(&name, &value));
        secrets
    }

    /// Adds what is secret in a variable, header or setting: all of it, or a part.
    pub(crate) fn find_in(&mut self, name: &str, value: &str) {
        if is_secret_name(name) && !is_path(value) {
            self.add(name, value);
        }
        self.add(&format!("{name}:password"), url_password(value).unwrap_or_default());
        for (header, key) in secret_headers(name, value) {
            self.add(&format!("{name}:{header}"), key);
        }
    }

    /// The same for a value that may have its scheme before it, as in `Bearer KEY`.
    pub(crate) fn find_in_header(&mut self, name: &str, value: &str) {
        let last_word = without_scheme(value);
        if is_secret_name(name) {
            self.add(name, last_word);
        }
        self.find_in(name, last_word);
    }

    pub(crate) fn add(&mut self, origin: &str, value: &str) {
        let value = value.trim();
        self.add_spelling(origin, value);
        // The arguments of a call are often JSON inside a string.
        let quoted = Value::from(value).to_string();
        let escaped = &quoted[1..quoted.len() - 1];
        if escaped != value && value.len() >= SHORTEST_SECRET {
            self.add_spelling(&format!("{origin}:json"), escaped);
        }
    }

    fn add_spelling(&mut self, origin: &str, value: &str) {
        let mask = format!("{MASK_START}{origin}]");
        let is_known = |known: &Secret| known.mask == mask && known.value == value;
        if value.len() < SHORTEST_SECRET || self.known.iter().any(is_known) {
            return;
        }
        let is_word =
            value.len() <= LONGEST_WORD && value.bytes().all(|byte| byte.is_ascii_lowercase());
        let at = self.known.partition_point(|known| known.value.len() >= value.len());
        self.known.insert(at, Secret { mask, value: value.to_owned(), is_masked: !is_word });
        // A patch or a quotation puts something before each line of a private key.
        let lines =
            value.lines().zip(1..).filter(|(line, _)| *line != value && !line.contains(' '));
        lines.for_each(|(line, number)| self.add(&format!("{origin}:{number}"), line));
    }

    /// Those of both.
    pub(crate) fn with(&self, other: &Self) -> Self {
        let mut both = self.clone();
        for Secret { mask, value, .. } in &other.known {
            both.add_spelling(&mask[MASK_START.len()..mask.len() - 1], value);
        }
        both
    }

    fn masked(&self) -> impl Iterator<Item = &Secret> {
        self.known.iter().filter(|secret| secret.is_masked)
    }

    pub(crate) fn mask(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.mask_bytes(text.as_bytes())).into_owned()
    }

    pub(crate) fn mask_bytes<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        self.masked()
            .fold(bytes.into(), |bytes, secret| replace_bytes(bytes, &secret.value, &secret.mask))
    }

    /// The masks that stand in sealed text.
    pub(crate) fn masks_in(&self, sealed: &[u8]) -> Vec<String> {
        let is_in = |secret: &&Secret| memmem::find(sealed, secret.mask.as_bytes()).is_some();
        self.known.iter().filter(is_in).map(|secret| secret.mask.clone()).collect()
    }

    /// Whether the text holds the mask of a known value.
    pub(crate) fn has_mask(&self, text: &str) -> bool {
        self.known.iter().any(|secret| text.contains(&secret.mask))
    }

    /// Those that are no secret to whoever has `sealed` unsealed, and those that are mere words.
    pub(crate) fn revealed_by(&self, sealed: &[u8]) -> Self {
        let masks = self.masks_in(sealed);
        let mut revealed = self.clone();
        revealed.known.retain(|secret| !secret.is_masked || masks.contains(&secret.mask));
        revealed
    }

    /// Masks in a way that [`Self::unseal`] undoes exactly.
    pub(crate) fn seal(&self, bytes: &[u8]) -> Vec<u8> {
        self.mask_bytes(&replace_bytes(bytes.into(), MASK_START, ESCAPED_START)).into_owned()
    }

    /// The masks of values that are no longer known stay.
    pub(crate) fn unseal<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        // In reverse order, since one value may be part of another's mask.
        let restore = |bytes, secret: &Secret| replace_bytes(bytes, &secret.mask, &secret.value);
        replace_bytes(self.known.iter().rfold(bytes.into(), restore), ESCAPED_START, MASK_START)
    }

    /// The origin of the first value in sealed text that cannot be put back.
    pub(crate) fn first_lost(&self, sealed: &str) -> Option<String> {
        let origins = sealed.split(MASK_START).skip(1).filter_map(|rest| rest.split_once(']'));
        origins
            .filter(|(origin, _)| !origin.is_empty())
            .map(|(origin, _)| format!("{MASK_START}{origin}]"))
            .find(|mask| !self.has_mask(mask))
            .map(|mask| origin_of(&mask).to_owned())
    }

    /// The JSON text with its strings sealed, or `None` if that changes nothing.
    pub(crate) fn seal_json(&self, json: &[u8]) -> Option<Vec<u8>> {
        let seal = |text: &str| String::from_utf8_lossy(&self.seal(text.as_bytes())).into_owned();
        (self.are_in(json) || MASKS.find(json).is_some())
            .then(|| rewrite_json(json, &seal).unwrap_or_else(|| self.seal(json)))
    }

    fn are_in(&self, json: &[u8]) -> bool {
        let holds = |value: &str| {
            let quoted = Value::from(value).to_string();
            memmem::find(json, &quoted.as_bytes()[1..quoted.len() - 1]).is_some()
        };
        self.masked().any(|secret| holds(&secret.value))
    }

    /// For text that is about to be shortened or escaped, after which a key would not be found.
    pub(crate) fn mask_value(&self, value: &Value) -> Value {
        let mut masked = value.clone();
        rewrite_strings(&mut masked, &|text| self.mask(text));
        masked
    }

    pub(crate) fn unseal_json<'a>(&self, json: &'a [u8]) -> Cow<'a, [u8]> {
        if MASKS.find(json).is_none() {
            return json.into();
        }
        let unseal =
            |text: &str| String::from_utf8_lossy(&self.unseal(text.as_bytes())).into_owned();
        rewrite_json(json, &unseal).map_or(json.into(), Cow::Owned)
    }
}

fn rewrite_json(json: &[u8], rewrite: &dyn Fn(&str) -> String) -> Option<Vec<u8>> {
    let mut value: Value = super::json::read_own(json).ok()?;
    // A journal entry's time is ours too, and a variable such as `CACHE_KEY` may hold the date.
    let time = value.get_mut("at").map(Value::take);
    rewrite_strings(&mut value, rewrite);
    if let Some(time) = time {
        value["at"] = time;
    }
    serde_json::to_vec(&value).ok()
}

/// Leaves numbers and names in the form of our own fields, so that no secret can break a record.
pub(crate) fn rewrite_strings(value: &mut Value, rewrite: &dyn Fn(&str) -> String) {
    match value {
        Value::String(text) => *text = rewrite(text),
        Value::Array(items) => items.iter_mut().for_each(|item| rewrite_strings(item, rewrite)),
        Value::Object(map) => {
            for (name, mut item) in std::mem::take(map) {
                rewrite_strings(&mut item, rewrite);
                let is_field = name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
                map.insert(if is_field { name } else { rewrite(&name) }, item);
            }
        }
        _ => {}
    }
}
