//! The folder that holds one workspace's state, and which workspace owns it.

use std::path::{Path, PathBuf};

use crate::error::{Context, Error, Result};
use crate::paths::{self, Access, CONFIG_FILE, Location};
use crate::secrets::Vault;
use crate::workspace::{self, Sources, Workspace};

const OWNER_FILE: &str = "workspace";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StateFolder(PathBuf);

impl StateFolder {
    pub(crate) fn at(path: PathBuf) -> Self {
        Self(path)
    }

    pub(crate) fn named(data_root: &Path, name: &str) -> Self {
        Self(data_root.join(name))
    }

    /// The state that a workspace was applied to, even if its `name` is now broken or changed.
    pub(crate) fn of(location: &Location, data_root: &Path) -> Result<Self> {
        let root = &location.root;
        let named = workspace::declared_name(root).map(|name| Self::named(data_root, &name));
        if let Some(folder) = named.clone().filter(|folder| folder.is_owned_by(root)) {
            return Ok(folder);
        }
        if let Some(folder) = Self::owned_by(data_root, root).or(named) {
            return Ok(folder);
        }
        Workspace::load(Sources::read_shared(location.require()?), None)?;
        Err(Error::new(format!("{CONFIG_FILE} changed while it was read")).hint("try again"))
    }

    pub(crate) fn owned_by(data_root: &Path, workspace: &Path) -> Option<Self> {
        let mut folders = data_root.read_dir().ok()?.flatten().map(|entry| Self(entry.path()));
        folders.find(|folder| folder.is_owned_by(workspace))
    }

    pub(crate) fn is_owned_by(&self, workspace: &Path) -> bool {
        self.owner().is_ok_and(|owner| owner.as_deref() == Some(workspace))
    }

    /// The workspace folder that applies to this state.
    pub(crate) fn owner(&self) -> Result<Option<PathBuf>> {
        let path = self.0.join(OWNER_FILE);
        let text = paths::if_present(std::fs::read_to_string(&path))
            .context(|| format!("cannot read {}", path.display()))?;
        Ok(text.map(PathBuf::from))
    }

    pub(crate) fn set_owner(&self, workspace: Option<&Path>) -> Result<()> {
        let path = self.0.join(OWNER_FILE);
        match workspace {
            Some(workspace) => {
                paths::write_atomic(&path, workspace.to_string_lossy().as_bytes(), Access::Owner)
            }
            None => paths::remove_if_present(&path),
        }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    pub(crate) fn name(&self) -> String {
        self.0.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub(crate) fn data_root(&self) -> &Path {
        self.0.parent().unwrap_or(&self.0)
    }

    pub(crate) fn vault(&self, workspace: &Path) -> Vault {
        Vault::new(self.data_root(), workspace)
    }

    pub(super) fn database(&self) -> PathBuf {
        self.0.join("runner.db")
    }

    pub(crate) fn has_database(&self) -> bool {
        !matches!(self.database().try_exists(), Ok(false))
    }

    pub(super) fn logs(&self) -> PathBuf {
        self.0.join("logs")
    }

    pub(crate) fn log(&self, execution: &str) -> PathBuf {
        self.logs().join(format!("{execution}.jsonl"))
    }

    pub(crate) fn knowledge(&self, name: &str) -> PathBuf {
        self.0.join("knowledge").join(format!("{}.db", paths::slug(name)))
    }

    /// Where runs that have no terminal write their diagnostics.
    pub(crate) fn diagnostics(&self) -> PathBuf {
        self.logs().join("runner.log")
    }

    /// `doctor` asks `watch` for a probe by making this file.
    pub(crate) fn probe_request(&self) -> PathBuf {
        self.0.join("probe.request")
    }

    pub(crate) fn probe_answer(&self) -> PathBuf {
        self.0.join("probe.json")
    }

    pub(super) fn lock_path(&self, name: &str) -> PathBuf {
        self.0.join("locks").join(name)
    }
}
