//! The ceiling that people set in `runner.toml`, which no edit may lift.

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;

use crate::calendar;
use crate::error::{Error, Result, quoted};
use crate::record::Reason;
use crate::run::Home;
use crate::store::Store;
use crate::workspace::{
    Change, Config, POWERFUL_TOOLS, Pattern, Reach, Selector, Task, ToolId, Workspace,
};

/// MCP clients commonly give up on a call after a minute.
const SERVER_PATIENCE: Duration = Duration::from_secs(20);

/// Returns the warnings about the task.
pub(super) fn check(
    workspace: &Workspace,
    task: &Task,
    changed_keys: &[&str],
    now: Timestamp,
) -> Result<Vec<String>> {
    if changed_keys.contains(&"schedule_once")
        && task.schedule.is_some()
        && task.next_slot(now).is_none()
    {
        let now = calendar::rfc3339(now, &task.zone);
        return Err(Error::new(format!("`schedule_once` is in the past: it is now {now}"))
            .hint("give a later time, or one like `+5m`"));
    }
    let defaults = &workspace.config.defaults;
    let budgets = [
        ("token_budget", task.token_budget as f64, defaults.token_budget as f64),
        ("cost_budget", task.cost_budget, defaults.cost_budget),
    ];
    if let Some((key, _, most)) =
        budgets.into_iter().find(|(key, value, most)| changed_keys.contains(key) && value > most)
    {
        return Err(Error::new(format!(
            "`{key}` cannot be set above the workspace's default of {most}"
        ))
        .hint("only a person can raise it, in the file"));
    }
    let own = workspace.warnings.iter().filter(|warning| warning.file == task.path);
    Ok(own
        .map(|warning| {
            Error { hint: warning.hint.clone(), ..Error::new(&warning.message) }.to_string()
        })
        .collect())
}

/// The task's tools, unless `[serve] deny` covers one. None if its servers cannot be asked just now.
pub(super) fn permitted_tools(
    store: &Store,
    root: &Path,
    workspace: &Workspace,
    task: &Task,
    notes: &mut Vec<String>,
) -> Result<Option<Vec<String>>> {
    let guards = task.facts().guards;
    if let Some(rule) = store.facts(&task.id)?.guards.iter().find(|rule| !guards.contains(*rule)) {
        return Err(Error::new(format!(
            "this would weaken `confirm_tools`, which now has `{rule}`"
        ))
        .hint("keep that entry: only a person can remove it, in the file"));
    }
    // A leader decides when its followers run, and what they read.
    let (mut pending, mut seen) =
        (store.followers_of(task.file_id())?, std::collections::HashSet::new());
    while let Some(follower) = pending.pop() {
        if seen.insert(follower.file_id().to_owned()) {
            let applied = store.load(&follower)?;
            permitted(
                store,
                root,
                &workspace.config,
                &applied.task(&follower.id)?.reaches().collect::<Vec<_>>(),
                notes,
            )
            .map_err(|error| {
                error
                    .during(format!("task `{}` follows it", follower.id))
                    .hint("have a person edit the file")
            })?;
            pending.extend(store.followers_of(follower.file_id())?);
        }
    }
    notes.extend(task.remarks());
    let tools =
        permitted(store, root, &workspace.config, &task.reaches().collect::<Vec<_>>(), notes)?;
    Ok(tools.map(|tools| tools.iter().take(2).flatten().map(ToolId::to_string).collect()))
}

