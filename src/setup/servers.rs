//! The MCP servers that an agent only names, from the project's `.mcp.json`.

use std::path::PathBuf;

use super::cli_files;
use super::loaded::Setup;
use crate::agent::Services;
use crate::backend::MAX_PROJECT_FILE_BYTES;
use crate::config::{Claim, Project};
use crate::support::fault::Wording;
use crate::support::files;

/// Adds those that the nearest file defines, if that is trusted. Returns warnings about the others.
pub(crate) fn look_up_servers(
    services: &mut Services,
    setup: &Setup,
    place: &Project,
) -> Vec<String> {
    let mut warnings = Vec::new();
    let mut names = services.references.clone();
    names.retain(|name| !services.servers.contains_key(name));
    for name in names {
        let look_in = |file: PathBuf| {
            let text = files::read_optional(&file, MAX_PROJECT_FILE_BYTES);
            let text = text.map_err(|error| Wording::of(&error).to_string()).transpose()?;
            Some((text.and_then(|text| Services::server_in(&text, &name)).transpose()?, file))
        };
        let found = place.levels().map(|level| level.join(".mcp.json")).find_map(look_in);
        let Some((server, file)) = found else { continue };
        // Trust in the file is the same, whoever starts its servers.
        let claim = Claim::new("loaded by claude", cli_files::describe(&file));
        match server {
            Err(problem) => warnings.push(format!("{}: {problem}", file.display())),
            Ok(server) if setup.require_trust(&file, &claim).is_ok() => {
                services.servers.insert(name, server);
            }
            Ok(_) => warnings.push(format!(
                "the MCP server `{name}` is in {}, which needs your trust; see `subagent trust`",
                file.display()
            )),
        }
    }
    warnings
}
