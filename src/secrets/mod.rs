//! Finding secrets, storing them, and keeping them out of everything else.

mod file_store;
mod keyring;
mod redact;

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::keyring::Answer;
pub(crate) use self::redact::{hide, is_a_key, looks_secret, mask, redact, redact_owned};
use crate::error::{Context, Error, Kind, Result};
use crate::paths;

/// A value that may be secret.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "expected a string, { secret = \"NAME\" } or { file = \"PATH\" }"
)]
pub(crate) enum Secret {
    #[serde(skip_serializing)]
    Plain(String),
    Named {
        /// Looked up in the environment, then in the credential store.
        secret: String,
    },
    File {
        /// A file that holds the value.
        file: String,
    },
}

/// A plain value that is this short is taken for a placeholder, such as the key `ollama`.
const SHORTEST_PLAIN_SECRET: usize = 8;

impl Secret {
    /// Where the value comes from, in a form that is safe to show.
    pub(crate) fn describe(&self) -> String {
        match self {
            Self::Plain(value) => format!("value #{}", &paths::digest(value)[..6]),
            Self::Named { secret } => format!("secret {secret}"),
            Self::File { file } => format!("file {file}"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    Environment,
    Keyring,
    File,
}

impl Place {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Environment => "the environment",
            Self::Keyring => "the OS keyring",
            Self::File => "the owner-only credentials file",
        }
    }
}

/// Looks secrets up. Whatever it returns is from then on removed by [`redact`].
#[derive(Clone)]
pub(crate) struct Vault {
    data_root: PathBuf,
    workspace: PathBuf,
    sees_environment: bool,
}

impl Vault {
    pub(crate) fn new(data_root: &Path, workspace: &Path) -> Self {
        Self { data_root: data_root.into(), workspace: workspace.into(), sees_environment: true }
    }

    /// The view of a process that an OS scheduler starts, which has none of the shell's variables.
    pub(crate) fn without_environment(self) -> Self {
        Self { sees_environment: false, ..self }
    }

    /// The value of the first of `choices` that exists.
    pub(crate) fn resolve(&self, choices: &[Secret]) -> Result<String> {
        let mut first_error = None;
        for choice in choices {
            let found = match choice {
                Secret::Plain(value) => Ok(value.clone()),
                Secret::File { file } => self.read_file(file),
                Secret::Named { secret } => self.find(secret).map(|(value, _)| value),
            };
            match found {
                Ok(value) => return Ok(value),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        Err(first_error.unwrap_or_else(|| Error::new("no secret is named")))
    }

    pub(crate) fn value(&self, secret: &Secret) -> Result<String> {
        self.resolve(std::slice::from_ref(secret))
    }

    /// Have a secret redacted even if this process does not use it. The keyring is too slow to ask.
    pub(crate) fn watch_for(&self, key: &str, secret: &Secret) {
        match secret {
            Secret::Plain(value) if looks_secret(key) && value.len() >= SHORTEST_PLAIN_SECRET => {
                hide(value)
            }
            Secret::Plain(_) => {}
            Secret::File { file } => drop(self.read_file(file)),
            Secret::Named { secret } => {
                let stored = file_store::get(&self.data_root, secret).ok().flatten();
                from_environment(secret).iter().chain(&stored).for_each(|value| hide(value));
            }
        }
    }

    fn read_file(&self, written: &str) -> Result<String> {
        let path = paths::expand(&self.workspace, written);
        let text = paths::read_text(&path)
            .context(|| format!("cannot read the secret in {}", path.display()))?;
        let value = text.trim();
        if value.is_empty() {
            return Err(
                Error::new(format!("{} is empty", path.display())).hint("put the secret in it")
            );
        }
        hide(value);
        Ok(value.to_owned())
    }

    pub(crate) fn find(&self, name: &str) -> Result<(String, Place)> {
        let found = self.search(name)?;
        hide(&found.0);
        Ok(found)
    }

    fn search(&self, name: &str) -> Result<(String, Place)> {
        let variable = from_environment(name);
        if let Some(value) = variable.clone().filter(|_| self.sees_environment) {
            return Ok((value, Place::Environment));
        }
        // Storing in the keyring clears the file's copy, so a copy in the file is the newer one.
        if let Some(value) = file_store::get(&self.data_root, name)? {
            return Ok((value, Place::File));
        }
        let store_it = format!("store it with `runner config set-credential {name}`");
        match keyring::get(name) {
            Answer::Done(Some(value)) => Ok((value, Place::Keyring)),
            Answer::Unavailable(why) => Err(Error::new(format!("cannot look up secret `{name}`: {why}"))
                .hint(format!("unlock the keyring, or {store_it} while RUNNER_KEYRING=off is set"))
                .kind(Kind::Passing)),
            _ if variable.is_some() => {
                Err(Error::new(format!("secret `{name}` is only in this shell's environment, which the scheduler does not see")).hint(store_it))
            }
            _ => Err(Error::new(format!("secret `{name}` is not in the environment or the credential store")).hint(store_it)),
        }
    }

    pub(crate) fn data_root(&self) -> &Path {
        &self.data_root
    }

    /// What no tool may read, with links resolved: the files that hold secrets, and the data folder.
    pub(crate) fn forbidden_paths(&self, secret_files: &[PathBuf]) -> Result<Vec<PathBuf>> {
        secret_files.iter().chain([&self.data_root]).map(|path| paths::resolve(path)).collect()
    }

    /// For what must be readable while the keyring is locked.
    pub(crate) fn find_in_file(&self, name: &str) -> Result<Option<String>> {
        file_store::get(&self.data_root, name)
    }

    pub(crate) fn store_in_file(&self, name: &str, value: &str) -> Result<()> {
        file_store::set(&self.data_root, name, Some(value))
    }

    pub(crate) fn store(&self, name: &str, value: &str) -> Result<Place> {
        hide(value);
        match keyring::set(name, value) {
            Answer::Done(()) => {
                file_store::set(&self.data_root, name, None).map(|()| Place::Keyring)
            }
            answer => {
                if let Answer::Unavailable(why) = answer {
                    tracing::warn!("{why}, so the credentials file is used");
                }
                self.store_in_file(name, value).map(|()| Place::File)
            }
        }
    }
}

/// 128 bits that nobody can guess, in hexadecimal.
pub(crate) fn random_token() -> Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)
        .map_err(|error| Error::new(format!("there is no randomness: {error}")))?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}

fn from_environment(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}
