//! No value is ever put into a command's text, so a placeholder there is a mistake.

use super::fault::ResolveFault;
use crate::support::text::is_spelling;
use crate::support::variables;

/// The first placeholder in a shell command that would mean something in a task. `columns` are
/// those of a template.
pub(super) fn placeholder_in(command: &str, columns: &[String]) -> Option<String> {
    let is_known = |name: &str| match name.split_once('.') {
        _ if columns.iter().any(|column| is_spelling(column, name)) => true,
        Some((first, _)) => matches!(first, "steps" | "inputs" | "item"),
        None => matches!(name, "item" | "input" | "previous" | "round"),
    };
    // `${item}` is the shell's own.
    let opened = command.match_indices('{').filter(|(at, _)| !command[..*at].ends_with('$'));
    let mut names = opened.filter_map(|(at, _)| {
        let inside = &command[at + 1..];
        let end = inside.find(['{', '}', '\n'])?;
        inside[end..].starts_with('}').then(|| &inside[..end])
    });
    let angled = || command.contains("<previous>").then(|| "<previous>".to_owned());
    names.find(|name| is_known(name)).map(|name| format!("{{{name}}}")).or_else(angled)
}

/// The variable that holds what the placeholder would, if there is one.
fn variable_for(placeholder: &str, columns: &[String]) -> Option<String> {
    let name = placeholder.trim_matches(['{', '}']);
    let is_column = columns.iter().any(|column| is_spelling(column, name));
    match name.strip_prefix("item.") {
        _ if name == "item" => Some(variables::ITEM.to_owned()),
        field => field.or(is_column.then_some(name)).map(variables::of_item),
    }
}

pub(super) fn in_run(placeholder: &str) -> ResolveFault {
    let fix = match variable_for(placeholder, &[]) {
        Some(variable) => format!("write \"${variable}\""),
        None => format!(
            "add `env: {{VALUE: \"{placeholder}\"}}` and write \"$VALUE\", or pass it as `stdin`"
        ),
    };
    ResolveFault::PlaceholderInCommand { placeholder: placeholder.to_owned(), fix }
}

/// A warning, since a check with such text has always been run as it is.
pub(super) fn in_check(command: &str, columns: &[String]) -> Option<String> {
    let placeholder = placeholder_in(command, columns)?;
    let fix = match variable_for(&placeholder, columns) {
        Some(variable) => format!("write \"${variable}\""),
        None => {
            "the answer is on its stdin, and a `run` step can take other values by `env`".to_owned()
        }
    };
    Some(format!(
        "{placeholder} in a check is not filled in, since no value is put into a command; {fix}"
    ))
}
