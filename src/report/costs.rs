//! Sums of what runs have spent: a table, JSON or CSV.

use std::fmt;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::table::align;
use super::{forms, harmless};
use crate::model::Usage;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Facet {
    Agent,
    Model,
    Backend,
    Project,
    Day,
}

impl fmt::Display for Facet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

pub(crate) struct Costs {
    pub(crate) by: Vec<Facet>,
    pub(crate) sums: Vec<Sum>,
}

pub(crate) struct Sum {
    /// One for each facet. `None` is a model that is not known.
    pub(crate) names: Vec<Option<String>>,
    pub(crate) attempts: usize,
    pub(crate) usage: Usage,
}

impl Costs {
    fn total(&self) -> Usage {
        self.sums.iter().map(|sum| sum.usage).sum()
    }

    pub(crate) fn table(&self) -> String {
        let names = self.by.iter().map(|facet| facet.to_string().to_uppercase());
        let heading: Vec<_> =
            names.chain(["ATTEMPTS", "TOKENS", "COST"].map(str::to_owned)).collect();
        let row = |Sum { names, attempts, usage }: &Sum| {
            let names =
                names.iter().map(|name| harmless::line(name.as_deref().unwrap_or("unknown")));
            let least = if usage.complete || usage.cost_usd.is_none() { "" } else { " (at least)" };
            names
                .chain([
                    attempts.to_string(),
                    forms::known_tokens(usage),
                    forms::cost(usage) + least,
                ])
                .collect()
        };
        let rows: Vec<_> = [heading].into_iter().chain(self.sums.iter().map(row)).collect();
        align(&rows).map(|line| line + "\n").collect::<String>()
            + &format!("\n{}\n", forms::total(&self.total()))
    }

    pub(crate) fn json(&self) -> Value {
        let row = |Sum { names, attempts, usage }: &Sum| {
            let mut row: Map<_, _> = self
                .by
                .iter()
                .zip(names)
                .map(|(facet, name)| (facet.to_string(), json!(name)))
                .collect();
            row.extend([
                ("attempts".to_owned(), json!(attempts)),
                ("usage".to_owned(), json!(usage)),
            ]);
            row
        };
        let rows: Vec<_> = self.sums.iter().map(row).collect();
        json!({"version": 1, "by": self.by, "rows": rows, "usage": self.total()})
    }

    /// Text is always in quotes, since a spreadsheet may split a cell at `;` too.
    pub(crate) fn csv(&self) -> Result<String> {
        let mut sheet = csv::WriterBuilder::new()
            .quote_style(csv::QuoteStyle::NonNumeric)
            .from_writer(Vec::new());
        let figures = [
            "attempts",
            "input",
            "output",
            "cache_read",
            "cache_write",
            "cost_usd",
            "cost_basis",
            "complete",
        ];
        sheet
            .write_record(self.by.iter().map(Facet::to_string).chain(figures.map(str::to_owned)))?;
        for Sum { names, attempts, usage } in &self.sums {
            let names: Vec<_> = names.iter().map(|name| name.as_deref().map(as_text)).collect();
            let tokens = usage.tokens;
            let counts = [tokens.input, tokens.output, tokens.cache_read, tokens.cache_write];
            sheet.serialize((
                names,
                attempts,
                counts,
                usage.cost_usd,
                usage.cost_basis,
                usage.complete,
            ))?;
        }
        Ok(String::from_utf8(sheet.into_inner()?)?)
    }
}

/// Keeps a spreadsheet from running a cell.
fn as_text(name: &str) -> String {
    let cell = harmless::line(name);
    let is_formula = cell.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if is_formula { format!("'{cell}") } else { cell }
}
