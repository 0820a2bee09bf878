use std::collections::BTreeMap;
use std::sync::Arc;

use super::document::Document;
use super::values::List;
use super::{Problems, Sources};
use crate::error::{Error, Result, suggest};
use crate::paths::CONFIG_FILE;

/// Definitions that other files refer to by name.
pub(crate) struct Named<T> {
    kind: &'static str,
    /// None for one that is invalid and has been reported.
    items: BTreeMap<String, Option<Arc<T>>>,
    /// The table could not be read, so any name may be in it.
    unknown: bool,
}

fn table_of(kind: &str) -> String {
    if kind == "knowledge base" { "knowledge".into() } else { format!("{kind}s") }
}

impl<T> Default for Named<T> {
    fn default() -> Self {
        Self { kind: "", items: BTreeMap::new(), unknown: false }
    }
}

impl<T> Named<T> {
    pub(super) fn check<F>(
        kind: &'static str,
        files: BTreeMap<String, F>,
        unreadable: bool,
        doc: &mut Document,
        check: impl Fn(&str, F, &mut Document) -> Option<T>,
    ) -> Self {
        let unknown = unreadable || doc.dropped(&[&table_of(kind)]);
        let items = files
            .into_iter()
            .map(|(name, file)| (name.clone(), check(&name, file, doc).map(Arc::new)));
        Self { kind, items: items.collect(), unknown }
    }

    /// A definition from each file in the kind's folder.
    pub(super) fn load<F: serde::de::DeserializeOwned>(
        kind: &'static str,
        sources: &Sources,
        problems: &mut Problems,
        check: impl Fn(&str, F, &mut Document) -> Option<T>,
    ) -> Self {
        let folder = format!("{kind}s");
        let mut load = |name, path| {
            let doc = &mut Document::new(path, sources.text(path)?, problems);
            check(name, doc.parse()?, doc).map(Arc::new)
        };
        Self {
            kind,
            items: sources
                .named(&folder)
                .map(|(name, path)| (name.to_owned(), load(name, path)))
                .collect(),
            unknown: false,
        }
    }

    pub(super) fn all_valid(&self) -> bool {
        self.items.values().all(Option::is_some)
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.items.keys().map(String::as_str)
    }

    /// `Ok(None)` stands for a definition whose own errors are reported elsewhere.
    pub(crate) fn get(&self, name: &str) -> Result<Option<Arc<T>>> {
        let kind = self.kind;
        match self.items.get(name) {
            Some(item) => Ok(item.clone()),
            None if self.unknown => Ok(None),
            None => {
                Err(Error::new(format!("unknown {kind} `{name}`")).hint(match self.items.len() {
                    0 => format!("add a [{}.{name}] table to {CONFIG_FILE}", table_of(kind)),
                    _ => suggest(name, self.items.keys()),
                }))
            }
        }
    }

    /// The definitions that a task's key names, each once. The unknown names are reported.
    pub(super) fn select(
        &self,
        key: &str,
        names: &Option<List>,
        doc: &mut Document,
    ) -> Vec<Arc<T>> {
        let names: std::collections::BTreeSet<&String> = List::of(names).iter().collect();
        names
            .into_iter()
            .filter_map(|name| {
                self.get(name).map_err(|error| doc.error_in_item(&[key], name, error)).ok()?
            })
            .collect()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Arc<T>> {
        self.items.values().flatten()
    }

    pub(super) fn is_unknown(&self) -> bool {
        self.unknown
    }
}
