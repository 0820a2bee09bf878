//! Changing a toolset or a specialist, and with it every applied task that uses it.

use std::collections::BTreeSet;

use super::file::TaskText;
use super::{Edited, Editor, policy, refuse_drafts};
use crate::error::{Error, Result, quoted};
use crate::workspace::{self, Change, Manifest, Sources, Workspace};
use crate::{calendar, paths};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Shared {
    Toolset,
    Specialist,
}

impl Editor<'_> {
    /// With no changes, delete it.
    pub(super) fn shared(
        &self,
        shared: Shared,
        name: &str,
        changes: Option<&[Change]>,
    ) -> Result<Edited> {
        let kind = if shared == Shared::Toolset { "toolset" } else { "specialist" };
        let folder = format!("{kind}s");
        let mut sources = Sources::read_shared(self.root);
        let known: Vec<(String, String)> =
            sources.named(&folder).map(|(name, path)| (name.to_owned(), path.to_owned())).collect();
        let file = match known.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) {
            Some((_, path)) => TaskText::read(self.root, path)?,
            None if changes.is_none() => {
                return Err(Error::new(format!("no {kind} `{name}`"))
                    .hint(crate::error::suggest(name, known.iter().map(|(name, _)| name))));
            }
            None if workspace::id_for(name, |_| false) != name.replace('_', "-") => {
                return Err(Error::new(format!("`{name}` will not do as a {kind}'s name"))
                    .hint("use lower-case letters, digits, `-` and `_`"));
            }
            None => TaskText::blank(self.root, format!("{folder}/{name}.toml"), kind),
        };
        let bytes = changes.map(|changes| file.patched(changes));
        sources.remove(&file.path);
        bytes.iter().for_each(|bytes| sources.add(&file.path, paths::decode(bytes)));

        let is_shipped = workspace::Specialist::shipped_text(&file.path).is_some();
        let names_shipped = |task: &crate::store::AppliedTask| {
            is_shipped
                && self
                    .store
                    .facts(&task.id)
                    .is_ok_and(|facts| facts.settings.contains_key(&file.path))
        };
        let users: Vec<_> = self
            .store
            .tasks()?
            .into_iter()
            .filter(|task| task.manifest.contains_key(&file.path) || names_shipped(task))
            .collect();
        let ids: BTreeSet<String> = users.iter().map(|task| task.id.clone()).collect();
        if bytes.is_none() && !ids.is_empty() && !is_shipped {
            return Err(Error::new(format!("{kind} `{name}` is used by {}", quoted(&ids)))
                .hint("take it out of those tasks first"));
        }
        // The tasks' applied text is used, so that a draft of one stays a draft.
        for task in &users {
            let own = self.store.sources(&task.manifest)?;
            own.tasks().for_each(|(_, path)| {
                sources.insert(path, own.text(path).cloned().unwrap_or_default())
            });
        }
        let workspace = Workspace::load(
            sources,
            users.first().map(|task| task.zone.clone()).or_else(calendar::machine_zone).as_ref(),
        )?;

        let mut in_use: Manifest = workspace.sources.manifest([paths::CONFIG_FILE]);
        in_use.extend(workspace.tasks.values().flat_map(|task| task.manifest(&workspace.sources)));
        in_use.retain(|path, _| workspace::task_id(path).is_none() && *path != file.path);
        in_use.extend(
            file.digest().filter(|_| bytes.is_some()).map(|digest| (file.path.clone(), digest)),
        );
        let applied = self.store.installation()?.shared;
        refuse_drafts(if applied.is_empty() { &applied } else { &in_use }, &applied)?;

        workspace.config.watch_secrets(&self.store.folder.vault(self.root));
        policy::refuse_secrets(changes.unwrap_or_default())?;
        let mut notes = Vec::new();
        match shared {
            _ if bytes.is_none() => {}
            Shared::Toolset => policy::check_toolset(&workspace.config, name)?,
            Shared::Specialist => {
                let specialist = workspace.config.specialists().find(|it| it.path == file.path);
                let reaches: Vec<_> = specialist.iter().map(|it| &it.reach).collect();
                policy::permitted(&self.store, self.root, &workspace.config, &reaches, &mut notes)?;
            }
        }
        let mut files = BTreeSet::new();
        for task in workspace.tasks.values().filter(|task| files.insert(&task.path)) {
            policy::permitted_tools(&self.store, self.root, &workspace, task, &mut notes)
                .map_err(|error| error.during(format!("task `{}`", task.id)))?;
        }
        notes.extend(self.commit(ids.clone(), &file, bytes.as_deref(), Some(&workspace))?);
        notes.extend((!ids.is_empty()).then(|| format!("this also changes {}", quoted(&ids))));
        let changed_keys = file.changed_keys(changes.unwrap_or_default());
        Ok(Edited { changed_keys, ..Edited::new(name, file, bytes.as_deref(), notes) })
    }
}
