//! Carrying a plan out, in an order that the next apply can finish from any point.

use std::path::Path;

use jiff::Timestamp;

use super::observe::{Observed, observe};
use super::obstacles::{Setting, refuse};
use super::plan::{Plan, plan};
use super::{Report, Scope, entries, forecast, ownership, packages, unchanged};
use crate::calendar;
use crate::error::Result;
use crate::git::Git;
use crate::process::Environment;
use crate::record::Trouble;
use crate::scheduler;
use crate::store::{AppliedTask, Installation, StateFolder, Store};
use crate::workspace::{self, SchedulerKind, Workspace};

#[derive(Default)]
pub(crate) struct Options {
    pub scope: Scope,
    pub prune: bool,
    pub adopt: bool,
    /// `tick` is applying, in a poorer environment than the one that a person applied from.
    pub unattended: bool,
    /// A shared file that an edit has written or removed, whether or not a task uses it.
    pub edited_file: Option<String>,
    /// A pod is taking up its files, with this part of the daily budgets.
    pub pod_share: Option<f64>,
}

impl Options {
    /// A person, or `watch`, is applying everything.
    pub(super) fn is_by_hand(&self) -> bool {
        matches!(self.scope, Scope::All) && !self.unattended
    }
}

/// The plan that [`apply`] would carry out. It leaves no trace.
pub(crate) fn preview(
    workspace: &Workspace,
    root: &Path,
    data_root: &Path,
    options: &Options,
    now: Timestamp,
) -> Result<Report> {
    let folder = StateFolder::named(data_root, &workspace.config.name);
    let conflict = ownership::conflict(&folder, root)?;
    let (mut plan, _) = prepare(workspace, root, &Store::open_or_empty(folder)?, options, now)?;
    plan.report.general.extend(
        packages::missing(&workspace.config, data_root)
            .map(|package| format!("{} will be installed", package.written)),
    );
    plan.report.obstacles.extend(conflict.map(|error| error.to_string()));
    Ok(plan.report)
}

/// Leave the name under which the workspace was applied before, if the apply to follow can go ahead.
/// This comes before the lock, which moves with the state.
pub(crate) fn rename(
    workspace: &Workspace,
    root: &Path,
    data_root: &Path,
    options: &Options,
    now: Timestamp,
) -> Result<Option<String>> {
    let folder = StateFolder::named(data_root, &workspace.config.name);
    refuse(
        &prepare(workspace, root, &Store::open_or_empty(folder.clone())?, options, now)?.0.report,
        "applied",
    )?;
    ownership::leave_former_name(&folder, root)
}

/// The caller holds the lock on changes.
pub(crate) fn apply(
    workspace: &Workspace,
    root: &Path,
    data_root: &Path,
    options: &Options,
    now: Timestamp,
) -> Result<Report> {
    let folder = StateFolder::named(data_root, &workspace.config.name);
    if let Some(conflict) = ownership::conflict(&folder, root)?.filter(|_| !options.adopt) {
        return Err(conflict);
    }
    let store = Store::open(folder)?;
    let (mut plan, observed) = prepare(workspace, root, &store, options, now)?;
    refuse(&plan.report, "applied")?;
    if !store.folder.is_owned_by(root) {
        store.folder.set_owner(Some(root))?;
    }
    let before = &observed.installation;
    let is_whole = matches!(options.scope, Scope::All);
    let mut installation = Installation {
        branch: if is_whole || before.scheduler.is_none() {
            Git::of(root).map(|git| git.branch())
        } else {
            before.branch.clone()
        },
        commit: if is_whole { observed.revision.commit.clone() } else { before.commit.clone() },
        pull: workspace.config.git.pull,
        scheduler: Some(observed.scheduler),
        automatic: plan.report.chosen_automatically,
        former_schedulers: before
            .former_schedulers
            .iter()
            .copied()
            .chain(before.scheduler)
            .filter(|kind| *kind != observed.scheduler)
            .collect(),
        program: observed.site.program.clone(),
        environment: if records_environment(options, before) {
            Environment::current()
        } else {
            before.environment.clone()
        },
        shared: std::mem::take(&mut plan.shared),
        secret_files: workspace.config.secret_files(),
        command_words: workspace.config.command_words(),
        prices: observed.prices.clone(),
        timezone: workspace
            .config
            .defaults
            .zone
            .as_ref()
            .map(|zone| calendar::zone_name(zone).into())
            .or(observed.machine_zone.clone()),
        machine_zone: observed.machine_zone.clone(),
        cluster: observed.site.cluster.clone(),
        cluster_digest: std::mem::take(&mut plan.cluster_digest),
        budget_share: options.pod_share,
        log_retention_days: workspace.config.log_retention_days,
        has_heartbeat: workspace.config.heartbeat_url.is_some(),
    };

    // Entries first: one that is ahead of the database wakes runner for nothing, which is harmless.
    let deferred = change_entries(&plan, &observed, &store)?;
    let has_moved_on =
        is_whole && observed.tasks.values().any(|task| task.revision != observed.revision);
    if has_moved_on || !plan.steps.is_empty() || installation != *before || !deferred.is_empty() {
        store.durably(|| {
            save_tasks(&plan, workspace, &store, options, now)?;
            // On a cluster, each pod depends on all the tasks.
            let is_on_machine = !installation.is_on_cluster() && options.pod_share.is_none();
            if options.is_by_hand() && is_on_machine {
                unchanged::remember(workspace, &store)?;
            }
            if has_moved_on {
                store.set_revision(None, &observed.revision)?;
            }
            store.save_sources(&installation.shared, &workspace.sources)?;
            store.set_entries_lag(store.entries_lag()? || !deferred.is_empty())?;
            if installation.shared != before.shared {
                store.retry_notices(now)?;
            }
            store.set_installation(&installation)
        })?;
    }
    if has_moved_on || plan.steps.len() > 50 {
        store.empty_journal()?;
    }
    if !installation.former_schedulers.is_empty() {
        let former = std::mem::take(&mut installation.former_schedulers);
        for kind in former {
            match entries::remove_all(kind, &observed.site) {
                Ok(running) if running.is_empty() => continue,
                Ok(_) => plan.report.notes.push(format!("a job is running under {kind}; apply again afterwards to remove its entry")),
                Err(error) => plan.report.notes.push(format!("the entries in {kind} could not be removed, and the next apply tries again: {error}")),
            }
            installation.former_schedulers.push(kind);
        }
        store.durably(|| store.set_installation(&installation))?;
    }
    plan.report.notes.extend(deferred.iter().map(|key| {
        format!("`{key}` is running, so its entry is changed by the next `tick` after it ends")
    }));
    Ok(plan.report)
}

