//! One read-only query of a SQLite file.

use std::path::Path;

use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::limits::Limit;
use rusqlite::types::{Value as Sql, ValueRef};
use rusqlite::{Connection, OpenFlags};
use serde_json::{Map, Value, json};

use super::Cancelled;
use crate::error::{Error, Result};

const MAX_ROWS: usize = 10_000;
const MAX_BYTES: usize = 8 << 20;
/// For all of SQLite in this process.
const MAX_HEAP_BYTES: i64 = 256 << 20;
const HARMLESS_PRAGMAS: [&str; 7] = [
    "table_info",
    "table_xinfo",
    "table_list",
    "index_list",
    "index_info",
    "foreign_key_list",
    "data_version",
];

/// `values` are bound to the query's `:name` parameters.
pub(super) fn query(
    database: &Path,
    sql: &str,
    values: &Map<String, Value>,
    cancelled: Cancelled,
) -> Result<Value> {
    run(database, sql, values, cancelled).map_err(|error| match error.sqlite_error_code() {
        Some(
            rusqlite::ErrorCode::AuthorizationForStatementDenied | rusqlite::ErrorCode::ReadOnly,
        ) => Error::new("the database is read-only: only SELECT works"),
        _ => Error::new(error.to_string()),
    })
}

fn run(
    database: &Path,
    sql: &str,
    values: &Map<String, Value>,
    cancelled: Cancelled,
) -> rusqlite::Result<Value> {
    let mut db = Connection::open_with_flags(
        database,
        OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX,
    )?;
    // A read-only connection could still ATTACH another file, or VACUUM INTO one.
    db.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
    db.set_limit(Limit::SQLITE_LIMIT_LENGTH, MAX_BYTES as i32)?;
    // SQLite builds a whole row before any of it can be measured.
    db.pragma_update(None, "hard_heap_limit", MAX_HEAP_BYTES)?;
    db.authorizer(Some(|context: AuthContext| match context.action {
        AuthAction::Pragma { pragma_name, .. }
            if !HARMLESS_PRAGMAS.contains(&&*pragma_name.to_lowercase()) =>
        {
            Authorization::Deny
        }
        _ => Authorization::Allow,
    }))?;
    db.progress_handler(1000, Some(move || cancelled.is_set()))?;
    let mut statement = db.prepare(sql)?;
    if !statement.readonly() {
        return Err(rusqlite::Error::SqliteFailure(
            rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_READONLY),
            None,
        ));
    }
    for index in 1..=statement.parameter_count() {
        let name = statement.parameter_name(index).unwrap_or("?");
        let value = match values
            .get(&name[1..])
            .ok_or_else(|| rusqlite::Error::InvalidParameterName(name.into()))?
        {
            Value::Null => Sql::Null,
            Value::Bool(truth) => (*truth).into(),
            Value::Number(number) => {
                number.as_i64().map_or_else(|| number.as_f64().into(), Sql::from)
            }
            Value::String(text) => text.clone().into(),
            list => list.to_string().into(),
        };
        statement.raw_bind_parameter(index, value)?;
    }
    let columns: Vec<String> = statement.column_names().map(str::to_owned).collect();
    let (mut found, mut rows, mut bytes) = (statement.raw_query(), Vec::new(), 0);
    while let Some(row) = found.next()? {
        if rows.len() == MAX_ROWS || bytes > MAX_BYTES {
            return Ok(
                json!({"more_rows": "there are more rows than these: use LIMIT and OFFSET", "columns": columns, "rows": rows}),
            );
        }
        let cell = |index| match row.get_ref_unwrap(index) {
            ValueRef::Null => Value::Null,
            ValueRef::Integer(number) => number.into(),
            ValueRef::Real(number) => number.into(),
            ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
            ValueRef::Blob(blob) => format!("[{} bytes]", blob.len()).into(),
        };
        let cells: Vec<Value> = (0..columns.len()).map(cell).collect();
        bytes += cells.iter().map(|cell| cell.as_str().map_or(8, str::len)).sum::<usize>();
        rows.push(cells);
    }
    Ok(json!({"columns": columns, "rows": rows}))
}
