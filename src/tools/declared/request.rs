//! A declared `[http]` call.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use serde_json::{Value, json};

use super::{Filler, plain};
use crate::error::{Context, Error, Result};
use crate::http;
use crate::llm::Output;
use crate::secrets::Secret;
use crate::tools::web::Page;
use crate::workspace::HttpCall;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

fn in_url(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

fn in_json_string(text: &str) -> String {
    let quoted = json!(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

fn in_xml(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
        .replace('\'', "&#39;")
}

/// A person fixed the host, so it needs no guard; redirects are not followed.
pub(super) async fn send(call: &HttpCall, filler: &Filler<'_>) -> Result<Output> {
    let address = filler.fill(&call.url, in_url)?;
    // No encoding keeps a segment of dots from climbing.
    if address
        .split('?')
        .next()
        .unwrap_or_default()
        .split('/')
        .any(|segment| matches!(segment, "." | ".."))
    {
        return Err(Error::new("`.` and `..` cannot be part of the address"));
    }
    let mut url = http::parse_url(&address)?;
    // None for an optional parameter that was left out.
    let value = |written: &Secret| match written {
        Secret::Plain(source) if filler.whole(source) == Some(&Value::Null) => Ok(None),
        Secret::Plain(source) => filler.fill(source, plain).map(Some),
        secret => filler.secret(secret).map(Some),
    };
    for (name, written) in &call.query {
        value(written)?.inspect(|value| _ = url.query_pairs_mut().append_pair(name, value));
    }
    let mut headers = HeaderMap::new();
    for (name, written) in &call.headers {
        if let Some(value) = value(written)? {
            let value = http::secret_header(&value)
                .map_err(|_| Error::new(format!("the header `{name}` cannot hold a line break")))?;
            headers.insert(
                name.parse::<HeaderName>().context(|| format!("the header `{name}`"))?,
                value,
            );
        }
    }
    let mut request = http::client(&url)?.request(call.method.clone(), url);
    if let Some(body) = &call.body {
        let looks_like_json = body.as_str().is_none_or(|text| {
            text.trim_start().starts_with(['{', '[']) && !text.trim_start().starts_with("{{")
        });
        let kind =
            headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(if looks_like_json {
                "application/json"
            } else {
                "text/plain; charset=utf-8"
            }));
        let kind = kind.to_str().unwrap_or_default();
        let encoders = [
            ("json", in_json_string as fn(&str) -> String),
            ("urlencoded", in_url),
            ("xml", in_xml),
        ];
        let encode = encoders
            .into_iter()
            .find(|(word, _)| kind.contains(word))
            .map_or(plain as fn(&str) -> String, |(_, encode)| encode);
        request = request.body(match body {
            Value::String(source) => filler.fill(source, encode)?,
            table => fill_json(table, filler)?.to_string(),
        });
    }
    let response = request.headers(headers).send().await.map_err(http::transport_error)?;
    Ok(Output::text(Page::read(response).await?.require_success()?.text()))
}

/// `"{{ name }}"` alone keeps the value's type, and is left out if it has none.
fn fill_json(written: &Value, filler: &Filler) -> Result<Value> {
    Ok(match (written, serde_json::from_value::<Secret>(written.clone())) {
        (Value::String(source), _) => filler
            .whole(source)
            .cloned()
            .map_or_else(|| filler.fill(source, plain).map(Value::from), Ok)?,
        (Value::Object(_), Ok(secret)) => filler.secret(&secret)?.into(),
        (Value::Object(members), _) => {
            let members = members
                .iter()
                .map(|(name, inner)| Ok((name.clone(), fill_json(inner, filler)?)))
                .collect::<Result<Vec<_>>>()?;
            members.into_iter().filter(|(_, value)| !value.is_null()).collect()
        }
        (Value::Array(items), _) => {
            items.iter().map(|item| fill_json(item, filler)).collect::<Result<_>>()?
        }
        (other, _) => other.clone(),
    })
}
