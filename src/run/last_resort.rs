//! Speaking up when the state itself has failed, so that the outbox cannot be used.

use std::sync::Arc;

use super::Home;
use crate::delivery::Courier;
use crate::error::{Error, Result};
use crate::record::{Execution, Message};
use crate::store::{StateFolder, Store};
use crate::workspace::{ChannelDef, Sources, Task, Workspace};
use crate::{calendar, paths, process};

/// For a run or a `tick` that could not even begin. The channels are taken from the files, since the applied ones may be out of reach.
pub(crate) fn could_not_start(folder: &StateFolder, task: Option<&str>, why: &Error) -> Result<()> {
    let Some(root) = folder.owner()? else { return Ok(()) };
    let sources = task
        .and_then(|id| Sources::read_task(&root, id).ok())
        .unwrap_or_else(|| Sources::read_shared(&root));
    let workspace = Workspace::load_what_is_valid(sources, None);
    let store = Store::in_memory(folder.clone())?;
    let home = Home::new(&store, root, &workspace.config)?;
    let title = task.map_or("runner's housekeeping could not start".into(), |id| {
        format!("Task {id} could not start")
    });
    let alert = Message::alert(title, &why.to_string(), "runner doctor", calendar::now());
    process::block_on(raise(
        &home.courier(&store, &workspace.config),
        task.and_then(|id| workspace.tasks.get(id)),
        alert,
    ))
}

/// For a run that could not be recorded. `report` was paid for, so it gets one try without the outbox.
pub(super) async fn unrecorded(
    courier: &Courier<'_>,
    task: &Task,
    run: &Execution,
    report: Option<&String>,
) -> Result<()> {
    for (channel, text) in task.channels.iter().filter_map(|channel| Some((channel, report?))) {
        let message = Message::report(&task.name, text, run);
        courier.send_now(channel, message).await.unwrap_or_else(|error| tracing::warn!("{error}"));
    }
    match run.alert() {
        Some(alert) => raise(courier, Some(task), alert).await,
        None => Ok(()),
    }
}

/// Once a day for a workspace. An empty file can be made on a full disk, and the temporary folder is often on another.
async fn raise(courier: &Courier<'_>, task: Option<&Task>, alert: Message) -> Result<()> {
    let workspace = paths::digest(courier.store.folder.path().as_os_str().as_encoded_bytes());
    let marker = std::env::temp_dir()
        .join(format!("runner-alerted-{workspace}-{}", calendar::now().strftime("%F")));
    if marker.exists() {
        return Ok(());
    }
    let own = task.map(|task| &task.channels[..]).filter(|channels| !channels.is_empty());
    let desktop = [Arc::new(ChannelDef::desktop())];
    let fallback =
        Some(courier.config.fallback_channel.as_slice()).filter(|channels| !channels.is_empty());
    for channel in fallback.or(own).unwrap_or(&desktop) {
        courier.send_now(channel, alert.clone()).await?;
        std::fs::File::create_new(&marker).ok();
    }
    Ok(())
}
