//! A `[servers.NAME]` table, checked.

use std::collections::BTreeMap;

use reqwest::header::HeaderName;

use super::document::Document;
use super::files::ServerFile;
use super::values::List;
use crate::error::Error;
use crate::http;
use crate::secrets::Secret;

pub(crate) struct Server {
    pub name: String,
    pub transport: Transport,
}

pub(crate) enum Transport {
    Stdio { command: String, args: Vec<String>, env: BTreeMap<String, Secret> },
    Http { url: Secret, headers: BTreeMap<String, Secret> },
}

impl Server {
    pub(super) fn check(name: &str, file: ServerFile, doc: &mut Document) -> Option<Self> {
        let key = |key| ["servers", name, key];
        if name.is_empty() || name.contains(['.', '*', '?', '@']) {
            let error = Error::new("a server's name cannot be empty or hold `.`, `*`, `?` or `@`");
            doc.error(&["servers", name], error.hint("rename it: tool patterns use those"));
        }
        for (table, values) in [("env", &file.env), ("headers", &file.headers)] {
            for (entry, secret) in values {
                let keys = ["servers", name, table, entry];
                check_secret(&keys, secret, doc);
                let valid = if table == "env" {
                    !entry.is_empty() && !entry.contains(['=', '\0'])
                } else {
                    entry.parse::<HeaderName>().is_ok()
                };
                if !valid {
                    doc.error(
                        &keys,
                        Error::new(format!("`{entry}` is not a valid name here"))
                            .hint("use letters, digits, `-` and `_`"),
                    );
                }
            }
        }
        let mut misplaced = |name: &'static str, present: bool, needs: &str| {
            if present {
                doc.error(
                    &key(name),
                    Error::new(format!("`{name}` only goes with `{needs}`")).hint("remove it"),
                );
            }
        };
        let transport = match (file.command, file.url) {
            (Some(command), None) => {
                misplaced("headers", !file.headers.is_empty(), "url");
                doc.check_path(&key("command"), &command);
                let args = List::of(&file.args).to_vec();
                args.iter()
                    .filter(|arg| has_drive(arg))
                    .for_each(|arg| doc.check_path(&key("args"), arg));
                Transport::Stdio { command, args, env: file.env }
            }
            (None, Some(url)) => {
                misplaced("args", file.args.is_some(), "command");
                misplaced("env", !file.env.is_empty(), "command");
                check_url(&key("url"), &url, doc);
                Transport::Http { url, headers: file.headers }
            }
            _ if doc.dropped(&key("command")) || doc.dropped(&key("url")) => return None,
            _ => {
                let error = Error::new("a server needs exactly one of `command` and `url`");
                doc.error(
                    &["servers", name],
                    error.hint("use `command` for a local program, and `url` for a remote server"),
                );
                return None;
            }
        };
        Some(Self { name: name.to_owned(), transport })
    }

    /// Each value that may be secret, with its key.
    pub(crate) fn secrets(&self) -> impl Iterator<Item = (&str, &Secret)> {
        let (url, table) = match &self.transport {
            Transport::Stdio { env, .. } => (None, env),
            Transport::Http { url, headers } => (Some(("url", url)), headers),
        };
        url.into_iter().chain(table.iter().map(|(key, secret)| (key.as_str(), secret)))
    }

    /// What it runs or where it is, and what it is given.
    pub(crate) fn describe(&self) -> String {
        let target = match &self.transport {
            Transport::Stdio { command, args, .. } => {
                format!("runs `{}`", [std::slice::from_ref(command), args].concat().join(" "))
            }
            Transport::Http { url: Secret::Plain(url), .. } => {
                format!(
                    "at {}",
                    http::parse_url(url).map(|url| http::origin(&url)).unwrap_or_default()
                )
            }
            Transport::Http { .. } => "remote".into(),
        };
        let given = self.secrets().map(|(key, secret)| format!(", {key}: {}", secret.describe()));
        target + &given.collect::<String>()
    }
}

fn has_drive(text: &str) -> bool {
    let mut chars = text.rsplit('=').next().unwrap_or(text).chars();
    chars.next().is_some_and(|c| c.is_ascii_alphabetic()) && chars.next() == Some(':')
}

pub(super) fn check_url(keys: &[&str], url: &Secret, doc: &mut Document) {
    check_secret(keys, url, doc);
    if let Secret::Plain(url) = url {
        doc.accept(keys, http::parse_url(url));
    }
}

pub(super) fn check_secret(keys: &[&str], secret: &Secret, doc: &mut Document) {
    match secret {
        Secret::File { file } => doc.check_path(keys, file),
        Secret::Plain(value) if has_drive(value) => doc.check_path(keys, value),
        Secret::Plain(value) if value.contains("${") => {
            doc.warn(
                keys,
                Error::new("`${…}` is not expanded here")
                    .hint("write { secret = \"NAME\" } to use a variable"),
            );
        }
        Secret::Named { secret } if secret.is_empty() || secret.contains(['=', '\0']) => {
            doc.error(
                keys,
                Error::new("this is not a secret's name")
                    .hint("write the name of a variable or a stored credential"),
            );
        }
        _ => {}
    }
}
