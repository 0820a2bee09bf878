//! A task's file, checked and completed with the workspace's defaults.

use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;
use wildmatch::WildMatch;

use super::config::Defaults;
use super::document::Document;
use super::files::{DefaultsFile, TaskFile};
use super::prompts::{BUILT_IN_SYSTEM, Checker, SYSTEM_FILE};
use super::{ChannelDef, Config, Manifest, Model, Problem, Problems, Reach, Sources, TaskInfo};
use crate::calendar::{self, CatchUp, Crontab, Rule, Schedule};
use crate::error::{Error, Result};
use crate::paths::CONFIG_FILE;
use crate::secrets::Secret;
use crate::template::Includes;

pub(crate) struct Task {
    pub id: String,
    pub path: String,
    pub name: String,
    pub description: Option<String>,
    pub zone: TimeZone,
    pub schedule: Option<Schedule>,
    pub catch_up: CatchUp,
    pub enabled: bool,
    pub hosts: Option<Vec<String>>,
    pub timeout: Duration,
    /// None if the task calls no model.
    pub agent: Option<AgentDef>,
    pub report: Option<String>,
    pub channels: Vec<Arc<ChannelDef>>,
    pub includes: Includes,
}

pub(crate) struct AgentDef {
    /// The model, and then its fallbacks.
    pub models: Vec<Arc<Model>>,
    pub system_prompt: String,
    pub prompt: String,
    pub reach: Reach,
    pub max_rounds: u32,
    pub token_budget: u64,
    pub cost_budget: f64,
}

impl Task {
    pub(super) fn load(
        id: &str,
        path: &str,
        sources: &Sources,
        config: &Config,
        machine_zone: Option<&TimeZone>,
        problems: &mut Problems,
    ) -> Option<Self> {
        if id.is_empty()
            || id
                .contains(|c: char| c.is_control() || c == '\\' || c == char::REPLACEMENT_CHARACTER)
        {
            let error = Error::new(
                "a task's file name must be Unicode text without control characters or `\\`",
            );
            problems.push(Problem::in_file(path, error.hint("rename it")));
        }
        let doc = &mut Document::new(path, sources.text(path)?, problems);
        let mut file: TaskFile = doc.parse()?;
        let settings = config.defaults.overridden(file.settings(), &[], doc);
        let zone = settings.zone.clone().or_else(|| machine_zone.cloned());
        let schedule = schedule(&file, zone.as_ref(), doc);
        let mut task = Self {
            id: id.to_owned(),
            path: path.to_owned(),
            name: file.name.take().unwrap_or_else(|| id.to_owned()),
            description: file.description.take(),
            zone: zone.unwrap_or(TimeZone::UTC),
            schedule,
            catch_up: settings.catch_up,
            enabled: file.enabled.unwrap_or(true),
            hosts: settings.hosts.clone(),
            timeout: Duration::from_secs(settings.timeout_seconds.into()),
            agent: None,
            report: file.report.take(),
            channels: config.channels.select("output_channel", &file.output_channel, doc),
            includes: Includes::new(),
        };
        let mut templates = Checker { sources, task: task.info(), includes: Includes::new() };
        if let Some(report) = &task.report {
            templates.check(
                "report",
                report,
                file.prompt.is_some() || doc.dropped(&["prompt"]),
                doc,
            );
        } else if file.prompt.is_none() && !doc.dropped(&["prompt"]) && !doc.dropped(&["report"]) {
            let hint =
                "add `prompt = \"…\"` for a model, or `report = \"…\"` for a task without one";
            doc.error(&[], Error::new("this task has nothing to do").hint(hint));
        }
        task.agent = AgentDef::check(file, &settings, config, &mut templates, doc);
        task.includes = templates.includes;
        Some(task)
    }

    pub(crate) fn info(&self) -> TaskInfo {
        TaskInfo {
            id: self.id.clone(),
            name: self.name.clone(),
            description: self.description.clone().unwrap_or_default(),
            timezone: calendar::zone_name(&self.zone).to_owned(),
            channels: self.channels.iter().map(|channel| channel.name.clone()).collect(),
        }
    }

    /// The files that it depends on.
    pub(crate) fn manifest(&self, sources: &Sources) -> Manifest {
        let includes: Vec<String> =
            self.includes.keys().map(|name| format!("prompts/{name}")).collect();
        let has_package = self
            .channels
            .iter()
            .any(|channel| channel.server().is_some_and(|server| server.package().is_some()));
        sources.manifest(
            [CONFIG_FILE, &self.path]
                .into_iter()
                .chain(has_package.then_some(super::Lock::FILE))
                .chain(
                    includes
                        .iter()
                        .chain(self.agent.iter().flat_map(|agent| &agent.reach.files))
                        .map(String::as_str),
                ),
        )
    }

    pub(crate) fn next_slot(&self, after: jiff::Timestamp) -> Option<jiff::Timestamp> {
        self.schedule.as_ref()?.next(after)
    }

    /// `hosts` may give the machine's full name, or the part before the first dot.
    pub(crate) fn is_scheduled_on(&self, host: &str) -> bool {
        let names = [host, host.split('.').next().unwrap_or(host)];
        let matches = |pattern: &String| {
            names.iter().any(|name| WildMatch::new_case_insensitive(pattern).matches(name))
        };
        self.enabled
            && self.schedule.is_some()
            && self.hosts.as_ref().is_none_or(|hosts| hosts.iter().any(matches))
    }

