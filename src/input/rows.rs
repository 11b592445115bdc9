//! A task file as rows, whatever its format.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use indexmap::IndexMap;
use serde_json::Value;
use serde_json::value::RawValue;

use super::fault::InputFault;
use super::row::{Row, Wanted};
use super::source::{Source, Syntax};
use super::{lines, table};
use crate::support::files::{self, MIB};
use crate::support::yaml::{self, Rules};

const MAX_BYTES: usize = 256 * MIB;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize, serde::Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub(crate) enum FileFormat {
    Json,
    Jsonl,
    Yaml,
    Csv,
    Tsv,
    Lines,
}

pub(crate) struct TaskFile {
    pub(super) name: String,
    pub(super) folder: PathBuf,
    bytes: Vec<u8>,
    format: Option<FileFormat>,
}

/// A task file whose text and format are settled.
pub(super) struct Rows<'a> {
    pub(super) name: &'a str,
    wanted: Wanted<'a>,
    text: String,
    pub(super) format: FileFormat,
    is_guessed: bool,
    is_nul_ended: bool,
}

impl TaskFile {
    /// `-` is stdin.
    pub(crate) fn open(path: &Path, format: Option<FileFormat>) -> Result<Self> {
        if path == Path::new("-") {
            let bytes =
                files::read_limited(std::io::stdin(), 0, MAX_BYTES).context("cannot read stdin")?;
            return Ok(Self { format, ..Self::named("stdin", bytes) });
        }
        let bytes = files::read_named_bytes(path, MAX_BYTES)
            .with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self::at(path, bytes, format))
    }

    pub(super) fn at(path: &Path, bytes: Vec<u8>, format: Option<FileFormat>) -> Self {
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let format = format.or(match extension.as_str() {
            "json" => Some(FileFormat::Json),
            "jsonl" | "ndjson" => Some(FileFormat::Jsonl),
            "yaml" | "yml" => Some(FileFormat::Yaml),
            "csv" => Some(FileFormat::Csv),
            "tsv" | "tab" => Some(FileFormat::Tsv),
            _ => None,
        });
        let folder = path.parent().unwrap_or(path).to_owned();
        Self { name: path.display().to_string(), folder, bytes, format }
    }

    pub(super) fn named(name: &str, bytes: Vec<u8>) -> Self {
        Self { name: name.to_owned(), folder: PathBuf::new(), bytes, format: None }
    }

    pub(super) fn rows<'a>(&'a mut self, wanted: Wanted<'a>) -> Result<Rows<'a>> {
        let bytes = std::mem::take(&mut self.bytes);
        let is_nul_ended = wanted.is_only_item()
            && matches!(self.format, None | Some(FileFormat::Lines))
            && lines::is_nul_ended(&bytes);
        let (text, format) = if is_nul_ended {
            (String::from_utf8_lossy(&bytes).into_owned(), Some(FileFormat::Lines))
        } else {
            (without_fence(files::decode(bytes)), self.format)
        };
        ensure!(
            is_nul_ended || !text.contains('\0'),
            InputFault::NotText { file: self.name.clone() }
        );
        let is_guessed = format.is_none();
        let format = format.unwrap_or_else(|| guess_format(&text, wanted));
        Ok(Rows { name: &self.name, wanted, text, format, is_guessed, is_nul_ended })
    }
}

/// Models put a list or a table in a code fence. Its lines are left blank, so that places stay true.
fn without_fence(text: String) -> String {
    let start = text.len() - text.trim_start().len();
    let fenced = text.trim().strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    match fenced.and_then(|fenced| fenced.split_once('\n')) {
        Some((_, inside)) if inside.ends_with('\n') && !inside.contains("\n```") => {
            format!("{}\n{inside}", &text[..start])
        }
        _ => text,
    }
}

