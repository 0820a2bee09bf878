//! The git program, kept from asking questions and from waiting for ever.

mod objects;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

pub(crate) use self::objects::Content;
use crate::error::{Error, Result};
use crate::process;

/// For what may run a hook or a filter, or wait on the network.
const PATIENCE: Duration = Duration::from_secs(120);
const OPERATIONS: [(&str, &str); 8] = [
    ("rebase-merge", "a rebase"),
    ("rebase-apply", "a rebase"),
    ("MERGE_HEAD", "a merge"),
    ("CHERRY_PICK_HEAD", "a cherry-pick"),
    ("REVERT_HEAD", "a revert"),
    ("sequencer", "a cherry-pick or revert"),
    ("BISECT_LOG", "a bisection"),
    ("index.lock", "a change to the working tree (its index.lock exists)"),
];

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Revision {
    /// None outside git, and before the first commit.
    pub commit: Option<String>,
    /// Whether the workspace's files differ from the commit.
    pub dirty: bool,
}

/// A file of the workspace that differs from the commit.
pub(crate) struct Changed {
    /// Within the workspace.
    pub path: String,
    pub is_tracked: bool,
}

/// The repository that a workspace lies in, perhaps as a sub-folder.
pub(crate) struct Git<'a> {
    root: &'a Path,
    /// `.git`, or the folder that a worktree's `.git` file names.
    pub folder: PathBuf,
    /// The workspace's path within the repository, with a final `/` unless it is empty.
    pub prefix: String,
}

impl<'a> Git<'a> {
    /// This starts no program.
    pub(crate) fn of(root: &'a Path) -> Option<Self> {
        let top = root.ancestors().find(|folder| folder.join(".git").exists())?;
        let pointer = std::fs::read_to_string(top.join(".git")).unwrap_or_default();
        let prefix = root
            .strip_prefix(top)
            .ok()?
            .iter()
            .map(|part| format!("{}/", part.display()))
            .collect();
        Some(Self {
            root,
            folder: top.join(pointer.strip_prefix("gitdir:").map_or(".git", str::trim)),
            prefix,
        })
    }

    pub(crate) fn require(root: &'a Path) -> Result<Self> {
        Self::of(root)
            .ok_or_else(|| Error::new(format!("{} is not in a git repository", root.display())))
    }

