//! Finding a knowledge base's documents.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use crate::error::{Context, Error, Result};
use crate::paths;
use crate::process::Cancelled;

const TEXT: [&str; 9] = ["md", "markdown", "mdx", "txt", "text", "rst", "adoc", "org", "csv"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Text,
    Html,
    Pdf,
}

#[derive(Clone)]
pub(super) struct File {
    /// Its path, starting as the definition wrote it.
    pub source: String,
    pub path: PathBuf,
    pub format: Format,
    /// It changes when the file does.
    pub stamp: i64,
}

/// Hidden files are left out, and so are links, which could lead anywhere.
pub(super) fn list(
    root: &Path,
    written: &[String],
    forbidden: &[PathBuf],
    cancelled: &Cancelled,
) -> Result<Vec<File>> {
    let mut files = Vec::new();
    for top in written {
        let real = paths::resolve(&paths::expand(root, top))?;
        let is_wanted = |entry: &DirEntry| {
            let name = entry.file_name().as_encoded_bytes();
            let is_hidden =
                entry.depth() > 0 && (name.starts_with(b".") || name == b"node_modules");
            let is_forbidden = |path: &PathBuf| {
                if entry.depth() == 0 {
                    real.starts_with(path)
                } else {
                    entry.path().as_os_str() == path.as_os_str()
                }
            };
            !is_hidden && !forbidden.iter().any(is_forbidden)
        };
        for entry in WalkDir::new(&real).into_iter().filter_entry(is_wanted) {
            // A folder that cannot be read, as on a drive that is not mounted, must not pass for an empty one.
            let entry = entry.context(|| format!("cannot read `{top}`"))?;
            let named_outright = (entry.depth() == 0).then_some(Format::Text);
            let Some(format) =
                format_of(entry.path()).or(named_outright).filter(|_| entry.file_type().is_file())
            else {
                continue;
            };
            let Ok(metadata) = entry.path().symlink_metadata() else { continue };
            let below = String::from_utf8_lossy(
                &entry.path().as_os_str().as_encoded_bytes()[real.as_os_str().len()..],
            );
            let source = format!("{}{below}", top.trim_end_matches(['/', '\\']))
                .replace(std::path::MAIN_SEPARATOR, "/");
            files.push(File {
                source,
                format,
                stamp: paths::stamp(&metadata),
                path: entry.into_path(),
            });
            if cancelled.is_set() {
                return Err(Error::new("the search was cancelled"));
            }
        }
    }
    if written.len() > 1 {
        let mut seen = HashSet::new();
        files.retain(|file| seen.insert(file.path.clone()));
    }
    Ok(files)
}

fn format_of(path: &Path) -> Option<Format> {
    let extension = path.extension()?;
    let is = |names: &[&str]| names.iter().any(|name| extension.eq_ignore_ascii_case(name));
    [(&TEXT[..], Format::Text), (&["html", "htm", "xhtml"], Format::Html), (&["pdf"], Format::Pdf)]
        .into_iter()
        .find_map(|(names, format)| is(names).then_some(format))
}
