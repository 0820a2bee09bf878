//! The ways in: the applied task, and a rehearsal from the files.

use std::path::Path;

use super::approvals::Gate;
use super::conclude::{Effects, conclude};
use super::ledger::Account;
use super::work::Run;
use super::{Ask, Attendance, Home, Journal, Observer, last_resort};
use crate::agent::Progress;
use crate::error::{Error, Kind, Result};
use crate::record::{Delivery, Ending, Execution, Reason, Status, Trigger};
use crate::store::{AppliedTask, Lock, Store, Wanted};
use crate::tools::Memory;
use crate::workspace::Workspace;
use crate::{calendar, process};

pub(crate) struct Request<'a> {
    pub task: &'a str,
    /// Only if a slot or a follower's turn is due.
    pub if_due: bool,
    pub execution_id: Option<String>,
    /// `KEY=VALUE`.
    pub vars: &'a [String],
}

/// Run the applied version of a task. None if nothing was due.
pub(crate) fn exec(
    store: &Store,
    request: Request,
    observer: Observer,
) -> Result<Option<Execution>> {
    let (id, now) = (request.task, calendar::now());
    if request.if_due {
        store.notice_clock(now)?;
    }
    let applied = store.require_task(id)?;
    let trigger = match (request.if_due, &applied.after) {
        (false, _) => Trigger::Manual,
        (true, Some(_)) if store.next_turn(id, now)?.is_some() => Trigger::Follow,
        (true, _) => match store.due(&applied, now)? {
            due if due.run.is_some() => Trigger::Schedule,
            due if due.passed.is_some() => {
                store.catch_up_records(id, now)?;
                return process::block_on(send_alerts(store, id)).map(|()| None);
            }
            _ => return Ok(None),
        },
    };
    let load = |applied: &AppliedTask| {
        let mut workspace = store.load(applied)?;
        workspace.override_vars(id, request.vars).map(|()| workspace)
    };
    // A slip on the command line is no run.
    if !request.vars.is_empty() {
        load(&applied)?;
    }
    let mut execution = Execution::new(id, trigger, now);
    execution.id = request.execution_id.unwrap_or(execution.id);
    process::block_on(async {
        let stop = process::stop_request()?;
        let _locks = lock(store, &execution)?;
        let Some(applied) = store.durably(|| claim(store, &mut execution))? else {
            return Ok(None);
        };
        let journal = Journal::begin(&store.folder, &execution, observer);
        match load(&applied)
            .and_then(|workspace| Ok((Home::applied(store, &workspace.config)?, workspace)))
        {
            Ok((home, workspace)) => {
                carry_out(
                    store,
                    &home,
                    &workspace,
                    execution,
                    &journal,
                    Attendance::Unattended,
                    stop,
                )
                .await
            }
            Err(error) => {
                execution.ending = Ending::failed(
                    Reason::InvalidDefinition,
                    error.during("the applied version cannot be loaded"),
                );
                let execution =
                    conclude(store, execution, None, &journal).unwrap_or_else(|run| *run);
                send_alerts(store, id).await.unwrap_or_else(|error| tracing::warn!("{error}"));
                Ok(execution)
            }
        }
        .map(Some)
    })
}

/// Under the write lock, where the task is read again since an apply may have come between. None if another run has taken what was due.
fn claim(store: &Store, execution: &mut Execution) -> Result<Option<AppliedTask>> {
    let (task, now) = (store.require_task(&execution.task)?, execution.started_at);
    match execution.trigger {
        Trigger::Schedule => {
            let Some(slot) = store.claim(&task, now)? else { return Ok(None) };
            execution.scheduled_at = Some(slot);
        }
        Trigger::Follow => {
            let Some(leader) = store.claim_turn(&task.id, now)? else { return Ok(None) };
            execution.scheduled_at = Some(leader.scheduled_at.unwrap_or(leader.started_at));
            execution.upstream = Some(leader.id);
        }
        _ => execution.upstream = store.latest_upstream(task.after.as_deref(), false)?,
    }
    (execution.manifest, execution.revision) = (task.manifest.clone(), task.revision.clone());
    store.insert_execution(execution).map(|()| Some(task))
}

