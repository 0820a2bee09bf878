//! Slack, through an incoming webhook or a bot's `chat.postMessage`.

use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use reqwest::Url;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue};
use serde_json::{Value, json};

use super::markdown::{Markup, Style};
use super::{Channel, Unsent};
use crate::error::{Error, Result};
use crate::workspace::Route;
use crate::{calendar, http, secrets};

/// Slack advises at most 4,000 characters, and may split a longer text in the middle of its markup.
pub(super) const MARKUP: Markup = Markup { limit: 3900, span, code_block };

/// Mentions and broadcasts are `<…>` tokens, so text with these three escaped can ping nobody.
fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

fn span(text: &str, style: &Style) -> String {
    let linked = style.link.as_ref().map_or_else(
        || escape(text),
        |url| format!("<{}|{}>", escape(url).replace('|', "%7C"), escape(text)),
    );
    let marks = [
        (style.code && style.link.is_none(), '`'),
        (style.italic, '_'),
        (style.struck, '~'),
        (style.bold, '*'),
    ];
    marks
        .into_iter()
        .filter(|(on, _)| *on)
        .fold(linked, |text, (_, mark)| format!("{mark}{text}{mark}"))
}

fn code_block(text: &str) -> String {
    format!("```\n{}\n```", escape(text))
}

pub(super) struct Slack {
    url: Url,
    headers: HeaderMap,
    /// Set for a bot; a webhook has its own.
    channel: Option<String>,
}

impl Slack {
    pub(super) fn new(route: &Route, secret: &str) -> Result<Self> {
        let mut headers = HeaderMap::from_iter([(
            CONTENT_TYPE,
            HeaderValue::from_static("application/json; charset=utf-8"),
        )]);
        let (url, channel) = match route {
            Route::SlackWebhook { .. } => (http::parse_url(secret)?, None),
            Route::SlackBot { channel, api_root, .. } => {
                headers.insert(AUTHORIZATION, http::secret_header(&format!("Bearer {secret}"))?);
                let mut url = api_root.clone();
                url.set_path(&format!(
                    "{}/chat.postMessage",
                    api_root.path().trim_end_matches('/').trim_end_matches("/api").to_owned()
                        + "/api"
                ));
                (url, Some(channel.clone()))
            }
        };
        if channel.is_none() && url.path().len() > 16 {
            secrets::hide(url.path());
        }
        Ok(Self { url, headers, channel })
    }
}

impl Channel for Slack {
    fn send<'a>(&'a self, text: &'a str) -> LocalBoxFuture<'a, Result<(), Unsent>> {
        Box::pin(async move {
            let mut body = json!({"text": text, "unfurl_links": false, "unfurl_media": false, "link_names": false});
            self.channel.iter().for_each(|channel| body["channel"] = channel.as_str().into());
            let request = http::client(&self.url)?
                .post(self.url.clone())
                .headers(self.headers.clone())
                .body(body.to_string());
            let response = request
                .timeout(Duration::from_secs(20))
                .send()
                .await
                .map_err(http::transport_error)?;
            let (status, wait) =
                (response.status(), http::retry_after(response.headers(), calendar::now()));
            let said = String::from_utf8_lossy(&http::read_body(response).await?).into_owned();
            // The Web API reports failure with a 200; a webhook answers in plain text.
            let verdict: Value = serde_json::from_str(&said).unwrap_or_default();
            if status.is_success()
                && verdict["ok"].as_bool().unwrap_or(self.channel.is_none() && !said.contains('<'))
            {
                return Ok(());
            }
            let why: String = secrets::redact(verdict["error"].as_str().unwrap_or(&said))
                .chars()
                .take(200)
                .collect();
            let error = Error::new(format!(
                "Slack refused the message (HTTP {}): {}",
                status.as_u16(),
                why.trim()
            ));
            Err(Unsent { error: error.passing_if(status.is_server_error() || status == 429), wait })
        })
    }

    fn pace(&self) -> Duration {
        Duration::from_secs(1)
    }
}
