//! One run, from its lock to its record.

mod approvals;
mod home;
mod journal;
mod ledger;
mod prompts;
mod start;
mod waiting;

use futures_util::FutureExt;
use tokio::time::Instant;

use self::approvals::Gate;
pub(crate) use self::approvals::{Ask, Attendance, approve, deny, try_tool};
pub(crate) use self::home::Home;
use self::journal::Journal;
pub(crate) use self::journal::Observer;
use self::prompts::Prompts;
pub(crate) use self::start::{Preview, exec, preview, rehearse};
use crate::agent::{Agent, Budget, Progress};
use crate::calendar;
use crate::error::{Error, Result};
use crate::record::{Ending, Event, Execution, OrFail, Reason, Status, Trigger, Usage};
use crate::store::Store;
use crate::tools::{Memory, Servers, Toolbox};
use crate::workspace::{Config, Task};

/// A run that has its claim and its Running record.
struct Run<'a> {
    store: &'a Store,
    home: &'a Home,
    task: &'a Task,
    journal: &'a Journal<'a>,
    progress: &'a Progress,
    config: &'a Config,
    budget: Option<Budget<'a>>,
    memory: Memory,
    attendance: Attendance,
}

impl Run<'_> {
    /// Do the work and fill in `execution`. The servers are handed back, to be stopped once the report is out.
    async fn perform(
        &self,
        execution: &mut Execution,
        seats: u32,
        stop: impl Future<Output = &'static str>,
    ) -> Servers {
        let mut servers = Servers::default();
        let mut report = None;
        let work = async {
            waiting::until(execution.scheduled_at).await;
            let _seat = waiting::for_seat(&self.store.folder, seats, self.journal)
                .await
                .or_fail(Reason::Storage)?;
            self.work(execution, &mut servers, &mut report).await
        };
        let (Ok(ending) | Err(ending)) = tokio::select! {
            ending = work => ending,
            ending = waiting::for_cancel(&self.store.folder, &execution.id, stop) => Err(ending),
        };
        let text = self.progress.text.take();
        // What was paid for is kept, also when the run failed.
        (execution.report, execution.output) =
            if report.is_some() || ending.reason == Some(Reason::NothingNew) {
                (report, text)
            } else {
                (text, None)
            };
        execution.ending = ending;
        execution.rounds = self.progress.rounds.get();
        execution.usage = self.spent();
        servers
    }

    async fn work(
        &self,
        execution: &Execution,
        servers: &mut Servers,
        report: &mut Option<String>,
    ) -> Result<Ending, Ending> {
        let deadline = Instant::now() + self.task.timeout;
        if execution.trigger != Trigger::Rehearsal {
            self.home.check_channels(self.store, self.config, self.task)?;
        }
        let prompts = Prompts::new(self.store, self.task, execution.scheduled_at, calendar::now())
            .or_fail(Reason::Storage)?;
        let (Some(agent), Some(budget)) = (&self.task.agent, &self.budget) else {
            *report = prompts.report(None).or_fail(Reason::Template)?;
            return Ok(if report.is_some() { Ending::SUCCEEDED } else { blank_report() });
        };
        let (system, prompt) = prompts.for_model(agent).or_fail(Reason::Template)?;
        let endpoints = self.home.endpoints(agent)?;
        *servers = self.home.start_servers(&agent.reach, self.task.timeout).await?;
        servers.summary().for_each(|(server, tools)| {
            self.journal.record(Event::ServerReady { server: server.into(), tools })
        });
        let Self { store, task, journal, attendance, .. } = self;
        let gate = Gate {
            store,
            task,
            execution: &execution.id,
            journal,
            attendance: *attendance,
            requests: Default::default(),
            terminal: Default::default(),
        };
        let approver = |tool, arguments| gate.decide(tool, arguments).boxed_local();
        let toolbox = Toolbox::new(
            self.home.bench(&agent.reach, &task.zone, &self.memory),
            servers,
            Some(&approver),
        )
        .or_fail(Reason::UnknownTool)?;

        let emit = |event| self.journal.record(event);
        let agent = Agent {
            endpoints: &endpoints,
            toolbox: &toolbox,
            max_rounds: agent.max_rounds,
            deadline,
            budget,
            progress: self.progress,
            emit: &emit,
        };
        let ending = tokio::time::timeout_at(deadline, agent.run(system, prompt))
            .await
            .map_err(|_| self.timed_out())??;
        if let Some(lost) = servers.lost() {
            return Err(Ending::failed(Reason::ServerFailed, lost));
        }
        if ending.reason == Some(Reason::NothingNew) {
            return Ok(ending);
        }
        match prompts.report(self.progress.text.borrow().clone()) {
            Ok(None) if task.report.is_some() => return Ok(blank_report()),
            Ok(rendered) => *report = rendered,
            Err(error) => {
                return Ok(Ending::new(
                    Status::Succeeded,
                    Reason::ReportTemplate,
                    format!("{error}, so the report is the model's own text"),
                ));
            }
        }
        Ok(ending)
    }

    fn spent(&self) -> Usage {
        self.budget.as_ref().map(Budget::spent).unwrap_or_default()
    }

    fn timed_out(&self) -> Ending {
        let error = Error::new(format!(
            "the run took longer than its {} seconds",
            self.task.timeout.as_secs()
        ));
        Ending::new(
            Status::TimedOut,
            Reason::Timeout,
            error.hint("see its log, or raise `timeout_seconds`"),
        )
    }
}

fn blank_report() -> Ending {
    Ending::new(Status::Succeeded, Reason::NothingNew, "the report is blank")
}
