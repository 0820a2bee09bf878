use jiff::SignedDuration;

use super::{Context, output};
use crate::error::{Error, Result};
use crate::{calendar, run, tick};

pub(super) fn tick(context: &Context) -> Result<()> {
    let tell = |error: &Error| {
        if context.is_from_scheduler() {
            context.tell_of_failure(None, error);
        }
    };
    let store = context.store_unattended(false).inspect_err(tell)?;
    let started = tick::tick(&store, calendar::now(), |_, _| true);
    let mut followers = run::Followers::default();
    let resumed = followers.start(&store, None, |_| true);
    // A person who runs this wants it to look now. A scheduler's ticks are five minutes apart, more or less.
    let leeway = if context.is_from_scheduler() {
        SignedDuration::from_secs(270)
    } else {
        SignedDuration::MAX
    };
    let deployed = tick::pull(&store, calendar::now(), leeway);
    let chores = tick::chores(&store, calendar::now(), started.is_ok());
    let names = std::mem::take(&mut followers.tasks);
    followers.wait()?;
    let started = [chores.inspect_err(tell).and(resumed).and(started)?, names].concat();
    let deployed = deployed?;
    if context.json {
        return output::json(&serde_json::json!({"started": started, "deployed": deployed}));
    }
    deployed.iter().try_for_each(|commit| output::line(format!("Deployed {commit:.8}.")))?;
    started.iter().try_for_each(|task| output::line(format!("Started {task}.")))
}
