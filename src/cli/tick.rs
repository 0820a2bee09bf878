use super::{Context, output};
use crate::error::Result;
use crate::{calendar, delivery, tick};

pub(super) fn tick(context: &Context) -> Result<()> {
    let store = context.store_unattended(false)?;
    let started = tick::tick(&store, calendar::now(), |_, _| true);
    delivery::resend(&store, calendar::now())?;
    let started = started?;
    if context.json {
        return output::json(&serde_json::json!({"started": started}));
    }
    started.iter().try_for_each(|task| output::line(format!("Started {task}.")))
}
