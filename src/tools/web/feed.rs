use feed_rs::model::{Entry, Text};
use reqwest::Url;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Page, TIME_LIMIT, guard, markdown};
use crate::error::{Context, Result};
use crate::llm::Output;
use crate::tools::{AsStep, Bench, BuiltIn, Halt, Results, blocking, within};

const MAX_SUMMARY_BYTES: usize = 500;

/// Read the items of an RSS, Atom or JSON feed.
#[derive(Deserialize, JsonSchema)]
pub(in crate::tools) struct ReadFeed {
    url: String,
    /// Default 20.
    max_items: Option<usize>,
}

impl BuiltIn for ReadFeed {
    const NAME: &str = "read_feed";
    const AS_STEP: AsStep = AsStep::unbounded("max_items");

    async fn run(self, bench: Bench<'_>, _: &Results) -> Result<Output, Halt> {
        let read = async {
            let page = guard::get(&bench.reach.web, &self.url).await?;
            blocking(move |_| parse(&page, self.max_items.unwrap_or(20))).await
        };
        Ok(Output::json(&within(TIME_LIMIT, read).await?))
    }
}

fn parse(page: &Page, limit: usize) -> Result<Value> {
    // The parser would make up ids, some at random, and such an item would be new each time.
    let parser = feed_rs::parser::Builder::new().id_generator(|_, _, _| String::new());
    let parser = parser.base_uri(Some(page.url.as_str())).build();
    let feed = parser.parse(&page.body[..]).context(|| "this is not a feed")?;
    let total = feed.entries.len();
    Ok(
        json!({"title": feed.title.map(|title| title.content), "total": total, "items": feed.entries.into_iter().take(limit).map(|entry| item(entry, &page.url)).collect::<Value>()}),
    )
}

fn item(entry: Entry, feed: &Url) -> Value {
    let content = |text: Text| text.content;
    let summary = entry
        .summary
        .map(content)
        .or(entry.content.and_then(|content| content.body))
        .and_then(|html| markdown(&html, feed.clone()).ok());
    let link = entry
        .links
        .iter()
        .find(|link| link.rel.as_deref().is_none_or(|rel| rel == "alternate"))
        .or(entry.links.first());
    json!({
        "id": Some(&entry.id).filter(|id| !id.is_empty()),
        "title": entry.title.map(content),
        "link": link.map(|link| &link.href).or(Some(&entry.id).filter(|id| id.starts_with("http"))),
        "published": entry.published.or(entry.updated).map(|time| time.to_rfc3339()),
        "summary": summary.as_ref().map(|text| &text[..text.floor_char_boundary(MAX_SUMMARY_BYTES)]),
    })
}
