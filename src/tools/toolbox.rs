//! The tools of one run: exactly those that its reach allows.

use std::cell::Cell;

use jiff::tz::TimeZone;

use super::environment::GetEnvironment;
use super::finish::Finish;
use super::{Halt, Servers, Tool, naming};
use crate::error::{Error, Result, suggest};
use crate::llm::{Call, Output, ToolSpec};
use crate::secrets::redact_owned;
use crate::workspace::{AgentDef, Pattern, ToolId};

pub(crate) struct Toolbox<'a> {
    tools: Vec<Offered<'a>>,
    required: &'a [Pattern],
}

struct Offered<'a> {
    id: ToolId,
    alias: String,
    tool: Box<dyn Tool + 'a>,
    succeeded: Cell<bool>,
}

impl<'a> Toolbox<'a> {
    pub(crate) fn new(agent: &'a AgentDef, zone: &TimeZone, servers: &'a Servers) -> Result<Self> {
        let built_in: [Box<dyn Tool>; 2] =
            [Box::new(GetEnvironment(zone.clone())), Box::new(Finish)];
        let all: Vec<(ToolId, Box<dyn Tool>)> =
            Iterator::chain(built_in.into_iter().map(|tool| tool as _), servers.tools())
                .map(|tool| (tool.id(), tool))
                .collect();
        must_match(
            "allowed_tools",
            agent.reach.allowed.iter().flatten(),
            all.iter().map(|(id, _)| id),
        )?;
        let (ids, tools): (Vec<_>, Vec<_>) =
            all.into_iter().filter(|(id, _)| agent.reach.allows(id)).unzip();
        must_match("require_tools", agent.require_tools.iter(), ids.iter())?;
        let offer = |((alias, id), tool)| Offered { id, alias, tool, succeeded: Cell::new(false) };
        let tools = naming::aliases(&ids).into_iter().zip(ids).zip(tools).map(offer).collect();
        Ok(Self { tools, required: &agent.require_tools })
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = &ToolId> {
        self.tools.iter().map(|offered| &offered.id)
    }

    pub(crate) fn specs(&self) -> Vec<ToolSpec> {
        let spec = |offered: &Offered| {
            let (description, schema) = offered.tool.describe();
            ToolSpec { name: offered.alias.clone(), description: redact_owned(description), schema }
        };
        self.tools.iter().map(spec).collect()
    }

    /// The tool's own name, for the log.
    pub(crate) fn name_of(&self, call: &Call) -> String {
        self.find(call).map_or_else(|| call.name.clone(), |offered| offered.id.to_string())
    }

    /// Make a call. The result has no secret, and at most about `limit` bytes of text.
    pub(crate) async fn call(&self, call: &Call, limit: usize) -> Result<Output, Halt> {
        let mut output = match (self.find(call), &call.arguments) {
            (None, _) => {
                let hint = suggest(&call.name, self.tools.iter().map(|offered| &offered.alias));
                Output::error(format!(
                    "the tool `{}` is not available in this task; {hint}",
                    call.name
                ))
            }
            (_, Err(written)) => {
                Output::error(format!("the arguments are not a valid JSON object: {written}"))
            }
            (Some(offered), Ok(arguments)) => {
                let output = offered.tool.call(arguments.clone()).await?;
                offered.succeeded.set(offered.succeeded.get() || !output.is_error);
                output
            }
        };
        output.text = cut(redact_owned(output.text), limit);
        Ok(output)
    }

    /// The first of `require_tools` that has had no successful call.
    pub(crate) fn unmet_requirement(&self) -> Option<&Pattern> {
        self.required.iter().find(|pattern| {
            !self
                .tools
                .iter()
                .any(|offered| offered.succeeded.get() && pattern.matches(&offered.id))
        })
    }

    fn find(&self, call: &Call) -> Option<&Offered<'a>> {
        self.tools.iter().find(|offered| offered.alias == call.name)
    }
}

fn must_match<'a>(
    key: &str,
    mut patterns: impl Iterator<Item = &'a Pattern>,
    tools: impl Iterator<Item = &'a ToolId> + Clone,
) -> Result<()> {
    let Some(Pattern(unmatched)) =
        patterns.find(|pattern| !tools.clone().any(|tool| pattern.matches(tool)))
    else {
        return Ok(());
    };
    let names = tools
        .map(|tool| if unmatched.contains('.') { tool.to_string() } else { tool.name.clone() });
    Err(Error::new(format!("`{unmatched}` in `{key}` matches no tool of this task"))
        .hint(suggest(unmatched, names)))
}

fn cut(mut text: String, limit: usize) -> String {
    let whole = text.len();
    if whole > limit {
        text.truncate(text.floor_char_boundary(limit));
        text = format!(
            "{text}\n[truncated: the result was cut to the first {} of {whole} bytes]",
            text.len()
        );
    } else if text.trim().is_empty() {
        // Some providers refuse an empty result.
        text = "(no output)".into();
    }
    text
}
