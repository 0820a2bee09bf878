//! Values that may be written in more than one way.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use crate::calendar::CatchUp;
use crate::error::Result;

/// A list, or one item by itself.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a list, as in [\"a\", \"b\"]")]
pub(super) enum List<T = String> {
    Many(Vec<T>),
    One(T),
}

impl<T> List<T> {
    pub(super) fn items(&self) -> &[T] {
        match self {
            Self::Many(items) => items,
            Self::One(item) => std::slice::from_ref(item),
        }
    }

    pub(super) fn of(list: &Option<Self>) -> &[T] {
        list.as_ref().map_or(&[], Self::items)
    }
}

/// A length of time such as "12h", or false for never.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a length of time such as \"12h\", or false")]
pub(super) enum Lateness {
    Switch(bool),
    Length(String),
}

impl Lateness {
    pub(super) fn catch_up(&self) -> Result<CatchUp> {
        match self {
            Self::Switch(true) => Ok(CatchUp::DEFAULT),
            Self::Switch(false) => Ok(CatchUp::NEVER),
            Self::Length(text) => CatchUp::parse(text),
        }
    }
}

/// An expression, or just true or false.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected an expression in quotes")]
pub(super) enum Condition {
    Fixed(bool),
    Expression(String),
}

impl Condition {
    pub(super) fn source(self) -> String {
        match self {
            Self::Fixed(truth) => truth.to_string(),
            Self::Expression(source) => source,
        }
    }
}

/// An ISO 8601 time, in quotes or as a TOML date.
pub(super) struct Time(pub String);

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match toml::Value::deserialize(deserializer)? {
            toml::Value::String(text) => Ok(Self(text)),
            toml::Value::Datetime(time) => Ok(Self(time.to_string())),
            _ => Err(serde::de::Error::custom("expected a time such as 2027-03-01T09:00")),
        }
    }
}

impl JsonSchema for Time {
    fn schema_name() -> Cow<'static, str> {
        "Time".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string" })
    }
}

/// Any value, as JSON. A TOML date becomes text.
pub(super) struct Data(pub Value);

/// Any table, as JSON.
#[derive(Clone, Default)]
pub(super) struct Table(pub Map<String, Value>);

pub(super) fn to_json(value: toml::Value) -> Value {
    match value {
        toml::Value::Datetime(time) => time.to_string().into(),
        toml::Value::Array(items) => items.into_iter().map(to_json).collect(),
        toml::Value::Table(table) => {
            table.into_iter().map(|(key, value)| (key, to_json(value))).collect()
        }
        plain => serde_json::json!(plain),
    }
}

impl<'de> Deserialize<'de> for Data {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        toml::Value::deserialize(deserializer).map(to_json).map(Self)
    }
}

impl<'de> Deserialize<'de> for Table {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let table = toml::Table::deserialize(deserializer)?;
        Ok(Self(table.into_iter().map(|(key, value)| (key, to_json(value))).collect()))
    }
}

impl JsonSchema for Table {
    fn schema_name() -> Cow<'static, str> {
        "Table".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "object" })
    }
}
