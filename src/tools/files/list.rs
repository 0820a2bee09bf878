use std::path::{Path, PathBuf};

use cap_std::fs::Metadata;
use schemars::JsonSchema;
use serde::Deserialize;
use wildmatch::WildMatch;

use super::confine::Place;
use super::{folders_note, text};
use crate::error::{Context, Error, Result};
use crate::llm::Output;
use crate::tools::{Bench, BuiltIn, Cancelled, Halt, Results, blocking};
use crate::workspace::Reach;

const MAX_LINES_PER_FILE: usize = 5;

/// A folder's entries by name, without the forbidden ones. Links are not followed.
fn entries(place: &Place, folder: &Path) -> Result<Vec<(PathBuf, Metadata)>> {
    let listing = place.folder.read_dir(folder).context(|| "cannot list it")?;
    let mut found: Vec<_> = listing
        .flatten()
        .filter_map(|entry| Some((folder.join(entry.file_name()), entry.metadata().ok()?)))
        .collect();
    found.retain(|(path, _)| place.may_read(path));
    found.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(found)
}

/// List a folder, with each file's size and time.
#[derive(Deserialize, JsonSchema)]
pub(in crate::tools) struct ListDirectory {
    path: String,
}

impl BuiltIn for ListDirectory {
    const NAME: &str = "list_directory";

    fn postscript(reach: &Reach) -> String {
        folders_note(reach, false)
    }

    async fn run(self, bench: Bench<'_>, _: &Results) -> Result<Output, Halt> {
        let (place, zone) = (Place::find(bench, &self.path)?, bench.zone.clone());
        let list = move |_| {
            let line = |(path, about): (PathBuf, Metadata)| {
                let modified = about
                    .modified()
                    .ok()
                    .and_then(|time| jiff::Timestamp::try_from(time.into_std()).ok());
                let modified =
                    modified.map(|time| crate::calendar::rfc3339(time, &zone)).unwrap_or_default();
                if about.is_dir() {
                    format!("{}/\n", place.shown(&path))
                } else {
                    format!("{}\t{} bytes\t{modified}\n", place.shown(&path), about.len())
                }
            };
            Ok(entries(&place, &place.relative)?.into_iter().map(line).collect::<String>())
        };
        Ok(Output::text(blocking(list).await?))
    }
}

/// Find files by name, and lines in them by text.
#[derive(Deserialize, JsonSchema)]
pub(in crate::tools) struct SearchFiles {
    directory: String,
    /// A glob for file names, such as *.md. Default: all.
    pattern: Option<String>,
    /// Plain text that a line must contain, in any letter case.
    content_pattern: Option<String>,
    /// Default true.
    recursive: Option<bool>,
    /// Files. Default 100.
    max_results: Option<usize>,
}

impl BuiltIn for SearchFiles {
    const NAME: &str = "search_files";

    fn postscript(reach: &Reach) -> String {
        folders_note(reach, false)
    }

    async fn run(self, bench: Bench<'_>, _: &Results) -> Result<Output, Halt> {
        let place = Place::find(bench, &self.directory)?;
        Ok(Output::text(blocking(move |cancelled| self.search(&place, &cancelled)).await?))
    }
}

impl SearchFiles {
    fn search(&self, place: &Place, cancelled: &Cancelled) -> Result<String> {
        let pattern =
            self.pattern.as_deref().map_or("*", |pattern| pattern.trim_start_matches("**/"));
        if pattern.contains('/') {
            return Err(
                Error::new("`pattern` is for file names").hint("put the folder in `directory`")
            );
        }
        let name = WildMatch::new_case_insensitive(pattern);
        let needle = self
            .content_pattern
            .as_ref()
            .filter(|text| !text.is_empty())
            .map(|text| text.to_lowercase());
        let limit = self.max_results.unwrap_or(100).clamp(1, 10_000);
        let mut pending = entries(place, &place.relative)?;
        pending.reverse();
        let mut hits = Vec::new();
        while let Some((path, about)) = pending.pop().filter(|_| !cancelled.is_set()) {
            if about.is_dir() && self.recursive != Some(false) && !path.ends_with(".git") {
                pending.extend(entries(place, &path).unwrap_or_default().into_iter().rev());
            }
            if !about.is_file()
                || !name.matches(&path.file_name().unwrap_or_default().to_string_lossy())
            {
                continue;
            }
            let hit = needle.as_ref().map_or_else(
                || format!("{}\n", place.shown(&path)),
                |needle| matching_lines(place, &path, needle),
            );
            if !hit.is_empty() && hits.len() == limit {
                return Ok(
                    hits.concat() + "[there are more: narrow the search, or raise max_results]"
                );
            }
            hits.extend((!hit.is_empty()).then_some(hit));
        }
        Ok(if hits.is_empty() { "no file matches".into() } else { hits.concat() })
    }
}

fn matching_lines(place: &Place, path: &Path, needle: &str) -> String {
    let (text, _) = text::read_lossy(&place.folder, path, "utf-8").unwrap_or_default();
    if text.contains('\0') {
        return String::new();
    }
    // Redacted first, or searching would tell a secret letter by letter.
    let text = crate::secrets::redact_owned(text);
    let lines = (1..).zip(text.lines()).filter(|(_, line)| line.to_lowercase().contains(needle));
    lines
        .take(MAX_LINES_PER_FILE)
        .map(|(number, line)| {
            format!("{}:{number}: {}\n", place.shown(path), &line[..line.floor_char_boundary(300)])
        })
        .collect()
}
