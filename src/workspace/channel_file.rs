//! A `[channels.NAME]` table as it is written.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::values::List;
use crate::secrets::Secret;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ChannelFile {
    /// The service.
    #[serde(rename = "type")]
    #[schemars(required)]
    pub kind: Option<ChannelKind>,
    /// slack, discord, webhook: the address to post to.
    pub url: Option<Secret>,
    /// slack, telegram: a bot's token.
    pub token: Option<Secret>,
    /// slack: where the bot posts. mcp: the server's id for the channel.
    pub channel: Option<String>,
    /// telegram: a chat's id, or "@name".
    pub chat_id: Option<ChatId>,
    /// slack, telegram, kakaotalk: where the API is. Default: the service's own address.
    pub base_url: Option<String>,
    /// webhook: sent with every request.
    #[serde(default)]
    pub headers: BTreeMap<String, Secret>,
    /// email: the SMTP server.
    pub host: Option<String>,
    /// email: the server's port. Default: 587, or 465 with tls. kakaotalk: the login's port. Default: 9876.
    pub port: Option<u16>,
    /// email. Default: tls on port 465, none on this machine, and else starttls.
    pub security: Option<Security>,
    /// email. Default: the address in `from`.
    pub username: Option<Secret>,
    /// email.
    pub password: Option<Secret>,
    /// email: the sender.
    pub from: Option<String>,
    /// email, mcp: the recipients.
    pub to: Option<List>,
    /// email, mcp: a template for a report's subject. Default: the task's name.
    pub subject: Option<String>,
    /// kakaotalk: the app's REST API key.
    pub client_id: Option<Secret>,
    /// kakaotalk: if the app has one.
    pub client_secret: Option<Secret>,
    /// kakaotalk: in place of `runner channel login`.
    pub refresh_token: Option<Secret>,
    /// kakaotalk: where a message's button leads, on a domain that the app has registered.
    pub link: Option<String>,
    /// file: a template for the file's path.
    pub path: Option<String>,
    /// file: what a report does to a file that exists. Default: append.
    pub mode: Option<WriteMode>,
    /// mcp: the server that has `send_message`.
    pub server: Option<String>,
    /// mcp: split reports into messages of this many characters. Default: one message.
    pub max_length: Option<NonZeroU32>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ChannelKind {
    Slack,
    Telegram,
    Discord,
    Email,
    Kakaotalk,
    Webhook,
    File,
    Desktop,
    Mcp,
}

impl std::fmt::Display for ChannelKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a number, or text in quotes")]
pub(super) enum ChatId {
    Number(i64),
    Name(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Security {
    Starttls,
    Tls,
    None,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum WriteMode {
    Append,
    Replace,
}

impl ChannelFile {
    /// Each key that is set, with the types that take it.
    pub(super) fn keys_set(&self) -> impl Iterator<Item = (&'static str, &'static [ChannelKind])> {
        use ChannelKind::{Discord, Email, File, Kakaotalk, Mcp, Slack, Telegram, Webhook};
        let keys: [(_, _, &[_]); 22] = [
            ("url", self.url.is_some(), &[Slack, Discord, Webhook]),
            ("token", self.token.is_some(), &[Slack, Telegram]),
            ("channel", self.channel.is_some(), &[Slack, Mcp]),
            ("chat_id", self.chat_id.is_some(), &[Telegram]),
            ("base_url", self.base_url.is_some(), &[Slack, Telegram, Kakaotalk]),
            ("headers", !self.headers.is_empty(), &[Webhook]),
            ("host", self.host.is_some(), &[Email]),
            ("port", self.port.is_some(), &[Email, Kakaotalk]),
            ("security", self.security.is_some(), &[Email]),
            ("username", self.username.is_some(), &[Email]),
            ("password", self.password.is_some(), &[Email]),
            ("from", self.from.is_some(), &[Email]),
            ("to", self.to.is_some(), &[Email, Mcp]),
            ("subject", self.subject.is_some(), &[Email, Mcp]),
            ("client_id", self.client_id.is_some(), &[Kakaotalk]),
            ("client_secret", self.client_secret.is_some(), &[Kakaotalk]),
            ("refresh_token", self.refresh_token.is_some(), &[Kakaotalk]),
            ("link", self.link.is_some(), &[Kakaotalk]),
            ("path", self.path.is_some(), &[File]),
            ("mode", self.mode.is_some(), &[File]),
            ("server", self.server.is_some(), &[Mcp]),
            ("max_length", self.max_length.is_some(), &[Mcp]),
        ];
        keys.into_iter().filter(|(_, set, _)| *set).map(|(key, _, kinds)| (key, kinds))
    }
}
