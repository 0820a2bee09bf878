//! The items in a step's result, and what each is known by.

use serde_json::Value;

use crate::error::{Error, Result};
use crate::paths;

const USUAL_KEYS: [&str; 4] = ["id", "guid", "link", "url"];

/// `path` is dotted, or a JSON pointer.
fn find<'a>(value: &'a Value, path: &str) -> Option<&'a Value> {
    let pointer = if path.starts_with('/') {
        path.to_owned()
    } else {
        format!("/{}", path.replace('.', "/"))
    };
    value.get(path).or_else(|| value.pointer(&pointer))
}

pub(super) fn items(text: &str, json: &Value, path: Option<&str>) -> Result<Vec<Value>> {
    let rows = |columns: &[Value], rows: &[Value]| {
        let names = || columns.iter().map(|name| name.as_str().unwrap_or_default().to_owned());
        rows.iter()
            .map(|row| names().zip(row.as_array().cloned().unwrap_or_default()).collect())
            .collect()
    };
    if let (Value::Array(columns), Value::Array(found), None | Some("rows")) =
        (&json["columns"], &json["rows"], path)
    {
        return Ok(rows(columns, found));
    }
    if let Some(path) = path {
        let list = find(json, path).and_then(Value::as_array);
        return list.cloned().ok_or_else(|| {
            Error::new(format!("the result has no list at `{path}`")).hint("mend `items`")
        });
    }
    Ok(match json {
        Value::Array(items) => items.clone(),
        Value::Object(members) => {
            let lists: Vec<_> = members.values().filter_map(Value::as_array).collect();
            // One thing with an id of its own may well hold a list, such as its labels.
            let only = if let [only] = lists[..]
                && !members.contains_key("id")
            {
                Some(only)
            } else {
                None
            };
            json["items"].as_array().or(only).cloned().unwrap_or_else(|| vec![json.clone()])
        }
        _ => {
            let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
            let as_object = |line| serde_json::from_str(line).ok().filter(Value::is_object);
            lines.map(|line| as_object(line).unwrap_or_else(|| line.into())).collect()
        }
    })
}

/// A digest that stays the same while the item does, in whatever order its fields come.
pub(super) fn identity(item: &Value, key: &[String]) -> Result<String> {
    let field = |name: &String| {
        find(item, name)
            .cloned()
            .ok_or_else(|| Error::new(format!("an item has no `{name}`")).hint("mend `key`"))
    };
    let usual =
        || USUAL_KEYS.iter().map(|name| &item[name]).find(|value| !value.is_null() && *value != "");
    let mut known_by = if key.is_empty() {
        usual().unwrap_or(item).clone()
    } else {
        key.iter().map(field).collect::<Result<_>>()?
    };
    known_by.sort_all_objects();
    Ok(paths::digest(known_by.to_string()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn items_are_found_in_each_usual_shape() {
        for (text, path, expected) in [
            ("[1, 2]", None, json!([1, 2])),
            (r#"{"total": 1, "issues": [1]}"#, None, json!([1])),
            (r#"{"id": 7, "labels": [1]}"#, None, json!([{"id": 7, "labels": [1]}])),
            (r#"{"a": {"b": [1]}, "c": [2]}"#, Some("a.b"), json!([1])),
            (r#"{"columns": ["a"], "rows": [[1]]}"#, None, json!([{"a": 1}])),
            ("one\n\n two\n{\"a\": 1}", None, json!(["one", "two", {"a": 1}])),
        ] {
            let json = serde_json::from_str(text).unwrap_or_default();
            assert_eq!(json!(items(text, &json, path).unwrap()), expected, "{text}");
        }
    }

    #[test]
    fn an_item_is_known_by_its_id_else_its_content_unless_a_key_is_given() {
        let same = |a: Value, b: Value, key: &[String]| {
            identity(&a, key).unwrap() == identity(&b, key).unwrap()
        };
        assert!(same(json!({"id": "", "link": "x", "n": 1}), json!({"link": "x", "n": 2}), &[]));
        assert!(same(json!({"a": 1, "b": 2}), json!({"b": 2, "a": 1}), &[]));
        assert!(!same(
            json!({"id": 1, "n": 1}),
            json!({"id": 1, "n": 2}),
            &["id".into(), "n".into()]
        ));
    }
}
