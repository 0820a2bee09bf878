//! What a task means, as text that can be stored, compared and shown. It holds no secret.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Model, Step, Task};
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

impl Task {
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
            if agent.system_prompt != super::prompts::BUILT_IN_SYSTEM {
                set("system_prompt", excerpt(&agent.system_prompt));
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
