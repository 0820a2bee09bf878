//! What a model can call.

mod command;
mod declared;
mod delegate;
mod documents;
mod environment;
mod files;
mod finish;
mod javascript;
mod memory;
mod naming;
mod remote;
mod schema;
mod sql;
mod toolbox;
mod web;

use std::path::{Path, PathBuf};

use futures_util::future::LocalBoxFuture;
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub(crate) use self::delegate::Delegate;
pub(crate) use self::finish::Outcome;
use self::javascript::Results;
pub(crate) use self::memory::Memory;
pub(crate) use self::remote::Servers;
pub(crate) use self::schema::schema_of;
pub(crate) use self::toolbox::{Approvals, Approver, Decision, Toolbox};
use crate::error::{Context, Error, Result, unknown_parameter};
use crate::knowledge::Pay;
use crate::llm::Output;
use crate::process::{Cancelled, Environment, blocking};
use crate::record::Ending;
use crate::secrets::Vault;
use crate::store::StateFolder;
use crate::workspace::{Reach, ToolId};

pub(crate) trait Tool {
    fn id(&self) -> ToolId;

    /// Its description, and the JSON Schema of its arguments.
    fn describe(&self) -> (String, Value);

    /// Refuse a call that cannot work before anyone is asked to approve it. Returns its arguments in
    /// one spelling, so that a condition of `confirm_tools` cannot be slipped past by another.
    fn admit(&self, arguments: &Value) -> Result<Value> {
        Ok(arguments.clone())
    }

    /// Whether a call is known to change nothing, so that it may be made again.
    fn only_reads(&self) -> bool;

    /// How a context step uses it.
    fn as_step(&self) -> AsStep {
        AsStep::PLAIN
    }

    /// `arguments` is an object. Dropping the future cancels the call.
    fn call(&self, arguments: Value) -> LocalBoxFuture<'_, Result<Output, Halt>>;
}

/// A step wants a tool's whole data, and nothing that changes on each call.
#[derive(Clone, Copy)]
pub(crate) struct AsStep {
    /// The argument that bounds the result for a model's sake.
    bound: Option<&'static str>,
    /// The member of the result that is the data.
    payload: Option<&'static str>,
}

impl AsStep {
    const PLAIN: Self = Self { bound: None, payload: None };

    const fn unbounded(argument: &'static str) -> Self {
        Self { bound: Some(argument), payload: None }
    }

    const fn taking(member: &'static str) -> Self {
        Self { bound: None, payload: Some(member) }
    }
}

/// How a call can end other than with a result.
pub(crate) enum Halt {
    /// It goes back to the model.
    Failed(Error),
    Finished(Outcome, String),
    /// The whole run ends so.
    Ended(Ending),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// What the tools of one run work with.
#[derive(Clone, Copy)]
pub(crate) struct Bench<'a> {
    pub reach: &'a Reach,
    pub zone: &'a TimeZone,
    pub root: &'a Path,
    pub environment: &'a Environment,
    pub vault: &'a Vault,
    /// The files that hold the workspace's secrets.
    pub secret_files: &'a [PathBuf],
    /// The files that its tools and servers may run.
    pub program_files: &'a [PathBuf],
    pub memory: &'a Memory,
    pub state: &'a StateFolder,
    /// None where tools are only listed.
    pub pay: Option<Pay<'a>>,
    /// None outside a run, and for a specialist.
    pub delegate: Option<&'a dyn Delegate>,
}

/// A built-in tool is the struct of its arguments. Its doc comments become its description and schema.
trait BuiltIn: DeserializeOwned + JsonSchema + 'static {
    const NAME: &str;
    const AS_STEP: AsStep = AsStep::PLAIN;

    /// What only the task can tell, to follow the description.
    fn postscript(_: &Reach) -> String {
        String::new()
    }

    /// Put arguments that have several spellings into one. Addresses and paths are seen to already.
    fn respell(_: &mut Value) {}

    async fn run(self, bench: Bench<'_>, results: &Results) -> Result<Output, Halt>;
}

