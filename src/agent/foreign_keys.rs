//! What a key that is not ours is likely to mean.

use crate::support::text::{fold_key, is_slip};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Meaning {
    AllowedTools,
    DeniedTools,
    Sandbox,
    Mode,
    Disabled,
    Effort,
    Skills,
    Hooks,
    Memory,
    Sampling,
    Prompt,
}

pub(super) fn meaning(key: &str) -> Option<Meaning> {
    Some(match &*fold_key(key) {
        "tool" | "allowedtool" | "allowtools" | "includetools" | "coretools" | "enabledtools"
        | "availabletools" => Meaning::AllowedTools,
        "disallowedtool" | "disallowtools" | "excludetools" | "excludedtools" | "denytools"
        | "deniedtools" | "disabledtools" | "blockedtools" | "forbiddentools" => {
            Meaning::DeniedTools
        }
        "sandbox" | "sandboxmode" => Meaning::Sandbox,
        "approvalmode" => Meaning::Mode,
        "disable" | "disabled" => Meaning::Disabled,
        "effort" => Meaning::Effort,
        "skills" => Meaning::Skills,
        "memory" => Meaning::Memory,
        "hooks" => Meaning::Hooks,
        "temperature" | "topp" => Meaning::Sampling,
        "prompt" | "systemprompt" | "instructions" | "developerinstructions" => Meaning::Prompt,
        _ => return None,
    })
}

/// Whether a line with this key must not be lost in the free text above it.
pub(super) fn is_key(key: &str) -> bool {
    match meaning(key) {
        Some(meaning) => meaning != Meaning::Prompt,
        None => unknown_restriction(key).is_some(),
    }
}

/// Whether a key that we do not know may be meant to take power away.
pub(super) fn sounds_restricting(key: &str) -> bool {
    let has = |words: &[&str]| words.iter().any(|word| key.contains(word));
    has(&["permission", "sandbox", "readonly"])
        || (has(&["tool", "command"])
            && has(&["allow", "den", "exclu", "block", "forbid", "restrict", "disab"]))
}

pub(super) fn unknown_restriction(key: &str) -> Option<String> {
    let folded = fold_key(key);
    let known = [
        "tools",
        "allowedTools",
        "disallowedTools",
        "permissionMode",
        "permission",
        "enabled",
        "sandbox",
    ];
    let longer =
        [("hook", "hooks"), ("sandboxed", "sandbox")].into_iter().find(|(it, _)| *it == folded);
    match known.into_iter().find(|known| is_slip(&folded, known)).or(longer.map(|(_, meant)| meant))
    {
        Some(meant) => Some(format!("`{key}` is ignored; did you mean `{meant}`?")),
        None => sounds_restricting(&folded).then(|| {
            format!("`{key}` is ignored; limit the agent with `tools` or `disallowedTools`")
        }),
    }
}
