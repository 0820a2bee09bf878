//! A task's `[context.NAME]` tables: calls that are made before its model is.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::sync::{Arc, LazyLock};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::document::Document;
use super::prompts::Checker;
use super::values::Table;
use super::{Config, Reach, ToolId, built_in_names};
use crate::error::{Error, Result, quoted, suggest};

const MAX_STEPS: usize = 100;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct StepFile {
    /// A built-in tool, one in tools/, or `server.tool`.
    #[schemars(required)]
    tool: Option<String>,
    /// The call's arguments. Each text in them is a template.
    #[serde(default)]
    args: Table,
    /// Whether the run goes on if the call fails. Default: false.
    #[serde(default)]
    optional: bool,
    /// Where the list of items is in the result, such as "data.issues". Default: its only list.
    items: Option<String>,
    /// The fields by which an item is known. Default: `id`, `guid`, `link` or `url`, else its content.
    key: Option<super::values::List>,
    /// The most new items that one run takes. The others stay new.
    limit: Option<NonZeroU32>,
}

#[derive(Clone)]
pub(crate) struct Step {
    pub name: String,
    pub tool: ToolId,
    /// An object.
    pub args: Value,
    pub optional: bool,
    pub items: Option<String>,
    pub key: Vec<String>,
    pub limit: Option<usize>,
    /// The steps whose results its arguments use.
    pub needs: BTreeSet<String>,
}

/// A task's steps, each after those that it needs, and all that they may touch.
#[derive(Clone, Default)]
pub(crate) struct Steps {
    pub all: Vec<Step>,
    pub reach: Reach,
}

impl Steps {
    /// Shared, since most tasks have none.
    pub(super) fn none() -> Arc<Self> {
        static NONE: LazyLock<Arc<Steps>> = LazyLock::new(Arc::default);
        Arc::clone(&NONE)
    }

    /// `named` has the servers, folders and knowledge that the task names.
    pub(super) fn check(
        files: BTreeMap<String, StepFile>,
        named: &Reach,
        config: &Config,
        templates: &mut Checker,
        doc: &mut Document,
    ) -> Self {
        if files.len() > MAX_STEPS {
            doc.error(
                &["context"],
                Error::new(format!("a task may have {MAX_STEPS} steps")).hint("use `each`"),
            );
            return Self::default();
        }
        let mut reach = Reach::for_steps(named);
        let mut check =
            |(name, file)| Step::check(name, file, named, &mut reach, config, templates, doc);
        let mut waiting: Vec<Step> = files.into_iter().filter_map(&mut check).collect();
        let mut all = Vec::new();
        while let Some(ready) = waiting
            .iter()
            .position(|step| !waiting.iter().any(|other| step.needs.contains(&other.name)))
        {
            all.push(waiting.remove(ready));
        }
        if let Some(first) = waiting.first() {
            let error = Error::new(format!(
                "the steps {} wait for each other's results",
                quoted(waiting.iter().map(|step| &step.name))
            ));
            doc.error(&["context", &first.name, "args"], error.hint("break the circle"));
        }
        Self { all, reach }
    }
}

impl Step {
    fn check(
        name: String,
        file: StepFile,
        named: &Reach,
        reach: &mut Reach,
        config: &Config,
        templates: &mut Checker,
        doc: &mut Document,
    ) -> Option<Self> {
        let key = |key| ["context", &name, key];
        if name.is_empty()
            || name.starts_with(|c: char| c.is_ascii_digit())
            || name.contains(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        {
            let error = Error::new(format!("a template cannot say `context.{name}`"));
            doc.error(
                &["context", &name],
                error.hint("name the step with letters a to z, digits and `_`"),
            );
        }
        let (args, mut needs) = (Value::Object(file.args.0), BTreeSet::new());
        for text in texts(&args) {
            for used in templates.check(&key("args"), text, doc) {
                match used.split('.').collect::<Vec<_>>()[..] {
                    ["context"] => doc.error(
                        &key("args"),
                        Error::new("a step's arguments must name the steps that they use")
                            .hint("write `context.NAME`"),
                    ),
                    ["context", step, ..] => drop(needs.insert(step.to_owned())),
                    _ => {}
                }
            }
        }
        let written = doc.require(&key("tool"), file.tool, "\"read_feed\"")?;
        let tool = doc.accept(&key("tool"), resolve(written.trim(), named, reach, config))??;
        let (key, limit) = (
            super::values::List::of(&file.key).to_vec(),
            file.limit.map(|limit| limit.get() as usize),
        );
        Some(Self {
            name,
            tool,
            args,
            optional: file.optional,
            items: file.items,
            key,
            limit,
            needs,
        })
    }
}

/// Find a step's tool, and add it to `reach`. None if its own definition is invalid.
fn resolve(
    written: &str,
    named: &Reach,
    reach: &mut Reach,
    config: &Config,
) -> Result<Option<ToolId>> {
    let of_server = |server: &Arc<super::Server>, name: &str, reach: &mut Reach| {
        let tool = ToolId { server: Some(server.name.clone()), name: name.into() };
        reach.add_server_tool(server, &tool);
        tool
    };
    if written.contains(['*', '?', '@']) || ["finish", "delegate_task"].contains(&written) {
        return Err(Error::new(format!("a step cannot call `{written}`"))
            .hint("name one tool that gives data"));
    }
    if let Some(name) = built_in_names().find(|name| *name == written) {
        return match named.lack_of(name) {
            Some(remedy) => {
                Err(Error::new(format!("`{name}` has nothing to work on")).hint(remedy))
            }
            None => Ok(Some(reach.add_built_in(name))),
        };
    }
    if let Ok(declared) = config.tools.get(written) {
        return Ok(declared.map(|tool| reach.add_declared(&tool)));
    }
    match (written.split_once('.'), &named.servers[..]) {
        (Some((server, name)), _) => {
            Ok(config.servers.get(server)?.map(|server| of_server(&server, name, reach)))
        }
        (None, [only]) => Ok(Some(of_server(only, written, reach))),
        (None, _) => {
            let known = built_in_names().chain(config.tools.names());
            Err(Error::new(format!("unknown tool `{written}`")).hint(format!(
                "write a server's tool as `server.tool`, or {}",
                suggest(written, known)
            )))
        }
    }
}

fn texts(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(texts).collect(),
        Value::Object(members) => members.values().flat_map(texts).collect(),
        _ => Vec::new(),
    }
}
