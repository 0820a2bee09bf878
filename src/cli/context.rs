//! The options that every command takes, and what they lead to.

use std::path::{Path, PathBuf};

use super::diagnostics::{self, Format};
use super::output;
use crate::calendar;
use crate::error::{Error, Result};
use crate::paths::{self, Location};
use crate::store::{StateFolder, Store};
use crate::workspace::{Sources, Workspace};

#[derive(clap::Args)]
#[command(next_help_heading = "Options for every command")]
pub(super) struct Context {
    /// The workspace. Default: the nearest runner.toml upward, else the user's default one
    #[arg(short = 'C', long, value_name = "DIR", env = "RUNNER_WORKSPACE", global = true)]
    pub workspace: Option<PathBuf>,
    /// Print data as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// Show diagnostics; twice for more. RUNNER_LOG takes a filter, such as `debug` or `rmcp=trace`
    #[arg(short, long, action = clap::ArgAction::Count, global = true)]
    pub verbose: u8,
    /// The form of diagnostics
    #[arg(long, value_enum, default_value = "text", env = "RUNNER_LOG_FORMAT", global = true)]
    pub log_format: Format,
    /// A workspace's state folder, as scheduler entries name it
    #[arg(long, global = true, hide = true)]
    state: Option<PathBuf>,
}

impl Context {
    pub(super) fn location(&self) -> Result<Location> {
        Location::find(self.workspace.as_deref())
    }

    pub(super) fn root(&self) -> Result<PathBuf> {
        self.location()?.require().map(Path::to_owned)
    }

    /// The whole workspace, with its warnings shown.
    pub(super) fn load(&self, root: &Path) -> Result<Workspace> {
        self.load_from(Sources::read(root))
    }

    pub(super) fn load_from(&self, sources: Sources) -> Result<Workspace> {
        let workspace = Workspace::load(sources, calendar::machine_zone().as_ref())?;
        output::problems(&workspace.warnings);
        Ok(workspace)
    }

    /// Load, and install the packaged servers that are missing, which may change runner.lock.
    pub(super) fn load_and_install(
        &self,
        root: &Path,
        read: impl Fn() -> Result<Sources>,
    ) -> Result<Workspace> {
        let workspace = self.load_from(read()?)?;
        if crate::reconcile::install_packages(
            &workspace.config,
            root,
            &paths::data_root()?,
            |_| false,
            output::aside,
        )? {
            return Ok(Workspace::load(read()?, calendar::machine_zone().as_ref())?);
        }
        Ok(workspace)
    }

    pub(super) fn state(&self) -> Result<StateFolder> {
        let Some(path) = &self.state else {
            return StateFolder::of(&self.location()?, &paths::data_root()?);
        };
        let folder = StateFolder::at(path.clone());
        if !folder.has_database() {
            return Err(Error::new(format!("there is no state in {}", path.display()))
                .hint("run `runner apply` in the workspace"));
        }
        Ok(folder)
    }

    /// For an unattended command that has failed before anything could be recorded.
    pub(super) fn tell_of_failure(&self, task: Option<&str>, error: &Error) {
        let folder = self.state.clone().map(StateFolder::at).map_or_else(|| self.state(), Ok);
        if let Err(error) =
            folder.and_then(|folder| crate::run::could_not_start(&folder, task, error))
        {
            tracing::info!("no alert could be sent: {error}");
        }
    }

    pub(super) fn is_from_scheduler(&self) -> bool {
        self.state.is_some()
    }

    /// The state as it is; none is created.
    pub(super) fn store(&self) -> Result<Store> {
        Store::open_or_empty(self.state()?)
    }

    /// The state, for a command that a scheduler may have started. Call it before any thread exists.
    pub(super) fn store_unattended(&self, scheduled: bool) -> Result<Store> {
        let folder = self.state()?;
        let unattended = scheduled || self.state.is_some();
        if unattended && folder.has_database() {
            diagnostics::also_write_to(folder.diagnostics());
        }
        let store = Store::open_or_empty(folder)?;
        if unattended {
            // SAFETY: commands call this first, on the main thread.
            unsafe { store.installation()?.environment.restore() };
        }
        Ok(store)
    }
}
