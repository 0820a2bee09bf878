//! A plan as people and programs read it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Serialize;

use super::forecast::Forecast;
use crate::error::count;
use crate::workspace::{Facts, SchedulerKind};

#[derive(Default, Serialize)]
pub(crate) struct Report {
    pub workspace: String,
    pub scheduler: SchedulerKind,
    pub chosen_automatically: bool,
    /// The git revision that the files are compared with, in place of what is applied.
    pub base: Option<String>,
    /// Changes that belong to no one task.
    pub general: Vec<String>,
    pub changes: Vec<Change>,
    pub unchanged: usize,
    /// Of all the tasks that are scheduled here.
    pub forecast: Option<Forecast>,
    /// What is worth knowing, but changes nothing.
    pub notes: Vec<String>,
    /// Why `apply` would refuse.
    pub obstacles: Vec<String>,
}

#[derive(Default, Serialize)]
pub(crate) struct Change {
    pub task: String,
    pub action: Action,
    pub details: Vec<String>,
    pub gains: Vec<String>,
    pub loses: Vec<String>,
    pub remarks: Vec<String>,
    /// The changed lines of prompts and other texts, by key.
    pub diffs: BTreeMap<String, String>,
    /// In words.
    pub schedule: Option<String>,
    pub next_run: Option<String>,
    pub forecast: Option<Forecast>,
    #[serde(skip)]
    pub next_run_shown: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Action {
    #[default]
    Add,
    Change,
    Move,
    Remove,
    Drift,
}

impl Report {
    pub(crate) fn has_changes(&self) -> bool {
        !self.changes.is_empty() || !self.general.is_empty()
    }

    /// For example `2 to add, 1 to remove`.
    pub(crate) fn summary(&self, done: bool) -> String {
        let kinds = [
            (Action::Add, "to add", "added"),
            (Action::Change, "to change", "changed"),
            (Action::Move, "to move", "moved"),
            (Action::Remove, "to remove", "removed"),
            (Action::Drift, "to mend", "mended"),
        ];
        let number = |action| self.changes.iter().filter(|change| change.action == action).count();
        let counts = kinds
            .into_iter()
            .map(|(action, future, past)| (number(action), if done { past } else { future }));
        let counts =
            counts.chain([(self.unchanged, "unchanged")]).filter(|(number, _)| *number > 0);
        let parts: Vec<String> =
            counts.map(|(number, words)| format!("{number} {words}")).collect();
        if parts.is_empty() { count(0, "task") } else { parts.join(", ") }
    }
}

impl Change {
    pub(super) fn compare(&mut self, old: &Facts, new: &Facts) {
        self.gains = new.reach.difference(&old.reach).cloned().collect();
        self.loses = old.reach.difference(&new.reach).cloned().collect();
        self.details.extend(
            new.guards.difference(&old.guards).map(|rule| format!("needs approval for {rule}")),
        );
        self.details.extend(
            old.guards
                .difference(&new.guards)
                .map(|rule| format!("no longer needs approval for {rule}")),
        );
        if self.action == Action::Add {
            return;
        }
        self.details.extend(differences(&old.settings, &new.settings));
    }
}

pub(super) fn differences<'a>(
    old: &'a BTreeMap<String, String>,
    new: &'a BTreeMap<String, String>,
) -> impl Iterator<Item = String> {
    old.keys().chain(new.keys()).collect::<BTreeSet<_>>().into_iter().filter_map(|key| {
        let [before, after] =
            [old.get(key), new.get(key)].map(|value| value.map_or("(none)", String::as_str));
        (before != after).then(|| format!("{key}: {before} -> {after}"))
    })
}

impl fmt::Display for Change {
    /// The lines below the task's name.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.details.iter().try_for_each(|line| writeln!(f, "    {line}"))?;
        for (key, diff) in &self.diffs {
            writeln!(f, "    {key}:")?;
            diff.lines().try_for_each(|line| writeln!(f, "      {line}"))?;
        }
        self.gains.iter().try_for_each(|line| writeln!(f, "    gains {line}"))?;
        self.loses.iter().try_for_each(|line| writeln!(f, "    loses {line}"))?;
        self.remarks.iter().try_for_each(|line| writeln!(f, "    note: {line}"))?;
        self.schedule.iter().try_for_each(|words| writeln!(f, "    runs {words}"))?;
        self.forecast.iter().try_for_each(|forecast| writeln!(f, "    {forecast}"))?;
        self.next_run_shown.iter().try_for_each(|time| writeln!(f, "    next run {time}"))
    }
}
