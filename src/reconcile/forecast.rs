//! How often tasks will run, and what that is likely to cost.

use std::collections::HashMap;
use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::Report;
use crate::calendar::Rule;
use crate::error::Result;
use crate::store::Store;
use crate::workspace::{Prices, Task, Workspace};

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
    prices: &Prices,
    store: &Store,
    host: &str,
    now: Timestamp,
) -> Result<()> {
    let means: HashMap<_, _> =
        store.mean_costs(store.installation()?.day(now - MEMORY))?.into_iter().collect();
    let mut days = HashMap::new();
    let mut forecast = |task: &Task| {
        // A follower runs at most as often as the head of its chain.
        let chain =
            std::iter::successors(Some(task), |task| workspace.tasks.get(task.after.as_ref()?));
        let head = chain.take(100).take_while(|task| task.is_scheduled_on(host)).last()?;
        let Rule::Repeat(line) = &head.schedule.as_ref()?.rule else { return None };
        let runs_per_month = line.per_day()
            * *days
                .entry(line.portable.splitn(3, ' ').last().map(str::to_owned))
                .or_insert_with(|| line.days_per_month(now));
        let mean = task.agent.as_ref().and_then(|_| *means.get(&task.id)?);
        Some(Forecast {
            runs_per_month,
            likely_cost_per_month: mean.map(|usd| usd * runs_per_month),
            tasks_of_unknown_cost: usize::from(task.agent.is_some() && mean.is_none()),
        })
    };
    for change in &mut report.changes {
        change.forecast = workspace.tasks.get(&change.task).and_then(&mut forecast);
    }
    report.forecast = workspace.tasks.values().filter_map(forecast).reduce(|sum, one| Forecast {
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
        .filter_map(|change| workspace.tasks.get(&change.task)?.agent.as_ref());
    let unpriced: std::collections::BTreeSet<_> = changed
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
