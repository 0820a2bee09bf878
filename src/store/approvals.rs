//! Calls that wait for a person.

use jiff::Timestamp;

use super::Store;
use super::columns::{Json, Time};
use crate::error::Result;
use crate::record::Approval;

impl Store {
    /// Store a request, unless the same one is waiting. Returns the id, and whether it is new.
    pub(crate) fn request_approval(&self, request: &Approval) -> Result<(String, bool)> {
        self.durably(|| {
            let is_same = |other: &Approval| {
                other.task == request.task
                    && other.holder == request.holder && other.tool == request.tool
                    && other.arguments == request.arguments
            };
            if let Some(waiting) =
                self.waiting_approvals(request.requested_at)?.into_iter().find(is_same)
            {
                return Ok((waiting.id, false));
            }
            let Approval { id, task, execution, tool, arguments, requested_at, definition, holder } =
                request;
            let sql = "INSERT INTO approvals VALUES (?, ?, ?, ?, ?, ?, ?, 'waiting', ?)";
            self.execute(
                sql,
                (id, task, execution, Json(tool), Json(arguments), Time(*requested_at), definition, holder),
            )?;
            Ok((id.clone(), true))
        })
    }

    /// Oldest first. Those that are too old, or whose task has changed, lapse here.
    pub(crate) fn waiting_approvals(&self, now: Timestamp) -> Result<Vec<Approval>> {
        let all = self.rows(
            "SELECT * FROM approvals WHERE state = 'waiting' ORDER BY requested_at",
            [],
            |row| {
                Ok(Approval {
                    id: row.get(0)?,
                    task: row.get(1)?,
                    execution: row.get(2)?,
                    tool: row.get::<_, Json<_>>(3)?.0,
                    arguments: row.get::<_, Json<_>>(4)?.0,
                    requested_at: row.get::<_, Time>(5)?.0,
                    definition: row.get(6)?,
                    holder: row.get("holder")?,
                })
            },
        )?;
        let mut waiting = Vec::new();
        for request in all {
            if now > request.lapses_at()
                || self.facts(&request.task)?.digest() != request.definition
            {
                self.settle_approval(&request.id, "lapsed")?;
            } else {
                waiting.push(request);
            }
        }
        Ok(waiting)
    }

    /// False if it was settled already.
    pub(crate) fn settle_approval(&self, id: &str, state: &str) -> Result<bool> {
        self.durably(|| {
            Ok(self.execute(
                "UPDATE approvals SET state = ? WHERE id = ? AND state = 'waiting'",
                [state, id],
            )? > 0)
        })
    }

    pub(crate) fn approval_state(&self, id: &str) -> Result<Option<String>> {
        self.value("SELECT state FROM approvals WHERE id = ?", [id])
    }
}
