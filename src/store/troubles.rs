//! Alerts: once when something starts to fail, at most daily while it does, and once when it works again.

use jiff::{SignedDuration, Timestamp};

use super::columns::Time;
use super::{HistoryFilter, Store};
use crate::error::Result;
use crate::record::{Execution, Message, Reason, Status, Trigger, Trouble};

/// A minute short of a day, since a daily task does not start on the same second each time.
const REMINDER: SignedDuration = SignedDuration::from_mins(24 * 60 - 1);

/// Something that has been failing since its alert.
pub(crate) struct OpenAlert {
    pub title: String,
    pub since: Timestamp,
    pub task: Option<String>,
    alerted_at: Timestamp,
}

impl OpenAlert {
    fn read(row: &rusqlite::Row) -> rusqlite::Result<Self> {
        let time = |column| row.get::<_, Time>(column).map(|time| time.0);
        Ok(Self {
            title: row.get("title")?,
            since: time("since")?,
            task: row.get("task")?,
            alerted_at: time("alerted_at")?,
        })
    }
}

impl Store {
    pub(crate) fn raise(&self, trouble: Trouble, alert: Message, now: Timestamp) -> Result<()> {
        self.atomically(|| {
            let (since, alert) = match self.trouble(trouble)? {
                None => (now, alert),
                // Whoever pushes a second bad revision must not take silence for success.
                Some(open)
                    if matches!(trouble, Trouble::Deployment) && open.title != alert.title =>
                {
                    (open.since, alert)
                }
                Some(open) if now.duration_since(open.alerted_at).abs() < REMINDER => return Ok(()),
                Some(open) => (open.since, alert.reminder(open.since)),
            };
            self.execute(
                "REPLACE INTO troubles VALUES (?, ?, ?, ?, ?)",
                (trouble.key(), Time(since), Time(now), &alert.task, &alert.title),
            )?;
            self.enqueue(&alert, None, now)
        })
    }

    /// Say that it works again, if an alert said that it did not.
    pub(crate) fn resolve(&self, trouble: Trouble, now: Timestamp) -> Result<()> {
        if self.trouble(trouble)?.is_none() {
            return Ok(());
        }
        self.atomically(|| {
            let Some(OpenAlert { since, task, .. }) = self.trouble(trouble)? else { return Ok(()) };
            let avoid = if let Trouble::Channel(name) = trouble { Some(name.into()) } else { None };
            self.forget_trouble(trouble)?;
            self.enqueue(
                &Message { task, avoid, ..Message::recovery(trouble, since, now) },
                None,
                now,
            )
        })
    }

    pub(crate) fn forget_trouble(&self, trouble: Trouble) -> Result<()> {
        self.execute("DELETE FROM troubles WHERE key = ?", [trouble.key()]).map(drop)
    }

    fn trouble(&self, trouble: Trouble) -> Result<Option<OpenAlert>> {
        Ok(self
            .rows("SELECT * FROM troubles WHERE key = ?", [trouble.key()], OpenAlert::read)?
            .pop())
    }

    /// Oldest first.
    pub(crate) fn open_alerts(&self) -> Result<Vec<OpenAlert>> {
        self.rows("SELECT * FROM troubles ORDER BY since", [], OpenAlert::read)
    }

    /// Raise or resolve a task's alert, in the transaction that records how its run ended.
    pub(super) fn alert_on(&self, run: &Execution, now: Timestamp) -> Result<()> {
        let trouble = Trouble::Task(&run.task);
        match (run.trigger, run.ending.status, run.alert()) {
            (Trigger::Rehearsal | Trigger::Imported, ..) => Ok(()),
            (_, Status::Interrupted, Some(alert)) => self.raise(trouble, alert, now),
            (.., Some(alert)) => self.raise(trouble, alert, run.started_at),
            (_, Status::Succeeded, _) => self.resolve(trouble, now),
            (_, Status::Skipped, _)
                if self.trouble(trouble)?.is_some() && self.failed_early(&run.task)? =>
            {
                self.resolve(trouble, now)
            }
            _ => Ok(()),
        }
    }

    /// Whether a task's trouble lay in what a skipped run does too, so that one shows it to be over.
    fn failed_early(&self, task: &str) -> Result<bool> {
        let recent = self.history(HistoryFilter { task: Some(task), status: None }, 2, 0)?;
        Ok(recent.last().is_some_and(|run| {
            let reason = run.ending.reason;
            run.ending.status != Status::Skipped
                && run.rounds == 0
                && !reason.is_some_and(Reason::concerns_the_model)
        }))
    }
}
