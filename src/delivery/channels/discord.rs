//! Discord, through a webhook.

use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use reqwest::Url;
use serde_json::json;

use super::{Answer, Channel, Letter, Sent, post};
use crate::delivery::text::{Markup, Style, WORD_JOINER, between_marks};

pub(super) const MARKUP: Markup = Markup {
    limit: 2000,
    links: true,
    span,
    code_block: |text| format!("```\n{}\n```", without_fences(text)),
    ..Markup::PLAIN
};
const SUPPRESS_EMBEDS: u32 = 1 << 2;

fn without_fences(code: &str) -> String {
    let apart = format!("`{WORD_JOINER}`");
    code.replace("``", &apart).replace("``", &apart)
}

fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for word in text.split_inclusive(' ') {
        // In an address, Discord would keep the backslash.
        let is_address = word.starts_with("https://") || word.starts_with("http://");
        for c in word.chars() {
            escaped.extend((!is_address && "\\*_~`|[]<>#".contains(c)).then_some('\\'));
            escaped.push(c);
        }
    }
    escaped
}

fn span(text: &str, style: &Style) -> String {
    let shown = match style.code {
        true if text.contains('`') => format!("`` {} ``", without_fences(text)),
        true => format!("`{text}`"),
        false => escape(text),
    };
    let linked = match style.link.as_ref().map(|url| (url, url.replace('>', "%3E"))) {
        None => shown,
        Some((url, target)) if url == text => format!("<{target}>"),
        // Discord does not let a label that looks like an address stand for a link.
        Some((_, target)) if text.contains("://") => format!("{shown} (<{target}>)"),
        Some((_, target)) => format!("[{shown}](<{target}>)"),
    };
    let marks = [(style.italic, "*"), (style.struck, "~~"), (style.bold, "**")];
    between_marks(linked, marks)
}

pub(super) struct Discord(Url);

impl Discord {
    pub(super) fn new(webhook: Url) -> Self {
        let mut url = webhook.clone();
        // Without `wait`, a message that was not saved gives no error.
        let others = webhook.query_pairs().filter(|(name, _)| name != "wait");
        url.query_pairs_mut().clear().extend_pairs(others).append_pair("wait", "true");
        Self(url)
    }
}

impl Channel for Discord {
    fn markup(&self) -> Option<Markup> {
        Some(MARKUP)
    }

    fn send<'a>(&'a self, text: &'a str, _: &Letter) -> LocalBoxFuture<'a, Sent> {
        Box::pin(async move {
            let body = json!({"content": text, "allowed_mentions": {"parse": []}, "flags": SUPPRESS_EMBEDS});
            let answer = Answer::to(post(&self.0, &body)?).await?;
            if !answer.status.is_success() || answer.text.starts_with('<') {
                return Err(answer.refusal(
                    "Discord",
                    &answer.json["message"],
                    &answer.json["retry_after"],
                ));
            }
            let number = |name| answer.headers.get(name)?.to_str().ok()?.parse::<f64>().ok();
            let reset = number("x-ratelimit-reset-after")
                .filter(|_| number("x-ratelimit-remaining") == Some(0.0));
            Ok(reset
                .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
                .unwrap_or_default())
        })
    }
}
