//! Pages as text.

use encoding_rs::{Encoding, UTF_8};
use htmd::Element;
use htmd::element_handler::Handlers;
use htmd::options::{NestingDepthLimit, Options};
use reqwest::Url;

use crate::error::{Error, Result};

/// Converting a page recurses through its elements.
pub(crate) const MAX_DEPTH: usize = 256;

/// In the charset that a BOM, the header or an HTML page's own head declares, in that order.
pub(crate) fn decode(body: &[u8], content_type: &str) -> String {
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
            String::from_utf8_lossy(&body[..body.len().min(4096)])
                .to_lowercase()
                .split_once("<meta")?
                .1,
        )
    };
    declared(content_type)
        .or_else(|| in_head().map(Encoding::output_encoding))
        .unwrap_or(UTF_8)
        .decode(body)
        .0
        .into_owned()
}

/// HTML as Markdown, without what is not for reading. Without `base`, a link is just its label.
pub(crate) fn markdown(html: &str, base: Option<Url>) -> Result<String> {
    // The model is not told where a page was found after redirects, so its links are made whole.
    let link = move |handlers: &dyn Handlers, element: &Element| {
        let content = handlers.walk_children_content(element.node, element.context);
        let Some(url) = element.node.attr("href").and_then(|href| base.as_ref()?.join(&href).ok())
        else {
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
    converter
        .build()
        .convert(html)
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
