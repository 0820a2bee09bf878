//! Specialists: the same loop with a fresh history, within their run's budget and deadline.

use std::cell::Cell;

use futures_util::future::LocalBoxFuture;
use serde_json::json;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};

use super::{Agent, Budget, Progress};
use crate::error::Result;
use crate::llm::{Endpoint, Output};
use crate::record::{Ending, Event, OrFail, Reason, Status};
use crate::tools::{Delegate, Halt, Toolbox};
use crate::workspace::Specialist;

const AT_ONCE: usize = 4;

pub(crate) struct Member<'a> {
    pub specialist: &'a Specialist,
    pub endpoints: &'a [Endpoint],
    pub toolbox: Toolbox<'a>,
}

/// Renders a specialist's system prompt for a query and hints.
type Briefing<'a> = &'a dyn Fn(&Specialist, &str, &str) -> Result<String>;

pub(crate) struct Team<'a> {
    members: &'a [Member<'a>],
    briefing: Briefing<'a>,
    budget: &'a Budget<'a>,
    deadline: Instant,
    emit: &'a dyn Fn(Event),
    seats: Semaphore,
    delegations: Cell<u32>,
}

impl<'a> Team<'a> {
    pub(crate) fn new(
        members: &'a [Member<'a>],
        briefing: Briefing<'a>,
        budget: &'a Budget<'a>,
        deadline: Instant,
        emit: &'a dyn Fn(Event),
    ) -> Self {
        Self {
            members,
            briefing,
            budget,
            deadline,
            emit,
            seats: Semaphore::new(AT_ONCE),
            delegations: Cell::new(0),
        }
    }

    /// What the delegating model is told beyond its own system prompt.
    pub(crate) fn routing(specialists: &[std::sync::Arc<Specialist>]) -> String {
        let line = |it: &Specialist| {
            Some(format!(
                "\nSpecialist {}, through delegate_task: {}",
                it.name,
                it.routing.as_ref()?.trim()
            ))
        };
        specialists.iter().filter_map(|it| line(it)).collect()
    }

    async fn run(&self, place: usize, query: String, hints: String) -> Result<Output, Halt> {
        let Member { specialist, endpoints, toolbox } = &self.members[place];
        self.delegations.update(|count| count + 1);
        let delegation = self.delegations.get();
        let emit = |event| {
            (self.emit)(Event::Delegated {
                specialist: specialist.title.clone(),
                delegation,
                inner: Box::new(event),
            })
        };
        let _seat = self.seats.acquire().await;
        let (began, progress) = (Instant::now(), Progress::default());
        let deadline = self.deadline.min(began + specialist.timeout);
        let agent = Agent {
            endpoints,
            toolbox,
            output_schema: None,
            max_rounds: specialist.max_rounds,
            deadline,
            budget: self.budget,
            progress: &progress,
            emit: &emit,
        };
        let work = async {
            let system = (self.briefing)(specialist, &query, &hints).or_fail(Reason::Template)?;
            agent
                .run(
                    system,
                    if hints.is_empty() { query } else { format!("{query}\n\nHints: {hints}") },
                )
                .await
        };
        let late = || {
            Ending::new(
                Status::TimedOut,
                Reason::Timeout,
                format!("it took longer than its {} seconds", specialist.timeout.as_secs()),
            )
        };
        let (Ok(ending) | Err(ending)) =
            timeout_at(deadline, work).await.unwrap_or_else(|_| Err(late()));
        let report = progress.text.take().or(progress.latest_words.take());
        emit(Event::Ended { ending: ending.clone(), report: report.clone() });
        let status = match (ending.status, ending.reason) {
            // These belong to the whole run, which cannot succeed any more.
            (_, Some(reason))
                if reason.is_a_budget()
                    || matches!(reason, Reason::ServerFailed | Reason::Storage) =>
            {
                return Err(Halt::Ended(ending));
            }
            (_, Some(Reason::Truncated | Reason::ContextLimit)) => "truncated",
            (_, Some(Reason::MaxRounds)) => "max_rounds_reached",
            (Status::Succeeded, _) => "completed",
            (Status::TimedOut, _) => "timed_out",
            _ => "failed",
        };
        let seconds = (began.elapsed().as_secs_f64() * 10.0).round() / 10.0;
        let mut result = json!({"status": status, "rounds_executed": progress.rounds.get(), "duration_seconds": seconds});
        ending.message.into_iter().for_each(|message| result["reason"] = message.into());
        result["report"] = report.unwrap_or_default().into();
        Ok(Output { is_error: status != "completed", ..Output::json(&result) })
    }
}

impl Delegate for Team<'_> {
    fn delegate(
        &self,
        place: usize,
        query: String,
        hints: String,
    ) -> LocalBoxFuture<'_, Result<Output, Halt>> {
        Box::pin(self.run(place, query, hints))
    }
}
