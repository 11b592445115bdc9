//! The effort and the model parameters that a resume or a reply puts over what a task had.

use anyhow::{Result, ensure};
use indexmap::IndexSet;
use serde_json::Value;

use super::fault::ResolveFault;
use crate::backend::{self, Address};
use crate::config::{Effort, Settings, is_reserved_param};
use crate::model::{Route, Spec};

pub(super) fn tune(
    spec: &mut Spec,
    given: &Settings,
    warnings: &mut IndexSet<String>,
) -> Result<()> {
    let takes_params =
        |route: &Route| backend::capabilities(route).address == Address::WithParameters;
    // Parameters are for one service, and another may refuse them.
    let service = spec.routes().find(|route| takes_params(route)).map(provider);
    if given.params.is_some() && service.is_none() {
        warnings.insert(idle_params(&spec.route));
    }
    for route in spec.routes_mut() {
        if given.effort.is_some() {
            route.effort = given.effort;
            warnings.extend(idle_effort(route));
        }
        if !takes_params(route) || Some(provider(route)) != service {
            continue;
        }
        for (name, value) in given.params.iter().flatten() {
            check_param("", name, value)?;
            route.effort.take_if(|_| name == Effort::PARAMETER);
            route.params.insert(name.clone(), value.clone());
        }
    }
    Ok(())
}

pub(super) fn provider(route: &Route) -> Option<String> {
    provider_of(route.model.as_ref()?)
}

pub(super) fn provider_of(model: &str) -> Option<String> {
    Some(model.split_once('/')?.0.to_owned())
}

pub(super) fn check_param(source: &str, name: &str, value: &Value) -> Result<()> {
    ensure!(
        !is_reserved_param(name, value),
        ResolveFault::ReservedParam { source: source.to_owned(), name: name.to_owned() }
    );
    Ok(())
}

pub(super) fn idle_params(route: &Route) -> String {
    format!("model parameters have no effect on {}; only the api backend takes them", route.backend)
}

pub(super) fn idle_effort(route: &Route) -> Option<String> {
    let backend = &route.backend;
    (!backend::capabilities(route).takes_effort).then(|| {
        format!("`effort` has no effect on {backend}; set it in {backend}'s own configuration")
    })
}
