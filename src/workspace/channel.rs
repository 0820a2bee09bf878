//! A `[channels.NAME]` table, checked.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::tz::TimeZone;
use lettre::message::Mailbox;
use reqwest::Url;
use serde::Serialize;

use super::channel_file::{ChannelFile, ChatId, WriteMode};
use super::document::Document;
use super::named::Named;
use super::server::{check_secret, check_table, check_url};
use super::values::List;
use super::{ChannelKind, Security, Server};
use crate::error::{Error, quoted};
use crate::http;
use crate::secrets::Secret;
use crate::template::{Engine, Includes};

const LEAST_MAX_LENGTH: usize = 100;

pub(crate) struct ChannelDef {
    pub name: String,
    pub kind: ChannelKind,
    pub route: Route,
}

pub(crate) enum Route {
    SlackWebhook { url: Secret },
    SlackBot { token: Secret, channel: String, api_root: Url },
    Telegram { token: Secret, chat_id: String, api_root: Url },
    Discord { url: Secret },
    Email(Box<Mail>),
    Kakao(Box<KakaoApp>),
    Webhook { url: Secret, headers: BTreeMap<String, Secret> },
    File { path: String, replace: bool },
    Desktop,
    Mcp(Relay),
}

pub(crate) struct Mail {
    pub host: String,
    pub port: u16,
    pub security: Security,
    /// The user name and the password.
    pub login: Option<(Secret, Secret)>,
    pub from: Mailbox,
    pub to: Vec<Mailbox>,
    pub subject: Option<String>,
}

pub(crate) struct KakaoApp {
    pub client_id: Secret,
    pub client_secret: Option<Secret>,
    pub refresh_token: Option<Secret>,
    pub link: Url,
    pub port: u16,
    pub api_root: Url,
    pub login_root: Url,
}

/// A server that passes messages on.
pub(crate) struct Relay {
    pub server: Arc<Server>,
    pub channel: Option<String>,
    pub to: Vec<String>,
    pub subject: Option<String>,
    pub max_length: Option<usize>,
}

/// What a channel's `path` and `subject` see. A report's text is not among it.
#[derive(Clone, Default, Serialize)]
pub(crate) struct Label {
    pub task: LabelTask,
    pub execution: String,
    pub scheduled_at: String,
    pub now: String,
}

#[derive(Clone, Default, Serialize)]
pub(crate) struct LabelTask {
    pub id: String,
    pub name: String,
}

impl ChannelDef {
    /// Where alerts go that have no other place.
    pub(crate) const DESKTOP: &str = "(desktop)";

    pub(crate) fn desktop() -> Self {
        Self { name: Self::DESKTOP.into(), kind: ChannelKind::Desktop, route: Route::Desktop }
    }

    pub(super) fn check(
        name: &str,
        file: ChannelFile,
        servers: &Named<Server>,
        doc: &mut Document,
    ) -> Option<Self> {
        let kind = doc.require(&["channels", name, "type"], file.kind, "\"slack\"")?;
        let mut table = Table { name, doc };
        for (key, kinds) in file.keys_set().filter(|(_, kinds)| !kinds.contains(&kind)) {
            let error = Error::new(format!("a channel of the type `{kind}` has no `{key}`"));
            table.error(key, error.hint(format!("remove it: it belongs to {}", quoted(kinds))));
        }
        let route = match kind {
            ChannelKind::Slack => table.slack(file)?,
            ChannelKind::Telegram => table.telegram(file)?,
            ChannelKind::Discord => Route::Discord { url: table.url(file.url)? },
            ChannelKind::Email => Route::Email(table.mail(file)?.into()),
            ChannelKind::Kakaotalk => Route::Kakao(table.kakao(file)?.into()),
            ChannelKind::Webhook => {
                check_table(&["channels", name, "headers"], &file.headers, table.doc);
                Route::Webhook { url: table.url(file.url)?, headers: file.headers }
            }
            ChannelKind::File => {
                let path = table.require("path", file.path, "\"reports/{{ task.id }}.md\"")?;
                table.doc.check_path(&["channels", name, "path"], &path);
                let path = table.template("path", Some(path))?;
                Route::File { path, replace: file.mode == Some(WriteMode::Replace) }
            }
            ChannelKind::Desktop => Route::Desktop,
            ChannelKind::Mcp => Route::Mcp(table.relay(file, servers)?),
        };
        let channel = Self { name: name.to_owned(), kind, route };
        if kind != ChannelKind::Mcp {
            for (key, secret) in channel.secrets().into_iter().filter(|(key, _)| *key != "url") {
                check_secret(&["channels", name, key], secret, doc);
            }
        }
        Some(channel)
    }

