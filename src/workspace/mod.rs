//! The definition files: their types, and the loader that turns them into checked definitions.

mod channel;
mod channel_file;
mod config;
mod declared;
mod document;
mod facts;
mod files;
mod model;
mod named;
mod package;
mod patch;
mod places;
mod price;
mod problem;
mod prompts;
mod reach;
mod server;
mod sources;
mod task;
mod tool_file;
mod toolset;
mod values;

use std::collections::BTreeMap;

use jiff::tz::TimeZone;

pub(crate) use self::channel::{ChannelDef, KakaoApp, Label, LabelTask, Mail, Relay, Route};
pub(crate) use self::channel_file::{ChannelKind, Security};
pub(crate) use self::config::{Config, declared_name};
pub(crate) use self::declared::{Action, DeclaredTool, HttpCall};
pub(crate) use self::facts::Facts;
pub(crate) use self::files::{SchedulerKind, schemas, without_null};
pub(crate) use self::model::{Model, Provider};
pub(crate) use self::package::{Ecosystem, Lock, Package};
pub(crate) use self::patch::{Change, patch, patch_file};
pub(crate) use self::places::{Folder, Search, SearchProvider, Web};
pub(crate) use self::price::Prices;
pub(crate) use self::problem::{Problem, Problems};
pub(crate) use self::prompts::{PastRun, TaskInfo, Values};
pub(crate) use self::reach::Reach;
pub(crate) use self::server::{OAuth, Program, Server, Transport};
pub(crate) use self::sources::{Manifest, Sources, id_for, is_definition, task_id};
pub(crate) use self::task::{AgentDef, Task};
pub(crate) use self::toolset::{
    GROUPS, POWERFUL_TOOLS, Pattern, SAFE_TOOLS, Selector, ToolId, Toolset, built_in_names,
};
use crate::error::{Error, Kind, Result, suggest};

/// Where a new workspace keeps the schemas for editors, and the line that points a task's file at its own.
pub(crate) const SCHEMA_FOLDER: &str = ".schema";
pub(crate) const TASK_HEADER: &str = "#:schema ../.schema/task.json\n";

pub(crate) const TOOLSET_HEADER: &str = "#:schema ../.schema/toolset.json\n";

pub(crate) struct Workspace {
    pub config: Config,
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
        let mut problems = sources.problems();
        let config = Config::load(&sources, &mut problems);
        let mut tasks = BTreeMap::new();
        let mut paths_by_folded_id = BTreeMap::new();
        for (id, path) in sources.tasks() {
            if let Some(twin) = paths_by_folded_id.insert(id.to_lowercase(), path) {
                let error =
                    Error::new(format!("its name differs from `{twin}` only in letter case"))
                        .hint("rename one: on Windows and macOS they are the same file");
                problems.push(Problem::in_file(path, error));
            }
            if let Some(task) = Task::load(id, path, &sources, &config, machine_zone, &mut problems)
            {
                tasks.insert(id.to_owned(), task);
            }
        }
        problems.sort();
        if problems.errors() > 0 {
            Err(problems)
        } else {
            Ok(Self { config, tasks, sources, warnings: problems })
        }
    }

    pub(crate) fn task(&self, id: &str) -> Result<&Task> {
        self.tasks.get(id).ok_or_else(|| no_such_task(id, self.tasks.keys()))
    }
}

pub(crate) fn no_such_task(id: &str, known: impl IntoIterator<Item = impl AsRef<str>>) -> Error {
    Error::new(format!("no task `{id}`")).hint(suggest(id, known)).kind(Kind::NoSuchTask)
}