/// For a task whose own snapshot has not been loaded.
async fn send_alerts(store: &Store, task: &str) -> Result<()> {
    let config = store.load_shared()?.config;
    Home::applied(store, &config)?.courier(store, &config).deliver(Wanted::NewFor(task)).await
}

/// Run a task from the files as they are.
pub(crate) fn rehearse(
    store: &Store,
    workspace: &Workspace,
    root: &Path,
    id: &str,
    ask: Option<Ask>,
    observer: Observer,
) -> Result<Execution> {
    let task = workspace.task(id)?;
    let execution = Execution {
        manifest: task.manifest(&workspace.sources),
        revision: workspace.config.revision(root),
        upstream: store.latest_upstream(task.after.as_deref(), true)?,
        ..Execution::new(id, Trigger::Rehearsal, calendar::now())
    };
    let home = Home::new(store, root.into(), &workspace.config)?;
    process::block_on(async {
        let stop = process::stop_request()?;
        let _locks = lock(store, &execution)?;
        store.durably(|| {
            store
                .save_sources(&execution.manifest, &workspace.sources)
                .and_then(|()| store.insert_execution(&execution))
        })?;
        let journal = Journal::begin(&store.folder, &execution, observer);
        carry_out(store, &home, workspace, execution, &journal, Attendance::Rehearsal(ask), stop)
            .await
    })
}

fn lock(store: &Store, execution: &Execution) -> Result<(Lock, Lock)> {
    let task = store.folder.try_lock_task(&execution.task)?.ok_or_else(|| {
        let hint = format!("wait for it, or stop it with `runner cancel {}`", execution.task);
        Error::new(format!("task `{}` is already running", execution.task))
            .hint(hint)
            .kind(Kind::AlreadyRunning)
    })?;
    Ok((store.folder.lock_execution(&execution.id)?, task))
}

async fn carry_out(
    store: &Store,
    home: &Home,
    workspace: &Workspace,
    mut execution: Execution,
    journal: &Journal<'_>,
    attendance: Attendance,
    stop: impl Future<Output = &'static str>,
) -> Result<Execution> {
    let (task, config, progress) =
        (workspace.task(&execution.task)?, &workspace.config, Progress::default());
    let is_real = execution.trigger != Trigger::Rehearsal;
    let remembers = task.reaches().any(|reach| reach.has(&["remember", "forget", "list_memories"]));
    let memory = if remembers { Memory::new(store.memories(&task.id)?) } else { Memory::default() };
    let account = Account::open(store, config, &task.id, &execution.id, &progress, is_real)?;
    let budget = account.budget(Some(task));
    let gate = Gate::new(store, task, &account.execution, journal, attendance);
    let run = Run {
        store,
        home,
        config,
        task,
        journal,
        progress: &progress,
        budget: &budget,
        gate,
        memory,
        sightings: Default::default(),
        has_acted: Default::default(),
    };
    let servers = run.perform(&mut execution, stop).await;
    let effects = (is_real && execution.ending.status == Status::Succeeded).then(|| Effects {
        task,
        memories: run.memory.changes(),
        sightings: run.sightings.take(),
    });
    let mut execution = match conclude(store, execution, effects.as_ref(), journal) {
        Err(run) if is_real => {
            let report = effects.and(run.report.as_ref());
            last_resort::unrecorded(&home.courier(store, config), task, &run, report).await?;
            return Ok(*run);
        }
        outcome => outcome.unwrap_or_else(|run| *run),
    };
    let deliver = async {
        if is_real {
            home.courier(store, config).deliver(Wanted::NewFor(&task.id)).await?;
        }
        if execution.delivery == Delivery::Pending {
            execution.delivery = store.find_execution(&execution.id)?.delivery;
        }
        if matches!(execution.delivery, Delivery::Pending | Delivery::Failed) {
            let why = store.delivery_error(&execution.id)?;
            let why = why.as_deref().unwrap_or("its channel is busy, or has asked for a pause");
            tracing::warn!("the report is kept, and `tick` will send it again: {why}");
        }
        Ok::<_, Error>(())
    };
    // The run is over, and its exit code does not depend on the outbox.
    if let (Err(error), ()) = tokio::join!(deliver, servers.stop()) {
        tracing::warn!("{error}");
    }
    Ok(execution)
}
