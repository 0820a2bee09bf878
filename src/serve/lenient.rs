//! Arguments as models really send them. The schema shows only the proper form.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::error::{Error, Result, unknown_parameter};
use crate::tools;

/// As a value, clears an optional key.
pub(super) const REMOVE: &str = "__remove__";

pub(super) fn arguments<T: DeserializeOwned + JsonSchema>(given: Value) -> Result<T> {
    let schema = tools::schema_of::<T>().1;
    let known = schema["properties"].as_object().cloned().unwrap_or_default();
    let mut arguments = Map::new();
    let mut cleared = Vec::new();
    // Models fill the parameters that they do not mean with null or "".
    let is_meant = |value: &Value| {
        !value.is_null() && value.as_str().is_none_or(|text| !text.trim().is_empty())
    };
    for (name, value) in
        given.as_object().into_iter().flatten().filter(|(_, value)| is_meant(value))
    {
        let property = known.get(name).ok_or_else(|| unknown_parameter(name, known.keys()))?;
        let kind = property["type"].as_str().unwrap_or_default();
        if value == REMOVE && matches!(kind, "integer" | "number") {
            cleared.push(name.as_str());
            continue;
        }
        let value = coerce(value, kind).ok_or_else(|| {
            let form = match kind {
                "array" => "an array of strings",
                "integer" => "a whole number, 0 or more",
                "number" => "a number",
                "boolean" => "true or false",
                _ => "a string",
            };
            Error::new(format!("`{name}` cannot be {value}")).hint(format!("send {form}"))
        })?;
        arguments.insert(name.clone(), value);
    }
    arguments.insert("cleared_numbers".into(), cleared.into());
    serde_json::from_value(arguments.into()).map_err(|error| {
        Error::new(format!(
            "invalid arguments: {}",
            error.to_string().replace("field", "parameter")
        ))
    })
}

fn coerce(value: &Value, kind: &str) -> Option<Value> {
    match (kind, value) {
        ("string", Value::String(_))
        | ("boolean", Value::Bool(_))
        | ("number", Value::Number(_)) => Some(value.clone()),
        ("string", Value::Number(number)) => Some(number.to_string().into()),
        ("integer", Value::Number(number)) => number
            .as_f64()
            .filter(|number| number.fract() == 0.0 && *number >= 0.0)
            .map(|number| (number as u64).into()),
        ("array", Value::Array(items)) => items.iter().map(name_of).collect(),
        ("array", Value::Object(_)) => Some(vec![name_of(value)?].into()),

        ("array", Value::String(text)) if !text.trim_start().starts_with(['[', '{']) => {
            Some(vec![text.as_str()].into())
        }
        (_, Value::String(text)) => coerce(
            &serde_json::from_str(text).ok().filter(|inner: &Value| !inner.is_string())?,
            kind,
        ),
        _ => None,
    }
}

/// A name, or AssistStudio's object for a server. Only a server's name is taken: what it runs is set in runner.toml.
fn name_of(item: &Value) -> Option<Value> {
    let names: Vec<&str> =
        [item, &item["id"], &item["name"]].into_iter().filter_map(Value::as_str).collect();
    (!names.is_empty()).then(|| names.join(ALTERNATIVE).into())
}

/// Joins an object's `id` and `name`, either of which may be the server's name here.
pub(super) const ALTERNATIVE: &str = "\u{1f}";
