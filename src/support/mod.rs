//! Small pieces that know nothing about agents or runs.

pub(crate) mod fields;
pub(crate) mod files;
pub(crate) mod schema;
pub(crate) mod secrets;
pub(crate) mod span;
pub(crate) mod text;
pub(crate) mod yaml;

#[cfg(test)]
pub(crate) fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
