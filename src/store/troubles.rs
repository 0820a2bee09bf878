//! Alerts: once when something starts to fail, at most daily while it does, and once when it works again.

use jiff::{SignedDuration, Timestamp};

use super::Store;
use super::columns::Time;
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
                "REPLACE INTO troubles VALUES (?, ?, ?, ?, ?, NULL)",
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
        let (trouble, status) = (Trouble::Task(&run.task), run.ending.status);
        if matches!(run.trigger, Trigger::Rehearsal | Trigger::Imported) {
            return Ok(());
        }
        let stage =
            || self.value::<String>("SELECT stage FROM troubles WHERE key = ?", [trouble.key()]);
        let Some(alert) = run.alert() else {
            // A skipped run shows only that what comes before the model works.
            let is_over = status == Status::Succeeded
                || (status == Status::Skipped && stage()?.as_deref() != Some("late"));
            return if is_over { self.resolve(trouble, now) } else { Ok(()) };
        };
        let before = stage()?;
        let reached = match status {
            Status::Missed => before.as_deref().unwrap_or("missed"),
            _ if run.rounds > 0 || run.ending.reason.is_some_and(Reason::concerns_the_model) => {
                "late"
            }
            _ => "early",
        };
        // That a machine slept says nothing of a failure that follows.
        if before.as_deref() == Some("missed") && reached != "missed" {
            self.forget_trouble(trouble)?;
        }
        self.raise(
            trouble,
            alert,
            if status == Status::Interrupted { now } else { run.started_at },
        )?;
        self.execute("UPDATE troubles SET stage = ? WHERE key = ?", (reached, trouble.key()))
            .map(drop)
    }
}
