use dom_smoothie::{Config, Readability};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Page, TIME_LIMIT, guard, markdown};
use crate::error::{Error, Result};
use crate::http::html::MAX_DEPTH;
use crate::llm::Output;
use crate::tools::{AsStep, Bench, BuiltIn, Halt, Results, blocking, within};

/// Read a web page as Markdown.
#[derive(Deserialize, JsonSchema)]
pub(in crate::tools) struct WebFetch {
    url: String,
    /// Bytes to return. Default 10000.
    max_length: Option<usize>,
}

impl BuiltIn for WebFetch {
    const NAME: &str = "web_fetch";
    const AS_STEP: AsStep = AsStep::unbounded("max_length");

    async fn run(self, bench: Bench<'_>, _: &Results) -> Result<Output, Halt> {
        let read = async {
            let page = guard::get(&bench.reach.web, &self.url).await?;
            blocking(move |_| readable(&page)).await
        };
        Ok(Output {
            limit: Some(self.max_length.unwrap_or(10_000).max(100)),
            ..Output::text(within(TIME_LIMIT, read).await?)
        })
    }
}

fn readable(page: &Page) -> Result<String> {
    let (kind, text) = (page.content_type(), page.text());
    let is_html = kind.contains("html") || (kind.is_empty() && text.trim_start().starts_with('<'));
    if !is_html {
        let is_binary = text.contains('\0')
            || ["pdf", "image/", "zip"].iter().any(|binary| kind.contains(binary));
        return if is_binary {
            Err(Error::new(format!("this is `{kind}`, not a page or text")))
        } else {
            Ok(text)
        };
    }
    // An index or a dashboard has no article, and is given whole.
    let config = Config { max_elements_to_parse: 50_000, ..Config::default() };
    let is_shallow = |reader: &Readability| {
        reader
            .doc
            .root()
            .descendants_it()
            .all(|node| node.ancestors_it(Some(MAX_DEPTH)).count() < MAX_DEPTH)
    };
    let reader = Readability::new(text.as_str(), Some(page.url.as_str()), Some(config)).ok();
    let declared = reader.as_ref().and_then(|reader| reader.doc.base_uri());
    let base =
        declared.and_then(|base| page.url.join(&base).ok()).unwrap_or_else(|| page.url.clone());
    let reader = reader.filter(is_shallow).filter(Readability::is_probably_readable);
    Ok(match reader.and_then(|mut reader| reader.parse().ok()) {
        Some(article) => format!("# {}\n\n{}", article.title, markdown(&article.content, base)?),
        None => markdown(&text, base)?,
    })
}
