//! A job that the real scheduler starts, and that does a run's preflight from there.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::Finding;
use crate::error::{Context, Error, Result, count};
use crate::paths::{self, Access};
use crate::run::{self, Home};
use crate::scheduler::{self, Job, Site};
use crate::store::{AppliedTask, Store};
use crate::workspace::SchedulerKind;

const START_PATIENCE: Duration = Duration::from_secs(20);
/// cron has no "run now", so its probe waits for the next minute.
const CRON_START_PATIENCE: Duration = Duration::from_secs(75);

/// Have the scheduler start the probe, and return what it found.
pub(super) fn send(store: &Store, kind: SchedulerKind, site: &Site) -> Result<Vec<Finding>> {
    // An apply would take the probe's entry for a stray.
    let _lock = store.folder.lock_changes()?;
    paths::remove_if_present(&store.folder.probe_answer())?;
    let scheduler = scheduler::open(kind, site);
    let entry = site.every(if kind == SchedulerKind::Cron { 1 } else { 60 }, Job::Probe);
    let findings = scheduler.install(&[&entry]).and_then(|_| match kind {
        SchedulerKind::Cron => wait(store, kind, CRON_START_PATIENCE),
        SchedulerKind::Builtin => paths::open_private(&store.folder.probe_request())
            .and_then(|_| wait(store, kind, START_PATIENCE)),
        _ => scheduler.start(&entry).and_then(|()| wait(store, kind, START_PATIENCE)),
    });
    let removed = scheduler.remove(&[&entry.job.key()]);
    if !removed.is_ok_and(|deferred| deferred.is_empty()) {
        store.set_entries_lag(true)?;
    }
    findings
}

fn wait(store: &Store, kind: SchedulerKind, patience: Duration) -> Result<Vec<Finding>> {
    let asked = Instant::now();
    loop {
        let alive = store.folder.is_alive(LIFE_SIGN)?;
        let answer = paths::if_present(std::fs::read(store.folder.probe_answer()))
            .context(|| "cannot read the probe's answer")?;
        match answer {
            Some(answer) if !alive => {
                return serde_json::from_slice(&answer)
                    .context(|| "cannot read the probe's answer");
            }
            None if !alive && asked.elapsed() > patience => {
                return Err(Error::new(format!("{kind} did not start the probe within {} seconds, so it would not start a task either", patience.as_secs()))
                    .hint(format!("see {kind}'s own log, and {}", store.folder.diagnostics().display())));
            }
            _ => std::thread::sleep(Duration::from_millis(50)),
        }
    }
}

const LIFE_SIGN: &str = "probe";

/// The probe itself. It calls no model and no tool.
pub(crate) fn answer_probe(store: &Store) -> Result<()> {
    let _alive = store.folder.lock_execution(LIFE_SIGN)?;
    let tasks: Vec<AppliedTask> = store
        .tasks()?
        .into_iter()
        .filter(|task| task.has_slots_left || (task.after.is_some() && task.active_since.is_some()))
        .collect();
    let mut findings = Vec::new();
    let mut tried = BTreeSet::new();
    for task in &tasks {
        let facts = store.facts(&task.id)?;
        // Tasks with the same reach need the same secrets and servers.
        let first_of_its_kind =
            tried.insert((facts.reach, facts.settings.get("require_tools").cloned()));
        if let Err(error) = preflight(store, task, first_of_its_kind) {
            findings.push(Finding::problem("probe", error.during(format!("task `{}`", task.id))));
        }
    }
    if findings.is_empty() {
        findings.push(Finding::ok(
            "probe",
            format!(
                "started by the scheduler, and found the secrets and servers of {}",
                count(tasks.len(), "scheduled task")
            ),
        ));
    }
    paths::write_atomic(
        &store.folder.probe_answer(),
        serde_json::json!(findings).to_string().as_bytes(),
        Access::Owner,
    )
}

fn preflight(store: &Store, applied: &AppliedTask, with_reach: bool) -> Result<()> {
    let workspace = store.load(applied)?;
    let task = workspace.task(&applied.id)?;
    if !with_reach {
        return Ok(());
    }
    let home = Home::applied(store, &workspace.config)?;
    home.check_channels(store, &workspace.config, task)?;
    let courier = home.courier(store, &workspace.config);
    workspace.config.fallback_channel.iter().try_for_each(|channel| courier.preflight(channel))?;
    home.endpoints(task)?;
    run::preview(store, &home, task).map(drop)
}
