//! Which values in a project's files need trust.
//!
//! Each function takes its struct apart field by field, so a new key does not compile until it is
//! classed here. The manual's table of keys says the same.

use std::path::Path;

use serde_json::Value;

use super::file::ConfigFile;
use super::{Claim, Limits, Settings};
use crate::support::files;
use crate::support::text::{fold_key, shell_words};

/// They shape a reply. They cannot change who is asked, with what tools, or at what rate.
const HARMLESS_PARAMS: [&str; 15] = [
    "context_window",
    "frequency_penalty",
    "max_completion_tokens",
    "max_tokens",
    "min_p",
    "presence_penalty",
    "reasoning_effort",
    "repeat_penalty",
    "repetition_penalty",
    "seed",
    "stop",
    "temperature",
    "top_k",
    "top_p",
    "wire",
];

/// What a project's file is measured against.
#[derive(Clone, Copy)]
pub(crate) struct Bounds<'a> {
    pub(crate) root: &'a Path,
    pub(crate) user: &'a ConfigFile,
}

impl ConfigFile {
    pub(crate) fn claims(&self, bounds: Bounds<'_>) -> Vec<Claim> {
        let Self {
            path,
            settings,
            limits,
            backends,
            // It chooses among the models of the user's own backends.
            models: _,
            // Under a cap they count only as floors until the project is trusted.
            prices: _,
        } = self;
        let backends = backends.iter().map(|(name, backend)| backend.claim(name)).collect();
        [settings.claims(path, bounds), backends, limits.claims(bounds)].concat()
    }
}

impl Settings {
    pub(crate) fn claims(&self, file: &Path, bounds: Bounds<'_>) -> Vec<Claim> {
        let Self {
            base_url,
            key_env,
            check,
            params,
            schema,
            isolate,
            setup,
            attach,
            sandbox,
            allow_network,
            writable,
            cache_dir,
            cache_size,
            // These reuse only what the user's own runs have stored.
            cache: _,
            sources: _,
            // It gives the project no say that its agents lack.
            project_context: _,
            // These choose among what the user has set up.
            backend: _,
            model: _,
            profile: _,
            fallback: _,
            // These spend, but only within the user's budget.
            effort: _,
            timeout: _,
            idle_timeout: _,
            max_turns: _,
            retries: _,
            check_rounds: _,
        } = self;
        let mut claims: Vec<_> = [("base_url", base_url), ("key_env", key_env), ("check", check)]
            .into_iter()
            .filter_map(|(key, value)| Some(Claim::new(key, value.clone()?)))
            .collect();
        let params =
            params.iter().flatten().filter(|(name, _)| !HARMLESS_PARAMS.contains(&&***name));
        claims.extend(
            params
                .map(|(name, value)| Claim::separate(format!("params.{name}"), value.to_string())),
        );
        let schema_file = schema.as_ref().and_then(Value::as_str).and_then(|path| {
            file.with_file_name(path)
                .canonicalize()
                .ok()
                .filter(|real| !real.starts_with(bounds.root))
        });
        claims
            .extend(schema_file.map(|real| Claim::separate("schema", real.display().to_string())));
        if (*isolate, bounds.user.settings.isolate) == (Some(false), Some(true)) {
            claims.push(Claim::separate("isolation", "none".to_owned()));
        }
        claims.extend(setup.clone().map(|command| Claim::separate("setup", command).since(2)));
        let leaves = |path: &String| {
            path.starts_with("~/") || !files::real(&bounds.root.join(path)).starts_with(bounds.root)
        };
        if attach.iter().flatten().any(leaves) {
            claims.extend(
                attach.as_ref().map(|all| Claim::separate("attach", shell_words(all)).since(5)),
            );
        }
        let real = |path: &String| {
            let real = files::real(&file.parent().unwrap_or(file).join(path));
            if path.starts_with("~/") { path.clone() } else { real.display().to_string() }
        };
        let widenings = [
            ("sandbox", sandbox.filter(|is_on| !is_on).map(|it| it.to_string())),
            ("allow_network", allow_network.filter(|is_on| *is_on).map(|it| it.to_string())),
            (
                "writable",
                writable.as_ref().map(|all| shell_words(&all.iter().map(real).collect::<Vec<_>>())),
            ),
        ];
        let widening =
            |(key, value): (&str, Option<_>)| Some(Claim::separate(key, value?).since(5));
        claims.extend(widenings.into_iter().filter_map(widening));
        // Whoever fills a cache decides its answers, and a small size would empty the user's own.
        let cache = [
            ("cache_dir", cache_dir.clone()),
            ("cache_size", cache_size.map(|bytes| bytes.to_string())),
        ];
        claims.extend(
            cache
                .into_iter()
                .filter_map(|(key, value)| Some(Claim::separate(key, value?).since(4))),
        );
        claims
    }
}

impl Limits {
    /// The caps that are higher than the user's own.
    pub(crate) fn claims(&self, bounds: Bounds<'_>) -> Vec<Claim> {
        fn raised<T: PartialOrd + ToString>(
            key: &str,
            cap: Option<T>,
            own: Option<T>,
        ) -> Option<Claim> {
            let (cap, own) = cap.zip(own)?;
            (cap > own).then(|| Claim::separate(key, cap.to_string()))
        }
        let Self {
            max_cost,
            max_tokens,
            // These set the pace.
            jobs: _,
            stagger: _,
            grace: _,
            fail_fast: _,
            wait_for_quota: _,
            // No file can set it.
            max_depth: _,
        } = *self;
        let own = bounds.user.limits;
        [
            raised("max_cost", max_cost, own.max_cost),
            raised("max_tokens", max_tokens, own.max_tokens),
        ]
        .into_iter()
        .flatten()
        .collect()
    }
}

/// Whether a parameter would replace a part of the request that is ours to set. The model that is
/// shown and priced, or the tools that were granted, would no longer be the real ones.
pub(crate) fn is_reserved_param(name: &str, value: &Value) -> bool {
    match &*fold_key(name) {
        "model" | "messages" | "input" | "contents" | "tools" | "system" | "instructions"
        | "systeminstruction" => true,
        "stream" => *value != true,
        "streamoptions" => value["include_usage"] != true,
        _ => false,
    }
}
