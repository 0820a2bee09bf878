//! HTTP clients, built on first use, and what every caller needs of a response.

mod browser;
pub(crate) mod html;
mod trust;

use std::net::IpAddr;
use std::sync::OnceLock;
use std::time::Duration;

use jiff::Timestamp;
use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Client, Response, StatusCode, Url};

pub(crate) use self::browser::{listen_on_loopback, login_callback};
use crate::error::{Context, Error, Result, with_causes};

/// The most that is read of one reply from a model or a server.
pub(crate) const MAX_REPLY_BYTES: usize = 32 << 20;

/// A client for `url`. It follows no redirect, since one would carry key headers to another host.
pub(crate) fn client(url: &Url) -> Result<Client> {
    static CLIENTS: [[OnceLock<Result<Client>>; 2]; 2] =
        [const { [const { OnceLock::new() }; 2] }; 2];
    let (secure, local) =
        (url.scheme() == "https", is_loopback(url.host_str().unwrap_or_default()));
    let build = || builder(url)?.build().context(|| "cannot set up HTTP");
    CLIENTS[usize::from(secure)][usize::from(local)].get_or_init(build).clone()
}

pub(crate) fn builder(url: &Url) -> Result<reqwest::ClientBuilder> {
    if url.scheme() == "https" {
        trust::require_authorities().map_err(|error| {
            Error::new(format!("cannot set up HTTPS: {error}"))
                .hint("install the system's ca-certificates, or mend SSL_CERT_FILE")
        })?;
    }
    let builder = Client::builder()
        .user_agent(concat!("runner/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(Duration::from_secs(10))
        .tls_backend_preconfigured(trust::config());
    Ok(if is_loopback(url.host_str().unwrap_or_default()) { builder.no_proxy() } else { builder })
}

pub(crate) fn is_loopback(host: &str) -> bool {
    let host = host.trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

pub(crate) fn parse_url(text: &str) -> Result<Url> {
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
        Error::new("this is not a web address").hint("start it with http:// or https://")
    })
}

/// Scheme, host and port: the part of an address that holds no secret.
pub(crate) fn origin(url: &Url) -> String {
    url.origin().ascii_serialization()
}

/// `path` below an API's root.
pub(crate) fn endpoint(root: &Url, path: &str) -> Url {
    let mut url = root.clone();
    url.set_path(&format!("{}/{path}", root.path().trim_end_matches('/')));
    url
}

pub(crate) fn secret_header(value: &str) -> Result<HeaderValue> {
    let mut header = HeaderValue::from_str(value).map_err(|_| {
        Error::new("a key or header value holds a line break or control character")
            .hint("store it again")
    })?;
    header.set_sensitive(true);
    Ok(header)
}

pub(crate) fn transport_error(error: reqwest::Error) -> Error {
    let passing = !error.is_builder();
    // A bad certificate may pass too: it can be a hotel's login page, or a clock not yet set.
    let error = Error::new(with_causes(&error.without_url())).passing_if(passing);
    if error.message.contains("invalid peer certificate") {
        return error.hint("check the server's certificate and this machine's clock; name an authority of your own in SSL_CERT_FILE on Linux, or add it to the system's");
    }
    error
}

pub(crate) async fn read_body(response: Response) -> Result<Vec<u8>> {
    read_at_most(response, MAX_REPLY_BYTES).await
}

pub(crate) async fn read_at_most(mut response: Response, limit: usize) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(transport_error)? {
        if body.len() + chunk.len() > limit {
            return Err(Error::new(format!(
                "the reply is larger than the limit of {} MiB",
                limit >> 20
            )));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

pub(crate) fn retry_after(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok();
    let number = |name| text(name)?.trim().parse::<f64>().ok();
    let date = || {
        let then = jiff::fmt::rfc2822::parse(text("retry-after")?).ok()?.timestamp();
        Some(then.duration_since(now).as_secs_f64().max(0.0))
    };
    let seconds =
        number("retry-after-ms").map(|ms| ms / 1000.0).or(number("retry-after")).or_else(date)?;
    Duration::try_from_secs_f64(seconds).ok()
}

/// Whether the same request may well be taken a little later.
pub(crate) fn is_passing(status: StatusCode) -> bool {
    matches!(status.as_u16(), 408 | 429 | 500..)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_takes_seconds_milliseconds_and_dates() {
        let now = "2027-01-02T00:00:00Z".parse().unwrap();
        for (name, value, milliseconds) in [
            ("retry-after", "1.5", Some(1500)),
            ("retry-after-ms", "250", Some(250)),
            ("retry-after", "Sat, 02 Jan 2027 00:00:30 GMT", Some(30_000)),
            ("retry-after", "Fri, 01 Jan 2027 00:00:30 GMT", Some(0)),
            ("retry-after", "-1", None),
            ("retry-after", "soon", None),
        ] {
            let mut headers = HeaderMap::new();
            headers.insert(name, value.parse().unwrap());
            assert_eq!(
                retry_after(&headers, now),
                milliseconds.map(Duration::from_millis),
                "{value}"
            );
        }
    }
}
