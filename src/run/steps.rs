//! Gathering a task's context: its steps' calls, and what is new in their results.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashSet};

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, Shared, try_join_all};
use serde_json::Value;
use tokio::time::Instant;

use super::{Journal, Prompts, items};
use crate::error::{Error, Result};
use crate::record::{Ending, Event, OrFail, Reason, Sighting};
use crate::store::Store;
use crate::tools::Toolbox;
use crate::workspace::{Step, StepResult, Task};

/// Of a result, in the log.
const LOGGED_BYTES: usize = 2000;

pub(super) struct Gatherer<'a> {
    pub store: &'a Store,
    pub task: &'a Task,
    pub prompts: &'a Prompts<'a>,
    pub journal: &'a Journal<'a>,
    pub toolbox: &'a Toolbox<'a>,
    /// Why an optional step's server did not start, by the server's name.
    pub absent: &'a BTreeMap<String, Error>,
    /// What the run has been given, to be kept if it succeeds.
    pub sightings: &'a RefCell<Vec<Sighting>>,
    pub has_acted: &'a Cell<bool>,
}

impl Gatherer<'_> {
    /// Each step starts as soon as those that it needs have ended.
    pub(super) async fn gather(&self) -> Result<(), Ending> {
        let mut started: BTreeMap<&str, Shared<LocalBoxFuture<Result<(), Ending>>>> =
            BTreeMap::new();
        for step in &self.task.steps.all {
            let needed: Vec<_> =
                step.needs.iter().filter_map(|name| started.get(name.as_str()).cloned()).collect();
            let work = async move {
                try_join_all(needed).await?;
                self.prompts.add_result(&step.name, self.take(step).await?);
                Ok(())
            };
            started.insert(&step.name, work.boxed_local().shared());
        }
        try_join_all(started.into_values()).await.map(drop)
    }

    async fn take(&self, step: &Step) -> Result<StepResult, Ending> {
        let previous = self.store.step_text(&self.task.id, &step.name).or_fail(Reason::Storage)?;
        let began = Instant::now();
        let outcome =
            self.call(step).await.and_then(|text| self.compare(step, text, previous.clone()));
        let text = match &outcome {
            Ok(result) => {
                let change = if result.changed { "changed" } else { "unchanged" };
                let shown = &result.text[..result.text.floor_char_boundary(LOGGED_BYTES)];
                format!("{change}, {} of {} new: {shown}", result.new.len(), result.items.len())
            }
            Err(error) => crate::secrets::redact_owned(error.to_string()),
        };
        self.journal.record(Event::ToolResult {
            id: format!("context.{}", step.name),
            tool: step.tool.to_string(),
            is_error: outcome.is_err(),
            text: text.clone(),
            milliseconds: began.elapsed().as_millis() as u64,
        });
        match outcome {
            Err(_) if step.optional => {
                Ok(StepResult { error: Some(text), previous, ..StepResult::default() })
            }
            outcome => outcome
                .map_err(|error| error.during(format!("step `{}`", step.name)))
                .or_fail(Reason::ContextFailed),
        }
    }

    async fn call(&self, step: &Step) -> Result<String> {
        if let Some(error) = step.tool.server.as_ref().and_then(|server| self.absent.get(server)) {
            return Err(error.clone());
        }
        let arguments = self.prompts.arguments(&step.args, &self.toolbox.schema_of(&step.tool))?;
        let (id, tool) = (format!("context.{}", step.name), step.tool.to_string());
        self.journal.record(Event::ToolCall { id, tool, arguments: arguments.to_string() });
        self.has_acted.update(|has| has || !self.toolbox.only_reads(&step.tool));
        self.toolbox.fetch(&step.tool, arguments).await
    }

    fn compare(&self, step: &Step, text: String, previous: Option<String>) -> Result<StepResult> {
        let parse = |text: &str| serde_json::from_str::<Value>(text).unwrap_or_default();
        let json = parse(&text);
        let items = items::items(&text, &json, step.items.as_deref())?;
        let (mut new, mut given, mut taken) = (Vec::new(), Vec::new(), HashSet::new());
        for item in &items {
            let key = items::identity(item, &step.key)?;
            if step.limit.is_none_or(|limit| new.len() < limit)
                && taken.insert(key.clone())
                && !self.store.has_seen(&self.task.id, &step.name, &key)?
            {
                new.push(item.clone());
                given.push(key);
            }
        }
        // Else what `limit` held back would wait until the source changes again.
        let has_backlog = step.limit.is_some() && !new.is_empty();
        let changed = has_backlog
            || previous.as_deref().is_none_or(|old| match (parse(old), step.items.as_deref()) {
                // What lies around the items, such as the time of the answer, does not count.
                (old_json, Some(path)) => {
                    items::items(old, &old_json, Some(path)).map_or(true, |old| old != items)
                }
                (old_json, None) if !json.is_null() => old_json != json,
                _ => old != text,
            });
        self.sightings.borrow_mut().push(Sighting {
            step: step.name.clone(),
            text: text.clone(),
            items: given,
        });
        Ok(StepResult { text, json, error: None, previous, changed, items, new })
    }
}
