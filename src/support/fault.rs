//! Errors that carry facts, and keep what went wrong apart from what to do about it.
//!
//! Each folder declares its own with [`faults!`]. They travel in an [`anyhow::Error`], which
//! collects the places on the way up, and are put into words only by [`Wording`].

use std::any::Any;
use std::fmt::{self, Debug, Display};
use std::path::PathBuf;

/// `Display` gives the cause alone.
pub(crate) trait Fault: Display + Debug + Any + Send + Sync {
    /// What the user can do about it.
    fn hint(&self) -> Option<String>;

    fn caused_by(self, source: impl Into<anyhow::Error>) -> anyhow::Error
    where
        Self: Sized,
    {
        Raised { fault: Box::new(self), source: Some(source.into()) }.into()
    }
}

/// Gives every fault one type in an error's chain, so that hints can be found there.
#[derive(Debug, thiserror::Error)]
#[error("{fault}")]
struct Raised {
    fault: Box<dyn Fault>,
    source: Option<anyhow::Error>,
}

pub(crate) fn raise(fault: impl Fault) -> anyhow::Error {
    Raised { fault: Box::new(fault), source: None }.into()
}

fn faults_in(error: &anyhow::Error) -> impl DoubleEndedIterator<Item = &dyn Fault> {
    error.chain().filter_map(|link| link.downcast_ref::<Raised>()).map(|raised| &*raised.fault)
}

/// The outermost fault of this type.
pub(crate) fn find<F: Fault>(error: &anyhow::Error) -> Option<&F> {
    faults_in(error).find_map(|fault| (fault as &dyn Any).downcast_ref())
}

pub(crate) trait OrFault<T> {
    fn or_fault<F: Fault>(self, fault: impl FnOnce() -> F) -> anyhow::Result<T>;
}

impl<T> OrFault<T> for Option<T> {
    fn or_fault<F: Fault>(self, fault: impl FnOnce() -> F) -> anyhow::Result<T> {
        self.ok_or_else(|| raise(fault()))
    }
}

impl<T, E: Into<anyhow::Error>> OrFault<T> for Result<T, E> {
    fn or_fault<F: Fault>(self, fault: impl FnOnce() -> F) -> anyhow::Result<T> {
        self.map_err(|source| fault().caused_by(source))
    }
}

/// An error in words. `Display` gives it as one text, for a warning, a report or a caller.
#[derive(Debug)]
pub(crate) struct Wording {
    pub(crate) cause: String,
    /// The one nearest to the cause comes first.
    pub(crate) hints: Vec<String>,
}

impl Wording {
    pub(crate) fn of(error: &anyhow::Error) -> Self {
        let hints = faults_in(error).rev().filter_map(Fault::hint).collect();
        Self { cause: format!("{error:#}"), hints }
    }

    pub(crate) fn of_fault(fault: &impl Fault) -> Self {
        Self { cause: fault.to_string(), hints: fault.hint().into_iter().collect() }
    }
}

impl From<String> for Wording {
    fn from(cause: String) -> Self {
        Self { cause, hints: Vec::new() }
    }
}

impl Display for Wording {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.hints.iter().fold(self.cause.clone(), |text, hint| joined(&text, hint)))
    }
}

/// A clause goes on the same line, and a sentence on the next.
pub(crate) fn joined(text: &str, hint: &str) -> String {
    let is_apart =
        text.contains('\n') || text.ends_with('.') || hint.starts_with(char::is_uppercase);
    format!("{text}{}{hint}", if is_apart { "\n" } else { "; " })
}

/// How a fact reads in a message.
pub(crate) trait Shown {
    fn shown(&self) -> impl Display;
}

impl Shown for PathBuf {
    fn shown(&self) -> impl Display {
        self.display()
    }
}

impl<T: Shown> Shown for Vec<T> {
    fn shown(&self) -> impl Display {
        self.iter().map(|item| item.shown().to_string()).collect::<Vec<_>>().join(", ")
    }
}

macro_rules! shown_as_displayed {
    ($($type:ty),*) => {
        $(impl Shown for $type {
            fn shown(&self) -> impl Display {
                self
            }
        })*
    };
}

shown_as_displayed!(String, &'static str, char, u32, usize);

/// Declares an enum of faults. A variant's `cause` and `hint` name its fields in braces.
macro_rules! faults {
    ($(#[$doc:meta])* $visibility:vis enum $name:ident {$(
        #[cause($cause:literal)]
        $(#[hint($hint:literal)])?
        $variant:ident $({ $($field:ident: $type:ty),* $(,)? })?,
    )*}) => {
        $(#[$doc])*
        #[derive(Debug)]
        $visibility enum $name {
            $($variant $({ $($field: $type),* })?,)*
        }

        #[allow(unused_variables)]
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                match self {$(
                    Self::$variant $({ $($field),* })? => {
                        $($(let $field = $crate::support::fault::Shown::shown($field);)*)?
                        write!(f, $cause)
                    }
                )*}
            }
        }

        #[allow(unused_variables)]
        impl $crate::support::fault::Fault for $name {
            fn hint(&self) -> Option<String> {
                match self {$(
                    Self::$variant $({ $($field),* })? => {
                        $($(let $field = $crate::support::fault::Shown::shown($field);)*)?
                        None $(.or(Some(format!($hint))))?
                    }
                )*}
            }
        }

        impl From<$name> for anyhow::Error {
            fn from(fault: $name) -> Self {
                $crate::support::fault::raise(fault)
            }
        }
    };
}
pub(crate) use faults;

#[cfg(test)]
mod tests {
    use anyhow::Context;

    use super::*;

    faults!(
        enum Sample {
            #[cause("{path} lacks {keys}")]
            #[hint("add {keys}")]
            Lacks { path: PathBuf, keys: Vec<String> },
            #[cause("nothing was saved")]
            #[hint("Your text is in the record.")]
            Unsaved,
        }
    );

    #[test]
    fn hints_and_facts_survive_the_places_that_are_added_on_the_way_up() {
        let lacks = Sample::Lacks { path: "a.md".into(), keys: vec!["x".into(), "y".into()] };
        let failed = Err::<(), _>(raise(lacks)).context("step 2");
        assert!(matches!(find(failed.as_ref().unwrap_err()), Some(Sample::Lacks { .. })));
        let wording = Wording::of(&failed.or_fault(|| Sample::Unsaved).unwrap_err());
        assert_eq!(wording.cause, "nothing was saved: step 2: a.md lacks x, y");
        assert_eq!(wording.hints, ["add x, y", "Your text is in the record."]);
        assert!(wording.to_string().ends_with("x, y; add x, y\nYour text is in the record."));
    }
}
