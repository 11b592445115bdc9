//! Where settings come from: folders, config files, profiles and trust.

mod declaration;
mod effort;
mod fault;
mod file;
mod places;
mod power;
mod profile;
mod settings;
mod syntax;
mod trust;

pub(crate) use declaration::{Declaration, Declared, Topic};
pub(crate) use effort::Effort;
pub(crate) use file::{Config, Price};
pub(crate) use places::{Home, Project};
pub(crate) use power::{Bounds, is_reserved_param};
pub(crate) use profile::{Credentials, Profile};
pub(crate) use settings::{Limits, Settings};
pub(crate) use syntax::{check_url, check_variable_name, typed_param};
pub(crate) use trust::{Claim, Standing, Trust};

use self::fault::ConfigFault;
use crate::support::text::is_plain_name;

/// Checks a name that becomes a file name.
pub(crate) fn check_name(kind: &str, name: &str) -> anyhow::Result<()> {
    const LONGEST: usize = 100;
    anyhow::ensure!(!name.trim().is_empty(), ConfigFault::EmptyName { kind: kind.to_string() });
    anyhow::ensure!(
        is_plain_name(name) && name.len() <= LONGEST,
        ConfigFault::InvalidName {
            longest: LONGEST,
            kind: kind.to_string(),
            name: name.to_string()
        }
    );
    Ok(())
}