    /// Each value that may be secret, with its key.
    pub(crate) fn secrets(&self) -> Vec<(&str, &Secret)> {
        match &self.route {
            Route::SlackWebhook { url } | Route::Discord { url } => vec![("url", url)],
            Route::SlackBot { token, .. } | Route::Telegram { token, .. } => vec![("token", token)],
            Route::Email(mail) => mail
                .login
                .iter()
                .flat_map(|(user, password)| [("username", user), ("password", password)])
                .collect(),
            Route::Kakao(app) => [("client_id", &app.client_id)]
                .into_iter()
                .chain(app.client_secret.iter().map(|secret| ("client_secret", secret)))
                .chain(app.refresh_token.iter().map(|token| ("refresh_token", token)))
                .collect(),
            Route::Webhook { url, headers } => [("url", url)]
                .into_iter()
                .chain(headers.iter().map(|(name, value)| (name.as_str(), value)))
                .collect(),
            Route::Mcp(relay) => relay.server.secrets().collect(),
            Route::File { .. } | Route::Desktop => Vec::new(),
        }
    }

    /// Where messages end up, without any secret.
    pub(crate) fn target(&self) -> String {
        let target = match &self.route {
            Route::SlackWebhook { .. } | Route::Discord { .. } => "webhook".into(),
            Route::SlackBot { channel: chat, api_root, .. }
            | Route::Telegram { chat_id: chat, api_root, .. } => {
                format!("{chat} at {}", http::origin(api_root))
            }
            Route::Email(mail) => {
                let to: Vec<String> = mail.to.iter().map(|to| to.email.to_string()).collect();
                format!("to {} through {}:{}", to.join(" and "), mail.host, mail.port)
            }
            Route::Kakao(app) => format!("to oneself at {}", http::origin(&app.api_root)),
            Route::Webhook { .. } => "JSON".into(),
            Route::File { path, .. } => path.clone(),
            Route::Desktop => "notification".into(),
            Route::Mcp(Relay { server, channel, to, .. }) => {
                let to: String = channel.iter().chain(to).map(|to| format!("{to} ")).collect();
                return format!("{to}through server {}, which {}", server.name, server.describe());
            }
        };
        self.secrets().iter().fold(target, |all, (_, secret)| all + ", " + &secret.describe())
    }

    pub(super) fn describe(&self) -> String {
        format!("channel {} ({} {})", self.name, self.kind, self.target())
    }

    pub(crate) fn server(&self) -> Option<&Arc<Server>> {
        if let Route::Mcp(relay) = &self.route { Some(&relay.server) } else { None }
    }
}

/// The table of one channel, being checked.
struct Table<'a, 'doc> {
    name: &'a str,
    doc: &'a mut Document<'doc>,
}

impl Table<'_, '_> {
    fn slack(&mut self, file: ChannelFile) -> Option<Route> {
        match (file.url, file.token) {
            (Some(url), None) if file.channel.is_none() && file.base_url.is_none() => {
                Some(Route::SlackWebhook { url: self.url(Some(url))? })
            }
            (None, Some(token)) => {
                let channel = self.require("channel", file.channel, "\"#reports\"");
                let api_root = self.address("base_url", &file.base_url, "https://slack.com/api");
                Some(Route::SlackBot { token, channel: channel?, api_root: api_root? })
            }
            _ if ["url", "token"]
                .iter()
                .any(|key| self.doc.dropped(&["channels", self.name, key])) =>
            {
                None
            }
            _ => {
                let error = Error::new(
                    "a Slack channel needs either `url` alone, or `token` and `channel`",
                );
                self.error("", error.hint("an incoming webhook's `url` already names its channel"));
                None
            }
        }
    }

    fn telegram(&mut self, file: ChannelFile) -> Option<Route> {
        let token = self.require("token", file.token, "{ secret = \"TELEGRAM_TOKEN\" }");
        let api_root = self.address("base_url", &file.base_url, "https://api.telegram.org");
        let chat_id = match self.require("chat_id", file.chat_id, "123456789")? {
            ChatId::Number(id) => id.to_string(),
            ChatId::Name(name) => name.trim().to_owned(),
        };
        Some(Route::Telegram { token: token?, chat_id, api_root: api_root? })
    }

