//! The tools that read the web. A model chooses their addresses, so each goes through [`guard`].

mod feed;
mod fetch;
mod guard;
mod request;
mod search;

use encoding_rs::{Encoding, UTF_8};
use htmd::Element;
use htmd::element_handler::Handlers;
use htmd::options::{NestingDepthLimit, Options};
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use reqwest::{Response, StatusCode, Url};

pub(super) use self::feed::ReadFeed;
pub(super) use self::fetch::WebFetch;
pub(super) use self::request::HttpRequest;
pub(super) use self::search::WebSearch;
use crate::error::{Error, Result};
use crate::http;
use crate::secrets::redact;

const MAX_BODY_BYTES: usize = 8 << 20;
/// Converting a page recurses through its elements.
const MAX_DEPTH: usize = 256;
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

    /// In the charset that a BOM, the header or an HTML page's own head declares, in that order.
    pub(super) fn text(&self) -> String {
        let declared = |text: &str| {
            let label = text
                .split_once("charset=")?
                .1
                .trim_start_matches(['"', '\''])
                .split(['"', '\'', ';', ' ', '>', '/'])
                .next()?;
            Encoding::for_label(label.as_bytes())
        };
        let in_head = || {
            declared(
                String::from_utf8_lossy(&self.body[..self.body.len().min(4096)])
                    .to_lowercase()
                    .split_once("<meta")?
                    .1,
            )
        };
        declared(&self.content_type())
            .or_else(|| in_head().map(Encoding::output_encoding))
            .unwrap_or(UTF_8)
            .decode(&self.body)
            .0
            .into_owned()
    }
}

/// HTML as Markdown, without what is not for reading.
fn markdown(html: &str, base: Url) -> Result<String> {
    // The model is not told where a page was found after redirects, so its links are made whole.
    let link = move |handlers: &dyn Handlers, element: &Element| {
        let content = handlers.walk_children_content(element.node, element.context);
        let Some(url) = element.node.attr("href").and_then(|href| base.join(&href).ok()) else {
            return Some(content.into());
        };
        let space = |is_there: bool| if is_there { " " } else { "" };
        let (before, after) = (space(content.starts_with(' ')), space(content.ends_with(' ')));
        Some(format!("{before}[{}]({url}){after}", content.trim()).into())
    };
    // The converter's own tables drop a row's cells when it also has a heading, and pad the others.
    let plainly = |handlers: &dyn Handlers, element: &Element| {
        let content = handlers.walk_children_content(element.node, element.context);
        let one_line = || content.split_whitespace().collect::<Vec<_>>().join(" ");
        let text = match element.tag {
            "td" | "th" => format!(" | {}{}", one_line(), spans(element)),
            "tr" => format!("\n{} |", one_line()),
            "table" => format!("\n\n{}\n\n", content.trim()),
            "sup" => format!("^{}", one_line()),
            "del" | "s" => format!("~~{}~~", one_line()),
            _ => content,
        };
        Some(text.into())
    };
    let converter = htmd::HtmlToMarkdown::builder()
        .options(Options {
            nesting_depth_limit: NestingDepthLimit::Error(MAX_DEPTH),
            ..Options::default()
        })
        .skip_tags(vec!["script", "style", "head", "noscript", "svg", "img", "template"])
        .add_handler(vec!["a"], link)
        .add_handler(
            vec!["table", "thead", "tbody", "tfoot", "tr", "td", "th", "sup", "del", "s"],
            plainly,
        );
    // Redacted first, since Markdown's escapes would disguise a secret.
    converter
        .build()
        .convert(&*redact(html))
        .map_err(|_| Error::new(format!("its elements are nested over {MAX_DEPTH} deep")))
}

/// Markdown has no merged cells, so a reader is told of them.
fn spans(cell: &Element) -> String {
    let span = |name: &str, unit: &str| {
        let count: u32 = cell.node.attr(name)?.trim().parse().ok().filter(|count| *count > 1)?;
        Some(format!(" (spans {count} {unit})"))
    };
    span("rowspan", "rows").into_iter().chain(span("colspan", "columns")).collect()
}
