//! Documents as chunks of text.

use std::io::Read;
use std::path::Path;
use std::time::Duration;

use super::files::{File, Format};
use super::terms;
use crate::error::{Context, Error, Result};
use crate::http::html;
use crate::process::{self, blocking};
use crate::secrets::redact;

const MAX_FILE_BYTES: u64 = 32 << 20;
const PDF_PATIENCE: Duration = Duration::from_secs(60);
const CHUNK_CHARS: usize = 1000;
const OVERLAP_CHARS: usize = 150;

pub(super) struct Document {
    pub file: File,
    /// Each chunk's text, and that text as the index takes it.
    pub chunks: Result<Vec<(String, String)>>,
}

pub(super) async fn read_all(files: Vec<File>) -> Result<Vec<Document>> {
    let (pdfs, others): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|file| file.format == Format::Pdf);
    let read = |file: File| Document::new(read_text(&file), file);
    let mut documents: Vec<_> =
        blocking(move |_| Ok(others.into_iter().map(read).collect())).await?;
    for file in pdfs {
        documents.push(Document::new(read_pdf(&file.path).await, file));
    }
    Ok(documents)
}

impl Document {
    fn new(text: Result<String>, file: File) -> Self {
        let with_terms = |chunk: &str| (chunk.to_owned(), terms::indexed(chunk));
        Self {
            chunks: text.map(|text| chunks(&redact(&text)).into_iter().map(with_terms).collect()),
            file,
        }
    }
}

fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .context(|| "cannot read it")?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        Err(Error::new("it is larger than the limit of 32 MiB"))
    } else {
        Ok(bytes)
    }
}

fn read_text(file: &File) -> Result<String> {
    let bytes = read_bytes(&file.path)?;
    if file.format == Format::Html {
        return html::markdown(&redact(&html::decode(&bytes, "")), None);
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed || text.contains('\0') {
        return Err(Error::new("it is not UTF-8 text").hint("save it as UTF-8"));
    }
    Ok(text.replace("\r\n", "\n"))
}

/// In a process of its own, since a damaged PDF can crash or hang its reader.
async fn read_pdf(path: &Path) -> Result<String> {
    let mut command = tokio::process::Command::new(
        std::env::current_exe().context(|| "cannot find runner's own path")?,
    );
    command.args(["knowledge", "pdf-text"]).arg(path);
    let done = process::capture(command, PDF_PATIENCE).await?;
    match done.code {
        _ if done.timed_out => Err(Error::new("reading it took over a minute")),
        Some(0) if done.stdout.trim().is_empty() => {
            Err(Error::new("it has no text, as a scan has none"))
        }
        Some(0) => Ok(done.stdout),
        Some(1) => Err(Error::new(done.stderr.trim().trim_start_matches("error: "))),
        _ => Err(Error::new("it is damaged, or of a kind that cannot be read")),
    }
}

pub(crate) fn pdf_text(path: &Path) -> Result<String> {
    pdf_extract::extract_text_from_mem(&read_bytes(path)?).context(|| "cannot read it as a PDF")
}

/// Pieces that end between paragraphs if possible, else lines, sentences or words. Where a piece
/// ends within a paragraph, the next starts a little earlier.
fn chunks(mut text: &str) -> Vec<&str> {
    let mut chunks = Vec::new();
    while let Some((full, _)) = text.char_indices().nth(CHUNK_CHARS) {
        let gap = |gap: &str| {
            text[..full].rfind(gap).filter(|at| *at > full / 2).map(|at| at + gap.len())
        };
        let paragraph = gap("\n\n");
        let end = paragraph.or_else(|| ["\n", ". ", " "].into_iter().find_map(gap)).unwrap_or(full);
        let earlier =
            text[..end].char_indices().rev().take(OVERLAP_CHARS).last().map_or(end, |(at, _)| at);
        let overlap = text[earlier..end].find(' ').map_or(earlier, |at| earlier + at);
        chunks.push(text[..end].trim());
        text = &text[paragraph.unwrap_or(overlap.max(text.ceil_char_boundary(end / 2)))..];
    }
    chunks.push(text.trim());
    chunks.retain(|chunk| !chunk.is_empty());
    chunks
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_word_is_whole_in_some_chunk() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..50 {
            let gaps = &["", " ", ". ", "\n", "\n\n"][..random.usize(1..=5)];
            let words: Vec<String> = (0..800)
                .map(|n| {
                    format!(
                        "<{n}{}>",
                        random.choice(["a", "가", "😀"]).unwrap().repeat(random.usize(..9))
                    )
                })
                .collect();
            let text: String = words
                .iter()
                .flat_map(|word| [word.as_str(), random.choice(gaps).unwrap()])
                .collect();
            let chunks = chunks(&text);
            assert!(chunks.iter().all(|chunk| chunk.chars().count() <= CHUNK_CHARS));
            assert!(words.iter().all(|word| chunks.iter().any(|chunk| chunk.contains(word))));
        }
    }
}
