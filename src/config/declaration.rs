//! Turns one declaration of a setting into its field, file key, flag, variable and schema.

use crate::support::fields::{FieldResult, Fields};
use crate::support::variables;

/// How a value is written.
pub(super) struct Syntax<T> {
    /// What `--help` calls the value. `None` makes the flag a switch.
    pub(super) placeholder: Option<&'static str>,
    /// Reads a flag or a variable. `None` leaves the setting unset.
    pub(super) parse: fn(&str) -> Result<Option<T>, String>,
    pub(super) read: fn(&mut Fields, &'static str) -> FieldResult<Option<T>>,
}

/// The part of `--help` that a flag is listed in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Topic {
    Backend,
    Checks,
    Sandbox,
    Cache,
    Record,
    Limits,
}

/// Where a setting can be given.
#[derive(Clone, Copy)]
pub(crate) struct Places {
    /// With a topic, it has a flag and a variable, which are named after its field.
    pub(crate) topic: Option<Topic>,
    pub(crate) short: Option<char>,
    /// Its value may hold a password, and is never shown.
    pub(crate) is_private: bool,
    /// Its flag can be given several times, and the values reach `set` as lines.
    pub(crate) is_repeatable: bool,
    pub(crate) in_files: bool,
    /// Its key in files, if that is not the field's name.
    pub(super) key: Option<&'static str>,
    /// Only the first release's settings are read from a table, where a new name is people's own data.
    pub(super) in_tables: bool,
}

/// A setting that files can give.
pub(super) const KEY: Places = Places { in_files: true, ..CALLER };
/// One that a table's column can give too.
pub(super) const COLUMN: Places = Places { in_tables: true, ..KEY };
/// One that no file can give.
pub(super) const CALLER: Places = Places {
    topic: None,
    short: None,
    is_private: false,
    is_repeatable: false,
    in_files: false,
    key: None,
    in_tables: false,
};

impl Places {
    pub(super) const fn flag(self, topic: Topic) -> Self {
        Self { topic: Some(topic), ..self }
    }

    pub(super) const fn short(self, letter: char) -> Self {
        Self { short: Some(letter), ..self }
    }

    pub(super) const fn private(self) -> Self {
        Self { is_private: true, ..self }
    }

    pub(super) const fn repeatable(self) -> Self {
        Self { is_repeatable: true, ..self }
    }

    pub(super) const fn key(self, key: &'static str) -> Self {
        Self { key: Some(key), ..self }
    }
}

/// One setting among the `Values`.
pub(crate) struct Declaration<Values> {
    pub(crate) name: &'static str,
    pub(crate) help: &'static str,
    pub(crate) placeholder: Option<&'static str>,
    pub(crate) places: Places,
    /// Sets it from the text of its flag or variable.
    pub(crate) set: fn(&mut Values, &str) -> Result<(), String>,
    pub(super) read: fn(&mut Values, &mut Fields, &'static str) -> FieldResult<()>,
}

impl<Values> Declaration<Values> {
    pub(super) fn key(&self) -> &'static str {
        self.places.key.unwrap_or(self.name)
    }

    pub(crate) fn variable(&self) -> String {
        format!("{}{}", variables::PREFIX, self.name.to_uppercase())
    }
}

pub(crate) trait Declared: Default + 'static {
    const ALL: &'static [Declaration<Self>];

    /// Takes these settings out of a file's keys.
    fn read(fields: &mut Fields) -> FieldResult<Self> {
        let mut values = Self::default();
        for setting in Self::ALL.iter().filter(|setting| setting.places.in_files) {
            (setting.read)(&mut values, fields, setting.key())?;
        }
        Ok(values)
    }

    /// `self`, with what it leaves open taken from `lower`.
    fn or(self, lower: Self) -> Self;
}

/// Each entry is `NAME: TYPE = SYNTAX, PLACES;`. Its doc comment is its help and its description.
macro_rules! declare {
    (
        $(#[$attribute:meta])*
        struct $values:ident {$(
            #[doc = $help:literal]
            $(#[schemars $schema:tt])?
            $name:ident: $type:ty = $syntax:expr, $places:expr;
        )*}
    ) => {
        $(#[$attribute])*
        pub(crate) struct $values {$(
            #[doc = $help]
            $(#[schemars $schema])?
            pub(crate) $name: Option<$type>,
        )*}

        impl Declared for $values {
            const ALL: &'static [Declaration<Self>] = &[$(Declaration {
                name: stringify!($name),
                help: $help.trim_ascii(),
                placeholder: $syntax.placeholder,
                places: $places,
                set: |values, text| ($syntax.parse)(text).map(|value| values.$name = value),
                read: |values, fields, key| {
                    ($syntax.read)(fields, key).map(|value| values.$name = value)
                },
            }),*];

            fn or(self, lower: Self) -> Self {
                Self { $($name: self.$name.or(lower.$name)),* }
            }
        }
    };
}

pub(super) use declare;
