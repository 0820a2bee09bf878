//! Argument schemas in the shape that every provider accepts.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::{Map, Value, json};

/// A struct's doc comment, and its schema without references or nulls.
pub(crate) fn schema_of<T: JsonSchema>() -> (String, Value) {
    let mut settings = SchemaSettings::draft2020_12().with_transform(RecursiveTransform(plain));
    settings.inline_subschemas = true;
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    let description =
        schema.remove("description").and_then(|text| text.as_str().map(str::to_owned));
    (description.unwrap_or_default(), portable(schema.as_object().cloned().unwrap_or_default()))
}

fn plain(schema: &mut schemars::Schema) {
    crate::workspace::without_null(schema);
    schema.remove("format");
    if schema.get("default").is_some_and(Value::is_null) {
        schema.remove("default");
    }
    if let Some(Value::String(text)) = schema.get_mut("description") {
        *text = text.replace('\n', " ");
    }
}

/// The root must be an object with properties and no combinators. Alternatives are merged, which
/// only widens what the model may send; the server still checks.
pub(super) fn portable(mut schema: Map<String, Value>) -> Value {
    let mut properties = Map::new();
    let mut required = Vec::new();
    let mut absorb = |part: &Map<String, Value>, binding: bool| {
        for (name, property) in
            part.get("properties").and_then(Value::as_object).into_iter().flatten()
        {
            match properties.get_mut(name) {
                Some(known) if !binding && known != property => {
                    *known = json!({"anyOf": [known, property]})
                }
                Some(_) => {}
                None => drop(properties.insert(name.clone(), property.clone())),
            }
        }
        let names = part.get("required").and_then(Value::as_array).filter(|_| binding);
        required.extend(
            names
                .into_iter()
                .flatten()
                .filter(|name| !required.contains(*name))
                .cloned()
                .collect::<Vec<_>>(),
        );
    };
    let root = Value::Object(schema.clone());
    let resolve = |part: &'_ Value| -> Option<Map<String, Value>> {
        let target = part["$ref"].as_str().and_then(|link| root.pointer(link.strip_prefix('#')?));
        target.unwrap_or(part).as_object().cloned()
    };
    absorb(&schema, true);
    resolve(&root).inspect(|target| absorb(target, true));
    for (combinator, binding) in [("allOf", true), ("anyOf", false), ("oneOf", false)] {
        let parts = root[combinator].as_array().into_iter().flatten();
        parts.filter_map(resolve).for_each(|part| absorb(&part, binding));
    }
    for keyword in ["$schema", "$ref", "allOf", "anyOf", "oneOf", "not", "enum", "required"] {
        schema.shift_remove(keyword);
    }
    schema.insert("type".into(), "object".into());
    schema.insert("properties".into(), properties.into());
    if !required.is_empty() {
        schema.insert("required".into(), required.into());
    }
    schema.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn root_combinators_are_merged_into_one_object() {
        let schema = json!({
            "$defs": {"by_id": {"properties": {"id": {"type": "integer"}}, "required": ["id"]}},
            "allOf": [{"properties": {"repo": {"type": "string"}}, "required": ["repo"]}],
            "oneOf": [{"$ref": "#/$defs/by_id"}, {"properties": {"id": {"type": "string"}}}],
        });
        let merged = portable(schema.as_object().unwrap().clone());
        assert_eq!(merged["type"], "object");
        assert_eq!(merged["required"], json!(["repo"]));
        assert_eq!(
            merged["properties"]["id"],
            json!({"anyOf": [{"type": "integer"}, {"type": "string"}]})
        );
        assert!(merged.get("oneOf").is_none() && merged.get("allOf").is_none());
    }
}
