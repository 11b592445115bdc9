//! The short forms of usage, tool calls, times and sizes.

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::Value;

use super::harmless;
use crate::agent::Tool;
use crate::model::{CostBasis, FileChange, Saving, Usage};
use crate::support::text::{count, shorten};

pub(crate) fn tokens(count: u64) -> String {
    match count {
        0..1000 => count.to_string(),
        1000..10_000 => format!("{:.1}k", count as f64 / 1e3),
        10_000..1_000_000 => format!("{}k", (count + 500) / 1000),
        _ => format!("{:.1}M", count as f64 / 1e6),
    }
}

pub(crate) fn known_tokens(usage: &Usage) -> String {
    if usage.tokens.is_known() { tokens(usage.tokens.total()) } else { "unknown".to_owned() }
}

/// Unknown is never shown as zero, and a lower bound says that it is one.
pub(crate) fn cost(usage: &Usage) -> String {
    match (usage.cost_usd, usage.cost_basis) {
        (None, _) => "cost unknown".to_owned(),
        (Some(dollars), CostBasis::Reported) => format!("${dollars:.4}"),
        (Some(dollars), CostBasis::Estimated) => format!("~${dollars:.4}"),
        (Some(dollars), CostBasis::Unknown) => format!("${dollars:.4} + unknown"),
    }
}

/// `3 turns ↑1.2k ↓340 R45k $0.0123`, with zero parts left out.
pub(crate) fn usage(usage: &Usage) -> String {
    let positive = |value: Option<u64>| value.filter(|value| *value > 0);
    let mut parts =
        Vec::from_iter(positive(usage.turns).map(|turns| count(turns as usize, "turn")));
    let counts = usage.tokens;
    for (sign, value) in [
        ("↑", counts.input),
        ("↓", counts.output),
        ("R", counts.cache_read),
        ("W", counts.cache_write),
    ] {
        parts.extend(positive(value).map(|value| format!("{sign}{}", tokens(value))));
    }
    if !counts.is_known() {
        parts.push("usage unknown".to_owned());
    } else if usage.cost_usd != Some(0.0) {
        parts.push(cost(usage));
    }
    if !usage.complete && counts.is_known() {
        parts.push("(at least)".to_owned());
    }
    parts.join(" ")
}

/// [`usage`], followed by the context size and the model.
pub(crate) fn usage_line(used: &Usage, model: Option<&str>) -> String {
    let context = used.context.filter(|size| *size > 0).map(|size| format!("ctx:{}", tokens(size)));
    let parts = [Some(usage(used)), context, model.map(harmless::line)];
    parts.into_iter().flatten().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ")
}

pub(crate) fn total(used: &Usage) -> String {
    let line = usage(used);
    format!("Total: {}", if line.is_empty() { "no tokens used" } else { &line })
}

/// `None` for nothing.
pub(crate) fn saved(saving: Saving) -> Option<String> {
    match saving.saved_usd {
        None => Some("saved an unknown cost".to_owned()),
        Some(dollars) => (dollars > 0.0).then(|| format!("saved {}", cost(&saving.as_usage()))),
    }
}

/// What tells a task from others: its description, or else its first line.
pub(crate) fn topic<'a>(description: Option<&'a str>, task: &'a str) -> &'a str {
    description.or_else(|| task.trim_start().lines().next()).unwrap_or_default()
}

/// The home folder as `~`.
pub(crate) fn path(path: &Path) -> String {
    let in_home = dirs::home_dir()
        .filter(|home| home.parent().is_some())
        .and_then(|home| Some(Path::new("~").join(path.strip_prefix(home).ok()?)));
    in_home.as_deref().unwrap_or(path).to_string_lossy().trim_end_matches('/').to_owned()
}

