//! The backends that there are.

use std::path::Path;

use super::api::Api;
use super::capabilities::{Capabilities, Tools};
use super::cli::CLIS;
use super::custom::Custom;
use super::echo::Echo;
use super::interface::Backend;
use crate::model::{Route, Spec};

/// A new kind of backend is one line here.
fn built_in() -> impl Iterator<Item = &'static dyn Backend> {
    let others: [&'static dyn Backend; _] = [
        &Api,
        &Echo,
        #[cfg(test)]
        &super::scripted::Scripted,
    ];
    CLIS.into_iter().map(|cli| cli as &dyn Backend).chain(others)
}

pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    built_in().map(Backend::name)
}

/// A name that this version does not know is left to the preflight, which refuses it.
pub(crate) fn of(route: &Route) -> &'static dyn Backend {
    let named = built_in().find(|backend| backend.name() == route.backend);
    named.filter(|_| route.custom.is_none()).unwrap_or(&Custom)
}

pub(crate) fn capabilities(route: &Route) -> Capabilities {
    of(route).capabilities(route)
}

pub(crate) fn may_write(route: &Route) -> bool {
    match capabilities(route).tools {
        Tools::Enforced(_) => route.grant.can_change_things(),
        Tools::Unenforced => true,
        Tools::None => false,
    }
}

/// The same on any route of a spec, or for its command.
pub(crate) fn is_writer(spec: &Spec) -> bool {
    spec.is_writing_command || spec.routes().any(may_write)
}

/// Fails if the task is too large. Warns if the backend would send a file that it mentions.
pub(crate) fn check_task(route: &Route, task: &str, cwd: &Path) -> Result<Option<String>, String> {
    let capabilities = capabilities(route);
    capabilities.task_limit.check(task)?;
    Ok(capabilities.expanded_path(task, cwd).map(|path| {
        format!(
            "{} expands @{path} in the task and sends that file to the model; drop the @ if you do not want that",
            route.backend
        )
    }))
}

/// Fails unless each of the spec's backends takes such a file.
pub(crate) fn check_attachment(spec: &Spec, is_pdf: bool) -> Result<(), String> {
    spec.routes().try_for_each(|route| capabilities(route).takes.check(&route.backend, is_pdf))
}
