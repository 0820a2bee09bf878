//! What templates can see, and their checks: includes, names and a trial rendering.

use std::sync::Arc;

use jiff::tz::TimeZone;
use serde::Serialize;

use super::document::Document;
use super::{Problem, Sources};
use crate::error::{Error, suggest};
use crate::template::{self, Engine, Fault, Includes};

pub(super) const BUILT_IN_SYSTEM: &str = include_str!("system.j2");
pub(super) const SYSTEM_FILE: &str = "system.j2";

#[derive(Clone, Serialize)]
pub(crate) struct Values {
    pub task: TaskInfo,
    pub now: String,
    pub scheduled_at: String,
    pub previous: Option<PastRun>,
    /// The model's final text, for `report`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
}

#[derive(Clone, Serialize)]
pub(crate) struct TaskInfo {
    pub id: String,
    pub name: String,
    pub description: String,
    pub timezone: String,
    pub channels: Vec<String>,
}

#[derive(Clone, Serialize)]
pub(crate) struct PastRun {
    pub report: String,
    pub output: String,
    pub finished_at: String,
}

/// Checks the templates of one task, and gathers the files that they include.
pub(super) struct Checker<'a> {
    pub sources: &'a Sources,
    pub task: TaskInfo,
    pub includes: Includes,
}

impl Checker<'_> {
    pub(super) fn check(&mut self, key: &str, source: &str, sees_output: bool, doc: &mut Document) {
        if template::is_literal(source) {
            return;
        }
        let outcome = self.gather(None, source).and_then(|()| self.try_out(source, sees_output));
        let (Err((fault, hint)) | Ok(Some((fault, hint)))) = &outcome else { return };
        let error = Error::new(&fault.message).hint(hint);
        let problem =
            match fault.include.as_ref().and_then(|name| Some((name, self.includes.get(name)?))) {
                Some((name, text)) => {
                    Problem::at(&format!("prompts/{name}"), text, fault.offset..text.len(), error)
                }
                None => doc.problem_within(&[key], source, fault.offset, error),
            };
        doc.problems.push(if outcome.is_ok() { problem.into_warning() } else { problem });
    }

    fn gather(&mut self, within: Option<&str>, source: &str) -> Result<(), Finding> {
        let placed = |fault: Fault| Fault { include: within.map(str::to_owned), ..fault };
        let named = template::includes(source)
            .map_err(|fault| (placed(fault), "write {% include \"NAME.j2\" %}".into()))?;
        for (name, offset) in named {
            let Some(text) = self.sources.text(&format!("prompts/{name}")) else {
                let fault =
                    placed(Fault::at(offset, format!("there is no file `{name}` in prompts/")));
                return Err((
                    fault,
                    suggest(name.trim_start_matches("prompts/"), self.sources.prompt_names()),
                ));
            };
            if self.includes.insert(name.clone(), Arc::clone(text)).is_none() {
                self.gather(Some(&name), text)?;
            }
        }
        Ok(())
    }

    /// An error is certain to happen; a finding under `Ok` depends on the data.
    fn try_out(&self, source: &str, sees_output: bool) -> Result<Option<Finding>, Finding> {
        const SYNTAX: &str =
            "mend the template; text between {% raw %} and {% endraw %} is left as it is";
        let engine = Engine::new(self.includes.clone(), TimeZone::UTC);
        let time = "2027-01-01T00:00:00+00:00".to_owned();
        let later = Values {
            task: self.task.clone(),
            now: time.clone(),
            scheduled_at: time.clone(),
            previous: Some(PastRun {
                report: "text".into(),
                output: "text".into(),
                finished_at: time,
            }),
            output: sees_output.then(|| "text".into()),
        };
        let known = serde_json::json!(later);
        for name in engine.free_names(source).map_err(|fault| (fault, SYNTAX.into()))? {
            if let Some((part, choices)) = first_unknown(&name, &known) {
                let mut remedy = suggest(part, choices.keys());
                if !remedy.ends_with('?') {
                    remedy += ", or put plain text between {% raw %} and {% endraw %}";
                }
                let start = source.find('{').unwrap_or(0);
                let offset = source[start..].find(&name).map_or(0, |at| start + at);
                return Err((Fault::at(offset, format!("`{name}` is undefined")), remedy));
            }
        }
        let on_later_runs = engine.render(source, &later).err();
        let on_first_run = engine.render(source, &Values { previous: None, ..later }).err();
        match (on_first_run, on_later_runs) {
            (Some(fault), _) | (_, Some(fault)) if !fault.depends_on_data => {
                Err((fault, SYNTAX.into()))
            }
            (Some(_), Some(fault)) if !sees_output => Err((fault, suggest_names(&known))),
            (Some(fault), None) => {
                let fault =
                    Fault { message: format!("on the first run, {}", fault.message), ..fault };
                Ok(Some((fault, "put it inside {% if previous %} … {% endif %}".into())))
            }
            _ => Ok(None),
        }
    }
}

/// A fault and its remedy.
type Finding = (Fault, String);

/// The first part of a dotted name that is not there, and what is there in its place.
fn first_unknown<'a>(
    name: &'a str,
    mut known: &'a serde_json::Value,
) -> Option<(&'a str, &'a serde_json::Map<String, serde_json::Value>)> {
    for part in name.split('.') {
        let choices = known.as_object()?;
        match choices.get(part) {
            Some(inner) => known = inner,
            None => return Some((part, choices)),
        }
    }
    None
}

fn suggest_names(known: &serde_json::Value) -> String {
    format!(
        "templates see {}",
        crate::error::quoted(known.as_object().into_iter().flat_map(|names| names.keys()))
    )
}
