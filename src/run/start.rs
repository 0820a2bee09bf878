//! The ways in: the applied task, a rehearsal from the files, and a look that runs nothing.

use std::path::Path;
use std::sync::Arc;

use serde::Serialize;

use super::ledger::Account;
use super::{Ask, Attendance, Home, Journal, Observer, Prompts, Run};
use crate::agent::{Budget, Progress};
use crate::error::{Error, Kind, Result};
use crate::record::{Amount, Delivery, Ending, Event, Execution, Message, Reason, Status, Trigger};
use crate::store::{Lock, Store, Wanted};
use crate::tools::Memory;
use crate::workspace::{ChannelDef, Task, Workspace};
use crate::{calendar, git, process};

/// Run the applied version of a task. None if it was woken by a scheduler with nothing due.
pub(crate) fn exec(
    store: &Store,
    id: &str,
    trigger: Trigger,
    execution_id: Option<String>,
    observer: Observer,
) -> Result<Option<Execution>> {
    let now = calendar::now();
    if trigger == Trigger::Schedule {
        store.notice_clock(now)?;
        let due = store.due(&store.require_task(id)?, now)?;
        if due.run.is_none() {
            if due.passed.is_some() {
                store.catch_up_records(id, now)?;
                process::block_on(send_alerts(store, id))?;
            }
            return Ok(None);
        }
    } else {
        store.require_task(id)?;
    }
    let mut execution = Execution::new(id, trigger, now);
    execution.id = execution_id.unwrap_or(execution.id);
    process::block_on(async {
        let stop = process::stop_request()?;
        let _locks = lock(store, &execution)?;
        let claimed = store.durably(|| {
            // Read again under the write lock, since an apply may have come between.
            let task = store.require_task(id)?;
            if trigger == Trigger::Schedule {
                execution.scheduled_at = store.claim(&task, now)?;
                if execution.scheduled_at.is_none() {
                    return Ok(None);
                }
            }
            (execution.manifest, execution.revision) =
                (task.manifest.clone(), task.revision.clone());
            store.insert_execution(&execution).map(|()| Some(task))
        })?;
        let Some(applied) = claimed else { return Ok(None) };
        let journal = Journal::begin(&store.folder, &execution, observer);
        let loaded = store
            .load(&applied)
            .and_then(|workspace| Ok((Home::applied(store, &workspace.config)?, workspace)));
        match loaded {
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
                let execution = conclude(store, execution, &Effects::default(), &journal);
                send_alerts(store, id).await.map(|()| execution)
            }
        }
        .map(Some)
    })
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
    let execution = Execution {
        manifest: workspace.task(id)?.manifest(&workspace.sources),
        revision: git::revision(root),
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
    let task = workspace.task(&execution.task)?;
    let remembers = task
        .agent
        .iter()
        .flat_map(|agent| &agent.reach.built_in)
        .any(|tool| ["remember", "forget", "list_memories"].contains(tool));
    let memory = if remembers { Memory::new(store.memories(&task.id)?) } else { Memory::default() };
    let (config, installation, progress) =
        (&workspace.config, store.installation()?, Progress::default());
    let account = Account {
        store,
        task: &task.id,
        execution: execution.id.clone(),
        zone: installation.zone(),
        progress: &progress,
        total: Default::default(),
    };
    let prices = match attendance {
        Attendance::Unattended => installation.prices,
        Attendance::Rehearsal(_) => installation.prices.renewed(config, execution.started_at),
    };
    let budget = task.agent.as_ref().map(|agent| {
        let of_run = Amount { usd: agent.cost_budget, tokens: agent.token_budget };
        let of_day = Amount { usd: config.daily_cost_budget, tokens: config.daily_token_budget };
        Budget::new(of_run, of_day, &prices, &account)
    });
    let run =
        Run { store, home, config, task, journal, progress: &progress, budget, memory, attendance };
    let servers = run.perform(&mut execution, workspace.config.max_parallel_runs, stop).await;
    let mut effects = Effects::default();
    if execution.trigger != Trigger::Rehearsal && execution.ending.status == Status::Succeeded {
        effects = Effects {
            channels: if execution.report.is_some() { &task.channels } else { &[] },
            title: &task.name,
            memories: run.memory.changes(),
        };
    }
    let mut execution = conclude(store, execution, &effects, journal);
    let deliver = async {
        if execution.trigger != Trigger::Rehearsal {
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

/// What is committed together with a success.
#[derive(Default)]
struct Effects<'a> {
    channels: &'a [Arc<ChannelDef>],
    title: &'a str,
    memories: Vec<(String, Option<String>)>,
}

fn conclude(
    store: &Store,
    mut execution: Execution,
    effects: &Effects,
    journal: &Journal,
) -> Execution {
    let now = calendar::now();
    execution.finished_at = Some(now);
    let recorded = store.durably(|| {
        // Once the model has answered, tools may have acted, and the slot must not run again.
        if let Some(slot) =
            execution.scheduled_at.filter(|_| execution.ending.passing && execution.rounds == 0)
            && store.give_back(&execution.task, slot, now)?
        {
            execution
                .ending
                .message
                .get_or_insert_default()
                .push_str(". The slot will be tried again");
        }
        store.change_memories(&execution.task, &effects.memories)?;
        for channel in effects.channels {
            let text = execution.report.clone().unwrap_or_default();
            let report = Message { title: effects.title.into(), text, ..Message::default() };
            store.enqueue(&report.about(&execution), Some(&channel.name), now)?;
            execution.delivery = Delivery::Pending;
        }
        store.finish_execution(&execution)
    });
    if let Err(error) = recorded {
        // The report still goes to the log and to stdout.
        execution.ending = Ending::new(
            Status::Failed,
            Reason::Storage,
            format!("the run could not be recorded: {error}"),
        );
    }
    journal
        .end(Event::Ended { ending: execution.ending.clone(), report: execution.report.clone() });
    execution
}

/// What a run would send to the model.
#[derive(Default, Serialize)]
pub(crate) struct Preview {
    pub model: Option<String>,
    pub system_prompt: Option<String>,
    pub prompt: Option<String>,
    pub tools: Vec<String>,
    pub report: Option<String>,
}

/// Render a task's prompts and list its tools. Its servers are started for that; nothing is called.
pub(crate) fn preview(store: &Store, home: &Home, task: &Task) -> Result<Preview> {
    let prompts = Prompts::new(store, task, None, calendar::now())?;
    let Some(agent) = &task.agent else {
        return Ok(Preview { report: prompts.report(None)?, ..Preview::default() });
    };
    let (system, prompt) = prompts.for_model(agent)?;
    let tools =
        home.tools(&agent.reach, task.timeout)?.iter().map(|(tool, _)| tool.to_string()).collect();
    Ok(Preview {
        model: Some(agent.models[0].name.clone()),
        system_prompt: Some(system),
        prompt: Some(prompt),
        tools,
        report: None,
    })
}
