//! What a task means, as text that can be stored, compared and shown. It holds no secret.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Config, Model, Sources, Step, Task};
use crate::calendar::{self, CatchUp, Rule};
use crate::{http, paths};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Facts {
    pub settings: BTreeMap<String, String>,
    pub reach: BTreeSet<String>,
    /// The rules of `confirm_tools`.
    pub guards: BTreeSet<String>,
}

impl Facts {
    pub(crate) fn digest(&self) -> String {
        paths::digest(serde_json::json!(self).to_string())
    }
}

impl Config {
    /// Its settings that belong to no task.
    pub(crate) fn facts(&self) -> BTreeMap<String, String> {
        let deny: Vec<&str> = self.deny.iter().map(|pattern| pattern.0.as_str()).collect();
        let own = [
            ("name", Some(self.name.clone())),
            ("scheduler", Some(self.scheduler.to_string())),
            ("program", self.program.clone()),
            (
                "fallback_channel",
                self.fallback_channel.as_ref().map(|channel| channel.name.clone()),
            ),
            ("heartbeat_url", self.heartbeat_url.as_ref().map(|url| url.describe())),
            ("log_retention_days", Some(self.log_retention_days.to_string())),
            ("defaults.cost_budget", Some(self.defaults.cost_budget.to_string())),
            ("defaults.token_budget", Some(self.defaults.token_budget.to_string())),
            ("limits.max_parallel_runs", Some(self.max_parallel_runs.to_string())),
            ("limits.daily_cost_budget", Some(self.daily_cost_budget.to_string())),
            ("limits.daily_token_budget", Some(self.daily_token_budget.to_string())),
            ("serve.deny", Some(format!("[{}]", deny.join(", ")))),
            ("git.pull", self.git.pull.map(|period| format!("{period:#}"))),
            ("git.commit", Some(self.git.commit.to_string())),
        ];
        let mut facts: BTreeMap<String, String> =
            own.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect();
        facts.extend(self.cluster.iter().flat_map(|cluster| cluster.facts()));
        // An edit over MCP may name any of these, also one that no task uses yet.
        facts.extend(self.models.iter().map(|it| (format!("models.{}", it.name), destination(it))));
        facts.extend(self.servers.iter().map(|it| (format!("servers.{}", it.name), it.describe())));
        facts.extend(self.channels.iter().map(|it| (format!("channels.{}", it.name), it.target())));
        facts.extend(self.folders.iter().map(|it| {
            (format!("folders.{}", it.name), format!("{}, write = {}", it.path, it.write))
        }));
        facts.extend(
            self.knowledge.iter().map(|it| (format!("knowledge.{}", it.name), it.paths.join(", "))),
        );
        facts
    }
}

impl Task {
    /// The whole of the texts that its facts give in brief, under the same keys.
    pub(crate) fn texts(&self, sources: &Sources) -> BTreeMap<String, String> {
        let mut texts: BTreeMap<String, String> = self
            .includes
            .iter()
            .map(|(name, text)| (format!("prompts/{name}"), text.to_string()))
            .collect();
        texts.extend(self.report.clone().map(|text| ("report".into(), text)));
        texts.extend(self.steps.all.iter().map(|step| {
            let Step { name, tool, args, optional, items, key, limit, .. } = step;
            let rest = serde_json::json!({"optional": optional, "items": items, "key": key, "limit": limit});
            (format!("context.{name}"), format!("{tool} {args}\n{rest}"))
        }));
        if let Some(agent) = &self.agent {
            texts.insert("prompt".into(), agent.prompt.clone());
            texts.extend(
                agent.own_system_prompt.clone().map(|source| ("system_prompt".into(), source)),
            );
            texts.extend(
                agent
                    .output_schema
                    .as_ref()
                    .map(|schema| ("output_schema".into(), format!("{:#}", schema.json))),
            );
            for specialist in agent.reach.team() {
                texts.extend(
                    sources
                        .text(&specialist.path)
                        .map(|text| (specialist.path.clone(), text.to_string())),
                );
                texts.extend(
                    specialist
                        .includes
                        .iter()
                        .map(|(name, text)| (format!("prompts/{name}"), text.to_string())),
                );
            }
        }
        texts
    }

