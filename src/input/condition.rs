//! The syntax of a condition: `OPERAND OP VALUE`, a list of them, or `any:` before a list.

use serde_json::Value;

use crate::model::{Condition, Operator, Test, parse_number};
use crate::support::fields::{FieldError, FieldResult, Fields};
use crate::support::text::{fold_key, shorten};

/// Its operands have not been looked up.
pub(crate) type WrittenCondition = Condition<String>;

/// The longer spelling comes first.
const OPERATORS: [(&str, Operator); 7] = [
    ("==", Operator::Equal),
    ("!=", Operator::NotEqual),
    ("<=", Operator::AtMost),
    (">=", Operator::AtLeast),
    ("<", Operator::Less),
    (">", Operator::Greater),
    (" in ", Operator::In),
];
const FORM: &str = "write it as `OPERAND OP VALUE`, with ==, !=, <, <=, >, >= or `in`";

pub(super) fn read(
    fields: &mut Fields,
    key: &'static str,
) -> FieldResult<Option<WrittenCondition>> {
    fields.raw(key)?.map(|value| from_value(key, &value)).transpose()
}

/// `key` is what errors call it.
pub(crate) fn parse_condition(key: &str, text: &str) -> FieldResult<WrittenCondition> {
    let written = text.trim();
    let wrong = |problem: &str, hint: &str| {
        let problem = format!("has `{}`, which {problem}", shorten(written, 200));
        FieldError::new(key, problem).about(written).advise(hint)
    };
    let found = OPERATORS.iter().filter_map(|(sign, it)| Some((written.find(sign)?, *sign, *it)));
    let (at, sign, operator) =
        found.min_by_key(|(at, ..)| *at).ok_or_else(|| wrong("compares nothing", FORM))?;
    let (operand, rest) = (written[..at].trim(), written[at + sign.len()..].trim());
    if operand.contains(['{', '}']) {
        return Err(wrong("has braces", "write the operand without them"));
    }
    if operand.is_empty() || operand.ends_with('=') || rest.starts_with(['=', '<', '>']) {
        return Err(wrong("has no known operator", FORM));
    }
    let parts = match (operator, rest.strip_prefix('[').and_then(|it| it.strip_suffix(']'))) {
        (Operator::In, Some(list)) => split_list(list),
        (Operator::In, None) => return Err(wrong("has no list", "write it as `in [a, b]`")),
        _ => vec![rest],
    };
    let is_quoted = parts.iter().any(|part| part.trim_start().starts_with(['"', '\'']));
    let values: Vec<_> = parts
        .into_iter()
        .map(|part| value(part.trim()).map_err(|(problem, hint)| wrong(problem, hint)))
        .collect::<Result<_, _>>()?;
    if operator.is_ordering() && values.iter().any(|value| parse_number(value).is_none()) {
        return Err(wrong("orders by something that is no number", "use a number, == or `in`"));
    }
    let (written, operand) = (written.to_owned(), operand.to_owned());
    Ok(Condition::Test(Test { written, operand, operator, values, is_quoted }))
}

fn from_value(key: &str, value: &Value) -> FieldResult<WrittenCondition> {
    let parts = |value: &Value| match value {
        Value::Array(parts) if !parts.is_empty() => {
            parts.iter().map(|part| from_value(key, part)).collect()
        }
        _ => Err(FieldError::new(key, "needs a list of at least one condition")),
    };
    match value {
        Value::String(text) => parse_condition(key, text),
        Value::Array(_) => parts(value).map(Condition::All),
        Value::Object(map) => match map.iter().next().filter(|_| map.len() == 1) {
            Some((word, list)) if fold_key(word) == "any" => parts(list).map(Condition::Any),
            Some((word, list)) if fold_key(word) == "all" => parts(list).map(Condition::All),
            _ => Err(FieldError::new(key, "can have only the one key `any` or `all`")
                .advise("put a condition with `: ` in quotes")),
        },
        _ => Err(FieldError::new(key, "is no condition").advise(FORM)),
    }
}

/// The value without its quotes, or what is wrong with it and the fix.
fn value(written: &str) -> Result<String, (&'static str, &'static str)> {
    let quoted = |quote| {
        let inside = written.strip_prefix(quote)?.strip_suffix(quote)?;
        (!inside.contains(quote)).then(|| inside.to_owned())
    };
    if let Some(text) = serde_json::from_str(written).ok().or_else(|| quoted('\'')) {
        return Ok(text);
    }
    let is_json = serde_json::from_str::<Value>(written).is_ok();
    let has = |marks: &[&str]| !is_json && marks.iter().any(|mark| written.contains(mark));
    if written.is_empty() {
        Err(("lacks a value", "write \"\" for an empty text"))
    } else if has(&["&&", "||", " and ", " or ", "==", "!=", "<", ">"]) {
        Err(("joins several comparisons", "list them for all to hold, or list them under `any:`"))
    } else if has(&["{"])
        || ["steps.", "status.", "inputs."].iter().any(|it| written.starts_with(it))
    {
        Err(("compares with something that is not fixed", "compare the two in a `run` step"))
    } else if written.starts_with(['"', '\'']) {
        Err(("has an open quote", "close it"))
    } else {
        Ok(written.to_owned())
    }
}

/// At the commas that are outside quotes.
fn split_list(list: &str) -> Vec<&str> {
    let (mut quote, mut is_start) = (None, true);
    let parts = list.split(|c: char| {
        match quote {
            Some(open) if c == open => quote = None,
            None if is_start && matches!(c, '"' | '\'') => quote = Some(c),
            _ => {}
        }
        let is_end = quote.is_none() && c == ',';
        is_start = is_end || (is_start && c == ' ');
        is_end
    });
    parts.collect()
}
