//! A definition's file as it was when an edit began.

use std::io::Read;
use std::path::{Path, PathBuf};

use crate::error::{Context, Error, Result};
use crate::paths::{self, Access};
use crate::workspace::{self, Change};

pub(super) struct TaskText {
    /// Within the workspace.
    pub path: String,
    location: PathBuf,
    /// None if there is no such file yet.
    bytes: Option<Vec<u8>>,
    /// What a new file starts with.
    header: String,
}

impl TaskText {
    pub(super) fn new(root: &Path, id: &str) -> Self {
        Self::blank(root, format!("tasks/{id}.toml"), "task")
    }

    pub(super) fn blank(root: &Path, path: String, kind: &str) -> Self {
        let has_schema = root.join(workspace::SCHEMA_FOLDER).join(format!("{kind}.json")).exists();
        // To change a specialist that comes with runner is to start from its text.
        let header = if has_schema { workspace::schema_line(kind) } else { String::new() }
            + workspace::Specialist::shipped_text(&path).unwrap_or_default();
        Self { location: root.join(&path), path, bytes: None, header }
    }

    pub(super) fn read(root: &Path, path: &str) -> Result<Self> {
        let location = root.join(path);
        Ok(Self { bytes: read(&location)?, path: path.to_owned(), location, header: String::new() })
    }

    pub(super) fn digest(&self) -> Option<String> {
        self.bytes.as_ref().map(|_| paths::digest(text(self.bytes.as_deref())))
    }

    pub(super) fn patched(&self, changes: &[Change]) -> Vec<u8> {
        workspace::patch_file(self.bytes.as_deref().unwrap_or(self.header.as_bytes()), changes)
    }

    pub(super) fn changed_keys(&self, changes: &[Change]) -> Vec<&'static str> {
        let unchanged = self.patched(&[]);
        changes
            .iter()
            .filter(|change| self.patched(std::slice::from_ref(change)) != unchanged)
            .map(|(key, _)| *key)
            .collect()
    }

    pub(super) fn diff(&self, after: Option<&[u8]>) -> String {
        let name = |side: &str, bytes: Option<&[u8]>| {
            bytes.map_or("/dev/null".into(), |_| format!("{side}/{}", self.path))
        };
        let (old, new) = (text(self.bytes.as_deref()), text(after));
        similar::TextDiff::from_lines(&old, &new)
            .unified_diff()
            .header(&name("a", self.bytes.as_deref()), &name("b", after))
            .to_string()
    }

    /// Write the file, or with None remove it.
    pub(super) fn replace(&self, bytes: Option<&[u8]>) -> Result<()> {
        // Patching text that does not decode would change its other bytes.
        if let (Some(old), Some(_)) = (&self.bytes, bytes) {
            paths::decode(old).context(|| format!("cannot edit {}", self.path))?;
        }
        self.swap(self.bytes.as_deref(), bytes)
    }

    pub(super) fn restore(&self, written: Option<&[u8]>) -> Result<()> {
        self.swap(written, self.bytes.as_deref())
    }

    fn swap(&self, expected: Option<&[u8]>, bytes: Option<&[u8]>) -> Result<()> {
        if read(&self.location)?.as_deref() != expected {
            return Err(Error::new(format!(
                "{} was changed meanwhile, and is left as it is",
                self.path
            ))
            .hint("read the task again, then repeat the call"));
        }
        match bytes {
            _ if bytes == expected => Ok(()),
            None => paths::remove_if_present(&self.location),
            Some(bytes) => {
                // Through a link, so that the link stays.
                let target = paths::resolve(&self.location)?;
                std::fs::create_dir_all(target.parent().unwrap_or(&target))
                    .context(|| "cannot create its folder")?;
                paths::write_atomic(&target, bytes, Access::Shared)
            }
        }
    }
}

fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    let done = std::fs::File::open(path)
        .and_then(|file| file.take(paths::MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    Ok(paths::if_present(done)
        .context(|| format!("cannot read {}", path.display()))?
        .map(|_| bytes))
}

fn text(bytes: Option<&[u8]>) -> String {
    bytes.and_then(|bytes| paths::decode(bytes).ok()).unwrap_or_default()
}
