//! The applied tasks, and the snapshots that they run from.

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use rusqlite::types::FromSqlError;
use rusqlite::{Row, params};

use super::Store;
use super::columns::{Json, Time, optional_time};
use crate::calendar::{self, CatchUp, Crontab, Rule, Schedule};
use crate::error::{Error, Kind, Result, count};
use crate::git::Revision;
use crate::record::Trouble;
use crate::workspace::{self, Facts, Manifest, Sources, Workspace};

#[derive(Clone, Debug)]
pub(crate) struct AppliedTask {
    pub id: String,
    pub name: String,
    pub description: Option<String>,
    pub zone: TimeZone,
    pub schedule: Option<Schedule>,
    /// The task that it follows.
    pub after: Option<String>,
    pub catch_up: CatchUp,
    pub enabled: bool,
    /// When its schedule began to fire on this machine; None if it does not.
    pub active_since: Option<Timestamp>,
    /// It is active, and has a slot that is not settled yet.
    pub has_slots_left: bool,
    pub revision: Revision,
    pub manifest: Manifest,
}

impl AppliedTask {
    /// Its schedule, if that fires here.
    pub(crate) fn active_schedule(&self) -> Option<&Schedule> {
        self.active_since.and(self.schedule.as_ref())
    }

    /// The id of its file, which is its own unless `each` made it.
    pub(crate) fn file_id(&self) -> &str {
        workspace::file_id(&self.manifest).unwrap_or(&self.id)
    }

    pub(super) const COLUMNS: &str =
        "id, name, description, timezone, schedule, schedule_once, catch_up_seconds, enabled,
        active_since, next_due, git_commit, git_dirty, manifest, after";

    pub(super) fn read(row: &Row) -> rusqlite::Result<Self> {
        let invalid = |error: Error| FromSqlError::Other(error.to_string().into());
        let zone = calendar::zone(row.get_ref(3)?.as_str()?).map_err(invalid)?;
        let line =
            row.get_ref(4)?.as_str_or_null()?.map(Crontab::parse).transpose().map_err(invalid)?;
        let rule = line.map(Rule::Repeat).or(optional_time(row, 5)?.map(Rule::Once));
        Ok(Self {
            id: row.get(0)?,
            name: row.get(1)?,
            description: row.get(2)?,
            schedule: rule.map(|rule| Schedule { rule, zone: zone.clone() }),
            zone,
            catch_up: CatchUp(SignedDuration::from_secs(row.get(6)?)),
            enabled: row.get(7)?,
            active_since: optional_time(row, 8)?,
            has_slots_left: optional_time(row, 9)?.is_some(),
            revision: Revision { commit: row.get(10)?, dirty: row.get(11)? },
            manifest: row.get::<_, Json<_>>(12)?.0,
            after: row.get(13)?,
        })
    }
}

impl Store {
    pub(crate) fn tasks(&self) -> Result<Vec<AppliedTask>> {
        self.rows(
            &format!("SELECT {} FROM tasks ORDER BY id", AppliedTask::COLUMNS),
            [],
            AppliedTask::read,
        )
    }

    pub(crate) fn task(&self, id: &str) -> Result<Option<AppliedTask>> {
        Ok(self
            .rows(
                &format!("SELECT {} FROM tasks WHERE id = ?", AppliedTask::COLUMNS),
                [id],
                AppliedTask::read,
            )?
            .pop())
    }

    /// The task with this id, or those that `each` made of the file with this id.
    pub(crate) fn tasks_of(&self, id: &str) -> Result<Vec<AppliedTask>> {
        let sql =
            format!("SELECT {} FROM tasks WHERE id >= ?1 AND id < ?1 || '0'", AppliedTask::COLUMNS);
        let mut tasks = self.rows(&sql, [id], AppliedTask::read)?;
        tasks.retain(|task| task.id == id || task.file_id() == id);
        Ok(tasks)
    }

    /// The tasks that follow one of those that a file makes.
    pub(crate) fn followers_of(&self, file_id: &str) -> Result<Vec<AppliedTask>> {
        let sql = format!("SELECT {} FROM tasks WHERE after = ?", AppliedTask::COLUMNS);
        let variants =
            self.tasks_of(file_id)?.into_iter().map(|task| task.id).filter(|id| id != file_id);
        let followers = variants
            .chain([file_id.into()])
            .map(|leader| self.rows(&sql, [leader], AppliedTask::read));
        Ok(followers.collect::<Result<Vec<_>>>()?.concat())
    }

