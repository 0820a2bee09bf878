//! What `tick` does besides starting tasks. Any of it may wait on the network.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use crate::error::{Error, Result};
use crate::run::Home;
use crate::secrets::{Secret, Vault};
use crate::store::{Store, Wanted};
use crate::{http, process};

const DAY: SignedDuration = SignedDuration::from_hours(24);
const BEAT: SignedDuration = SignedDuration::from_mins(1);

/// Send what is due, and once a day clear old logs and renew logins. With `is_well`, say so to the heartbeat's address.
pub(crate) fn chores(store: &Store, now: Timestamp, is_well: bool) -> Result<()> {
    let installation = store.installation()?;
    if installation.scheduler.is_none() {
        return Ok(());
    }
    let is_new_day = store.take_turn("daily_chores", DAY - BEAT, now)?;
    let pruned = match installation.log_retention_days {
        days @ 1.. if is_new_day => store.prune(now - DAY * i32::from(days)),
        _ => Ok(()),
    };
    // `watch` comes here whenever there is something to send.
    let beats = is_well && installation.has_heartbeat && store.take_turn("heartbeat", BEAT, now)?;
    if !(is_new_day || beats || store.has_due_notices(now)?) {
        return pruned;
    }
    // By the channels as they are now applied, so that mending one heals its backlog.
    let config = store.load_shared()?.config;
    let home = Home::applied(store, &config)?;
    let courier = home.courier(store, &config);
    let send = async {
        if is_new_day {
            courier.keep_logins_alive().await?;
        }
        courier.deliver(Wanted::Due).await
    };
    let beat = async {
        if let Some(url) = config.heartbeat_url.as_ref().filter(|_| beats)
            && let Err(error) = ping(url, courier.vault).await
        {
            tracing::warn!("the heartbeat did not get through: {error}");
        }
    };
    process::block_on(async { tokio::join!(send, beat).0 }).and(pruned)
}

async fn ping(url: &Secret, vault: &Vault) -> Result<()> {
    let url = http::parse_url(&vault.value(url)?)?;
    let request = http::client(&url)?.get(url).timeout(Duration::from_secs(10));
    let status = request.send().await.map_err(http::transport_error)?.status();
    if status.is_success() { Ok(()) } else { Err(Error::new(format!("HTTP {status}"))) }
}
