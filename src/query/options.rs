//! What a task may name.

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use crate::calendar;
use crate::error::Result;
use crate::run::Home;
use crate::store::Store;
use crate::workspace::{Config, GROUPS, Reach, SAFE_TOOLS, Toolset};

pub(crate) fn options(config: &Config, now: Timestamp) -> Value {
    let defaults = &config.defaults;
    let zone = defaults.zone.clone().or_else(calendar::machine_zone).unwrap_or(TimeZone::UTC);
    json!({
        "now": calendar::rfc3339(now, &zone),
        "weekday": now.to_zoned_datetime(zone.clone()).strftime("%A").to_string(),
        "timezone": calendar::zone_name(&zone),
        "default_model": config.default_model,
        "models": config.models.iter().map(|model| json!({"name": model.name, "provider": model.provider, "model": model.id})).collect::<Value>(),
        "servers": config.servers.iter().map(|server| server.name.as_str()).collect::<Value>(),
        "channels": config.channels.iter().map(|channel| json!({"name": channel.name, "type": channel.kind})).collect::<Value>(),
        "folders": config.folders.iter().map(|folder| json!({"name": folder.name, "writable": folder.write})).collect::<Value>(),
        "knowledge": config.knowledge.iter().map(|base| json!({"name": base.name, "description": base.description})).collect::<Value>(),
        "specialists": config.specialists().map(|it| json!({"name": it.name, "title": it.title, "description": it.description})).collect::<Value>(),
        "tools_that_every_task_has": SAFE_TOOLS,
        "groups": GROUPS.iter().map(|(name, tools)| (format!("@{name}"), json!(tools))).collect::<Value>(),
        "has_web_search": config.web.search.is_some(),
        "own_tools": config.tools.iter().map(|tool| json!({"name": tool.name, "description": tool.description})).collect::<Value>(),
        "toolsets": config.toolsets.iter().map(|toolset| toolset_view(toolset)).collect::<Value>(),
        "denied_tools": config.deny.iter().map(|pattern| pattern.0.as_str()).collect::<Value>(),
        "defaults": {
            "max_rounds": defaults.max_rounds,
            "timeout_seconds": defaults.timeout_seconds,
            "token_budget": defaults.token_budget,
            "cost_budget": defaults.cost_budget,
        },
    })
}

/// Start a server, and list its tools with the first line of each description.
pub(crate) fn server_tools(
    store: &Store,
    root: &Path,
    config: &Config,
    name: &str,
) -> Result<Value> {
    let mut reach = Reach::default();
    reach.servers.extend(config.servers.get(name)?);
    let tools =
        Home::new(store, root.into(), config)?.tools(&[&reach], Duration::from_secs(45))?.concat();
    let summary = |description: &str| {
        description.trim().lines().next().unwrap_or_default().chars().take(200).collect::<String>()
    };
    Ok(tools.iter().map(|(tool, spec)| json!({"name": tool.to_string(), "description": summary(&spec.description)})).collect())
}

fn toolset_view(Toolset { name, description, tools, deny, .. }: &Toolset) -> Value {
    json!({"name": format!("@{name}"), "description": description, "tools": tools, "deny": deny.iter().map(|pattern| pattern.0.as_str()).collect::<Value>()})
}
