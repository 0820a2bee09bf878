//! A task's templates, rendered for one run.

use jiff::Timestamp;

use crate::calendar;
use crate::error::{Error, Result};
use crate::secrets::redact_owned;
use crate::store::Store;
use crate::template::{self, Engine};
use crate::workspace::{AgentDef, PastRun, Task, Values};

pub(super) struct Prompts<'a> {
    task: &'a Task,
    engine: Engine,
    values: Values,
}

impl<'a> Prompts<'a> {
    pub(super) fn new(
        store: &Store,
        task: &'a Task,
        scheduled_at: Option<Timestamp>,
        now: Timestamp,
    ) -> Result<Self> {
        let local = |time| calendar::rfc3339(time, &task.zone);
        let previous = store.last_report(&task.id)?.map(|run| {
            let report = run.report.unwrap_or_default();
            PastRun {
                output: run.output.unwrap_or_else(|| report.clone()),
                report,
                finished_at: local(run.finished_at.unwrap_or(run.started_at)),
            }
        });
        let values = Values {
            task: task.info(),
            now: local(now),
            scheduled_at: local(scheduled_at.unwrap_or(now)),
            previous,
            output: None,
        };
        Ok(Self { task, engine: Engine::new(task.includes.clone(), task.zone.clone()), values })
    }

    /// The system prompt and the prompt.
    pub(super) fn for_model(&self, agent: &AgentDef) -> Result<(String, String)> {
        let prompt = self.render("prompt", &agent.prompt, &self.values)?;
        if prompt.is_empty() {
            return Err(Error::new("`prompt` rendered as nothing"));
        }
        Ok((self.render("system_prompt", &agent.system_prompt, &self.values)?, prompt))
    }

    /// None if the task has no `report`, or it renders as nothing.
    pub(super) fn report(&self, output: Option<String>) -> Result<Option<String>> {
        let Some(source) = &self.task.report else { return Ok(None) };
        Ok(Some(self.render("report", source, &Values { output, ..self.values.clone() })?)
            .filter(|report| !report.is_empty()))
    }

    fn render(&self, key: &str, source: &str, values: &Values) -> Result<String> {
        let rendered = if template::is_literal(source) {
            Ok(source.to_owned())
        } else {
            self.engine.render(source, values)
        };
        rendered
            .map(|text| redact_owned(text.trim_end().trim_start_matches('\n').to_owned()))
            .map_err(|fault| {
                let file = fault
                    .include
                    .map_or_else(|| self.task.path.clone(), |name| format!("prompts/{name}"));
                Error::new(format!("`{key}` cannot be rendered: {}, in {file}", fault.message))
            })
    }
}
