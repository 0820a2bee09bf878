//! The JSON Schema that a task's result must meet.

use jsonschema::Validator;
use serde_json::Value;

use crate::error::{Error, Result};

const MAX_FAULTS: usize = 10;

pub(crate) struct OutputSchema {
    pub json: Value,
    validator: Validator,
}

impl OutputSchema {
    /// A table, or JSON in a string. It can refer to nothing outside itself.
    pub(super) fn new(written: Value) -> Result<Self> {
        let invalid = |why: String| {
            Error::new(format!("this is not a valid JSON Schema: {why}"))
                .hint("write one such as { type = \"object\", required = [\"title\"] }")
        };
        let json = match written {
            Value::String(text) => {
                serde_json::from_str(&text).map_err(|error| invalid(error.to_string()))?
            }
            table => table,
        };
        let validator = jsonschema::options().should_validate_formats(true).build(&json);
        let validator = validator
            .map_err(|error| invalid(format!("{error}, at `{}`", error.instance_path())))?;
        Ok(Self { json, validator })
    }

    /// The JSON in a reply, or what is wrong with it, in words for the model.
    pub(crate) fn read(&self, reply: &str) -> Result<Value, String> {
        // Models like to put a fence, and a sentence, around it.
        let fenced = reply.split_once("```").and_then(|(_, rest)| rest.rsplit_once("```"));
        let inner =
            fenced.map(|(inner, _)| inner.trim_start_matches(|c: char| c.is_ascii_alphabetic()));
        let value: Value = serde_json::from_str(reply)
            .or_else(|error| inner.map_or(Err(error), serde_json::from_str))
            .map_err(|error| format!("it is not JSON: {error}"))?;
        let faults: Vec<String> = (self.validator.iter_errors(&value).take(MAX_FAULTS))
            .map(|fault| {
                format!("at `{}`: {:.200}", fault.instance_path(), fault.to_string())
                    .replace("at ``: ", "")
            })
            .collect();
        if faults.is_empty() { Ok(value) } else { Err(faults.join("; ")) }
    }
}
