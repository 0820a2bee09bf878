//! Limits on tokens and money: the run's own, and the day's.

use std::cell::Cell;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;

use crate::error::{Error, Result};
use crate::knowledge::Payer;
use crate::llm::Tokens;
use crate::record::{Amount, Ending, OrFail, Reason, Usage};
use crate::workspace::{Model, Prices, Provider};

/// What Anthropic and OpenAI charge for input that they write to the cache, relative to other input.
const CACHE_WRITE_FACTOR: f64 = 1.25;
/// A reply with less room than this is not worth paying for.
const LEAST_REPLY_TOKENS: u64 = 16;
const SETTLEMENT_POLL: Duration = Duration::from_millis(20);

/// The day's account, which all processes share. Its tokens are those without a price.
pub(crate) trait Ledger {
    /// In one step that no other process can come between, learn what the day has spent and what
    /// other runs hold, and make `decide`'s answer this run's hold.
    fn hold(&self, decide: &mut dyn FnMut(Amount, Amount) -> Amount) -> Result<()>;

    /// Book a reply, or the `presumed` cost of a call that got none. `held` is what this run's other calls still hold.
    fn settle(&self, usage: &Usage, presumed: Amount, held: Amount) -> Result<()>;
}

pub(crate) struct Budget<'a> {
    of_run: Amount,
    of_day: Amount,
    prices: &'a Prices,
    ledger: &'a dyn Ledger,
    spent: Cell<Usage>,
    /// The worst cases of this run's calls: those under way, and those that were cut off.
    held: Cell<Usage>,
    presumed: Cell<Usage>,
}

/// Leave to make one call.
pub(super) struct Allowance<'a> {
    pub max_tokens: u32,
    /// The ending if the reply turns out to need more.
    pub shortened_by: Option<Ending>,
    /// None once it is settled.
    worst: Option<Usage>,
    budget: &'a Budget<'a>,
}

impl Drop for Allowance<'_> {
    /// The call was cut off, and the provider may bill it all the same.
    fn drop(&mut self) {
        if let Some(worst) = self.worst {
            self.budget.presumed.update(|presumed| presumed + worst);
            self.budget.release(worst, &Usage::default(), worst.charged());
        }
    }
}

/// One of the four limits, as it stands.
struct Limit {
    reason: Reason,
    most: f64,
    used: f64,
    /// By calls that will be settled for less.
    held: f64,
}

impl<'a> Budget<'a> {
    pub(crate) fn new(
        of_run: Amount,
        of_day: Amount,
        prices: &'a Prices,
        ledger: &'a dyn Ledger,
    ) -> Self {
        let (spent, held, presumed) = Default::default();
        Self { of_run, of_day, prices, ledger, spent, held, presumed }
    }

    pub(crate) fn spent(&self) -> Usage {
        self.spent.get()
    }

