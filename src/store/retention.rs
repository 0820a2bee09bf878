//! Clearing old logs, and old records of runs that did nothing.

use jiff::{SignedDuration, Timestamp};

use super::Store;
use super::columns::Time;
use crate::error::{Context, Result};
use crate::paths;

impl Store {
    /// Whether the chore has not been done within `period`. If so, it counts as done now.
    pub(crate) fn take_turn(
        &self,
        chore: &str,
        period: SignedDuration,
        now: Timestamp,
    ) -> Result<bool> {
        let last: Option<Timestamp> = self.setting(chore)?;
        if last.is_some_and(|last| now.duration_since(last).abs() < period) {
            return Ok(false);
        }
        self.set_setting(chore, &now).map(|()| true)
    }

    /// Since when a condition has held each time that it was looked at. None if it does not now.
    pub(crate) fn lasting_since(
        &self,
        condition: &str,
        holds: bool,
        now: Timestamp,
    ) -> Result<Option<Timestamp>> {
        let before: Option<Timestamp> = self.setting::<Option<_>>(condition)?.flatten();
        let since = holds.then(|| before.unwrap_or(now));
        if since != before {
            self.set_setting(condition, &since)?;
        }
        Ok(since)
    }

    pub(crate) fn prune(&self, cutoff: Timestamp) -> Result<()> {
        let sql = "DELETE FROM executions WHERE status IN ('Skipped', 'Missed') AND started_at < ?";
        let folder = self.folder.logs();
        let logs = paths::if_present(folder.read_dir())
            .context(|| format!("cannot read {}", folder.display()))?;
        for path in logs.into_iter().flatten().flatten().map(|entry| entry.path()) {
            let Some(execution) =
                path.file_name().and_then(|name| name.to_str()?.strip_suffix(".jsonl"))
            else {
                continue;
            };
            let ended = "SELECT coalesce(finished_at, ?2) < ?2 FROM executions WHERE id = ?1";
            let is_old = self.value(ended, (execution, Time(cutoff)))?.unwrap_or_else(|| {
                let written = path.metadata().and_then(|file| file.modified());
                written.is_ok_and(|written| {
                    Timestamp::try_from(written).is_ok_and(|time| time < cutoff)
                })
            });
            if is_old {
                paths::remove_if_present(&path)?;
            }
        }
        self.execute(sql, [Time(cutoff)]).map(drop)
    }
}
