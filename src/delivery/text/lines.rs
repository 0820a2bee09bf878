//! Markdown as blocks of styled lines, which is all that chat services can show.

use pulldown_cmark::{Event, LinkType, Tag, TagEnd};

/// A longer address is shown as text, so that a link always fits in a message.
const MAX_LINK_BYTES: usize = 500;
const MAX_INDENT: usize = 6;

#[derive(Clone, Default, PartialEq)]
pub(in crate::delivery) struct Style {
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
    links: bool,
}

/// Without `links`, each address follows its label as text.
pub(super) fn blocks(events: Vec<Event>, links: bool) -> Vec<Block> {
    let mut reader = Reader { links, ..Reader::default() };
    for event in events {
        match event {
            Event::Start(tag) => reader.start(tag),
            Event::End(tag) => reader.end(tag),
            Event::Text(text) => reader.write(&text, reader.style()),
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
            Tag::Link { dest_url, link_type, .. } => {
                let is_web =
                    ["https://", "http://"].iter().any(|scheme| dest_url.starts_with(scheme));
                if self.links
                    && is_web
                    && dest_url.len() <= MAX_LINK_BYTES
                    && !dest_url.contains(char::is_whitespace)
                {
                    style.link = Some(dest_url.to_string());
                } else if !matches!(link_type, LinkType::Autolink | LinkType::Email) {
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
        let unlabelled = tag == TagEnd::Link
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
