//! Noticing that the definitions have changed. Events are only hints: what counts is a look at the files.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};

use notify::{Config, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Notify;
use tokio::time::timeout;

use super::News;
use crate::error::{Context, Result};
use crate::git::Git;
use crate::record::{Message, Trouble};
use crate::store::Store;
use crate::workspace::{self, Sources};
use crate::{calendar, process, reconcile};

/// An editor's save and a checkout are each a burst of events.
const QUIET: Duration = Duration::from_millis(60);
const LONGEST_BURST: Duration = Duration::from_secs(5);
/// Some editors move a file away before they write it, so a file that is gone gets a second look.
const SECOND_LOOK: Duration = Duration::from_millis(200);
/// Between looks that no event has asked for. A large workspace gets longer, to keep idling cheap.
const RESCAN: Duration = Duration::from_secs(5);
const RESCAN_PER_COST: u32 = 2000;
const RETRY: Duration = Duration::from_secs(60);
/// Whoever made a mistake has had time to see it, and has probably left.
const ALERT_AFTER: Duration = Duration::from_secs(15 * 60);

pub(super) struct Applier<'a> {
    store: &'a Store,
    root: &'a Path,
    program: PathBuf,
    /// None if the system has no watches to give; the rescans then do the work.
    watcher: Option<RecommendedWatcher>,
    event: Arc<Notify>,
    /// The files at the last try.
    tried: Option<workspace::Stamp>,
    /// Why the files are not applied, and since when.
    obstacle: Option<(String, Instant)>,
    retry_at: Option<Instant>,
}

impl<'a> Applier<'a> {
    pub(super) fn new(store: &'a Store, root: &'a Path) -> Result<Self> {
        let event = Arc::new(Notify::new());
        let (bell, top, git) =
            (Arc::clone(&event), root.to_owned(), Git::of(root).map(|git| git.folder));
        let matters = move |path: &PathBuf| {
            path.strip_prefix(&top).is_ok_and(workspace::is_definition)
                || git.as_ref().is_some_and(|git| path.starts_with(git))
        };
        let ring = move |event: notify::Result<notify::Event>| {
            if event
                .ok()
                .is_none_or(|event| event.need_rescan() || event.paths.iter().any(&matters))
            {
                bell.notify_one();
            }
        };
        // Without the mask, reading the files would raise events too.
        let watcher =
            RecommendedWatcher::new(ring, Config::default().with_event_kinds(EventKindMask::CORE));
        let watcher = watcher
            .inspect_err(|error| {
                tracing::warn!("changes are noticed only every few seconds: {error}")
            })
            .ok();
        Ok(Self {
            store,
            root,
            program: process::stable_program()?,
            watcher,
            event,
            tried: None,
            obstacle: None,
            retry_at: None,
        })
    }

    pub(super) async fn apply_for_ever(&mut self, tell: &dyn Fn(News)) {
        loop {
            self.watch_folders();
            let began = Instant::now();
            let stamp = Sources::stamp(self.root);
            let pause = RESCAN.max(began.elapsed() * RESCAN_PER_COST).min(RETRY);
            if let Err(error) = self.consider(stamp, tell).await {
                self.report(error.to_string(), tell);
            }
            if timeout(pause, self.event.notified()).await.is_ok() {
                let burst = Instant::now();
                while burst.elapsed() < LONGEST_BURST
                    && timeout(QUIET, self.event.notified()).await.is_ok()
                {}
            }
        }
    }

    /// A folder may be new, or have been replaced, since the last time.
    fn watch_folders(&mut self) {
        let Some(watcher) = &mut self.watcher else { return };
        let watched = watcher.watched_paths().unwrap_or_default();
        let flat =
            [self.root.to_owned()].into_iter().chain(Git::of(self.root).map(|git| git.folder));
        let deep = Sources::folders().map(|name| (self.root.join(name), RecursiveMode::Recursive));
        for (path, mode) in flat.map(|path| (path, RecursiveMode::NonRecursive)).chain(deep) {
            if path.is_dir()
                && watched.iter().all(|known| known.path != path)
                && let Err(error) = watcher.watch(&path, mode)
            {
                tracing::debug!("cannot watch {}: {error}", path.display());
            }
        }
    }

    async fn consider(&mut self, mut stamp: workspace::Stamp, tell: &dyn Fn(News)) -> Result<()> {
        if let Some(reason) = reconcile::hold(self.root, &self.store.installation()?) {
            // Git takes its lock for a moment all the time, as for an editor's status bar.
            if self.tried != Some(stamp) {
                (self.tried, self.retry_at) = (None, None);
                self.report(reason.to_string(), tell);
            }
            return Ok(());
        }
        if self.tried == Some(stamp) && self.retry_at.is_none_or(|at| at > Instant::now()) {
            return Ok(());
        }
        if self.tried.is_some_and(|tried| stamp.files < tried.files) {
            tokio::time::sleep(SECOND_LOOK).await;
            stamp = Sources::stamp(self.root);
        }
        (self.tried, self.retry_at) = (Some(stamp), Some(Instant::now() + RETRY));
        // In a process of its own, which gives back the memory that a large workspace takes.
        let mut command = std::process::Command::new(&self.program);
        process::without_window(&mut command)
            .arg("-C")
            .arg(self.root)
            .args(["apply", "--watched"])
            .stdin(Stdio::null());
        let done = tokio::process::Command::from(command)
            .output()
            .await
            .context(|| "cannot start runner")?;
        let (plan, remarks) =
            (String::from_utf8_lossy(&done.stdout), String::from_utf8_lossy(&done.stderr));
        let now = calendar::now();
        if !done.status.success() {
            self.report(remarks.trim().trim_start_matches("error: ").to_owned(), tell);
            if self.obstacle.as_ref().is_some_and(|(_, since)| since.elapsed() >= ALERT_AFTER) {
                let alert = Message::alert(
                    "The files are not applied".into(),
                    &remarks,
                    "runner plan",
                    now,
                );
                self.store.raise(Trouble::Files, alert, now)?;
            }
            return Ok(());
        }
        self.retry_at = None;
        match (self.obstacle.take(), plan.is_empty()) {
            (_, false) => tell(News::Applied(&format!("{remarks}{plan}"))),
            (Some(_), true) => tell(News::Clear),
            (None, true) => {}
        }
        self.store.resolve(Trouble::Files, now)
    }

    /// Each reason is told once.
    fn report(&mut self, reason: String, tell: &dyn Fn(News)) {
        if self.obstacle.as_ref().is_none_or(|(told, _)| *told != reason) {
            tell(News::Held(&reason));
            self.obstacle = Some((reason, Instant::now()));
        }
    }
}
