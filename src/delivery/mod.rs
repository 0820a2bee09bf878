//! Getting reports to people.

mod markdown;
mod outbox;
mod slack;

use std::time::Duration;

use futures_util::future::LocalBoxFuture;

pub(crate) use self::outbox::{due_channels, flush, resend};
use crate::error::{Error, Result};
use crate::secrets::Vault;
use crate::workspace::ChannelDef;

trait Channel {
    /// `Ok` only once the service has said that it has the message.
    fn send<'a>(&'a self, text: &'a str) -> LocalBoxFuture<'a, Result<(), Unsent>>;

    /// The time to leave between two messages.
    fn pace(&self) -> Duration;
}

struct Unsent {
    error: Error,
    /// How long the service asked to be left alone.
    wait: Option<Duration>,
}

impl From<Error> for Unsent {
    fn from(error: Error) -> Self {
        Self { error, wait: None }
    }
}

fn open(channel: &ChannelDef, vault: &Vault) -> Result<Box<dyn Channel>> {
    let opened = vault
        .resolve(std::slice::from_ref(channel.secret()))
        .and_then(|secret| slack::Slack::new(&channel.route, &secret));
    Ok(Box::new(opened.map_err(|error| error.during(format!("channel `{}`", channel.name)))?))
}

/// See that a report could be sent, before one is paid for.
pub(crate) fn preflight(channel: &ChannelDef, vault: &Vault) -> Result<()> {
    open(channel, vault).map(drop)
}

/// A Markdown report as the messages that carry it.
pub(crate) fn messages(report: &str) -> Vec<String> {
    let messages = markdown::split(&markdown::parse(report), &slack::MARKUP);
    // A report of link definitions alone renders as nothing.
    if messages.is_empty() {
        markdown::split(&[markdown::Block::Code(report.into())], &slack::MARKUP)
    } else {
        messages
    }
}
