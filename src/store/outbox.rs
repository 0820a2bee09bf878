//! Messages on their way to channels. A row is committed with its cause, and deleted once its service has it.

use jiff::Timestamp;
use rusqlite::params;

use super::Store;
use super::columns::{Name, Time};
use crate::error::Result;
use crate::record::{Delivery, Message, Notice};

/// What waits for one channel.
pub(crate) struct Backlog {
    pub channel: String,
    pub messages: usize,
    pub since: Timestamp,
    /// Why the latest try failed.
    pub error: Option<String>,
}

/// Which of a channel's notices are to be tried.
#[derive(Clone, Copy)]
pub(crate) enum Wanted<'a> {
    /// Those about this task that have never been tried.
    NewFor(&'a str),
    Due,
}

/// A time far ahead was set by a clock that was wrong.
const IS_DUE: &str = "(next_try <= ?1 OR next_try > ?1 + 7200000)";

/// An alert that has to go out before the recovery that waits behind it.
const IS_OUTDATED: &str = "(topic = 'alert' AND EXISTS (SELECT 1 FROM notices AS later WHERE later.channel = ?2 AND later.task = ?4 AND later.topic = 'recovery' AND later.attempts = 0))";

impl Store {
    /// Without a channel, it goes where alerts go.
    pub(crate) fn enqueue(
        &self,
        message: &Message,
        channel: Option<&str>,
        now: Timestamp,
    ) -> Result<()> {
        let Message { topic, task, execution, title, text, at, avoid } = message;
        self.execute(
            "INSERT INTO notices (channel, topic, task, execution, avoid, at, title, text, created_at, next_try)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?9, ?9)",
            params![channel, Name(topic), task, execution, avoid, Time(*at), title, text, Time(now)],
        )
        .map(drop)
    }

    /// Give each notice that has no channel those that `choose` names.
    pub(crate) fn address_notices(&self, choose: impl Fn(&Message) -> Vec<String>) -> Result<()> {
        let unaddressed = || self.notices("channel IS NULL ORDER BY id", []);
        if unaddressed()?.is_empty() {
            return Ok(());
        }
        self.atomically(|| {
            unaddressed()?.iter().try_for_each(|notice| {
                let channels = choose(&notice.message);
                // The first keeps its place in the order.
                self.execute(
                    "UPDATE notices SET channel = ? WHERE id = ?",
                    (channels.first(), notice.id),
                )?;
                channels.iter().skip(1).try_for_each(|channel| {
                    self.enqueue(&notice.message, Some(channel), notice.created_at)
                })
            })
        })
    }

    pub(crate) fn has_notices(&self) -> Result<bool> {
        Ok(self.value::<i64>("SELECT 1 FROM notices LIMIT 1", [])?.is_some())
    }

    pub(crate) fn has_due_notices(&self, now: Timestamp) -> Result<bool> {
        let sql = format!("SELECT 1 FROM notices WHERE {IS_DUE} LIMIT 1");
        Ok(self.value::<i64>(&sql, [Time(now)])?.is_some())
    }

    pub(crate) fn backlogs(&self) -> Result<Vec<Backlog>> {
        let sql = "SELECT channel, count(*), min(created_at),
                (SELECT error FROM notices AS tried WHERE tried.channel = notices.channel AND error IS NOT NULL ORDER BY id LIMIT 1)
            FROM notices WHERE channel IS NOT NULL GROUP BY channel";
        self.rows(sql, [], |row| {
            Ok(Backlog {
                channel: row.get(0)?,
                messages: row.get(1)?,
                since: row.get::<_, Time>(2)?.0,
                error: row.get(3)?,
            })
        })
    }

    /// The oldest wanted notice for a channel with an id above `after`.
    pub(crate) fn next_notice(
        &self,
        channel: &str,
        wanted: Wanted,
        after: i64,
        now: Timestamp,
    ) -> Result<Option<Notice>> {
        let task = if let Wanted::NewFor(task) = wanted { Some(task) } else { None };
        let condition = format!(
            "channel = ?2 AND id > ?3 AND iif(?4 IS NULL, {IS_DUE}, task = ?4 AND (attempts = 0 OR {IS_OUTDATED})) ORDER BY id LIMIT 1"
        );
        Ok(self.notices(&condition, (Time(now), channel, after, task))?.pop())
    }

