//! Text as FTS5's tokenizer should see it.
//!
//! Korean joins particles to its words, and Chinese and Japanese have no spaces, so their runs are
//! indexed as overlapping pairs of characters. Unlike trigrams, that finds two-letter words.

use unicode_normalization::UnicodeNormalization;

const MAX_QUERY_TERMS: usize = 64;
/// They are in nearly every chunk, so ranking by them costs much and tells nothing.
const FILLERS: [&str; 30] = [
    "a", "an", "and", "are", "as", "at", "be", "by", "can", "do", "does", "for", "from", "how",
    "i", "in", "is", "it", "my", "of", "on", "or", "that", "the", "this", "to", "was", "we",
    "what", "with",
];

fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7a3}' | '\u{0e00}'..='\u{0e7f}')
}

/// A run's last character also stands alone, so that each character starts some term.
pub(super) fn indexed(text: &str) -> String {
    if text.is_ascii() {
        return text.to_owned();
    }
    let mut terms = String::with_capacity(text.len() * 2);
    // macOS writes Hangul as its separate letters.
    let mut chars = text.nfkc().peekable();
    while let Some(c) = chars.next() {
        if is_unspaced(c) {
            let pair = chars.peek().copied().filter(|next| is_unspaced(*next));
            terms.extend([' ', c].into_iter().chain(pair).chain([' ']));
        } else {
            terms.push(c);
        }
    }
    terms
}

/// An FTS5 query for any of the words. Each is quoted, so that none is read as an operator.
pub(super) fn query(text: &str) -> Option<String> {
    let spaced = indexed(text).to_lowercase();
    let words: Vec<&str> = spaced
        .split_whitespace()
        .map(|word| word.trim_matches(|c: char| !c.is_alphanumeric()))
        .collect();
    let is_single = |word: &str| word.chars().count() == 1 && word.starts_with(is_unspaced);
    let ends_a_run =
        |at: usize| is_single(words[at]) && at > 0 && words[at - 1].ends_with(words[at]);
    let mut wanted: Vec<&str> = (0..words.len())
        .filter(|at| !words[*at].is_empty() && !ends_a_run(*at))
        .map(|at| words[at])
        .collect();
    if wanted.iter().any(|word| !FILLERS.contains(word)) {
        wanted.retain(|word| !FILLERS.contains(word));
    }
    let mut seen = std::collections::HashSet::new();
    let term = |word: &str| {
        format!("\"{}\"{}", word.replace(['"', '\0'], " "), if is_single(word) { "*" } else { "" })
    };
    let terms: Vec<String> = wanted
        .into_iter()
        .filter(|word| seen.insert(*word))
        .take(MAX_QUERY_TERMS)
        .map(term)
        .collect();
    Some(terms.join(" OR ")).filter(|query| !query.is_empty())
}