    fn mail(&mut self, file: ChannelFile) -> Option<Mail> {
        const EXAMPLE: &str = "\"me@example.com\"";
        let subject = self.template("subject", file.subject);
        let from = self.require("from", file.from, EXAMPLE);
        let from = from.and_then(|from| self.mailbox("from", &from));
        let to = self.require("to", file.to.filter(|to| !to.items().is_empty()), EXAMPLE);
        let to: Vec<_> = List::of(&to).iter().filter_map(|to| self.mailbox("to", to)).collect();
        let host = self.require("host", file.host, "\"smtp.example.com\"")?.trim().to_owned();
        let is_local = http::is_loopback(&host);
        if host.is_empty() || (host.contains([':', '/']) && !is_local) {
            let error = Error::new("`host` is only the server's name");
            self.error("host", error.hint("write its port as `port`"));
        }
        let security = file.security.unwrap_or(match file.port {
            Some(465) => Security::Tls,
            _ if is_local => Security::None,
            _ => Security::Starttls,
        });
        if file.username.is_some() {
            self.require("password", file.password.as_ref(), "{ secret = \"SMTP_PASSWORD\" }");
        }
        if file.password.is_some() && security == Security::None && !is_local {
            let error = Error::new("the password would cross the network in the clear");
            self.error("security", error.hint("use \"starttls\" or \"tls\""));
        }
        let from = from?;
        let user = file.username.unwrap_or_else(|| Secret::Plain(from.email.to_string()));
        let port = file.port.unwrap_or(match security {
            Security::Starttls => 587,
            Security::Tls => 465,
            Security::None => 25,
        });
        let login = file.password.map(|password| (user, password));
        Some(Mail { host, port, security, login, from, to, subject })
    }

    fn mailbox(&mut self, key: &str, written: &str) -> Option<Mailbox> {
        let invalid = |_| {
            let error = Error::new(format!("`{written}` is not one email address"));
            self.error(
                key,
                error.hint("write me@example.com or Name <me@example.com>; several go in a list"),
            );
        };
        written.trim().parse().map_err(invalid).ok()
    }

    fn kakao(&mut self, file: ChannelFile) -> Option<KakaoApp> {
        let client_id =
            self.require("client_id", file.client_id, "{ secret = \"KAKAO_REST_KEY\" }");
        Some(KakaoApp {
            link: self.address("link", &file.link, "https://developers.kakao.com")?,
            api_root: self.address("base_url", &file.base_url, "https://kapi.kakao.com")?,
            login_root: self.address("base_url", &file.base_url, "https://kauth.kakao.com")?,
            client_id: client_id?,
            client_secret: file.client_secret,
            refresh_token: file.refresh_token,
            port: file.port.unwrap_or(9876),
        })
    }

    fn relay(&mut self, file: ChannelFile, servers: &Named<Server>) -> Option<Relay> {
        let max_length = file.max_length.map(|length| length.get() as usize);
        if max_length.is_some_and(|length| length < LEAST_MAX_LENGTH) {
            let error = Error::new("`max_length` is too short for a message");
            self.error("max_length", error.hint(format!("write {LEAST_MAX_LENGTH} or more")));
        }
        let subject = self.template("subject", file.subject);
        let server = self.require("server", file.server, "\"outbox\"")?;
        let server =
            self.doc.accept(&["channels", self.name, "server"], servers.get(&server))??;
        let to = List::of(&file.to).to_vec();
        Some(Relay { server, channel: file.channel, to, subject, max_length })
    }

    fn url(&mut self, url: Option<Secret>) -> Option<Secret> {
        let url = self.require("url", url, "{ secret = \"WEBHOOK_URL\" }")?;
        check_url(&["channels", self.name, "url"], &url, self.doc);
        Some(url)
    }

    fn address(&mut self, key: &str, written: &Option<String>, usual: &str) -> Option<Url> {
        let url = http::parse_url(written.as_deref().unwrap_or(usual));
        self.doc.accept(&["channels", self.name, key], url)
    }

    fn template(&mut self, key: &str, source: Option<String>) -> Option<String> {
        let source = source?;
        if !crate::template::is_literal(&source) {
            let time = "2027-01-01T00:00:00+00:00";
            let label = Label { scheduled_at: time.into(), now: time.into(), ..Label::default() };
            if let Err(fault) = Engine::new(Includes::new(), TimeZone::UTC).render(&source, &label)
            {
                let seen = "it sees `task.id`, `task.name`, `execution`, `scheduled_at` and `now`";
                self.error(key, Error::new(fault.message).hint(seen));
            }
        }
        Some(source)
    }

    fn require<T>(&mut self, key: &str, value: Option<T>, example: &str) -> Option<T> {
        self.doc.require(&["channels", self.name, key], value, example)
    }

    fn error(&mut self, key: &str, error: Error) {
        self.doc.error(&["channels", self.name, key], error);
    }
}