    pub(crate) fn require_task(&self, id: &str) -> Result<AppliedTask> {
        self.task(id)?.ok_or_else(|| {
            let made = self.tasks_of(id).unwrap_or_default();
            if let Some(first) = made.first() {
                let message = format!(
                    "`{id}` is a file with `each`, which makes {}",
                    count(made.len(), "task")
                );
                return Error::new(message)
                    .hint(format!("name one, such as `{}`", first.id))
                    .kind(Kind::NoSuchTask);
            }
            let known = self.task_ids().unwrap_or_default();
            let hint = format!(
                "if its file is new, run `runner apply`; else {}",
                workspace::no_such_task(id, &known).hint.unwrap_or_default()
            );
            let hint = if known.is_empty() { "run `runner apply` first".into() } else { hint };
            Error::new(format!("no task `{id}` is applied")).hint(hint).kind(Kind::NoSuchTask)
        })
    }

    pub(crate) fn task_ids(&self) -> Result<Vec<String>> {
        self.rows("SELECT id FROM tasks ORDER BY id", [], |row| row.get(0))
    }

    pub(crate) fn facts(&self, id: &str) -> Result<Facts> {
        Ok(self
            .value::<Json<_>>("SELECT facts FROM tasks WHERE id = ?", [id])?
            .map(|json| json.0)
            .unwrap_or_default())
    }

    pub(crate) fn save_task(&self, task: &AppliedTask, facts: &Facts) -> Result<()> {
        let (line, once) = match task.schedule.as_ref().map(|schedule| &schedule.rule) {
            Some(Rule::Repeat(line)) => (Some(&line.written), None),
            Some(Rule::Once(time)) => (None, Some(Time(*time))),
            None => (None, None),
        };
        let first_slot = task
            .active_since
            .filter(|_| task.has_slots_left)
            .and_then(|since| task.schedule.as_ref()?.next(since));
        self.execute(
            &format!(
                "REPLACE INTO tasks ({}, facts) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                AppliedTask::COLUMNS
            ),
            params![
                task.id,
                task.name,
                task.description,
                calendar::zone_name(&task.zone),
                line,
                once,
                task.catch_up.0.as_secs(),
                task.enabled,
                task.active_since.map(Time),
                first_slot.map(Time),
                task.revision.commit,
                task.revision.dirty,
                Json(&task.manifest),
                task.after,
                Json(facts),
            ],
        )
        .map(drop)
    }

    /// Say that one task, or with None each, is as this revision has it.
    pub(crate) fn set_revision(&self, task: Option<&str>, revision: &Revision) -> Result<()> {
        let sql = "UPDATE tasks SET git_commit = ?2, git_dirty = ?3 WHERE (?1 IS NULL OR id = ?1) AND (git_commit IS NOT ?2 OR git_dirty != ?3)";
        self.execute(sql, (task, &revision.commit, revision.dirty)).map(drop)
    }

    /// Its history stays, and so do its claims, in case it comes back.
    pub(crate) fn remove_task(&self, id: &str) -> Result<()> {
        self.execute("DELETE FROM checked WHERE task = ?", [id])?;
        self.execute("DELETE FROM tasks WHERE id = ?", [id]).map(drop)
    }

    pub(crate) fn move_history(&self, from: &str, to: &str) -> Result<()> {
        self.execute("UPDATE executions SET task = ?2 WHERE task = ?1", [from, to])?;
        self.execute("UPDATE notices SET task = ?2 WHERE task = ?1", [from, to])?;
        self.execute("UPDATE OR IGNORE spending SET task = ?2 WHERE task = ?1", [from, to])?;
        let [old, new] = [from, to].map(|id| Trouble::Task(id).key());
        self.execute(
            "UPDATE OR REPLACE troubles SET key = ?2, task = ?3 WHERE key = ?1",
            [&old, &new, to],
        )?;
        ["memories", "slots", "turns", "step_results", "seen_items"].into_iter().try_for_each(
            |table| {
                self.execute(
                    &format!("UPDATE OR REPLACE {table} SET task = ?2 WHERE task = ?1"),
                    [from, to],
                )
                .map(drop)
            },
        )
    }

    pub(crate) fn save_sources(&self, manifest: &Manifest, sources: &Sources) -> Result<()> {
        for (path, digest) in manifest {
            if let Some(text) = sources.text(path) {
                self.execute("INSERT OR IGNORE INTO sources VALUES (?, ?)", (digest, &**text))?;
            }
        }
        Ok(())
    }

    pub(crate) fn sources(&self, manifest: &Manifest) -> Result<Sources> {
        let read = |(path, digest): (&String, &String)| {
            let text =
                self.value::<String>("SELECT text FROM sources WHERE digest = ?", [digest])?;
            Ok((
                path.clone(),
                text.ok_or_else(|| {
                    Error::new(format!(
                        "the applied version of {path} is missing from the database"
                    ))
                })?,
            ))
        };
        manifest.iter().map(read).collect()
    }

    /// A task's snapshot, through the same loader as the files.
    pub(crate) fn load(&self, task: &AppliedTask) -> Result<Workspace> {
        Ok(Workspace::load(self.sources(&task.manifest)?, Some(&task.zone))?)
    }
}
