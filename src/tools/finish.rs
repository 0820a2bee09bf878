use schemars::JsonSchema;
use serde::Deserialize;

use super::{Bench, BuiltIn, Halt, Results};
use crate::llm::Output;

/// End the run without a report. To report, just reply.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Finish {
    outcome: Outcome,
    /// Why, in one sentence.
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

    async fn run(self, _: Bench<'_>, _: &Results) -> Result<Output, Halt> {
        Err(Halt::Finished(
            self.outcome,
            self.reason.unwrap_or_else(|| "the model gave no reason".into()),
        ))
    }
}
