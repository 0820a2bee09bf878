//! The workspace as git sees it: `[git]`, and which changes are a person's.

use std::path::Path;

use jiff::SignedDuration;
use schemars::JsonSchema;
use serde::Deserialize;
use wildmatch::WildMatch;

use super::document::Document;
use super::sources::is_read;
use super::values::Lateness;
use super::{Config, Lock, Route};
use crate::calendar::CatchUp;
use crate::error::Error;
use crate::git::{Changed, Git, Revision};
use crate::paths;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct GitFile {
    /// How often `tick` fetches, and deploys a good new revision: a length of time such as "5m". Default: never.
    pull: Option<Lateness>,
    /// Whether each edit over MCP becomes a commit. Default: false.
    #[serde(default)]
    commit: bool,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct GitSettings {
    pub pull: Option<SignedDuration>,
    pub commit: bool,
}

impl GitSettings {
    pub(super) fn check(file: GitFile, doc: &mut Document) -> Self {
        let pull = match file.pull {
            None | Some(Lateness::Switch(false)) => None,
            Some(Lateness::Switch(true)) => Some(SignedDuration::from_mins(5)),
            Some(Lateness::Length(text)) => {
                let never = || {
                    Error::new("`pull` must be longer than nothing").hint("write \"5m\", or false")
                };
                let length = CatchUp::parse(&text).and_then(|length| {
                    length.0.is_positive().then_some(length.0).ok_or_else(never)
                });
                doc.accept(&["git", "pull"], length)
            }
        };
        Self { pull, commit: file.commit }
    }
}

impl Config {
    /// The commit that the workspace is at, and whether a person has changed it since.
    pub(crate) fn revision(&self, root: &Path) -> Revision {
        let (commit, changed) = Git::of(root).and_then(|git| git.status().ok()).unwrap_or_default();
        Revision { commit, dirty: changed.iter().any(self.is_draft(root)) }
    }

    /// Tells a changed definition or tracked file from what runner writes, and from stray files.
    pub(crate) fn is_draft(&self, root: &Path) -> impl Fn(&Changed) -> bool {
        let is_output = self.is_output(root);
        move |Changed { path, is_tracked }| {
            path != Lock::FILE && (is_read(path) || (*is_tracked && !is_output(path)))
        }
    }

    /// Tells the paths that runner writes: the lock, reports, and the folders in which tasks may write.
    pub(crate) fn is_output(&self, root: &Path) -> impl Fn(&str) -> bool {
        let reports = self.channels.iter().filter_map(|channel| {
            let Route::File { path, .. } = &channel.route else { return None };
            let (start, _) = path.split_once('{').unwrap_or((path, ""));
            Some(path.rsplit_once('}').map_or(path.clone(), |(_, end)| format!("{start}*{end}")))
        });
        let folders = self
            .folders
            .iter()
            .filter(|folder| folder.write)
            .map(|folder| format!("{}/*", folder.path));
        let within = |written: String| {
            let relative = paths::expand(root, &written)
                .strip_prefix(root)
                .ok()?
                .components()
                .collect::<std::path::PathBuf>();
            Some(WildMatch::new(&relative.to_string_lossy().replace('\\', "/")))
        };
        let patterns: Vec<WildMatch> = reports.chain(folders).filter_map(within).collect();
        move |path| {
            path == Lock::FILE
                || (!is_read(path) && patterns.iter().any(|pattern| pattern.matches(path)))
        }
    }
}
