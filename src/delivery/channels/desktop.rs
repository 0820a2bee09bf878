//! The desktop's notifications.

use std::time::Duration;

use futures_util::future::LocalBoxFuture;

use super::{Channel, Letter, Sent};
use crate::delivery::text::{Markup, escape_html};
use crate::error::{Context, Error};

/// A Windows toast may have 5 KB in all. Linux desktops read HTML in a notification, images included.
pub(super) const MARKUP: Markup = if cfg!(any(windows, target_os = "macos")) {
    Markup { limit: 1000, ..Markup::PLAIN }
} else {
    Markup {
        limit: 1000,
        span: |text, _| escape_html(text),
        code_block: escape_html,
        ..Markup::PLAIN
    }
};

pub(super) struct Desktop;

impl Channel for Desktop {
    fn markup(&self) -> Option<Markup> {
        Some(MARKUP)
    }

    fn send<'a>(&'a self, text: &'a str, letter: &'a Letter) -> LocalBoxFuture<'a, Sent> {
        Box::pin(async move {
            let subject = letter.subject(None)?;
            let body = text.strip_prefix(&format!("{subject}\n\n")).unwrap_or(text).to_owned();
            let show = tokio::task::spawn_blocking(move || {
                let mut notification = notify_rust::Notification::new();
                notification.appname("runner").summary(&subject).body(&body);
                notification.show().map(drop).context(|| "cannot show a notification")
            });
            let shown = tokio::time::timeout(Duration::from_secs(5), show).await;
            let shown = shown.map_err(|_| Error::new("the desktop does not answer"))?;
            shown.context(|| "cannot show a notification")??;
            Ok(Duration::ZERO)
        })
    }
}
