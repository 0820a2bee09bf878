use super::{Context, output};
use crate::error::Result;
use crate::{calendar, run, tick};

pub(super) fn tick(context: &Context) -> Result<()> {
    let store = context.store_unattended(false)?;
    let started = tick::tick(&store, calendar::now(), |_, _| true);
    let followers = tick::resume_followers(&store, |_| true)?;
    let chores = tick::chores(&store, calendar::now(), started.is_ok());
    let names: Vec<String> = followers.iter().map(|(task, _)| task.clone()).collect();
    run::wait_for(followers);
    let started = [chores.and(started)?, names].concat();
    if context.json {
        return output::json(&serde_json::json!({"started": started}));
    }
    started.iter().try_for_each(|task| output::line(format!("Started {task}.")))
}
