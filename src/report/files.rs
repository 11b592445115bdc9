//! The reports that go to files: `--junit`, `--summary`, `--html` and `--output-dir`.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::Result;

use super::fault::ReportFault;
use super::masked::{History, MaskedRun};
use super::{html, junit, summary};
use crate::engine::Summary;
use crate::support::files::{real, save, write_error};
use crate::support::secrets::Secrets;
use crate::support::text::slug;

#[derive(Clone, Default)]
pub(crate) struct Files {
    pub(crate) junit: Option<PathBuf>,
    pub(crate) summary: Option<PathBuf>,
    pub(crate) html: Option<PathBuf>,
    pub(crate) output_dir: Option<PathBuf>,
    /// Where each led before the run.
    pub(crate) checked: OnceLock<Vec<PathBuf>>,
}

impl Files {
    fn single(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.junit, &self.summary, &self.html].into_iter().flatten()
    }

    /// Where the reports and this process's own output go, as far as that is to files.
    pub(crate) fn paths(&self) -> Vec<PathBuf> {
        let streams = ["/dev/stdout", "/dev/stderr"].map(PathBuf::from);
        let reports = self.single().chain(&self.output_dir);
        reports.chain(streams.iter().filter(|stream| stream.is_file())).map(|it| real(it)).collect()
    }

    /// A stream's name leads elsewhere once a run is detached.
    fn named(&self) -> impl Iterator<Item = &PathBuf> {
        let all = self.single().chain(&self.output_dir);
        all.filter(|path| !path.starts_with("/dev") && !path.starts_with("/proc"))
    }

    /// Finds out before anything is spent whether the reports can be written.
    pub(crate) fn check(&self) -> Result<()> {
        let mut taken = HashSet::new();
        anyhow::ensure!(self.single().all(|path| taken.insert(path)), ReportFault::SameReportFile);
        self.checked.get_or_init(|| self.named().map(|path| destination(path)).collect());
        let probe_folder =
            |folder: &Path| fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder));
        for path in self.single() {
            let probe = match fs::metadata(path) {
                // Opening a pipe would be taken for the report itself.
                Ok(metadata) if !metadata.is_file() && !metadata.is_dir() => continue,
                Ok(_) => File::options().append(true).open(path),
                Err(_) => std::path::absolute(path)
                    .and_then(|path| probe_folder(path.parent().unwrap_or(&path))),
            };
            probe.map_err(|error| write_error(path, &error))?;
        }
        self.output_dir.iter().try_for_each(|folder| {
            probe_folder(folder).map(drop).map_err(|error| write_error(folder, &error))
        })
    }

    /// Writes every report that it can, and returns the first error.
    pub(crate) fn write(
        &self,
        run: &Summary,
        history: Option<&History<'_>>,
        secrets: &Secrets,
    ) -> Result<()> {
        for (path, before) in self.named().zip(self.checked.get().into_iter().flatten()) {
            anyhow::ensure!(
                destination(path) == *before,
                ReportFault::Redirected { path: path.clone() }
            );
        }
        let run = &MaskedRun::new(run, history, secrets);
        let write = |path: &Option<PathBuf>, render: fn(&MaskedRun<'_>) -> Result<String>| {
            let Some(path) = path else { return Ok(()) };
            let text = render(run)?;
            // The job's summary is shared with the rest of its step, and must stay the same file.
            let shared =
                std::env::var_os("GITHUB_STEP_SUMMARY").is_some_and(|summary| summary == *path);
            let file = File::options()
                .create(true)
                .write(true)
                .append(shared)
                .truncate(!shared)
                .open(path);
            file.and_then(|mut file| file.write_all(text.as_bytes()))
                .map_err(|error| write_error(path, &error))
        };
        let answers = self.output_dir.iter().try_for_each(|folder| write_answers(folder, run));
        answers
            .and(write(&self.junit, junit::render))
            .and(write(&self.summary, summary::render))
            .and(write(&self.html, html::render))
    }
}

/// Also through a link to a file that is not there yet.
fn destination(path: &Path) -> PathBuf {
    real(&fs::read_link(path).map_or_else(|_| path.to_owned(), |to| path.with_file_name(to)))
}

fn write_answers(folder: &Path, run: &MaskedRun<'_>) -> Result<()> {
    let mut taken = HashSet::new();
    for result in run.results() {
        let result = result?;
        let mut name = slug(&result.id);
        while name.is_empty() || !taken.insert(name.to_lowercase()) {
            name.push('_');
        }
        let path = folder.join(format!("{name}.md"));
        if result.has_answer() {
            // A link that an agent left there must not lead the answer elsewhere.
            if path.is_symlink() {
                fs::remove_file(&path).map_err(|error| write_error(&path, &error))?;
            }
            save(&path, result.output.as_bytes())?;
        } else if path.exists() {
            super::console::warning(&format!(
                "{} is from an earlier run, since task {} has no answer now",
                path.display(),
                result.id
            ));
        }
    }
    Ok(())
}
