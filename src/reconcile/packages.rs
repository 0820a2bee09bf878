//! Installing the packaged servers, and keeping `runner.lock`.

use std::collections::BTreeMap;
use std::path::Path;

use crate::error::Result;
use crate::mcp_client::packages::{install, installed_program};
use crate::paths::{self, Access};
use crate::workspace::{Config, Lock, Package};

pub(super) fn missing<'a>(
    config: &'a Config,
    data_root: &Path,
) -> impl Iterator<Item = &'a Package> {
    config
        .servers
        .iter()
        .filter_map(|server| server.package())
        .filter(|package| installed_program(data_root, package).is_err())
}

/// Install what is missing, and leave `runner.lock` alone.
pub(super) fn install_missing(config: &Config, data_root: &Path) -> Result<()> {
    missing(config, data_root).try_for_each(|package| install(data_root, package).map(drop))
}

/// Install what is missing, and with `renew` the latest version of a server. True if `runner.lock` has changed.
pub(crate) fn install_packages(
    config: &Config,
    root: &Path,
    data_root: &Path,
    renew: impl Fn(&str) -> bool,
    say: impl Fn(String),
) -> Result<bool> {
    let mut pins: BTreeMap<String, String> = BTreeMap::new();
    let mut servers: Vec<_> = config
        .servers
        .iter()
        .filter_map(|server| Some((renew(&server.name), server.package()?)))
        .collect();
    // Two servers may share a package.
    servers.sort_by_key(|(renew, _)| !renew);
    for (renew, package) in servers {
        let version = match pins.get(&package.written).or(package
            .pinned
            .as_ref()
            .filter(|_| !renew && installed_program(data_root, package).is_ok()))
        {
            Some(version) => version.clone(),
            None => {
                say(format!("Installing {}…", package.written));
                let version = install(
                    data_root,
                    &Package {
                        pinned: package.pinned.clone().filter(|_| !renew),
                        ..package.clone()
                    },
                )?;
                say(format!("Installed version {version}."));
                version
            }
        };
        pins.insert(package.written.clone(), version);
    }
    if pins == config.lock.packages {
        return Ok(false);
    }
    let text = format!(
        "# Written by runner. Commit it; `runner server update` moves it on.\n{}",
        toml::to_string(&Lock { packages: pins }).unwrap_or_default()
    );
    paths::write_atomic(&root.join(Lock::FILE), text.as_bytes(), Access::Shared).map(|()| true)
}
