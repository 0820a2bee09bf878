//! A task's templates, rendered for one run.

use std::cell::RefCell;

use jiff::Timestamp;
use serde_json::{Map, Value, json};

use crate::agent::Team;
use crate::calendar;
use crate::error::{Error, Result};
use crate::record::Execution;
use crate::secrets::redact_owned;
use crate::store::Store;
use crate::template::{self, Engine, Fault};
use crate::workspace::{AgentDef, PastRun, Specialist, StepResult, Task, Values};

pub(super) struct Prompts<'a> {
    task: &'a Task,
    engine: Engine,
    values: RefCell<Values>,
}

impl<'a> Prompts<'a> {
    /// `upstream` is the execution that led to this one.
    pub(super) fn new(
        store: &Store,
        task: &'a Task,
        scheduled_at: Option<Timestamp>,
        upstream: Option<&str>,
        now: Timestamp,
    ) -> Result<Self> {
        let local = |time| calendar::rfc3339(time, &task.zone);
        let past = |run: Execution| PastRun {
            output: run.output_value(),
            finished_at: local(run.finished_at.unwrap_or(run.started_at)),
            report: run.report.unwrap_or_default(),
        };
        let (mut leaders, mut next) = (Map::new(), upstream.map(str::to_owned));
        while let Some(run) = next.take().map(|id| store.execution(&id)).transpose()?.flatten() {
            next.clone_from(&run.upstream);
            let names = [run.task.clone(), run.file_id().to_owned()];
            let run = json!(past(run));
            for name in names {
                leaders.entry(name).or_insert_with(|| run.clone());
            }
        }
        // A leader that has moved ran under another id.
        if let Some((leader, nearest)) = task.after.as_ref().zip(leaders.values().next().cloned()) {
            leaders.entry(leader).or_insert(nearest);
        }
        let values = Values {
            task: task.info(),
            vars: task.vars.clone().into(),
            now: local(now),
            scheduled_at: local(scheduled_at.unwrap_or(now)),
            previous: store.last_report(&task.id, false)?.map(past),
            upstream: leaders.into(),
            ..Values::default()
        };
        Ok(Self {
            task,
            engine: Engine::new(task.includes.clone(), task.zone.clone()),
            values: values.into(),
        })
    }

    pub(super) fn add_result(&self, step: &str, result: StepResult) {
        self.values.borrow_mut().context.insert(step.to_owned(), result);
    }

    /// A step's arguments. A text that is one `{{ … }}` keeps its value's type, unless the tool wants text there.
    pub(super) fn arguments(&self, written: &Value, schema: &Value) -> Result<Value> {
        match written {
            Value::String(source) if !template::is_literal(source) => {
                let values = &*self.values.borrow();
                let typed = (schema["type"] != "string")
                    .then(|| self.engine.sole_value(source, values))
                    .flatten();
                let as_text = || self.engine.render(source, values).map(Value::from);
                typed
                    .map_or_else(as_text, Ok)
                    .map_err(|fault| unrendered("args", fault, &self.task.path))
            }
            Value::Array(items) => {
                items.iter().map(|item| self.arguments(item, &schema["items"])).collect()
            }
            Value::Object(members) => members
                .iter()
                .map(|(name, value)| {
                    let schema =
                        schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]);
                    Ok((name.clone(), self.arguments(value, schema)?))
                })
                .collect(),
            plain => Ok(plain.clone()),
        }
    }

    pub(super) fn holds(&self, when: &str) -> Result<bool> {
        self.engine
            .is_true(when, &*self.values.borrow())
            .map_err(|fault| unrendered("when", fault, &self.task.path))
    }

    /// The system prompt and the prompt.
    pub(super) fn for_model(&self, agent: &AgentDef) -> Result<(String, String)> {
        let prompt = self.render("prompt", &agent.prompt)?;
        if prompt.is_empty() {
            return Err(Error::new("`prompt` rendered as nothing"));
        }
        Ok((self.system(agent)?, prompt))
    }

    pub(super) fn system(&self, agent: &AgentDef) -> Result<String> {
        let mut system = self.render("system_prompt", agent.system_prompt())?
            + &Team::routing(agent.reach.team());
        if let Some(schema) = &agent.output_schema {
            system += &format!(
                "\nYour final reply must be only JSON that meets this JSON Schema: {}",
                schema.json
            );
        }
        Ok(system)
    }

    pub(super) fn briefing(
        &self,
        specialist: &Specialist,
        query: &str,
        hints: &str,
    ) -> Result<String> {
        let Values { task, vars, now, scheduled_at, previous, .. } = &*self.values.borrow();
        let values = json!({"task": task, "vars": vars, "now": now, "scheduled_at": scheduled_at, "previous": previous, "query": query, "hints": hints});
        let engine = Engine::new(specialist.includes.clone(), self.task.zone.clone());
        engine
            .render(&specialist.system_prompt, &values)
            .map(tidy)
            .map_err(|fault| unrendered("system_prompt", fault, &specialist.path))
    }

    /// None if the task has no `report`, or it renders as nothing.
    pub(super) fn report(&self, output: Option<Value>) -> Result<Option<String>> {
        let Some(source) = &self.task.report else { return Ok(None) };
        self.values.borrow_mut().output = output;
        Ok(Some(self.render("report", source)?).filter(|report| !report.is_empty()))
    }

    pub(super) fn render(&self, key: &str, source: &str) -> Result<String> {
        if template::is_literal(source) {
            return Ok(tidy(source.to_owned()));
        }
        self.engine
            .render(source, &*self.values.borrow())
            .map(tidy)
            .map_err(|fault| unrendered(key, fault, &self.task.path))
    }
}

fn tidy(text: String) -> String {
    redact_owned(text.trim_end().trim_start_matches('\n').to_owned())
}

fn unrendered(key: &str, fault: Fault, path: &str) -> Error {
    let file = fault.include.map_or_else(|| path.to_owned(), |name| format!("prompts/{name}"));
    Error::new(format!("`{key}` cannot be rendered: {}, in {file}", fault.message))
}
