//! The tools of one run: exactly those that its reach allows.

use std::cell::Cell;

use futures_util::future::LocalBoxFuture;
use serde_json::Value;

use super::declared::Declared;
use super::{BUILT_IN, Bench, Built, Halt, Results, Servers, Tool, naming};
use crate::error::{Error, Result, suggest};
use crate::llm::{Call, Output, ToolSpec};
use crate::secrets::redact_owned;
use crate::template;
use crate::workspace::{Reach, Selector, ToolId};

/// Asked about each call that `confirm_tools` covers.
pub(crate) type Approver<'a> = &'a dyn Fn(ToolId, Value) -> LocalBoxFuture<'a, Decision>;

pub(crate) enum Decision {
    /// With a note for the model, perhaps.
    Approved(Option<String>),
    /// What the model is told in place of a result.
    Withheld(String),
}

pub(crate) struct Toolbox<'a> {
    tools: Vec<Offered<'a>>,
    reach: &'a Reach,
    results: Results,
    /// None where a person has already chosen the call.
    approver: Option<Approver<'a>>,
}

struct Offered<'a> {
    id: ToolId,
    alias: String,
    tool: Box<dyn Tool + 'a>,
    succeeded: Cell<bool>,
}

impl<'a> Toolbox<'a> {
    pub(crate) fn new(
        bench: Bench<'a>,
        servers: &'a Servers,
        approver: Option<Approver<'a>>,
    ) -> Result<Self> {
        let (reach, results) = (bench.reach, Results::default());
        let recipes = BUILT_IN.iter().filter(|recipe| reach.built_in.contains(&recipe.name));
        let mut tools: Vec<Box<dyn Tool>> = recipes
            .map(|recipe| Box::new(Built { recipe, bench, results: results.clone() }) as _)
            .collect();
        tools.extend(
            reach
                .declared
                .iter()
                .map(|tool| Box::new(Declared { tool, bench, calls: Cell::new(0) }) as _),
        );
        tools.extend(servers.tools().filter(|tool| reach.allows(&tool.id())).map(|tool| tool as _));
        let ids: Vec<ToolId> = tools.iter().map(|tool| tool.id()).collect();

        // An entry of `allowed_tools` may name a tool that a toolset then leaves out.
        let local = BUILT_IN
            .iter()
            .map(|recipe| recipe.name)
            .filter(|name| reach.can_offer(name))
            .chain(reach.left_out.iter().map(String::as_str));
        let existing: Vec<ToolId> = local
            .map(ToolId::local)
            .chain(servers.tools().map(|tool| tool.id()))
            .chain(ids.iter().cloned())
            .collect();
        for (key, selector) in reach.selectors() {
            must_match(key, selector, if key == "allowed_tools" { &existing } else { &ids })?;
        }
        refuse_misspelt_denials(reach, &existing, &ids)?;
        let offer = |((alias, id), tool)| Offered { id, alias, tool, succeeded: Cell::new(false) };
        Ok(Self {
            tools: naming::aliases(&ids).into_iter().zip(ids).zip(tools).map(offer).collect(),
            reach,
            results,
            approver,
        })
    }

    /// Each tool, as the model sees it.
    pub(crate) fn specs(&self) -> impl Iterator<Item = (&ToolId, ToolSpec)> {
        self.tools.iter().map(|offered| {
            let (description, schema) = offered.tool.describe();
            (
                &offered.id,
                ToolSpec {
                    name: offered.alias.clone(),
                    description: redact_owned(description),
                    schema,
                },
            )
        })
    }

    /// The tool's own name, for the log.
    pub(crate) fn name_of(&self, call: &Call) -> String {
        self.find(call).map_or_else(|| call.name.clone(), |offered| offered.id.to_string())
    }