    pub(crate) fn facts(&self) -> Facts {
        let mut facts = Facts::default();
        let mut set = |key: &str, value: String| facts.settings.insert(key.to_owned(), value);
        set("name", self.name.clone());
        set("timezone", calendar::zone_name(&self.zone).into());
        set("enabled", self.enabled.to_string());
        set("timeout_seconds", self.timeout.as_secs().to_string());
        self.description.as_deref().map(|text| set("description", excerpt(text)));
        self.hosts.as_ref().map(|hosts| set("hosts", hosts.join(", ")));
        self.report.as_deref().map(|text| set("report", excerpt(text)));
        for (name, text) in &self.includes {
            set(&format!("prompts/{name}"), excerpt(text));
        }
        self.after.clone().map(|leader| set("after", leader));
        self.when.as_deref().map(|text| set("when", excerpt(text)));
        for (name, value) in &self.vars {
            set(
                &format!("vars.{name}"),
                excerpt(&value.as_str().map_or_else(|| value.to_string(), str::to_owned)),
            );
        }
        for Step { name, tool, args, optional, items, key, limit, .. } in &self.steps.all {
            let rest = paths::digest(serde_json::json!([optional, items, key, limit]).to_string());
            set(
                &format!("context.{name}"),
                format!("{tool} {} #{}", excerpt(&args.to_string()), &rest[..6]),
            );
        }
        for reach in self.reaches() {
            for tool in &reach.declared {
                set(&tool.path, format!("#{}", &tool.digest[..8]));
            }
            for package in reach.servers.iter().filter_map(|server| server.package()) {
                package.pinned.clone().map(|version| set(&package.written, version));
            }
            for specialist in reach.team() {
                set(&specialist.path, format!("#{}", &specialist.digest[..8]));
            }
        }
        if let Some(schedule) = &self.schedule {
            match &schedule.rule {
                Rule::Repeat(line) => set("schedule", line.written.clone()),
                Rule::Once(time) => set("schedule_once", calendar::rfc3339(*time, &self.zone)),
            };
            set(
                "catch_up",
                if self.catch_up == CatchUp::NEVER {
                    "never".into()
                } else {
                    format!("{:#}", self.catch_up.0)
                },
            );
        }
        if let Some(agent) = &self.agent {
            set("prompt", excerpt(&agent.prompt));
            if let Some(source) = &agent.own_system_prompt {
                set("system_prompt", excerpt(source));
            }
            set("max_rounds", agent.max_rounds.to_string());
            set("token_budget", self.token_budget.to_string());
            set("cost_budget", self.cost_budget.to_string());
            set(
                "model",
                agent
                    .models
                    .iter()
                    .map(|model| model.name.as_str())
                    .collect::<Vec<_>>()
                    .join(", then "),
            );
            if !agent.reach.required.is_empty() {
                set(
                    "require_tools",
                    agent
                        .reach
                        .required
                        .iter()
                        .map(ToString::to_string)
                        .collect::<Vec<_>>()
                        .join(", "),
                );
            }
            agent
                .output_schema
                .as_ref()
                .map(|schema| set("output_schema", excerpt(&schema.json.to_string())));
            for model in agent.all_models() {
                set(&format!("models.{}", model.name), tuning(model));
            }
            facts.reach = agent.reach.lines();
            facts.reach.extend(agent.all_models().map(|model| destination(model)));
            for specialist in agent.reach.team() {
                let lines = specialist.reach.lines().into_iter();
                facts.reach.insert(format!("specialist {}", specialist.name));
                facts
                    .reach
                    .extend(lines.map(|line| format!("{line}, through {}", specialist.name)));
            }
        }
        facts.guards = self.guards();
        facts
            .reach
            .extend(self.steps.reach.lines().into_iter().map(|line| format!("{line}, in a step")));
        facts.reach.extend(self.channels.iter().map(|channel| channel.describe()));
        facts
    }
}

pub(super) fn destination(model: &Model) -> String {
    let key = model.api_key.first().map_or("no key".into(), |secret| secret.describe());
    format!("model {} ({} at {}, {key})", model.name, model.id, http::origin(&model.api_root))
}

fn tuning(model: &Model) -> String {
    let Model { provider, max_tokens, context_tokens, .. } = model;
    let temperature =
        model.temperature.map(|value| format!(", temperature {value}")).unwrap_or_default();
    let per_million = |usd: f64| (usd * 1e12).round() / 1e6;
    let price = model.rates.map(|rates| {
        format!(
            ", price {}/{}/{}",
            per_million(rates.input),
            per_million(rates.cached_input),
            per_million(rates.output)
        )
    });
    let path = &paths::digest(model.api_root.as_str())[..6];
    format!(
        "{provider}, address #{path}, {max_tokens} of {context_tokens} tokens{temperature}{}",
        price.unwrap_or_default()
    )
}

/// The text if it is short; else its start, and a mark that changes with the rest.
fn excerpt(text: &str) -> String {
    const SHOWN: usize = 50;
    let start: String =
        text.trim().lines().next().unwrap_or_default().chars().take(SHOWN).collect();
    if start == text {
        format!("\"{start}\"")
    } else {
        format!("\"{start}…\" #{}", &paths::digest(text)[..8])
    }
}
