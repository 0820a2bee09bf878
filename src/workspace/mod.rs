//! The definition files: their types, and the loader that turns them into checked definitions.

mod agent;
mod chains;
mod channel;
mod channel_file;
mod checkout;
mod cluster;
mod config;
mod declared;
mod document;
mod facts;
mod files;
mod knowledge;
mod model;
mod named;
mod outline;
mod output_schema;
mod package;
mod patch;
mod places;
mod price;
mod problem;
mod prompts;
mod reach;
mod review;
mod script;
mod server;
mod sources;
mod specialist;
mod step;
mod task;
mod tool_file;
mod toolset;
mod travel;
mod values;
mod vars;

use std::collections::{BTreeMap, HashMap};

use jiff::tz::TimeZone;

pub(crate) use self::agent::AgentDef;
pub(crate) use self::chains::Chains;
pub(crate) use self::channel::{ChannelDef, KakaoApp, Label, LabelTask, Mail, Relay, Route};
pub(crate) use self::channel_file::{ChannelKind, Security};
pub(crate) use self::cluster::{Cluster, quantity};
pub(crate) use self::config::{Config, declared_name};
pub(crate) use self::declared::{Action, DeclaredTool, HttpCall};
pub(crate) use self::facts::Facts;
pub(crate) use self::files::{SchedulerKind, schemas, without_null};
pub(crate) use self::knowledge::KnowledgeBase;
pub(crate) use self::model::{Model, Provider};
pub(crate) use self::outline::Outline;
pub(crate) use self::output_schema::OutputSchema;
pub(crate) use self::package::{Ecosystem, Lock, Package};
pub(crate) use self::patch::{Change, patch, patch_file};
pub(crate) use self::places::{Folder, Search, SearchProvider, Web};
pub(crate) use self::price::Prices;
pub(crate) use self::problem::{Problem, Problems};
pub(crate) use self::prompts::{PastRun, StepResult, TaskInfo, Values};
pub(crate) use self::reach::{Reach, Rule};
pub(crate) use self::server::{OAuth, Program, Server, Transport};
pub(crate) use self::sources::{Manifest, Sources, Stamp, file_id, id_for, is_definition, task_id};
pub(crate) use self::specialist::Specialist;
pub(crate) use self::step::{Step, Steps};
pub(crate) use self::task::Task;
pub(crate) use self::toolset::{
    GROUPS, POWERFUL_TOOLS, Pattern, SAFE_TOOLS, Selector, ToolId, Toolset, built_in_names,
};
pub(crate) use self::travel::Ties;
use crate::error::{Error, Kind, Result, suggest};
use crate::process;

/// Where a new workspace keeps the schemas for editors.
pub(crate) const SCHEMA_FOLDER: &str = ".schema";

/// The line that points a file of this kind at its schema.
pub(crate) fn schema_line(kind: &str) -> String {
    format!("#:schema ../{SCHEMA_FOLDER}/{kind}.json\n")
}

pub(crate) struct Workspace {
    pub config: Config,
    /// Without those that the sources mark as unchanged.
    pub tasks: BTreeMap<String, Task>,
    pub sources: Sources,
    pub warnings: Problems,
}

impl Workspace {
    /// Check every file. `machine_zone` is for tasks that name none.
    pub(crate) fn load(
        sources: Sources,
        machine_zone: Option<&TimeZone>,
    ) -> Result<Self, Problems> {
        let workspace = Self::load_what_is_valid(sources, machine_zone);
        if workspace.warnings.errors() > 0 { Err(workspace.warnings) } else { Ok(workspace) }
    }

    /// Only for comparing: its `warnings` may hold errors, and its tasks may then be incomplete.
    pub(crate) fn load_what_is_valid(sources: Sources, machine_zone: Option<&TimeZone>) -> Self {
        let mut problems = sources.problems();
        let config = Config::load(&sources, &mut problems);
        let mut tasks = BTreeMap::new();
        let mut paths_by_folded_id = HashMap::new();
        let load = |(id, path): &(&str, &str)| {
            if sources.unchanged.contains_key(*id) {
                return Default::default();
            }
            let mut found = Problems::default();
            let loaded = Task::load(id, path, &sources, &config, machine_zone, &mut found);
            (loaded.unwrap_or_default(), found)
        };
        let files: Vec<_> = sources.tasks().collect();
        for (&(id, path), (loaded, found)) in files.iter().zip(process::map_shared(&files, load)) {
            found.iter().for_each(|problem| problems.push(problem.clone()));
            let made = loaded.iter().map(|task| task.id.as_str()).filter(|made| *made != id);
            for id in made.chain([id]) {
                if let Some(twin) =
                    paths_by_folded_id.insert(id.to_lowercase(), path).filter(|twin| *twin != path)
                {
                    let error = Error::new(format!(
                        "the id `{id}` differs from one in `{twin}` only in letter case, or not at all"
                    ));
                    problems.push(Problem::in_file(
                        path,
                        error.hint(
                            "rename one: on Windows and macOS, letter case tells no files apart",
                        ),
                    ));
                }
            }
            tasks.extend(loaded.into_iter().map(|task| (task.id.clone(), task)));
        }
        if sources.is_whole {
            chains::check(&tasks, &sources, &mut problems);
        }
        problems.sort();
        Self { config, tasks, sources, warnings: problems }
    }

    /// Set vars from `KEY=VALUE`, for one run of a task.
    pub(crate) fn override_vars(&mut self, id: &str, assignments: &[String]) -> Result<()> {
        self.tasks
            .get_mut(id)
            .map_or(Ok(()), |task| assignments.iter().try_for_each(|it| task.override_var(it)))
    }

    /// Whether the files have the task, loaded or not.
    pub(crate) fn defines(&self, id: &str) -> bool {
        self.tasks.contains_key(id) || self.sources.unchanged.contains_key(id)
    }

    pub(crate) fn task(&self, id: &str) -> Result<&Task> {
        self.tasks.get(id).ok_or_else(|| no_such_task(id, self.tasks.keys()))
    }
}

pub(crate) fn no_such_task(id: &str, known: impl IntoIterator<Item = impl AsRef<str>>) -> Error {
    Error::new(format!("no task `{id}`")).hint(suggest(id, known)).kind(Kind::NoSuchTask)
}
