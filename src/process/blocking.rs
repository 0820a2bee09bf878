//! Work that blocks, beside the one thread that runs the async code.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex};

use crate::error::{Context, Result};

/// Tells blocking work that nobody waits for it any more.
#[derive(Clone, Default)]
pub(crate) struct Cancelled(Arc<AtomicBool>);

impl Cancelled {
    pub(crate) fn is_set(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// Do work on another thread, so that the run's timeout and other calls go on.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce(Cancelled) -> Result<T> + Send + 'static,
) -> Result<T> {
    struct SetOnDrop(Cancelled);
    impl Drop for SetOnDrop {
        fn drop(&mut self) {
            self.0.0.store(true, Ordering::Relaxed);
        }
    }
    let guard = SetOnDrop(Cancelled::default());
    let cancelled = guard.0.clone();
    tokio::task::spawn_blocking(move || work(cancelled)).await.context(|| "it crashed")?
}

/// `work` on each item, in their order. Many items are shared among the cores.
pub(crate) fn map_shared<'a, T: Sync, R: Send>(
    items: &'a [T],
    work: impl Fn(&'a T) -> R + Sync,
) -> Vec<R> {
    const WORTH_A_THREAD: usize = 100;
    const SHARE: usize = 16;
    if items.len() < 2 * WORTH_A_THREAD {
        return items.iter().map(work).collect();
    }
    // Asking reads several files.
    static CORES: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    // Each takes the next share when it is free, since a new thread starts late and slowly.
    let shares = Mutex::new(items.chunks(SHARE).enumerate());
    let take_shares = || {
        let next = || shares.lock().ok()?.next();
        let do_share =
            |(place, share): (_, &'a [T])| (place, Vec::from_iter(share.iter().map(&work)));
        std::iter::from_fn(next).map(do_share).collect::<Vec<_>>()
    };
    let mut done = std::thread::scope(|scope| {
        let threads = 1..CORES.min(items.len() / WORTH_A_THREAD);
        let others: Vec<_> = threads.map(|_| scope.spawn(take_shares)).collect();
        let mut done = take_shares();
        for thread in others {
            done.extend(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        done
    });
    done.sort_by_key(|(place, _)| *place);
    done.into_iter().flat_map(|(_, results)| results).collect()
}
