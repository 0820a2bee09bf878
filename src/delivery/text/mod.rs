//! A report's Markdown, parsed into events that can do no harm, and written for each service.

mod lines;
mod split;

use std::collections::HashSet;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

pub(super) use self::lines::Style;

/// It shows as nothing, and keeps a service from reading the signs around it as one.
pub(super) const WORD_JOINER: char = '\u{2060}';

/// How one service writes things.
#[derive(Clone, Copy)]
pub(super) struct Markup {
    /// The `size` of one message, markup included.
    pub limit: usize,
    pub size: fn(&str) -> usize,
    pub links: bool,
    pub span: fn(&str, &Style) -> String,
    pub code_block: fn(&str) -> String,
}

impl Markup {
    pub(super) const PLAIN: Self = Self {
        limit: usize::MAX,
        size: utf16_units,
        links: false,
        span: |text, _| text.to_owned(),
        code_block: str::to_owned,
    };

    /// The messages that carry a text. There is at least one.
    pub(super) fn messages(&self, markdown: &str) -> Vec<String> {
        [lines::blocks(parse(markdown), self.links), vec![lines::Block::Code(markdown.into())]]
            .iter()
            .map(|blocks| split::split(blocks, self))
            .find(|messages| !messages.is_empty())
            .unwrap_or_else(|| vec!["(blank)".into()])
    }
}

/// No service counts a character as more than this does.
pub(super) fn utf16_units(text: &str) -> usize {
    text.encode_utf16().count()
}

/// The text between each mark that is on, the first innermost.
pub(super) fn between_marks(
    text: String,
    marks: impl IntoIterator<Item = (bool, impl std::fmt::Display)>,
) -> String {
    marks
        .into_iter()
        .filter(|(on, _)| *on)
        .fold(text, |text, (_, mark)| format!("{mark}{text}{mark}"))
}

pub(super) fn escape_html(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// Break each `@name` that a service would take for a mention. An email address stays whole.
pub(super) fn without_mentions(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for word in text.split_inclusive(char::is_whitespace) {
        let is_address = word.starts_with("https://") && !word.contains(['<', ',', '(']);
        for (at, c) in word.char_indices() {
            safe.push(c);
            let mentions = c == '@' && !word[..at].ends_with(|c: char| c.is_ascii_alphanumeric());
            safe.extend(
                (mentions && !(is_address && word[..at].ends_with('/'))).then_some(WORD_JOINER),
            );
        }
    }
    safe
}

/// HTML becomes text, an image becomes a link, and what Markdown would leave out is kept.
fn parse(markdown: &str) -> Vec<Event<'_>> {
    let mut parser = parser(markdown).into_offset_iter();
    let (mut events, mut cell_end, mut linked) = (Vec::new(), 0, HashSet::new());
    for (event, range) in parser.by_ref() {
        let within_word = markdown[..range.start].ends_with(|c: char| c.is_ascii_alphanumeric());
        let event = match event {
            // `2*3*4` is arithmetic far more often than emphasis.
            Event::Start(Tag::Emphasis) | Event::End(TagEnd::Emphasis) if within_word => {
                Event::Text("*".into())
            }
            Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
            Event::Start(Tag::HtmlBlock) => Event::Start(Tag::Paragraph),
            Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::Paragraph),
            Event::Start(
                Tag::Image { link_type, dest_url, title, id }
                | Tag::Link { link_type, dest_url, title, id },
            ) => {
                linked.insert(dest_url.to_string());
                Event::Start(Tag::Link { link_type, dest_url, title, id })
            }
            Event::End(TagEnd::Image) => Event::End(TagEnd::Link),
            Event::End(TagEnd::TableCell) => {
                cell_end = range.end;
                event
            }
            Event::End(TagEnd::TableRow) => {
                let rest = markdown.get(cell_end..range.end).unwrap_or_default();
                let extra_cells = rest.trim_matches(|c: char| c == '|' || c.is_whitespace());
                if !extra_cells.is_empty() {
                    events
                        .insert(events.len() - 1, Event::Text(format!(" | {extra_cells}").into()));
                }
                event
            }
            other => other,
        };
        events.push(event);
    }
    let definitions = parser.reference_definitions().iter().map(|(_, definition)| definition);
    let mut unused: Vec<_> = definitions.filter(|it| !linked.contains(&*it.dest)).collect();
    unused.sort_by_key(|definition| definition.span.start);
    for definition in unused {
        let text = Event::Text(markdown[definition.span.clone()].into());
        events.extend([Event::Start(Tag::Paragraph), text, Event::End(TagEnd::Paragraph)]);
    }
    events
}

fn parser(markdown: &str) -> Parser<'_> {
    Parser::new_ext(markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH)
}

/// HTML that loads nothing, runs nothing, and links only to the web and to mail.
pub(crate) fn html(markdown: &str) -> String {
    let mut closings = Vec::new();
    let events = parse(markdown).into_iter().map(|event| match event {
        Event::Start(Tag::Link { ref dest_url, link_type, .. }) => {
            let is_safe = link_type == pulldown_cmark::LinkType::Email
                || ["https://", "http://", "mailto:"]
                    .iter()
                    .any(|start| dest_url.starts_with(start));
            let closing = Event::Text(format!(" ({dest_url})").into());
            closings.push(if is_safe { Event::End(TagEnd::Link) } else { closing });
            if is_safe { event } else { Event::Text("".into()) }
        }
        Event::End(TagEnd::Link) => closings.pop().unwrap_or(event),
        Event::SoftBreak => Event::HardBreak,
        other => other,
    });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    // An image without a description leaves a link without a label.
    html.replace("\"></a>", "\">(image)</a>")
}

/// The Markdown as it is, but that a viewer loads nothing: images are links, and HTML is text.
pub(super) fn inert_markdown(markdown: &str) -> String {
    let mut text = markdown.to_owned();
    // Markdown inside HTML comes to light only once that HTML is text.
    for _ in 0..4 {
        let mut marks: Vec<usize> = Vec::new();
        for (event, range) in parser(&text).into_offset_iter() {
            match event {
                Event::Start(Tag::Image { .. }) => marks.push(range.start),
                Event::Html(_) | Event::InlineHtml(_) => marks
                    .extend(text[range.clone()].match_indices('<').map(|(at, _)| range.start + at)),
                _ => {}
            }
        }
        if marks.is_empty() {
            return text;
        }
        let marks: HashSet<usize> = marks.into_iter().collect();
        let mut safer = String::with_capacity(text.len());
        for (at, c) in text.char_indices() {
            match c {
                '<' if marks.contains(&at) => safer.push_str("&lt;"),
                '!' if marks.contains(&at) => {}
                c => safer.push(c),
            }
        }
        text = safer;
    }
    text.replace('<', "&lt;").replace("![", "!\\[")
}
