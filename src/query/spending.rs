//! Totals by day and task.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use crate::error::Result;
use crate::record::Execution;
use crate::store::{Spending, Store};

#[derive(Serialize)]
pub(crate) struct Total {
    pub day: String,
    /// None for all tasks together.
    pub task_id: Option<String>,
    pub runs: u64,
    pub input_tokens: u64,
    pub cached_tokens: u64,
    pub output_tokens: u64,
    /// Of the tokens that have a price.
    pub cost_usd: f64,
    pub unpriced_tokens: u64,
    /// The most that the calls may have cost whose reply never came. The daily budget counts it.
    pub unanswered_usd: f64,
}

impl From<Spending> for Total {
    fn from(Spending { day, task, runs, usage, presumed }: Spending) -> Self {
        Self {
            day,
            task_id: Some(task).filter(|task| !task.is_empty()),
            runs,
            input_tokens: usage.input_tokens,
            cached_tokens: usage.cached_tokens,
            output_tokens: usage.output_tokens,
            cost_usd: usage.cost,
            unpriced_tokens: usage.unpriced_tokens,
            unanswered_usd: presumed.usd,
        }
    }
}

/// The last `days` days, today included.
pub(crate) fn totals(
    store: &Store,
    task: Option<&str>,
    days: u16,
    now: Timestamp,
) -> Result<Vec<Total>> {
    let first =
        store.installation()?.day(now - SignedDuration::from_hours(24) * (i32::from(days) - 1));
    Ok(store.spending_since(first, task)?.into_iter().map(Total::from).collect())
}

/// Those of the days and tasks of some runs, and with `sums` those of all tasks on these days.
pub(super) fn totals_around(store: &Store, runs: &[Execution], sums: bool) -> Result<Vec<Total>> {
    let zone = store.installation()?.zone();
    let keys: BTreeSet<_> = runs
        .iter()
        .flat_map(|run| {
            let day = std::cmp::Reverse(zone.to_datetime(run.started_at).date());
            [(day, run.task.as_str())].into_iter().chain(sums.then_some((day, "")))
        })
        .collect();
    keys.into_iter()
        .filter_map(|(day, task)| store.spending(day.0, task).transpose())
        .map(|row| row.map(Total::from))
        .collect()
}
