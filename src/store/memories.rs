//! The notes that tasks keep between runs.

use std::collections::BTreeMap;

use super::Store;
use crate::error::Result;

impl Store {
    pub(crate) fn memories(&self, task: &str) -> Result<BTreeMap<String, String>> {
        Ok(self
            .rows("SELECT key, value FROM memories WHERE task = ?", [task], |row| {
                Ok((row.get(0)?, row.get(1)?))
            })?
            .into_iter()
            .collect())
    }

    pub(crate) fn change_memories(
        &self,
        task: &str,
        changes: &[(String, Option<String>)],
    ) -> Result<()> {
        changes.iter().try_for_each(|(key, value)| match value {
            Some(value) => {
                self.execute("REPLACE INTO memories VALUES (?, ?, ?)", (task, key, value)).map(drop)
            }
            None => self
                .execute("DELETE FROM memories WHERE task = ? AND key = ?", (task, key))
                .map(drop),
        })
    }
}
