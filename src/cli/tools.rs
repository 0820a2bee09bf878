use serde_json::{Value, json};

use super::{Context, FAILURE, output};
use crate::error::{Context as _, Result};
use crate::llm::Output;
use crate::run::{self, Home};
use crate::workspace::{GROUPS, Sources, ToolId};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A task. Without one, the built-in tools and those in tools/ are listed
    id: Option<String>,
    /// Call this tool of the task, for real and without asking for approval
    #[arg(long, value_name = "TOOL", requires = "id")]
    call: Option<String>,
    /// The call's arguments, as a JSON object
    #[arg(long, value_name = "JSON", default_value = "{}", requires = "call")]
    args: String,
}

pub(super) fn tools(context: &Context, args: &Args) -> Result<u8> {
    let root = context.root()?;
    let Some(id) = &args.id else { return print(context, catalogue(context, &root)?).map(|()| 0) };
    let (workspace, store) =
        (context.load_and_install(&root, || Sources::read_task(&root, id))?, context.store()?);
    let (task, home) = (workspace.task(id)?, Home::new(&store, root, &workspace.config)?);
    if let Some(tool) = &args.call {
        let arguments: serde_json::Map<_, _> =
            serde_json::from_str(&args.args).context(|| "--args is not a JSON object")?;
        return result(
            context,
            &run::try_tool(&store, &home, &workspace.config, task, tool, arguments.into())?,
        );
    }
    let mut rows = Vec::new();
    let team = task.agent.iter().flat_map(|agent| agent.reach.team()).map(|it| Some(&it.name));
    let holders = [None, None].into_iter().chain(team);
    for ((reach, tools), specialist) in
        task.reaches().zip(home.tools_of(task, task.timeout)?).zip(holders)
    {
        for (tool, spec) in
            tools.into_iter().filter(|(tool, _)| specialist.is_none() || !tool.is_safe())
        {
            let approval = task.confirm.iter().find(|(selector, _)| selector.selects(&tool));
            let approval = approval.map(|(_, when)| {
                when.as_ref().map_or("always".into(), |when| format!("when {when}"))
            });
            let why = specialist
                .map(|name| format!("through {name}"))
                .or(reach.reason_for(&tool).map(str::to_owned));
            rows.push(json!({"name": tool.to_string(), "called": spec.name, "why": why, "approval": approval, "description": spec.description, "schema": spec.schema}));
        }
    }
    task.remarks().iter().for_each(|remark| output::aside(format!("note: {remark}")));
    print(context, rows).map(|()| 0)
}

fn catalogue(context: &Context, root: &std::path::Path) -> Result<Vec<Value>> {
    let config = context.load_from(Sources::read_shared(root))?.config;
    let why = |name| match GROUPS.iter().find(|(_, tools)| tools.contains(&name)) {
        _ if ToolId::local(name).is_safe() => "always".into(),
        Some((group, _)) => format!("@{group}"),
        None if name == "search_documents" => "knowledge".into(),
        None if name == "delegate_task" => "specialists".into(),
        None => "when named".into(),
    };
    let built_in = crate::tools::catalogue().map(
        |(name, description)| json!({"name": name, "why": why(name), "description": description}),
    );
    Ok(built_in
        .chain(config.tools.iter().map(
            |tool| json!({"name": tool.name, "why": tool.path, "description": tool.description}),
        ))
        .collect())
}

fn print(context: &Context, tools: Vec<Value>) -> Result<()> {
    if context.json {
        return output::json(&tools);
    }
    let row = |tool: Value| {
        ["name", "why", "approval", "description"]
            .map(|key| output::excerpt(tool[key].as_str().unwrap_or("-"), 70))
    };
    output::table(["TOOL", "WHY", "APPROVAL", "DESCRIPTION"], tools.into_iter().map(row))
}

/// Print one call's result, and return the exit code.
pub(super) fn result(context: &Context, result: &Output) -> Result<u8> {
    if context.json {
        output::json(&json!({"is_error": result.is_error, "text": result.text}))
    } else {
        output::verbatim(result.text.trim_end())
    }?;
    Ok(if result.is_error { FAILURE } else { 0 })
}
