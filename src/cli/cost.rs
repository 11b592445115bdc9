use anyhow::Result;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use crate::app::{Ending, cost};
use crate::report::console;
use crate::report::costs::Facet;
use crate::support::span::Span;

/// Add up costs by agent, model, backend, project or day
#[derive(clap::Args)]
#[command(after_help = "Examples:
  subagent runs cost --since 7d --by agent,model
  subagent runs cost --since 2026-01-01 --by project --format csv")]
pub(super) struct Args {
    /// What to add up by, with commas between several
    #[arg(
        long,
        value_enum,
        value_delimiter = ',',
        default_value = "day",
        ignore_case = true,
        value_name = "LIST"
    )]
    by: Vec<Facet>,
    /// Count only the last 12h or 7d, or from a date such as 2026-01-31 on
    #[arg(long, value_name = "TIME", value_parser = since)]
    since: Option<Timestamp>,
    /// Count the runs of every project, as --by project does too
    #[arg(long)]
    all: bool,
    /// How to print it
    #[arg(long, value_enum, default_value_t)]
    format: Form,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Form {
    #[default]
    Text,
    Json,
    Csv,
}

impl Args {
    pub(super) fn run(self) -> Result<Ending> {
        let by = indexmap::IndexSet::<_>::from_iter(self.by).into_iter().collect();
        let costs = cost::add_up(by, self.since, self.all)?;
        match self.format {
            Form::Text if costs.sums.is_empty() => console::note(
                "No recorded run has asked a model in that time. --all counts every project.",
            ),
            Form::Text => console::print(&costs.table())?,
            Form::Json => console::print_json(&costs.json())?,
            Form::Csv => console::print_data(&costs.csv()?)?,
        }
        Ok(Ending::Success)
    }
}

/// A bare number would mean seconds, which nobody means here.
fn since(text: &str) -> Result<Timestamp, &'static str> {
    let ago = || Timestamp::now().checked_sub(text.parse::<Span>().ok()?.0).ok();
    let midnight = || {
        let date = Date::strptime("%F", text).ok()?;
        Some(date.to_zoned_datetime(TimeZone::system()).ok()?.timestamp())
    };
    let time =
        text.parse::<f64>().is_err().then(|| midnight().or_else(|| text.parse().ok()).or_else(ago));
    time.flatten().ok_or("write a duration such as 12h or 7d, or a date such as 2026-01-31")
}
