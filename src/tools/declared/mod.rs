//! The tools in `tools/`. A model supplies values, and a value never becomes syntax.

mod request;

use std::cell::Cell;
use std::collections::BTreeMap;

use futures_util::future::LocalBoxFuture;
use serde_json::{Map, Value};

use super::{Bench, Halt, Tool, blocking, command, sql, within};
use crate::error::{Error, Result};
use crate::llm::Output;
use crate::paths;
use crate::secrets::Secret;
use crate::template::{Engine, Includes};
use crate::workspace::{Action, DeclaredTool, ToolId};

pub(super) struct Declared<'a> {
    pub tool: &'a DeclaredTool,
    pub bench: Bench<'a>,
    pub calls: Cell<u32>,
}

impl Tool for Declared<'_> {
    fn id(&self) -> ToolId {
        ToolId::local(&self.tool.name)
    }

    fn only_reads(&self) -> bool {
        match &self.tool.action {
            Action::Http(call) => call.method == "GET",
            action => !matches!(action, Action::Command { .. }),
        }
    }

    fn describe(&self) -> (String, Value) {
        (self.tool.description.clone(), self.tool.schema())
    }

    /// A call counts from here, so that those which wait for approval do too.
    fn admit(&self, arguments: &Value) -> Result<Value> {
        let values = self.tool.values(arguments)?;
        if let Some(most) = self.tool.max_calls.filter(|most| self.calls.get() >= *most) {
            return Err(Error::new(format!(
                "this tool may be called {most} times in a run, and has been"
            )));
        }
        self.calls.set(self.calls.get() + 1);
        Ok(values.into())
    }

    fn call(&self, arguments: Value) -> LocalBoxFuture<'_, Result<Output, Halt>> {
        Box::pin(async move {
            let filler = Filler { values: self.tool.values(&arguments)?, bench: self.bench };
            Ok(match &self.tool.action {
                Action::Command { words, env } => self.run(words, env, &filler).await?,
                Action::Http(call) => {
                    within(self.tool.timeout, request::send(call, &filler)).await?
                }
                Action::Sql { database, query } => {
                    let (path, query) = (paths::expand(self.bench.root, database), query.clone());
                    Output::json(
                        &within(
                            self.tool.timeout,
                            blocking(move |cancelled| {
                                sql::query(&path, &query, &filler.values, cancelled)
                            }),
                        )
                        .await?,
                    )
                }
            })
        })
    }
}

impl Declared<'_> {
    async fn run(
        &self,
        words: &[String],
        env: &BTreeMap<String, Secret>,
        filler: &Filler<'_>,
    ) -> Result<Output> {
        let env = env
            .iter()
            .map(|(name, value)| Ok((name.clone(), filler.secret(value)?)))
            .collect::<Result<_>>()?;
        let mut child = command::prepare(self.bench, &words[0], &env)?;
        for (index, word) in words.iter().enumerate().skip(1) {
            let arguments = match filler.whole(word) {
                Some(Value::Array(items)) => {
                    items.iter().filter_map(Value::as_str).map(str::to_owned).collect()
                }
                Some(Value::Null) => Vec::new(),
                // An argument inside {% if %} can be left out.
                _ => Some(filler.fill(word, plain)?)
                    .filter(|text| !text.is_empty() || !word.contains("{%"))
                    .into_iter()
                    .collect::<Vec<_>>(),
            };
            // With a mark in place of each value but a number, the tool's own text must already name the option.
            let mark =
                |value: &str| if value.parse::<u64>().is_ok() { value.into() } else { "\0".into() };
            let names_option = |text: String| {
                text.starts_with('-') && !text.trim_start_matches('-').starts_with('\0')
            };
            let own_option =
                || filler.whole(word).is_none() && filler.fill(word, mark).is_ok_and(names_option);
            if let Some(option) = arguments.iter().find(|text| {
                text.starts_with('-')
                    && !own_option()
                    && !words[..index].iter().any(|word| word == "--")
            }) {
                return Err(Error::new(format!(
                    "`{option}` would be read as an option, so it is refused"
                )));
            }
            child.args(arguments);
        }
        let done = crate::process::capture(child, self.tool.timeout).await?;
        Ok(match done.code {
            Some(0) => {
                Output::text(if done.stdout.trim().is_empty() { done.stderr } else { done.stdout })
            }
            _ if done.timed_out => Output::error(format!(
                "it timed out after {} seconds\n{}{}",
                self.tool.timeout.as_secs(),
                done.stderr,
                done.stdout
            )),
            code => Output::error(format!(
                "it failed with exit code {}\n{}{}",
                code.unwrap_or(-1),
                done.stderr,
                done.stdout
            )),
        })
    }
}

/// Puts one call's values into a tool's templates.
struct Filler<'a> {
    values: Map<String, Value>,
    bench: Bench<'a>,
}

fn plain(text: &str) -> String {
    text.to_owned()
}

impl Filler<'_> {
    /// The value itself, if the template is just `{{ name }}`.
    fn whole(&self, source: &str) -> Option<&Value> {
        self.values.get(source.strip_prefix("{{")?.strip_suffix("}}")?.trim())
    }

    fn fill(&self, source: &str, encode: fn(&str) -> String) -> Result<String> {
        let engine = Engine::new(Includes::new(), self.bench.zone.clone()).encoding(encode);
        engine.render(source, &self.values).map_err(|fault| Error::new(fault.message))
    }

    fn secret(&self, secret: &Secret) -> Result<String> {
        self.bench.vault.value(secret)
    }
}