struct Recipe {
    name: &'static str,
    as_step: AsStep,
    respell: fn(&mut Value),
    describe: fn(&Reach) -> (String, Value),
    call: for<'a> fn(Value, Bench<'a>, &'a Results) -> LocalBoxFuture<'a, Result<Output, Halt>>,
}

const fn recipe<T: BuiltIn>() -> Recipe {
    Recipe {
        name: T::NAME,
        as_step: T::AS_STEP,
        respell: T::respell,
        describe: |reach| {
            let (description, schema) = schema_of::<T>();
            (description + &T::postscript(reach), schema)
        },
        call: |arguments, bench, results| {
            Box::pin(async move {
                serde_json::from_value::<T>(arguments)
                    .context(|| "invalid arguments")?
                    .run(bench, results)
                    .await
            })
        },
    }
}

static BUILT_IN: [Recipe; 19] = [
    recipe::<environment::GetEnvironment>(),
    recipe::<javascript::RunJavascript>(),
    recipe::<finish::Finish>(),
    recipe::<web::WebSearch>(),
    recipe::<web::WebFetch>(),
    recipe::<web::ReadFeed>(),
    recipe::<web::HttpRequest>(),
    recipe::<memory::Remember>(),
    recipe::<memory::Forget>(),
    recipe::<memory::ListMemories>(),
    recipe::<files::ReadFile>(),
    recipe::<files::ListDirectory>(),
    recipe::<files::SearchFiles>(),
    recipe::<files::GetTableSchema>(),
    recipe::<files::ExecuteSql>(),
    recipe::<files::WriteFile>(),
    recipe::<documents::SearchDocuments>(),
    recipe::<delegate::DelegateTask>(),
    recipe::<command::RunCommand>(),
];

/// Each built-in tool's name and description.
pub(crate) fn catalogue() -> impl Iterator<Item = (&'static str, String)> {
    BUILT_IN.iter().map(|recipe| (recipe.name, (recipe.describe)(&Reach::default()).0))
}

struct Built<'a> {
    recipe: &'static Recipe,
    bench: Bench<'a>,
    results: Results,
    parameters: std::cell::OnceCell<Vec<String>>,
}

impl Tool for Built<'_> {
    fn id(&self) -> ToolId {
        ToolId::local(self.recipe.name)
    }

    fn describe(&self) -> (String, Value) {
        (self.recipe.describe)(self.bench.reach)
    }

    fn only_reads(&self) -> bool {
        !["run_command", "http_request", "write_file"].contains(&self.recipe.name)
    }

    fn as_step(&self) -> AsStep {
        self.recipe.as_step
    }

    fn admit(&self, arguments: &Value) -> Result<Value> {
        // An argument that is ignored, such as `append`, would make the call do something else.
        let known = self.parameters.get_or_init(|| {
            self.describe().1["properties"]
                .as_object()
                .into_iter()
                .flat_map(|all| all.keys().cloned())
                .collect()
        });
        let mut given = arguments.as_object().into_iter().flat_map(|given| given.keys());
        if let Some(name) = given.find(|name| !known.is_empty() && !known.contains(name)) {
            return Err(unknown_parameter(name, known.iter()));
        }
        let mut arguments = arguments.clone();
        (self.recipe.respell)(&mut arguments);
        if let Some(url) = arguments["url"].as_str() {
            arguments["url"] = crate::http::parse_url(url)?.as_str().into();
        }
        for key in ["path", "directory", "database"] {
            if let Some(path) = arguments[key].as_str() {
                let place = files::Place::find(self.bench, path)?;
                arguments[key] = place.shown(&place.relative).into();
            }
        }
        Ok(arguments)
    }

    fn call(&self, arguments: Value) -> LocalBoxFuture<'_, Result<Output, Halt>> {
        (self.recipe.call)(arguments, self.bench, &self.results)
    }
}

/// Give work a time limit.
async fn within<T>(limit: std::time::Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(limit, work)
        .await
        .map_err(|_| Error::new(format!("it timed out after {} seconds", limit.as_secs())))?
}

fn seconds(given: Option<u64>, default: u64, most: u64) -> std::time::Duration {
    std::time::Duration::from_secs(given.unwrap_or(default).clamp(1, most))
}
