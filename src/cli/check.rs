use serde_json::json;

use super::{Context, FAILURE, output};
use crate::calendar;
use crate::error::{Result, count};
use crate::workspace::{Sources, Workspace};

pub(super) fn check(context: &Context) -> Result<u8> {
    let loaded =
        Workspace::load(Sources::read(&context.root()?), calendar::machine_zone().as_ref());
    let problems =
        loaded.as_ref().map_or_else(|problems| problems, |workspace| &workspace.warnings);
    let tasks = loaded.as_ref().ok().map(|workspace| workspace.tasks.len());
    if context.json {
        output::json(&json!({"valid": loaded.is_ok(), "tasks": tasks, "problems": problems}))?;
    } else {
        output::problems(problems);
        match tasks {
            Some(tasks) => {
                output::line(format!("The workspace is valid, with {}.", count(tasks, "task")))?
            }
            None => {
                output::aside(format!("{} in the workspace", count(problems.errors(), "error")))
            }
        }
    }
    Ok(if loaded.is_ok() { 0 } else { FAILURE })
}
