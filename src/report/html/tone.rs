//! The page's colours by what they mean, and the numbers of its drawings.

use std::fmt;

use anstyle::Style;

use crate::report::console::{BAD, GOOD, NOTABLE};

/// It is shown as the name of a class.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Tone {
    Good,
    Bad,
    Notable,
    Faint,
}

impl From<Style> for Tone {
    fn from(style: Style) -> Self {
        let tones = [(GOOD, Self::Good), (BAD, Self::Bad), (NOTABLE, Self::Notable)];
        tones.into_iter().find(|(own, _)| *own == style).map_or(Self::Faint, |(_, tone)| tone)
    }
}

impl fmt::Display for Tone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Good => "good",
            Self::Bad => "bad",
            Self::Notable => "notable",
            Self::Faint => "faint",
        })
    }
}

/// A share of a drawing's width or height, so that it fits any screen with its text at full size.
#[derive(Clone, Copy)]
pub(super) struct Share(pub(super) f64);

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.2}%", self.0 * 100.0)
    }
}
