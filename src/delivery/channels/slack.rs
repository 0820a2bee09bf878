//! Slack, through an incoming webhook or a bot's `chat.postMessage`.

use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use reqwest::Url;
use reqwest::header::{AUTHORIZATION, HeaderValue};
use serde_json::{Value, json};

use super::{Answer, Channel, Letter, Sent, post};
use crate::delivery::text::{Markup, Style, between_marks, escape_html};
use crate::error::{Kind, Result};
use crate::http;

/// Slack advises at most 4,000 characters, and may split a longer text in the middle of its markup.
/// Mentions and broadcasts are `<…>` tokens, so escaped text can ping nobody.
pub(super) const MARKUP: Markup = Markup {
    limit: 3900,
    links: true,
    span,
    code_block: |text| format!("```\n{}\n```", escape_html(text)),
    ..Markup::PLAIN
};
const PASSING_ERRORS: [&str; 5] =
    ["ratelimited", "rate_limited", "internal_error", "service_unavailable", "request_timeout"];

fn span(text: &str, style: &Style) -> String {
    let linked = style.link.as_ref().map_or_else(
        || escape_html(text),
        |url| format!("<{}|{}>", escape_html(url).replace('|', "%7C"), escape_html(text)),
    );
    let marks = [
        (style.code && style.link.is_none(), '`'),
        (style.italic, '_'),
        (style.struck, '~'),
        (style.bold, '*'),
    ];
    between_marks(linked, marks)
}

pub(super) enum Slack<'a> {
    Webhook(Url),
    Bot { url: Url, authorization: HeaderValue, channel: &'a str },
}

impl<'a> Slack<'a> {
    pub(super) fn bot(token: &str, channel: &'a str, api_root: &Url) -> Result<Self> {
        let has_api = api_root.path().trim_end_matches('/').ends_with("/api");
        Ok(Self::Bot {
            url: http::endpoint(
                api_root,
                if has_api { "chat.postMessage" } else { "api/chat.postMessage" },
            ),
            authorization: http::secret_header(&format!("Bearer {token}"))?,
            channel,
        })
    }
}

impl Channel for Slack<'_> {
    fn markup(&self) -> Option<Markup> {
        Some(MARKUP)
    }

    fn send<'a>(&'a self, text: &'a str, _: &Letter) -> LocalBoxFuture<'a, Sent> {
        Box::pin(async move {
            let mut body = json!({"text": text, "unfurl_links": false, "unfurl_media": false, "link_names": false});
            let request = match self {
                Self::Webhook(url) => post(url, &body)?,
                Self::Bot { url, authorization, channel } => {
                    body["channel"] = (*channel).into();
                    post(url, &body)?.header(AUTHORIZATION, authorization)
                }
            };
            let answer = Answer::to(request).await?;
            // The Web API reports failure with a 200. A webhook answers in plain text, and never with a page.
            let is_hook_s_ok = matches!(self, Self::Webhook(_)) && !answer.text.contains('<');
            if answer.status.is_success() && answer.json["ok"].as_bool().unwrap_or(is_hook_s_ok) {
                return Ok(Duration::from_secs(1));
            }
            let mut unsent = answer.refusal("Slack", &answer.json["error"], &Value::Null);
            if PASSING_ERRORS.iter().any(|name| answer.json["error"] == *name) {
                unsent.error.kind = Kind::Passing;
            }
            Err(unsent)
        })
    }
}
