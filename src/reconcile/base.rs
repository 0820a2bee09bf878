//! What the files change against a git revision. This needs no state, secret or scheduler.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use jiff::Timestamp;

use super::forecast::Forecast;
use super::report::{Action, Change, Report, differences};
use crate::calendar;
use crate::error::{Result, count};
use crate::git::Git;
use crate::paths::CONFIG_FILE;
use crate::workspace::{Facts, Sources, Task, Workspace};

/// Against the commit at which the checkout left `base`, so that what has happened there since does not show.
pub(crate) fn compare(
    workspace: &Workspace,
    root: &Path,
    base: &str,
    now: Timestamp,
) -> Result<Report> {
    let git = Git::require(root)?;
    let tip = git.resolve(base).map_err(|error| {
        error.hint("name a branch, tag or commit; in a shallow clone, fetch it first")
    })?;
    let commit = git.merge_base(&tip, "HEAD").unwrap_or(tip);
    let sources = Sources::at(&git, root, &commit)?;
    let existed = sources.text(CONFIG_FILE).is_some();
    let before = Workspace::load_what_is_valid(sources, calendar::machine_zone().as_ref());
    let mut report = Report {
        workspace: workspace.config.name.clone(),
        scheduler: workspace.config.scheduler,
        base: Some(format!("{base} ({commit:.8})")),
        ..Report::default()
    };
    if existed {
        report.general = differences(&before.config.facts(), &workspace.config.facts()).collect();
        let errors = before.warnings.errors();
        report.notes.extend((errors > 0).then(|| {
            format!("{base} has {}, so what they touch shows as new", count(errors, "error"))
        }));
    }
    let content = |workspace: &Workspace, task: &Task| {
        (workspace.sources.text(&task.path).cloned(), task.id[task.file_id().len()..].to_owned())
    };
    let mut gone: BTreeMap<_, Vec<&Task>> = BTreeMap::new();
    for task in before.tasks.values().filter(|task| !workspace.tasks.contains_key(&task.id)) {
        gone.entry(content(&before, task)).or_default().push(task);
    }
    for task in workspace.tasks.values() {
        let old =
            before.tasks.get(&task.id).or_else(|| gone.get_mut(&content(workspace, task))?.pop());
        match change(old.map(|old| (old, &before)), (task, workspace), now) {
            Some(change) => report.changes.push(change),
            None => report.unchanged += 1,
        }
    }
    let removed =
        |task: &Task| Change { task: task.id.clone(), action: Action::Remove, ..Change::default() };
    report.changes.extend(gone.into_values().flatten().map(removed));
    report.changes.sort_by(|a, b| a.task.cmp(&b.task));
    // A file that no task uses yet is ready for the next one that names it.
    let used: BTreeSet<String> = workspace
        .tasks
        .values()
        .flat_map(|task| task.manifest(&workspace.sources).into_keys())
        .collect();
    let [old, new] = [&before, workspace].map(|it| it.sources.shared_manifest());
    let unused = new.iter().filter(|(path, digest)| {
        !used.contains(*path) && old.get(*path) != Some(digest) && existed
    });
    report
        .general
        .extend(unused.map(|(path, _)| format!("{path} is new or changed; no task uses it")));
    Ok(report)
}

fn change(
    old: Option<(&Task, &Workspace)>,
    (task, workspace): (&Task, &Workspace),
    now: Timestamp,
) -> Option<Change> {
    let (before, after) = (old.map(|(old, _)| old.facts()), task.facts());
    let was = old.map(|(old, _)| &old.id);
    if before.as_ref() == Some(&after) && was == Some(&task.id) {
        return None;
    }
    let action =
        was.map_or(Action::Add, |id| if *id == task.id { Action::Change } else { Action::Move });
    let mut change =
        Change { task: task.id.clone(), action, remarks: task.remarks(), ..Change::default() };
    change.details.extend(was.filter(|_| action == Action::Move).map(|id| format!("was `{id}`")));
    let (old_texts, new_texts) = (
        old.map(|(old, files)| old.texts(&files.sources)).unwrap_or_default(),
        task.texts(&workspace.sources),
    );
    let without_texts = |mut facts: Facts| {
        facts
            .settings
            .retain(|key, _| !old_texts.contains_key(key) && !new_texts.contains_key(key));
        facts
    };
    if action == Action::Add {
        let shown = ["hosts", "enabled", "when", "cost_budget", "token_budget"]
            .into_iter()
            .filter_map(|key| after.settings.get_key_value(key));
        change.details.extend(
            shown
                .filter(|(_, value)| *value != "true")
                .map(|(key, value)| format!("{key}: {value}")),
        );
    }
    change.compare(&without_texts(before.unwrap_or_default()), &without_texts(after));
    for key in old_texts.keys().chain(new_texts.keys()).collect::<BTreeSet<_>>() {
        let [old, new] = [&old_texts, &new_texts].map(|texts| {
            texts.get(key).map_or(String::new(), |text| format!("{}\n", text.trim_end()))
        });
        if old != new {
            let diff = similar::TextDiff::configure()
                .timeout(std::time::Duration::from_secs(1))
                .diff_lines(&old, &new);
            let lines = diff.unified_diff().context_radius(2).to_string();
            change.diffs.insert(
                key.clone(),
                lines.split_once('\n').map_or(lines.clone(), |(_, body)| body.into()),
            );
        }
    }
    change.schedule = calendar::timing_in_words(task.schedule.as_ref(), task.after.as_deref())
        .or(Some("on demand".into()));
    change.forecast = task
        .schedule
        .as_ref()
        .filter(|_| task.enabled)
        .and_then(|schedule| Forecast::of_runs(schedule, now));
    Some(change)
}
