//! AssistStudio Runner's `runner.json` and `runner.db`, versions 1.x and 2.x.

use std::path::{Path, PathBuf};

use rusqlite::Connection;
use rusqlite::types::ValueRef;
use serde_json::{Map, Value};

use crate::error::{Context, Error, Result};
use crate::paths;

pub(super) struct Source {
    pub folder: PathBuf,
    pub config: Value,
    pub tasks: Vec<Value>,
    /// A private copy: merely opening a database in WAL mode writes beside it.
    copy: Option<(Connection, tempfile::TempDir)>,
}

impl Source {
    pub(super) fn read(given: &Path) -> Result<Self> {
        let folder = if given.is_file() { given.parent().unwrap_or(given) } else { given };
        let path = folder.join("runner.json");
        let text = paths::if_present(paths::read_text(&path))
            .context(|| format!("cannot read {}", path.display()))?;
        let config: Value = text
            .as_deref()
            .map_or(Ok(Value::Null), serde_json::from_str)
            .context(|| format!("{} is not valid JSON", path.display()))?;
        let moved = config["dataDirectory"].as_str().map(|moved| folder.join(moved));
        let Some(folder) = moved
            .into_iter()
            .chain([folder.to_owned()])
            .find(|folder| folder.join("runner.db").exists())
        else {
            if text.is_some() && config["dataDirectory"].as_str().is_none_or(str::is_empty) {
                return Ok(Self { folder: folder.into(), config, tasks: Vec::new(), copy: None });
            }
            return Err(Error::new(format!(
                "there is no runner.db in {}, or in a dataDirectory that a runner.json there names",
                folder.display()
            ))
            .hint("name the folder that holds runner.json and runner.db"));
        };
        let scratch = tempfile::tempdir().context(|| "cannot make a scratch folder")?;
        for name in ["runner.db", "runner.db-wal"] {
            let copy = || {
                std::io::copy(
                    &mut std::fs::File::open(folder.join(name))?,
                    &mut std::fs::File::create(scratch.path().join(name))?,
                )
            };
            paths::if_present(copy())
                .context(|| format!("cannot read {}", folder.join(name).display()))?;
        }
        let database = Connection::open(scratch.path().join("runner.db"))
            .context(|| "cannot open the copy of runner.db")?;
        let mut source =
            Self { folder, config, tasks: Vec::new(), copy: Some((database, scratch)) };
        let mut tasks = Vec::new();
        source.each_row("SELECT * FROM Tasks ORDER BY CreatedAt", |task| {
            tasks.push(task);
            Ok(())
        })?;
        source.tasks = tasks;
        Ok(source)
    }

    /// Each row as an object, so that a column which an older version lacks reads as null.
    pub(super) fn each_row(
        &self,
        sql: &str,
        mut take: impl FnMut(Value) -> Result<()>,
    ) -> Result<()> {
        let Some((database, _)) = &self.copy else { return Ok(()) };
        let unreadable = || {
            format!(
                "{} is not a database of AssistStudio Runner",
                self.folder.join("runner.db").display()
            )
        };
        let mut query = database.prepare(sql).context(unreadable)?;
        let columns: Vec<String> = query.column_names().map(str::to_owned).collect();
        let mut rows = query.query([]).context(unreadable)?;
        while let Some(row) = rows.next().context(unreadable)? {
            let cell = |index| match row.get_ref_unwrap(index) {
                ValueRef::Integer(number) => number.into(),
                ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
                _ => Value::Null,
            };
            take(
                columns
                    .iter()
                    .cloned()
                    .zip((0..columns.len()).map(cell))
                    .collect::<Map<_, _>>()
                    .into(),
            )?;
        }
        Ok(())
    }
}

/// A string that says something.
pub(super) fn text(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.trim().is_empty())
}

/// An array, or a column that holds one as JSON.
pub(super) fn array(value: &Value) -> Option<Vec<Value>> {
    value.as_array().cloned().or_else(|| serde_json::from_str(value.as_str()?).ok())
}

pub(super) fn strings(value: &Value) -> Option<Vec<String>> {
    Some(array(value)?.iter().filter_map(Value::as_str).map(str::to_owned).collect())
}
