//! JSON Schema checks, and finding the JSON in a model's reply.

use serde_json::Value;

use super::text::shorten;

const ERRORS_SHOWN: usize = 10;

pub(crate) struct Schema(jsonschema::Validator);

impl Schema {
    pub(crate) fn compile(schema: &Value) -> Result<Self, String> {
        jsonschema::validator_for(schema).map(Self).map_err(|error| {
            format!("is not a valid JSON Schema: {}", shorten(&error.to_string(), 300))
        })
    }

    /// What is wrong with `value`, one fault a line.
    pub(crate) fn check(&self, value: &Value) -> Result<(), String> {
        describe(self.0.iter_errors(value))
    }

    /// The same for an object that is still to be completed: only its members are judged.
    pub(crate) fn check_members(&self, part: &Value) -> Result<(), String> {
        // Any other rule may depend on the members that are missing.
        describe(
            self.0
                .iter_errors(part)
                .filter(|error| error.evaluation_path().as_str().starts_with("/properties/")),
        )
    }
}

fn describe<'a>(
    errors: impl Iterator<Item = jsonschema::ValidationError<'a>>,
) -> Result<(), String> {
    let line = |error: jsonschema::ValidationError<'_>| {
        let place = error.instance_path().to_string();
        let place = if place.is_empty() { "the top level" } else { &place };
        format!("at {place}: {}", shorten(&error.to_string(), 300))
    };
    let faults: Vec<_> = errors.take(ERRORS_SHOWN).map(line).collect();
    if faults.is_empty() { Ok(()) } else { Err(faults.join("\n")) }
}

/// Whether the providers' strict mode takes the schema: an object, with every key required.
pub(crate) fn is_strict(schema: &Value) -> bool {
    fn closed(schema: &Value) -> bool {
        const KEYWORDS: [&str; 8] = [
            "type",
            "properties",
            "required",
            "additionalProperties",
            "items",
            "enum",
            "description",
            "title",
        ];
        let Some(keywords) = schema.as_object() else { return false };
        if !keywords.keys().all(|keyword| KEYWORDS.contains(&keyword.as_str())) {
            return false;
        }
        match schema["type"].as_str() {
            Some("object") => {
                let required = |name: &String| {
                    schema["required"]
                        .as_array()
                        .is_some_and(|names| names.iter().any(|other| other == name))
                };
                let properties = schema["properties"].as_object();
                schema["additionalProperties"] == false
                    && properties.is_some_and(|all| {
                        all.iter().all(|(name, inner)| required(name) && closed(inner))
                    })
            }
            Some("array") => closed(&schema["items"]),
            scalar => scalar.is_some(),
        }
    }
    schema["type"] == "object" && closed(schema)
}

/// The JSON in a reply: all of it, else its last fenced block, else a value that ends it.
pub(crate) fn extract_json(reply: &str) -> Option<Value> {
    const STARTS_TRIED: usize = 64;
    let parse = |text: &str| serde_json::from_str(text).ok();
    let fenced = || {
        let blocks: Vec<_> = reply.split("```").skip(1).step_by(2).collect();
        blocks
            .into_iter()
            .rev()
            .find_map(|block| parse(block.trim_start_matches(char::is_alphabetic)))
    };
    let ending = || {
        reply.match_indices(['{', '[']).take(STARTS_TRIED).find_map(|(at, _)| parse(&reply[at..]))
    };
    // Last, a value that starts a line and has remarks after it.
    let leading = || {
        let starts = reply
            .match_indices(['{', '['])
            .filter(|(at, _)| *at == 0 || reply[..*at].ends_with('\n'));
        let first = starts.map(|(at, _)| at).next()?;
        serde_json::Deserializer::from_str(&reply[first..]).into_iter().next()?.ok()
    };
    parse(reply).or_else(fenced).or_else(ending).or_else(leading)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn finds_json_among_prose_but_not_inside_broken_json() {
        for reply in [
            r#"{"a":[1]}"#,
            "Here:\n```json\n{\"a\":[1]}\n```\nDone.",
            r#"See [1] and {this}: {"a":[1]}"#,
            "Sure.\n{\"a\":[1]}\nAnything else?",
        ] {
            assert_eq!(extract_json(reply), Some(json!({"a": [1]})), "{reply}");
        }
        assert_eq!(extract_json(r#"{"a":[1], "b": "cut"#), None);
        assert_eq!(extract_json("no data"), None);
    }
}
