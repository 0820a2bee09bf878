//! Applying the files whenever they change, and being the `builtin` scheduler.

mod files;
mod firing;

use std::path::Path;
use std::time::Duration;

use crate::error::{Error, Result};
use crate::process;
use crate::store::Store;

/// What a person at the terminal is told.
pub(crate) enum News<'a> {
    Ready,
    Started(&'a str),
    /// The plan that was carried out, as `apply` prints it.
    Applied(&'a str),
    /// Why the files are not applied.
    Held(&'a str),
    /// Nothing is in the way any more, and nothing had to change.
    Clear,
}

/// Watch until asked to stop. Runs are processes of their own, and outlive it. Without `root`, nothing is applied.
pub(crate) fn watch(store: &Store, root: Option<&Path>, tell: &dyn Fn(News)) -> Result<()> {
    // A check for a running watch holds this lock for an instant, hence the second try.
    let again = || {
        std::thread::sleep(Duration::from_millis(100));
        store.folder.try_lock_watch()
    };
    let lock = store.folder.try_lock_watch()?.map_or_else(again, |lock| Ok(Some(lock)))?;
    let _lock =
        lock.ok_or_else(|| Error::new("another `runner watch` is running for this workspace"))?;
    process::block_on(async {
        let stop = process::stop_request()?;
        let mut applier = root.map(|root| files::Applier::new(store, root)).transpose()?;
        tell(News::Ready);
        let apply = async {
            match &mut applier {
                Some(applier) => applier.apply_for_ever(tell).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            _ = stop => {}
            () = apply => {}
            () = firing::fire_for_ever(store, tell) => {}
        }
        // An apply that is under way is left to finish.
        store.folder.lock_changes().map(drop)
    })
}
