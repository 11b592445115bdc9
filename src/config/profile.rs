//! Profiles: a named backend, model and parameters. llxprt's standard profiles are read too.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::fault::ConfigFault;
use super::{Home, Settings, check_name, check_url};
use crate::support::files::{self, MIB};
use crate::support::secrets::{Secrets, is_secret_name};
use crate::support::span::Span;
use crate::support::text::suggest;

const VERSION: u32 = 1;
const NATIVE_PROVIDERS: [&str; 5] = ["anthropic", "openai", "gemini", "ollama", "openrouter"];

/// What an llxprt profile may hold that must never be stored or shown.
#[derive(Clone, Default)]
pub(crate) struct Credentials {
    pub(crate) key: Option<String>,
    pub(crate) headers: IndexMap<String, String>,
}

impl Credentials {
    pub(crate) fn collect_secrets(&self, secrets: &mut Secrets) {
        secrets.add("key", self.key.as_deref().unwrap_or_default());
        self.headers.iter().for_each(|(name, value)| secrets.find_in_header(name, value));
    }
}

pub(crate) struct Profile {
    pub(crate) name: String,
    pub(crate) path: PathBuf,
    pub(crate) settings: Settings,
    pub(crate) allowed_tools: Option<Vec<String>>,
    pub(crate) denied_tools: Vec<String>,
    credentials: Credentials,
    key_file: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    backend: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    base_url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key_env: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    params: Option<Map<String, Value>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Llxprt {
    provider: String,
    model: String,
    #[serde(default)]
    model_params: Map<String, Value>,
    #[serde(default)]
    ephemeral_settings: Ephemeral,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Ephemeral {
    base_url: Option<String>,
    auth_key: Option<String>,
    auth_keyfile: Option<String>,
    custom_headers: IndexMap<String, String>,
    context_limit: Option<u64>,
    retries: Option<u32>,
    #[serde(rename = "tools.allowed")]
    tools_allowed: Option<Vec<String>>,
    #[serde(rename = "tools.disabled")]
    tools_disabled: Vec<String>,
    #[serde(rename = "reasoning.effort")]
    reasoning_effort: Option<String>,
    task_default_timeout_seconds: Option<f64>,
}

impl Profile {
    pub(crate) fn names(home: &Home) -> Result<Vec<String>> {
        let paths = files::list(&home.profiles())?
            .into_iter()
            .filter(|path| files::has_extension(path, "json"));
        let names = paths.filter_map(|path| Some(path.file_stem()?.to_str()?.to_owned()));
        let mut names: Vec<_> = names.filter(|name| !name.starts_with('.')).collect();
        names.sort_by_key(|name| name.to_lowercase());
        Ok(names)
    }

    pub(crate) fn load(home: &Home, name: &str) -> Result<Self> {
        let path = path(home, name)?;
        let Some(text) = files::read_optional(&path, MIB)? else {
            let suggestion = suggest(name, Self::names(home)?.iter().map(String::as_str));
            bail!(ConfigFault::UnknownProfile { name: name.to_string(), suggestion });
        };
        let mut profile = Self {
            name: name.to_owned(),
            path,
            settings: Settings::default(),
            allowed_tools: None,
            denied_tools: Vec::new(),
            credentials: Credentials::default(),
            key_file: None,
        };
        profile.read(&text).with_context(|| profile.path.display().to_string())?;
        Ok(profile)
    }

    fn read(&mut self, text: &str) -> Result<()> {
        let value: Value = serde_json::from_str(text)
            .map_err(|error| anyhow!(ConfigFault::NotJson { error: error.to_string() }))?;
        ensure!(value["type"] != "loadbalancer", ConfigFault::LoadBalancer);
        ensure!(value["version"] == VERSION, ConfigFault::ProfileVersion { version: VERSION });
        if value.get("provider").is_some() {
            return self.read_llxprt(typed(value)?);
        }
        let Stored { backend, model, base_url, key_env, params, .. } = typed(value)?;
        self.settings = Settings {
            backend: Some(backend),
            model,
            base_url,
            key_env,
            params,
            ..Settings::default()
        };
        Ok(())
    }

    fn read_llxprt(&mut self, profile: Llxprt) -> Result<()> {
        let Llxprt { provider, model, model_params: mut params, ephemeral_settings: extra } =
            profile;
        let provider = provider.to_lowercase();
        let native = NATIVE_PROVIDERS.contains(&provider.as_str());
        let base_url = extra.base_url.filter(|url| !url.is_empty() && url != "none");
        ensure!(native || base_url.is_some(), ConfigFault::UnknownProvider { provider });
        params.extend(extra.context_limit.map(|limit| ("context_window".to_owned(), limit.into())));
        params.extend(
            extra.reasoning_effort.map(|effort| ("reasoning_effort".to_owned(), effort.into())),
        );
        let timeout = extra
            .task_default_timeout_seconds
            .and_then(|seconds| seconds.max(0.0).to_string().parse::<Span>().ok());
        self.settings = Settings {
            backend: Some("api".to_owned()),
            model: Some(format!("{}/{model}", if native { &provider } else { "openai" })),
            base_url: base_url
                .map(|url| check_url(&url))
                .transpose()
                .map_err(|problem| anyhow!("`base-url`: {problem}"))?,
            params: Some(params).filter(|params| !params.is_empty()),
            retries: extra.retries,
            timeout,
            ..Settings::default()
        };
        self.allowed_tools = extra.tools_allowed;
        self.denied_tools = extra.tools_disabled;
        self.credentials = Credentials {
            key: extra.auth_key.filter(|key| !key.is_empty()),
            headers: extra.custom_headers,
        };
        self.key_file = extra.auth_keyfile;
        Ok(())
    }

    pub(crate) fn credentials(&self, home: &Home) -> Result<Credentials> {
        let mut credentials = self.credentials.clone();
        if let (None, Some(file)) = (&credentials.key, &self.key_file) {
            let key = files::read_named(&home.expand(file), MIB);
            credentials.key =
                Some(key.with_context(|| format!("profile `{}`", self.name))?.trim().to_owned());
        }
        Ok(credentials)
    }

    /// The profile with every credential masked.
    pub(crate) fn shown(&self) -> Map<String, Value> {
        const MASK: &str = "********";
        let mut params = self.settings.params.clone().unwrap_or_default();
        params
            .iter_mut()
            .filter(|(name, value)| is_secret_name(name) && value.is_string())
            .for_each(|(_, value)| *value = MASK.into());
        let headers: Map<_, _> =
            self.credentials.headers.keys().map(|name| (name.clone(), MASK.into())).collect();
        let Settings { backend, model, base_url, key_env, .. } = &self.settings;
        [
            ("name", json!(self.name)),
            ("backend", json!(backend)),
            ("model", json!(model)),
            ("base_url", json!(base_url)),
            ("key_env", json!(key_env)),
            ("key", json!(self.credentials.key.as_ref().map(|_| MASK))),
            ("key_file", json!(self.key_file)),
            ("headers", json!(headers)),
            ("params", json!(params)),
            ("path", json!(self.path.to_string_lossy())),
        ]
        .into_iter()
        .map(|(key, value)| (key.to_owned(), value))
        .collect()
    }

    pub(crate) fn save(
        home: &Home,
        name: &str,
        backend: String,
        settings: Settings,
    ) -> Result<PathBuf> {
        let path = path(home, name)?;
        let Settings { model, base_url, key_env, params, .. } = settings;
        let stored = Stored { version: VERSION, backend, model, base_url, key_env, params };
        files::save(&path, (serde_json::to_string_pretty(&stored)? + "\n").as_bytes())?;
        Ok(path)
    }

    /// Says whether there was anything to delete.
    pub(crate) fn delete(home: &Home, name: &str) -> Result<bool> {
        files::remove(&path(home, name)?)
    }
}

/// Names the field at fault but not its value, which may be a key.
fn typed<T: serde::de::DeserializeOwned>(value: Value) -> Result<T> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let problem = error.inner().to_string();
        match problem.rsplit_once(", expected ") {
            Some((_, wanted)) => anyhow!(ConfigFault::WrongField {
                field: error.path().to_string(),
                wanted: wanted.to_string()
            }),
            None => anyhow!(ConfigFault::MissingField { problem: problem.clone() }),
        }
    })
}

fn path(home: &Home, name: &str) -> Result<PathBuf> {
    // llxprt allows dots, as in `gpt-5.4`. One that does not lead cannot leave the folder.
    check_name(
        "profile",
        &if name.starts_with('.') { name.to_owned() } else { name.replace('.', "-") },
    )
    .or_else(|_| check_name("profile", name))?;
    Ok(home.profiles().join(format!("{name}.json")))
}
