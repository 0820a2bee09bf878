//! A run's limits on tokens and money.

use std::cell::Cell;

use crate::error::Error;
use crate::llm::Tokens;
use crate::record::{Ending, Reason, Usage};
use crate::workspace::{AgentDef, Model, Provider};

/// What Anthropic and OpenAI charge for input that they write to the cache, relative to other input.
const CACHE_WRITE_FACTOR: f64 = 1.25;
/// A reply with less room than this is not worth paying for.
const LEAST_REPLY_TOKENS: u64 = 16;

pub(crate) struct Budget {
    tokens: u64,
    usd: f64,
    spent: Cell<Usage>,
}

pub(super) struct Allowance {
    pub max_tokens: u32,
    /// The ending if the reply turns out to need more.
    pub shortened_by: Option<Ending>,
}

impl Budget {
    pub(crate) fn of(agent: &AgentDef) -> Self {
        Self { tokens: agent.token_budget, usd: agent.cost_budget, spent: Cell::default() }
    }

    pub(crate) fn spent(&self) -> Usage {
        self.spent.get()
    }

    /// How long the next reply may be, so that even the worst case stays within the budget.
    pub(super) fn allow(
        &self,
        model: &Model,
        input: u64,
        wanted: u64,
    ) -> Result<Allowance, Ending> {
        let spent = self.spent();
        let by_tokens = self.tokens.saturating_sub(spent.tokens() + input);
        let by_cost = model.rates.map_or(u64::MAX, |rates| {
            let factor = if matches!(model.provider, Provider::Claude | Provider::Openai) {
                CACHE_WRITE_FACTOR
            } else {
                1.0
            };
            match self.usd - spent.cost - input as f64 * rates.input * factor {
                left if left < 0.0 => 0,
                _ if rates.output == 0.0 => u64::MAX,
                left => (left / rates.output) as u64,
            }
        });
        let affordable = by_tokens.min(by_cost);
        let shortened_by = (affordable < wanted)
            .then(|| self.ending(by_cost < by_tokens, "does not cover the next reply"));
        match shortened_by {
            Some(ending) if affordable < LEAST_REPLY_TOKENS => Err(ending),
            _ => Ok(Allowance { max_tokens: affordable.min(wanted) as u32, shortened_by }),
        }
    }

    pub(super) fn charge(&self, model: &Model, tokens: Tokens) -> Usage {
        let plain_input = tokens.input.saturating_sub(tokens.cache_read + tokens.cache_written);
        let cost = model.rates.map(|rates| {
            (plain_input as f64 + tokens.cache_written as f64 * CACHE_WRITE_FACTOR) * rates.input
                + tokens.cache_read as f64 * rates.cached_input
                + tokens.output as f64 * rates.output
        });
        let usage = Usage {
            input_tokens: tokens.input,
            cached_tokens: tokens.cache_read,
            output_tokens: tokens.output,
            cost: cost.unwrap_or_default(),
            unpriced_tokens: if cost.is_some() { 0 } else { tokens.input + tokens.output },
        };
        let mut spent = self.spent();
        spent += usage;
        self.spent.set(spent);
        usage
    }

    /// The size of a request is only estimated beforehand, so the provider's count can pass the limit.
    pub(super) fn check(&self) -> Result<(), Ending> {
        let (over_cost, over_tokens) =
            (self.spent().cost > self.usd, self.spent().tokens() > self.tokens);
        if over_cost || over_tokens { Err(self.ending(over_cost, "is spent")) } else { Ok(()) }
    }

    fn ending(&self, of_money: bool, state: &str) -> Ending {
        let spent = self.spent();
        let (reason, budget, used) = match of_money {
            true => (Reason::CostBudget, format!("${}", self.usd), format!("${:.4}", spent.cost)),
            false => {
                (Reason::TokenBudget, format!("{} tokens", self.tokens), spent.tokens().to_string())
            }
        };
        Ending::failed(
            reason,
            Error::new(format!("the run's budget of {budget} {state} ({used} used)"))
                .hint(format!("raise `{reason}`, or narrow the task")),
        )
    }
}