fn guess_format(whole: &str, wanted: Wanted<'_>) -> FileFormat {
    let text = whole.trim_start();
    let first = text
        .lines()
        .find(|line| !line.starts_with('#') && !line.trim().is_empty())
        .unwrap_or_default()
        .trim_end();
    // `[id].tsx` and `{a,b}.rs` are lines, but a JSON list with a slip in it is still JSON.
    let inside = text.trim_start_matches(|c: char| matches!(c, '[' | '{') || c.is_whitespace());
    if text.starts_with(['[', '{']) && inside.starts_with(['"', '}', ']'])
        || serde_json::from_str::<Vec<&RawValue>>(text).is_ok()
    {
        return FileFormat::Json;
    }
    let entry =
        first.strip_prefix("- ").is_some_and(|rest| rest.contains(": ") || rest.ends_with(':'));
    let flow = text.strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with('{'));
    match wanted {
        _ if flow => FileFormat::Yaml,
        _ if wanted.is_only_item() => FileFormat::Lines,
        _ if entry || first.starts_with("[{") => FileFormat::Yaml,
        _ if matches!(first, "---" | "-" | "tasks:" | "steps:") => FileFormat::Yaml,
        Wanted::Tasks if !table::is_task_table(whole) => FileFormat::Lines,
        _ => FileFormat::Csv,
    }
}

impl Rows<'_> {
    /// The whole of a chain's file as one value. `None` for a table or plain lines.
    pub(super) fn pipeline(&self) -> Result<Option<(Source, Value)>> {
        let has_steps = |line: &str| {
            line.split_once(':').is_some_and(|(key, rest)| {
                key == "steps" && (rest.trim().is_empty() || rest.trim().starts_with(['[', '#']))
            })
        };
        let (syntax, root) = match self.format {
            FileFormat::Json | FileFormat::Jsonl => {
                let values = serde_json::Deserializer::from_str(&self.text).into_iter();
                let values: Result<Vec<Value>, _> = values.collect();
                let mut values = values.map_err(|error| self.not_json(&error))?;
                let is_whole = |value: &Value| {
                    value
                        .as_object()
                        .map_or(value.is_array(), |it| it.keys().any(|key| is_list_key(key)))
                };
                match &mut values[..] {
                    [only] if is_whole(only) => (Syntax::Json, only.take()),
                    _ => (Syntax::JsonValues, values.into()),
                }
            }
            // Each line of a pipeline would otherwise be paid for as a task.
            _ if self.format == FileFormat::Yaml
                || (self.is_guessed && self.text.lines().any(has_steps)) =>
            {
                (Syntax::Yaml, self.yaml()?.to_pipeline())
            }
            _ => return Ok(None),
        };
        Ok(Some((Source { name: self.name.to_owned(), text: self.text.clone(), syntax }, root)))
    }

    fn not_json(&self, error: &serde_json::Error) -> anyhow::Error {
        let file = self.name.to_owned();
        anyhow!(InputFault::NotJson { file, line: error.line(), error: error.to_string() })
    }

    fn yaml(&self) -> Result<yaml::Node> {
        yaml::parse(&self.text, Rules { growth: MAX_BYTES, repeats: false })
            .map_err(|error| error.in_file(self.name))
    }

    /// Says which lines are passed over only because the text was taken for a table of tasks.
    pub(super) fn warning(&self) -> Option<String> {
        let line = (self.is_guessed && self.format == FileFormat::Csv)
            .then(|| table::header_below_title(&self.text))??;
        Some(format!(
            "{}: line {line} is taken for a table's header, and the lines above it are no tasks. If each line is a task, pass --file-format lines",
            self.name
        ))
    }

    /// Calls `each` with every row that is not blank.
    pub(super) fn each(&self, mut each: impl FnMut(Row) -> Result<()>) -> Result<()> {
        let text = self.text.as_str();
        if text.trim().is_empty() {
            return Ok(());
        }
        let mut number = 0;
        let mut each = |row: Row| {
            number += 1;
            let line = Some(row.line);
            each(row).with_context(|| place(Some(self.name), "entry", number, line))
        };
        match self.format {
            FileFormat::Json | FileFormat::Jsonl => self.json_rows(&mut each),
            FileFormat::Yaml => self.yaml_rows(&mut each),
            FileFormat::Csv | FileFormat::Tsv => {
                table::rows(self.name, text, self.wanted, &mut each)
            }
            FileFormat::Lines if self.is_nul_ended => (1..)
                .zip(text.split_terminator('\0'))
                .try_for_each(|(line, item)| each(Row { line, value: item.into() })),
            FileFormat::Lines => lines::items(text)
                .try_for_each(|(line, item)| each(Row { line, value: item.into() })),
        }
    }

    /// Takes a list, or values one after another. Rows are parsed one at a time, to spare memory.
    fn json_rows(&self, each: &mut dyn FnMut(Row) -> Result<()>) -> Result<()> {
        let text = self.text.as_str();
        let mut values: Vec<&RawValue> = serde_json::Deserializer::from_str(text)
            .into_iter()
            .collect::<Result<_, _>>()
            .map_err(|error| self.not_json(&error))?;
        if let [only] = values[..] {
            let wrapper: IndexMap<String, &RawValue> =
                serde_json::from_str(only.get()).unwrap_or_default();
            let list = wrapper
                .iter()
                .find(|(key, _)| wrapper.len() == 1 && is_list_key(key))
                .map_or(only, |(_, list)| list);
            values = serde_json::from_str(list.get()).unwrap_or(values);
        }
        let (mut line, mut counted) = (1, 0);
        for raw in values {
            let offset = raw.get().as_ptr().addr() - text.as_ptr().addr();
            line += text[counted..offset].matches('\n').count();
            counted = offset;
            let mut value = serde_json::from_str(raw.get())
                .with_context(|| format!("{}:{line}: this entry cannot be read", self.name))?;
            if matches!(self.wanted, Wanted::Columns(_)) {
                respell(&mut value, raw);
            }
            each(Row { line, value })?;
        }
        Ok(())
    }

    fn yaml_rows(&self, each: &mut dyn FnMut(Row) -> Result<()>) -> Result<()> {
        let root = self.yaml()?;
        let wrapped = root.as_map().filter(|map| map.len() == 1).and_then(IndexMap::first);
        let list = wrapped.filter(|(key, _)| is_list_key(key)).map_or(&root, |(_, list)| list);
        ensure!(
            list.as_list().is_some() || list.is_null(),
            InputFault::NotAList { file: self.name.to_string(), line: list.line }
        );
        list.as_list().unwrap_or_default().iter().try_for_each(|node| {
            let value = match self.wanted {
                Wanted::Tasks => node.to_settings(),
                Wanted::Columns(_) => node.to_data(),
            };
            each(Row { line: node.line, value })
        })
    }
}

