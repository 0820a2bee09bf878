//! The tools that read and edit specialists.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::changes::{list, make, numbers, text};
use super::{Call, Session};
use crate::edit::{Edit, Edited, Shared};
use crate::error::{Error, Result};
use crate::workspace::{Change, Sources, Specialist, Workspace};

/// Create or change a specialist: a sub-agent that tasks name in `specialists` and delegate to. Only the parameters given change; "__remove__" clears one. Tasks that use it change with it.
#[derive(Deserialize, JsonSchema)]
pub(super) struct SaveSpecialist {
    name: String,
    /// What it does, for the delegating model. A new specialist needs this.
    description: Option<String>,
    /// When to delegate to it. This goes into the delegating model's system prompt.
    routing: Option<String>,
    /// Its instructions. A Jinja template, in which {{ query }} is the request.
    system_prompt: Option<String>,
    display_name: Option<String>,
    /// An emoji.
    icon: Option<String>,
    /// Default: the delegating task's.
    model_name: Option<String>,
    mcp_servers: Option<Vec<String>>,
    folders: Option<Vec<String>>,
    knowledge: Option<Vec<String>>,
    /// As for a task.
    allowed_tools: Option<Vec<String>>,
    /// Default 10.
    max_rounds: Option<u32>,
    /// Default 120.
    timeout_seconds: Option<u32>,
    #[schemars(skip)]
    cleared_numbers: Vec<String>,
}

impl Call for SaveSpecialist {
    const NAME: &str = "save_specialist";
    const CHANGES_THINGS: bool = true;

    fn answer(self, session: &Session) -> Result<Value> {
        let changes = [
            text("display_name", self.display_name),
            text("icon", self.icon),
            text("description", self.description),
            text("routing", self.routing),
            text("model", self.model_name),
            list("mcp_servers", self.mcp_servers),
            list("folders", self.folders),
            list("knowledge", self.knowledge),
            list("allowed_tools", self.allowed_tools),
            text("system_prompt", self.system_prompt),
        ];
        let limits = [
            ("max_rounds", self.max_rounds.map(Into::into)),
            ("timeout_seconds", self.timeout_seconds.map(Into::into)),
        ];
        change(
            session,
            self.name,
            Some(
                changes
                    .into_iter()
                    .flatten()
                    .chain(numbers(limits, &self.cleared_numbers))
                    .collect(),
            ),
        )
    }
}

/// Delete a specialist that no task uses.
#[derive(Deserialize, JsonSchema)]
pub(super) struct DeleteSpecialist {
    name: String,
}

impl Call for DeleteSpecialist {
    const NAME: &str = "delete_specialist";
    const CHANGES_THINGS: bool = true;

    fn answer(self, session: &Session) -> Result<Value> {
        change(session, self.name, None)
    }
}

/// Read a specialist's file. list_options has their names.
#[derive(Deserialize, JsonSchema)]
pub(super) struct GetSpecialist {
    name: String,
}

impl Call for GetSpecialist {
    const NAME: &str = "get_specialist";

    fn answer(self, session: &Session) -> Result<Value> {
        let workspace =
            Workspace::load(Sources::read_shared(session.server.location.require()?), None)?;
        let specialist = workspace
            .config
            .specialist(&self.name)?
            .ok_or_else(|| Error::new("the specialist is invalid"))?;
        let own = workspace.sources.text(&specialist.path).map(|text| &**text);
        Ok(
            json!({"name": specialist.name, "path": specialist.path, "comes_with_runner": own.is_none(), "file": own.or(Specialist::shipped_text(&specialist.path))}),
        )
    }
}

fn change(session: &Session, name: String, changes: Option<Vec<Change>>) -> Result<Value> {
    let Edited { id, diff, notes, .. } =
        make(session, &Edit::Shared { kind: Shared::Specialist, name, changes })?;
    Ok(json!({"success": true, "specialist": id, "diff": diff, "warnings": notes}))
}