fn change_entries(plan: &Plan, observed: &Observed, store: &Store) -> Result<Vec<String>> {
    let before = &observed.installation;
    if !plan.entries.is_empty()
        && before.scheduler != Some(observed.scheduler)
        && !before.former_schedulers.contains(&observed.scheduler)
    {
        // If this apply gets no further, the next one must know to look there.
        let former_schedulers = [&before.former_schedulers[..], &[observed.scheduler]].concat();
        store.durably(|| {
            store.set_installation(&Installation {
                former_schedulers,
                cluster: observed.site.cluster.clone(),
                ..before.clone()
            })
        })?;
    }
    plan.entries.carry_out(&*scheduler::open(observed.scheduler, &observed.site)).inspect_err(
        |_| {
            if let Err(error) = entries::restore(store, observed.site.now) {
                tracing::debug!("cannot put the entries back: {error}");
            }
        },
    )
}

fn save_tasks(
    plan: &Plan,
    workspace: &Workspace,
    store: &Store,
    options: &Options,
    now: Timestamp,
) -> Result<()> {
    for step in &plan.steps {
        let mut carried_on = None;
        if let Some(old) = &step.old {
            if !step.ends_schedule() {
                // A run may have given a slot back since it was observed.
                carried_on = store.task(&old.id)?;
            } else if options.pod_share.is_none() {
                // Not in a pod, which cannot know since when the old schedule has been gone.
                store.close_schedule(old, now)?;
            }
            store.remove_task(&old.id)?;
            if step.new.is_none() {
                store.forget_trouble(Trouble::Task(&old.id))?;
            }
        }
        let Some((new, facts)) = &step.new else { continue };
        if let Some(old) = step.old.as_ref().filter(|old| old.id != new.id) {
            store.move_history(&old.id, &new.id)?;
        }
        store.save_sources(&new.manifest, &workspace.sources)?;
        store.save_task(
            &AppliedTask {
                has_slots_left: carried_on.map_or(new.has_slots_left, |old| old.has_slots_left),
                ..new.clone()
            },
            facts,
        )?;
        if plan.report.scheduler != SchedulerKind::Kubernetes {
            store.record_already_past(new, now)?;
        }
    }
    Ok(())
}

/// Observe and plan, and add what the plan itself cannot know.
fn prepare(
    workspace: &Workspace,
    root: &Path,
    store: &Store,
    options: &Options,
    now: Timestamp,
) -> Result<(Plan, Observed)> {
    let scope = &options.scope.with_variants(workspace, store)?;
    let observed = observe(workspace, root, store, scope, options, now)?;
    let mut plan = plan(workspace, &observed, scope)?;
    if let Some(path) =
        options.edited_file.as_deref().filter(|path| workspace::task_id(path).is_none())
    {
        plan.shared.remove(path);
        plan.shared.extend(workspace.sources.manifest([path]));
    }
    let scheduled = &observed.scheduled(workspace);
    forecast::add(&mut plan.report, workspace, &observed, scheduled, store)?;
    let setting =
        Setting { workspace, root, store, options, scope, observed: &observed, scheduled };
    setting.check_chains(&mut plan)?;
    setting.review(&mut plan)?;
    Ok((plan, observed))
}

/// An MCP client starts runner with a poorer PATH than a shell does, so edits keep the recorded one.
pub(super) fn records_environment(options: &Options, before: &Installation) -> bool {
    options.is_by_hand() || before.scheduler.is_none()
}
