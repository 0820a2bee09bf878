use std::collections::BTreeMap;

use reqwest::header::HeaderMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, json};

use super::guard;
use crate::error::Context;
use crate::llm::Output;
use crate::tools::{AsStep, Bench, BuiltIn, Halt, Results, seconds, within};

/// Make an HTTP request.
#[derive(Deserialize, JsonSchema)]
pub(in crate::tools) struct HttpRequest {
    url: String,
    /// Default GET.
    method: Option<String>,
    headers: Option<BTreeMap<String, String>>,
    body: Option<String>,
    /// Default 30, at most 120.
    timeout_seconds: Option<u64>,
    max_response_chars: Option<usize>,
}

impl BuiltIn for HttpRequest {
    const NAME: &str = "http_request";
    const AS_STEP: AsStep = AsStep::taking("body");

    fn respell(arguments: &mut serde_json::Value) {
        arguments["method"] = arguments["method"].as_str().unwrap_or("GET").to_uppercase().into();
    }

    async fn run(self, bench: Bench<'_>, _: &Results) -> Result<Output, Halt> {
        let method = self
            .method
            .as_deref()
            .unwrap_or("GET")
            .to_uppercase()
            .parse()
            .context(|| "invalid `method`")?;
        let mut headers = HeaderMap::new();
        for (name, value) in self.headers.unwrap_or_default() {
            headers.append(
                name.parse::<reqwest::header::HeaderName>().context(|| "invalid header")?,
                value.parse().context(|| "invalid header")?,
            );
        }
        let page = within(
            seconds(self.timeout_seconds, 30, 120),
            guard::send(&bench.reach.web, method, &self.url, headers, self.body),
        )
        .await?;
        let headers: Map<_, _> = page
            .headers
            .iter()
            .map(|(name, value)| {
                (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into())
            })
            .collect();
        let result =
            json!({"status_code": page.status.as_u16(), "headers": headers, "body": page.text()});
        Ok(Output {
            is_error: page.status.as_u16() >= 400,
            limit: self.max_response_chars.map(|chars| chars.max(1000)),
            ..Output::json(&result)
        })
    }
}
