//! Styled lines as messages that each fit a service.

use super::Markup;
use super::lines::{Block, Style};

/// Break between blocks if possible, else between lines, else between words.
pub(super) fn split(blocks: &[Block], markup: &Markup) -> Vec<String> {
    let span = |(text, style): &(String, Style)| {
        markup.fit(text, &|text| {
            // Marks only work when they touch their text.
            let (start, core) = (text.len() - text.trim_start().len(), text.trim());
            if core.is_empty() {
                return text.into();
            }
            format!(
                "{}{}{}",
                &text[..start],
                (markup.span)(core, style),
                &text[start + core.len()..]
            )
        })
    };
    let line = |line: &Vec<_>| markup.pack(line.iter().flat_map(span), "");
    let block = |block: &Block| match block {
        Block::Code(code) => markup.fit(code, &|code| {
            if code.trim().is_empty() { String::new() } else { (markup.code_block)(code) }
        }),
        Block::Prose(lines) => markup.pack(lines.iter().flat_map(line), "\n"),
    };
    let mut messages = markup.pack(blocks.iter().flat_map(block), "\n\n");
    // Services refuse a blank message.
    messages.retain(|message| !message.trim().is_empty());
    messages
}

impl Markup {
    /// The text in rendered pieces that each fit.
    fn fit(&self, mut text: &str, render: &dyn Fn(&str) -> String) -> Vec<String> {
        let mut pieces = Vec::new();
        while !text.is_empty() {
            let mut end = text.floor_char_boundary(self.limit.saturating_mul(4));
            while end > 4
                && let size = (self.size)(&render(&text[..end]))
                && size > self.limit
            {
                end = text.floor_char_boundary((end * self.limit / size).clamp(4, end - 1));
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
    fn pack(&self, pieces: impl Iterator<Item = String>, separator: &str) -> Vec<String> {
        let mut packed: Vec<String> = Vec::new();
        let mut used = 0;
        for piece in pieces {
            used += separator.len() + (self.size)(&piece);
            match packed.last_mut() {
                Some(last) if used <= self.limit => last.extend([separator, &piece]),
                _ => {
                    used = (self.size)(&piece);
                    packed.push(piece);
                }
            }
        }
        packed
    }
}
