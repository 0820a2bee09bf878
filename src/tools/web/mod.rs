//! The tools that read the web. A model chooses their addresses, so each goes through [`guard`].

mod feed;
mod fetch;
mod guard;
mod request;
mod search;

use reqwest::header::{CONTENT_TYPE, HeaderMap};
use reqwest::{Response, StatusCode, Url};

pub(super) use self::feed::ReadFeed;
pub(super) use self::fetch::WebFetch;
pub(super) use self::request::HttpRequest;
pub(super) use self::search::WebSearch;
use crate::error::{Error, Result};
use crate::http::{self, html};
use crate::secrets::redact;

const MAX_BODY_BYTES: usize = 8 << 20;
const TIME_LIMIT: std::time::Duration = std::time::Duration::from_secs(30);

/// A response that has been read.
pub(super) struct Page {
    pub url: Url,
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Page {
    pub(super) async fn read(mut response: Response) -> Result<Self> {
        let (url, status, headers) =
            (response.url().clone(), response.status(), std::mem::take(response.headers_mut()));
        Ok(Self { url, status, headers, body: http::read_at_most(response, MAX_BODY_BYTES).await? })
    }

    pub(super) fn require_success(self) -> Result<Self> {
        if self.status.is_success() {
            return Ok(self);
        }
        let said = crate::secrets::redact_owned(self.text());
        Err(Error::new(format!(
            "HTTP {}: {}",
            self.status,
            said[..said.floor_char_boundary(1000)].trim()
        )))
    }

    fn content_type(&self) -> String {
        self.headers
            .get(CONTENT_TYPE)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default()
            .to_lowercase()
    }

    pub(super) fn text(&self) -> String {
        html::decode(&self.body, &self.content_type())
    }
}

/// Redacted first, since Markdown's escapes would disguise a secret.
fn markdown(page: &str, base: Url) -> Result<String> {
    html::markdown(&redact(page), Some(base))
}
