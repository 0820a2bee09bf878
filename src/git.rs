//! What the git program says about a workspace.

use std::path::Path;
use std::process::{Command, Stdio};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Revision {
    /// None outside git, and before the first commit.
    pub commit: Option<String>,
    /// Whether the workspace's files differ from the commit.
    pub dirty: bool,
}

pub(crate) fn revision(root: &Path) -> Revision {
    status(root).unwrap_or_default()
}

fn status(root: &Path) -> Option<Revision> {
    root.ancestors().find(|folder| folder.join(".git").exists())?;
    let output = Command::new("git")
        .args(["status", "--porcelain=v2", "--branch", "--no-ahead-behind", "--", "."])
        // Refreshing the index would take its lock and could break a rebase under way.
        .env("GIT_OPTIONAL_LOCKS", "0")
        .current_dir(root)
        .stdin(Stdio::null())
        .output()
        .ok()?;
    let text = String::from_utf8_lossy(&output.stdout);
    let commit = text.lines().find_map(|line| line.strip_prefix("# branch.oid "))?;
    Some(Revision {
        commit: (commit != "(initial)").then(|| commit.to_owned()),
        dirty: text.lines().any(|line| !line.starts_with('#')),
    })
}
