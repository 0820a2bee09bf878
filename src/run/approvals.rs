//! Calls that need a person: asked at once in a rehearsal, and otherwise stored until someone settles them.

use std::cell::Cell;
use std::time::Duration;

use serde_json::Value;

use super::{Home, Journal};
use crate::error::{Error, Result, suggest};
use crate::llm::{Call, Output};
use crate::record::{Approval, Ending, Event, LogLine, Message, OrFail, Reason, Topic};
use crate::store::{LogWriter, Store};
use crate::tools::{Decision, Halt, Memory, Toolbox};
use crate::workspace::{Pattern, Reach, Task, ToolId};
use crate::{calendar, secrets};

/// So that a model which has been led astray cannot flood a channel.
const MAX_REQUESTS_PER_RUN: usize = 50;

/// Puts a question to the person at the terminal. It blocks.
pub(crate) type Ask = fn(&str) -> Decision;

#[derive(Clone, Copy)]
pub(crate) enum Attendance {
    Unattended,
    /// With someone to ask, or not.
    Rehearsal(Option<Ask>),
}

pub(super) struct Gate<'a> {
    pub store: &'a Store,
    pub task: &'a Task,
    pub execution: &'a str,
    pub journal: &'a Journal<'a>,
    pub attendance: Attendance,
    /// How many requests this run has stored.
    pub requests: Cell<usize>,
    /// One question at a time.
    pub terminal: tokio::sync::Mutex<()>,
}

impl Gate<'_> {
    pub(super) async fn decide(&self, tool: ToolId, arguments: Value) -> Decision {
        let outcome = match self.attendance {
            Attendance::Rehearsal(None) => Err(Error::new("this is a rehearsal, and nobody is at the terminal")),
            Attendance::Rehearsal(Some(ask)) => {
                let (_turn, question) = (self.terminal.lock().await, format!("{tool} {arguments:#}"));
                tokio::task::spawn_blocking(move || ask(&question)).await.map_err(|_| Error::new("the question failed"))
            }
            Attendance::Unattended => self.store_request(tool, arguments).map(|id| {
                Decision::Withheld(format!(
                    "This call needs a person's approval, and has not been made. It is stored as request {id}, and will be made if they approve. \
                     Do not repeat it: go on, and say in your report that it is waiting."
                ))
            }),
        };
        outcome.unwrap_or_else(|error| {
            Decision::Withheld(format!(
                "This call needs a person's approval, and was not made: {error}"
            ))
        })
    }

    fn store_request(&self, tool: ToolId, arguments: Value) -> Result<String> {
        if self.requests.get() >= MAX_REQUESTS_PER_RUN {
            return Err(Error::new(format!("a run may ask {MAX_REQUESTS_PER_RUN} times")));
        }
        if secrets::redact(&arguments.to_string()) != arguments.to_string() {
            return Err(Error::new("it holds a secret, which cannot be stored"));
        }
        let request = Approval {
            id: format!("{:08x}", fastrand::u32(..)),
            task: self.task.id.clone(),
            execution: self.execution.to_owned(),
            tool,
            arguments,
            requested_at: calendar::now(),
            definition: self.task.facts().digest(),
        };
        self.store.durably(|| {
            let (id, is_new) = self.store.request_approval(&request)?;
            // Indented, the arguments are a code block that nothing in them can close.
            let arguments = format!("{:#}", request.arguments).replace('\n', "\n    ");
            let text = format!(
                "Task `{}` asks to call `{}` with:\n\n    {arguments}\n\nRun `runner approve {id}` or `runner deny {id}` within seven days.",
                request.task, request.tool
            );
            if is_new {
                let message = Message {
                    topic: Topic::Approval,
                    title: format!("Task {} asks for approval", request.task),
                    task: Some(request.task.clone()),
                    execution: Some(request.execution.clone()),
                    at: request.requested_at,
                    text,
                    avoid: None,
                };
                self.store.enqueue(&message, None, request.requested_at)?;
            }
self.journal.record(Event::Note { message: format!("`{}` waits for approval as request {id}", request.tool) });
            self.requests.update(|stored| stored + 1);
            Ok(id)
        })
    }
}

