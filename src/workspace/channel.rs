//! A `[channels.NAME]` table, checked.

use reqwest::Url;

use super::document::Document;
use super::files::{ChannelFile, ChannelKind};
use super::server::{check_secret, check_url};
use crate::error::Error;
use crate::http;
use crate::secrets::Secret;

pub(crate) struct ChannelDef {
    pub name: String,
    pub route: Route,
}

pub(crate) enum Route {
    SlackWebhook { url: Secret },
    SlackBot { token: Secret, channel: String, api_root: Url },
}

impl ChannelDef {
    pub(super) fn check(name: &str, file: ChannelFile, doc: &mut Document) -> Option<Self> {
        let key = |key| ["channels", name, key];
        let ChannelKind::Slack = doc.require(&key("type"), file.kind, "\"slack\"")?;
        let route = match (file.url, file.token) {
            (Some(url), None) if file.channel.is_none() && file.base_url.is_none() => {
                check_url(&key("url"), &url, doc);
                Route::SlackWebhook { url }
            }
            (None, Some(token)) => {
                check_secret(&key("token"), &token, doc);
                let channel = doc.require(&key("channel"), file.channel, "\"#reports\"");
                let api_root = doc.accept(
                    &key("base_url"),
                    http::parse_url(file.base_url.as_deref().unwrap_or("https://slack.com/api")),
                );
                Route::SlackBot { token, channel: channel?, api_root: api_root? }
            }
            _ if doc.dropped(&key("url")) || doc.dropped(&key("token")) => return None,
            _ => {
                let error = Error::new(
                    "a Slack channel needs either `url` alone, or `token` and `channel`",
                );
                doc.error(
                    &["channels", name],
                    error.hint("an incoming webhook's `url` already names its channel"),
                );
                return None;
            }
        };
        Some(Self { name: name.to_owned(), route })
    }

    pub(crate) fn kind(&self) -> &'static str {
        "slack"
    }

    /// Whoever has it can post, so even an address is treated as a key.
    pub(crate) fn secret(&self) -> &Secret {
        match &self.route {
            Route::SlackWebhook { url } => url,
            Route::SlackBot { token, .. } => token,
        }
    }

    pub(super) fn describe(&self) -> String {
        let target = match &self.route {
            Route::SlackWebhook { .. } => "webhook".into(),
            Route::SlackBot { channel, api_root, .. } => {
                format!("{channel} at {}", http::origin(api_root))
            }
        };
        format!("channel {} ({} {target}, {})", self.name, self.kind(), self.secret().describe())
    }
}
