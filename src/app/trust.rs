//! `trust`.

use anyhow::Result;
use serde::Serialize;
use std::path::Path;

use crate::agent::Scope;
use crate::config::{Home, Project, Trust};
use crate::input::Library;
use crate::report::{console, table};
use crate::setup::{Border, Setup, find_memory, find_skills, read_instructions};
use crate::support::fault::Wording;
use crate::support::text::count;
use crate::workspace::{accept_git_settings, planted};

#[derive(Serialize)]
struct Covered {
    file: String,
    key: String,
    value: String,
    /// Not trusted before, or changed since.
    new: bool,
}

pub(crate) fn list(as_json: bool) -> Result<()> {
    let all = Trust::all(&Home::locate()?)?;
    if as_json {
        return console::print_json(&all);
    }
    if all.is_empty() {
        console::note("No project is trusted.");
    }
    let row = |trust: &Trust| {
        [
            trust.project.display().to_string(),
            trust.granted.strftime("%F").to_string(),
            count(trust.claims.len(), "value"),
        ]
    };
    console::print(&table::render(all.iter().map(row)))
}

pub(crate) fn grant(folder: Option<&Path>, dry_run: bool, as_json: bool) -> Result<()> {
    let setup = Setup::load(folder, Scope::Both, &[])?;
    let (of_pipelines, broken) = Library::claims(&setup);
    for error in &broken {
        console::warning(&format!("a broken pipeline is left out: {}", Wording::of(error)));
    }
    let mut border = Border::new(&setup, &setup.project);
    read_instructions(&mut border, Scope::Project);
    find_skills(&mut border, Scope::Project, &mut |_| true);
    for entry in setup.catalog.usable() {
        find_memory(&mut border, entry);
    }
    let claims = [setup.claims(), of_pipelines, border.claims].concat();
    let (root, secrets) = (&setup.project.root, setup.secrets());
    let covered = claims.iter().map(|(file, claim)| Covered {
        file: file.strip_prefix(root).unwrap_or(file).display().to_string(),
        key: claim.key.clone(),
        value: secrets.mask(&claim.value),
        new: !setup.covers(file, claim),
    });
    let of_git = planted(root).into_iter().map(|(key, value)| Covered {
        file: "git's configuration, since a sandboxed task could write there".to_owned(),
        key,
        value: secrets.mask(&value),
        new: true,
    });
    let covered: Vec<_> = covered.chain(of_git).collect();
    if !dry_run {
        accept_git_settings(root);
        Trust::grant(&setup.home, &setup.project, &claims)?;
    }
    if as_json {
        return console::print_json(
            &serde_json::json!({"project": root.to_string_lossy(), "trusted": !dry_run || setup.is_trusted(), "covers": covered}),
        );
    }
    let (project, state) = (root.display(), if dry_run { "would be" } else { "is" });
    let scope =
        if covered.is_empty() { "Nothing in its files needs that now." } else { "That covers:" };
    let mut text = format!("{project} {state} trusted. {scope}\n");
    for file in covered.chunk_by(|a, b| a.file == b.file) {
        text += &format!("\n{}\n", file[0].file);
        let changed =
            |claim: &Covered| if claim.new && setup.trust.is_some() { " (new)" } else { "" };
        text.extend(
            file.iter().map(|claim| {
                table::field(&format!("{}{}", claim.key, changed(claim)), &claim.value)
            }),
        );
    }
    let next = if dry_run {
        "Grant it with `subagent trust`."
    } else {
        "Trust lapses when one of these changes. Take it back with `subagent trust --revoke`."
    };
    console::print(&format!("{text}\n{next}\n"))
}

pub(crate) fn revoke(folder: Option<&Path>) -> Result<()> {
    // A project that is gone can still be forgotten.
    let given = || std::path::absolute(folder.unwrap_or(Path::new("")));
    let root = Project::locate(folder).map(|project| project.root).or_else(|_| given())?;
    let was = if Trust::revoke(&Home::locate()?, &root)? { "is no longer" } else { "was not" };
    console::print(&format!("{} {was} trusted.\n", root.display()))
}