    /// Make a call. The result has no secret, and at most about `limit` bytes of text.
    pub(crate) async fn call(&self, call: &Call, limit: usize) -> Result<Output, Halt> {
        let outcome = match (self.find(call), &call.arguments) {
            (None, _) => {
                let hint = suggest(&call.name, self.tools.iter().map(|offered| &offered.alias));
                Err(Error::new(format!("the tool `{}` is not available in this task", call.name))
                    .hint(hint)
                    .into())
            }
            (_, Err(written)) => {
                Err(Error::new(format!("the arguments are not a valid JSON object: {written}"))
                    .into())
            }
            (Some(offered), Ok(arguments)) => self.call_if_approved(offered, arguments).await,
        };
        let mut output = match outcome {
            Err(Halt::Failed(error)) => Output::error(error),
            other => other?,
        };
        output.text = self
            .results
            .cut(redact_owned(output.text), output.limit.map_or(limit, |own| own.min(limit)));
        if output.text.trim().is_empty() {
            // Some providers refuse an empty result.
            output.text = "(no output)".into();
        }
        Ok(output)
    }

    async fn call_if_approved(
        &self,
        offered: &Offered<'a>,
        arguments: &Value,
    ) -> Result<Output, Halt> {
        let admitted = offered.tool.admit(arguments)?;
        let mut note = None;
        if let Some(approver) = self.approver.filter(|_| self.needs_approval(offered, &admitted)) {
            match approver(offered.id.clone(), arguments.clone()).await {
                Decision::Approved(said) => note = said,
                Decision::Withheld(why) => return Ok(Output::error(why)),
            }
        }
        let mut output = offered.tool.call(arguments.clone()).await?;
        offered.succeeded.set(offered.succeeded.get() || !output.is_error);
        if let Some(note) = note {
            output.text =
                format!("[The person who approved this call adds: {note}]\n{}", output.text);
        }
        Ok(output)
    }

    fn needs_approval(&self, offered: &Offered, arguments: &Value) -> bool {
        let tool = &offered.id;
        let is_unknown = |name: &String| {
            let (_, schema) = offered.tool.describe();
            let unlisted = schema["properties"]
                .as_object()
                .is_some_and(|all| !all.is_empty() && !all.contains_key(name));
            unlisted && arguments.get(name).is_none()
        };
        // A condition that is misspelt or cannot be evaluated asks, and so fails safe.
        let holds = |when: &String| {
            template::members_read(when, "args").iter().any(is_unknown)
                || template::holds(when, "args", arguments).unwrap_or(true)
        };
        let covers = |selector: &Selector| {
            selector.selects(tool) && !(tool.is_safe() && selector.pattern.is_glob())
        };
        self.reach
            .confirm
            .iter()
            .any(|(selector, when)| covers(selector) && when.as_ref().is_none_or(holds))
    }

    /// The first entry of `require_tools` that has had no successful call.
    pub(crate) fn unmet_requirement(&self) -> Option<&str> {
        let is_met = |selector: &&Selector| {
            self.tools
                .iter()
                .any(|offered| offered.succeeded.get() && selector.selects(&offered.id))
        };
        self.reach
            .required
            .iter()
            .find(|selector| !is_met(selector))
            .map(|selector| selector.pattern.0.as_str())
    }

    fn find(&self, call: &Call) -> Option<&Offered<'a>> {
        self.tools.iter().find(|offered| offered.alias == call.name)
    }
}

fn must_match(key: &str, selector: &Selector, tools: &[ToolId]) -> Result<()> {
    if tools.iter().any(|tool| selector.names(tool)) {
        return Ok(());
    }
    let written = &selector.pattern.0;
    let names = tools
        .iter()
        .map(|tool| if written.contains('.') { tool.to_string() } else { tool.name.clone() });
    Err(Error::new(format!("`{written}` in `{key}` matches no tool of this task"))
        .hint(suggest(written, names)))
}

/// A toolset may deny a tool that this task lacks, but not by a slip that leaves the tool granted.
fn refuse_misspelt_denials(reach: &Reach, existing: &[ToolId], granted: &[ToolId]) -> Result<()> {
    let denials = reach.allowed.iter().flatten().flat_map(|selector| &selector.except);
    for denial in denials.filter(|denial| !existing.iter().any(|tool| denial.matches(tool))) {
        let mut names = granted.iter().flat_map(|tool| [tool.name.clone(), tool.to_string()]);
        if let Some(name) = names.find(|name| strsim::osa_distance(name, &denial.0) == 1) {
            return Err(Error::new(format!(
                "`{}` in a toolset's `deny` matches no tool",
                denial.0
            ))
            .hint(format!("did you mean `{name}`?")));
        }
    }
    Ok(())
}
