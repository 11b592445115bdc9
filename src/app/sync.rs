//! `sync`.

use anyhow::{Result, ensure};
use std::path::PathBuf;

use super::ending::Ending;
use super::fault::AppFault;
use crate::config::{Config, Home, Project};
use crate::report::console;
use crate::sync::{self, Action, Counts, Report, Request, Target};

pub(crate) struct SyncRequest {
    pub(crate) cwd: Option<PathBuf>,
    pub(crate) from: Option<PathBuf>,
    /// Empty for every target.
    pub(crate) only: Vec<Target>,
    pub(crate) skip: Vec<Target>,
    pub(crate) native: Option<bool>,
    pub(crate) force: Vec<String>,
    pub(crate) dry_run: bool,
    pub(crate) check: bool,
}

impl SyncRequest {
    pub(crate) fn sync(self, as_json: bool) -> Result<Ending> {
        let project = Project::locate(self.cwd.as_deref())?;
        let mut targets = Target::ALL.to_vec();
        targets.retain(|target| {
            (self.only.is_empty() || self.only.contains(target)) && !self.skip.contains(target)
        });
        ensure!(!targets.is_empty(), AppFault::NoTargets);
        let report = sync::sync(&Request {
            root: &project.root,
            config: &Config::load(&Home::locate()?, &project)?,
            targets,
            from: self.from,
            native: self.native,
            force: self.force,
            dry_run: self.dry_run || self.check,
        })?;
        report.warnings.iter().for_each(|warning| console::warning(warning));
        if as_json {
            console::print_json(&report)?;
        } else {
            console::print(&render(&report))?;
        }
        let skipped = report.files.iter().any(|file| file.action == Action::Skipped);
        Ok(Ending::failure_if(self.check && (report.changed || skipped)))
    }
}

fn render(report: &Report) -> String {
    let changed = report.files.iter().filter(|file| file.action != Action::Unchanged);
    let mut text = changed.fold(String::new(), |text, file| {
        text + &format!("{:<8} {}\n", file.action.to_string(), file.path)
    });
    for (target, Counts { created, updated, converted, skipped, removed, unchanged }) in
        &report.targets
    {
        let label = format!("{target}:");
        text += &format!(
            "{label:<8} {created} created, {updated} updated, {converted} converted, {skipped} skipped, {removed} removed, {unchanged} unchanged\n"
        );
    }
    text + match (report.changed, report.dry_run) {
        (false, _) if report.files.is_empty() => {
            "Nothing to do: the catalog has no agents. Start one with `subagent agents new NAME`, or pass --from DIR.\n"
        }
        (false, _) if report.files.iter().any(|file| file.action == Action::Skipped) => {
            "Nothing was written: no changes, apart from the skipped files.\n"
        }
        (false, _) => "Nothing was written: everything is up to date.\n",
        (true, true) => {
            "Nothing was written. Run `subagent sync` without --dry-run or --check to make these changes.\n"
        }
        (true, false) => "Commit the files together with .subagent/sync.json.\n",
    }
}
