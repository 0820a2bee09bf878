//! The loop between a model and its tools. It knows nothing of the database.

mod ask;
mod budget;
mod team;

use std::cell::{Cell, RefCell};

use futures_util::future::join_all;
use tokio::time::Instant;

pub(crate) use self::budget::{Budget, Ledger};
pub(crate) use self::team::{Member, Team};
use crate::error::Error;
use crate::llm::{Call, Conversation, Endpoint, Output, Turn};
use crate::record::{Ending, Event, Reason, Status};
use crate::secrets::redact_owned;
use crate::tools::{Halt, Outcome, Toolbox};
use crate::workspace::OutputSchema;

const MAX_RESULT_BYTES: usize = 30_000;
const MIN_RESULT_BYTES: usize = 1_000;
const CORRECTIONS: u32 = 2;
const CONCLUDE: &str = "The context is nearly full, so no more tools can be called. \
    Conclude now: write the final report from what you have, and say what is left undone.";

pub(crate) struct Agent<'a, 'tools> {
    /// The model, and then its fallbacks.
    pub endpoints: &'a [Endpoint],
    pub toolbox: &'a Toolbox<'tools>,
    pub output_schema: Option<&'a OutputSchema>,
    pub max_rounds: u32,
    pub deadline: Instant,
    pub budget: &'a Budget<'a>,
    pub progress: &'a Progress,
    pub emit: &'a dyn Fn(Event),
}

/// How far the loop has come. It lives outside the loop, so that a timeout loses none of it.
#[derive(Default)]
pub(crate) struct Progress {
    pub rounds: Cell<u32>,
    /// The model's final text, also if it was cut off.
    pub text: RefCell<Option<String>>,
    /// That text as JSON, once it has met the schema.
    pub json: RefCell<Option<serde_json::Value>>,
    /// The last thing that the model said, also beside a call.
    pub latest_words: RefCell<Option<String>>,
}

impl Agent<'_, '_> {
    /// `Ok` is a success, perhaps with a remark; `Err` is anything else.
    pub(crate) async fn run(&self, system: String, prompt: String) -> Result<Ending, Ending> {
        let tools: Vec<_> = self.toolbox.specs().map(|(_, spec)| spec).collect();
        let names = tools.iter().map(|tool| tool.name.clone()).collect();
        (self.emit)(Event::Prompt { system: system.clone(), prompt: prompt.clone(), tools: names });
        let mut conversation = Conversation::new(self.endpoints[0].clone(), system, tools);
        conversation.push(Turn::User(prompt));
        let ending = self.converse(&mut conversation).await?;
        match self.toolbox.unmet_requirement() {
            Some(tool) => Err(failed(
                Reason::RequiredTool,
                format!("the required tool `{tool}` had no successful call"),
            )),
            None => Ok(ending),
        }
    }

