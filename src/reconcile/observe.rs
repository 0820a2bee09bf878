//! What is applied now, read back from the database and the scheduler.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use jiff::Timestamp;

use super::{Scope, entries};
use crate::error::Result;
use crate::git::Revision;
use crate::scheduler::{self, Installed, Site};
use crate::store::{AppliedTask, Installation, Store};
use crate::workspace::{Facts, Prices, SchedulerKind, Workspace};

pub(super) struct Observed {
    pub tasks: BTreeMap<String, AppliedTask>,
    /// Of the tasks that are not applied as they now stand.
    pub facts: BTreeMap<String, Facts>,
    pub installation: Installation,
    /// The scheduler that the files ask for, and what it holds.
    pub scheduler: SchedulerKind,
    pub installed: Installed,
    pub site: Site,
    /// Even without a task.
    pub needs_tick: bool,
    pub prices: Prices,
    pub host: String,
    pub revision: Revision,
}

pub(super) fn observe(
    workspace: &Workspace,
    root: &Path,
    store: &Store,
    scope: &Scope,
    unattended: bool,
    now: Timestamp,
) -> Result<Observed> {
    let installation = store.installation()?;
    let tasks: BTreeMap<_, _> =
        store.tasks()?.into_iter().map(|task| (task.id.clone(), task)).collect();
    let is_current = |id: &String| {
        let pair = workspace.tasks.get(id).zip(tasks.get(id));
        pair.is_some_and(|(task, applied)| {
            task.manifest(&workspace.sources) == applied.manifest && task.zone == applied.zone
        })
    };
    let ids: BTreeSet<&String> = workspace.tasks.keys().chain(tasks.keys()).collect();
    let stale: Vec<&String> =
        ids.into_iter().filter(|id| scope.includes(id) && !is_current(id)).collect();
    let scheduler = match (workspace.config.scheduler, installation.scheduler) {
        // An ssh session may not see the user's systemd, and must not move the entries for that.
        (SchedulerKind::Auto, Some(chosen))
            if installation.automatic && chosen != SchedulerKind::Builtin =>
        {
            chosen
        }
        (SchedulerKind::Auto, _) => scheduler::detect(),
        (named, _) => named,
    };
    let is_by_hand = !unattended && matches!(scope, Scope::All);
    // An edit over MCP may come from another copy of runner.
    let program =
        if !is_by_hand && workspace.config.program.is_none() && installation.program.exists() {
            installation.program.clone()
        } else {
            entries::program(&workspace.config, root)?
        };
    let site = Site::new(&store.folder, program, now);
    let installed = scheduler::open(scheduler, &site).list()?;
    Ok(Observed {
        facts: stale
            .iter()
            .map(|id| Ok(((*id).clone(), store.facts(id)?)))
            .collect::<Result<_>>()?,
        revision: workspace.config.revision(root),
        needs_tick: workspace.config.heartbeat_url.is_some()
            || workspace.config.git.pull.is_some()
            || entries::has_unsent(store)?,
        prices: installation.prices.renewed(&workspace.config, now),
        host: if is_by_hand || installation.scheduler.is_none() {
            super::host_name()
        } else {
            installation.environment.host()
        },
        installed,
        tasks,
        installation,
        scheduler,
        site,
    })
}