    fn notices(&self, condition: &str, values: impl rusqlite::Params) -> Result<Vec<Notice>> {
        self.rows(&format!("SELECT * FROM notices WHERE {condition}"), values, |row| {
            Ok(Notice {
                id: row.get("id")?,
                message: Message {
                    topic: row.get::<_, Name<_>>("topic")?.0,
                    task: row.get("task")?,
                    execution: row.get("execution")?,
                    title: row.get("title")?,
                    text: row.get("text")?,
                    at: row.get::<_, Time>("at")?.0,
                    avoid: row.get("avoid")?,
                },
                created_at: row.get::<_, Time>("created_at")?.0,
                form: row.get("form")?,
                attempts: row.get("attempts")?,
            })
        })
    }

    pub(crate) fn set_parts(&self, notice: &Notice, form: &str, parts: &[String]) -> Result<()> {
        self.atomically(|| {
            self.execute("DELETE FROM parts WHERE notice = ?", [notice.id])?;
            for (number, text) in parts.iter().enumerate() {
                self.execute("INSERT INTO parts VALUES (?, ?, ?)", (notice.id, number, text))?;
            }
            self.execute("UPDATE notices SET form = ? WHERE id = ?", (form, notice.id)).map(drop)
        })
    }

    /// The unsent parts, by number.
    pub(crate) fn parts(&self, notice: &Notice) -> Result<Vec<(i64, String)>> {
        let sql = "SELECT number, text FROM parts WHERE notice = ? ORDER BY number";
        self.rows(sql, [notice.id], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    pub(crate) fn mark_sent(&self, notice: &Notice, part: i64) -> Result<()> {
        self.durably(|| {
            self.execute("DELETE FROM parts WHERE notice = ? AND number = ?", [notice.id, part])?;
            let sql = "DELETE FROM notices WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM parts WHERE notice = ?1)";
            self.execute(sql, [notice.id])?;
            self.execute(
                "UPDATE executions SET delivery = ?2 WHERE id = ?1 AND ?3 = 'report'
                 AND NOT EXISTS (SELECT 1 FROM notices WHERE execution = ?1 AND topic = 'report')",
                (&notice.message.execution, Name(Delivery::Sent), Name(notice.message.topic)),
            )
            .map(drop)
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
                "UPDATE notices SET attempts = attempts + 1, error = ?, next_try = ? WHERE id = ?",
                (error, Time(next_try), notice.id),
            )?;
            self.execute(
                "UPDATE executions SET delivery = ? WHERE id = ? AND ? = 'report'",
                (Name(Delivery::Failed), &notice.message.execution, Name(notice.message.topic)),
            )
            .map(drop)
        })
    }

    /// Let a channel's other notices wait as long as the one that failed.
    pub(crate) fn postpone_notices(&self, channel: &str, until: Timestamp) -> Result<()> {
        let sql = "UPDATE notices SET next_try = ?2 WHERE channel = ?1 AND next_try < ?2";
        self.execute(sql, (channel, Time(until))).map(drop)
    }

    /// After a change that may have mended a channel.
    pub(crate) fn retry_notices(&self, now: Timestamp) -> Result<()> {
        self.execute("UPDATE notices SET next_try = ?", [Time(now)]).map(drop)
    }

    /// Give up on a channel's messages from before `cutoff`. Reports stay in the history.
    pub(crate) fn discard_unsent(&self, channel: &str, cutoff: Timestamp) -> Result<()> {
        self.atomically(|| {
            let sql = "DELETE FROM notices WHERE channel = ? AND created_at < ?";
            self.execute(sql, (channel, Time(cutoff)))?;
            self.execute("DELETE FROM parts WHERE notice NOT IN (SELECT id FROM notices)", [])
                .map(drop)
        })
    }

    /// Why an execution's report has not arrived.
    pub(crate) fn delivery_error(&self, execution: &str) -> Result<Option<String>> {
        let sql = "SELECT group_concat(error, '; ') FROM notices WHERE execution = ? AND topic = 'report'";
        self.value(sql, [execution])
    }

    pub(crate) fn channel_not_before(&self, channel: &str) -> Result<Option<Timestamp>> {
        let sql = "SELECT not_before FROM channels WHERE name = ?";
        Ok(self.value::<Time>(sql, [channel])?.map(|time| time.0))
    }

    pub(crate) fn rest_channel(&self, channel: &str, until: Timestamp) -> Result<()> {
        self.execute("REPLACE INTO channels VALUES (?, ?)", (channel, Time(until))).map(drop)
    }
}
