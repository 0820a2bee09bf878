//! Passing over the task files that are as the last apply found them.
//!
//! They are known by their content, never by their times, so the outcome is that of loading them all.

use std::sync::Arc;

use super::host_name;
use crate::error::Result;
use crate::store::Store;
use crate::workspace::{Sources, Workspace};
use crate::{calendar, paths};

/// For an apply of all tasks. The caller holds the lock on changes.
pub(crate) fn mark_unchanged(mut sources: Sources, store: &Store) -> Result<Sources> {
    let Some(circumstances) = circumstances(&sources, store) else { return Ok(sources) };
    let checked = store.checked(&circumstances)?;
    let known = |(id, path): (&str, &str)| {
        Some((id.to_owned(), Arc::clone(checked.get(&file(&sources, path))?)))
    };
    sources.unchanged = sources.tasks().filter_map(known).collect();
    tracing::debug!("{} task files are as they were last checked", sources.unchanged.len());
    Ok(sources)
}

/// In the transaction that makes the applied tasks those of the workspace.
pub(super) fn remember(workspace: &Workspace, store: &Store) -> Result<()> {
    let sources = &workspace.sources;
    let Some(circumstances) = circumstances(sources, store) else { return Ok(()) };
    workspace.tasks.values().filter(|task| task.stands_alone()).try_for_each(|task| {
        store.set_checked(&task.id, &circumstances, &file(sources, &task.path), &task.outline())
    })
}

/// All but its own file that a task's check and plan depend on. Another build may check more.
fn circumstances(sources: &Sources, store: &Store) -> Option<String> {
    let build = paths::stamp(&std::env::current_exe().ok()?.metadata().ok()?);
    let zone = calendar::machine_zone();
    let machine = (host_name(), zone.as_ref().map(calendar::zone_name), store.folder.path());
    Some(paths::digest(format!("{build} {machine:?} {:?}", sources.shared_manifest())))
}

fn file(sources: &Sources, path: &str) -> String {
    [sources.digest(path).unwrap_or_default(), path].join(" ")
}
