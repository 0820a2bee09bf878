//! The folder, variables and secrets that a workspace's runs get, however they were started.

use std::path::PathBuf;
use std::time::Duration;

use jiff::tz::TimeZone;

use crate::delivery::Courier;
use crate::error::{Error, Result};
use crate::knowledge::{Library, Pay};
use crate::llm::{Endpoint, ToolSpec};
use crate::mcp_client::Surroundings;
use crate::paths;
use crate::process::{self, Environment};
use crate::record::{Ending, OrFail, Reason};
use crate::secrets::{Secret, Vault};
use crate::store::{StateFolder, Store};
use crate::tools::{Bench, Memory, Servers, Toolbox};
use crate::workspace::{Config, KnowledgeBase, Reach, Server, Task, ToolId};

/// A first start may have to download the server.
const SERVER_START: Duration = Duration::from_secs(120);

pub(crate) struct Home {
    root: PathBuf,
    state: StateFolder,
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
        Ok(Self {
            root,
            state: store.folder.clone(),
            environment,
            vault,
            secret_files,
            program_files,
        })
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

    /// Look up all of a task's keys. Returns its model with its fallbacks, and then each specialist's own.
    pub(crate) fn endpoints(&self, task: &Task) -> Result<Vec<Vec<Endpoint>>, Ending> {
        let find = |(user, secret): (String, &Secret)| {
            self.vault.value(secret).map(drop).map_err(|error| error.during(user))
        };
        task.reaches()
            .flat_map(Reach::tool_secrets)
            .try_for_each(find)
            .or_fail(Reason::MissingSecret)?;
        let open = |model| Endpoint::new(model, &self.vault);
        task.reaches()
            .flat_map(Reach::embedders)
            .try_for_each(|model| open(model).map(drop))
            .or_fail(Reason::MissingSecret)?;
        let chains = task.agent.iter().flat_map(|agent| {
            [&agent.models].into_iter().chain(agent.reach.team().iter().map(|it| &it.models))
        });
        chains
            .map(|models| models.iter().map(open).collect())
            .collect::<Result<_>>()
            .or_fail(Reason::MissingSecret)
    }

    pub(super) async fn start_servers<'a>(
        &self,
        servers: &Servers,
        wanted: impl IntoIterator<Item = &'a Server>,
        patience: Duration,
    ) -> Result<Vec<(String, usize)>, Ending> {
        servers.start(wanted, &self.vault, self.surroundings(), patience.min(SERVER_START)).await
    }

    pub(crate) async fn library<'a>(&'a self, base: &'a KnowledgeBase) -> Result<Library<'a>> {
        Library::open(base, &self.state, &self.root, &self.vault, &self.secret_files).await
    }

    pub(super) fn bench<'a>(
        &'a self,
        reach: &'a Reach,
        zone: &'a TimeZone,
        memory: &'a Memory,
        pay: Option<Pay<'a>>,
    ) -> Bench<'a> {
        let Self { root, state, environment, vault, secret_files, program_files } = self;
        Bench {
            reach,
            zone,
            root,
            state,
            environment,
            vault,
            secret_files,
            program_files,
            memory,
            pay,
            delegate: None,
        }
    }

    /// Start the servers of some reaches, do something outside any run, and stop them again.
    fn with_servers<T>(
        &self,
        reaches: &[&Reach],
        patience: Duration,
        work: impl AsyncFnOnce(&Servers) -> Result<T, Ending>,
    ) -> Result<T, Ending> {
        let attempt = async {
            let servers = Servers::default();
            self.start_servers(
                &servers,
                reaches.iter().flat_map(|reach| &reach.servers).map(|it| &**it),
                patience,
            )
            .await?;
            let outcome = work(&servers).await;
            servers.stop().await;
            outcome
        };
        process::block_on(async { Ok(attempt.await) }).or_fail(Reason::ServerFailed)?
    }

    pub(super) fn with_toolbox<T>(
        &self,
        bench: Bench<'_>,
        patience: Duration,
        work: impl AsyncFnOnce(&Toolbox) -> Result<T, Ending>,
    ) -> Result<T, Ending> {
        self.with_servers(&[bench.reach], patience, async |servers| {
            work(&Toolbox::new(bench, servers)).await
        })
    }

    /// The tools in each of a task's reaches. Its servers are started to list them.
    pub(crate) fn tools_of(
        &self,
        task: &Task,
        patience: Duration,
    ) -> Result<Vec<Vec<(ToolId, ToolSpec)>>, Ending> {
        self.tools(&task.reaches().collect::<Vec<_>>(), patience)
    }

    pub(crate) fn tools(
        &self,
        reaches: &[&Reach],
        patience: Duration,
    ) -> Result<Vec<Vec<(ToolId, ToolSpec)>>, Ending> {
        let (zone, memory) = (TimeZone::UTC, Memory::default());
        self.with_servers(reaches, patience, async |servers| {
            let boxes: Vec<_> = reaches
                .iter()
                .map(|reach| Toolbox::new(self.bench(reach, &zone, &memory, None), servers))
                .collect();
            let all: Vec<ToolId> = boxes.iter().flat_map(Toolbox::ids).cloned().collect();
            boxes
                .iter()
                .try_for_each(|toolbox| toolbox.check(&all))
                .or_fail(Reason::UnknownTool)?;
            Ok(boxes
                .iter()
                .map(|toolbox| toolbox.specs().map(|(id, spec)| (id.clone(), spec)).collect())
                .collect())
        })
    }
}
