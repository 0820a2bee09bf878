use jiff::SignedDuration;

use super::{Context, output};
use crate::error::Result;
use crate::{calendar, run, tick};

pub(super) fn tick(context: &Context) -> Result<()> {
    let store = context.store_unattended(false)?;
    let started = tick::tick(&store, calendar::now(), |_, _| true);
    let followers = tick::resume_followers(&store, |_| true)?;
    // A person who runs this wants it to look now. A scheduler's ticks are five minutes apart, more or less.
    let leeway = if context.is_from_scheduler() {
        SignedDuration::from_secs(270)
    } else {
        SignedDuration::MAX
    };
    let deployed = tick::pull(&store, calendar::now(), leeway);
    let chores = tick::chores(&store, calendar::now(), started.is_ok());
    let names: Vec<String> = followers.iter().map(|(task, _)| task.clone()).collect();
    run::wait_for(followers);
    let started = [chores.and(started)?, names].concat();
    let deployed = deployed?;
    if context.json {
        return output::json(&serde_json::json!({"started": started, "deployed": deployed}));
    }
    deployed.iter().try_for_each(|commit| output::line(format!("Deployed {commit:.8}.")))?;
    started.iter().try_for_each(|task| output::line(format!("Started {task}.")))
}
