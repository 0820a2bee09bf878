//! The folder, variables and secrets that a workspace's runs get, however they were started.

use std::path::PathBuf;
use std::time::Duration;

use jiff::tz::TimeZone;

use crate::delivery::Courier;
use crate::error::{Error, Result};
use crate::llm::{Endpoint, ToolSpec};
use crate::mcp_client::Surroundings;
use crate::paths;
use crate::process::{self, Environment};
use crate::record::{Ending, OrFail, Reason};
use crate::secrets::{Secret, Vault};
use crate::store::Store;
use crate::tools::{Bench, Memory, Servers, Toolbox};
use crate::workspace::{AgentDef, Config, Reach, Task, ToolId};

/// A first start may have to download the server.
const SERVER_START: Duration = Duration::from_secs(120);

pub(crate) struct Home {
    root: PathBuf,
    environment: Environment,
    pub(super) vault: Vault,
    secret_files: Vec<PathBuf>,
    program_files: Vec<PathBuf>,
}

impl Home {
    pub(crate) fn new(store: &Store, root: PathBuf, config: &Config) -> Result<Self> {
        let installation = store.installation()?;
        let environment = if installation.scheduler.is_some() {
            installation.environment
        } else {
            Environment::current()
        };
        let vault = store.folder.vault(&root);
        config.watch_secrets(&vault);
        // A snapshot holds only the tools that its task uses, and the others' files need the same care.
        let both = |own: Vec<String>, applied: Vec<String>| {
            own.iter().chain(&applied).map(|file| paths::expand(&root, file)).collect()
        };
        let secret_files = both(config.secret_files(), installation.secret_files);
        let program_files = both(config.command_words(), installation.command_words);
        Ok(Self { root, environment, vault, secret_files, program_files })
    }

    /// In the folder from which the tasks were applied.
    pub(crate) fn applied(store: &Store, config: &Config) -> Result<Self> {
        let root = store
            .folder
            .owner()?
            .ok_or_else(|| Error::new("the state names no workspace folder").hint("apply again"))?;
        Self::new(store, root, config)
    }

    pub(crate) fn courier<'a>(&'a self, store: &'a Store, config: &'a Config) -> Courier<'a> {
        Courier { store, config, vault: &self.vault, surroundings: self.surroundings() }
    }

    fn surroundings(&self) -> Surroundings<'_> {
        Surroundings { root: &self.root, environment: &self.environment }
    }

    pub(crate) fn check_channels(
        &self,
        store: &Store,
        config: &Config,
        task: &Task,
    ) -> Result<(), Ending> {
        let courier = self.courier(store, config);
        task.channels
            .iter()
            .try_for_each(|channel| courier.preflight(channel))
            .or_fail(Reason::MissingSecret)
    }

    /// Look up the keys of the model, its fallbacks and the tools.
    pub(crate) fn endpoints(&self, agent: &AgentDef) -> Result<Vec<Endpoint>, Ending> {
        let find = |(user, secret): (String, &Secret)| {
            self.vault.value(secret).map(drop).map_err(|error| error.during(user))
        };
        agent.reach.tool_secrets().into_iter().try_for_each(find).or_fail(Reason::MissingSecret)?;
        agent
            .models
            .iter()
            .map(|model| Endpoint::new(model, &self.vault))
            .collect::<Result<_>>()
            .or_fail(Reason::MissingSecret)
    }

    pub(crate) async fn start_servers(
        &self,
        reach: &Reach,
        patience: Duration,
    ) -> Result<Servers, Ending> {
        Servers::start(reach, &self.vault, self.surroundings(), patience.min(SERVER_START)).await
    }

    pub(super) fn bench<'a>(
        &'a self,
        reach: &'a Reach,
        zone: &'a TimeZone,
        memory: &'a Memory,
    ) -> Bench<'a> {
        let Self { root, environment, vault, secret_files, program_files } = self;
        Bench { reach, zone, root, environment, vault, secret_files, program_files, memory }
    }

    /// Start the servers, do something with the tools outside any run, and stop them again.
    pub(super) fn with_toolbox<T>(
        &self,
        bench: Bench<'_>,
        patience: Duration,
        work: impl AsyncFnOnce(&Toolbox) -> Result<T, Ending>,
    ) -> Result<T, Ending> {
        let attempt = async {
            let servers = self.start_servers(bench.reach, patience).await?;
            let outcome = async {
                work(&Toolbox::new(bench, &servers, None).or_fail(Reason::UnknownTool)?).await
            }
            .await;
            servers.stop().await;
            outcome
        };
        process::block_on(async { Ok(attempt.await) }).or_fail(Reason::ServerFailed)?
    }

    /// The tools within a reach. Its servers are started to list them.
    pub(crate) fn tools(
        &self,
        reach: &Reach,
        patience: Duration,
    ) -> Result<Vec<(ToolId, ToolSpec)>, Ending> {
        let list = async |toolbox: &Toolbox| {
            Ok(toolbox.specs().map(|(id, spec)| (id.clone(), spec)).collect())
        };
        self.with_toolbox(self.bench(reach, &TimeZone::UTC, &Memory::default()), patience, list)
    }
}