    /// Each secret that a run needs: who needs it, and the places to look.
    pub(crate) fn secrets(&self) -> Vec<(String, &[Secret])> {
        let channels = self.channels.iter().flat_map(|channel| {
            let of_channel =
                |(_, secret)| (format!("channel `{}`", channel.name), std::slice::from_ref(secret));
            channel.secrets().into_iter().map(of_channel)
        });
        let Some(agent) = &self.agent else { return channels.collect() };
        let keys = agent
            .models
            .iter()
            .map(|model| (format!("model `{}`", model.name), model.api_key.as_slice()));
        let servers = agent.reach.servers.iter().flat_map(|server| {
            server.secrets().map(|(_, secret)| {
                (format!("server `{}`", server.name), std::slice::from_ref(secret))
            })
        });
        let tools = agent
            .reach
            .tool_secrets()
            .into_iter()
            .map(|(user, secret)| (user, std::slice::from_ref(secret)));
        keys.chain(servers)
            .chain(tools)
            .chain(channels)
            .filter(|(_, choices)| !choices.is_empty())
            .collect()
    }
}

impl TaskFile {
    fn settings(&self) -> DefaultsFile {
        DefaultsFile {
            timezone: self.timezone.clone(),
            hosts: self.hosts.clone(),
            catch_up: self.catch_up.clone(),
            max_rounds: self.max_rounds,
            timeout_seconds: self.timeout_seconds,
            token_budget: self.token_budget,
            cost_budget: self.cost_budget,
        }
    }
}

fn schedule(file: &TaskFile, zone: Option<&TimeZone>, doc: &mut Document) -> Option<Schedule> {
    let once = |text: &str| -> Result<Rule> {
        let time = calendar::parse_time(text, zone.unwrap_or(&TimeZone::UTC))?;
        Ok(Rule::Once(jiff::Timestamp::from_second(time.as_second()).unwrap_or(time)))
    };
    let (key, rule) = match (&file.schedule, &file.schedule_once) {
        (None, None) => return None,
        (Some(line), None) => ("schedule", Crontab::parse(line).map(Rule::Repeat)),
        (None, Some(time)) => ("schedule_once", once(&time.0)),
        (Some(_), Some(_)) => (
            "schedule_once",
            Err(Error::new("a task cannot have both `schedule` and `schedule_once`")
                .hint("remove one")),
        ),
    };
    let rule = doc.accept(&[key], rule)?;
    let unnamed = || {
        Error::new("this machine's time zone has no IANA name")
            .hint("set `timezone`, here or in [defaults]")
    };
    Some(Schedule { rule, zone: doc.accept(&[key], zone.cloned().ok_or_else(unnamed))? })
}

impl AgentDef {
    fn check(
        file: TaskFile,
        settings: &Defaults,
        config: &Config,
        templates: &mut Checker,
        doc: &mut Document,
    ) -> Option<Self> {
        let reach = Reach::check(&file, config, doc);
        let named = file
            .model
            .as_ref()
            .map(|name| doc.accept(&["model"], config.models.get(name)).flatten());
        let Some(prompt) = file.prompt else {
            let for_a_model = [
                ("model", file.model.is_some()),
                ("system_prompt", file.system_prompt.is_some()),
                ("mcp_servers", file.mcp_servers.is_some()),
                ("folders", file.folders.is_some()),
                ("allowed_tools", file.allowed_tools.is_some()),
                ("confirm_tools", file.confirm_tools.is_some()),
                ("require_tools", file.require_tools.is_some()),
            ];
            if let Some((key, _)) =
                for_a_model.iter().find(|(_, present)| *present && !doc.dropped(&["prompt"]))
            {
                doc.warn(
                    &[key],
                    Error::new(format!("`{key}` is unused, since the task calls no model"))
                        .hint("add a `prompt`, or remove it"),
                );
            }
            return None;
        };
        if prompt.trim().is_empty() {
            doc.error(
                &["prompt"],
                Error::new("the prompt is empty").hint("say what the model is to do"),
            );
        }
        templates.check("prompt", &prompt, false, doc);
        let shared = templates
            .sources
            .text(&format!("prompts/{SYSTEM_FILE}"))
            .map(|_| format!("{{% include \"{SYSTEM_FILE}\" %}}"));
        let system_prompt = file.system_prompt.or(shared);
        system_prompt
            .iter()
            .for_each(|source| templates.check("system_prompt", source, false, doc));

        let model = named.unwrap_or_else(|| default_model(config, doc))?;
        let models = config.model_chain(model);
        Some(Self {
            models,
            system_prompt: system_prompt.unwrap_or_else(|| BUILT_IN_SYSTEM.into()),
            prompt,
            reach,

            max_rounds: settings.max_rounds,
            token_budget: settings.token_budget,
            cost_budget: settings.cost_budget,
        })
    }
}

fn default_model(config: &Config, doc: &mut Document) -> Option<Arc<Model>> {
    if config.default_model.is_none() && !config.models.is_unknown() && !doc.dropped(&["model"]) {
        let hint = match config.models.iter().next() {
            Some(model) => {
                format!("add `model = \"{}\"`, or set `default_model` in {CONFIG_FILE}", model.name)
            }
            None => {
                format!("add a [models.NAME] table with `provider` and `model` to {CONFIG_FILE}")
            }
        };
        doc.error(&["prompt"], Error::new("this task has a prompt but no model").hint(hint));
    }
    config.models.get(config.default_model.as_ref()?).ok()?
}
