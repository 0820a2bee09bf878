//! Why an apply must not go ahead, and what is worth knowing if it does.

use std::collections::BTreeMap;
use std::path::Path;

use super::apply::records_environment;
use super::observe::{Observed, Roster, Scheduled};
use super::plan::{Plan, Step};
use super::{Options, Report, Scope, has_unsent};
use crate::error::{Error, Result, count};
use crate::process::Environment;
use crate::scheduler::kubernetes::Kubernetes;
use crate::scheduler::{self, Concern, Scheduler};
use crate::store::Store;
use crate::workspace::{SchedulerKind, Workspace};

pub(super) struct Setting<'a> {
    pub workspace: &'a Workspace,
    pub root: &'a Path,
    pub store: &'a Store,
    pub options: &'a Options,
    pub scope: &'a Scope,
    pub observed: &'a Observed,
    pub scheduled: &'a Roster<'a>,
}

impl Setting<'_> {
    pub(super) fn review(&self, plan: &mut Plan) -> Result<()> {
        let Self { store, options, observed, .. } = self;
        let (removals, applied) = (plan.removals(), observed.tasks.len());
        // A cluster may have many entries that this data folder, as in CI, has never seen.
        let (removals, applied) = match observed.scheduler {
            SchedulerKind::Kubernetes if plan.entries.remove.len() > removals => {
                (plan.entries.remove.len(), observed.installed.len())
            }
            _ => (removals, applied),
        };
        let is_move = |step: &Step| {
            let pair = step.old.as_ref().zip(step.new.as_ref());
            pair.is_some_and(|(old, (new, _))| (&old.id, &old.after) != (&new.id, &new.after))
        };
        let report = &mut plan.report;
        if observed.changes_sides()
            || (observed.installation.is_on_cluster() && plan.steps.iter().any(is_move))
        {
            report.notes.push("a task that moves to, from or within the cluster starts without its memory and seen items".into());
        }
        if applied >= 5 && removals * 2 > applied && !options.prune {
            report.obstacles.push(format!(
                "this would remove {removals} of {applied} tasks; pass --prune if you mean it"
            ));
        }
        let foreign = !plan.entries.remove.is_empty()
            || plan.entries.install.iter().any(|it| observed.installed.contains_key(&it.job.key()));
        if store.folder.owner()?.is_none() && !options.adopt && foreign {
            report.obstacles.push(format!(
                "{} has entries named `{}` that this data folder did not make; choose another `name`, or pass --adopt to replace them",
                observed.scheduler, report.workspace
            ));
        }
        if observed.changes_sides() && !matches!(self.scope, Scope::All) {
            report
                .obstacles
                .push("tasks move to or from Kubernetes all at once; run `runner apply`".into());
        }
        if observed.installation.is_on_cluster() {
            let stays =
                |id: &String| !observed.changes_sides() && self.workspace.tasks.contains_key(id);
            let left = store
                .unsent_on_cluster()?
                .into_iter()
                .filter(|id| self.scope.includes(id) && !stays(id));
            report.notes.extend(left.map(|id| {
                format!(
                    "task `{id}` has an unsent report on its volume, which no later slot will send"
                )
            }));
        }
        if observed.scheduler == SchedulerKind::Kubernetes {
            if observed.changes_sides() && has_unsent(store)? {
                report
                    .notes
                    .push("messages still wait on this machine; `runner tick` sends them".into());
            }
            self.on_cluster(report);
        } else {
            self.on_machine(report);
        }
        Ok(())
    }

    fn on_cluster(&self, report: &mut Report) {
        let Self { workspace, root, scope, observed, .. } = self;
        let (before, after) = (&observed.installation.cluster, &observed.site.cluster);
        if observed.installation.is_on_cluster()
            && (&before.context, &before.namespace) != (&after.context, &after.namespace)
        {
            report.obstacles.push("the tasks are applied to another context or namespace, and would run in both; run `runner destroy` first".into());
        }
        let pods = observed.pods(workspace, scope);
        pods.review(&workspace.config, root, report);
        pods.check_secret(&workspace.config, after, scope, report);
    }

    fn on_machine(&self, report: &mut Report) {
        let Self { options, observed, .. } = self;
        if observed.changes_sides()
            && !options.adopt
            && let Err(error) = Kubernetes(&observed.site).list()
        {
            report.obstacles.push(format!(
                "the CronJobs would go on running: {error}; pass --adopt if the cluster is gone"
            ));
        }
        let is_builtin = observed.scheduler == SchedulerKind::Builtin;
        if !is_builtin && !observed.site.program.is_file() {
            report.obstacles.push(format!(
                "there is no program at {}; mend `program` in runner.toml",
                observed.site.program.display()
            ));
        }
        // `watch` passes its own environment on, which may not be this one.
        let findings = if is_builtin { &mut report.notes } else { &mut report.obstacles };
        findings.extend(self.unseen_secrets(is_builtin));

        if self.in_scope().any(|(_, task)| task.after.is_none()) {
            let concern = scheduler::open(observed.scheduler, &observed.site).concern();
            report.notes.extend(
                concern.map(|(Concern::Stopped(error) | Concern::Caveat(error))| error.to_string()),
            );
        }
        report.notes.extend(Environment::withheld().filter(|_| !is_builtin).map(|name| {
            format!("{name} holds a password, so it is not recorded, and scheduled runs go without that proxy")
        }));
        let before = &observed.installation;
        if before.scheduler.is_some()
            && records_environment(options, before)
            && !before.environment.same_for_children(&Environment::current())
        {
            report.notes.push("runs get the PATH and basic variables of the shell that applies, and this shell's differ from the last".into());
        }
    }

    fn in_scope(&self) -> impl Iterator<Item = (&&str, &Scheduled<'_>)> {
        self.scheduled.iter().filter(|(id, _)| self.scope.includes(id))
    }

    fn unseen_secrets(&self, sees_environment: bool) -> Vec<String> {
        let vault = self.store.folder.vault(self.root);
        let vault = if sees_environment { vault } else { vault.without_environment() };
        let now = self.observed.site.now;
        let will_run = |task: &Scheduled| task.schedule.is_none_or(|it| it.next(now).is_some());
        let mut needs = BTreeMap::new();
        for (id, task) in self.in_scope() {
            for need in &task.outline.secrets {
                if !needs.contains_key(need) && will_run(task) {
                    needs.insert(need, id);
                }
            }
        }
        let look_up = |((user, choices), task): (&(_, Vec<_>), _)| {
            Some(format!("{user} of task `{task}`: {}", vault.resolve(choices).err()?))
        };
        let own = self.workspace.config.own_secrets();
        let own = own.filter_map(|(user, it)| Some(format!("{user}: {}", vault.value(it).err()?)));
        needs.into_iter().filter_map(look_up).chain(own).collect()
    }
}

/// `done` is what was to be done, such as "applied".
pub(crate) fn refuse(report: &Report, done: &str) -> Result<()> {
    match report.obstacles.as_slice() {
        [] => Ok(()),
        [only] => Err(Error::new(format!("nothing was {done}: {only}"))),
        many => Err(Error::new(format!(
            "nothing was {done}, for {}:\n  {}",
            count(many.len(), "reason"),
            many.join("\n  ")
        ))),
    }
}
