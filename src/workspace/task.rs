//! A task's file, checked and completed with the workspace's defaults.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;
use serde_json::{Map, Value};
use wildmatch::WildMatch;

use super::config::Defaults;
use super::document::Document;
use super::files::{DefaultsFile, TaskFile};
use super::prompts::Checker;
use super::reach::ReachFile;
use super::values::Table;
use super::{
    AgentDef, ChannelDef, Config, Manifest, Problem, Problems, Reach, Rule, Sources, StepResult,
    Steps, TaskInfo, Values,
};
use crate::calendar::{self, CatchUp, Crontab, Schedule};
use crate::error::{Error, Result};
use crate::paths::CONFIG_FILE;
use crate::secrets::Secret;
use crate::template::Includes;

#[derive(Clone)]
pub(crate) struct Task {
    pub id: String,
    pub path: String,
    pub name: String,
    pub description: Option<String>,
    pub zone: TimeZone,
    pub schedule: Option<Schedule>,
    /// The task that it follows.
    pub after: Option<String>,
    /// The members of `upstream` that its templates name.
    pub upstream_used: BTreeSet<String>,
    pub uses_upstream: bool,
    pub catch_up: CatchUp,
    pub enabled: bool,
    pub hosts: Option<Vec<String>>,
    pub timeout: Duration,
    pub token_budget: u64,
    pub cost_budget: f64,
    pub vars: Map<String, Value>,
    pub steps: Arc<Steps>,
    pub when: Option<String>,
    /// The calls that need a person's approval, whether the model, a step or a specialist makes them.
    pub confirm: Vec<Rule>,
    /// None if the task calls no model.
    pub agent: Option<Arc<AgentDef>>,
    pub report: Option<String>,
    pub channels: Vec<Arc<ChannelDef>>,
    pub includes: Includes,
    pub(super) has_warnings: bool,
}

