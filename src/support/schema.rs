//! JSON Schema checks.

use std::collections::HashSet;

use serde_json::Value;

use super::secrets::shorten_unmasked;

const ERRORS_SHOWN: usize = 10;

pub(crate) struct Schema(jsonschema::Validator);

impl Schema {
    pub(crate) fn compile(schema: &Value) -> Result<Self, String> {
        jsonschema::validator_for(schema)
            .map(Self)
            .map_err(|error| format!("is not a valid JSON Schema: {}", fault(&error)))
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

/// The keywords that say something about a value, in any draft.
const RULES: &str = "type enum const $ref $dynamicRef allOf anyOf oneOf not if properties patternProperties \
additionalProperties unevaluatedProperties propertyNames required dependencies dependentRequired \
dependentSchemas minProperties maxProperties items prefixItems unevaluatedItems contains minItems maxItems \
uniqueItems minLength maxLength pattern format minimum maximum exclusiveMinimum exclusiveMaximum multipleOf";
const NOTES: [&str; 6] = ["$schema", "$id", "$comment", "title", "description", "examples"];

/// The schema itself, out of the wrapper in which a vendor's API takes it.
///
/// JSON Schema ignores unknown keywords, so a wrapper or a sample answer would accept anything.
pub(crate) fn unwrap(mut given: Value) -> Result<Value, String> {
    let Some(keys) = given.as_object_mut() else { return Ok(given) };
    let is_wrapper_type = |kind: &Value| kind == "json_schema" || kind == "function";
    let is_rule = |(key, value): (&String, &Value)| match key.as_str() {
        "type" => !is_wrapper_type(value),
        "format" => value.is_string(),
        key => RULES.split(' ').any(|rule| rule == key),
    };
    if keys.iter().any(is_rule) {
        return Ok(given);
    }
    let inner = "schema json_schema response_format format input_schema parameters function";
    if let Some(key) = inner.split(' ').find(|key| keys.get(*key).is_some_and(Value::is_object)) {
        return unwrap(keys[key].take());
    }
    match keys.keys().find(|key| !NOTES.contains(&key.as_str())) {
        None => Ok(given),
        Some(key) => Err(format!(
            "would accept any answer, since `{}` is no rule of JSON Schema; start it with `type` and `properties`",
            shorten_unmasked(key, 80)
        )),
    }
}

fn fault(error: &jsonschema::ValidationError<'_>) -> String {
    let place = error.instance_path().to_string();
    let place = if place.is_empty() { "the top level" } else { &place };
    format!("at {place}: {}", shorten_unmasked(&error.to_string(), 300))
}

fn describe<'a>(
    errors: impl Iterator<Item = jsonschema::ValidationError<'a>>,
) -> Result<(), String> {
    let faults: Vec<_> = errors.take(ERRORS_SHOWN).map(|error| fault(&error)).collect();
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

/// The schema for a validator that knows only draft 7 and refuses what it does not know, as Claude
/// Code's does. `None` if it has more than the keywords that mean the same in every draft.
pub(crate) fn portable(schema: &Value) -> Option<Value> {
    fn is_portable(schema: &Value) -> bool {
        let Some(keywords) = schema.as_object() else { return schema.is_boolean() };
        keywords.iter().all(|(keyword, value)| match keyword.as_str() {
            "properties" | "$defs" | "definitions" => {
                value.as_object().is_some_and(|all| all.values().all(is_portable))
            }
            "anyOf" | "oneOf" | "allOf" => {
                value.as_array().is_some_and(|all| all.iter().all(is_portable))
            }
            "items" | "contains" | "additionalProperties" | "propertyNames" | "not" => {
                is_portable(value)
            }
            "enum" => value.as_array().is_some_and(|all| {
                let distinct: HashSet<_> = all.iter().collect();
                !all.is_empty() && distinct.len() == all.len()
            }),
            "$ref" => value.as_str().is_some_and(|path| {
                path.starts_with("#/$defs/") || path.starts_with("#/definitions/")
            }),
            "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf"
            | "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties"
            | "maxProperties" => value.is_number(),
            "type" | "const" | "required" | "uniqueItems" | "format" | "default" | "title"
            | "description" | "examples" | "$comment" => true,
            _ => false,
        })
    }
    let mut schema = schema.clone();
    schema.as_object_mut()?.shift_remove("$schema");
    is_portable(&schema).then_some(schema)
}
