//! The end of what a server wrote to stderr, to explain its failure.

use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::process::ChildStderr;
use tokio::sync::watch;

use crate::secrets::redact;

const KEPT_BYTES: usize = 16 << 10;
const SHOWN_BYTES: usize = 2 << 10;

pub(super) struct Tail(watch::Receiver<Vec<u8>>);

impl Tail {
    /// Keep reading, or a talkative server would block on a full pipe.
    pub(super) fn follow(mut stderr: ChildStderr) -> Self {
        let (sender, receiver) = watch::channel(Vec::new());
        tokio::spawn(async move {
            let mut chunk = vec![0; KEPT_BYTES];
            while let Ok(length @ 1..) = stderr.read(&mut chunk).await {
                sender.send_modify(|kept| {
                    kept.extend(&chunk[..length]);
                    kept.drain(..kept.len().saturating_sub(KEPT_BYTES));
                });
            }
        });
        Self(receiver)
    }

    /// A clause to add to a message; empty if it wrote nothing.
    pub(super) async fn last_words(&self) -> String {
        let mut receiver = self.0.clone();
        tokio::time::timeout(Duration::from_millis(100), receiver.wait_for(|_| false)).await.ok();
        let kept = receiver.borrow();
        // More is kept than shown, so that a secret across the cut is still whole when it is redacted.
        let text = redact(String::from_utf8_lossy(&kept).trim()).into_owned();
        match &text[text.ceil_char_boundary(text.len().saturating_sub(SHOWN_BYTES))..] {
            "" => String::new(),
            words => format!("; its stderr ends:\n{words}"),
        }
    }
}
