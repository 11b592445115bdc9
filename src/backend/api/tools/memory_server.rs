//! The file tools as an MCP server, which gives a CLI the folder of a memory and nothing else.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use super::built_in::{FileTool, memory_tools};
use super::fence::Fence;
use super::habits::fit;
use super::output::Refusal;
use crate::agent::McpServer;
use crate::mcp::{Offer, serve_tools};
use crate::model::Memory;

/// The first argument that makes this binary that server. The folder and the access follow.
pub(crate) const ARGUMENT: &str = "__memory";
const WRITABLE: &str = "write";

pub(crate) fn entry(memory: &Memory) -> io::Result<McpServer> {
    let access = if memory.is_read_only { "read" } else { WRITABLE };
    Ok(McpServer::Stdio {
        command: std::env::current_exe()?.to_string_lossy().into_owned(),
        args: [ARGUMENT, &memory.folder.to_string_lossy(), access].map(str::to_owned).into(),
        env: indexmap::IndexMap::new(),
    })
}

pub(crate) fn serve(mut args: impl Iterator<Item = OsString>) -> io::Result<()> {
    let folder = PathBuf::from(args.next().ok_or(io::ErrorKind::InvalidInput)?);
    let is_read_only = args.next().is_none_or(|access| access != WRITABLE);
    let offer = |file: &FileTool| Offer {
        description: format!("{} Here the working directory is your memory.", file.description),
        parameters: file.parameters.as_object().cloned().unwrap_or_default(),
    };
    serve_tools(
        memory_tools(is_read_only).map(|it| (it.name, offer(it))),
        move |name, arguments| {
            let file = memory_tools(is_read_only).find(|file| file.name == name);
            let (file, wanted) = (file.ok_or("there is no such tool")?, Arc::new(()));
            let mut fence = Fence::new(&folder, Arc::downgrade(&wanted));
            (fence.memory, fence.is_for_memory) = (Some(folder.clone()), true);
            let outcome = (file.run)(&fence, fit(arguments, &file.parameters, true).into());
            outcome.map(|it| it.text).map_err(Refusal::into_text)
        },
    )
}
