//! Which files a task's paths may lead to.

use std::io;
use std::path::{Component, Path, PathBuf};

use cap_std::fs::Dir;

use crate::error::{Context, Error, Result, quoted};
use crate::paths::{self, CONFIG_FILE};
use crate::tools::Bench;
use crate::workspace::{Lock, Sources};

/// A place inside one of the task's folders, with its links resolved.
pub(in crate::tools) struct Place {
    /// All access goes through this handle, which no path or link can leave.
    pub folder: Dir,
    pub relative: PathBuf,
    /// How the model names the folder.
    folder_name: String,
    base: PathBuf,
    writable: bool,
    /// The data folder and the files that hold secrets.
    forbidden: Vec<PathBuf>,
}

impl Place {
    /// `written` starts with a folder's name, is absolute, or is relative to the task's only folder.
    pub(in crate::tools) fn find(bench: Bench<'_>, written: &str) -> Result<Self> {
        let folders = &bench.reach.folders;
        let outside = || {
            let names = quoted(folders.iter().map(|folder| &folder.name));
            Error::new(format!("`{written}` is outside this task's folders"))
                .hint(format!("start the path with one of {names}"))
        };
        let given = paths::expand(Path::new(""), written);
        let mut candidates = Vec::new();
        for folder in folders {
            let declared = paths::expand(bench.root, &folder.path);
            let base = paths::resolve(&declared)?;
            let prefixes = [Path::new(&folder.name), &base, &declared];
            let rest = prefixes
                .iter()
                .find_map(|prefix| given.strip_prefix(prefix).ok())
                .or((folders.len() == 1).then_some(&given));
            candidates.extend(rest.map(|rest| (folder, base.clone(), rest.to_owned())));
        }
        // Of nested folders, the innermost decides.
        let (folder, base, rest) = candidates
            .into_iter()
            .max_by_key(|(_, base, _)| base.as_os_str().len())
            .ok_or_else(outside)?;
        let handle = Dir::open_ambient_dir(&base, cap_std::ambient_authority())
            .context(|| format!("cannot open the folder `{}`", folder.name))?;
        let relative = resolve(&handle, &rest).map_err(|_| outside())?;
        // A folder inside this one has its own rule, by whatever path it is reached.
        let real = folded(&base.join(&relative));
        let holders = folders.iter().filter_map(|folder| {
            Some((paths::resolve(&paths::expand(bench.root, &folder.path)).ok()?, folder.write))
        });
        let innermost = holders
            .filter(|(base, _)| real.starts_with(folded(base)))
            .max_by_key(|(base, _)| base.as_os_str().len());
        let writable = folder.write && innermost.is_none_or(|(_, write)| write);
        let forbidden = bench.vault.forbidden_paths(bench.secret_files)?;
        let place = Self {
            folder: handle,
            relative,
            folder_name: folder.name.clone(),
            base,
            writable,
            forbidden,
        };
        if !place.may_read(&place.relative) {
            return Err(Error::new(format!(
                "`{written}` holds runner's own data or a secret, which no task may reach"
            )));
        }
        Ok(place)
    }

    /// A path in this folder, as the model can pass it back.
    pub(in crate::tools) fn shown(&self, relative: &Path) -> String {
        let parts = relative
            .components()
            .filter(|part| *part != Component::CurDir)
            .map(|part| format!("/{}", part.as_os_str().display()));
        self.folder_name.clone() + &parts.collect::<String>()
    }

    pub(super) fn real_path(&self) -> PathBuf {
        self.base.join(&self.relative).components().collect()
    }

    /// `relative` has no links in it.
    pub(super) fn may_read(&self, relative: &Path) -> bool {
        let real = folded(&self.base.join(relative));
        !self.forbidden.iter().any(|forbidden| real.starts_with(folded(forbidden)))
    }

    pub(super) fn check_writable(&self, bench: Bench<'_>) -> Result<()> {
        if !self.writable {
            return Err(Error::new("this folder is read-only"));
        }
        let real = self.real_path();
        let is_protected = |path: &Path| {
            // Windows ignores a name's final dots and spaces, and what follows a colon names a stream of the same file.
            let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
            let name = name.split(':').next().unwrap_or_default().trim_end_matches(['.', ' ']);
            let in_a_workspace = || path.with_file_name(CONFIG_FILE).exists();
            [".git", CONFIG_FILE, Lock::FILE].contains(&name)
                || (Sources::folders().any(|folder| folder == name) && in_a_workspace())
        };
        // A definition may be a link to somewhere else, and a script that a tool runs is as good as one.
        let mut linked = Sources::linked_paths(bench.root)
            .into_iter()
            .chain(bench.program_files.iter().filter(|file| file.is_file()).cloned())
            .filter_map(|link| paths::resolve(&link).ok());
        if real.ancestors().any(is_protected)
            || linked.any(|target| folded(&real).starts_with(folded(&target)))
        {
            return Err(Error::new(
                "a task may not write runner's definitions, the programs that they name, or anything in .git",
            ));
        }
        Ok(())
    }
}

/// For comparing, on file systems that ignore case.
fn folded(path: &Path) -> PathBuf {
    path.to_string_lossy().to_lowercase().into()
}

/// Resolve the part of the path that exists. What follows it must be plain names.
fn resolve(folder: &Dir, path: &Path) -> io::Result<PathBuf> {
    let path = Path::new(".").join(path);
    let existing = path
        .ancestors()
        .find(|part| !matches!(paths::if_present(folder.symlink_metadata(part)), Ok(None)))
        .unwrap_or(&path);
    let rest = path.strip_prefix(existing).map_err(io::Error::other)?;
    if !rest.components().all(|part| matches!(part, Component::Normal(_))) {
        return Err(io::ErrorKind::NotFound.into());
    }
    let mut resolved = folder.canonicalize(existing)?;
    resolved.extend(rest);
    Ok(resolved)
}
