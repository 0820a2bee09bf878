use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::confine::Place;
use super::folders_note;
use crate::error::{Error, Result};
use crate::llm::Output;
use crate::tools::{Bench, BuiltIn, Halt, Results, blocking, sql, within};
use crate::workspace::Reach;

const TIME_LIMIT: Duration = Duration::from_secs(30);

async fn query(
    bench: Bench<'_>,
    database: &str,
    query: String,
    values: Map<String, Value>,
) -> Result<Value> {
    let path = Place::find(bench, database)?.real_path();
    if !path.is_file() {
        return Err(Error::new(format!("there is no file `{database}`")));
    }
    within(TIME_LIMIT, blocking(move |cancelled| sql::query(&path, &query, &values, cancelled)))
        .await
}

/// Show the CREATE statements of a SQLite file's tables and views.
#[derive(Deserialize, JsonSchema)]
pub(in crate::tools) struct GetTableSchema {
    /// The file's path.
    database: String,
    /// Default: all.
    table: Option<String>,
}

impl BuiltIn for GetTableSchema {
    const NAME: &str = "get_table_schema";

    fn postscript(reach: &Reach) -> String {
        folders_note(reach, false)
    }

    async fn run(self, bench: Bench<'_>, _: &Results) -> Result<Output, Halt> {
        let sql = "SELECT group_concat(sql, ';' || char(10)) FROM sqlite_schema WHERE :table = '' OR tbl_name = :table COLLATE NOCASE";
        let found = query(
            bench,
            &self.database,
            sql.into(),
            Map::from_iter([("table".into(), self.table.unwrap_or_default().into())]),
        )
        .await?;
        Ok(Output::text(
            found["rows"][0][0].as_str().ok_or_else(|| Error::new("there is no such table"))?,
        ))
    }
}

/// Run one read-only query on a SQLite file.
#[derive(Deserialize, JsonSchema)]
pub(in crate::tools) struct ExecuteSql {
    /// The file's path.
    database: String,
    query: String,
}

impl BuiltIn for ExecuteSql {
    const NAME: &str = "execute_sql";

    fn postscript(reach: &Reach) -> String {
        folders_note(reach, false)
    }

    async fn run(self, bench: Bench<'_>, _: &Results) -> Result<Output, Halt> {
        Ok(Output::json(&query(bench, &self.database, self.query, Map::new()).await?))
    }
}
