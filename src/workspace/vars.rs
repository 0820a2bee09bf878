//! `vars`, and the tasks that `each` makes of one file.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use super::Task;
use super::document::Document;
use super::values::Table;
use crate::error::{Error, Result, suggest};

const MAX_EACH: usize = 1000;

impl Task {
    /// The task itself, or one for each table of `each`. `needed` are the vars that its templates cannot do without.
    pub(super) fn multiply(
        self,
        each: Option<BTreeMap<String, Table>>,
        needed: &BTreeSet<String>,
        doc: &mut Document,
    ) -> Vec<Self> {
        let Some(each) = each else { return vec![self] };
        if each.is_empty() || each.len() > MAX_EACH {
            doc.error(
                &["each"],
                Error::new(format!("`each` must have from 1 to {MAX_EACH} tables"))
                    .hint("write [each.NAME] with its vars below"),
            );
            return Vec::new();
        }
        let mut names = BTreeSet::new();
        let mut variant = |(name, Table(own)): (String, Table)| {
            if name.trim_matches(['.', ' ']).is_empty()
                || name.contains(|c: char| c.is_control() || c == '/' || c == '\\')
                || !names.insert(name.to_lowercase())
            {
                let error = Error::new(format!("`{name}` will not do as the end of a task's id"));
                doc.error(
                    &["each", &name],
                    error.hint(
                        "use a name without slashes, unlike the others in more than letter case",
                    ),
                );
            }
            let vars: Map<_, _> = self.vars.clone().into_iter().chain(own).collect();
            if let Some(missing) = needed.iter().find(|var| !vars.contains_key(*var)) {
                doc.error(
                    &["each", &name],
                    Error::new(format!("`vars.{missing}` is undefined here"))
                        .hint("add it, or give it a default in [vars]"),
                );
            }
            let id = format!("{}/{name}", self.id);
            let name =
                if self.name == self.id { id.clone() } else { format!("{} ({name})", self.name) };
            Self { id, name, vars, ..self.clone() }
        };
        each.into_iter().map(&mut variant).collect()
    }

    /// Set a var from `KEY=VALUE`. It keeps the type that the file gave it.
    pub(crate) fn override_var(&mut self, assignment: &str) -> Result<()> {
        let (key, text) = assignment.split_once('=').ok_or_else(|| {
            Error::new(format!("`{assignment}` sets nothing")).hint("write --var KEY=VALUE")
        })?;
        let hint = suggest(key, self.vars.keys());
        let value = self.vars.get_mut(key).ok_or_else(|| {
            Error::new(format!("task `{}` has no var `{key}`", self.id)).hint(hint)
        })?;
        if value.is_string() {
            *value = text.into();
            return Ok(());
        }
        let parsed = text
            .parse()
            .ok()
            .map(super::values::to_json)
            .filter(|new: &Value| std::mem::discriminant(new) == std::mem::discriminant(value));
        *value = parsed.ok_or_else(|| {
            Error::new(format!("`{key}` cannot be `{text}`"))
                .hint(format!("write a value like {value}"))
        })?;
        Ok(())
    }
}