    async fn converse(&self, conversation: &mut Conversation) -> Result<Ending, Ending> {
        let mut corrections = 0;
        for round in 1..=self.max_rounds {
            let concluding = round > 1 && room(conversation) == 0;
            if concluding {
                self.note("the context is nearly full, so the model is asked to conclude");
                conversation.push(Turn::User(CONCLUDE.into()));
            }
            let reply = self.ask(conversation, round, !concluding).await?;
            if reply.calls.is_empty() {
                let ending = self.conclude(&reply.text, concluding)?;
                let Err(faults) = self.validate() else { return Ok(ending) };
                if corrections == CORRECTIONS || concluding || round == self.max_rounds {
                    return Err(failed(
                        Reason::InvalidOutput,
                        format!("the answer does not meet `output_schema`: {faults}"),
                    ));
                }
                corrections += 1;
                self.note(format!("the answer does not meet the schema, so the model is asked to mend it: {faults}"));
                conversation.push(Turn::User(format!(
                    "That does not meet the schema: {faults}. Reply again, with only the JSON."
                )));
                continue;
            }
            if !reply.text.trim().is_empty() {
                self.progress.latest_words.replace(Some(redact_owned(reply.text.trim().into())));
            }
            // After the last round nobody would see a result, so only `finish` is still worth making.
            let last = concluding || round == self.max_rounds;
            let calls: Vec<Call> =
                reply.calls.into_iter().filter(|call| !last || call.name == "finish").collect();
            let share =
                usize::try_from(room(conversation) * 4).unwrap_or(usize::MAX) / calls.len().max(1);
            let outputs = join_all(
                calls
                    .iter()
                    .map(|call| self.call(call, share.clamp(MIN_RESULT_BYTES, MAX_RESULT_BYTES))),
            )
            .await;
            let mut results = Vec::new();
            let mut nothing_new = None;
            for (call, output) in calls.into_iter().zip(outputs) {
                match output {
                    Ok(output) => results.push((call, output)),
                    Err(Halt::Failed(error)) => results.push((call, Output::error(error))),
                    Err(Halt::Finished(Outcome::NothingNew, reason)) => nothing_new = Some(reason),
                    Err(Halt::Finished(Outcome::Failed, reason)) => {
                        return Err(failed(Reason::AgentFailed, reason));
                    }
                    Err(Halt::Ended(ending)) => return Err(ending),
                }
            }
            if let Some(reason) = nothing_new {
                return Ok(Ending::new(Status::Succeeded, Reason::NothingNew, reason));
            }
            if concluding {
                return Err(failed(
                    Reason::ContextOverflow,
                    "the context is full, and the model went on calling tools",
                ));
            }
            conversation.push(Turn::Results(results));
        }
        let error = Error::new(format!(
            "the model was still calling tools in round {}, the last",
            self.max_rounds
        ));
        Err(Ending::failed(Reason::MaxRounds, error.hint("raise `max_rounds`, or narrow the task")))
    }

    fn conclude(&self, text: &str, forced: bool) -> Result<Ending, Ending> {
        if !self.keep(text) {
            return Err(failed(Reason::EmptyReply, "the model's reply is empty"));
        }
        let remark = "the context was nearly full, so the model was asked to conclude early; the report may be incomplete";
        Ok(if forced {
            Ending::new(Status::Succeeded, Reason::ContextLimit, remark)
        } else {
            Ending::SUCCEEDED
        })
    }

    /// If there is a schema, keep the answer as bare JSON, or say what is wrong with it.
    fn validate(&self) -> Result<(), String> {
        let Some(schema) = self.output_schema else { return Ok(()) };
        let json = schema.read(self.progress.text.borrow().as_deref().unwrap_or_default())?;
        self.progress.text.replace(Some(format!("{json:#}")));
        self.progress.json.replace(Some(json));
        Ok(())
    }

    /// Keep the model's answer, unless it is blank.
    fn keep(&self, text: &str) -> bool {
        let answer = Some(redact_owned(text.trim().to_owned())).filter(|answer| !answer.is_empty());
        self.progress.text.replace(answer);
        self.progress.text.borrow().is_some()
    }

    async fn call(&self, call: &Call, limit: usize) -> Result<Output, Halt> {
        let tool = self.toolbox.name_of(call);
        let arguments = call.arguments.as_ref().map_or_else(Clone::clone, ToString::to_string);
        (self.emit)(Event::ToolCall { id: call.id.clone(), tool: tool.clone(), arguments });
        let began = Instant::now();
        let output = self.toolbox.call(call, limit).await?;
        (self.emit)(Event::ToolResult {
            id: call.id.clone(),
            tool,
            is_error: output.is_error,
            text: output.text.clone(),
            milliseconds: began.elapsed().as_millis() as u64,
        });
        Ok(output)
    }

    fn note(&self, message: impl Into<String>) {
        (self.emit)(Event::Note { message: message.into() });
    }
}

/// The tokens that may still be added before the model is asked to conclude: it is at four fifths of
/// its context, or has no room left for a whole reply.
fn room(conversation: &Conversation) -> u64 {
    let model = conversation.model();
    let context = u64::from(model.context_tokens);
    let reserve = u64::from(model.max_tokens).clamp(context / 5, context / 2);
    (context - reserve).saturating_sub(conversation.size())
}

fn failed(reason: Reason, message: impl std::fmt::Display) -> Ending {
    Ending::new(Status::Failed, reason, message)
}
