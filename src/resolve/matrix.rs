//! Multiplies a task by `--matrix` and `--repeat`.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use super::fault::ResolveFault;
use super::options::Options;
use super::twist::Twist;
use crate::input::{Axis, BestOf, Dimension};
use crate::model::{Cell, Variant};

const MAX_VARIANTS: usize = 1000;

/// Every variant, with how it is set up. It is empty for a run that is no eval.
pub(super) struct Matrix {
    pub(super) variants: Vec<(Variant, Twist)>,
    repeats: Option<u32>,
}

impl Matrix {
    pub(super) fn of(options: &Options) -> Result<Self> {
        let mut axes = BTreeMap::<Dimension, Vec<&str>>::new();
        for Axis { key, values } in &options.matrix {
            for value in values {
                let known = axes.entry(*key).or_default();
                let repeated =
                    || ResolveFault::RepeatedValue { key: key.to_string(), value: value.clone() };
                ensure!(!known.contains(&value.as_str()), repeated());
                known.push(value);
            }
        }
        let count = axes.values().fold(1_usize, |count, values| count.saturating_mul(values.len()));
        ensure!(count <= MAX_VARIANTS, ResolveFault::TooManyVariants { limit: MAX_VARIANTS });
        let plain = (Variant::default(), Twist { is_trial: true, ..Twist::default() });
        let mut variants = Vec::from_iter(options.is_eval().then_some(plain));
        for (key, values) in axes {
            let crossed = variants
                .iter()
                .flat_map(|it| values.iter().map(move |value| with(it.clone(), key, value)));
            variants = crossed.collect::<Result<_>>()?;
        }
        Ok(Self { variants, repeats: options.repeat })
    }

    /// How many tasks each that was written becomes.
    pub(super) fn factor(&self) -> usize {
        self.variants.len().max(1).saturating_mul(self.repeats.unwrap_or(1) as usize)
    }

    /// The id and the place of each repeat of a case, as in `sum@haiku@2`.
    pub(super) fn cells(
        &self,
        case: &str,
        variant: &Variant,
    ) -> impl Iterator<Item = (String, Cell)> {
        let values: Vec<_> = variant.0.values().map(String::as_str).collect();
        let name = if values.is_empty() {
            case.to_owned()
        } else {
            format!("{case}@{}", values.join(","))
        };
        (1..=self.repeats.unwrap_or(1)).map(move |repeat| {
            let id = self.repeats.map_or_else(|| name.clone(), |_| format!("{name}@{repeat}"));
            (id, Cell { case: case.to_owned(), variant: variant.clone(), repeat })
        })
    }
}

/// Fails if the candidates would not run on what their variant is named for.
pub(super) fn check_candidates(twist: &Twist, best_of: &BestOf) -> Result<()> {
    let (has_backend, has_model) =
        (twist.settings.backend.is_some(), twist.settings.model.is_some());
    let overrides = |route: &String| has_backend || (has_model && route.contains(':'));
    ensure!(!best_of.0.iter().flatten().any(overrides), ResolveFault::ChosenTwice);
    Ok(())
}

fn with(
    (mut variant, mut twist): (Variant, Twist),
    key: Dimension,
    value: &str,
) -> Result<(Variant, Twist)> {
    variant.0.insert(key.to_string(), value.to_owned());
    let given = Some(value.to_owned());
    match key {
        Dimension::Agent => twist.agent = given,
        Dimension::Backend => twist = twist.on(value),
        Dimension::Effort => twist.settings.effort = value.parse().ok(),
        Dimension::Model => {
            ensure!(twist.settings.model.is_none(), ResolveFault::ChosenTwice);
            twist.settings.model = given;
        }
        Dimension::Profile => twist.settings.profile = given,
    }
    Ok((variant, twist))
}
