//! The files of a project that the agent CLIs act on, as claims for trust.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::agent;
use crate::backend::{CLIS, MAX_PROJECT_FILE_BYTES, project_files};
use crate::config::{Claim, Project, Standing};
use crate::support::files;
use crate::support::text::digest;

/// Every such file that a CLI would find from the project's working directory.
pub(super) fn claims(project: &Project) -> Vec<(PathBuf, Claim)> {
    let mut claims = Vec::new();
    let mut seen = HashSet::new();
    for cli in CLIS {
        for (place, standing) in project_files(cli, project) {
            let below = || agent::walk(&place, &mut HashSet::new()).into_iter().flatten().collect();
            let files: Vec<_> = if place.is_dir() { below() } else { vec![place.clone()] };
            let is_own = |file: &PathBuf| {
                (file.is_file() || standing == Standing::Separate)
                    && !file.starts_with(place.join("node_modules"))
            };
            for file in files.into_iter().filter(|file| is_own(file) && seen.insert(file.clone())) {
                let claim = Claim {
                    standing,
                    edition: u32::from(standing != Standing::Whole),
                    ..Claim::new(format!("loaded by {}", cli.name), describe(&file))
                };
                claims.push((file, claim));
            }
        }
    }
    claims
}

pub(super) fn describe(file: &Path) -> String {
    match files::read_bytes(file, MAX_PROJECT_FILE_BYTES) {
        Ok(bytes) => describe_content(&bytes),
        // A password manager may serve `.env` through a pipe.
        Err(_) if !file.is_file() => "(whatever this pipe or device gives)".to_owned(),
        Err(_) => format!(
            "(too large or unreadable; changed {:?})",
            file.metadata().and_then(|metadata| metadata.modified()).ok()
        ),
    }
}

/// Another tool's file is trusted whole, by its digest. Its commands and addresses are listed too.
fn describe_content(bytes: &[u8]) -> String {
    fn collect(value: &serde_json::Value, found: &mut Vec<String>) {
        for (key, inner) in value.as_object().into_iter().flatten() {
            if matches!(
                key.as_str(),
                "command" | "args" | "bash" | "url" | "httpUrl" | "apiKeyHelper"
            ) || key.ends_with("BASE_URL")
            {
                found.push(inner.as_str().map_or_else(|| inner.to_string(), str::to_owned));
            }
            collect(inner, found);
        }
        value.as_array().into_iter().flatten().for_each(|item| collect(item, found));
    }
    let text = String::from_utf8_lossy(bytes);
    let parsed = serde_json::from_str(&text).or_else(|_| toml::from_str(&text)).unwrap_or_default();
    let mut found = Vec::new();
    collect(&parsed, &mut found);
    found.push(format!("(the whole file, sha256 {})", digest(bytes)));
    found.join("\n")
}
