//! `tick`, at the moment when something is due.

use std::collections::HashMap;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};

use super::News;
use crate::error::Result;
use crate::scheduler::{self, Job};
use crate::store::{StateFolder, Store};
use crate::workspace::SchedulerKind;
use crate::{calendar, reconcile, run, tick};

/// The longest sleep: how soon an apply, a wake from suspend or a clock change is noticed.
const HEARTBEAT: Duration = Duration::from_secs(1);
const CHORES: Duration = Duration::from_secs(300);
/// A started run gets this long to claim its slot before it is started again.
const CLAIM_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Default)]
struct Firing {
    started: HashMap<(String, Option<Timestamp>), Instant>,
    last_error: Option<String>,
    chores: Option<(Instant, JoinHandle<()>)>,
}

pub(super) async fn fire_for_ever(store: &Store, tell: &dyn Fn(News)) {
    let mut firing = Firing::default();
    loop {
        let mut next = None;
        // Another scheduler has its own entry for `tick`.
        if let Some(installation) =
            store.installation().ok().filter(|it| it.scheduler == Some(SchedulerKind::Builtin))
        {
            let round = firing.round(store, tell);
            let error = round.as_ref().err().map(ToString::to_string);
            if let Some(error) = error.as_ref().filter(|_| error != firing.last_error) {
                tracing::error!("{error}");
            }
            (firing.last_error, next) = (error, round.ok().flatten());
            firing.see_to_chores(store, installation.pull);
        }
        let until_next = next.map(|next| {
            Duration::try_from(next.duration_since(calendar::now())).unwrap_or_default()
        });
        tokio::time::sleep(until_next.map_or(HEARTBEAT, |wait| wait.min(HEARTBEAT))).await;
    }
}

impl Firing {
    /// Returns when the next slot is.
    fn round(&mut self, store: &Store, tell: &dyn Fn(News)) -> Result<Option<Timestamp>> {
        let now = calendar::now();
        self.started.retain(|_, at| at.elapsed() < CLAIM_PATIENCE);
        let mut is_new = |task: &str, slot| {
            let key = (task.to_owned(), slot);
            !self.started.contains_key(&key) && self.started.insert(key, Instant::now()).is_none()
        };
        tick::tick(store, now, |task, slot| is_new(task, Some(slot)))?
            .iter()
            .for_each(|task| tell(News::Started(task)));
        let mut followers = run::Followers::default();
        followers.start(store, None, |task| is_new(task, None))?;
        if !followers.tasks.is_empty() {
            std::thread::spawn(|| followers.wait());
        }
        if std::fs::remove_file(store.folder.probe_request()).is_ok()
            && let Some((kind, site)) = reconcile::site_of(store, now)?
        {
            scheduler::open(kind, &site).start(&site.every(1, Job::Probe))?;
        }
        store.next_wake_after(now)
    }

    fn see_to_chores(&mut self, store: &Store, pull: Option<SignedDuration>) {
        let period = pull.map_or(CHORES, |pull| pull.unsigned_abs().min(CHORES));
        let has_mail = || store.has_due_notices(calendar::now()).unwrap_or(false);
        let is_time = |(began, thread): &(Instant, JoinHandle<()>)| {
            thread.is_finished() && (began.elapsed() >= period || has_mail())
        };
        if self.chores.as_ref().is_none_or(is_time) {
            self.chores = Some((
                Instant::now(),
                chores_apart(store.folder.clone(), self.last_error.is_none()),
            ));
        }
    }
}

/// On a thread of its own, so that a slow service delays no slot.
fn chores_apart(folder: StateFolder, is_well: bool) -> JoinHandle<()> {
    std::thread::spawn(move || {
        let work = |store: Store| {
            let pulled = tick::pull(&store, calendar::now(), SignedDuration::from_secs(1));
            tick::chores(&store, calendar::now(), is_well).and(pulled)
        };
        if let Err(error) = Store::open(folder).and_then(work) {
            tracing::error!("{error}");
            std::thread::sleep(CLAIM_PATIENCE);
        }
    })
}
