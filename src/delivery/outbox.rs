//! Sending what waits in the outbox: in order, at the service's pace, and each part until it is acknowledged.

use std::time::Duration;

use futures_util::future::join_all;
use jiff::{SignedDuration, Timestamp};
use tokio::time::{Instant, sleep};

use super::{Channel, Unsent, open};
use crate::error::{Error, Kind, Result};
use crate::record::Notice;
use crate::secrets::{Vault, redact};
use crate::store::Store;
use crate::workspace::{ChannelDef, Workspace};
use crate::{calendar, process};

/// A run tries this often and waits this long at most; then `tick` takes over.
const QUICK_TRIES: u32 = 3;
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const TURN_PATIENCE: Duration = Duration::from_secs(30);
/// Below `tick`'s five minutes, so that each tick tries.
const PAUSE: SignedDuration = SignedDuration::from_mins(1);

/// How long reports wait for a channel that is no longer defined.
const RETIRED_CHANNEL_GRACE: SignedDuration = SignedDuration::from_hours(7 * 24);

/// Send a run's own report, or its request for approval. Returns why any of it is still waiting.
pub(crate) async fn flush(
    store: &Store,
    channels: &[std::sync::Arc<ChannelDef>],
    vault: &Vault,
    execution: &str,
) -> Result<Option<String>> {
    let sends = channels
        .iter()
        .map(|channel| drain(store, &channel.name, open(channel, vault), Some(execution)));
    join_all(sends).await.into_iter().collect::<Result<()>>()?;
    store.delivery_error(execution)
}

/// Try again whatever is due, by the channels as they are now applied, so that mending one heals its backlog.
pub(crate) fn resend(store: &Store, now: Timestamp) -> Result<()> {
    let due = due_channels(store, now)?;
    let Some(root) = store.folder.owner()?.filter(|_| !due.is_empty()) else { return Ok(()) };
    let config = Workspace::load(store.sources(&store.installation()?.shared)?, None)?.config;
    let vault = store.folder.vault(&root);
    config.watch_secrets(&vault);
    for retired in due.iter().filter(|name| config.channels.get(name).is_err()) {
        store.discard_unsent(retired, now - RETIRED_CHANNEL_GRACE)?;
    }
    let channel = |name: &str| {
        open(
            &*config.channels.get(name)?.ok_or_else(|| Error::new("the channel is invalid"))?,
            &vault,
        )
    };
    process::block_on(async {
        join_all(due.iter().map(|name| drain(store, name, channel(name), None)))
            .await
            .into_iter()
            .collect()
    })
}

pub(crate) fn due_channels(store: &Store, now: Timestamp) -> Result<Vec<String>> {
    let mut due = Vec::new();
    for name in store.waiting_channels()? {
        if store.next_notices(&name)?.iter().any(|notice| is_due(notice, now)) {
            due.push(name);
        }
    }
    Ok(due)
}

/// A time far ahead was set by a clock that was wrong.
fn is_due(notice: &Notice, now: Timestamp) -> bool {
    notice.next_try <= now || notice.next_try > now + SignedDuration::from_hours(2)
}

async fn drain(
    store: &Store,
    name: &str,
    channel: Result<Box<dyn Channel>>,
    only: Option<&str>,
) -> Result<()> {
    let began = Instant::now();
    let _turn = loop {
        match store.folder.try_lock_channel(name)? {
            Some(lock) => break lock,
            None if only.is_none() || began.elapsed() > TURN_PATIENCE => return Ok(()),
            None => sleep(Duration::from_millis(25)).await,
        }
    };
    // A report that the service refuses must not hold up the others.
    let mut given_up: Vec<String> = Vec::new();
    let mut pause = Duration::ZERO;
    loop {
        let wanted = |notice: &Notice| {
            !given_up.contains(&notice.execution)
                && only.map_or_else(|| is_due(notice, calendar::now()), |id| id == notice.execution)
        };
        let Some(notice) = store.next_notices(name)?.into_iter().find(wanted) else {
            return Ok(());
        };
        sleep(pause).await;
        let outcome = match &channel {
            Ok(channel) => {
                pause = channel.pace();
                send(&**channel, &notice.text, if only.is_some() { QUICK_TRIES } else { 1 }).await
            }
            Err(error) => Err(error.clone().into()),
        };
        let Err(Unsent { error, wait }) = outcome else {
            store.mark_sent(&notice)?;
            continue;
        };
        let message =
            if channel.is_ok() { format!("channel `{name}`: {error}") } else { error.to_string() };
        let asked = wait
            .and_then(|wait| SignedDuration::try_from(wait).ok())
            .map(|wait| wait.min(SignedDuration::from_hours(1)));
        store.mark_unsent(&notice, &redact(&message), calendar::now() + asked.unwrap_or(PAUSE))?;
        tracing::info!(execution = notice.execution, "the report is not delivered yet: {message}");
        if error.kind == Kind::Passing {
            return Ok(());
        }
        given_up.push(notice.execution);
    }
}

async fn send(channel: &dyn Channel, text: &str, tries: u32) -> Result<(), Unsent> {
    for _ in 1..tries {
        match channel.send(text).await {
            Err(Unsent { error, wait })
                if error.kind == Kind::Passing && wait.is_none_or(|wait| wait <= LONGEST_WAIT) =>
            {
                sleep(wait.unwrap_or(channel.pace())).await;
            }
            outcome => return outcome,
        }
    }
    channel.send(text).await
}
