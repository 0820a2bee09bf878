use schemars::JsonSchema;
use serde::Deserialize;

use super::{BuiltIn, Halt};
use crate::llm::Output;

pub(super) struct Finish;

/// End the run without a report. To report, just reply.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Arguments {
    outcome: Outcome,
    /// Why, in one sentence.
    #[serde(default)]
    reason: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Outcome {
    NothingNew,
    Failed,
}

impl BuiltIn for Finish {
    const NAME: &str = "finish";
    type Arguments = Arguments;

    async fn run(&self, Arguments { outcome, reason }: Arguments) -> Result<Output, Halt> {
        Err(Halt::Finished(outcome, reason.unwrap_or_else(|| "the model gave no reason".into())))
    }
}
