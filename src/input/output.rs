//! What a `run` step has printed, as a value.

use serde_json::Value;

use super::lines;
use crate::model::OutputForm;
use crate::support::schema::Schema;

/// `None` for text. The error goes on from "the output".
pub(crate) fn read_output(
    stdout: &str,
    form: OutputForm,
    schema: Option<&Schema>,
) -> Result<Option<Value>, String> {
    let stdout = stdout.trim_start_matches('\u{feff}');
    let value: Value = match form {
        OutputForm::Text if schema.is_none() => return Ok(None),
        OutputForm::Text => stdout.trim().into(),
        OutputForm::Lines if lines::is_nul_ended(stdout.as_bytes()) => {
            stdout.split_terminator('\0').collect()
        }
        OutputForm::Lines => lines::items(stdout).map(|(_, line)| line).collect(),
        OutputForm::Json => {
            serde_json::from_str(stdout).map_err(|error| format!("is not JSON: {error}"))?
        }
    };
    let misfit = |faults| format!("does not match the schema: {faults}");
    schema.map_or(Ok(()), |schema| schema.check(&value)).map_err(misfit).map(|()| Some(value))
}
