//! Work that blocks, beside the one thread that runs the async code.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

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
