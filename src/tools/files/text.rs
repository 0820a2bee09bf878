use std::io::{Read, Write};
use std::path::Path;

use cap_std::fs::{Dir, OpenOptions};
use schemars::JsonSchema;
use serde::Deserialize;

use super::confine::Place;
use super::folders_note;
use crate::error::{Context, Error, Result};
use crate::llm::Output;
use crate::tools::{AsStep, Bench, BuiltIn, Halt, Results, blocking};
use crate::workspace::Reach;

const MAX_FILE_BYTES: u64 = 32 << 20;

/// A file's text, and whether any of it had to be replaced.
pub(super) fn read_lossy(folder: &Dir, path: &Path, label: &str) -> Result<(String, bool)> {
    let cannot = || "cannot read it";
    let file = folder.metadata(path).context(cannot)?;
    // Opening a pipe would block.
    if !file.is_file() || file.len() > MAX_FILE_BYTES {
        return Err(Error::new("it is not an ordinary file of at most 32 MiB"));
    }
    let encoding = encoding_rs::Encoding::for_label(label.as_bytes())
        // Read as UTF-16, a secret would get past redaction. A real UTF-16 file is known by its BOM.
        .map(encoding_rs::Encoding::output_encoding)
        .ok_or_else(|| Error::new(format!("unknown encoding `{label}`")))?;
    let mut bytes = Vec::new();
    folder
        .open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes))
        .context(cannot)?;
    let (text, _, malformed) = encoding.decode(&bytes);
    Ok((text.into_owned(), malformed))
}

fn read_text(folder: &Dir, path: &Path, encoding: Option<&str>) -> Result<String> {
    let label = encoding.unwrap_or("utf-8");
    let (text, malformed) = read_lossy(folder, path, label)?;
    if malformed || text.contains('\0') {
        return Err(Error::new(format!("it is not text in {label}"))
            .hint("if it is text, give its `encoding`, such as euc-kr or windows-1252"));
    }
    Ok(text)
}

/// Read a text file.
#[derive(Deserialize, JsonSchema)]
pub(in crate::tools) struct ReadFile {
    path: String,
    /// Lines to skip.
    offset: Option<usize>,
    /// Default 1000.
    max_lines: Option<usize>,
    /// Default utf-8.
    encoding: Option<String>,
}

impl BuiltIn for ReadFile {
    const NAME: &str = "read_file";
    const AS_STEP: AsStep = AsStep::unbounded("max_lines");

    fn postscript(reach: &Reach) -> String {
        folders_note(reach, false)
    }

    async fn run(self, bench: Bench<'_>, _: &Results) -> Result<Output, Halt> {
        let place = Place::find(bench, &self.path)?;
        let text =
            blocking(move |_| read_text(&place.folder, &place.relative, self.encoding.as_deref()))
                .await?;
        let (offset, wanted, total) =
            (self.offset.unwrap_or(0), self.max_lines.unwrap_or(1000).max(1), text.lines().count());
        let mut page: String = text.split_inclusive('\n').skip(offset).take(wanted).collect();
        if offset.saturating_add(wanted) < total {
            page +=
                &format!("[the file has {total} lines: read on with offset {}]", offset + wanted);
        }
        Ok(Output::text(page))
    }
}

/// Write a UTF-8 text file, making its folders.
#[derive(Deserialize, JsonSchema)]
pub(in crate::tools) struct WriteFile {
    path: String,
    content: String,
    /// Default overwrite.
    mode: Option<Mode>,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Overwrite,
    Append,
}

impl BuiltIn for WriteFile {
    const NAME: &str = "write_file";

    fn postscript(reach: &Reach) -> String {
        folders_note(reach, true)
    }

    async fn run(self, bench: Bench<'_>, _: &Results) -> Result<Output, Halt> {
        let place = Place::find(bench, &self.path)?;
        place.check_writable(bench)?;
        let length = self.content.len();
        blocking(move |_| self.write(&place).context(|| "cannot write it")).await?;
        Ok(Output::text(format!("wrote {length} bytes")))
    }
}

impl WriteFile {
    fn write(&self, Place { folder, relative, .. }: &Place) -> std::io::Result<()> {
        let old = crate::paths::if_present(folder.metadata(relative))?;
        if old.as_ref().is_some_and(|old| !old.is_file() || old.permissions().readonly()) {
            return Err(std::io::Error::other("it is read-only, or not an ordinary file"));
        }
        folder.create_dir_all(relative.parent().unwrap_or(Path::new("")))?;
        if self.mode == Some(Mode::Append) {
            let mut file = folder
                .open_with(relative, OpenOptions::new().read(true).append(true).create(true))?;
            let mut start = [0; 2];
            if file.read_exact(&mut start).is_ok()
                && encoding_rs::Encoding::for_bom(&start).is_some()
            {
                return Err(std::io::Error::other(
                    "it is in UTF-16, which UTF-8 cannot be added to",
                ));
            }
            return file.write_all(self.content.as_bytes());
        }
        // A run that is cut short must not leave half a file.
        let draft = relative.with_file_name(format!(".runner-{:016x}", fastrand::u64(..)));
        let mut file = folder.open_with(&draft, OpenOptions::new().write(true).create_new(true))?;
        let written = old
            .map_or(Ok(()), |old| file.set_permissions(old.permissions()))
            .and_then(|()| file.write_all(self.content.as_bytes()))
            .and_then(|()| file.sync_data());
        drop(file);
        written
            .and_then(|()| folder.rename(&draft, folder, relative))
            .inspect_err(|_| drop(folder.remove_file(&draft)))
    }
}
