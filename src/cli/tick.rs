use super::{Context, output};
use crate::error::Result;
use crate::{calendar, tick};

pub(super) fn tick(context: &Context) -> Result<()> {
    let store = context.store_unattended(false)?;
    let started = tick::tick(&store, calendar::now(), |_, _| true);
    tick::chores(&store, calendar::now(), started.is_ok())?;
    let started = started?;
    if context.json {
        return output::json(&serde_json::json!({"started": started}));
    }
    started.iter().try_for_each(|task| output::line(format!("Started {task}.")))
}
