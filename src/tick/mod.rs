//! Housekeeping, and the net under the scheduler: whatever it failed to wake is started here.

mod chores;

use jiff::Timestamp;

pub(crate) use self::chores::chores;
use crate::error::Result;
use crate::reconcile;
use crate::record::{Message, Trouble};
use crate::scheduler::{self, Entry};
use crate::store::Store;

/// One round. Returns the ids of the tasks that it started; `may_start` can hold a slot back.
pub(crate) fn tick(
    store: &Store,
    now: Timestamp,
    mut may_start: impl FnMut(&str, Timestamp) -> bool,
) -> Result<Vec<String>> {
    store.notice_clock(now)?;
    let running = store.running(now)?;
    let mut overdue = Vec::new();
    for task in store.tasks_to_wake(now)? {
        match (store.due(&task, now)?.run, task.active_schedule()) {
            (Some(_), _) if running.iter().any(|run| run.task == task.id) => {}
            (Some(slot), Some(schedule)) => overdue.extend(
                may_start(&task.id, slot)
                    .then(|| (Entry::task(&task.id, schedule), task.id.clone())),
            ),
            _ => store.catch_up_records(&task.id, now)?,
        }
    }
    // One failure must not keep the other tasks from starting.
    let mut outcome = reconcile::catch_up_entries(store, now);
    let mut started = Vec::new();
    if !overdue.is_empty()
        && let Some((kind, site)) = reconcile::site_of(store, now)?
    {
        // Through the task's own entry, since a scheduler kills the children of a job that ends.
        let scheduler = scheduler::open(kind, &site);
        for (entry, id) in overdue {
            tracing::info!(task = id, "starting a slot that is due");
            match scheduler.start(&entry) {
                Ok(()) => started.push(id),
                Err(error) => {
                    store.set_entries_lag(true)?;
                    outcome = outcome.and(Err(error.during(format!("cannot start task `{id}`"))));
                }
            }
        }
    }
    match &outcome {
        Ok(()) => store.resolve(Trouble::Tick, now)?,
        Err(error) => {
            let title = format!("{} failed", Trouble::Tick.subject());
            store.raise(
                Trouble::Tick,
                Message::alert(title, &error.to_string(), "runner doctor", now),
                now,
            )?;
        }
    }
    outcome.map(|()| started)
}

/// With `[git] pull`, deploy what has been pushed, if that was last tried at least its period less `leeway` ago. Returns the commit.
pub(crate) fn pull(
    store: &Store,
    now: Timestamp,
    leeway: jiff::SignedDuration,
) -> Result<Option<String>> {
    match store.installation()?.pull.zip(store.folder.owner()?) {
        Some((period, root)) if store.take_turn("pull", period.saturating_sub(leeway), now)? => {
            reconcile::deploy(store, &root, now)
        }
        _ => Ok(None),
    }
}
