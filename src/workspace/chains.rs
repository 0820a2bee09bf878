//! `after`: which task follows which.

use std::collections::{BTreeMap, BTreeSet};

use super::document::Document;
use super::{Problems, Sources, Task, no_such_task};
use crate::error::{Error, Result, quoted, suggest};

const MAX_LENGTH: usize = 50;

/// What each task follows, by its id and by its file's: to follow a file with `each` is to follow all its tasks.
#[derive(Default)]
pub(crate) struct Chains<'a>(BTreeMap<&'a str, (&'a str, Option<&'a str>)>);

impl<'a> Chains<'a> {
    pub(crate) fn add(&mut self, id: &'a str, file_id: &'a str, after: Option<&'a str>) {
        self.0.extend([id, file_id].map(|name| (name, (file_id, after))));
    }

    /// The names of the tasks that lead to one that follows `leader`, nearest first.
    pub(crate) fn leaders(&self, file_id: &'a str, leader: &'a str) -> Result<Vec<&'a str>> {
        let (mut names, mut files, mut next) = (Vec::new(), vec![file_id], Some(leader));
        while let Some(name) = next {
            let Some(&(file, after)) = self.0.get(name) else {
                // A break further up is reported there.
                return if names.is_empty() {
                    Err(no_such_task(name, self.0.keys()))
                } else {
                    Ok(names)
                };
            };
            let is_circle = files.contains(&file);
            files.push(file);
            if is_circle {
                return Err(Error::new(format!(
                    "`after` goes in a circle: {}",
                    files.join(" follows ")
                ))
                .hint("give one of them a schedule instead"));
            }
            if files.len() > MAX_LENGTH {
                return Err(
                    Error::new(format!("a chain may have {MAX_LENGTH} tasks")).hint("shorten it")
                );
            }
            names.extend([name].into_iter().chain((file != name).then_some(file)));
            next = after;
        }
        Ok(names)
    }
}

pub(super) fn check(tasks: &BTreeMap<String, Task>, sources: &Sources, problems: &mut Problems) {
    if tasks.values().all(|task| task.after.is_none()) {
        return;
    }
    let mut chains = Chains::default();
    // A file with errors of its own still exists.
    sources.tasks().for_each(|(id, _)| chains.add(id, id, None));
    tasks.values().for_each(|task| chains.add(&task.id, task.file_id(), task.after.as_deref()));
    let mut seen = BTreeSet::new();
    for task in tasks.values().filter(|task| seen.insert(&task.path)) {
        let (Some(leader), Some(text)) = (&task.after, sources.text(&task.path)) else { continue };
        let doc = &mut Document::new(&task.path, text, problems);
        let Some(leaders) = doc.accept(&["after"], chains.leaders(task.file_id(), leader)) else {
            continue;
        };
        task.undefined_upstream(&leaders).for_each(|error| doc.error(&["after"], error));
    }
}

impl Task {
    /// An error for each member of `upstream` that its templates name, and that is not among `leaders`.
    pub(crate) fn undefined_upstream(&self, leaders: &[&str]) -> impl Iterator<Item = Error> {
        self.upstream_used.iter().filter(|name| !leaders.contains(&name.as_str())).map(
            move |name| {
                let error = Error::new(format!(
                    "`upstream.{name}` is undefined: this task follows {}",
                    quoted(leaders)
                ));
                let hint =
                    match leaders.iter().find(|leader| leader.starts_with(&format!("{name}-"))) {
                        Some(leader) => format!("write upstream[\"{leader}\"]"),
                        None => suggest(name, leaders),
                    };
                error.hint(hint)
            },
        )
    }
}
