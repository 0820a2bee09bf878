//! The text of a workspace's files, wherever it came from.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use walkdir::WalkDir;

use super::{Lock, Outline, Problem, Problems, no_such_task};
use crate::error::{Error, Result};
use crate::git::{Content, Git};
use crate::paths::{self, CONFIG_FILE};

const MAX_DEPTH: usize = 16;
const SHARED_FOLDERS: [&str; 4] = ["prompts", "specialists", "tools", "toolsets"];

/// The digest of each file, by path.
pub(crate) type Manifest = BTreeMap<String, String>;

/// Paths are relative to the workspace and use `/`.
#[derive(Clone, Default)]
pub(crate) struct Sources {
    files: BTreeMap<String, Source>,
    unread: Problems,
    /// It has every task, so one that is not in it does not exist.
    pub(super) is_whole: bool,
    /// By id, the tasks that are known to be valid and applied as they stand. They are not loaded.
    pub unchanged: BTreeMap<String, Arc<Outline>>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Stamp {
    pub files: usize,
    sum: u64,
}

#[derive(Clone)]
struct Source {
    text: Arc<str>,
    digest: OnceLock<String>,
}

impl Sources {
    pub(crate) fn read(root: &Path) -> Self {
        let mut sources = Self::read_shared(root);
        sources.read_folder(root, "tasks");
        Self { is_whole: true, ..sources }
    }

    /// The workspace as a commit has it.
    pub(crate) fn at(git: &Git, root: &Path, commit: &str) -> Result<Self> {
        let mut sources = Self { is_whole: true, ..Self::default() };
        for (path, content) in
            git.files(commit, |path| is_definition(Path::new(path)) && !is_ignored(path))?
        {
            match content {
                Content::Elsewhere if root.join(&path).is_dir() => sources.read_folder(root, &path),
                _ if !is_read(&path) => {}
                Content::Elsewhere => sources.add(&path, paths::read_text(&root.join(&path))),
                Content::Bytes(bytes) => sources.add(&path, paths::decode(&bytes)),
                Content::TooLarge => sources.add(&path, Err(paths::too_large())),
            }
        }
        if sources.text(CONFIG_FILE).is_none() {
            sources.add(CONFIG_FILE, Err(io::ErrorKind::NotFound.into()));
        }
        Ok(sources)
    }

    pub(crate) fn folders() -> impl Iterator<Item = &'static str> {
        SHARED_FOLDERS.into_iter().chain(["tasks"])
    }

    /// A cheap sign of the definitions' state, from their metadata alone.
    pub(crate) fn stamp(root: &Path) -> Stamp {
        let mut unread = Problems::default();
        let all = Self::folders().flat_map(|folder| list(root, folder, &mut unread));
        let mut stamp = Stamp::default();
        for path in
            all.chain([CONFIG_FILE, Lock::FILE].map(String::from)).filter(|path| is_read(path))
        {
            let Ok(file) = root.join(&path).metadata() else { continue };
            stamp.files += 1;
            stamp.sum ^= BuildHasherDefault::<DefaultHasher>::default()
                .hash_one((path, paths::stamp(&file)));
        }
        stamp.sum ^= unread.errors() as u64;
        stamp
    }

    /// The files that any task may depend on, and no task.
    pub(crate) fn read_shared(root: &Path) -> Self {
        let mut sources = Self::default();
        sources.add(CONFIG_FILE, paths::read_text(&root.join(CONFIG_FILE)));
        if let Some(text) = paths::if_present(paths::read_text(&root.join(Lock::FILE))).transpose()
        {
            sources.add(Lock::FILE, text);
        }
        SHARED_FOLDERS.into_iter().for_each(|folder| sources.read_folder(root, folder));
        sources
    }

    /// What one task needs, so that a mistake in another does not get in its way.
    pub(crate) fn read_task(root: &Path, id: &str) -> Result<Self> {
        let mut sources = Self::read_shared(root);
        let all = Self::task_paths(root);
        let of_each = || all.get(id.rsplit_once('/')?.0);
        let path = all.get(id).or_else(of_each).ok_or_else(|| no_such_task(id, all.keys()))?;
        sources.add(path, paths::read_text(&root.join(path)));
        Ok(sources)
    }