/// The tools of each reach, on the same terms.
pub(super) fn permitted(
    store: &Store,
    root: &Path,
    config: &Config,
    reaches: &[&Reach],
    notes: &mut Vec<String>,
) -> Result<Option<Vec<Vec<ToolId>>>> {
    let deny = &config.deny;
    // What the file asks for by name is refused without starting anything.
    for reach in reaches {
        let named = reach.allowed.iter().flatten().filter(|selector| !selector.pattern.is_glob());
        let named = named
            .flat_map(|selector| readings(&selector.pattern, reach))
            .filter(|tool| reach.allows(tool));
        refuse(reach.local_tools().chain(named), deny)?;
    }
    match Home::new(store, root.into(), config)?.tools(reaches, SERVER_PATIENCE) {
        Ok(tools) => {
            let tools: Vec<Vec<ToolId>> = tools
                .into_iter()
                .map(|all| all.into_iter().map(|(tool, _)| tool).collect())
                .collect();
            refuse(tools.iter().flatten().cloned(), deny).map(|()| Some(tools))
        }
        Err(ending) if ending.reason == Some(Reason::UnknownTool) => Err(ending.into()),
        Err(ending) => {
            let why = Error::from(ending);
            let is_open_ended = |reach: &&&Reach| {
                reach
                    .allowed
                    .as_ref()
                    .is_none_or(|allowed| allowed.iter().any(|selector| selector.pattern.is_glob()))
            };
            // The defaults are a precaution. A tool that a person has listed is known to exist somewhere.
            let listed =
                deny.iter().filter(|pattern| !POWERFUL_TOOLS.contains(&pattern.0.as_str()));
            if let Some(pattern) = listed.clone().find(|pattern| {
                reaches
                    .iter()
                    .filter(is_open_ended)
                    .any(|reach| !readings(pattern, reach).is_empty())
            }) {
                return Err(why
                    .during(format!(
                        "cannot tell whether the task would get `{}`, which [serve] deny holds",
                        pattern.0
                    ))
                    .hint(
                        "name each tool in `allowed_tools`, or try again when the server works",
                    ));
            }
            notes.push(format!(
                "its tools could not be listed, and a run would fail just now: {why}"
            ));
            Ok(None)
        }
    }
}

/// A toolset may not hold a denied tool either, ready for the next task that names it.
pub(super) fn check_toolset(config: &Config, name: &str) -> Result<()> {
    let selectors = Selector::expand(&format!("@{name}"), config, &mut Default::default())?;
    let local = crate::workspace::built_in_names().chain(config.tools.names()).map(ToolId::local);
    refuse(
        local.filter(|tool| selectors.iter().any(|selector| selector.grants(tool))),
        &config.deny,
    )
}

/// The diff would show `[redacted]` while the file held the secret.
pub(super) fn refuse_secrets(changes: &[Change]) -> Result<()> {
    let holds_one = |(_, value): &&Change| {
        value
            .as_ref()
            .map(ToString::to_string)
            .is_some_and(|text| crate::secrets::redact(&text) != text)
    };
    changes.iter().find(holds_one).map_or(Ok(()), |(key, _)| {
        Err(Error::new(format!("`{key}` holds one of the workspace's secrets"))
            .hint("leave it out: tools get their secrets from runner.toml"))
    })
}

/// The tools that a pattern could mean on each of the task's servers.
fn readings(Pattern(pattern): &Pattern, reach: &Reach) -> Vec<ToolId> {
    let (servers, name) = pattern.split_once('.').unwrap_or(("*", pattern));
    let matching = reach
        .servers
        .iter()
        .filter(|server| wildmatch::WildMatch::new(servers).matches(&server.name));
    matching
        .map(|server| ToolId { server: Some(server.name.clone()), name: name.to_owned() })
        .collect()
}

fn refuse(tools: impl Iterator<Item = ToolId>, deny: &[Pattern]) -> Result<()> {
    let denied: Vec<ToolId> = tools
        .filter(|tool| !tool.is_safe() && deny.iter().any(|pattern| pattern.matches(tool)))
        .collect();
    if denied.is_empty() {
        return Ok(());
    }
    Err(Error::new(format!(
        "the task would have {}, which [serve] deny in runner.toml keeps from edits over MCP",
        quoted(denied)
    ))
    .hint(
        "set `allowed_tools` to just the other tools that it needs, or have a person edit the file",
    ))
}
