//! What a run does between its claim and its record: preflight, context, `when`, and the model.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use futures_util::future::join_all;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::approvals::Gate;
use super::steps::Gatherer;
use super::{Attendance, Home, Journal, Prompts, waiting};
use crate::agent::{Agent, Budget, Member, Progress, Team};
use crate::calendar;
use crate::error::Error;
use crate::llm::Endpoint;
use crate::record::{Ending, Event, Execution, OrFail, Reason, Sighting, Status, Trigger};
use crate::store::Store;
use crate::tools::{Bench, Memory, Servers, Toolbox};
use crate::workspace::{AgentDef, Config, Reach, Server, Task};

/// A run that has its claim and its Running record.
pub(super) struct Run<'a> {
    pub store: &'a Store,
    pub home: &'a Home,
    pub config: &'a Config,
    pub task: &'a Task,
    pub journal: &'a Journal<'a>,
    pub progress: &'a Progress,
    pub budget: &'a Budget<'a>,
    pub gate: Gate<'a>,
    pub memory: Memory,
    pub sightings: RefCell<Vec<Sighting>>,
    /// A step has made a call that may have changed something.
    pub has_acted: Cell<bool>,
}

impl Run<'_> {
    /// Do the work and fill in `execution`. The servers are handed back, to be stopped once the report is out.
    pub(super) async fn perform(
        &self,
        execution: &mut Execution,
        stop: impl Future<Output = &'static str>,
    ) -> Servers {
        let servers = Servers::default();
        let mut report = None;
        let work = async {
            waiting::until(
                execution.scheduled_at.filter(|_| execution.trigger == Trigger::Schedule),
            )
            .await;
            let seats = self.config.max_parallel_runs;
            let _seat = waiting::for_seat(&self.store.folder, seats, self.journal)
                .await
                .or_fail(Reason::Storage)?;
            self.work(execution, &servers, &mut report).await
        };
        let (Ok(ending) | Err(ending)) = tokio::select! {
            ending = work => ending,
            ending = waiting::for_cancel(&self.store.folder, &execution.id, stop) => Err(ending),
        };
        let text = self.progress.text.take();
        execution.is_structured = self.progress.json.take().is_some();
        // What was paid for is kept, also when the run failed.
        (execution.report, execution.output) =
            if report.is_some() || ending.reason == Some(Reason::NothingNew) {
                (report, text)
            } else {
                (text, None)
            };
        execution.ending = Ending { passing: ending.passing && !self.has_acted.get(), ..ending };
        execution.rounds = self.progress.rounds.get();
        execution.usage = self.budget.spent();
        servers
    }

    async fn work(
        &self,
        execution: &Execution,
        servers: &Servers,
        report: &mut Option<String>,
    ) -> Result<Ending, Ending> {
        let (task, deadline) = (self.task, Instant::now() + self.task.timeout);
        if matches!(self.gate.attendance, Attendance::Unattended) {
            self.home.check_channels(self.store, self.config, task)?;
        }
        let endpoints = self.home.endpoints(task)?;
        let prompts = Prompts::new(
            self.store,
            task,
            execution.scheduled_at,
            execution.upstream.as_deref(),
            calendar::now(),
        )
        .or_fail(Reason::Storage)?;
        if let Some(leader) =
            task.after.as_ref().filter(|_| execution.upstream.is_none() && task.uses_upstream)
        {
            let error =
                Error::new(format!("it needs the report of `{leader}`, which has not had one yet"));
            return Err(Ending::failed(
                Reason::NoUpstream,
                error.hint(format!("run `{leader}` first")),
            ));
        }
        if !task.steps.all.is_empty() {
            self.gather(&prompts, servers, deadline).await?;
        }
        if let Some(when) = &task.when
            && !prompts.holds(when).or_fail(Reason::Template)?
        {
            return Ok(Ending::new(
                Status::Skipped,
                Reason::WhenFalse,
                format!("`{when}` is false"),
            ));
        }
        let Some(agent) = &task.agent else {
            *report = prompts.report(None).or_fail(Reason::Template)?;
            return Ok(if report.is_some() { Ending::SUCCEEDED } else { blank_report() });
        };
        let ending = self.consult(agent, &prompts, &endpoints, servers, deadline).await?;
        if ending.reason == Some(Reason::NothingNew) {
            return Ok(ending);
        }
        let output = self
            .progress
            .json
            .borrow()
            .clone()
            .or_else(|| self.progress.text.borrow().clone().map(Value::from));
        match prompts.report(output) {
            Ok(None) if task.report.is_some() => return Ok(blank_report()),
            Ok(rendered) => *report = rendered,
            Err(error) => {
                let message = format!("{error}, so the report is the model's own text");
                return Ok(Ending::new(Status::Succeeded, Reason::ReportTemplate, message));
            }
        }
        Ok(ending)
    }

    async fn gather(
        &self,
        prompts: &Prompts<'_>,
        servers: &Servers,
        deadline: Instant,
    ) -> Result<(), Ending> {
        let steps = &self.task.steps;
        let is_needed = |server: &Server| {
            steps
                .all
                .iter()
                .any(|step| !step.optional && step.tool.server.as_ref() == Some(&server.name))
        };
        let start = async |server: &Server| match self.start(servers, [server], deadline).await {
            Err(ending) if !is_needed(server) => {
                Ok(Some((server.name.clone(), Error::from(ending))))
            }
            outcome => outcome.map(|()| None),
        };
        let started = join_all(steps.reach.servers.iter().map(|server| start(server))).await;
        let absent: BTreeMap<_, _> =
            started.into_iter().filter_map(Result::transpose).collect::<Result<_, _>>()?;
        let toolbox = Toolbox::new(self.bench(&steps.reach), servers)
            .asking(self.gate.approvals(Some(Gate::STEPS)));
        let Self { store, task, journal, sightings, has_acted, .. } = self;
        let is_started = |server: &Server| {
            steps.reach.servers.iter().any(|it| it.name == server.name)
                && !absent.contains_key(&server.name)
        };
        let unknown =
            task.reaches().flat_map(|reach| &reach.servers).filter(|server| !is_started(server));
        let local: Vec<_> = task.reaches().flat_map(Reach::local_tools).collect();
        toolbox
            .check_rules(&local, &unknown.map(|server| &*server.name).collect::<Vec<_>>())
            .or_fail(Reason::UnknownTool)?;
        let gatherer = Gatherer {
            store,
            task,
            prompts,
            journal,
            toolbox: &toolbox,
            absent: &absent,
            sightings,
            has_acted,
        };
        timeout_at(deadline, gatherer.gather()).await.map_err(|_| self.timed_out())?
    }

    /// `endpoints` are the task's, and then each specialist's.
    async fn consult(
        &self,
        agent: &AgentDef,
        prompts: &Prompts<'_>,
        endpoints: &[Vec<Endpoint>],
        servers: &Servers,
        deadline: Instant,
    ) -> Result<Ending, Ending> {
        let (system, prompt) = prompts.for_model(agent).or_fail(Reason::Template)?;
        let needed =
            || self.task.reaches().skip(1).flat_map(|reach| &reach.servers).map(|server| &**server);
        self.start(servers, needed(), deadline).await?;

        let emit = |event| self.journal.record(event);
        let mut members = Vec::new();
        for (specialist, own) in agent.reach.team().iter().zip(&endpoints[1..]) {
            let toolbox = Toolbox::new(self.bench(&specialist.reach), servers)
                .asking(self.gate.approvals(Some(&specialist.name)));
            toolbox
                .check(&[])
                .map_err(|error| error.during(format!("specialist `{}`", specialist.name)))
                .or_fail(Reason::UnknownTool)?;
            members.push(Member {
                specialist,
                endpoints: if own.is_empty() { &endpoints[0] } else { own },
                toolbox,
            });
        }
        let briefing =
            |specialist: &_, query: &str, hints: &str| prompts.briefing(specialist, query, hints);
        let team = Team::new(&members, &briefing, self.budget, deadline, &emit);
        let bench = Bench { delegate: Some(&team), ..self.bench(&agent.reach) };
        let toolbox = Toolbox::new(bench, servers).asking(self.gate.approvals(None));
        let elsewhere = members
            .iter()
            .flat_map(|member| member.toolbox.ids())
            .chain(self.task.steps.all.iter().map(|step| &step.tool));
        toolbox.check(&elsewhere.cloned().collect::<Vec<_>>()).or_fail(Reason::UnknownTool)?;

        let agent = Agent {
            endpoints: &endpoints[0],
            toolbox: &toolbox,
            output_schema: agent.output_schema.as_ref(),
            max_rounds: agent.max_rounds,
            deadline,
            budget: self.budget,
            progress: self.progress,
            emit: &emit,
        };
        let ending = timeout_at(deadline, agent.run(system, prompt))
            .await
            .map_err(|_| self.timed_out())??;
        needed()
            .find_map(|server| servers.lost(&server.name))
            .map_or(Ok(ending), |lost| Err(Ending::failed(Reason::ServerFailed, lost)))
    }

    async fn start<'s>(
        &self,
        servers: &Servers,
        wanted: impl IntoIterator<Item = &'s Server>,
        deadline: Instant,
    ) -> Result<(), Ending> {
        let patience = deadline.saturating_duration_since(Instant::now());
        let started = self.home.start_servers(servers, wanted, patience).await?;
        started
            .into_iter()
            .for_each(|(server, tools)| self.journal.record(Event::ServerReady { server, tools }));
        Ok(())
    }

    fn bench<'b>(&'b self, reach: &'b Reach) -> Bench<'b> {
        self.home.bench(reach, &self.task.zone, &self.memory, Some(self.budget))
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