    /// The path of every task file, by id.
    pub(crate) fn task_paths(root: &Path) -> BTreeMap<String, String> {
        let paths = list(root, "tasks", &mut Problems::default());
        paths.into_iter().filter_map(|path| Some((task_id(&path)?.to_owned(), path))).collect()
    }

    fn read_folder(&mut self, root: &Path, folder: &str) {
        let paths = list(root, folder, &mut self.unread);
        let read = |path: &String| is_read(path).then(|| paths::read_text(&root.join(path)));
        let texts = crate::process::map_shared(&paths, read);
        for (path, text) in paths.into_iter().zip(texts) {
            if let Some(text) = text {
                self.add(&path, text);
            } else if !folder.starts_with("tools/")
                && folder != "tools"
                && [".toml.txt", ".yaml", ".yml"]
                    .iter()
                    .any(|ending| path.to_lowercase().ends_with(ending))
            {
                let error =
                    Error::new("this file is ignored, since its name does not end in .toml")
                        .hint("write it as TOML, and rename it");
                self.unread.push(Problem::in_file(&path, error).into_warning());
            }
        }
    }

    pub(crate) fn add(&mut self, path: &str, text: io::Result<String>) {
        match text {
            Ok(text) => self.insert(path, text),
            Err(error) => self.unread.push(unreadable(path, &error)),
        }
    }

    pub(crate) fn insert(&mut self, path: &str, text: impl Into<Arc<str>>) {
        self.files.insert(path.to_owned(), Source { text: text.into(), digest: OnceLock::new() });
    }

    pub(crate) fn text(&self, path: &str) -> Option<&Arc<str>> {
        self.files.get(path).map(|source| &source.text)
    }

    pub(crate) fn digest(&self, path: &str) -> Option<&str> {
        let source = self.files.get(path)?;
        Some(source.digest.get_or_init(|| paths::digest(&*source.text)))
    }

    pub(crate) fn manifest<'a>(&self, paths: impl IntoIterator<Item = &'a str>) -> Manifest {
        let entry = |path: &str| Some((path.to_owned(), self.digest(path)?.to_owned()));
        paths.into_iter().filter_map(entry).collect()
    }

    /// The manifest of every file that is not a task.
    pub(crate) fn shared_manifest(&self) -> Manifest {
        self.manifest(self.files.keys().map(String::as_str).filter(|path| task_id(path).is_none()))
    }

    /// Each task's id and path.
    pub(crate) fn tasks(&self) -> impl Iterator<Item = (&str, &str)> {
        self.named("tasks")
    }

    /// The name and path of each definition in a folder.
    pub(crate) fn named(&self, folder: &str) -> impl Iterator<Item = (&str, &str)> {
        self.files.keys().filter_map(move |path| Some((name_in(folder, path)?, path.as_str())))
    }

    pub(crate) fn remove(&mut self, path: &str) {
        self.files.remove(path);
    }

    /// The definitions, and their folders, that are symbolic links.
    pub(crate) fn linked_paths(root: &Path) -> Vec<PathBuf> {
        let tops = Sources::folders().chain([CONFIG_FILE, Lock::FILE]);
        let all = tops
            .flat_map(|top| {
                WalkDir::new(root.join(top)).follow_root_links(false).max_depth(MAX_DEPTH)
            })
            .flatten();
        all.filter(|entry| entry.path_is_symlink()).map(|entry| entry.into_path()).collect()
    }

    pub(super) fn prompt_names(&self) -> impl Iterator<Item = &str> {
        self.files.keys().filter_map(|path| path.strip_prefix("prompts/"))
    }

    pub(super) fn problems(&self) -> Problems {
        self.unread.clone()
    }
}

impl<P: AsRef<str>, T: Into<Arc<str>>> FromIterator<(P, T)> for Sources {
    fn from_iter<I: IntoIterator<Item = (P, T)>>(files: I) -> Self {
        let mut sources = Self::default();
        files.into_iter().for_each(|(path, text)| sources.insert(path.as_ref(), text));
        sources
    }
}

pub(crate) fn task_id(path: &str) -> Option<&str> {
    name_in("tasks", path)
}

