//! What a task may name.

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use crate::error::Result;
use crate::run::Home;
use crate::store::Store;
use crate::workspace::{Config, Reach, SAFE_TOOLS};
use crate::{calendar, process};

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
        "channels": config.channels.iter().map(|channel| json!({"name": channel.name, "type": channel.kind()})).collect::<Value>(),
        "built_in_tools": SAFE_TOOLS,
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
    let reach = Reach { servers: config.servers.get(name)?.into_iter().collect(), allowed: None };
    let home = Home::new(store, root.into(), config)?;
    process::block_on(async {
        let servers = home.start_servers(&reach, Duration::from_secs(45)).await?;
        let tools = servers.tools().map(|tool| {
            let summary: String = tool
                .describe()
                .0
                .trim()
                .lines()
                .next()
                .unwrap_or_default()
                .chars()
                .take(200)
                .collect();
            json!({"name": tool.id().to_string(), "description": summary})
        });
        let tools = tools.collect();
        servers.stop().await;
        Ok(tools)
    })
}
