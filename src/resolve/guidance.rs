//! Gives the `api` backend what the CLIs find by themselves.

use anyhow::Result;
use indexmap::IndexSet;

use crate::backend;
use crate::config::Project;
use crate::model::Spec;
use crate::setup::{Border, Setup, read_instructions};

pub(super) fn needs_guidance(spec: &Spec) -> bool {
    spec.routes().any(|route| backend::capabilities(route).needs_guidance)
}

/// Fills in the spec's guidance, if one of its backends needs that.
pub(super) fn guide(spec: &mut Spec, setup: &Setup, warnings: &mut IndexSet<String>) -> Result<()> {
    if !needs_guidance(spec) {
        return Ok(());
    }
    let place = Project::locate(Some(&spec.cwd))?;
    let (guidance, mut border) = (&mut spec.guidance, Border::new(setup, &place));
    if guidance.reads_instructions {
        guidance.instructions = read_instructions(&mut border, guidance.scope);
    }
    warnings.extend(border.warnings);
    Ok(())
}