/// Puts back numbers as they were typed, since `1.10` is as likely a version as a quantity.
fn respell(value: &mut Value, typed: &RawValue) {
    match value {
        Value::Number(number) if number.to_string() != typed.get() => *value = typed.get().into(),
        Value::Array(values) => {
            let typed: Vec<_> = serde_json::from_str(typed.get()).unwrap_or_default();
            values.iter_mut().zip(typed).for_each(|(value, typed)| respell(value, typed));
        }
        Value::Object(values) => {
            let typed: IndexMap<String, _> = serde_json::from_str(typed.get()).unwrap_or_default();
            values.values_mut().zip(typed).for_each(|(value, (_, typed))| respell(value, typed));
        }
        _ => {}
    }
}

pub(super) fn is_list_key(key: &str) -> bool {
    ["tasks", "steps", "chain"].iter().any(|word| key.eq_ignore_ascii_case(word))
}

/// How an error names a task or a step.
pub(crate) fn place(file: Option<&str>, noun: &str, number: usize, line: Option<usize>) -> String {
    match (file, line) {
        (Some(file), Some(line)) => format!("{file}:{line}: {noun} {number}"),
        (Some(file), None) => format!("{file}: {noun} {number}"),
        (None, _) => format!("{noun} {number}"),
    }
}
