//! The credential store of a machine without a keyring: one owner-only JSON file.

use std::collections::BTreeMap;
use std::path::Path;

use crate::error::{Context, Error, Result};
use crate::paths::{self, Access};

/// No workspace's name starts with a dot, so no state folder can have these names.
const FILE: &str = ".credentials.json";
const LOCK: &str = ".credentials.lock";

pub(super) fn get(data_root: &Path, name: &str) -> Result<Option<String>> {
    Ok(read(data_root)?.remove(name))
}

pub(super) fn set(data_root: &Path, name: &str, value: Option<&str>) -> Result<()> {
    if value.is_none() && get(data_root, name)?.is_none() {
        return Ok(());
    }
    paths::create_private_dir(data_root)?;
    let lock = paths::open_private(&data_root.join(LOCK))?;
    lock.lock().context(|| "cannot lock the credentials file")?;
    let mut all = read(data_root)?;
    match value {
        Some(value) => all.insert(name.to_owned(), value.to_owned()),
        None => all.remove(name),
    };
    paths::write_atomic(
        &data_root.join(FILE),
        serde_json::json!(all).to_string().as_bytes(),
        Access::Owner,
    )
}

fn read(data_root: &Path) -> Result<BTreeMap<String, String>> {
    let path = data_root.join(FILE);
    let text = paths::if_present(paths::read_text(&path))
        .context(|| format!("cannot read {}", path.display()))?;
    // The parser's own message could quote a secret.
    text.map_or(Ok(BTreeMap::new()), |text| serde_json::from_str(&text)).map_err(|error| {
        Error::new(format!("{} is damaged at line {}", path.display(), error.line()))
            .hint("mend it, or remove it and store the credentials again")
    })
}
