//! Reports on their way to channels. A row is committed with its run, and deleted once its service has it.

use jiff::Timestamp;

use super::Store;
use super::columns::{Name, Time};
use crate::error::Result;
use crate::record::{Delivery, Notice};

impl Store {
    pub(crate) fn enqueue(
        &self,
        execution: &str,
        channel: &str,
        parts: &[String],
        now: Timestamp,
    ) -> Result<()> {
        for part in parts {
            let sql = "INSERT INTO outbox (execution, channel, text, next_try) VALUES (?, ?, ?, ?)";
            self.execute(sql, (execution, channel, part, Time(now)))?;
        }
        Ok(())
    }

    /// The channels that have something to send.
    pub(crate) fn waiting_channels(&self) -> Result<Vec<String>> {
        self.rows("SELECT DISTINCT channel FROM outbox", [], |row| row.get(0))
    }

    /// The first unsent part of each report for a channel, oldest first.
    pub(crate) fn next_notices(&self, channel: &str) -> Result<Vec<Notice>> {
        let sql = "SELECT min(id), execution, text, attempts, next_try, error FROM outbox WHERE channel = ? GROUP BY execution ORDER BY 1";
        self.rows(sql, [channel], |row| {
            Ok(Notice {
                id: row.get(0)?,
                execution: row.get(1)?,
                text: row.get(2)?,
                attempts: row.get(3)?,
                next_try: row.get::<_, Time>(4)?.0,
                error: row.get(5)?,
            })
        })
    }

    pub(crate) fn mark_sent(&self, notice: &Notice) -> Result<()> {
        self.durably(|| {
            self.execute("DELETE FROM outbox WHERE id = ?", [notice.id])?;
            let sql = "UPDATE executions SET delivery = ?2 WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM outbox WHERE execution = ?1)";
            self.execute(sql, (&notice.execution, Name(Delivery::Sent))).map(drop)
        })
    }

    pub(crate) fn mark_unsent(
        &self,
        notice: &Notice,
        error: &str,
        next_try: Timestamp,
    ) -> Result<()> {
        self.atomically(|| {
            self.execute(
                "UPDATE outbox SET attempts = attempts + 1, error = ?, next_try = ? WHERE id = ?",
                (error, Time(next_try), notice.id),
            )?;
            self.execute(
                "UPDATE executions SET delivery = ? WHERE id = ?",
                (Name(Delivery::Failed), &notice.execution),
            )
            .map(drop)
        })
    }

    /// Give up on a channel's reports from runs that started before `cutoff`. They stay in the history.
    pub(crate) fn discard_unsent(&self, channel: &str, cutoff: Timestamp) -> Result<()> {
        let sql = "DELETE FROM outbox WHERE channel = ? AND coalesce((SELECT started_at FROM executions WHERE id = execution), 0) < ?";
        self.execute(sql, (channel, Time(cutoff))).map(drop)
    }

    /// Why an execution's report has not arrived.
    pub(crate) fn delivery_error(&self, execution: &str) -> Result<Option<String>> {
        self.value("SELECT group_concat(error, '; ') FROM outbox WHERE execution = ?", [execution])
    }
}
