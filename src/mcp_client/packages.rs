//! Installing packaged servers with each ecosystem's own installer, so that runs need no registry.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::error::{Context, Error, Result};
use crate::paths::{self, Access};
use crate::process::{self, Environment};
use crate::workspace::{Ecosystem, Package};

const FOLDER: &str = ".packages";
/// The installers' own settings. No other variable reaches a package's install scripts.
const INSTALLER_VARIABLES: [&str; 7] = [
    "NPM_CONFIG_",
    "NODE_EXTRA_CA_CERTS",
    "PIP_",
    "REQUESTS_CA_BUNDLE",
    "PYENV_",
    "DOTNET_",
    "NUGET_",
];
const DESCRIBE_DISTRIBUTION: &str = "import importlib.metadata as m, json, sys; d = m.distribution(sys.argv[1]); \
    print(json.dumps({'version': d.version, 'bin': {e.name: 1 for e in d.entry_points if e.group == 'console_scripts'}}))";

/// Written last, so it marks a whole installation. It holds the program's path.
fn marker(data_root: &Path, package: &Package, version: &str) -> PathBuf {
    let ecosystem = package.written.split(':').next().unwrap_or_default();
    data_root
        .join(FOLDER)
        .join(paths::hashed_slug(&format!("{ecosystem} {} {version}", package.name)))
}

/// The program of the pinned version.
pub(crate) fn installed_program(data_root: &Path, package: &Package) -> Result<PathBuf> {
    let program = package
        .pinned
        .as_ref()
        .and_then(|version| std::fs::read_to_string(marker(data_root, package, version)).ok());
    let program = program.map(PathBuf::from).filter(|program| program.exists());
    program.ok_or_else(|| {
        Error::new(format!("the package `{}` is not installed", package.written))
            .hint("run `runner apply`")
    })
}

/// Install the pinned version, or else the one that is asked for or the latest. Returns the version.
pub(crate) fn install(data_root: &Path, package: &Package) -> Result<String> {
    paths::create_private_dir(&data_root.join(FOLDER))?;
    // A Python environment cannot be moved, so each installation stays where it is made.
    let folder = tempfile::Builder::new()
        .prefix("in-")
        .tempdir_in(data_root.join(FOLDER))
        .context(|| "cannot make a folder for a package")?;
    let version = package.pinned.as_ref().or(package.wanted.as_ref());
    let installer = Installer {
        folder: folder.path(),
        name: &package.name,
        version: version.map(String::as_str),
    };
    let installed = match package.ecosystem {
        Ecosystem::Npm => installer.npm(),
        Ecosystem::Pypi => installer.pypi(),
        Ecosystem::Nuget => installer.nuget(),
    };
    let (version, program) =
        installed.map_err(|error| error.during(format!("cannot install `{}`", package.written)))?;
    if installed_program(data_root, &Package { pinned: Some(version.clone()), ..package.clone() })
        .is_err()
    {
        paths::write_atomic(
            &marker(data_root, package, &version),
            program.to_string_lossy().as_bytes(),
            Access::Owner,
        )?;
        drop(folder.keep());
    }
    Ok(version)
}

struct Installer<'a> {
    folder: &'a Path,
    name: &'a str,
    version: Option<&'a str>,
}

impl Installer<'_> {
    fn npm(&self) -> Result<(String, PathBuf)> {
        let spec = format!("{}@{}", self.name, self.version.unwrap_or("latest"));
        self.run(
            &tool(&["npm"])?,
            &["install", "--prefix", ".", "--no-audit", "--no-fund", "--loglevel=error", &spec],
        )?;
        let manifest = self.folder.join("node_modules").join(self.name).join("package.json");
        self.program_of(
            &std::fs::read(manifest).context(|| "cannot read its package.json")?,
            &self.folder.join("node_modules/.bin"),
        )
    }

    fn pypi(&self) -> Result<(String, PathBuf)> {
        // On Windows `python3` is often only a link to the Store.
        self.run(
            &tool(if cfg!(windows) { &["py", "python"] } else { &["python3", "python"] })?,
            &["-m", "venv", "."],
        )?;
        let scripts = self.folder.join(if cfg!(windows) { "Scripts" } else { "bin" });
        let spec = self
            .version
            .map_or_else(|| self.name.to_owned(), |version| format!("{}=={version}", self.name));
        self.run(
            &scripts.join("python"),
            &[
                "-m",
                "pip",
                "install",
                "--quiet",
                "--no-input",
                "--disable-pip-version-check",
                &spec,
            ],
        )?;
        self.program_of(
            &self.run(&scripts.join("python"), &["-c", DESCRIBE_DISTRIBUTION, self.bare_name()])?,
            &scripts,
        )
    }

    fn nuget(&self) -> Result<(String, PathBuf)> {
        let version = self.version.into_iter().flat_map(|version| ["--version", version]);
        self.run(
            &tool(&["dotnet"])?,
            &["tool", "install", self.name, "--tool-path", "."]
                .into_iter()
                .chain(version)
                .collect::<Vec<_>>(),
        )?;
        let first = |folder: &Path, is_file: bool| {
            folder
                .read_dir()
                .ok()?
                .flatten()
                .map(|entry| entry.path())
                .find(|path| path.is_file() == is_file)
        };
        let version = first(&self.folder.join(".store").join(self.name.to_lowercase()), false)
            .and_then(|path| Some(path.file_name()?.to_str()?.to_owned()));
        version.zip(first(self.folder, true)).ok_or_else(|| Error::new("it has no program"))
    }

    /// Without its scope or extras.
    fn bare_name(&self) -> &str {
        self.name.rsplit('/').next().and_then(|name| name.split('[').next()).unwrap_or(self.name)
    }

    /// The version, and the package's only program or the one that has its name.
    fn program_of(&self, manifest: &[u8], programs: &Path) -> Result<(String, PathBuf)> {
        let manifest: Value =
            serde_json::from_slice(manifest).context(|| "cannot read its metadata")?;
        let names: Vec<&str> = manifest["bin"]
            .as_object()
            .into_iter()
            .flat_map(|names| names.keys().map(String::as_str))
            .collect();
        let name = if let [only] = names[..] { only } else { self.bare_name() };
        let program = which::which_in(name, Some(programs), self.folder).map_err(|_| {
            Error::new(format!("it has no program `{name}`, only {names:?}"))
                .hint("install it yourself, and use `command`")
        })?;
        Ok((manifest["version"].as_str().unwrap_or_default().to_owned(), program))
    }

    fn run(&self, program: &Path, arguments: &[&str]) -> Result<Vec<u8>> {
        let is_setting = |name: &str| {
            INSTALLER_VARIABLES.iter().any(|start| name.to_uppercase().starts_with(start))
        };
        let settings =
            std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_setting));
        let mut command = Command::new(program);
        command
            .args(arguments)
            .current_dir(self.folder)
            .env_clear()
            .envs(Environment::current().for_children())
            .envs(settings);
        process::succeed_within(command, std::time::Duration::from_secs(15 * 60))
            .map(String::into_bytes)
    }
}

fn tool(names: &[&str]) -> Result<PathBuf> {
    names
        .iter()
        .find_map(|name| which::which(name).ok())
        .ok_or_else(|| Error::new(format!("`{}` is not on the PATH", names[0])).hint("install it"))
}
