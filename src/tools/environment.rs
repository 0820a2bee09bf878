use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{Bench, BuiltIn, Halt, Results};
use crate::calendar;
use crate::llm::Output;

/// Get the current time, time zone and OS.
#[derive(Deserialize, JsonSchema)]
pub(super) struct GetEnvironment {}

impl BuiltIn for GetEnvironment {
    const NAME: &str = "get_environment";

    async fn run(self, Bench { zone, .. }: Bench<'_>, _: &Results) -> Result<Output, Halt> {
        let now = calendar::now();
        Ok(Output::json(&json!({
            "local_time": calendar::rfc3339(now, zone),
            "weekday": now.to_zoned_datetime(zone.clone()).strftime("%A").to_string(),
            "utc_time": format!("{now:.0}"),
            "timezone": calendar::zone_name(zone),
            "os": std::env::consts::OS,
        })))
    }
}
