//! JSON Schema checks.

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

    pub(crate) fn fits(&self, value: &Value) -> bool {
        self.0.is_valid(value)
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
