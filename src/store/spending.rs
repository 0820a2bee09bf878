//! What each day has cost, and what the calls under way may add.

use jiff::civil::Date;
use rusqlite::Row;

use super::Store;
use crate::error::Result;
use crate::record::{Amount, Usage};

/// What a task, or with an empty `task` all of them, spent on a day.
pub(crate) struct Spending {
    pub day: String,
    pub task: String,
    pub runs: u64,
    pub usage: Usage,
    /// The worst cases of calls whose reply never came.
    pub presumed: Amount,
}

impl Spending {
    fn read(row: &Row) -> rusqlite::Result<Self> {
        Ok(Self {
            day: row.get("day")?,
            task: row.get("task")?,
            runs: row.get("runs")?,
            usage: super::executions::read_usage(row)?,
            presumed: Amount {
                usd: row.get("presumed_cost")?,
                tokens: row.get("presumed_tokens")?,
            },
        })
    }

    /// What counts against the daily budgets.
    pub(crate) fn charged(&self) -> Amount {
        self.presumed + self.usage.charged()
    }
}

impl Store {
    pub(crate) fn spending(&self, day: Date, task: &str) -> Result<Option<Spending>> {
        let sql = "SELECT * FROM spending WHERE day = ? AND task = ?";
        Ok(self.rows(sql, (day.to_string(), task), Spending::read)?.pop())
    }

    /// Newest first, and within a day the sum first.
    pub(crate) fn spending_since(&self, day: Date, task: Option<&str>) -> Result<Vec<Spending>> {
        let sql = "SELECT * FROM spending WHERE day >= ?1 AND (?2 IS NULL OR task = ?2) ORDER BY day DESC, task";
        self.rows(sql, (day.to_string(), task), Spending::read)
    }

    /// Each task's mean cost for a run since `day`. None where some of its tokens have no price.
    pub(crate) fn mean_costs(&self, day: Date) -> Result<Vec<(String, Option<f64>)>> {
        let sql =
            "SELECT task, iif(sum(unpriced_tokens) = 0, sum(cost) / sum(runs), NULL) FROM spending
            WHERE day >= ? AND task != '' GROUP BY task HAVING sum(runs) > 0 AND sum(input_tokens + output_tokens) > 0";
        self.rows(sql, [day.to_string()], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    pub(crate) fn spend(
        &self,
        day: Date,
        task: &str,
        runs: u32,
        usage: &Usage,
        presumed: Amount,
    ) -> Result<()> {
        let sql = "INSERT INTO spending VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)
             ON CONFLICT DO UPDATE SET runs = runs + ?3, input_tokens = input_tokens + ?4, cached_tokens = cached_tokens + ?5,
                output_tokens = output_tokens + ?6, unpriced_tokens = unpriced_tokens + ?7, cost = cost + ?8,
                presumed_tokens = presumed_tokens + ?9, presumed_cost = presumed_cost + ?10";
        let Usage { input_tokens, cached_tokens, output_tokens, unpriced_tokens, cost } = usage;
        let (day, Amount { tokens, usd }) = (day.to_string(), presumed);
        let add_to = |row| {
            let values = (
                &day,
                row,
                runs,
                input_tokens,
                cached_tokens,
                output_tokens,
                unpriced_tokens,
                cost,
                tokens,
                usd,
            );
            self.execute(sql, values).map(drop)
        };
        self.atomically(|| ["", task].into_iter().try_for_each(add_to))
    }

    /// What runs hold for their calls under way, but for the run `except`.
    pub(crate) fn held_by_others(&self, except: &str) -> Result<Amount> {
        let sql = "SELECT total(cost), coalesce(sum(tokens), 0) FROM holds WHERE execution != ?
            AND EXISTS (SELECT 1 FROM executions WHERE id = execution AND status = 'Running')";
        Ok(self.rows(sql, [except], read_amount)?.pop().unwrap_or_default())
    }

    pub(crate) fn set_hold(&self, execution: &str, held: Amount) -> Result<()> {
        self.execute("REPLACE INTO holds VALUES (?, ?, ?)", (execution, held.tokens, held.usd))
            .map(drop)
    }

    /// Count a run that has ended. What it still holds was asked for and never answered, and may be billed.
    pub(super) fn close_account(&self, execution: &str, task: &str, day: Date) -> Result<()> {
        let sql = "DELETE FROM holds WHERE execution = ? RETURNING cost, tokens";
        let held = self.rows(sql, [execution], read_amount)?.pop().unwrap_or_default();
        self.spend(day, task, 1, &Usage::default(), held)
    }
}

fn read_amount(row: &Row) -> rusqlite::Result<Amount> {
    Ok(Amount { usd: row.get(0)?, tokens: row.get(1)? })
}
