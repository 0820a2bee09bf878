//! A workspace's files as a commit has them.

use super::Git;
use crate::error::{Error, Result};
use crate::paths::MAX_FILE_BYTES;
use crate::process;

pub(crate) enum Content {
    Bytes(Vec<u8>),
    TooLarge,
    /// A submodule, or a link to a folder or out of the repository.
    Elsewhere,
}

impl Git<'_> {
    /// The files whose path within the workspace `is_wanted`.
    pub(crate) fn files(
        &self,
        commit: &str,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<(String, Content)>> {
        let listing = self.text(&["ls-tree", "-r", "-z", "--long", commit, "--", "."])?;
        let (mut files, mut asked, mut questions) = (Vec::new(), Vec::new(), String::new());
        let entries = listing.split('\0').filter_map(|entry| entry.split_once('\t'));
        for (about, path) in entries.filter(|(_, path)| is_wanted(path)) {
            let object = match about.split_whitespace().collect::<Vec<_>>()[..] {
                ["120000", ..] if !path.contains('\n') => {
                    Ok(format!("{commit}:{}{path}", self.prefix))
                }
                [_, "blob", _, size]
                    if size.parse().is_ok_and(|size: u64| size > MAX_FILE_BYTES) =>
                {
                    Err(Content::TooLarge)
                }
                [_, "blob", id, _] => Ok(id.to_owned()),
                _ => Err(Content::Elsewhere),
            };
            match object {
                Ok(object) => {
                    questions += &format!("{object}\n");
                    asked.push(path.to_owned());
                }
                Err(content) => files.push((path.to_owned(), content)),
            }
        }
        let answers = process::succeed(
            &mut self.command(&["cat-file", "--batch", "--follow-symlinks", "--buffer"]),
            questions.as_bytes(),
        )?;
        let mut rest = &answers[..];
        for path in asked {
            let content = next_answer(&mut rest)
                .ok_or_else(|| Error::new(format!("git cannot read {path} at {commit}")))?;
            files.push((path, content));
        }
        Ok(files)
    }
}

/// Each answer is a line that ends with its kind and size, and then that many bytes and a line end.
fn next_answer(rest: &mut &[u8]) -> Option<Content> {
    let (head, after) = rest.split_at(rest.iter().position(|byte| *byte == b'\n')? + 1);
    let (about, size) = str::from_utf8(head).ok()?.trim_end().rsplit_once(' ')?;
    let (bytes, after) = after.split_at_checked(size.parse().ok()?)?;
    *rest = after.get(1..)?;
    Some(if about.ends_with("blob") { Content::Bytes(bytes.to_vec()) } else { Content::Elsewhere })
}