fn waiting(store: &Store, id: &str) -> Result<Approval> {
    let found =
        store.waiting_approvals(calendar::now())?.into_iter().find(|request| request.id == id);
    found.ok_or_else(|| match store.approval_state(id).ok().flatten().as_deref() {
        Some("lapsed") => Error::new(format!(
            "request {id} has lapsed: seven days have passed, or its task has changed"
        )),
        Some(state) => Error::new(format!("request {id} was already {state}")),
        None => Error::new(format!("there is no request `{id}`"))
            .hint("`runner approve` lists those that wait"),
    })
}

fn settle(store: &Store, id: &str, state: &str) -> Result<()> {
    if store.settle_approval(id, state)? {
        Ok(())
    } else {
        Err(Error::new(format!("request {id} was settled meanwhile")))
    }
}

pub(crate) fn deny(store: &Store, id: &str) -> Result<Approval> {
    let request = waiting(store, id)?;
    settle(store, id, "denied")?;
    note(store, &request, "was denied".into());
    Ok(request)
}

/// Make exactly the stored call. It is marked first, so a crash can lose the call but never repeat it.
pub(crate) fn approve(store: &Store, id: &str) -> Result<Output> {
    let request = waiting(store, id)?;
    let workspace = store.load(&store.require_task(&request.task)?)?;
    let task = workspace.task(&request.task)?;
    let memory = Memory::new(store.memories(&task.id)?);
    let home = Home::applied(store, &workspace.config)?;
    let output = call_one(
        &home,
        task,
        &memory,
        |tool| *tool == request.tool,
        &request.tool.to_string(),
        request.arguments.clone(),
        || settle(store, id, "approved"),
    )?;
    store.durably(|| store.change_memories(&task.id, &memory.changes()))?;
    note(
        store,
        &request,
        format!(
            "was approved, and {}: {}",
            if output.is_error { "failed" } else { "gave" },
            output.text
        ),
    );
    Ok(output)
}

/// Call one of a task's tools by hand. Nothing is remembered.
pub(crate) fn try_tool(
    store: &Store,
    home: &Home,
    task: &Task,
    name: &str,
    arguments: Value,
) -> Result<Output> {
    let pattern = Pattern(name.to_owned());
    call_one(
        home,
        task,
        &Memory::new(store.memories(&task.id)?),
        |tool| !pattern.is_glob() && pattern.matches(tool),
        name,
        arguments,
        || Ok(()),
    )
}

fn call_one(
    home: &Home,
    task: &Task,
    memory: &Memory,
    is_it: impl Fn(&ToolId) -> bool,
    name: &str,
    arguments: Value,
    just_before: impl FnOnce() -> Result<()>,
) -> Result<Output> {
    let none = Reach::default();
    let bench =
        home.bench(task.agent.as_ref().map_or(&none, |agent| &agent.reach), &task.zone, memory);
    let call = async |toolbox: &Toolbox| {
        let missing = || {
            Error::new(format!("task `{}` has no tool `{name}`", task.id))
                .hint(suggest(name, toolbox.specs().map(|(id, _)| id.to_string())))
        };
        let (_, spec) = toolbox
            .specs()
            .find(|(id, _)| is_it(id))
            .ok_or_else(missing)
            .or_fail(Reason::UnknownTool)?;
        just_before().or_fail(Reason::Storage)?;
        let call = Call { id: String::new(), name: spec.name, arguments: Ok(arguments) };
        Ok::<_, Ending>(
            match tokio::time::timeout(
                task.timeout.max(Duration::from_secs(1)),
                toolbox.call(&call, usize::MAX),
            )
            .await
            {
                Ok(Ok(output)) => output,
                Ok(Err(Halt::Finished(_, reason))) => {
                    Output::text(format!("this would end a run: {reason}"))
                }
                Ok(Err(Halt::Failed(error) | Halt::ServerGone(error))) => Output::error(error),
                Err(_) => Output::error("it timed out, and may or may not have acted"),
            },
        )
    };
    Ok(home.with_toolbox(bench, task.timeout, call)?)
}

/// Add to the log of the run that asked.
fn note(store: &Store, request: &Approval, what: String) {
    let line = LogLine {
        at: calendar::now(),
        event: Event::Note {
            message: format!("request {} for `{}` {what}", request.id, request.tool),
        },
    };
    LogWriter::open(&store.folder, &request.execution)
        .and_then(|log| log.write(&line))
        .unwrap_or_else(|error| tracing::warn!("{error}"));
}
