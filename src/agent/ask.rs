//! Getting one usable reply: the budget, retries, and the fallback models.

use std::time::Duration;

use tokio::time::Instant;

use super::Agent;
use crate::error::Error;
use crate::llm::{Conversation, Limits, Reply, Stop};
use crate::record::{Ending, Event, Reason};

const RETRIES: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(500);

impl Agent<'_, '_> {
    pub(super) async fn ask(
        &self,
        conversation: &mut Conversation,
        round: u32,
        may_call_tools: bool,
    ) -> Result<Reply, Ending> {
        let mut earlier: Option<Ending> = None;
        loop {
            let mut ending = match self.ask_this_model(conversation, round, may_call_tools).await {
                Ok(reply) => return Ok(reply),
                Err(ending) => ending,
            };
            let own_message = ending.message.clone().unwrap_or_default();
            if let Some(earlier) = earlier {
                ending.message = Some(format!(
                    "{}. Then its fallback failed: {own_message}",
                    earlier.message.unwrap_or_default()
                ));
                ending.passing |= earlier.passing;
            }
            use Reason::{
                ContextOverflow, ModelAuth, ModelError, ModelNotFound, ModelRateLimit,
                ModelUnreachable,
            };
            let another_may_do = matches!(
                ending.reason,
                Some(
                    ModelAuth
                        | ModelNotFound
                        | ModelUnreachable
                        | ModelRateLimit
                        | ModelError
                        | ContextOverflow
                )
            );
            let mut rest = self
                .endpoints
                .iter()
                .skip_while(|endpoint| endpoint.model.name != conversation.model().name);
            let Some(next) = rest.nth(1).filter(|_| another_may_do) else { return Err(ending) };
            self.note(format!("{own_message}. Falling back to model `{}`", next.model.name));
            conversation.switch_to(next.clone());
            earlier = Some(ending);
        }
    }

    async fn ask_this_model(
        &self,
        conversation: &mut Conversation,
        round: u32,
        may_call_tools: bool,
    ) -> Result<Reply, Ending> {
        let model = conversation.model().clone();
        let of_model = |reason, error: Error| {
            Ending::failed(reason, error.during(format!("model `{}`", model.name)))
        };
        let mut retries = 0;
        loop {
            let free = u64::from(model.context_tokens).saturating_sub(conversation.size());
            if free == 0 {
                let error = Error::new(format!(
                    "about {} tokens do not fit its context of {}",
                    conversation.size(),
                    model.context_tokens
                ));
                return Err(of_model(
                    Reason::ContextOverflow,
                    error.hint("shorten the prompt, allow fewer tools, or raise `context_tokens`"),
                ));
            }
            let wanted = free.min(model.max_tokens.into());
            let mut allowance = self.budget.allow(&model, conversation.size(), wanted).await?;
            (self.emit)(Event::Request { round, model: model.name.clone() });
            let max_tokens = allowance.max_tokens;
            let answer = conversation.send(Limits { max_tokens, may_call_tools }).await;
            answer.iter().for_each(|_| self.progress.rounds.set(round));
            let tokens = answer.as_ref().map(|reply| reply.tokens).unwrap_or_default();
            let shortened_by = allowance.shortened_by.take();
            let usage = self.budget.settle(allowance, &model, tokens);
            let (ending, retry, wait) = match answer {
                Err(failure) => {
                    let refusal = failure.ending.message.as_deref().filter(|_| {
                        !failure.retry && failure.ending.reason == Some(Reason::ModelError)
                    });
                    if let Some(extra) = refusal.and_then(|refusal| conversation.simplify(refusal))
                    {
                        self.note(format!(
                            "the request was refused, so it is sent again without {extra}"
                        ));
                        continue;
                    }
                    (failure.ending, failure.retry, failure.wait)
                }
                Ok(reply) => {
                    (self.emit)(Event::Reply { round, text: reply.text.clone(), usage });
                    if reply.stop != Stop::Complete || reply.calls.is_empty() {
                        self.keep(&reply.text);
                    }
                    self.budget.check()?;
                    let (reason, error) = match &reply.stop {
                        Stop::Complete | Stop::Calling => return Ok(reply),
                        Stop::Truncated => match shortened_by {
                            Some(budget) => return Err(budget),
                            None => (
                                Reason::Truncated,
                                Error::new(format!("the reply was cut off at {max_tokens} tokens"))
                                    .hint("raise its `max_tokens`"),
                            ),
                        },
                        Stop::Refused(why) => {
                            (Reason::Refused, Error::new(format!("it refused to answer: {why}")))
                        }
                        Stop::ContextFull => (
                            Reason::ContextOverflow,
                            Error::new("the reply was cut off by the end of the context"),
                        ),
                        Stop::Garbled(why) => (
                            Reason::ModelError,
                            Error::new(format!("the reply is malformed: {why}")),
                        ),
                        Stop::Other(why) => (
                            Reason::Truncated,
                            Error::new(format!("the reply stopped early, for the reason `{why}`")),
                        ),
                    };
                    (of_model(reason, error), matches!(reply.stop, Stop::Garbled(_)), None)
                }
            };
            let backoff = (FIRST_PAUSE * 2u32.pow(retries)).mul_f64(1.0 - fastrand::f64() / 4.0);
            let pause = wait.unwrap_or(backoff);
            if !retry
                || retries == RETRIES
                || pause >= self.deadline.saturating_duration_since(Instant::now())
            {
                return Err(ending);
            }
            self.note(format!(
                "{}. Trying again in {pause:.1?}",
                ending.message.unwrap_or_default()
            ));
            tokio::time::sleep(pause).await;
            retries += 1;
        }
    }
}
