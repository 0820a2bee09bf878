//! Packaged servers, and their pinned versions.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::error::{Error, Result};

/// `runner.lock`: the exact version of each packaged server, by its `package` value.
#[derive(Default, Deserialize, serde::Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Lock {
    #[serde(default)]
    pub packages: BTreeMap<String, String>,
}

impl Lock {
    pub(crate) const FILE: &str = "runner.lock";
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ecosystem {
    Npm,
    Pypi,
    Nuget,
}

#[derive(Clone)]
pub(crate) struct Package {
    /// As in runner.toml.
    pub written: String,
    pub ecosystem: Ecosystem,
    pub name: String,
    /// The version that runner.toml asks for, which for npm may be a range or a tag.
    pub wanted: Option<String>,
    pub pinned: Option<String>,
}

impl Package {
    pub(super) fn parse(written: &str, lock: &Lock) -> Result<Self> {
        let invalid = || {
            Error::new("this is not a package")
                .hint("write npm:NAME, pypi:NAME or nuget:NAME, with @VERSION if you like")
        };
        let (ecosystem, rest) = match written.split_once(':').ok_or_else(invalid)? {
            ("npm", rest) => (Ecosystem::Npm, rest),
            ("pypi", rest) => (Ecosystem::Pypi, rest),
            ("nuget", rest) => (Ecosystem::Nuget, rest),
            _ => return Err(invalid()),
        };
        let versioned = rest
            .split_once("==")
            .or_else(|| rest.rsplit_once('@').filter(|(name, _)| !name.is_empty()));
        let (name, wanted) =
            versioned.map_or((rest, None), |(name, version)| (name, Some(version)));
        let pinned = lock.packages.get(written).cloned();
        // None of these may read as an installer's option, a path or an address.
        let is_plain = |text: &str, more: &str| {
            text.starts_with(|c: char| c.is_ascii_alphanumeric() || "@^~".contains(c))
                && text
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c) || more.contains(c))
        };
        let in_name = if name.starts_with('@') { "@/" } else { "[]," };
        if !is_plain(name, in_name)
            || !wanted.iter().chain(&pinned.as_deref()).all(|version| is_plain(version, "+^~!"))
        {
            return Err(invalid());
        }
        Ok(Self {
            written: written.into(),
            ecosystem,
            name: name.into(),
            wanted: wanted.map(Into::into),
            pinned,
        })
    }
}
