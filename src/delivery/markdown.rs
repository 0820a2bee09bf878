//! Markdown as styled lines, and those lines as messages of a service's size.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

/// A longer address is shown as text, so that a link always fits in a message.
const MAX_LINK_BYTES: usize = 500;
const MAX_INDENT: usize = 6;

/// How one service writes things.
pub(super) struct Markup {
    /// UTF-16 units in one message, markup included.
    pub limit: usize,
    pub span: fn(&str, &Style) -> String,
    pub code_block: fn(&str) -> String,
}

#[derive(Clone, Default, PartialEq)]
pub(super) struct Style {
    pub bold: bool,
    pub italic: bool,
    pub struck: bool,
    pub code: bool,
    pub link: Option<String>,
}

pub(super) enum Block {
    /// Paragraphs, headings, lists and tables: lines of styled text.
    Prose(Vec<Vec<(String, Style)>>),
    Code(String),
}

#[derive(Default)]
struct Reader {
    blocks: Vec<Block>,
    lines: Vec<Vec<(String, Style)>>,
    /// The style within each open tag, and what is written when it closes.
    open: Vec<(Style, String)>,
    /// The next number of each open list, if it has numbers.
    lists: Vec<Option<u64>>,
    code: Option<String>,
}

pub(super) fn parse(markdown: &str) -> Vec<Block> {
    let mut reader = Reader::default();
    for (event, range) in
        Parser::new_ext(markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH)
            .into_offset_iter()
    {
        let within_word = markdown[..range.start].ends_with(|c: char| c.is_ascii_alphanumeric());
        match event {
            // `2*3*4` is arithmetic far more often than emphasis.
            Event::Start(Tag::Emphasis) | Event::End(TagEnd::Emphasis) if within_word => {
                reader.write("*", reader.style())
            }
            Event::Start(tag) => reader.start(tag),
            Event::End(tag) => reader.end(tag),
            // HTML stays text.
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                reader.write(&text, reader.style())
            }
            Event::Code(text) => reader.write(&text, Style { code: true, ..reader.style() }),
            Event::SoftBreak | Event::HardBreak => reader.new_line(),
            Event::Rule => {
                reader.write("———", Style::default());
                reader.end_block();
            }
            _ => {}
        }
    }
    reader.end_block();
    reader.blocks
}

impl Reader {
    fn start(&mut self, tag: Tag) {
        let (mut style, mut closing) = (self.style(), String::new());
        match tag {
            Tag::Heading { .. } | Tag::Strong | Tag::TableHead => style.bold = true,
            Tag::Emphasis | Tag::BlockQuote(_) => style.italic = true,
            Tag::Strikethrough => style.struck = true,
            // An image becomes a link, so that nothing is loaded until someone clicks.
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                let is_web =
                    ["https://", "http://"].iter().any(|scheme| dest_url.starts_with(scheme));
                if is_web
                    && dest_url.len() <= MAX_LINK_BYTES
                    && !dest_url.contains(char::is_whitespace)
                {
                    style.link = Some(dest_url.to_string());
                } else {
                    closing = format!(" ({dest_url})");
                }
            }
            Tag::CodeBlock(_) => {
                self.end_block();
                self.code = Some(String::new());
            }
            Tag::List(first) => self.lists.push(first),
            Tag::Item => {
                let indent = "    ".repeat(self.lists.len().clamp(1, MAX_INDENT) - 1);
                let number = self
                    .lists
                    .last_mut()
                    .and_then(Option::as_mut)
                    .map(|next| std::mem::replace(next, *next + 1));
                self.new_line();
                self.write(
                    &format!(
                        "{indent}{} ",
                        number.map_or("•".into(), |number| format!("{number}."))
                    ),
                    Style::default(),
                );
            }
            Tag::TableCell if self.lines.last().is_some_and(|line| !line.is_empty()) => {
                self.write(" | ", Style::default())
            }
            _ => {}
        }
        self.open.push((style, closing));
    }

    fn end(&mut self, tag: TagEnd) {
        let (style, closing) = self.open.pop().unwrap_or_default();
        let unlabelled = matches!(tag, TagEnd::Link | TagEnd::Image)
            && self
                .lines
                .last()
                .and_then(|line| line.last())
                .is_none_or(|(_, last)| last.link != style.link);
        if let Some(url) = style.link.clone().filter(|_| unlabelled) {
            self.write(&url, style);
        }
        self.write(&closing, self.style());
        match tag {
            TagEnd::CodeBlock => {
                self.blocks.extend(self.code.take().map(|code| Block::Code(code.trim_end().into())))
            }
            TagEnd::TableHead | TagEnd::TableRow => self.new_line(),
            TagEnd::List(_)
            | TagEnd::Paragraph
            | TagEnd::Heading(_)
            | TagEnd::Table
            | TagEnd::HtmlBlock => {
                if matches!(tag, TagEnd::List(_)) {
                    self.lists.pop();
                }
                if self.lists.is_empty() { self.end_block() } else { self.new_line() }
            }
            _ => {}
        }
    }

    fn style(&self) -> Style {
        self.open.last().map(|(style, _)| style.clone()).unwrap_or_default()
    }

    fn write(&mut self, text: &str, style: Style) {
        if let Some(code) = &mut self.code {
            return code.push_str(text);
        }
        for (index, piece) in text.split('\n').enumerate() {
            if index > 0 || self.lines.is_empty() {
                self.new_line();
            }
            let Some(line) = self.lines.last_mut().filter(|_| !piece.is_empty()) else { continue };
            match line.last_mut() {
                Some((so_far, same)) if *same == style => so_far.push_str(piece),
                _ => line.push((piece.to_owned(), style.clone())),
            }
        }
    }

    fn new_line(&mut self) {
        if self.lines.last().is_none_or(|line| !line.is_empty()) {
            self.lines.push(Vec::new());
        }
    }

    fn end_block(&mut self) {
        let lines: Vec<_> =
            std::mem::take(&mut self.lines).into_iter().filter(|line| !line.is_empty()).collect();
        if !lines.is_empty() {
            self.blocks.push(Block::Prose(lines));
        }
    }
}

