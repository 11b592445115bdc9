//! The flags and variables of the declared settings.

use std::marker::PhantomData;

use clap::builder::BoolishValueParser;
use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Command, ValueHint};
use clap_complete::ArgValueCandidates;

use super::completions;
use crate::config::{Declaration, Declared, Limits, Settings, Topic, typed_param};

const PARAMS: &str = "params";

#[derive(Clone, Default)]
pub(super) struct SettingFlags<For = ForNewRun> {
    pub(super) settings: Settings,
    pub(super) limits: Limits,
    command: PhantomData<For>,
}

/// Which settings a command takes.
pub(super) trait Choice: Clone + Default {
    fn takes(name: &str, topic: Topic) -> bool;

    /// A default in the environment must not beat the flags that an earlier run was given.
    fn takes_variables(_: Topic) -> bool {
        true
    }
}

#[derive(Clone, Default)]
pub(super) struct ForNewRun;

#[derive(Clone, Default)]
pub(super) struct ForResume;

#[derive(Clone, Default)]
pub(super) struct ForReply;

#[derive(Clone, Default)]
pub(super) struct ForPruning;

impl Choice for ForPruning {
    fn takes(name: &str, _: Topic) -> bool {
        matches!(name, "cache_dir" | "cache_size")
    }
}

impl Choice for ForNewRun {
    fn takes(_: &str, _: Topic) -> bool {
        true
    }
}

impl Choice for ForResume {
    fn takes(name: &str, topic: Topic) -> bool {
        matches!(topic, Topic::Limits | Topic::Sandbox)
            || matches!(name, "backend" | "model" | "effort" | PARAMS | "check" | "check_rounds")
    }

    fn takes_variables(topic: Topic) -> bool {
        topic == Topic::Limits
    }
}

impl Choice for ForReply {
    fn takes_variables(_: Topic) -> bool {
        false
    }

    fn takes(name: &str, topic: Topic) -> bool {
        matches!(topic, Topic::Limits | Topic::Sandbox)
            || matches!(name, "attach" | "effort" | PARAMS | "check" | "check_rounds" | "isolate")
    }
}

pub(super) fn heading(topic: Topic) -> &'static str {
    match topic {
        Topic::Backend => "Backend and tools",
        Topic::Checks => "Checks",
        Topic::Sandbox => "Sandbox",
        Topic::Cache => "Cache",
        Topic::Record => "Record",
        Topic::Limits => "Limits",
    }
}

fn long<T>(setting: &Declaration<T>) -> String {
    setting.name.replace('_', "-")
}

fn flag<T>(setting: &Declaration<T>) -> Arg {
    let arg = Arg::new(setting.name)
        .long(long(setting))
        .short(setting.places.short)
        .env(setting.variable())
        .hide_env_values(setting.places.is_private)
        .help(setting.help)
        .help_heading(setting.places.topic.map(heading));
    let Some(placeholder) = setting.placeholder else {
        return arg.action(ArgAction::SetTrue).value_parser(BoolishValueParser::new());
    };
    let action = if setting.places.is_repeatable { ArgAction::Append } else { ArgAction::Set };
    let arg = arg.value_name(placeholder).action(action);
    match setting.name {
        "backend" => arg.add(ArgValueCandidates::new(completions::backends)),
        "profile" => arg.add(ArgValueCandidates::new(completions::profiles)),
        _ if placeholder == "FILE" => arg.value_hint(ValueHint::FilePath),
        _ if placeholder == "DIR" => arg.value_hint(ValueHint::DirPath),
        _ => arg,
    }
}

pub(super) fn key_value(text: &str) -> Result<(String, String), String> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    pair.map(|(key, value)| (key.to_owned(), value.to_owned()))
        .ok_or_else(|| "write it as KEY=VALUE".to_owned())
}

/// It sets one of `params`, so it is not made from their declaration.
fn param_flag() -> Arg {
    Arg::new(PARAMS)
        .long("param")
        .value_name("KEY=VALUE")
        .value_parser(key_value)
        .action(ArgAction::Append)
        .help("A model parameter for the api backend, such as temperature=0.2 (repeatable)")
        .help_heading(heading(Topic::Backend))
}

impl<For: Choice> SettingFlags<For> {
    fn offered<T: Declared>() -> impl Iterator<Item = &'static Declaration<T>> {
        T::ALL.iter().filter(|it| it.places.topic.is_some_and(|topic| For::takes(it.name, topic)))
    }

    fn flags<T: Declared>() -> impl Iterator<Item = Arg> {
        Self::offered::<T>().map(|setting| {
            let has_variable = setting.places.topic.is_some_and(For::takes_variables);
            // Such a flag goes over what an earlier run had, and so has no default.
            let help = setting.help.split(" [default").next().unwrap_or_default();
            if has_variable { flag(setting) } else { flag(setting).env(None).help(help) }
        })
    }

    /// The values are checked here, since the parser's own errors would repeat a password.
    fn read<T: Declared>(matches: &ArgMatches) -> Result<T, clap::Error> {
        let mut values = T::default();
        for setting in Self::offered::<T>() {
            let source = match matches.value_source(setting.name) {
                Some(ValueSource::CommandLine) => String::new(),
                Some(ValueSource::EnvVariable) => format!(" (from {})", setting.variable()),
                _ => continue,
            };
            let text = match setting.placeholder {
                Some(_) => {
                    let values = matches.get_many::<String>(setting.name).unwrap_or_default();
                    values.map(String::as_str).collect::<Vec<_>>().join("\n")
                }
                None => matches.get_flag(setting.name).to_string(),
            };
            (setting.set)(&mut values, &text).map_err(|problem| {
                let message = format!("--{}{source}: {problem}\n", long(setting));
                clap::Error::raw(ErrorKind::ValueValidation, message)
            })?;
        }
        Ok(values)
    }
}

impl<For: Choice> clap::Args for SettingFlags<For> {
    fn augment_args(command: Command) -> Command {
        let param = For::takes(PARAMS, Topic::Backend).then(param_flag);
        command.args(Self::flags::<Settings>().chain(param).chain(Self::flags::<Limits>()))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<For: Choice> clap::FromArgMatches for SettingFlags<For> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let pairs = matches.try_get_many::<(String, String)>(PARAMS).ok().flatten();
        let params = pairs.map(|pairs| pairs.cloned().map(typed_param).collect());
        Ok(Self {
            settings: Settings { params, ..Self::read(matches)? },
            limits: Self::read(matches)?,
            command: PhantomData,
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}