    /// What git is in the middle of.
    pub(crate) fn operation(&self) -> Option<&'static str> {
        OPERATIONS
            .into_iter()
            .find(|(sign, _)| self.folder.join(sign).exists())
            .map(|(_, what)| what)
    }

    /// `HEAD` if none is checked out.
    pub(crate) fn branch(&self) -> String {
        let head = std::fs::read_to_string(self.folder.join("HEAD")).unwrap_or_default();
        match head.trim().strip_prefix("ref: refs/heads/") {
            // With the reftable format, the file is only a placeholder.
            Some(".invalid") => {
                self.text(&["symbolic-ref", "--short", "HEAD"]).unwrap_or("HEAD".into())
            }
            name => name.unwrap_or("HEAD").into(),
        }
    }

    /// The commit, and the workspace's files that differ from it.
    pub(crate) fn status(&self) -> Result<(Option<String>, Vec<Changed>)> {
        let arguments = [
            "status",
            "--porcelain=v2",
            "-z",
            "--branch",
            "--no-ahead-behind",
            "--no-renames",
            "--untracked-files=all",
            "--",
            ".",
        ];
        let text = self.text(&arguments)?;
        let commit = text.split('\0').find_map(|entry| entry.strip_prefix("# branch.oid "));
        let changed = |entry: &str| {
            let fields = [("? ", 2), ("1 ", 9), ("u ", 11)]
                .into_iter()
                .find(|(mark, _)| entry.starts_with(mark))?
                .1;
            let path = entry.splitn(fields, ' ').last()?;
            Some(Changed {
                path: path.strip_prefix(&self.prefix).unwrap_or(path).into(),
                is_tracked: fields > 2,
            })
        };
        Ok((
            commit.filter(|id| *id != "(initial)").map(str::to_owned),
            text.split('\0').filter_map(changed).collect(),
        ))
    }

    pub(crate) fn resolve(&self, name: &str) -> Result<String> {
        let resolved = self.text(&[
            "rev-parse",
            "--verify",
            "--end-of-options",
            &format!("{name}^{{commit}}"),
        ]);
        resolved.map_err(|error| error.during(format!("git knows no commit `{name}`")))
    }

    /// The last commit that both have. None also in a shallow clone that does not reach it.
    pub(crate) fn merge_base(&self, one: &str, other: &str) -> Option<String> {
        self.text(&["merge-base", one, other]).ok()
    }

    /// The workspace's files that differ between two commits.
    pub(crate) fn differing(&self, from: &str, to: &str) -> Result<Vec<String>> {
        let text =
            self.text(&["diff", "--name-only", "--no-renames", "--relative", "-z", from, to])?;
        Ok(text.split_terminator('\0').map(str::to_owned).collect())
    }

    pub(crate) fn fetch(&self) -> Result<()> {
        self.act(&["fetch", "--quiet", "--no-recurse-submodules", "--no-auto-maintenance"])
    }

    pub(crate) fn fast_forward(&self, commit: &str) -> Result<()> {
        self.act(&[
            "-c",
            "maintenance.auto=false",
            "merge",
            "--quiet",
            "--ff-only",
            "--no-autostash",
            commit,
        ])
    }

    pub(crate) fn restore(&self, path: &str) -> Result<()> {
        self.act(&["restore", "--source=HEAD", "--staged", "--worktree", "--", path])
    }

    /// Commit one file as it is in the working tree. Whatever else is staged stays staged.
    pub(crate) fn commit(&self, path: &str, message: &str) -> Result<()> {
        if let Some(operation) = self.operation() {
            return Err(Error::new(format!("git is in the middle of {operation}")));
        }
        if self.root.join(path).exists() {
            self.text(&["add", "--intent-to-add", "--", path])?;
        }
        if self.status()?.1.iter().all(|changed| changed.path != path) {
            return Ok(());
        }
        let has_identity = self.text(&["var", "GIT_AUTHOR_IDENT"]).is_ok();
        let identity = ["-c", "user.name=runner", "-c", "user.email=runner@localhost"];
        let commit = [
            "-c",
            "maintenance.auto=false",
            "commit",
            "--quiet",
            "--only",
            "--message",
            message,
            "--",
            path,
        ];
        self.act(&[if has_identity { &[] } else { &identity[..] }, &commit].concat())
    }

    fn text(&self, arguments: &[&str]) -> Result<String> {
        let printed = process::succeed(&mut self.command(arguments), &[])?;
        Ok(String::from_utf8_lossy(&printed).trim_end_matches('\n').to_owned())
    }

    fn act(&self, arguments: &[&str]) -> Result<()> {
        process::succeed_within(self.command(arguments), PATIENCE).map(drop).map_err(without_logins)
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("git");
        command.args(arguments).current_dir(self.root).envs([
            // Refreshing the index would take its lock, and could break a rebase under way.
            ("GIT_OPTIONAL_LOCKS", "0"),
            ("GIT_LITERAL_PATHSPECS", "1"),
            ("GIT_TERMINAL_PROMPT", "0"),
            ("GIT_ASKPASS", ""),
            ("GCM_INTERACTIVE", "never"),
            // ssh asks this program in place of the terminal, and gets no answer.
            ("SSH_ASKPASS", "false"),
            ("SSH_ASKPASS_REQUIRE", "force"),
        ]);
        // Set when runner itself is started by a hook.
        for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
            command.env_remove(name);
        }
        command
    }
}

/// A remote's address may hold a token, which git can quote.
fn without_logins(error: Error) -> Error {
    let word = |word: &str| match word
        .split_once("://")
        .and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?.1)))
    {
        Some((scheme, rest)) => format!("{scheme}://{rest}"),
        None => word.to_owned(),
    };
    Error {
        message: error.message.split_inclusive(char::is_whitespace).map(word).collect(),
        ..error
    }
}
