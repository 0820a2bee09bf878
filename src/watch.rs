//! The `builtin` scheduler: `tick`, at the moment when something is due.

use std::collections::HashMap;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crate::error::{Error, Result};
use crate::scheduler::{self, Job};
use crate::store::{StateFolder, Store};
use crate::workspace::SchedulerKind;
use crate::{calendar, process, reconcile, tick};

/// The longest sleep: how soon an apply, a wake from suspend or a clock change is noticed.
const HEARTBEAT: Duration = Duration::from_secs(1);
const CHORES: Duration = Duration::from_secs(300);
/// A started run gets this long to claim its slot before it is started again.
const CLAIM_PATIENCE: Duration = Duration::from_secs(30);

/// Fire schedules until asked to stop. Runs are processes of their own, and outlive it.
pub(crate) fn watch(store: &Store, on_ready: impl FnOnce(), on_start: impl Fn(&str)) -> Result<()> {
    let scheduler = store.installation()?.scheduler;
    if let Some(kind) = scheduler.filter(|kind| *kind != SchedulerKind::Builtin) {
        return Err(Error::new(format!(
            "{kind} fires this workspace's tasks, so there is nothing to watch for"
        ))
        .hint("to use `watch`, set scheduler = \"builtin\" and apply"));
    }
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
        on_ready();
        tokio::select! {
            _ = stop => Ok(()),
            () = fire_for_ever(store, on_start) => Ok(()),
        }
    })
}

async fn fire_for_ever(store: &Store, on_start: impl Fn(&str)) {
    let mut started: HashMap<_, Instant> = HashMap::new();
    let mut last_error = None;
    let mut chores: Option<(Instant, JoinHandle<()>)> = None;
    loop {
        let now = calendar::now();
        started.retain(|_, at| at.elapsed() < CLAIM_PATIENCE);
        let mut is_new = |task: &str, slot| {
            let key = (task.to_owned(), slot);
            !started.contains_key(&key) && started.insert(key, Instant::now()).is_none()
        };
        let round = tick::tick(store, now, &mut is_new).and_then(|tasks| {
            let followers =
                tick::resume_followers(store, |task| is_new(task, jiff::Timestamp::MIN))?;
            if !followers.is_empty() {
                std::thread::spawn(|| crate::run::wait_for(followers));
            }
            tasks.iter().for_each(|task| on_start(task));
            answer_probe(store)?;
            store.next_wake_after(now)
        });
        let error = round.as_ref().err().map(ToString::to_string);
        if let Some(error) = error.as_ref().filter(|_| error != last_error) {
            tracing::error!("{error}");
        }
        let has_mail = || store.has_due_notices(now).unwrap_or(false);
        let is_time = |(began, thread): &(Instant, JoinHandle<()>)| {
            thread.is_finished() && (began.elapsed() >= CHORES || has_mail())
        };
        if chores.as_ref().is_none_or(is_time) {
            chores = Some((Instant::now(), chores_apart(store.folder.clone(), error.is_none())));
        }
        last_error = error;
        let until_next = round.ok().flatten().map(|next| {
            Duration::try_from(next.duration_since(calendar::now())).unwrap_or_default()
        });
        tokio::time::sleep(until_next.map_or(HEARTBEAT, |wait| wait.min(HEARTBEAT))).await;
    }
}

/// On a thread of its own, so that a slow service delays no slot.
fn chores_apart(folder: StateFolder, is_well: bool) -> JoinHandle<()> {
    std::thread::spawn(move || {
        if let Err(error) =
            Store::open(folder).and_then(|store| tick::chores(&store, calendar::now(), is_well))
        {
            tracing::error!("{error}");
            std::thread::sleep(CLAIM_PATIENCE);
        }
    })
}

fn answer_probe(store: &Store) -> Result<()> {
    if std::fs::remove_file(store.folder.probe_request()).is_ok()
        && let Some((kind, site)) = reconcile::site_of(store, calendar::now())?
    {
        scheduler::open(kind, &site).start(&site.every(1, Job::Probe))?;
    }
    Ok(())
}
