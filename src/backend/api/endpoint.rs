//! Where a route's requests go, and with which key, headers and parameters.

use anyhow::{Result, bail};
use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use super::fault::ApiFault;
use super::params::{Params, WireChoice};
use super::provider::{ANTHROPIC_TOKEN, Format, Provider, split};
use super::wire::{Anthropic, Chat, Gemini, Responses, Wire, has_cache_breakpoints};
use crate::backend::Vendor;
use crate::model::Route;
use crate::support::fault::OrFault;
use crate::support::text::variable;

pub(crate) struct Endpoint {
    pub(super) provider: &'static Provider,
    pub(super) model: String,
    pub(super) wire: &'static dyn Wire,
    /// The wire to turn to if the server turns out not to have the first.
    pub(super) other_wire: Option<&'static dyn Wire>,
    pub(super) url: Url,
    /// Whether the address is the provider's own.
    pub(super) official: bool,
    pub(super) key: Option<String>,
    pub(super) headers: HeaderMap,
    pub(super) params: Params,
}

impl Endpoint {
    pub(super) fn of(route: &Route) -> Result<Self> {
        let Route { model, base_url, params, effort, credentials, key_env, .. } = route;
        let model = model.as_deref().unwrap_or_default();
        let (provider, name) =
            split(model).or_fault(|| ApiFault::NoProvider { model: model.to_string() })?;
        let given = base_url.clone().or_else(|| variable(provider.url_variable));
        let url = provider.base_url(given.as_deref().unwrap_or(provider.url))?;
        let official = url.as_str() == provider.url;
        let own_key = key_env.as_deref().and_then(variable).or_else(|| credentials.key.clone());
        let (origin, key) = own_key.map(|key| ("", key)).or_else(|| provider.key()).unzip();
        let key = key.map(|key| key.trim().to_owned());
        if key.is_none() && official && provider.name != "ollama" {
            bail!(ApiFault::NoKey {
                variable: provider.keys[0].to_string(),
                model: model.to_string()
            });
        }
        let mut params = Params::read(params)?;
        params.effort = effort.or(params.effort);
        // OpenAI's newer models take tools together with reasoning only on its Responses API.
        let (wire, other_wire): (&dyn Wire, Option<&dyn Wire>) =
            match (provider.format, params.wire) {
                (Format::Anthropic, _) => (&Anthropic, None),
                (Format::Gemini, _) => (&Gemini, None),
                (_, Some(WireChoice::Responses)) => (&Responses, None),
                (_, None) if provider.name == "openai" && official => (&Responses, None),
                (_, None)
                    if provider.name == "openai"
                        && has_cache_breakpoints(name)
                        && !params.need_chat() =>
                {
                    (&Responses, Some(&Chat))
                }
                _ => (&Chat, None),
            };
        let mut headers = match origin {
            Some(ANTHROPIC_TOKEN) => [wire.headers(None), Chat.headers(key.as_deref())].concat(),
            _ => wire.headers(key.as_deref()),
        };
        headers.push(("content-type", "application/json".to_owned()));
        let headers = headers.into_iter().map(|(name, value)| (name.to_owned(), value));
        let headers = headers.chain(sdk_headers(provider)?).chain(credentials.headers.clone());
        Ok(Self {
            provider,
            model: name_at(provider, name),
            wire,
            other_wire,
            url,
            official,
            key,
            headers: header_map(headers)?,
            params,
        })
    }

    /// A query in the base URL, such as Azure's `api-version`, stays.
    pub(super) fn below(&self, path: &str) -> Url {
        let (path, query) = path.split_once('?').map_or((path, None), |(a, b)| (a, Some(b)));
        let mut url = self.url.clone();
        url.set_path(&format!("{}{path}", self.url.path()));
        let queries: Vec<_> = query.into_iter().chain(self.url.query()).collect();
        url.set_query(Some(queries.join("&")).filter(|query| !query.is_empty()).as_deref());
        url
    }

    pub(super) fn describe(&self) -> String {
        format!("{}{}", self.url.origin().ascii_serialization(), self.url.path())
    }
}

/// `OpenRouter`'s own routers, such as `auto`, have its name as their author.
fn name_at(provider: &Provider, name: &str) -> String {
    let is_router = provider.name == "openrouter"
        && !name.contains(|c: char| c == '/' || c.is_ascii_digit())
        && Vendor::of(name).is_none();
    if is_router { format!("openrouter/{name}") } else { name.to_owned() }
}

/// Those that the vendor's own SDK takes from the environment.
fn sdk_headers(provider: &Provider) -> Result<Vec<(String, String)>> {
    const CUSTOM: &str = "ANTHROPIC_CUSTOM_HEADERS";
    match provider.name {
        "anthropic" => {
            let text = variable(CUSTOM).unwrap_or_default();
            let header = |(line, number): (&str, usize)| {
                let header = line.split_once(':');
                let (name, value) =
                    header.or_fault(|| ApiFault::BadHeaderLine { variable: CUSTOM, number })?;
                Ok((name.to_owned(), value.to_owned()))
            };
            text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()).map(header).collect()
        }
        "openai" => {
            let names =
                [("openai-organization", "OPENAI_ORG_ID"), ("openai-project", "OPENAI_PROJECT_ID")];
            let header = |(header, name): (&str, _)| Some((header.to_owned(), variable(name)?));
            Ok(names.into_iter().filter_map(header).collect())
        }
        _ => Ok(Vec::new()),
    }
}

/// The last of a name wins.
fn header_map(headers: impl Iterator<Item = (String, String)>) -> Result<HeaderMap> {
    let mut map = HeaderMap::new();
    for (name, value) in headers {
        let parsed = HeaderName::try_from(name.trim()).ok();
        let parsed = parsed.zip(HeaderValue::try_from(value.trim()).ok());
        let (name, mut value) = parsed.or_fault(|| ApiFault::BadHeader { name })?;
        value.set_sensitive(true);
        map.insert(name, value);
    }
    Ok(map)
}