/// The id of the task file in a task's manifest.
pub(crate) fn file_id(manifest: &Manifest) -> Option<&str> {
    manifest.keys().find_map(|path| task_id(path))
}

/// Whether a path within the workspace is, or would be, one of the files that the loader reads.
pub(crate) fn is_definition(relative: &Path) -> bool {
    let top = relative.iter().next().unwrap_or_default();
    let mut tops = Sources::folders().chain([CONFIG_FILE, Lock::FILE]);
    tops.any(|name| top.eq_ignore_ascii_case(name))
}

/// Whether the loader reads the file at this path.
pub(super) fn is_read(path: &str) -> bool {
    let is_in_folder = path.starts_with("prompts/")
        || Sources::folders().any(|folder| name_in(folder, path).is_some());
    (is_in_folder && !is_ignored(path)) || [CONFIG_FILE, Lock::FILE].contains(&path)
}

/// Hidden files, and what editors and file managers leave behind.
fn is_ignored(path: &str) -> bool {
    path.contains("/.")
        || path.ends_with(['~', '#'])
        || path.ends_with("/Thumbs.db")
        || path.ends_with("/desktop.ini")
}

fn name_in<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    let (id, extension) = path.strip_prefix(folder)?.strip_prefix('/')?.rsplit_once('.')?;
    extension.eq_ignore_ascii_case("toml").then_some(id)
}

/// The files below a folder, without hidden ones and editors' backups.
fn list(root: &Path, folder: &str, problems: &mut Problems) -> Vec<String> {
    let top = root.join(folder);
    if matches!(paths::if_present(top.symlink_metadata()), Ok(None)) {
        return Vec::new();
    }
    let relative = |path: &Path| {
        path.strip_prefix(root)
            .unwrap_or(path)
            .to_string_lossy()
            .replace(std::path::MAIN_SEPARATOR, "/")
    };
    let mut found = Vec::new();
    let walk = WalkDir::new(&top).follow_links(true).max_depth(MAX_DEPTH).into_iter();
    for entry in walk.filter_entry(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
    {
        let path = relative(
            entry.as_ref().map_or_else(|error| error.path().unwrap_or(&top), |entry| entry.path()),
        );
        match entry {
            _ if is_ignored(&path) => {}
            Ok(entry) if entry.file_type().is_file() && entry.depth() > 0 => found.push(path),
            Ok(entry) if entry.file_type().is_dir() && entry.depth() < MAX_DEPTH => {}
            Ok(_) => {
                let error = Error::new(format!(
                    "this is not a file in a folder at most {MAX_DEPTH} levels deep"
                ));
                problems.push(Problem::in_file(&path, error.hint("move or remove it")));
            }
            Err(error) => {
                let error = error
                    .into_io_error()
                    .unwrap_or_else(|| io::Error::other("its links form a loop"));
                problems.push(unreadable(&path, &error));
            }
        }
    }
    found
}

fn unreadable(path: &str, error: &io::Error) -> Problem {
    let hint = match error.kind() {
        io::ErrorKind::InvalidData => "save it as UTF-8",
        io::ErrorKind::FileTooLarge => "keep large data outside the definitions",
        _ => "mend or remove it; a file that cannot be read is never taken for a deleted one",
    };
    Problem::in_file(path, Error::new(format!("cannot read this file: {error}")).hint(hint))
}

/// A task id that a person might have chosen for `name`. It is valid on every file system, and not `taken`.
pub(crate) fn id_for(name: &str, taken: impl Fn(&str) -> bool) -> String {
    let lower = name.to_lowercase().replace(['\'', '’'], "");
    let words = lower.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let joined: String = words.collect::<Vec<_>>().join("-").chars().take(48).collect();
    let base = joined.trim_end_matches('-');
    let is_device = matches!(
        base.trim_end_matches(|c: char| c.is_ascii_digit()),
        "con" | "prn" | "aux" | "nul" | "com" | "lpt"
    );
    let base = if base.is_empty() {
        "task".into()
    } else if is_device {
        format!("{base}-task")
    } else {
        base.to_owned()
    };
    [base.clone()]
        .into_iter()
        .chain((2..).map(|number| format!("{base}-{number}")))
        .find(|id| !taken(id))
        .unwrap_or(base)
}
