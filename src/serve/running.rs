//! The tools that start and stop runs.

use std::process::Command;
use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::reading::execution_status;
use super::{Call, Session};
use crate::error::{Error, Result};
use crate::record::{Execution, Trigger};
use crate::{calendar, process, query};

/// Just under the minute after which clients commonly give up.
const LONGEST_WAIT: Duration = Duration::from_secs(55);
const POLL: Duration = Duration::from_millis(5);
const PROGRESS_EVERY: Duration = Duration::from_millis(500);

/// Run a task now, for real: its report is delivered. The run goes on after this chat ends.
#[derive(Deserialize, JsonSchema)]
pub(super) struct RunTask {
    task_id: String,
    /// Wait up to a minute for the result. If it is still Running then, use get_execution_status. Default false.
    wait: Option<bool>,
}

impl Call for RunTask {
    const NAME: &str = "run_task";
    const CHANGES_THINGS: bool = true;

    fn answer(self, session: &Session) -> Result<Value> {
        let store = session.store()?;
        let task = store.require_task(&self.task_id)?;
        let id = Execution::new(&task.id, Trigger::Manual, calendar::now()).id;
        let mut command = Command::new(&session.server.program);
        command.arg("--state").arg(store.folder.path()).args([
            "exec",
            "--execution-id",
            &id,
            "--",
            &task.id,
        ]);
        let process = process::detach(command.current_dir(store.folder.data_root()))?;

        let began = Instant::now();
        let mut next_progress = Duration::ZERO;
        while !process.is_finished() && began.elapsed() < LONGEST_WAIT {
            if let Some(run) = store.execution(&id)? {
                // Its process stays for its followers.
                if self.wait != Some(true)
                    || (run.finished_at.is_some() && !store.folder.is_alive(&id)?)
                {
                    break;
                }
                if began.elapsed() >= next_progress {
                    next_progress += PROGRESS_EVERY;
                    if !session.report(format!(
                        "{} after {} s, with {} rounds done",
                        run.ending.status,
                        began.elapsed().as_secs(),
                        run.rounds
                    )) {
                        break;
                    }
                }
            }
            std::thread::sleep(POLL.max(began.elapsed() / 100));
        }
        if store.execution(&id)?.is_some() {
            return execution_status(&store, &id);
        }
        Err(match store.running(calendar::now())?.into_iter().find(|run| run.task == task.id) {
            Some(other) => Error::new(format!(
                "task `{}` is already running, as execution {}",
                task.id, other.id
            ))
            .hint("use get_execution_status to follow it, or cancel_execution"),
            None => Error::new("the run did not start")
                .hint(format!("try again, or see {}", store.folder.diagnostics().display())),
        })
    }
}

/// Stop a run that is going on.
#[derive(Deserialize, JsonSchema)]
pub(super) struct CancelExecution {
    execution_id: String,
}

impl Call for CancelExecution {
    const NAME: &str = "cancel_execution";
    const CHANGES_THINGS: bool = true;

    fn answer(self, session: &Session) -> Result<Value> {
        let store = session.store()?;
        execution_status(&store, &query::cancel(&store, &self.execution_id)?.id)
    }
}
