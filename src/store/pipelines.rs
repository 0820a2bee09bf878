//! What steps have seen, and the turns that followers are owed.

use jiff::Timestamp;

use super::Store;
use super::columns::Time;
use super::slots::{RETRY_PAUSE, RETRY_WINDOW};
use crate::error::Result;
use crate::record::{Ending, Execution, Reason, Sighting, Status, Trigger};

/// A time far ahead was set by a clock that was wrong.
const IS_DUE: &str = "(not_before <= ?1 OR not_before > ?1 + 120000)";

impl Store {
    /// A step's result in the last successful run.
    pub(crate) fn step_text(&self, task: &str, step: &str) -> Result<Option<String>> {
        self.value("SELECT text FROM step_results WHERE task = ? AND step = ?", [task, step])
    }

    pub(crate) fn has_seen(&self, task: &str, step: &str, item: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM seen_items WHERE task = ? AND step = ? AND item = ?";
        Ok(self.value::<i64>(sql, [task, step, item])?.is_some())
    }

    pub(crate) fn keep_sightings(&self, task: &str, sightings: &[Sighting]) -> Result<()> {
        for Sighting { step, text, items } in sightings {
            self.execute("REPLACE INTO step_results VALUES (?, ?, ?)", [task, step, text])?;
            for item in items {
                self.execute(
                    "INSERT OR IGNORE INTO seen_items VALUES (?, ?, ?)",
                    [task, step, item],
                )?;
            }
        }
        Ok(())
    }

    pub(crate) fn queue_followers(&self, leader: &Execution) -> Result<()> {
        let sql = "INSERT OR IGNORE INTO turns (task, upstream, not_before)
            SELECT id, ?, 0 FROM tasks WHERE after IN (?, ?) AND active_since IS NOT NULL";
        self.execute(sql, (&leader.id, &leader.task, leader.file_id())).map(drop)
    }

    /// The tasks with a turn that is due, because of one execution or of any.
    pub(crate) fn waiting_followers(
        &self,
        of: Option<&str>,
        now: Timestamp,
    ) -> Result<Vec<String>> {
        let sql = format!(
            "SELECT DISTINCT task FROM turns WHERE {IS_DUE} AND (?2 IS NULL OR upstream = ?2)"
        );
        self.rows(&sql, (Time(now), of), |row| row.get(0))
    }

    /// The execution that a task is to follow next.
    pub(crate) fn next_turn(&self, task: &str, now: Timestamp) -> Result<Option<String>> {
        self.value(
            &format!(
                "SELECT upstream FROM turns WHERE task = ?2 AND {IS_DUE} ORDER BY seq LIMIT 1"
            ),
            (Time(now), task),
        )
    }

    /// Take the turn, in the transaction that records the run's start. So it starts exactly once.
    pub(crate) fn claim_turn(&self, task: &str, now: Timestamp) -> Result<Option<Execution>> {
        let Some(leader) = self.next_turn(task, now)? else { return Ok(None) };
        self.execute("DELETE FROM turns WHERE task = ? AND upstream = ?", [task, &leader])?;
        self.execution(&leader)
    }

    /// Offer a turn again after a passing fault. False once it has had its hour of tries.
    pub(crate) fn give_back_turn(&self, task: &str, leader: &str, now: Timestamp) -> Result<bool> {
        let sql = "INSERT OR IGNORE INTO turns (task, upstream, not_before)
            SELECT tasks.id, ?2, ?3 FROM tasks, executions AS leader
            WHERE tasks.id = ?1 AND active_since IS NOT NULL AND leader.id = ?2 AND leader.finished_at > ?4";
        Ok(self.execute(sql, (task, leader, Time(now + RETRY_PAUSE), Time(now - RETRY_WINDOW)))?
            > 0)
    }

    /// Before a task stops following, record the turns that it was still owed.
    pub(super) fn close_turns(&self, task: &str, now: Timestamp) -> Result<()> {
        if self.execute("DELETE FROM turns WHERE task = ?", [task])? == 0 {
            return Ok(());
        }
        let message =
            "it did not follow its leader's last run: it was changed, disabled or removed first";
        self.insert_execution(&Execution {
            ending: Ending::new(Status::Missed, Reason::ScheduleChanged, message),
            finished_at: Some(now),
            ..Execution::new(task, Trigger::Follow, now)
        })
    }

    /// For a follower that is started by hand: its leader's latest success.
    pub(crate) fn latest_upstream(
        &self,
        leader: Option<&str>,
        or_rehearsal: bool,
    ) -> Result<Option<String>> {
        let Some(leader) = leader else { return Ok(None) };
        // To follow a file with `each` is to follow all its tasks.
        let of_each =
            "SELECT DISTINCT task FROM executions WHERE task > ?1 || '/' AND task < ?1 || '0'";
        let mut runs = Vec::new();
        for task in
            [leader.to_owned()].into_iter().chain(self.rows(of_each, [leader], |row| row.get(0))?)
        {
            runs.extend(
                self.last_report(&task, or_rehearsal)?
                    .filter(|run| run.task == leader || run.file_id() == leader),
            );
        }
        Ok(runs.into_iter().max_by_key(|run| run.finished_at).map(|run| run.id))
    }
}
