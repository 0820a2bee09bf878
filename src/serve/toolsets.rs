//! The tools that edit toolsets.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::changes::{list, make, text};
use super::{Call, Session};
use crate::edit::{Edit, Edited, Shared};
use crate::error::Result;
use crate::workspace::Change;

/// Create or change a toolset: a named list that tasks take as "@NAME" in allowed_tools. Only the parameters given change. Tasks that use it change with it.
#[derive(Deserialize, JsonSchema)]
pub(super) struct SaveToolset {
    name: String,
    /// Tool names, "server.tool", globs or "@group".
    tools: Option<Vec<String>>,
    /// Names and globs to leave out.
    deny: Option<Vec<String>>,
    description: Option<String>,
}

impl Call for SaveToolset {
    const NAME: &str = "save_toolset";
    const CHANGES_THINGS: bool = true;

    fn answer(self, session: &Session) -> Result<Value> {
        let changes = [
            text("description", self.description),
            list("tools", self.tools),
            list("deny", self.deny),
        ];
        change(session, &self.name, Some(changes.into_iter().flatten().collect()))
    }
}

/// Delete a toolset that no task uses.
#[derive(Deserialize, JsonSchema)]
pub(super) struct DeleteToolset {
    name: String,
}

impl Call for DeleteToolset {
    const NAME: &str = "delete_toolset";
    const CHANGES_THINGS: bool = true;

    fn answer(self, session: &Session) -> Result<Value> {
        change(session, &self.name, None)
    }
}

fn change(session: &Session, name: &str, changes: Option<Vec<Change>>) -> Result<Value> {
    let Edited { id, diff, notes, .. } = make(
        session,
        &Edit::Shared { kind: Shared::Toolset, name: name.trim_start_matches('@').into(), changes },
    )?;
    Ok(json!({"success": true, "toolset": format!("@{id}"), "diff": diff, "warnings": notes}))
}
