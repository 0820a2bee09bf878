//! One run, from its lock to its record.

mod journal;
mod prompts;
mod start;
mod waiting;

use std::path::PathBuf;
use std::time::Duration;

use tokio::time::Instant;

use self::journal::Journal;
pub(crate) use self::journal::Observer;
use self::prompts::Prompts;
pub(crate) use self::start::{Preview, exec, preview, rehearse};
use crate::agent::{Agent, Budget, Progress};
use crate::error::{Error, Result};
use crate::llm::Endpoint;
use crate::mcp_client::Surroundings;
use crate::process::Environment;
use crate::record::{Ending, Event, Execution, OrFail, Reason, Status, Trigger, Usage};
use crate::secrets::Vault;
use crate::store::Store;
use crate::tools::{Servers, Toolbox};
use crate::workspace::{AgentDef, Config, Reach, Task, ToolId};
use crate::{calendar, delivery, process};

/// A first start may have to download the server.
const SERVER_START: Duration = Duration::from_secs(120);

/// The folder, variables and secrets that a workspace's runs get, however they were started.
pub(crate) struct Home {
    root: PathBuf,
    environment: Environment,
    vault: Vault,
}

impl Home {
    pub(crate) fn new(store: &Store, root: PathBuf, config: &Config) -> Result<Self> {
        let installation = store.installation()?;
        let environment = if installation.scheduler.is_some() {
            installation.environment
        } else {
            Environment::current()
        };
        let vault = store.folder.vault(&root);
        config.watch_secrets(&vault);
        Ok(Self { root, environment, vault })
    }

    /// In the folder from which the tasks were applied.
    pub(crate) fn applied(store: &Store, config: &Config) -> Result<Self> {
        let root = store
            .folder
            .owner()?
            .ok_or_else(|| Error::new("the state names no workspace folder").hint("apply again"))?;
        Self::new(store, root, config)
    }

    pub(crate) fn check_channels(&self, task: &Task) -> Result<(), Ending> {
        task.channels
            .iter()
            .try_for_each(|channel| delivery::preflight(channel, &self.vault))
            .or_fail(Reason::MissingSecret)
    }

    /// The tools that a task gets. Its servers are started to list them.
    pub(crate) fn tools(&self, task: &Task, patience: Duration) -> Result<Vec<ToolId>, Ending> {
        let Some(agent) = &task.agent else { return Ok(Vec::new()) };
        let list = async {
            let servers = self.start_servers(&agent.reach, patience).await?;
            let tools = Toolbox::new(agent, &task.zone, &servers)
                .map(|toolbox| toolbox.ids().cloned().collect());
            servers.stop().await;
            tools.or_fail(Reason::UnknownTool)
        };
        process::block_on(async { Ok(list.await) }).or_fail(Reason::ServerFailed)?
    }

    /// Look up the keys of the model and its fallbacks.
    pub(crate) fn endpoints(&self, agent: &AgentDef) -> Result<Vec<Endpoint>, Ending> {
        agent
            .models
            .iter()
            .map(|model| Endpoint::new(model, &self.vault))
            .collect::<Result<_>>()
            .or_fail(Reason::MissingSecret)
    }

    pub(crate) async fn start_servers(
        &self,
        reach: &Reach,
        patience: Duration,
    ) -> Result<Servers, Ending> {
        let surroundings = Surroundings { root: &self.root, environment: &self.environment };
        Servers::start(reach, &self.vault, surroundings, patience.min(SERVER_START)).await
    }
}

/// A run that has its claim and its Running record.
struct Run<'a> {
    store: &'a Store,
    home: &'a Home,
    task: &'a Task,
    journal: &'a Journal<'a>,
    progress: Progress,
    budget: Option<Budget>,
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
        let text = self.progress.text.take().filter(|_| ending.reason != Some(Reason::NothingNew));
        // What was paid for is kept, also when the run failed.
        (execution.report, execution.output) =
            if report.is_some() { (report, text) } else { (text, None) };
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
            self.home.check_channels(self.task)?;
        }
        let prompts = Prompts::new(self.store, self.task, execution.scheduled_at, calendar::now())
            .or_fail(Reason::Storage)?;
        let (Some(agent), Some(budget)) = (&self.task.agent, &self.budget) else {
            *report = prompts.report(None).or_fail(Reason::Template)?;
            return Ok(if report.is_some() {
                Ending::SUCCEEDED
            } else {
                Ending::new(Status::Succeeded, Reason::NothingNew, "the report is blank")
            });
        };
        let (system, prompt) = prompts.for_model(agent).or_fail(Reason::Template)?;
        let endpoints = self.home.endpoints(agent)?;
        *servers = self.home.start_servers(&agent.reach, self.task.timeout).await?;
        servers.summary().for_each(|(server, tools)| {
            self.journal.record(Event::ServerReady { server: server.into(), tools })
        });
        let toolbox = Toolbox::new(agent, &self.task.zone, servers).or_fail(Reason::UnknownTool)?;

        let emit = |event: Event| {
            if matches!(event, Event::Reply { .. })
                && let Err(error) = self.store.record_progress(
                    &execution.id,
                    self.progress.rounds.get(),
                    &self.spent(),
                )
            {
                tracing::warn!("{error}");
            }
            self.journal.record(event);
        };
        let agent = Agent {
            endpoints: &endpoints,
            toolbox: &toolbox,
            max_rounds: agent.max_rounds,
            deadline,
            budget,
            progress: &self.progress,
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