/// Break between blocks if possible, else between lines, else between words.
pub(super) fn split(blocks: &[Block], markup: &Markup) -> Vec<String> {
    let limit = markup.limit;
    let span = |(text, style): &(String, Style)| {
        fit(text, limit, &|text| {
            // Marks only work when they touch their text.
            let (start, core) = (text.len() - text.trim_start().len(), text.trim());
            if core.is_empty() {
                text.into()
            } else {
                format!(
                    "{}{}{}",
                    &text[..start],
                    (markup.span)(core, style),
                    &text[start + core.len()..]
                )
            }
        })
    };
    let block = |block: &Block| match block {
        Block::Code(code) => fit(code, limit, &markup.code_block),
        Block::Prose(lines) => pack(
            lines.iter().flat_map(|line| pack(line.iter().flat_map(span), "", limit)),
            "\n",
            limit,
        ),
    };
    pack(blocks.iter().flat_map(block), "\n\n", limit)
}

fn size(text: &str) -> usize {
    text.encode_utf16().count()
}

/// The text in rendered pieces that each fit.
fn fit(mut text: &str, limit: usize, render: &dyn Fn(&str) -> String) -> Vec<String> {
    let mut pieces = Vec::new();
    while !text.is_empty() {
        let mut end = text.floor_char_boundary(limit * 4);
        while end > 4 && size(&render(&text[..end])) > limit {
            end = text.floor_char_boundary(end * 9 / 10);
        }
        if end < text.len() {
            let gap =
                |gap: char| text[..end].rfind(gap).filter(|at| *at > end / 2).map(|at| at + 1);
            end = gap('\n').or_else(|| gap(' ')).unwrap_or(end);
        }
        pieces.push(render(&text[..end]));
        text = &text[end..];
    }
    pieces
}

/// Join neighbours for as long as they fit.
fn pack(pieces: impl Iterator<Item = String>, separator: &str, limit: usize) -> Vec<String> {
    let mut packed: Vec<String> = Vec::new();
    let mut used = 0;
    for piece in pieces {
        used += separator.len() + size(&piece);
        match packed.last_mut() {
            Some(last) if used <= limit => last.extend([separator, &piece]),
            _ => {
                used = size(&piece);
                packed.push(piece);
            }
        }
    }
    packed
}

#[cfg(test)]
mod tests {
    use crate::delivery::messages;

    #[test]
    fn markdown_becomes_slack_s_own_and_pings_nobody() {
        let report = "# News 2*3*4\n\n**Bold** and [a link](https://a.example/?x=1&y=2) <!channel> [all](!here) ![](https://a.example/p.png)\n\n\
            1. one\n   - inner\n2. `two`\n\n| a | b |\n|---|---|\n| 1 | 2 |\n\n```rust\na < b\n```";
        let expected = "*News 2*3*4*\n\n*Bold* and <https://a.example/?x=1&amp;y=2|a link> &lt;!channel&gt; all (!here) \
            <https://a.example/p.png|https://a.example/p.png>\n\n1. one\n    • inner\n2. `two`\n\n*a* | *b*\n1 | 2\n\n```\na &lt; b\n```";
        assert_eq!(messages(report), [expected]);
    }

    #[test]
    fn splitting_loses_nothing_and_always_fits() {
        let mut random = fastrand::Rng::with_seed(9);
        let marked = |text: &str| {
            text.chars().filter(|c| ('가'..='힣').contains(c) || *c == '😀').collect::<String>()
        };
        for _ in 0..150 {
            let mut report = String::new();
            for _ in 0..random.usize(1..12) {
                let length = random.choice([3, 40, 5000]).unwrap();
                let text: String = (0..length)
                    .map(|_| [random.char('가'..='힣'), '😀', '&', ' '][random.usize(..4)])
                    .collect();
                let (open, close) = random
                    .choice([
                        ("", ""),
                        ("**가", "가**"),
                        ("\n\n```\n", "\n```\n"),
                        ("\n- ", "\n"),
                        ("[", "](https://a.example)"),
                        ("\n\n# ", "\n"),
                    ])
                    .unwrap();
                report += &format!("{open}{text}{close} ");
            }
            let parts = messages(&report);
            assert_eq!(marked(&parts.concat()), marked(&report));
            assert!(
                parts
                    .iter()
                    .all(|part| super::size(part) <= 4000 && part.matches("```").count() % 2 == 0)
            );
        }
    }
}
