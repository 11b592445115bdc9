//! Checks against the real agent CLIs, a real MCP server and a real model.
//!
//! `scripts/check-real` installs them, names their folders in `REAL_PATH`, and runs these tests in
//! a network namespace that has only loopback.

macro_rules! on_each_cli {
    ($($check:ident),*) => {$(
        mod $check {
            on_each_cli!(@tests $check: claude codex pi gemini copilot opencode);
        }
    )*};
    (@tests $check:ident: $($backend:ident)*) => {$(
        #[test]
        #[ignore = "needs the real CLIs"]
        fn $backend() {
            super::$check(stringify!($backend));
        }
    )*};
}

mod action;
mod browser;
mod cache;
mod clis;
mod conversations;
mod pages;
mod pipelines;
mod services;
mod surroundings;
mod vendors;

use serde_json::json;

use crate::support::World;
use crate::support::model_server::ModelServer;

fn world() -> World {
    let mut world = World::new();
    let installed = std::env::var("REAL_PATH").expect("run this with scripts/check-real");
    world.set("PATH", &format!("{}:{installed}:/usr/bin:/bin", world.path("../bin").display()));
    world
}

/// A world in which every CLI talks to `server`, and to nothing else.
fn world_on(server: &ModelServer) -> World {
    let url = &server.url;
    let mut world = world();
    for name in ["ANTHROPIC_API_KEY", "MOCK_KEY", "GEMINI_API_KEY", "COPILOT_PROVIDER_API_KEY"] {
        world.set(name, "dummy");
    }
    for name in [
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
        "DISABLE_AUTOUPDATER",
        "PI_OFFLINE",
        "OPENCODE_DISABLE_AUTOUPDATE",
        "OPENCODE_DISABLE_MODELS_FETCH",
        "OPENCODE_DISABLE_LSP_DOWNLOAD",
        "OPENCODE_DISABLE_DEFAULT_PLUGINS",
    ] {
        world.set(name, "1");
    }
    world.set("ANTHROPIC_BASE_URL", url);
    world.set("GOOGLE_GEMINI_BASE_URL", url);
    world.set("COPILOT_OFFLINE", "true");
    world.set("COPILOT_PROVIDER_BASE_URL", &format!("{url}/v1"));
    world.set("ENABLE_TOOL_SEARCH", "false");
    world.set("PI_TELEMETRY", "0");
    world.set("npm_config_offline", "true");
    // The CLIs' own retries would make a server error take minutes.
    world.set("CLAUDE_CODE_MAX_RETRIES", "0");
    world.file("../home/.pi/agent/settings.json", json!({"retry": {"enabled": false}}).to_string());
    world.file(
        "../home/.pi/agent/models.json",
        json!({"providers": {"anthropic": {"baseUrl": url}}}).to_string(),
    );
    let opencode = json!({"share": "disabled", "provider": {"anthropic": {"options": {"baseURL": format!("{url}/v1")}}}});
    world.set("OPENCODE_CONFIG_CONTENT", &opencode.to_string());
    let gemini = json!({
        "security": {"auth": {"selectedType": "gemini-api-key"}}, "privacy": {"usageStatisticsEnabled": false}, "telemetry": {"enabled": false},
        "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false, "maxAttempts": 1},
    });
    world.file("../home/.gemini/settings.json", gemini.to_string());
    let codex = format!(
        "model_provider = 'mock'\ncheck_for_update_on_startup = false\nanalytics.enabled = false\nfeedback.enabled = false\n\
         features = {{ plugins = false, apps = false, remote_plugin = false, daemon_updates = false }}\n\
         [model_providers.mock]\nname = 'mock'\nbase_url = '{url}/v1'\nenv_key = 'MOCK_KEY'\nwire_api = 'responses'\n\
         request_max_retries = 0\nstream_max_retries = 0\n"
    );
    world.file("../home/.codex/config.toml", codex);
    world.commit();
    world
}