    /// Reserve the next call's worst cost, with its reply shortened if need be. If other calls'
    /// reservations are what is in the way, this waits until they are settled.
    pub(super) async fn allow(
        &self,
        model: &Model,
        input: u64,
        wanted: u64,
    ) -> Result<Allowance<'_>, Ending> {
        loop {
            let mut outcome = None;
            self.ledger
                .hold(&mut |day, others| {
                    outcome = self.try_allow(model, input, wanted, &self.limits(day, others));
                    self.held.get().charged()
                })
                .or_fail(Reason::Storage)?;
            match outcome {
                Some(outcome) => return outcome,
                None => tokio::time::sleep(SETTLEMENT_POLL).await,
            }
        }
    }

    fn try_allow(
        &self,
        model: &Model,
        input: u64,
        wanted: u64,
        limits: &[Limit; 4],
    ) -> Option<Result<Allowance<'_>, Ending>> {
        let writes = matches!(model.provider, Provider::Claude | Provider::Openai);
        let worst = |output| {
            self.price(
                model,
                Tokens {
                    input,
                    cache_written: if writes { input } else { 0 },
                    cache_read: 0,
                    output,
                },
            )
        };
        let tightest = |counting_holds: bool| {
            let affordable = |limit: &Limit| {
                let (fixed, with_one) = (limit.measure(&worst(0)), limit.measure(&worst(1)));
                match limit.most
                    - limit.used
                    - if counting_holds { limit.held } else { 0.0 }
                    - fixed
                {
                    _ if with_one == 0.0 => u64::MAX,
                    left if left < 0.0 => 0,
                    left => (left / (with_one - fixed)) as u64,
                }
            };
            limits
                .iter()
                .map(|limit| (affordable(limit).min(wanted), limit))
                .min_by_key(|(tokens, _)| *tokens)
        };
        let (affordable, limit) = tightest(true)?;
        if affordable < tightest(false)?.0 {
            return None;
        }
        Some(match (affordable < wanted).then(|| limit.ending("does not cover the next reply")) {
            Some(ending) if affordable < LEAST_REPLY_TOKENS => Err(ending),
            shortened_by => {
                let worst = worst(affordable);
                self.held.update(|held| held + worst);
                Ok(Allowance {
                    max_tokens: affordable as u32,
                    shortened_by,
                    worst: Some(worst),
                    budget: self,
                })
            }
        })
    }

    fn limits(&self, day: Amount, others: Amount) -> [Limit; 4] {
        let (spent, held) = (self.spent() + self.presumed.get(), self.held.get());
        let (of_run, of_day, all_held) = (self.of_run, self.of_day, others + held.charged());
        let limit = |reason, most, used, held| Limit { reason, most, used, held };
        [
            limit(
                Reason::TokenBudget,
                of_run.tokens as f64,
                spent.tokens() as f64,
                held.tokens() as f64,
            ),
            limit(Reason::CostBudget, of_run.usd, spent.cost, held.cost),
            limit(
                Reason::DailyTokenBudget,
                of_day.tokens as f64,
                day.tokens as f64,
                all_held.tokens as f64,
            ),
            limit(Reason::DailyCostBudget, of_day.usd, day.usd, all_held.usd),
        ]
    }

    /// Replace a reservation by what the call took, which is nothing if it was refused.
    pub(super) fn settle(&self, mut allowance: Allowance, model: &Model, tokens: Tokens) -> Usage {
        let usage = self.price(model, tokens);
        self.spent.update(|spent| spent + usage);
        self.release(allowance.worst.take().unwrap_or_default(), &usage, Amount::default());
        usage
    }

    fn release(&self, worst: Usage, usage: &Usage, presumed: Amount) {
        self.held.update(|held| held.less(worst));
        // The reply is paid for, so it is used. The hold then stays, and the next call fails if this lasts.
        if let Err(error) = self.ledger.settle(usage, presumed, self.held.get().charged()) {
            tracing::warn!("{error}");
        }
    }

    fn price(&self, model: &Model, tokens: Tokens) -> Usage {
        let plain_input = tokens.input.saturating_sub(tokens.cache_read + tokens.cache_written);
        let cost = self.prices.rates(model, tokens.input).map(|rates| {
            (plain_input as f64 + tokens.cache_written as f64 * CACHE_WRITE_FACTOR) * rates.input
                + tokens.cache_read as f64 * rates.cached_input
                + tokens.output as f64 * rates.output
        });
        Usage {
            input_tokens: tokens.input,
            cached_tokens: tokens.cache_read,
            output_tokens: tokens.output,
            cost: cost.unwrap_or_default(),
            unpriced_tokens: if cost.is_some() { 0 } else { tokens.input + tokens.output },
        }
    }

    /// The size of a request is only estimated beforehand, so the provider's count can pass the run's limit.
    pub(super) fn check(&self) -> Result<(), Ending> {
        let limits = self.limits(Amount::default(), Amount::default());
        limits[..2]
            .iter()
            .rfind(|limit| limit.used > limit.most)
            .map_or(Ok(()), |limit| Err(limit.ending("is spent")))
    }
}

impl Payer for Budget<'_> {
    fn pay<'a>(&'a self, model: &'a Model, input: u64) -> LocalBoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let allowance = self.allow(model, input, 1).await?;
            self.settle(allowance, model, Tokens { input, ..Tokens::default() });
            Ok(())
        })
    }
}

impl Limit {
    fn measure(&self, usage: &Usage) -> f64 {
        match self.reason {
            Reason::TokenBudget => usage.tokens() as f64,
            Reason::DailyTokenBudget => usage.unpriced_tokens as f64,
            _ => usage.cost,
        }
    }

    fn ending(&self, state: &str) -> Ending {
        let Self { reason, most, used, .. } = *self;
        let (budget, used) = match reason {
            Reason::CostBudget | Reason::DailyCostBudget => {
                (format!("${most}"), format!("${used:.4}"))
            }
            _ => (format!("{most} tokens"), used.to_string()),
        };
        let (whose, remedy) = match reason {
            Reason::TokenBudget | Reason::CostBudget => ("run's", ", or narrow the task"),
            _ => ("day's", " in [limits], or wait for midnight"),
        };
        let error = Error::new(format!("the {whose} budget of {budget} {state} ({used} used)"));
        Ending::failed(reason, error.hint(format!("raise `{reason}`{remedy}")))
    }
}
