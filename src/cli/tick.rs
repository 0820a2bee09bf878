use super::{Context, output};
use crate::error::Result;
use crate::{calendar, tick};

pub(super) fn tick(context: &Context) -> Result<()> {
    let started = tick::tick(&context.store_unattended(false)?, calendar::now(), |_, _| true)?;
    if context.json {
        return output::json(&serde_json::json!({"started": started}));
    }
    started.iter().try_for_each(|task| output::line(format!("Started {task}.")))
}
