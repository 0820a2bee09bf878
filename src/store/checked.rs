//! The task files that have passed their check, and are applied as they were then.

use std::collections::HashMap;
use std::sync::Arc;

use super::Store;
use super::columns::Json;
use crate::error::Result;
use crate::workspace::Outline;

impl Store {
    /// By file.
    pub(crate) fn checked(&self, circumstances: &str) -> Result<HashMap<String, Arc<Outline>>> {
        // A workspace has few different outlines.
        let mut parsed = HashMap::<String, Arc<Outline>>::new();
        let read = |row: &rusqlite::Row| {
            let text = row.get_ref(1)?.as_str()?;
            if !parsed.contains_key(text) {
                parsed.insert(text.into(), row.get::<_, Json<_>>(1)?.0);
            }
            Ok((row.get(0)?, Arc::clone(&parsed[text])))
        };
        let sql = "SELECT file, outline FROM checked WHERE circumstances = ?";
        Ok(self.rows(sql, [circumstances], read)?.into_iter().collect())
    }

    /// It holds until the task is changed or removed.
    pub(crate) fn set_checked(
        &self,
        task: &str,
        circumstances: &str,
        file: &str,
        outline: &Outline,
    ) -> Result<()> {
        let sql = "REPLACE INTO checked VALUES (?, ?, ?, ?)";
        self.execute(sql, (task, circumstances, file, Json(outline))).map(drop)
    }
}
