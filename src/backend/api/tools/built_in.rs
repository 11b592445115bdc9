//! The tools that need no setting up. All agents of a process share their schemas.

use std::sync::{Arc, LazyLock};

use serde_json::Value;

use super::fence::Fence;
use super::output::{Outcome, schema};
use super::{bash, changes, files, search, web};
use crate::agent::Tool;

pub(super) type Run = fn(&Fence, Value) -> Outcome;

pub(super) struct FileTool {
    pub(super) tool: Tool,
    pub(super) name: &'static str,
    pub(super) description: &'static str,
    pub(super) parameters: Arc<Value>,
    pub(super) run: Run,
}

pub(super) static FILE_TOOLS: LazyLock<[FileTool; 6]> = LazyLock::new(|| {
    let entry = |tool, name, description, parameters, run: Run| FileTool {
        tool,
        name,
        description,
        parameters: Arc::new(schema(parameters)),
        run,
    };
    [
        entry(Tool::Read, "read", files::READ, files::READ_PARAMETERS, files::read),
        entry(Tool::List, "ls", files::LIST, files::LIST_PARAMETERS, files::list),
        entry(Tool::Find, "find", search::FIND, search::FIND_PARAMETERS, search::find),
        entry(Tool::Grep, "grep", search::GREP, search::GREP_PARAMETERS, search::grep),
        entry(Tool::Write, "write", changes::WRITE, changes::WRITE_PARAMETERS, changes::write),
        entry(Tool::Edit, "edit", changes::EDIT, changes::EDIT_PARAMETERS, changes::edit),
    ]
});

/// Those that come with a memory.
pub(super) fn memory_tools(is_read_only: bool) -> impl Iterator<Item = &'static FileTool> {
    let is_for_it = move |file: &&FileTool| match file.tool {
        Tool::Write | Tool::Edit => !is_read_only,
        tool => matches!(tool, Tool::Read | Tool::List),
    };
    FILE_TOOLS.iter().filter(is_for_it)
}

pub(super) static BASH_PARAMETERS: LazyLock<Arc<Value>> =
    LazyLock::new(|| Arc::new(schema(bash::PARAMETERS)));

pub(super) static WEB_PARAMETERS: LazyLock<Arc<Value>> =
    LazyLock::new(|| Arc::new(schema(web::PARAMETERS)));
