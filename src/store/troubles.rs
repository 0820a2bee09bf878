//! Alerts: once when something starts to fail, at most daily while it does, and once when it works again.

use jiff::{SignedDuration, Timestamp};

use super::columns::Time;
use super::{HistoryFilter, Store};
use crate::error::Result;
use crate::record::{Execution, Message, Reason, Status, Trigger, Trouble};

/// A minute short of a day, since a daily task does not start on the same second each time.
const REMINDER: SignedDuration = SignedDuration::from_mins(24 * 60 - 1);

impl Store {
    pub(crate) fn raise(&self, trouble: Trouble, alert: Message, now: Timestamp) -> Result<()> {
        self.atomically(|| {
            let (since, alert) = match self.trouble(trouble)? {
                None => (now, alert),
                Some((_, alerted_at, _)) if now.duration_since(alerted_at).abs() < REMINDER => {
                    return Ok(());
                }
                Some((since, ..)) => (since, alert.reminder(since)),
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
            let Some((since, _, task)) = self.trouble(trouble)? else { return Ok(()) };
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

    /// Since when it has been failing, when that was last said, and the task concerned.
    fn trouble(&self, trouble: Trouble) -> Result<Option<(Timestamp, Timestamp, Option<String>)>> {
        let sql = "SELECT since, alerted_at, task FROM troubles WHERE key = ?";
        let read = |row: &rusqlite::Row| {
            Ok((row.get::<_, Time>(0)?.0, row.get::<_, Time>(1)?.0, row.get(2)?))
        };
        Ok(self.rows(sql, [trouble.key()], read)?.pop())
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