impl Task {
    /// The tasks of one file. `problems` starts empty.
    pub(super) fn load(
        id: &str,
        path: &str,
        sources: &Sources,
        config: &Config,
        machine_zone: Option<&TimeZone>,
        problems: &mut Problems,
    ) -> Option<Vec<Self>> {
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
            after: file.after.take().map(|id| id.trim().to_owned()),
            upstream_used: BTreeSet::new(),
            uses_upstream: false,
            token_budget: settings.token_budget,
            cost_budget: settings.cost_budget,
            vars: std::mem::take(&mut file.vars.0),
            steps: Steps::none(),
            when: file.when.take().map(|when| when.source()),
            confirm: Vec::new(),
            agent: None,
            report: file.report.take(),
            channels: config.channels.select("output_channel", &file.output_channel, doc),
            includes: Includes::new(),
            has_warnings: false,
        };
        if task.report.is_none()
            && file.prompt.is_none()
            && !doc.dropped(&["prompt"])
            && !doc.dropped(&["report"])
        {
            let hint =
                "add `prompt = \"…\"` for a model, or `report = \"…\"` for a task without one";
            doc.error(&[], Error::new("this task has nothing to do").hint(hint));
        }
        let each = file.each.take();
        let mut templates = Checker::new(sources, task.sample_values(&file, each.as_ref(), doc));
        task.check_work(file, &settings, config, &mut templates, doc);
        task.upstream_used = templates.members_used("upstream");
        task.uses_upstream = templates.used.iter().any(|name| name.starts_with("upstream"));
        task.includes = templates.includes.clone();
        let needed = if each.is_some() { task.needed_vars(&templates) } else { BTreeSet::new() };
        task.has_warnings = doc.problems.iter().next().is_some();
        Some(task.multiply(each, &needed, doc))
    }

    /// What its templates are tried with. Null stands for what only a run can know.
    fn sample_values(
        &self,
        file: &TaskFile,
        each: Option<&BTreeMap<String, Table>>,
        doc: &Document,
    ) -> Values {
        let mut values = Values { task: self.info(), ..Values::sample() };
        let of_each =
            each.into_iter().flat_map(|each| each.values()).flat_map(|table| table.0.clone());
        if doc.dropped(&["vars"]) || doc.dropped(&["each"]) {
            values.vars = Value::Null;
        } else {
            values.vars = self.vars.clone().into_iter().chain(of_each).collect();
        }
        values.context =
            file.context.keys().map(|name| (name.clone(), StepResult::default())).collect();
        if self.after.is_some() || doc.dropped(&["after"]) {
            values.upstream = Value::Null;
        }
        if let Some(previous) = values.previous.as_mut().filter(|_| file.output_schema.is_some()) {
            previous.output = Value::Null;
        }
        values
    }

    /// Its steps, its condition, its model and its report.
    fn check_work(
        &mut self,
        mut file: TaskFile,
        settings: &Defaults,
        config: &Config,
        templates: &mut Checker,
        doc: &mut Document,
    ) {
        let step_files = std::mem::take(&mut file.context);
        let lists = file.reach();
        let mut reach = Reach::check(&lists, config, doc);
        if !step_files.is_empty() {
            self.steps = Arc::new(Steps::check(step_files, &reach, config, templates, doc));
        }
        let team = reach.team().iter().map(|specialist| &specialist.reach);
        let others: Vec<&Reach> = team.chain([&self.steps.reach]).collect();
        reach.check_entries(&lists, &others, config, doc);
        self.confirm.clone_from(&reach.confirm);
        if file.prompt.is_none() && !reach.files.is_empty() {
            // The toolsets that `confirm_tools` names are needed all the same.
            Arc::make_mut(&mut self.steps).reach.files.append(&mut reach.files);
        }
        self.when.iter().for_each(|when| templates.check_condition("when", when, doc));
        let output = match (&file.output_schema, file.prompt.is_some() || doc.dropped(&["prompt"]))
        {
            (_, false) => None,
            (Some(_), _) => Some(Value::Null),
            (None, _) => Some("text".into()),
        };
        self.agent = AgentDef::check(
            file,
            reach,
            !self.steps.all.is_empty(),
            settings,
            config,
            templates,
            doc,
        )
        .map(Arc::new);
        templates.values.output = output;
        if let Some(report) = &self.report {
            templates.check(&["report"], report, doc);
        }
    }

    /// The vars that its templates use, but for those that they ask about first.
    fn needed_vars(&self, templates: &Checker) -> BTreeSet<String> {
        let text = templates
            .sources
            .text(&self.path)
            .map(|text| text.replace(' ', ""))
            .unwrap_or_default();
        let is_optional = |var: &String| {
            ["|default", "isdefined", "isundefined"]
                .iter()
                .any(|test| text.contains(&format!("vars.{var}{test}")))
        };
        templates.members_used("vars").into_iter().filter(|var| !is_optional(var)).collect()
    }

    /// The id of its file, which is its own unless `each` made it.
    pub(crate) fn file_id(&self) -> &str {
        super::task_id(&self.path).unwrap_or(&self.id)
    }

    /// All that it may touch: through its steps, its model and its specialists.
    pub(crate) fn reaches(&self) -> impl Iterator<Item = &Reach> {
        let own = self.agent.iter().map(|agent| &agent.reach);
        let delegated =
            own.clone().flat_map(|reach| reach.team()).map(|specialist| &specialist.reach);
        [&self.steps.reach].into_iter().chain(own).chain(delegated)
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
                        .chain(self.reaches().flat_map(|reach| &reach.files))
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
            && (self.schedule.is_some() || self.after.is_some())
            && self.hosts.as_ref().is_none_or(|hosts| hosts.iter().any(matches))
    }

    /// Each secret that a run needs: who needs it, and the places to look.
    pub(crate) fn secrets(&self) -> Vec<(String, &[Secret])> {
        let channels = self.channels.iter().flat_map(|channel| {
            let of_channel =
                |(_, secret)| (format!("channel `{}`", channel.name), std::slice::from_ref(secret));
            channel.secrets().into_iter().map(of_channel)
        });
        let keys = self.agent.iter().flat_map(|agent| agent.all_models());
        let keys = keys.chain(self.reaches().flat_map(Reach::embedders));
        let keys = keys.map(|model| (format!("model `{}`", model.name), model.api_key.as_slice()));
        let servers = self.reaches().flat_map(|reach| &reach.servers).flat_map(|server| {
            server.secrets().map(|(_, secret)| {
                (format!("server `{}`", server.name), std::slice::from_ref(secret))
            })
        });
        let tools = self
            .reaches()
            .flat_map(Reach::tool_secrets)
            .map(|(user, secret)| (user, std::slice::from_ref(secret)));
        keys.chain(servers)
            .chain(tools)
            .chain(channels)
            .filter(|(_, choices)| !choices.is_empty())
            .collect()
    }
}

impl TaskFile {
    fn reach(&self) -> ReachFile<'_> {
        ReachFile {
            mcp_servers: &self.mcp_servers,
            folders: &self.folders,
            knowledge: &self.knowledge,
            specialists: &self.specialists,
            allowed_tools: &self.allowed_tools,
            require_tools: &self.require_tools,
            confirm_tools: &self.confirm_tools,
        }
    }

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
    let once = |text: &str| -> Result<calendar::Rule> {
        let time = calendar::parse_time(text, zone.unwrap_or(&TimeZone::UTC))?;
        Ok(calendar::Rule::Once(jiff::Timestamp::from_second(time.as_second()).unwrap_or(time)))
    };
    if file.after.is_some() && (file.schedule.is_some() || file.schedule_once.is_some()) {
        doc.error(
            &["after"],
            Error::new("a task cannot have both `after` and a schedule").hint("remove one"),
        );
    }
    let (key, rule) = match (&file.schedule, &file.schedule_once) {
        (None, None) => return None,
        (Some(line), None) => ("schedule", Crontab::parse(line).map(calendar::Rule::Repeat)),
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
