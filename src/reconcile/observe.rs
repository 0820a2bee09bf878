//! What is applied now, read back from the database and the scheduler.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;

use super::apply::records_environment;
use super::{Options, Pods, Scope, entries};
use crate::calendar::Schedule;
use crate::error::Result;
use crate::git::Revision;
use crate::scheduler::{self, Installed, Site, kubernetes};
use crate::store::{AppliedTask, Installation, Store};
use crate::workspace::{Facts, Outline, Prices, SchedulerKind, Task, Workspace};
use crate::{calendar, process};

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
    /// The zone of the tasks that name none.
    pub machine_zone: Option<String>,
    /// On Kubernetes, the tasks outside the scope as they were applied, since their pods depend on the rest.
    others: Vec<Workspace>,
}

/// A task that fires on this machine, as its file has it.
pub(super) struct Scheduled<'a> {
    pub schedule: Option<&'a Schedule>,
    pub after: Option<&'a str>,
    pub outline: Arc<Outline>,
}

pub(super) type Roster<'a> = BTreeMap<&'a str, Scheduled<'a>>;

impl Observed {
    pub(super) fn scheduled<'a>(&'a self, workspace: &'a Workspace) -> Roster<'a> {
        let loaded = workspace.tasks.values().filter(|task| task.is_scheduled_on(&self.host));
        let loaded = loaded.map(|task| {
            let (schedule, after) = (task.schedule.as_ref(), task.after.as_deref());
            (&*task.id, Scheduled { schedule, after, outline: task.outline().into() })
        });
        let unchanged = workspace.sources.unchanged.iter().filter_map(|(id, outline)| {
            let schedule = Some(self.tasks.get(id)?.active_schedule()?);
            Some((&**id, Scheduled { schedule, after: None, outline: Arc::clone(outline) }))
        });
        loaded.chain(unchanged).collect()
    }

    /// Whether the tasks move from this machine to a cluster, or back.
    pub(super) fn changes_sides(&self) -> bool {
        self.installation.scheduler.is_some()
            && self.installation.is_on_cluster() != (self.scheduler == SchedulerKind::Kubernetes)
    }

    /// As they will be after the apply.
    pub(super) fn pods<'a>(&'a self, workspace: &'a Workspace, scope: &'a Scope) -> Pods<'a> {
        let with_files = |files: &'a Workspace| files.tasks.values().map(move |task| (task, files));
        let own = with_files(workspace).filter(|(task, _)| scope.includes(&task.id));
        Pods::of(own.chain(self.others.iter().flat_map(with_files)))
    }
}

pub(super) fn observe(
    workspace: &Workspace,
    root: &Path,
    store: &Store,
    scope: &Scope,
    options: &Options,
    now: Timestamp,
) -> Result<Observed> {
    let installation = store.installation()?;
    let tasks: BTreeMap<_, _> =
        store.tasks()?.into_iter().map(|task| (task.id.clone(), task)).collect();
    let is_stale = |task: &Task| {
        tasks.get(&task.id).is_none_or(|applied| {
            task.manifest(&workspace.sources) != applied.manifest || task.zone != applied.zone
        })
    };
    let in_scope: Vec<&Task> =
        workspace.tasks.values().filter(|task| scope.includes(&task.id)).collect();
    let changed = process::map_shared(&in_scope, |task| is_stale(task).then_some(&task.id));
    let gone = tasks.keys().filter(|id| scope.includes(id) && !workspace.defines(id));
    let stale: Vec<&String> = changed.into_iter().flatten().chain(gone).collect();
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
    let is_by_hand = options.is_by_hand();
    // An edit over MCP may come from another copy of runner.
    let program =
        if !is_by_hand && workspace.config.program.is_none() && installation.program.exists() {
            installation.program.clone()
        } else {
            entries::program(&workspace.config, root)?
        };
    let mut site = Site { program, ..Site::applied(&store.folder, &installation, now) };
    let mut others = Vec::new();
    if let Some(wanted) =
        workspace.config.cluster.as_ref().filter(|_| scheduler == SchedulerKind::Kubernetes)
    {
        site.cluster =
            kubernetes::pinned(wanted, installation.is_on_cluster().then_some(&site.cluster));
        others = snapshots(store, tasks.values().filter(|task| !scope.includes(&task.id)))?;
    }
    let kept_zone =
        installation.machine_zone.clone().filter(|_| !records_environment(options, &installation));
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
        machine_zone: kept_zone
            .or_else(|| Some(calendar::zone_name(&calendar::machine_zone()?).into())),
        others,
        installed,
        tasks,
        installation,
        scheduler,
        site,
    })
}

/// Each snapshot once, with only these of its tasks.
fn snapshots<'a>(
    store: &Store,
    tasks: impl Iterator<Item = &'a AppliedTask>,
) -> Result<Vec<Workspace>> {
    let mut by_manifest = BTreeMap::<_, BTreeMap<_, _>>::new();
    for task in tasks {
        by_manifest.entry(&task.manifest).or_default().insert(&task.id, task);
    }
    let mut all = Vec::new();
    for tasks in by_manifest.into_values() {
        if let Some(first) = tasks.values().next() {
            let mut snapshot = store.load(first)?;
            snapshot.tasks.retain(|id, _| tasks.contains_key(id));
            all.push(snapshot);
        }
    }
    Ok(all)
}
