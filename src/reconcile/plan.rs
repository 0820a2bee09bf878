//! The difference between the files and what was observed. Nothing here reads or writes.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::Scope;
use super::entries::EntryChanges;
use super::observe::Observed;
use super::report::{Action, Change, Report};
use crate::calendar::{self, Rule, Schedule};
use crate::error::Result;
use crate::store::AppliedTask;
use crate::workspace::{self, Facts, Manifest, SchedulerKind, Task, Workspace};

pub(crate) fn host_name() -> String {
    crate::process::Environment::current().host()
}

#[derive(Default)]
pub(super) struct Plan {
    pub report: Report,
    pub steps: Vec<Step>,
    pub entries: EntryChanges,
    pub shared: Manifest,
    /// On Kubernetes, a mark of the entries after the apply.
    pub cluster_digest: String,
}

/// One task's way from what is applied to what its file says.
pub(super) struct Step {
    pub old: Option<AppliedTask>,
    pub new: Option<(AppliedTask, Facts)>,
}

impl Step {
    /// Whether the old schedule's slots stop being due.
    pub(super) fn ends_schedule(&self) -> bool {
        self.old.as_ref().is_some_and(|old| {
            old.active_since != self.new.as_ref().and_then(|(new, _)| new.active_since)
        })
    }
}

pub(super) fn plan(workspace: &Workspace, observed: &Observed, scope: &Scope) -> Result<Plan> {
    let mut plan = Plan::default();
    plan.report.workspace.clone_from(&workspace.config.name);
    plan.report.scheduler = observed.scheduler;
    plan.report.chosen_automatically = workspace.config.scheduler == SchedulerKind::Auto;
    plan.tasks(workspace, observed, scope);
    plan.shared_files(workspace, observed, scope);
    plan.scheduler_entries(workspace, observed, scope)?;

    plan.report.changes.sort_by(|a, b| a.task.cmp(&b.task));
    let listed =
        plan.report.changes.iter().filter(|change| change.action != Action::Remove).count();
    let ids = workspace.tasks.keys().chain(workspace.sources.unchanged.keys());
    plan.report.unchanged = ids.filter(|id| scope.includes(id)).count().saturating_sub(listed);
    Ok(plan)
}

impl Plan {
    pub(super) fn removals(&self) -> usize {
        self.steps.iter().filter(|step| step.new.is_none()).count()
    }

    fn tasks(&mut self, workspace: &Workspace, observed: &Observed, scope: &Scope) {
        // A task whose file is gone has moved if a new file has the same content.
        let mut gone: HashMap<_, Vec<&AppliedTask>> = HashMap::new();
        for old in observed
            .tasks
            .values()
            .filter(|old| scope.includes(&old.id) && !workspace.defines(&old.id))
        {
            gone.entry(content_of(&old.id, &old.manifest)).or_default().push(old);
        }
        for task in workspace.tasks.values().filter(|task| scope.includes(&task.id)) {
            let active = task.is_scheduled_on(&observed.host);
            let known = observed.tasks.get(&task.id);
            if !observed.facts.contains_key(&task.id)
                && known.is_some_and(|old| old.active_since.is_some() == active)
            {
                continue;
            }
            let manifest = task.manifest(&workspace.sources);
            let old = known.or_else(|| gone.get_mut(&content_of(&task.id, &manifest))?.pop());
            self.add_or_change(task, active, manifest, old, observed);
        }
        for old in gone.into_values().flatten() {
            let details = vec!["its history is kept".into()];
            self.report.changes.push(Change {
                task: old.id.clone(),
                action: Action::Remove,
                details,
                ..Change::default()
            });
            self.steps.push(Step { old: Some(old.clone()), new: None });
        }
    }

    fn add_or_change(
        &mut self,
        task: &Task,
        active: bool,
        manifest: Manifest,
        old: Option<&AppliedTask>,
        observed: &Observed,
    ) {
        let now = observed.site.now;
        let carried_on = old.filter(|old| {
            let follows_on =
                old.active_since.is_some() && old.after.is_some() && old.after == task.after;
            active
                && !observed.changes_sides()
                && (follows_on || same_slots(old.active_schedule(), task.schedule.as_ref()))
        });
        let new = AppliedTask {
            id: task.id.clone(),
            name: task.name.clone(),
            description: task.description.clone(),
            zone: task.zone.clone(),
            schedule: task.schedule.clone(),
            after: task.after.clone(),
            catch_up: task.catch_up,
            enabled: task.enabled,
            active_since: carried_on.map_or(active.then_some(now), |old| old.active_since),
            has_slots_left: carried_on
                .map_or(active && task.next_slot(now).is_some(), |old| old.has_slots_left),
            revision: observed.revision.clone(),
            manifest,
        };
        let facts = task.facts();
        let mut change = describe(&new, observed);
        if let Some(old) = old {
            change.action = if old.id == new.id { Action::Change } else { Action::Move };
            change.details.extend(
                (old.id != new.id).then(|| format!("was `{}`; its history follows it", old.id)),
            );
        }
        let no_facts = Facts::default();
        let old_facts = old.map_or(&no_facts, |old| observed.facts.get(&old.id).unwrap_or(&facts));
        change.compare(old_facts, &facts);
        change.remarks = task.remarks();
        let same_meaning = change.action == Action::Change
            && *old_facts == facts
            && old.is_some_and(|old| old.active_since == new.active_since);
        // One table of `each` may change while the others stay.
        let own_file_changed = task.id == task.file_id()
            && old.is_some_and(|old| own_digest(&old.manifest) != own_digest(&new.manifest));
        if same_meaning && own_file_changed {
            change.details.push("its file changed, but not its meaning".into());
        }
        if !same_meaning || own_file_changed {
            self.report.changes.push(change);
        }
        self.steps.push(Step { old: old.cloned(), new: Some((new, facts)) });
    }

