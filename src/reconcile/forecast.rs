//! How often tasks will run, and what that is likely to cost.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::observe::{Observed, Roster, Scheduled};
use super::{Action, Report};
use crate::calendar::Rule;
use crate::error::Result;
use crate::store::Store;
use crate::workspace::Workspace;

/// The runs whose mean cost is taken for the likely one.
const MEMORY: SignedDuration = SignedDuration::from_hours(62 * 24);

#[derive(Clone, Copy, Default, Serialize)]
pub(crate) struct Forecast {
    pub runs_per_month: f64,
    /// None if no task in it has a history with prices.
    pub likely_cost_per_month: Option<f64>,
    /// How many of its tasks call a model, and have no such history.
    pub tasks_of_unknown_cost: usize,
}

impl Forecast {
    /// Where there is no history to take costs from.
    pub(super) fn of_runs(schedule: &crate::calendar::Schedule, now: Timestamp) -> Option<Self> {
        let Rule::Repeat(line) = &schedule.rule else { return None };
        Some(Self { runs_per_month: line.days_per_month(now) * line.per_day(), ..Self::default() })
    }
}

/// Add a forecast to each change, the sum of them all, and a note on each model without a price.
pub(super) fn add(
    report: &mut Report,
    workspace: &Workspace,
    Observed { installation, prices, site, .. }: &Observed,
    scheduled: &Roster,
    store: &Store,
) -> Result<()> {
    let now = site.now;
    let means: HashMap<_, _> =
        store.mean_costs(installation.day(now - MEMORY))?.into_iter().collect();
    let mut days = BTreeMap::new();
    let mut forecast = |id: &str, task: &Scheduled| {
        // A follower runs at most as often as the head of its chain.
        let head = std::iter::successors(Some(task), |task| scheduled.get(task.after?))
            .take(100)
            .last()?;
        let Rule::Repeat(line) = &head.schedule?.rule else { return None };
        let runs_per_month = line.per_day()
            * *days
                .entry((line.days, line.months, line.weekdays, line.either_day))
                .or_insert_with(|| line.days_per_month(now));
        let calls_model = task.outline.calls_model;
        let mean = means.get(id).copied().flatten().filter(|_| calls_model);
        Some(Forecast {
            runs_per_month,
            likely_cost_per_month: mean.map(|usd| usd * runs_per_month),
            tasks_of_unknown_cost: usize::from(calls_model && mean.is_none()),
        })
    };
    for change in &mut report.changes {
        change.forecast =
            scheduled.get(&*change.task).and_then(|task| forecast(&change.task, task));
    }
    let each = scheduled.iter().filter_map(|(id, task)| forecast(id, task));
    report.forecast = each.reduce(|sum, one| Forecast {
        runs_per_month: sum.runs_per_month + one.runs_per_month,
        likely_cost_per_month: [sum, one]
            .iter()
            .filter_map(|it| it.likely_cost_per_month)
            .reduce(|a, b| a + b),
        tasks_of_unknown_cost: sum.tasks_of_unknown_cost + one.tasks_of_unknown_cost,
    });
    let changed = report
        .changes
        .iter()
        .filter(|change| change.action != Action::Drift)
        .filter_map(|change| workspace.tasks.get(&change.task)?.agent.as_ref());
    let unpriced: BTreeSet<_> = changed
        .flat_map(|agent| agent.all_models())
        .filter(|model| prices.rates(model, 0).is_none())
        .map(|model| &model.name)
        .collect();
    report.notes.extend(unpriced.into_iter().map(|name| {
        format!("model `{name}` has no known price, so only the token budgets bound it; add `price = {{ input = …, output = … }}`")
    }));
    Ok(())
}

impl fmt::Display for Forecast {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.runs_per_month {
            runs if runs < 0.95 => write!(f, "about {runs:.1} runs a month"),
            runs => {
                write!(f, "about {} a month", crate::error::count(runs.round() as usize, "run"))
            }
        }?;
        match (self.likely_cost_per_month, self.tasks_of_unknown_cost) {
            (None, 0) => Ok(()),
            (None, _) => write!(f, ", at a cost not yet known"),
            (Some(usd), 0) => write!(f, ", likely ${usd:.2}"),
            (Some(usd), unknown) => write!(
                f,
                ", likely ${usd:.2} plus {} of unknown cost",
                crate::error::count(unknown, "task")
            ),
        }
    }
}
