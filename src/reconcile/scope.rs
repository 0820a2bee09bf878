//! Which tasks an apply concerns.

use std::collections::BTreeSet;

use crate::error::Result;
use crate::store::Store;
use crate::workspace::{self, Workspace};

#[derive(Clone, Default)]
pub(crate) enum Scope {
    #[default]
    All,
    Only(BTreeSet<String>),
}

impl Scope {
    pub(super) fn includes(&self, id: &str) -> bool {
        match self {
            Self::All => true,
            Self::Only(ids) => ids.contains(id),
        }
    }

    /// The id of a file with `each` stands for all the tasks that it makes, or made.
    pub(super) fn with_variants(&self, workspace: &Workspace, store: &Store) -> Result<Self> {
        let Self::Only(ids) = self else { return Ok(Self::All) };
        let mut all = BTreeSet::new();
        for id in ids {
            let in_files =
                workspace.tasks.range(id.clone()..format!("{id}0")).map(|(_, task)| task);
            let in_files = in_files
                .filter(|task| task.id == *id || task.file_id() == id)
                .map(|task| task.id.clone());
            let found: Vec<String> =
                in_files.chain(store.tasks_of(id)?.into_iter().map(|task| task.id)).collect();
            if found.is_empty() {
                return Err(workspace::no_such_task(id, workspace.tasks.keys()));
            }
            all.extend(found);
        }
        Ok(Self::Only(all))
    }
}
