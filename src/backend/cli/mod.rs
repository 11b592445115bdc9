//! The agent CLIs: for each, how to build its command and how to decode its stream.

mod adapter;
mod backend;
mod claude;
mod codex;
mod copilot;
mod fault;
mod gemini;
mod guard;
mod json;
mod launch;
mod list;
mod opencode;
mod pi;
pub(crate) mod program;
mod servers;
mod sessions;
mod shelf;
mod steering;
mod surroundings;
mod text;

pub(crate) use adapter::Cli;
pub(crate) use gemini::gemini_tool_name;
pub(crate) use guard::{MAX_PROJECT_FILE_BYTES, project_files};
pub(crate) use launch::Launch;
pub(crate) use list::{CLIS, TEXT, cli_named};
pub(crate) use shelf::collect_abandoned;
pub(crate) use surroundings::INSTRUCTIONS;

#[cfg(test)]
mod tests {
    use std::sync::LazyLock;

    use proptest::prelude::*;
    use proptest::sample::{Index, select};

    use super::CLIS;
    use super::adapter::Cli;
    use crate::backend::Prices;
    use crate::backend::errors::judge;
    use crate::backend::prices::Billing;
    use crate::backend::transcript::Transcript;
    use crate::process::Exit;
    use std::path::Path;

    /// The lines of every recording, for each CLI.
    static RECORDED: LazyLock<Vec<Vec<String>>> = LazyLock::new(|| {
        let lines = |cli: &Cli| {
            let folder =
                Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/streams").join(cli.name);
            let recordings = crate::support::files::list(&folder)
                .unwrap()
                .into_iter()
                .filter(|path| path.extension().unwrap() == "jsonl");
            let text: String =
                recordings.map(|path| std::fs::read_to_string(path).unwrap()).collect();
            text.lines().filter(|line| line.len() < 3000).map(str::to_owned).collect()
        };
        CLIS.map(lines).to_vec()
    });

    const SPLICES: [&[u8]; 12] = [
        b"",
        b"null",
        b"18446744073709551615",
        b"-1",
        b"1e308",
        b"\"\"",
        b"[]",
        b"{}",
        b"\\ud83d",
        b"\\",
        b"\xff",
        b"\"retry after 1e400\"",
    ];

    /// Puts `splice` at a place in the line, or in place of the value that follows it.
    fn damage(line: &str, place: Index, splice: &[u8], whole_value: bool) -> Vec<u8> {
        let line = line.as_bytes();
        let find = |from: usize, bytes: &[u8]| {
            line[from..]
                .iter()
                .position(|byte| bytes.contains(byte))
                .map_or(line.len(), |at| from + at)
        };
        let at = place.index(line.len() + 1);
        let start = if whole_value { (find(at, b":") + 1).min(line.len()) } else { at };
        let end = if whole_value { find(start, b",}") } else { at };
        [&line[..start], splice, &line[end..]].concat()
    }

    proptest! {
        #![proptest_config(crate::support::seeded())]

        #[test]
        fn damaged_streams_give_a_verdict_and_a_sane_bill(
            which in 0..CLIS.len(),
            lines in prop::collection::vec((any::<Index>(), any::<Index>(), select(&SPLICES[..]), any::<bool>()), 0..12),
        ) {
            let (mut decoder, mut transcript) = ((CLIS[which].decoder)(), Transcript::default());
            for (line, place, splice, whole_value) in lines {
                decoder.line(&damage(line.get::<String>(&RECORDED[which]), place, splice, whole_value), &mut transcript);
            }
            decoder.finish(&Exit::Code(0), None, &mut transcript);
            let failure = judge("cli", &transcript, &Exit::Code(0), false, "");
            prop_assert_eq!(failure.is_none(), transcript.verdict == crate::backend::transcript::Verdict::Succeeded);
            let usage = Prices::default().usage(&transcript.meter, Billing { backend: "cli", model: None, is_local: true });
            prop_assert!(usage.cost_usd.is_none_or(|cost| cost.is_finite() && cost >= 0.0), "{usage:?}");
        }
    }
}
