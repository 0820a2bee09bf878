//! An apply of some tasks alone has not seen the others' files, so it is held to the applied ones.

use std::collections::BTreeSet;

use super::Scope;
use super::obstacles::Setting;
use super::plan::{Plan, applied_after};
use crate::error::Result;
use crate::store::AppliedTask;
use crate::workspace::{Chains, Task};

impl Setting<'_> {
    pub(super) fn check_chains(&self, plan: &mut Plan) -> Result<()> {
        let Plan { steps, report, .. } = plan;
        let after = applied_after(steps, self.observed);
        if after.values().all(|task| task.after.is_none()) {
            return Ok(());
        }
        let mut chains = Chains::default();
        after.values().for_each(|task| chains.add(&task.id, task.file_id(), task.after.as_deref()));
        // Disabling and removing are always allowed.
        let enabled = || {
            steps.iter().flat_map(|step| &step.new).map(|(new, _)| new).filter(|new| new.enabled)
        };
        let changed: BTreeSet<&str> = enabled().map(|new| &*new.id).collect();
        let has_new_leader = |new: &&AppliedTask| {
            self.observed.tasks.get(&new.id).is_none_or(|old| old.after != new.after)
        };
        let rechained: BTreeSet<&str> =
            enabled().filter(has_new_leader).flat_map(|new| [&*new.id, new.file_id()]).collect();

        let mut loaded_files = BTreeSet::new();
        for task in after.values() {
            let Some(leader) = &task.after else { continue };
            let (id, is_changed) = (&task.id, changed.contains(&*task.id));
            let leaders = match chains.leaders(task.file_id(), leader) {
                Ok(leaders) => leaders,
                Err(error) => {
                    let findings =
                        if is_changed { &mut report.obstacles } else { &mut report.notes };
                    findings
                        .push(format!("task `{id}` would follow nothing that is applied: {error}"));
                    continue;
                }
            };
            // There the loader has seen to the rest.
            if matches!(self.scope, Scope::All) {
                continue;
            }
            let mut check = |task: &Task| {
                let errors = task.undefined_upstream(&leaders);
                report.obstacles.extend(errors.map(|error| format!("in task `{id}`, {error}")));
            };
            if is_changed {
                check(self.workspace.task(id)?);
            } else if task.enabled
                && leaders.iter().any(|name| rechained.contains(name))
                && loaded_files.insert(task.file_id())
            {
                check(self.store.load(task)?.task(id)?);
            }
        }
        Ok(())
    }
}