    fn shared_files(&mut self, workspace: &Workspace, observed: &Observed, scope: &Scope) {
        let (before, mut after) =
            (&observed.installation.shared, workspace.sources.shared_manifest());
        if matches!(scope, Scope::Only(_)) && !before.is_empty() {
            let used = self
                .steps
                .iter()
                .filter_map(|step| step.new.as_ref())
                .flat_map(|(new, _)| new.manifest.clone());
            // A task that is only being disabled may still be on an older snapshot.
            let in_old_snapshot = |path: &String, digest: &String| {
                self.steps
                    .iter()
                    .flat_map(|step| &step.old)
                    .any(|old| old.manifest.get(path) == Some(digest))
            };
            let newer = used.filter(|(path, digest)| {
                workspace::task_id(path).is_none() && !in_old_snapshot(path, digest)
            });
            after = before.clone().into_iter().chain(newer).collect();
        }
        let mut changed: BTreeSet<&String> = before
            .keys()
            .chain(after.keys())
            .filter(|path| before.get(*path) != after.get(*path))
            .collect();
        for Step { old, new } in &self.steps {
            if let (Some(old), Some((new, _))) = (old, new) {
                let shared =
                    old.manifest.iter().filter(|(path, _)| workspace::task_id(path).is_none());
                changed.extend(
                    shared
                        .filter(|(path, digest)| {
                            new.manifest.get(*path).is_some_and(|new| new != *digest)
                        })
                        .map(|(path, _)| path),
                );
            }
        }
        if !before.is_empty() {
            self.report
                .general
                .extend(changed.into_iter().map(|path| format!("{path} has changed")));
        }
        self.shared = after;
    }
}

/// The applied tasks, once the steps are taken.
pub(super) fn applied_after<'a>(
    steps: &'a [Step],
    observed: &'a Observed,
) -> BTreeMap<&'a str, &'a AppliedTask> {
    let mut after: BTreeMap<_, _> =
        observed.tasks.iter().map(|(id, task)| (id.as_str(), task)).collect();
    for old in steps.iter().flat_map(|step| &step.old) {
        after.remove(old.id.as_str());
    }
    after.extend(steps.iter().flat_map(|step| &step.new).map(|(new, _)| (new.id.as_str(), new)));
    after
}

/// A change with the task's schedule filled in.
pub(super) fn describe(task: &AppliedTask, observed: &Observed) -> Change {
    let next = task.active_schedule().and_then(|schedule| schedule.next(observed.site.now));
    let schedule =
        calendar::timing_in_words(task.schedule.as_ref(), task.after.as_deref()).map(|words| {
            let remark = match (task.enabled, task.active_since, next) {
                (false, ..) => " (disabled)".to_owned(),
                (_, None, _) => format!(" (not on this host, `{}`)", observed.host),
                (.., None)
                    if task.after.is_none() && observed.scheduler == SchedulerKind::Kubernetes =>
                {
                    " (in the past: it does not run now)".to_owned()
                }
                (.., None) if task.after.is_none() => {
                    " (in the past: if it has not run, it is recorded as Missed)".to_owned()
                }
                _ => String::new(),
            };
            words + &remark
        });
    Change {
        task: task.id.clone(),
        schedule: schedule.or_else(|| Some("on demand".into())),
        next_run: next.map(|time| calendar::rfc3339(time, &task.zone)),
        next_run_shown: next.map(|time| calendar::show(time, &task.zone)),
        ..Change::default()
    }
}

/// A task's file, and its name among that file's `each`.
fn content_of(id: &str, manifest: &Manifest) -> (Option<String>, Option<String>) {
    let variant = workspace::file_id(manifest).and_then(|file| id.strip_prefix(file));
    (own_digest(manifest).cloned(), variant.map(str::to_owned))
}

fn own_digest(manifest: &Manifest) -> Option<&String> {
    manifest.iter().find(|(path, _)| workspace::task_id(path).is_some()).map(|(_, digest)| digest)
}

fn same_slots(old: Option<&Schedule>, new: Option<&Schedule>) -> bool {
    old.zip(new).is_some_and(|(old, new)| match (&old.rule, &new.rule) {
        (Rule::Repeat(a), Rule::Repeat(b)) => a.portable == b.portable && old.zone == new.zone,
        (Rule::Once(a), Rule::Once(b)) => a == b,
        _ => false,
    })
}
