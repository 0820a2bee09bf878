//! Looking at a task and calling its tools, outside any run.

use std::time::Duration;

use serde::Serialize;
use serde_json::Value;

use super::ledger::Account;
use super::{Home, Prompts};
use crate::agent::Progress;
use crate::calendar;
use crate::error::{Error, Result, suggest};
use crate::knowledge::Pay;
use crate::llm::{Call, Output};
use crate::record::{Ending, OrFail, Reason};
use crate::store::Store;
use crate::tools::{Halt, Memory, Toolbox};
use crate::workspace::{Config, Pattern, Reach, Task, ToolId};

/// What a run would send to the model.
#[derive(Default, Serialize)]
pub(crate) struct Preview {
    pub steps: Vec<String>,
    pub when: Option<String>,
    pub model: Option<String>,
    pub system_prompt: Option<String>,
    pub prompt: Option<String>,
    pub tools: Vec<String>,
    pub report: Option<String>,
}

/// Render a task's prompts and list its tools. Its servers are started for that; nothing is called.
pub(crate) fn preview(store: &Store, home: &Home, task: &Task) -> Result<Preview> {
    let upstream = store.latest_upstream(task.after.as_deref(), true)?;
    let prompts = Prompts::new(store, task, None, upstream.as_deref(), calendar::now())?;
    // A template that needs a step's result, or a leader that has not run, is shown as it is written.
    let lacks_data = !task.steps.all.is_empty() || (task.after.is_some() && upstream.is_none());
    let shown = |rendered: Result<String>, source: &str| {
        rendered.or_else(|error| if lacks_data { Ok(source.to_owned()) } else { Err(error) })
    };
    let step = |step: &crate::workspace::Step| {
        let arguments =
            prompts.arguments(&step.args, &Value::Null).unwrap_or_else(|_| step.args.clone());
        format!("{}: {} {arguments}", step.name, step.tool)
    };
    let mut preview = Preview {
        steps: task.steps.all.iter().map(step).collect(),
        when: task.when.clone(),
        ..Preview::default()
    };
    let tools = home.tools_of(task, task.timeout)?;
    match (&task.agent, &task.report) {
        (Some(agent), _) => {
            preview.model = Some(agent.models[0].name.clone());
            preview.system_prompt = Some(shown(prompts.system(agent), agent.system_prompt())?);
            preview.prompt =
                Some(shown(prompts.for_model(agent).map(|(_, prompt)| prompt), &agent.prompt)?);
            preview.tools = tools[1].iter().map(|(tool, _)| tool.to_string()).collect();
        }
        (None, report) => {
            preview.report = report
                .as_ref()
                .map(|source| shown(prompts.render("report", source), source))
                .transpose()?
        }
    }
    Ok(preview)
}

/// Do something that may cost money, within the day's budgets. `label` stands for the task in the totals.
pub(crate) fn with_budget<T>(
    store: &Store,
    config: &Config,
    label: &str,
    work: impl FnOnce(Pay) -> Result<T>,
) -> Result<T> {
    let progress = Progress::default();
    let account = Account::open(store, config, label, "", &progress, false)?;
    work(&account.budget(None))
}

/// Call one of a task's tools by hand. Nothing is remembered.
pub(crate) fn try_tool(
    store: &Store,
    home: &Home,
    config: &Config,
    task: &Task,
    name: &str,
    arguments: Value,
) -> Result<Output> {
    let pattern = Pattern(name.to_owned());
    let is_it = |tool: &ToolId| !pattern.is_glob() && pattern.matches(tool);
    let for_a_step = task.steps.all.iter().any(|step| is_it(&step.tool));
    let reach =
        task.agent.as_ref().filter(|_| !for_a_step).map_or(&task.steps.reach, |agent| &agent.reach);
    let memory = Memory::new(store.memories(&task.id)?);
    let call = OneCall { store, home, config, task, reach, memory: &memory };
    let mut output = call.make(is_it, name, arguments, || Ok(()))?;
    if !memory.changes().is_empty() {
        output.text += "\n(This is not kept, since it is no run.)";
    }
    Ok(output)
}

pub(super) struct OneCall<'a> {
    pub store: &'a Store,
    pub home: &'a Home,
    pub config: &'a Config,
    pub task: &'a Task,
    pub reach: &'a Reach,
    pub memory: &'a Memory,
}

impl OneCall<'_> {
    pub(super) fn make(
        &self,
        is_it: impl Fn(&ToolId) -> bool,
        name: &str,
        arguments: Value,
        just_before: impl FnOnce() -> Result<()>,
    ) -> Result<Output> {
        let Self { store, home, config, task, reach, memory } = self;
        let call = async |toolbox: &Toolbox| {
            let missing = || {
                if task.agent.is_none() {
                    let error =
                        Error::new(format!("task `{}` has no step that calls `{name}`", task.id));
                    return error.hint("a task gets other tools only with a `prompt`");
                }
                Error::new(format!("task `{}` has no tool `{name}`", task.id))
                    .hint(suggest(name, toolbox.ids().map(ToolId::to_string)))
            };
            let (_, spec) = toolbox
                .specs()
                .find(|(id, _)| is_it(id))
                .ok_or_else(missing)
                .or_fail(Reason::UnknownTool)?;
            just_before().or_fail(Reason::Storage)?;
            let call = Call { id: String::new(), name: spec.name, arguments: Ok(arguments) };
            let patience = task.timeout.max(Duration::from_secs(1));
            Ok::<_, Ending>(
                match tokio::time::timeout(patience, toolbox.call(&call, usize::MAX)).await {
                    Ok(Ok(output)) => output,
                    Ok(Err(Halt::Finished(_, reason))) => {
                        Output::text(format!("this would end a run: {reason}"))
                    }
                    Ok(Err(Halt::Failed(error))) => Output::error(error),
                    Ok(Err(Halt::Ended(ending))) => Output::error(Error::from(ending)),
                    Err(_) => Output::error("it timed out, and may or may not have acted"),
                },
            )
        };
        with_budget(store, config, &task.id, |pay| {
            Ok(home.with_toolbox(
                home.bench(reach, &task.zone, memory, Some(pay)),
                task.timeout,
                call,
            )?)
        })
    }
}
