use futures_util::future::LocalBoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Bench, BuiltIn, Halt, Results};
use crate::error::{Error, quoted};
use crate::llm::Output;
use crate::workspace::Reach;

pub(crate) trait Delegate {
    /// Run the specialist at this place in the reach's team.
    fn delegate(
        &self,
        place: usize,
        query: String,
        hints: String,
    ) -> LocalBoxFuture<'_, Result<Output, Halt>>;
}

/// Hand work to a specialist, and get its status and report. It sees nothing of this conversation. Several calls at once run together.
#[derive(Deserialize, JsonSchema)]
pub(super) struct DelegateTask {
    specialist: String,
    /// The whole request, with all the material that it needs.
    prompt: String,
    /// Background that may help.
    #[schemars(with = "Option<String>")]
    hints: Option<Value>,
}

impl BuiltIn for DelegateTask {
    const NAME: &str = "delegate_task";

    fn postscript(reach: &Reach) -> String {
        reach.team().iter().map(|it| format!("\n- {}: {}", it.name, it.description)).collect()
    }

    async fn run(self, bench: Bench<'_>, _: &Results) -> Result<Output, Halt> {
        let team = bench.reach.team();
        let place = team
            .iter()
            .position(|it| it.name.eq_ignore_ascii_case(self.specialist.trim()))
            .ok_or_else(|| {
                Error::new(format!("unknown specialist `{}`", self.specialist))
                    .hint(format!("use one of {}", quoted(team.iter().map(|it| &it.name))))
            })?;
        if self.prompt.trim().is_empty() {
            return Err(Error::new("`prompt` is empty").into());
        }
        let delegate =
            bench.delegate.ok_or_else(|| Error::new("a specialist works only within a run"))?;
        let hints =
            self.hints.map(|hints| hints.as_str().map_or_else(|| hints.to_string(), str::to_owned));
        delegate.delegate(place, self.prompt, hints.unwrap_or_default()).await
    }
}
