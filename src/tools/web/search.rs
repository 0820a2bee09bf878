use reqwest::header::{ACCEPT, CONTENT_TYPE};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Page, TIME_LIMIT};
use crate::error::{Context, Error, Result};
use crate::http;
use crate::llm::Output;
use crate::tools::{Bench, BuiltIn, Halt, Results, within};
use crate::workspace::{Search, SearchProvider};

/// Search the web. Gives titles, addresses and snippets.
#[derive(Deserialize, JsonSchema)]
pub(in crate::tools) struct WebSearch {
    query: String,
    /// Default 5, at most 10.
    max_results: Option<usize>,
}

impl BuiltIn for WebSearch {
    const NAME: &str = "web_search";

    async fn run(self, bench: Bench<'_>, _: &Results) -> Result<Output, Halt> {
        let service = bench
            .reach
            .web
            .search
            .as_ref()
            .ok_or_else(|| Error::new("no search service is set up"))?;
        let key = service.api_key.as_ref().map(|key| bench.vault.value(key)).transpose()?;
        Ok(Output::json(&within(TIME_LIMIT, self.ask(service, key)).await?))
    }
}

impl WebSearch {
    /// A person chose the service's address, so it needs no guard.
    async fn ask(
        &self,
        Search { provider, base_url, .. }: &Search,
        key: Option<String>,
    ) -> Result<Value> {
        let count = self.max_results.unwrap_or(5).clamp(1, 10);
        let client = http::client(base_url)?;
        let at = |path: &str, query: &[(&str, &str)]| {
            let mut url = base_url.clone();
            url.set_path(&format!(
                "{}{path}",
                base_url.path().trim_end_matches('/').trim_end_matches(path)
            ));
            query
                .iter()
                .for_each(|(name, value)| _ = url.query_pairs_mut().append_pair(name, value));
            url
        };
        let bearer = key.as_ref().map(|key| ("authorization", format!("Bearer {key}")));
        let (mut request, key_header, results, snippet) = match provider {
            SearchProvider::Brave => {
                let url = at(
                    "/res/v1/web/search",
                    &[
                        ("q", &self.query),
                        ("count", &count.to_string()),
                        ("text_decorations", "false"),
                    ],
                );
                (
                    client.get(url),
                    key.map(|key| ("x-subscription-token", key)),
                    "/web/results",
                    "description",
                )
            }
            SearchProvider::Tavily => {
                let body = json!({"query": self.query, "max_results": count}).to_string();
                (
                    client
                        .post(at("/search", &[]))
                        .header(CONTENT_TYPE, "application/json")
                        .body(body),
                    bearer,
                    "/results",
                    "content",
                )
            }
            SearchProvider::Searxng => (
                client.get(at("/search", &[("q", &self.query), ("format", "json")])),
                bearer,
                "/results",
                "content",
            ),
        };
        if let Some((name, value)) = key_header {
            request = request.header(name, http::secret_header(&value)?);
        }
        let page = Page::read(
            request
                .header(ACCEPT, "application/json")
                .send()
                .await
                .map_err(http::transport_error)?,
        )
        .await?
        .require_success()?;
        let answer: Value = serde_json::from_slice(&page.body)
            .context(|| "the search service did not answer in JSON")?;
        let hits =
            answer.pointer(results).and_then(Value::as_array).into_iter().flatten().take(count);
        Ok(hits
            .map(|hit| json!({"title": hit["title"], "url": hit["url"], "snippet": hit[snippet]}))
            .collect())
    }
}