pub(crate) fn tool_call(name: &str, arguments: &Value) -> String {
    let text = |keys: &[&str]| keys.iter().find_map(|key| arguments[key].as_str());
    let place = text(&["file_path", "filePath", "path", "dir_path", "absolute_path"])
        .map(|place| shorten(&path(Path::new(place)), 200));
    let folder = place.as_deref().filter(|place| !place.is_empty()).unwrap_or(".");
    let pattern = text(&["pattern"]).map(|pattern| shorten(pattern, 60));
    harmless::line(&match (Tool::named(name), &place, text(&["command"])) {
        (Some(Tool::Bash), _, Some(command)) => format!("$ {}", shorten(command, 60)),
        (Some(Tool::Read), Some(place), _) => {
            match (arguments["offset"].as_u64(), arguments["limit"].as_u64()) {
                (start, Some(limit)) => format!(
                    "read {place}:{}-{}",
                    start.unwrap_or(1),
                    start.unwrap_or(1).saturating_add(limit).saturating_sub(1)
                ),
                (Some(start), None) => format!("read {place}:{start}"),
                (None, None) => format!("read {place}"),
            }
        }
        (Some(Tool::Write), Some(place), _) => {
            match lines_in(text(&["content", "file_text"]).unwrap_or_default()) {
                lines @ 2.. => format!("write {place} ({lines} lines)"),
                _ => format!("write {place}"),
            }
        }
        (Some(Tool::Edit), Some(place), _) => format!("edit {place}"),
        (Some(Tool::List), ..) => format!("ls {folder}"),
        (Some(Tool::Find), ..) => format!("find {} in {folder}", pattern.as_deref().unwrap_or("*")),
        (Some(Tool::Grep), ..) if pattern.is_some() => {
            format!("grep /{}/ in {folder}", pattern.unwrap_or_default())
        }
        _ if arguments.is_null() => name.to_owned(),
        _ => format!("{name} {}", shorten(&arguments.to_string(), 50)),
    })
}

/// A long argument was abridged, and then ends in its count of lines.
fn lines_in(content: &str) -> usize {
    let stated = content
        .strip_suffix(" lines in all]")
        .and_then(|rest| rest.rsplit_once("... [")?.1.parse().ok());
    stated.unwrap_or_else(|| content.lines().count())
}

pub(crate) fn elapsed(time: Duration) -> String {
    match time.as_secs() {
        0..10 => format!("{:.1}s", time.as_secs_f64()),
        seconds @ 10..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

/// `format` is that of `strftime`.
pub(crate) fn local_time(time: Timestamp, format: &str) -> String {
    time.to_zoned_datetime(TimeZone::system()).strftime(format).to_string()
}

pub(crate) fn bytes(size: u64) -> String {
    if size < 1_000_000 {
        format!("{} kB", size.div_ceil(1000))
    } else {
        format!("{:.1} MB", size as f64 / 1e6)
    }
}

/// `2 files changed, +10 -3`.
pub(crate) fn diffstat(changes: &[FileChange]) -> String {
    if changes.is_empty() {
        return "no files changed".to_owned();
    }
    let sum = |lines: fn(&FileChange) -> Option<u64>| {
        changes.iter().filter_map(lines).fold(0, u64::saturating_add)
    };
    format!(
        "{} changed, +{} -{}",
        count(changes.len(), "file"),
        sum(|file| file.insertions),
        sum(|file| file.deletions)
    )
}

/// A line for each file.
pub(crate) fn file_list(changes: &[FileChange]) -> String {
    let counts = |file: &FileChange| match file.insertions.zip(file.deletions) {
        Some((insertions, deletions)) => format!("+{insertions} -{deletions}"),
        None => "binary".to_owned(),
    };
    let width = changes.iter().map(|file| counts(file).len()).max().unwrap_or(0);
    let line = |file| format!("  {:width$}  {}\n", counts(file), harmless::line(&file.path));
    changes.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn token_counts() {
        let shown = [999, 1000, 9999, 10_500, 999_999, 1_000_000].map(tokens);
        assert_eq!(shown, ["999", "1.0k", "10.0k", "11k", "1000k", "1.0M"]);
    }

    #[test]
    fn tool_calls() {
        for (name, arguments, shown) in [
            ("Read", json!({"file_path": "a.rs", "offset": 10, "limit": 5}), "read a.rs:10-14"),
            ("read", json!({"filePath": "a.rs", "offset": 10}), "read a.rs:10"),
            ("write_file", json!({"file_path": "a", "content": "1\n2\n"}), "write a (2 lines)"),
            ("ls", json!({}), "ls ."),
            ("Glob", json!({"pattern": "*.rs"}), "find *.rs in ."),
            ("grep", json!({"pattern": "x", "path": "src"}), "grep /x/ in src"),
            (
                "bash",
                json!({"command": format!("a\n{}", "b".repeat(70))}),
                &format!("$ a {}...", "b".repeat(58)),
            ),
            ("lookup", json!({"id": 1}), r#"lookup {"id":1}"#),
        ] {
            assert_eq!(tool_call(name, &arguments), shown);
        }
    }
}
