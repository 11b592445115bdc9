//! Small pieces that know nothing about agents or runs.

pub(crate) mod answer;
pub(crate) mod fault;
pub(crate) mod fields;
pub(crate) mod files;
pub(crate) mod json;
pub(crate) mod repository;
pub(crate) mod schema;
pub(crate) mod secrets;
pub(crate) mod span;
pub(crate) mod statistics;
pub(crate) mod text;
pub(crate) mod variables;
pub(crate) mod yaml;

/// Property tests repeat exactly, unless `PROPTEST_RNG_SEED` asks for other cases.
#[cfg(test)]
pub(crate) fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    let config = Config::default();
    let rng_seed =
        if config.rng_seed == RngSeed::Random { RngSeed::Fixed(1) } else { config.rng_seed };
    Config { rng_seed, failure_persistence: None, max_global_rejects: u32::MAX, ..config }
}

/// The same with this many cases, such as few for a test that starts programs. `PROPTEST_CASES` still holds.
#[cfg(test)]
pub(crate) fn seeded_with(cases: u32) -> proptest::test_runner::Config {
    let config = seeded();
    let is_chosen = std::env::var_os("PROPTEST_CASES").is_some();
    proptest::test_runner::Config { cases: if is_chosen { config.cases } else { cases }, ..config }
}
